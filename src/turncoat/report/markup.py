"""The HTML templates. They escape every value that is not `Markup`."""

import base64
import hashlib
from collections.abc import Sequence
from functools import cache
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from turncoat.report import overview, wording
from turncoat.report.latex import latex
from turncoat.report.tables import Table, cell_text

COMPACT_JSON = {"separators": (",", ":"), "allow_nan": False}


def _asset(name: str) -> Markup:
    """A style sheet or script of our own, to be placed in a page as it is."""
    return Markup((files("turncoat.report") / "templates" / name).read_text(encoding="utf-8"))


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


def render_page(template: str, scripts: Sequence[str], **values: object) -> str:
    """The page's policy lets these scripts run and no other, and forbids every request."""
    script = Markup("\n").join(map(_asset, scripts))
    script_hash = Markup(base64.b64encode(hashlib.sha256(script.encode()).digest()).decode())
    return render(template, script=script, script_hash=script_hash, **values)


def _shown(value: object) -> object:
    is_plain = isinstance(value, str) and not isinstance(value, Markup)
    return wording.shareable(str(value)) if is_plain else value


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("turncoat.report"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"asset": _asset, "wording": wording, "overview": overview}
    environment.filters |= {"cell_text": cell_text, "latex": latex}
    environment.tests["estimate"] = lambda cell: isinstance(cell, wording.Estimate)
    environment.tests["table"] = lambda content: isinstance(content, Table)
    environment.policies["json.dumps_kwargs"] = COMPACT_JSON
    return environment
