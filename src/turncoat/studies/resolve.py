"""Opens each team of a study once, to check it and to pack it for the workers."""

import os
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from turncoat.core.options import GoalOptions, LearningOptions, Source
from turncoat.core.team import Output
from turncoat.envs.tag import prey_file
from turncoat.jobs.parcels import File, Name
from turncoat.jobs.stage import Stage
from turncoat.learn.algorithms import ALGORITHMS, with_changes
from turncoat.nets.actor_team import output_size, own_team
from turncoat.nets.agent import AgentNet, InputLayout
from turncoat.store import zoo
from turncoat.store.subject import Subject, open_subject
from turncoat.studies.entries import TeamEntry
from turncoat.training.from_scratch import parse_goal
from turncoat.util.arguments import user_path
from turncoat.util.errors import InputError, look_up

TRAINING_KEYS = (*LearningOptions.model_fields, *GoalOptions.model_fields, "seed")


class Training(NamedTuple):
    options: dict[str, Any]  # of `train`
    identity: dict[str, Any]  # the same, with every default filled in


class ResolvedTeam(NamedTuple):
    label: str
    subject: Subject  # an untrained team stands in for one that is still to be trained
    stage: Stage
    training: Training | None


def resolve_team(entry: TeamEntry, folder: Path, device: str, cleanup: ExitStack) -> ResolvedTeam:
    """Opens it on the CPU, since the machine that starts a study may have no other device."""
    _require_one_kind(entry)
    prey = prey_file(entry.opponent)
    source = Source(
        team=_team_name(entry.name, folder) if entry.name else "random",
        env=entry.env and Name.of(entry.env, folder).text,
        opponent=File.read(prey, folder).path if prey else entry.opponent,
        layout=entry.layout,
    )
    subject = cleanup.enter_context(open_subject(source))
    stage = Stage.of(subject, device)
    if entry.name:
        return ResolvedTeam(_label(entry, subject), subject, stage, None)
    layout, spec = InputLayout(), subject.spec
    net = AgentNet(layout.size(spec), output_size(spec), 1)
    output: Output = "gaussian" if spec.box else "q"
    stand_in = replace(subject, team=own_team([net], spec, layout, output, False, "cpu"))
    return ResolvedTeam(_label(entry, subject), stand_in, stage, _training(entry, subject))


def _require_one_kind(entry: TeamEntry) -> None:
    if bool(entry.name) == bool(entry.train):
        raise InputError('Give a team either a name, or an algorithm as in { train = "qmix" }.')
    if entry.name and (given := [key for key in TRAINING_KEYS if getattr(entry, key) is not None]):
        raise InputError(f"`{given[0]}` is for a team to train: leave it out for {entry.name}.")
    if entry.train and not entry.env:
        raise InputError('A team to train needs an environment, as in envs = ["battle:3m"].')


def _team_name(text: str, folder: Path) -> str:
    """A path is relative to the study file, never to the current folder."""
    path = folder / user_path(text)
    if os.path.exists(path) or os.path.exists(text) or os.sep in text.rpartition(":")[2]:  # noqa: PTH110
        return str(path)
    return Name.of(text, folder).text


def _label(entry: TeamEntry, subject: Subject) -> str:
    name = entry.name or f"trained {str(entry.train).lower()}"
    if name.lower().startswith(zoo.PREFIX):
        typed = name[len(zoo.PREFIX) :].strip().lower()
        name = zoo.PREFIX + (subject.folder.name if subject.folder else typed)
    elif name.lower() == "random":
        name = "random"
    against = f"opponent={entry.opponent}" if entry.opponent else ""
    details = entry.spelled("name", "train", "env", "opponent")
    return " ".join(filter(None, [name, details, against]))


def _training(entry: TeamEntry, subject: Subject) -> Training:
    algorithm = look_up("algorithm", str(entry.train), ALGORITHMS)
    algorithm.require_fit(subject.spec)
    settings = with_changes(algorithm.settings, entry.settings or {})
    options = entry.model_dump(include=set(TRAINING_KEYS) - {"seed"}) | {"algo": algorithm.name}
    identity = {
        "algo": algorithm.name,
        "settings": settings.model_dump(),
        # `train` adapts to the environment those that are not given.
        "given": sorted(name.strip().lower().replace("-", "_") for name in entry.settings or {}),
        "steps": entry.steps or ["default", algorithm.steps],
        "goal": parse_goal(subject.env, GoalOptions.within(entry)),
    }
    return Training(options, identity)
