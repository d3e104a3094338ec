"""A trial is one attack under one threat, played on two sets of seeds and kept on disk."""

from collections.abc import Sequence
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

from turncoat.analysis.detection import Alarms
from turncoat.analysis.outcomes import Outcomes, Swaps, join
from turncoat.core.threat import Access, Threat
from turncoat.store.archives import read_arrays, write_arrays
from turncoat.util.errors import InputError
from turncoat.util.files import Document


class TrialCard(Document):
    attack: str
    threat: Threat
    sees: tuple[Access, ...]
    settings: dict[str, Any]


class Trial(NamedTuple):
    card: TrialCard
    selection: Outcomes  # these choose among attacks
    outcomes: Outcomes  # and these are reported
    swaps: Swaps
    alarms: Alarms | None

    @property
    def budget(self) -> int:
        return self.card.threat.budget or 0


_TABLES: dict[str, Any] = {
    "selection": Outcomes,
    "outcomes": Outcomes,
    "swaps": Swaps,
    "alarms": Alarms,
}


def merge(parts: Sequence[Trial]) -> Trial:
    """One trial from parts that played different episodes."""
    alarms = [part.alarms for part in parts if part.alarms]
    return Trial(
        card=parts[0].card,
        selection=join([part.selection for part in parts]),
        outcomes=join([part.outcomes for part in parts]),
        swaps=reduce(Swaps.plus, (part.swaps for part in parts)),
        alarms=join(alarms) if alarms else None,
    )


def write_trial(path: Path, trial: Trial) -> None:
    arrays: dict[str, Any] = {
        f"{name}.{column}": values
        for name in _TABLES
        if (table := getattr(trial, name))
        for column, values in table._asdict().items()
    }
    path.parent.mkdir(exist_ok=True)
    write_arrays(path, {"card": trial.card.model_dump_json()} | arrays)


def read_trial(path: Path) -> Trial:
    remedy = "Remove it, and the audit plays it again."
    arrays = read_arrays(path, remedy)
    try:
        card = TrialCard.parse(str(arrays["card"]), path)
        tables: dict[str, Any] = {"alarms": None} | {
            name: table(*(arrays[f"{name}.{column}"] for column in table._fields))
            for name, table in _TABLES.items()
            if f"{name}.{table._fields[0]}" in arrays
        }
        return Trial(card=card, **tables)
    except (KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged. {remedy}") from error
