"""The package as a user installs it: outside the checkout, with only what it declares."""

import ast
import json
import re
import subprocess
import sys
import tomllib
import venv
from importlib.metadata import packages_distributions

import pytest

from support import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
# These are part of the interfaces of Jinja2 and Numba.
COMPANIONS = {"markupsafe", "llvmlite"}


def names(requirements):
    return {re.match(r"[\w-]+", requirement)[0].lower() for requirement in requirements}


def test_every_module_imported_up_front_is_declared():
    """Only the adapters and the exports to other APIs may need the `envs` extra."""
    distributions = packages_distributions()
    for file in (ROOT / "src").rglob("*.py"):
        declared = names(PROJECT["dependencies"]) | COMPANIONS | {"turncoat"}
        if "adapters" in file.parts or file.match("envs/export.py") or file.name == "gymma.py":
            declared |= names(PROJECT["optional-dependencies"]["envs"])
        for node in ast.parse(file.read_text(encoding="utf-8")).body:
            if isinstance(node, ast.Import | ast.ImportFrom):
                module = (getattr(node, "module", None) or node.names[0].name).partition(".")[0]
                if module not in sys.stdlib_module_names:
                    assert names(distributions.get(module, [module])) & declared, (file, module)


@pytest.mark.slow
@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_installed_turncoat_audits_a_shipped_team(route, tmp_path):
    """The git route installs the last commit, and the wheel the working tree."""
    venv.create(tmp_path / "env", with_pip=True)
    scripts = tmp_path / "env" / ("Scripts" if sys.platform == "win32" else "bin")

    def run(program, *words):
        return subprocess.check_output([scripts / program, *words], cwd=tmp_path, text=True)

    source = f"git+{ROOT.as_uri()}"
    if route == "wheel":
        run("pip", "wheel", "--no-deps", ROOT)
        [source] = tmp_path.glob("turncoat-*.whl")
    run("pip", "install", "--no-compile", "--constraint", ROOT / "constraints.txt", source)
    printed = run("turncoat", "audit", "zoo:3m-qmix", "--preset", "quick", "--out", "out", "--json")
    assert json.loads(printed)["hits_to_break"] <= 4
    assert "<svg" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
