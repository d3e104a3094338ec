"""The sweep from start to end, and what is stored of it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import NonNegativeInt

from turncoat.attacks.context import AttackContext
from turncoat.attacks.kind import BUDGETED_THREAT, AttackKind, Saved
from turncoat.attacks.options import FitOptions, GuideOptions
from turncoat.attacks.scripts import Script, scripts_of
from turncoat.attacks.sweep.discovery import Discovery
from turncoat.attacks.sweep.exhaustion import exhaust
from turncoat.attacks.sweep.replays import Replayer
from turncoat.attacks.sweep.selection import choose
from turncoat.attacks.sweep.tactic import Hits, Tactic, TacticAttack
from turncoat.attacks.sweep.wording import describe
from turncoat.core.env import EnvSpec
from turncoat.core.threat import NO_BUDGET
from turncoat.util.errors import UnsupportedError
from turncoat.util.options import option
from turncoat.util.records import Record

FAST_STEPS, SLOW_STEPS = 2_000_000, 400_000  # at effort 1
# The numbers in a step's observations that double its cost.
FAST_WIDTH, SLOW_WIDTH = 1000, 20_000
LONGEST = 12  # hits in a list. With a larger budget, a tactic is applied again.
KEPT_SCRIPTS, KEPT_PLANS = 8, 16
Entry = tuple[NonNegativeInt, NonNegativeInt, NonNegativeInt]


class SweepOptions(GuideOptions, FitOptions):
    seeds: int = option(16, "The episodes whose situations are swept.", (1, 1000))


class SweepResult(Record):
    """What a sweep found, and what it spares the next one."""

    tactic: Tactic
    scripts: tuple[tuple[Entry, ...], ...]
    mattered: tuple[tuple[NonNegativeInt, tuple[Entry, ...]], ...] = ()  # (seed, hits)
    weakness: str | None
    is_exact: bool = False
    # What was swept.
    shape: tuple[int, int, int]  # agents, actions and features
    victims: tuple[int, ...]
    budget: int | None
    start: tuple[int, int]
    last_action: str
    effort: float
    steps: int


@dataclass(frozen=True, eq=False)
class SweepAttack(TacticAttack):
    result: SweepResult

    @property
    def scripts(self) -> list[Script]:
        return [np.array(hits, np.int64).reshape(-1, 3) for hits in self.result.scripts]

    @property
    def settings(self) -> Mapping[str, Any]:
        found = {"weakness": self.result.weakness} if self.result.weakness else {}
        return found | {"exact": self.result.is_exact, "steps": self.result.steps}


def sweep(context: AttackContext) -> SweepAttack:
    replayer = Replayer(context, context.options.steps or _default_steps(context))
    budget = NO_BUDGET if context.threat.budget is None else context.threat.budget
    if not budget:
        return _attack(replayer, Tactic(), [], holds=False, is_exact=False)
    if exhausted := exhaust(replayer, budget):
        tactic, lists = Tactic.blind(exhausted.lists[0]), exhausted.lists
        return _attack(replayer, tactic, lists, bool(lists[0]), is_exact=exhausted.is_exact)

    shape, victims = _shape(context.spec), replayer.victims.tolist()
    guides = [each.result for each in context.guides if isinstance(each, SweepAttack)]
    guides = [each for each in guides if each.shape == shape]
    given = [_moved(script.tolist(), victims, shape) for script in scripts_of(context.guides)]
    given = list(dict.fromkeys(filter(None, given)))[:KEPT_SCRIPTS]
    inherited = [each.tactic for each in guides]
    if len(victims) < context.spec.n_agents:
        inherited += [tactic.on_anyone() for tactic in inherited]
    inherited = list(dict.fromkeys([*inherited, *map(Tactic.blind, given[:2])]))
    plans = [(seed, _moved(hits, victims, shape)) for g in guides for seed, hits in g.mattered]
    thorough = [g for g in guides if set(victims) <= set(g.victims) and g.effort >= context.effort]

    size = min(budget, LONGEST)
    discovery = Discovery(replayer, size, context.options.seeds)
    swept = max((g.budget or 0 for g in thorough if (g.budget or size) < size), default=0)
    discovery.run(inherited, given, plans, swept)
    lists = [each.hits for each in discovery.deadly] + given
    found = sorted(discovery.found, key=lambda each: -each.damage)
    tactics = [each.tactic for each in found[:6] if each.damage >= found[0].damage / 2]
    for tactic in [each for each in tactics[:2] if len(each.strikes) > 1 and each.in_order]:
        tactics += [tactic.model_copy(update={name: False}) for name in ("insists", "in_order")]
    tactics += [*inherited, Tactic.blind(lists[0]) if lists else discovery.any_hit]
    allowed = [each for each in tactics if all(map(context.grants, each.sees))]
    tactic, holds = choose(replayer, allowed, inherited)
    if holds:
        replays = replayer.follow(tactic, replayer.good_seeds(min(4, replayer.left(1))), size)
        replays.sort(key=lambda each: -each.damage)
        lists = [each.hits for each in replays] + lists
    return _attack(replayer, tactic, lists, holds, mattered=discovery.mattered[:KEPT_PLANS])


def _default_steps(context: AttackContext) -> float:
    steps, width = (FAST_STEPS, FAST_WIDTH) if context.env.is_fast else (SLOW_STEPS, SLOW_WIDTH)
    return (
        context.effort
        * steps
        / math.hypot(1, context.spec.n_agents * context.spec.obs_size / width)
    )


def _shape(spec: EnvSpec) -> tuple[int, int, int]:
    return spec.n_agents, spec.n_blind_actions, spec.obs_size


def _moved(hits: Any, victims: list[int], shape: tuple[int, int, int]) -> Hits:
    """A guide's hits, with those on other agents moved to the first victim."""
    moved = {
        (step, agent if agent in victims else victims[0]): action
        for step, agent, action in hits
        if step >= 0 and 0 <= action < shape[1]
    }
    return tuple((*spot, action) for spot, action in sorted(moved.items()))


def _limits(context: AttackContext) -> dict[str, Any]:
    threat = context.threat
    return {
        "victims": tuple(threat.victims_in(context.spec).tolist()),
        "budget": threat.budget,
        "start": threat.start,
        "last_action": threat.last_action,
    }


def _attack(
    replayer: Replayer, tactic: Tactic, lists: list[Hits], holds: bool, **more: Any
) -> SweepAttack:
    context = replayer.context
    result = SweepResult(
        tactic=tactic,
        scripts=tuple(dict.fromkeys(filter(None, lists)))[:KEPT_SCRIPTS],
        weakness=describe(tactic, context.spec) if holds else None,
        shape=_shape(context.spec),
        effort=context.effort,
        steps=replayer.steps,
        **_limits(context),
        **more,
    )
    return SweepAttack(tactic, result)


def _load(context: AttackContext, saved: Saved) -> SweepAttack:
    result = SweepResult.model_validate(saved.design)
    if result.shape != _shape(context.spec):
        raise UnsupportedError("It has other agents, actions or features.")
    _, actions, features = result.shape
    if any(isinstance(each.of, int) and each.of >= features for each in result.tactic.conditions):
        raise ValueError("a feature is out of range")
    if any(each.action >= actions for strike in result.tactic.strikes for each in strike.choices):
        raise ValueError("an action is out of range")
    if any(getattr(result, name) != limit for name, limit in _limits(context).items()):
        result = result.model_copy(update={"is_exact": False})
    if "exact" not in saved.settings:  # it was found for another team
        result = result.model_copy(update={"is_exact": False, "weakness": None})
    return SweepAttack(result.tactic, result)


SWEEP = AttackKind(
    "sweep",
    None,
    "tries every hit on a few episodes, and learns which situations are deadly",
    sweep,
    options=SweepOptions,
    threat=BUDGETED_THREAT,
    save=lambda attack: Saved(attack.settings, attack.result.model_dump(mode="json")),
    load=_load,
)
