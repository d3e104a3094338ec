"""A team in its environment, packed so that a machine without our files can open it."""

import pickle
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from turncoat.core.env import Env
from turncoat.core.errors import InputError
from turncoat.core.factories import MissingModuleError, load_module
from turncoat.envs.names import ADAPTERS, SIMULATORS
from turncoat.nets.team import NetworkTeam
from turncoat.store.files import read_bytes
from turncoat.store.weights import checksum
from turncoat.workflows.subject import Source, Subject, TeamLike, open_env, open_subject

MAP_FILE = re.compile(r"(battle\s*:)\s*(.*[./\\].*)()", re.IGNORECASE)
PYTHON_FILE = re.compile(r"()(.+?\.py)(\s*:.*)", re.IGNORECASE)
BUILT_IN_PREFIXES = (*SIMULATORS, *ADAPTERS, "zoo")
_IMPORTED: dict[str, str] = {}  # the hash of each factory's file, as it was imported


class Name(NamedTuple):
    """Text such as `battle:maps/mine.toml`, with the content of the file that it names."""

    before: str
    path: str = ""
    after: str = ""
    content: bytes | None = None

    @classmethod
    def of(cls, text: str, folder: Path) -> "Name":
        match = MAP_FILE.fullmatch(text) or PYTHON_FILE.fullmatch(text)
        if not match:
            return cls(text)
        return cls.of_file(match[2], folder)._replace(before=match[1], after=match[3])

    @classmethod
    def of_file(cls, path: str | Path, folder: Path) -> "Name":
        file = (folder / Path(path).expanduser()).resolve()
        return cls("", str(file), "", read_bytes(file))

    @property
    def text(self) -> str:
        return f"{self.before}{self.path}{self.after}"

    def import_code(self) -> str | None:
        """Import the factory that this names, if any, and give a hash of its module's file.

        An environment's version covers its class, but not what a factory passes to it.
        """
        source = self.text.partition("?")[0].rpartition(":")[0].strip()
        if not source or source.partition(":")[0].strip().lower() in BUILT_IN_PREFIXES:
            return None
        try:
            module = load_module(source)
        except MissingModuleError:
            return None  # opening the name says what is wrong with it
        if not (file := getattr(module, "__file__", None)):
            return None
        code = checksum(Path(file).read_bytes())
        if _IMPORTED.setdefault(file, code) != code:
            # Edited since an earlier study in this process: old code must not get the new key.
            del sys.modules[module.__name__], _IMPORTED[file]
            return self.import_code()
        return code

    def here(self, cleanup: ExitStack) -> str:
        """The text, pointing at a copy where this machine lacks the file or has another."""
        file = Path(self.path)
        if self.content is None or (file.is_file() and file.read_bytes() == self.content):
            return self.text
        copy = Path(cleanup.enter_context(tempfile.TemporaryDirectory())) / file.name
        copy.write_bytes(self.content)
        return self._replace(path=str(copy)).text


@dataclass(frozen=True, kw_only=True)
class Stage:
    key: str
    env: Name
    env_name: str
    env_version: str
    opponent: Name | None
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
            team: TeamLike
            if isinstance(self.team, bytes):
                nets, layout, manner = pickle.loads(self.team)  # from our own driver
                team = NetworkTeam(nets, env.spec, layout, device=self.device, **manner)
            else:
                team = self.team.here(cleanup) if self.team else str(trained)
            subject = cleanup.enter_context(open_subject(Source(team, env, device=self.device)))
            if self.fingerprint and self.fingerprint != subject.fingerprint:
                raise InputError(
                    "The team plays differently on this worker than where the study was started. "
                    "Its factory must build the same team every time, on every machine."
                )
            yield subject


def pack(team: NetworkTeam) -> bytes:
    manner = {"output": team.output, "samples": team.samples}
    return pickle.dumps((list(team.nets), team.layout, manner))
