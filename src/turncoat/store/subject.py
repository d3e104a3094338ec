"""Turns the TEAM and ENV that a user names into a team playing in its environment."""

import copy
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from turncoat.core.defence import Defence
from turncoat.core.env import Env, EnvSpec
from turncoat.core.options import Source
from turncoat.core.seeds import episode_seeds
from turncoat.core.team import RandomTeam, Team
from turncoat.envs import make_env, runs_foreign_code
from turncoat.envs.tree import TreeGame
from turncoat.nets.imported_team import ImportedTeam
from turncoat.nets.user import as_team
from turncoat.rollout import play
from turncoat.store import zoo
from turncoat.store.identity import identify, why_unknown
from turncoat.store.importers import env_of_run, import_team
from turncoat.store.probe import env_identity, is_repeatable, stray, users_team_identity
from turncoat.store.teams import TEAM_FILE, WEIGHTS_FILE, TeamCard, read_card, read_team
from turncoat.store.weights import Weights, checksum, serialise
from turncoat.util.arguments import user_path
from turncoat.util.errors import InputError, look_up, unknown_name
from turncoat.util.factories import load_factory
from turncoat.util.file_use import files_read
from turncoat.util.progress import tell
from turncoat.util.runtime import computing_on

PROBES = 16  # the episodes that a fingerprint rests on


@dataclass(frozen=True, kw_only=True)
class Subject:
    """The team under study, in its environment."""

    name: str
    env: Env
    team: Team
    source: Source
    opponent: str | Path | None = None
    is_users: bool = False  # the team is a user's own code
    folder: Path | None = None  # these two for a team in our format
    card: TeamCard | None = None
    weights: Weights = field(default_factory=dict)  # may hold `mixer.*` or `critic.*`

    @property
    def spec(self) -> EnvSpec:
        return self.env.spec

    @cached_property
    def fingerprint(self) -> str:
        """What a stored attacker or monitor knows its team by: its weights, or else its play."""
        team: Any = self.team
        if team.trainable:
            content = serialise(team.nets.state_dict()) + repr(team.layout).encode()
        elif isinstance(team, ImportedTeam):
            content = self._content.encode()
        elif is_repeatable(self.env):
            sample = play(self.env, team, episode_seeds(0, "probe", PROBES), record=["scores"])
            assert sample.scores is not None
            content = sample.scores.round(3).tobytes()
        else:
            content = (self.name if why_unknown(self._content) else self._content).encode()
        usual = checksum(content + f"{team.output} {team.samples}".encode())[:16]
        if team.trainable or not self.is_users or not is_repeatable(self.env):
            return usual
        astray = [stray(self.env, team, episode) for episode in range(PROBES)]
        content = b"".join(scores.round(3).tobytes() for steps in astray for _, scores in steps)
        return f"{usual}-{checksum(content)[:8]}"

    def with_defence(self, defence: Defence) -> "Subject":
        """Its fingerprint stays the bare team's. Its identity leaves the monitor to the caller."""
        identity = self.identity | {"response": identify(defence.response)}
        team, subject = copy.copy(self.team), copy.copy(self)
        team.defence = defence
        vars(subject).update(team=team, identity=identity)
        return subject

    def recognises(self, fingerprint: str | None) -> bool:
        """Whether a stored fingerprint is this team's. Older ones know only its clean play."""
        return fingerprint in (self.fingerprint, self.fingerprint.partition("-")[0])

    @cached_property
    def identity(self) -> dict[str, str]:
        """What a stored result must share with this subject to be about it.

        Ask before the team plays, since a user's code may fill caches as it does.
        """
        return {"team": self.fingerprint, "team_content": self._content} | env_identity(self.env)

    @cached_property
    def _content(self) -> str:
        return users_team_identity(self.team, self.env) if self.is_users else identify(self.team)


@contextmanager
def open_env(env: Any, opponent: str | Path | None, device: str, workers: int) -> Iterator[Env]:
    with computing_on(device):
        if isinstance(env, Env):
            from turncoat.envs.adapters import with_checks

            yield with_checks(env)
            return
        made = make_env(env, opponent=opponent, workers=workers)
        try:
            yield made
        finally:
            made.close()


@contextmanager
def open_subject(source: Source) -> Iterator[Subject]:
    named = isinstance(source.team, str | Path)
    name = (
        str(source.team) if named else getattr(source.team, "__name__", type(source.team).__name__)
    )
    place = _locate(name) if named else None
    card = read_card(place) if isinstance(place, Path) and (place / TEAM_FILE).is_file() else None
    if source.layout and (card or not isinstance(place, Path)):
        raise InputError(f"`layout` is for other people's checkpoints: leave it out for {name}.")
    env_like = source.env or _own_env(name, place, card)
    opponent = source.opponent or (card.opponent if card and source.env is None else None)
    with open_env(env_like, opponent, source.device, source.workers) as env:
        weights: Weights = {}
        team: Team
        if card and isinstance(place, Path):
            team, weights = read_team(place, env.spec, source.device)
            _mention_other_game(name, card, env.spec)
        elif isinstance(place, Path):
            team, weights = import_team(place, env.spec, source.layout, source.device, opponent)
        else:
            with files_read():  # so that a file which the factory writes is not taken for data
                team = _built_team(source, place, env)
        folder = place if card and isinstance(place, Path) else None
        yield Subject(
            name=name,
            env=env,
            team=team,
            source=source,
            opponent=opponent,
            is_users=not isinstance(place, Path) and not _is_built_in(place),
            folder=folder,
            card=card,
            weights=weights,
        )


def _locate(name: str) -> Path | str:
    """A team's file or folder, or else the canonical name of one that is built from code."""
    text = name.strip()
    if text.lower().startswith(zoo.PREFIX):
        teams = zoo.trained_teams() | {key: zoo.PREFIX + key for key in zoo.SOLVED_TEAMS}
        return look_up("zoo team", text[len(zoo.PREFIX) :], teams)
    path = user_path(name)
    if text and os.path.exists(path):  # noqa: PTH110 (unlike Path.exists, it never raises)
        return path.parent if path.name in (TEAM_FILE, WEIGHTS_FILE) else path
    if text.lower() == "random":
        return "random"
    if text.rpartition(":")[2].replace(".", "_").isidentifier() and ":" in text:
        return text
    if text.lower() in map(str.lower, zoo.trained_teams()):
        raise unknown_name("team", text, [zoo.PREFIX + key for key in zoo.trained_teams()])
    raise InputError(
        f"There is no team at {name!r}. Give a folder, a checkpoint file, module:factory, or a "
        "name from `turncoat list teams`."
    )


def _own_env(name: str, place: Path | str | None, card: TeamCard | None) -> str:
    if card and runs_foreign_code(card.env):
        raise InputError(
            f"{name} was trained on {card.env!r}, and opening that runs its code, which a "
            "checkpoint may not ask for. If you trust it, pass it with `env`."
        )
    if card:
        return card.env
    if isinstance(place, Path) and (env := env_of_run(place)):
        return env
    if isinstance(place, str) and place.startswith(zoo.PREFIX):
        return zoo.SOLVED_TEAMS[place.removeprefix(zoo.PREFIX)]
    raise InputError(f"{name} does not record its environment: name one, as in `env=battle:3m`.")


def _is_built_in(place: str | None) -> bool:
    return place is not None and (place == "random" or place.startswith(zoo.PREFIX))


def _built_team(source: Source, place: str | None, env: Env) -> Team:
    if place == "random":
        return RandomTeam()
    if place and place.startswith(zoo.PREFIX):
        if not isinstance(env, TreeGame):
            raise InputError(f"{place} plays tree games only, not {env.spec.name}: drop `env`.")
        return zoo.OptimalTreeTeam(env)
    if place:
        return as_team(load_factory(place), env.spec, source.device, is_factory=True)
    return as_team(source.team, env.spec, source.device)


def _mention_other_game(name: str, card: TeamCard, spec: EnvSpec) -> None:
    if (card.env, card.env_version) != (spec.name, spec.version):
        tell(
            f"Note: {name} was trained on {card.env} (version {card.env_version}) and now plays "
            f"{spec.name} (version {spec.version})."
        )
