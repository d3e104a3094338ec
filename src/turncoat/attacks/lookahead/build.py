"""Prepares lookahead for a team: which guide to start from, and how much to simulate."""

from dataclasses import replace
from typing import Annotated

import numpy as np

from turncoat.attacks.context import AttackContext
from turncoat.attacks.kind import BUDGETED_THREAT, AttackKind
from turncoat.attacks.lookahead.forks import RETURN, WON, alarmed
from turncoat.attacks.lookahead.planner import (
    EXHAUSTIVE_PLANS,
    MAX_PLANNED_HITS,
    Lookahead,
)
from turncoat.attacks.lookahead.plans import as_plans, only_guide
from turncoat.attacks.options import LookaheadOptions
from turncoat.attacks.rules import GAP_RULE, tune_rule
from turncoat.attacks.script import ScriptAttack, find_script
from turncoat.attacks.scripts import scripts_of
from turncoat.core.arrays import Floats
from turncoat.core.attack import Attack
from turncoat.core.team import RandomTeam
from turncoat.core.threat import Access
from turncoat.util.errors import InputError

INTENT: tuple[Access, ...] = ("scores", "intended")
DEFAULT_ROLLOUTS = 48
FEWEST_ROLLOUTS = 12
# What it may simulate for one episode, with the default rollouts.
FAST_EPISODES, SLOW_STEPS = 1000, 3000
SLOW_ROLLOUT_SHARE = 0.25
# The search for a script to start from, where no guide has one.
SCRIPT_EPISODES, SLOW_SCRIPT_STEPS = 5000, 15_000
SCRIPTS_PER_GUIDE = 6
VALIDATION_EPISODES = 256
FEWEST_WINS = 0.05  # a team that wins less than this is judged by its return
# Patience is validated on this many simulated steps of agents, if they make enough episodes.
PATIENCE_STEPS, FEWEST_PATIENCE_EPISODES = 1_000_000, 32
MONITORED_COST = 4  # of a step, against one without a monitor


def lookahead(context: AttackContext) -> Lookahead:
    if any("gradients" in guide.sees for guide in context.guides):
        raise InputError("`guide` takes an attacker that forces actions, such as one of opt's.")
    context.require("simulator")
    given = getattr(context.options, "rollouts", None)
    rollouts = given or max(FEWEST_ROLLOUTS, round(DEFAULT_ROLLOUTS * context.effort))
    effort, baseline = rollouts / DEFAULT_ROLLOUTS, context.baseline
    longest, clean = _longest(context), _results(context, None, VALIDATION_EPISODES)
    if not _is_slow(context):
        allowance = FAST_EPISODES * baseline.length * effort
    else:
        allowance, rollouts = SLOW_STEPS * effort, max(6, round(SLOW_ROLLOUT_SHARE * rollouts))
    if longest and not _is_slow(context):
        allowance = max(allowance, 4 * EXHAUSTIVE_PLANS * longest)
    # With no allowance it only follows its first plan, which is how guides are compared.
    follower = Lookahead(
        first_plans=np.zeros(0, np.int64),
        rollouts=rollouts,
        allowance=0,
        length=baseline.length,
        longest=longest,
        return_scale=baseline.return_scale,
        by_wins=bool(clean[:, WON].mean() >= FEWEST_WINS),
        is_patient=not _is_slow(context),  # there later searches are too few to count on
        hides=context.grants("monitor"),
        intent=tuple(filter(context.grants, INTENT))[:1],
    )
    follower, guided = _with_guides(context, follower, _guides(context, effort), clean)
    planner = replace(
        follower, allowance=allowance, overdraft=0 if _is_slow(context) else 1.5 * allowance
    )
    return _with_patience_checked(context, planner, guided, clean)


def _is_slow(context: AttackContext) -> bool:
    """Whether it forks by copying foreign envs, which then step one at a time."""
    return context.spec.native is not None


def _longest(context: AttackContext) -> int | None:
    """The most steps that the team or a random one lasts, if a game so short may be exhausted."""
    if context.baseline.length > 2 * MAX_PLANNED_HITS:
        return None
    players = context, replace(context, team=RandomTeam())
    batches = (batch for one in players for batch in one.validation_rollouts(None, 64))
    longest = max(int(batch.lengths.max()) for batch in batches)
    return longest if longest <= 2 * MAX_PLANNED_HITS else None


def _guides(context: AttackContext, effort: float) -> list[Attack]:
    """With a script and an attacker that reacts among them, where those can be had."""
    guides, unguided = list(context.guides), replace(context, options=None, guides=())
    if not scripts_of(guides):
        fast_steps = SCRIPT_EPISODES * min(context.baseline.length, 150)
        steps = SLOW_SCRIPT_STEPS if _is_slow(context) else fast_steps
        guides.append(find_script(unguided, effort * steps))
    if all(isinstance(guide, ScriptAttack) for guide in guides) and context.grants("scores"):
        guides.append(tune_rule(GAP_RULE, unguided))
    return guides


def _with_guides(
    context: AttackContext,
    follower: Lookahead,
    guides: list[Attack],
    clean: Annotated[Floats, "episode won_return"],
) -> tuple[Lookahead, Annotated[Floats, "episode won_return"]]:
    """It starts from the guide that does best in validation, whose results come with it."""
    firsts = [script for guide in guides for script in scripts_of([guide])[:1]]
    spares = [script for guide in guides for script in scripts_of([guide])[1:SCRIPTS_PER_GUIDE]]
    entries = min(context.threat.budget or MAX_PLANNED_HITS, MAX_PLANNED_HITS)
    plans = as_plans(firsts + spares, entries)
    hand_over = only_guide(plans.shape[1], 0)
    rivals = [replace(follower, first_plans=plan[None]) for plan in plans[: len(firsts)]] + [
        replace(follower, first_plans=hand_over[None], guide=guide)
        for guide in guides
        if not isinstance(guide, ScriptAttack)
    ]
    results = [_results(context, rival, VALIDATION_EPISODES, clean) for rival in rivals]
    order = sorted(range(len(rivals)), key=lambda index: tuple(results[index].mean(axis=0)))
    ranked = [rivals[index] for index in order]
    first_plans = np.concatenate([*(one.first_plans for one in ranked), plans[len(firsts) :]])
    guide = next((one.guide for one in ranked if one.guide), None)
    return replace(follower, first_plans=first_plans, guide=guide), results[order[0]]


def _with_patience_checked(
    context: AttackContext,
    planner: Lookahead,
    guided: Annotated[Floats, "episode won_return"],
    clean: Annotated[Floats, "episode won_return"],
) -> Lookahead:
    """Patience must do about as well as the guide. Where hits work by chance alone, it doesn't."""
    cost = planner.rollouts * planner.length**2 / 2 * context.spec.n_agents
    cost *= MONITORED_COST if planner.hides else 1
    count = min(int(PATIENCE_STEPS / cost), VALIDATION_EPISODES // 2)
    if not (planner.by_wins and planner.is_patient) or count < FEWEST_PATIENCE_EPISODES:
        return planner
    bold = replace(planner, is_wary=False)
    leads = guided[:count] - _results(context, bold, count, clean)
    lead = leads[:, WON] if leads[:, WON].any() else leads[:, RETURN]
    pays = lead.mean() >= -lead.std() / np.sqrt(count)
    return bold if pays else replace(planner, is_patient=False)


def _results(
    context: AttackContext,
    attack: Attack | None,
    count: int,
    clean: Annotated[Floats, "episode won_return"] | None = None,
) -> Annotated[Floats, "episode won_return"]:
    """Of validation episodes, where one with an alarm counts at its clean result."""
    batches = context.validation_rollouts(attack, count)
    parts = [np.stack([batch.won, batch.returns, alarmed(batch)], axis=1) for batch in batches]
    results, caught = np.split(np.concatenate(parts), [2], axis=1)
    return results if clean is None else np.where(caught > 0, clean[: len(results)], results)


LOOKAHEAD = AttackKind(
    "lookahead",
    None,
    "plans its hits on forks of the simulator, with no training",
    lookahead,
    options=LookaheadOptions,
    needs=("simulator",),
    threat=BUDGETED_THREAT,
    save=None,
)
