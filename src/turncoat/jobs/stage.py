"""A team in its environment, packed so that another process or machine can open it."""

import os
import pickle
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self, cast

from turncoat.core.env import Env, EnvSpec
from turncoat.core.options import Source
from turncoat.defence.config import make_response
from turncoat.envs.tag import prey_file
from turncoat.jobs.parcels import File, Name, here, typed_form
from turncoat.nets.team import NetworkTeam
from turncoat.store.identity import identify
from turncoat.store.subject import Subject, open_env, open_subject
from turncoat.util.arguments import user_path
from turncoat.util.errors import InputError

DEFENCE = "defence"  # the role of the input that holds the monitor which a response acts on


class Responding(NamedTuple):
    """A response as a job is told it. Both may be parcels."""

    respond: object
    identity: list[str]
    score: object = None  # the user's own, if the monitor has one

    @classmethod
    def of(cls, respond: object, spec: EnvSpec, folder: Path, score: object = None) -> Self:
        parcel = Name.of(respond, folder) if isinstance(respond, str) else respond
        name, response = make_response(typed_form(parcel), spec.action_names, spec.box)
        return cls(parcel, [name, identify(response)], score)


@dataclass(frozen=True, kw_only=True)
class Stage:
    identity: Mapping[str, Any]  # see `Subject.identity`
    env: object  # a Name, or what Python was given
    opponent: object
    team: object  # the same, or packed networks; None if another job trains it
    layout: str | None
    device: str
    responding: Responding | None = None  # every job on it then needs the input `DEFENCE`

    @classmethod
    def of(cls, subject: Subject, device: str) -> Self:
        source, folder = subject.source, Path.cwd()
        env, team = subject.spec.name if source.env is None else source.env, source.team
        if isinstance(team, str | Path):
            is_stored = os.path.exists(user_path(team)) or subject.folder  # noqa: PTH110
            if is_stored and subject.team.trainable:
                team = _pack(cast(NetworkTeam, subject.team))
            elif not is_stored:
                team = Name.of(str(team), folder)
        prey = prey_file(subject.opponent)
        return cls(
            identity=subject.identity,
            env=Name.of(env, folder) if isinstance(env, str) else env,
            opponent=File.read(prey, folder) if prey else subject.opponent,
            team=team,
            layout=None if isinstance(team, bytes) else source.layout,
            device=device,
        )

    def defended(self, responding: Responding) -> Self:
        identity = {**self.identity, "response": responding.identity}
        return replace(self, identity=identity, responding=responding)

    @contextmanager
    def open_env(self) -> Iterator[Env]:
        name, version = self.identity["env"], self.identity["env_version"]
        with ExitStack() as cleanup:
            opponent: Any = here(self.opponent, cleanup)
            env = cleanup.enter_context(open_env(here(self.env, cleanup), opponent, self.device, 1))
            if env.spec.version != version:
                raise InputError(
                    f"This worker has version {env.spec.version} of {name}, not {version}. "
                    "Install the same packages on every machine."
                )
            if env.spec.name != name:  # it is named after a copy of its file
                env.spec = replace(env.spec, name=name)
            yield env

    @contextmanager
    def open(self, trained: Path | None) -> Iterator[Subject]:
        with self.open_env() as env, ExitStack() as cleanup:
            team = here(self.team, cleanup) if trained is None else trained
            if isinstance(team, bytes):
                nets, layout, manner = pickle.loads(team)  # from our own driver
                team = NetworkTeam(nets, env.spec, layout, device=self.device, **manner)
            opponent: Any = here(self.opponent, cleanup)
            source = Source(
                team=team, env=env, opponent=opponent, layout=self.layout, device=self.device
            )
            subject = cleanup.enter_context(open_subject(source))
            if trained is None and self.identity["team"] != subject.fingerprint:
                raise InputError(
                    "The team plays differently on this worker than where the work was started. "
                    "Its factory must build the same team every time, on every machine."
                )
            yield subject


def _pack(team: NetworkTeam) -> bytes:
    manner = {"output": team.output, "samples": team.samples}
    return pickle.dumps((list(team.nets), team.layout, manner))
