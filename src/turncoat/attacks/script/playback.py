"""Plays a script, shows it and stores it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field

from turncoat.attacks.context import AttackContext
from turncoat.attacks.kind import Saved
from turncoat.attacks.scripts import ACTION, Script, scripted_actions
from turncoat.core.arrays import Bools, Memory
from turncoat.core.attack import Attack, Proposal, View
from turncoat.core.env import EnvSpec
from turncoat.core.episodes import Episodes
from turncoat.core.monitor import rings
from turncoat.core.threat import NO_BUDGET, Access
from turncoat.util.errors import UnsupportedError
from turncoat.util.records import Record

Index = Annotated[int, Field(ge=0, le=NO_BUDGET)]
StoredEntry = tuple[Index, Index, Index]


class StoredScripts(Record):
    scripts: list[list[StoredEntry]] = Field(min_length=1)
    hides: bool = False


@dataclass(frozen=True, eq=False)
class ScriptAttack(Attack):
    """Plays the first of `scripts`. The others are there for later searches to start from."""

    scripts: Sequence[Script]
    hides: bool = False  # it leaves out entries that would raise the alarm at once
    spec: EnvSpec | None = None  # for the names of agents and actions

    @property
    def sees(self) -> tuple[Access, ...]:
        blind = self.spec.n_blind_actions if self.spec else np.inf
        return script_access(self.hides, bool((self.scripts[0][:, ACTION] >= blind).any()))

    @property
    def settings(self) -> Mapping[str, Any]:
        return {"script": describe(self.scripts[0], self.spec)}

    def save(self) -> Saved:
        scripts = [script.tolist() for script in self.scripts]
        return Saved(self.settings, {"scripts": scripts, "hides": self.hides})

    @classmethod
    def load(cls, context: AttackContext, saved: Saved) -> Self:
        stored, spec = StoredScripts.model_validate(saved.design), context.spec
        return cls([checked_script(script, spec) for script in stored.scripts], stored.hides, spec)

    def propose(self, view: View, memory: Memory) -> tuple[Proposal, Memory]:
        script = np.broadcast_to(self.scripts[0], (len(view.seeds), *self.scripts[0].shape))
        return Proposal(scripted_actions(view, script, unalarming(view))), memory


def script_access(hides: bool, sees_intended: bool) -> tuple[Access, ...]:
    """In a box, some candidates are worked out from the intended action."""
    intent: tuple[Access, ...] = ("intended",) if sees_intended else ()
    return ("observation", *intent, "monitor") if hides else ("observation", *intent)


def checked_script(entries: Sequence[StoredEntry], spec: EnvSpec) -> Script:
    script = np.array(entries, np.int64).reshape(-1, 3)
    if (script[:, 1:] >= (spec.n_agents, spec.n_actions)).any():
        raise UnsupportedError("The script names agents or actions that this game lacks.")
    return script


def unalarming(view: View) -> Annotated[Bools, "row victim action"]:
    """The legal actions, less those that the view shows would raise the alarm at once."""
    if view.preview is None or view.alarm_threshold is None:
        return view.legal
    return view.legal & ~rings(view.preview.suspicion, view.alarm_threshold)


def script_attack_from(
    episodes: Episodes, spec: EnvSpec | None = None, most: int = 64
) -> ScriptAttack:
    """The episodes' lists of hits: first those of lost episodes, then the commonest."""
    hits, lists = episodes.hits, Counter[tuple[tuple[int, ...], ...]]()
    for episode in np.lexsort((episodes.returns, episodes.won)):
        where = steps, agents = np.nonzero(hits[episode])
        if len(steps):
            entries = np.stack([steps, agents, episodes.attacked_numbers[episode][where]], axis=1)
            lists[tuple(map(tuple, entries.tolist()))] += int(not episodes.won[episode])
    scripts = [np.array(entries) for entries, _ in lists.most_common(most)]
    return ScriptAttack(scripts or [np.zeros((0, 3), np.int64)], spec=spec)


def describe(script: Script, spec: EnvSpec | None, points: Mapping[int, str] = {}) -> str:
    """Such as "agent 2 (marine): move west on steps 3-5; agent 0 (marine): stop on step 4"."""
    runs: list[list[Any]] = []
    latest: dict[tuple[int, str], list[Any]] = {}
    for entry, (step, agent, number) in sorted(enumerate(script.tolist()), key=lambda e: e[1][0]):
        action = points.get(entry) or (spec.action_names[number] if spec else str(number))
        run = latest.get((agent, action))
        if run is None or run[1] < step - 1:
            run = latest[agent, action] = [step, step, agent, action]
            runs.append(run)
        run[1] = step

    def words(first: int, last: int, agent: int, what: str) -> str:
        who = f"agent {agent} ({spec.agent_names[agent]})" if spec else f"agent {agent}"
        when = f"step {first}" if first == last else f"steps {first}-{last}"
        return f"{who}: {'action ' * what.isdecimal()}{what} on {when}"

    return "; ".join(words(*run) for run in runs) or "no hits"
