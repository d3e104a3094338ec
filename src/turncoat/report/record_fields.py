"""Any result as a short list of labelled values."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel

from turncoat.analysis.audit_results import Audit
from turncoat.analysis.numbers import counted, number, percent
from turncoat.core.threat import Threat
from turncoat.report.tables import Cell
from turncoat.report.wording import estimate, is_rate, label, place, victims_label

BOOKKEEPING = frozenset(
    {"format_version", "intervals", "checksum", "fingerprint", "env_version", "versions"}
    | {"design", "fits"}  # a monitor's architecture and training losses
)
LEADING, NAMING = ("Verdict", "Worked"), ("Team", "Env", "Attack")
LONGEST_LIST = 32
INDENT = "  "


def record_fields(record: BaseModel) -> list[tuple[str, Cell]]:
    """A verdict comes first, then names, then the figures."""
    fields = list(_fields(record))
    return sorted(fields, key=lambda field: (field[0] not in LEADING, field[0] not in NAMING))


def _fields(record: BaseModel) -> Iterator[tuple[str, Cell]]:
    for field, value in record:
        is_hidden = field in BOOKKEEPING or type(record).model_fields[field].exclude
        if is_hidden or value is None or value in ([], (), {}):
            continue
        if field == "hits_by_agent" and not any(value):
            continue
        if field == "env" and isinstance(value, str):
            yield label(field), place(value)
        elif field == "false_alarm_rate" and field not in getattr(record, "intervals", {}):
            yield "False alarms asked for", percent(value)
        elif isinstance(value, float):
            yield label(field), estimate(record, field)
        elif isinstance(value, Mapping) and all(isinstance(item, str) for item in value.values()):
            yield label(field), ""
            yield from ((f"{INDENT}{key}", item) for key, item in value.items())
        elif isinstance(value, BaseModel):
            yield from _nested(field, value)
        elif isinstance(value, list | tuple) and isinstance(value[0], BaseModel):
            for index, item in enumerate(value[:LONGEST_LIST]):
                yield "" if index else label(field), _text(item)
            if len(value) > LONGEST_LIST:
                yield "", f"and {len(value) - LONGEST_LIST:,} more"
        else:
            yield label(field), _text(value, field)


def _nested(field: str, record: BaseModel) -> Iterator[tuple[str, Cell]]:
    # An audit within a result has pages of its own: its verdict stands for it.
    if isinstance(record, Audit):
        yield label(field), " ".join(record.verdict)
    else:
        yield label(field), ""
        yield from ((f"{INDENT}{name}", cell) for name, cell in _fields(record))


def _text(value: Any, field: str = "") -> str:
    match value:
        case bool():
            return "yes" if value else "no"
        case int():
            return str(value) if field == "seed" else f"{value:,}"
        case float():
            return percent(value) if is_rate(field) else number(value)
        case Threat():
            return _threat(value)
        case BaseModel():
            return ", ".join(f"{name.lower()} {cell}".strip() for name, cell in _fields(value))
        case Mapping():
            known = ((str(key), item) for key, item in value.items() if item is not None)
            return ", ".join(f"{key.replace('_', ' ')} {_text(item, key)}" for key, item in known)
        case list() | tuple():
            rest = [f"and {len(value) - LONGEST_LIST:,} more"] * (len(value) > LONGEST_LIST)
            return ", ".join([*map(_text, value[:LONGEST_LIST]), *rest])
    return str(value)


def _threat(threat: Threat) -> str:
    """Who and how often, then whatever else differs from the default."""
    victims = victims_label(threat)
    budget = (
        "no limit on hits" if threat.budget is None else f"up to {counted(threat.budget, 'hit')}"
    )
    usual = dataclasses.asdict(
        Threat(victims=threat.victims, budget=threat.budget, role=threat.role)
    )
    changed = {
        name: value
        for name, value in dataclasses.asdict(threat).items()
        if value != usual[name] or (name == "norm" and threat.epsilon)
    }
    if "start" in changed:
        changed["start"] = "–".join(dict.fromkeys(map(str, threat.start)))
    return "; ".join([victims, budget, *(_text({name: value}) for name, value in changed.items())])
