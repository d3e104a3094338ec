"""A team in its environment, packed so that a machine without our files can open it."""

import pickle
import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from turncoat.core.env import Env
from turncoat.core.options import Source
from turncoat.nets.team import NetworkTeam
from turncoat.store.subject import Subject, open_env, open_subject
from turncoat.util.arguments import user_path
from turncoat.util.errors import InputError
from turncoat.util.files import read_bytes

# What comes before a file's path in a name, and then that path.
MAP_FILE = re.compile(r"^(battle\s*:)\s*(.*[./\\].*)", re.IGNORECASE)
PYTHON_FILE = re.compile(
    r"(^(?:(?:pettingzoo|gym)\s*:)?|[?&]\s*others\s*=)\s*([^?]+?\.py)(?=\s*(?:[:?]|$))",
    re.IGNORECASE,
)


class File(NamedTuple):
    path: str
    content: bytes

    @classmethod
    def read(cls, path: str | Path, folder: Path) -> "File":
        file = folder / user_path(path)
        content = read_bytes(file)
        return cls(str(file.resolve()), content)

    def here(self, cleanup: ExitStack) -> str:
        """Its path, or a copy's where this machine lacks the file or has another."""
        file = Path(self.path)
        if file.is_file() and file.read_bytes() == self.content:
            return self.path
        copy = Path(cleanup.enter_context(tempfile.TemporaryDirectory())) / file.name
        copy.write_bytes(self.content)
        return str(copy)


class Name(NamedTuple):
    """Text such as `battle:maps/mine.toml`, with the content of each file that it names."""

    parts: tuple[str | File, ...]

    @classmethod
    def of(cls, text: str, folder: Path) -> "Name":
        pieces = (MAP_FILE if MAP_FILE.match(text) else PYTHON_FILE).split(text)
        pieces[2::3] = [File.read(path, folder) for path in pieces[2::3]]
        return cls(tuple(pieces))

    @property
    def text(self) -> str:
        return "".join(part.path if isinstance(part, File) else part for part in self.parts)

    def here(self, cleanup: ExitStack) -> str:
        parts = (part.here(cleanup) if isinstance(part, File) else part for part in self.parts)
        return "".join(parts)


@dataclass(frozen=True, kw_only=True)
class Stage:
    key: str
    env: Name
    env_name: str
    env_version: str
    opponent: File | None
    team: Name | bytes | None  # built from code, packed networks, or trained by another job
    fingerprint: str | None
    device: str

    @contextmanager
    def open_env(self) -> Iterator[Env]:
        with ExitStack() as cleanup:
            opponent = self.opponent.here(cleanup) if self.opponent else None
            env = cleanup.enter_context(open_env(self.env.here(cleanup), opponent, self.device, 1))
            if env.spec.version != self.env_version:
                raise InputError(
                    f"This worker has version {env.spec.version} of {self.env_name}, not "
                    f"{self.env_version}. Install the same packages on every machine."
                )
            if env.spec.name != self.env_name:  # it is named after a copy of its file
                env.spec = replace(env.spec, name=self.env_name)
            yield env

    @contextmanager
    def open(self, trained: Path | None) -> Iterator[Subject]:
        with self.open_env() as env, ExitStack() as cleanup:
            team: object
            if isinstance(self.team, bytes):
                nets, layout, manner = pickle.loads(self.team)  # from our own driver
                team = NetworkTeam(nets, env.spec, layout, device=self.device, **manner)
            else:
                team = self.team.here(cleanup) if self.team else str(trained)
            subject = cleanup.enter_context(
                open_subject(Source(team=team, env=env, device=self.device))
            )
            if self.fingerprint and self.fingerprint != subject.fingerprint:
                raise InputError(
                    "The team plays differently on this worker than where the study was started. "
                    "Its factory must build the same team every time, on every machine."
                )
            yield subject


def pack(team: NetworkTeam) -> bytes:
    manner = {"output": team.output, "samples": team.samples}
    return pickle.dumps((list(team.nets), team.layout, manner))
