"""The kinds of job that only audits have, and what they store."""

import io
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from turncoat.analysis.audit_results import Replays
from turncoat.analysis.detection import Alarms
from turncoat.analysis.measure import measure
from turncoat.analysis.outcomes import Outcomes, Swaps, join
from turncoat.attacks.config import BuiltAttack
from turncoat.attacks.lookahead import LOOKAHEAD
from turncoat.attacks.script import SCRIPT, script_attack_from
from turncoat.attacks.silence import SILENCE
from turncoat.attacks.stored import write_attack
from turncoat.audits.replays import record_replays
from turncoat.core.monitor import Monitor
from turncoat.core.seeds import episode_seeds
from turncoat.core.team import RandomTeam
from turncoat.core.threat import Access, Threat
from turncoat.jobs.context import JobContext
from turncoat.jobs.parcels import Files
from turncoat.jobs.tasks import PackedAttack, monitor_of
from turncoat.util.records import Record

DEMONSTRATIONS = 16
TABLES_FILE = "played.npz"
TABLES: dict[str, Any] = {"outcomes": Outcomes, "swaps": Swaps, "alarms": Alarms}


class TrialCard(Record):
    threat: Threat = Threat()
    sees: tuple[Access, ...] = ()
    settings: dict[str, Any] = {}  # noqa: RUF012 (Pydantic copies it)


class TrialResult(NamedTuple):
    card: TrialCard
    outcomes: Outcomes
    swaps: Swaps
    alarms: Alarms | None

    @classmethod
    def read(cls, result: dict[str, Any], files: Files) -> "TrialResult":
        with np.load(io.BytesIO(files[TABLES_FILE])) as arrays:
            tables: dict[str, Any] = {"alarms": None} | {
                name: table(*(arrays[f"{name}.{column}"] for column in table._fields))
                for name, table in TABLES.items()
                if f"{name}.{table._fields[0]}" in arrays
            }
        return cls(TrialCard.model_validate(result), **tables)

    @classmethod
    def merge(cls, parts: Sequence["TrialResult"]) -> "TrialResult":
        alarms = [part.alarms for part in parts if part.alarms]
        return cls(
            card=parts[0].card,
            outcomes=join([part.outcomes for part in parts]),
            swaps=reduce(Swaps.plus, (part.swaps for part in parts)),
            alarms=join(alarms) if alarms else None,
        )


def play(
    context: JobContext,
    purpose: str,
    episodes: range,
    packed: PackedAttack | None = None,
    hides: bool = False,
    at_random: bool = False,
) -> TrialCard:
    subject, monitor = context.subject, monitor_of(context)
    built = _built(context, packed, monitor if hides else None) if packed else None
    seeds = episode_seeds(context.seed, purpose, len(episodes), episodes.start)
    team = RandomTeam() if at_random else subject.team
    played = measure(replace(subject, team=team), seeds, built, monitor)
    arrays: dict[str, Any] = {
        f"{name}.{column}": values
        for name in TABLES
        if (table := getattr(played, name))
        for column, values in table._asdict().items()
    }
    np.savez_compressed(context.out / TABLES_FILE, **arrays)
    if built is None:
        return TrialCard()
    attack = built.attack
    return TrialCard(threat=built.threat, sees=attack.sees, settings=dict(attack.settings))


def replay(context: JobContext, packed: PackedAttack, hides: bool, seeds: list[int]) -> Replays:
    monitor = monitor_of(context)
    built = _built(context, packed, monitor if hides else None)
    return record_replays(context.subject, built, monitor, np.array(seeds, np.uint64))


def demonstrate(context: JobContext, packed: PackedAttack, hides: bool) -> None:
    """Store the hits that a planner chose in a few tuning episodes, as a guide for others."""
    resolved = packed.resolve(context, None)
    attack = _built(context, packed, None).attack
    played = resolved.context.validation_rollouts(attack, DEMONSTRATIONS)
    scripts = script_attack_from(next(played), context.subject.spec)
    write_attack(context.out, SCRIPT, scripts, resolved.context, context.subject.fingerprint)


def _built(context: JobContext, packed: PackedAttack, monitor: Monitor | None) -> BuiltAttack:
    resolved = packed.resolve(context, monitor)
    if resolved.kind not in (LOOKAHEAD, SILENCE):
        return resolved.build()
    # These cannot be stored, and preparing one takes longer than a job's few episodes.
    return context.prepared(resolved.identity, ["monitor"] if monitor else [], resolved.build)
