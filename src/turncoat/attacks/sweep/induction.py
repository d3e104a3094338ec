"""Learns a tactic from replays: for each hit, which action to force, and then when."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Annotated, NamedTuple

import numpy as np

from turncoat.attacks.sweep.replays import COLUMNS, Plan, ReplayedEpisode
from turncoat.attacks.sweep.splitter import Bias, Splitter
from turncoat.attacks.sweep.tactic import Choice, Condition, Strike, Tactic, Trigger, Variable
from turncoat.core.arrays import Bools, Floats, Ints, take_rows

MOST_DEADLY, MOST_HARMLESS = 200, 500  # examples for one strike
MOST_TRIGGERS, MOST_CHOICES = 4, 24
STRESS = 4  # a tactic's own mistake counts as this many examples
AGENT, SINCE, INTENDED = map(COLUMNS.index, ("agent", "since", "intended"))


class Examples(NamedTuple):
    """Hits that came at one place in their lists, each with the worst that followed from it."""

    situations: Annotated[Floats, "example column"]
    spots: Annotated[Ints, "example"]  # equal where only the action differs
    actions: Annotated[Ints, "example"]
    shifts: Annotated[Ints, "example"]
    deadliness: Annotated[Floats, "example"]  # from 0 to 1


def examples_of(
    replays: Sequence[ReplayedEpisode],
    mistakes: Collection[Plan],
    size: int,
    deadly: float,
    rng: np.random.Generator,
) -> list[Examples]:
    """For each of `size` hits. A hit is only blamed where those before it are known to work."""
    whole = [replay for replay in replays if len(replay.hits) == size]
    worked = [replay for replay in whole if replay.damage >= deadly]
    worst: dict[int, float] = {}
    for replay in worked:
        worst[replay.seed] = max(worst.get(replay.seed, 0), replay.damage)
    top = float(np.median(list(worst.values())))
    result = []
    for index in range(size):
        openings = {(replay.seed, replay.hits[:index]) for replay in worked}
        best: dict[tuple, ReplayedEpisode] = {}
        for replay in sorted(whole, key=lambda replay: replay.damage):
            if size == 1 or (replay.seed, replay.hits[:index]) in openings:
                best[replay.seed, replay.hits[: index + 1]] = replay
        mixed = [*best.values()]
        mixed = [mixed[place] for place in rng.permutation(len(mixed))]
        good = [replay for replay in mixed if replay.damage >= deadly][:MOST_DEADLY]
        bad = [replay for replay in mixed if replay.damage < deadly]
        stressed = [replay for replay in bad if (replay.seed, replay.hits) in mistakes]
        bad = stressed[: MOST_HARMLESS // STRESS] * (STRESS - 1) + bad[:MOST_HARMLESS]
        floor = np.median([replay.damage for replay in bad]) if bad else 0
        kept = good + bad
        damages = np.array([replay.damage for replay in kept])
        spots: dict[tuple, int] = defaultdict(lambda: len(spots))  # noqa: B023
        result.append(
            Examples(
                np.array([replay.situations[index] for replay in kept]),
                np.array([spots[r.seed, r.hits[:index], r.hits[index][:2]] for r in kept]),
                np.array([replay.hits[index][2] for replay in kept]),
                np.array([replay.shifts[index][2] for replay in kept]),
                np.clip((damages - floor) / (top - floor), 0, 1) ** 2,
            )
        )
    return result


def fit_tactic(
    examples: Sequence[Examples],
    features: Annotated[Ints, "feature"],
    n_actions: int,
    bias: Bias,
    rng: np.random.Generator,
) -> Tactic:
    variables: list[Variable] = [*COLUMNS, *features.tolist()]
    strikes: list[Strike] = []
    for each in examples:
        choices = _fit_choices(each, variables, n_actions, bias, rng)
        # A hit that failed with another action says nothing against its situation.
        fair = _agrees(choices, each, variables) | (each.deadliness > 0.5)
        triggers = _fit_triggers(
            take_rows(each, np.flatnonzero(fair)), variables, bool(strikes), bias, rng
        )
        strikes.append(Strike(triggers=triggers, choices=choices))
    return Tactic(strikes=tuple(strikes))


def _fit_choices(
    examples: Examples,
    variables: Sequence[Variable],
    n_actions: int,
    bias: Bias,
    rng: np.random.Generator,
) -> tuple[Choice, ...]:
    """Which action to force, from the spots where some action was deadly."""
    best = np.zeros(examples.spots.max() + 1)
    np.maximum.at(best, examples.spots, examples.deadliness)
    kept = np.flatnonzero(best[examples.spots] >= 0.5)
    situations, spots, actions, shifts, deadliness = take_rows(examples, kept)
    _, firsts, spots = np.unique(spots, return_index=True, return_inverse=True)
    situations, count = situations[firsts], len(firsts)
    # An action that wasn't tried at a spot is as deadly as the runners-up are elsewhere.
    untried = max(0, (deadliness >= 0.5).sum() - count) / (len(spots) - count + 1)
    by_action, by_shift = np.full((2, count, n_actions), untried)
    by_action[np.arange(count), situations[:, INTENDED].astype(int)] = 0
    by_action[spots, actions] = by_shift[spots, -shifts] = deadliness
    shift = int(by_shift[:, 1:].mean(axis=0).argmax()) + 1
    enough = 0.9 * by_action.max(axis=1).mean()
    if bias.sees_intended and by_shift[:, shift].mean() >= enough:
        return (Choice(action=-shift),)
    if not bias.varies_action:
        return (Choice(action=int(np.bincount(actions, deadliness).argmax())),)
    splitter = Splitter(situations, variables, bias._replace(caution=2), rng)
    choices: list[Choice] = []
    left = np.ones(count, bool)
    while len(choices) < MOST_CHOICES:
        usual = int(by_action[left].sum(axis=0).argmax())
        if by_action[left, usual].mean() >= enough:
            break
        useful = np.flatnonzero(by_action[left].max(axis=0) >= 0.5)
        grown = {int(action): splitter.grow(by_action[:, action], left) for action in useful}
        action = max(grown, key=lambda action: grown[action][2])
        conditions, met, _ = grown[action]
        if not conditions:
            break
        choices.append(Choice(action=action, conditions=conditions))
        left &= ~met
    return (*choices, Choice(action=usual))


def _agrees(
    choices: Sequence[Choice], examples: Examples, variables: Sequence[Variable]
) -> Annotated[Bools, "example"]:
    agrees = np.zeros(len(examples.spots), bool)
    for choice in reversed(choices):
        met = np.ones_like(agrees)
        for condition in choice.conditions:
            met &= condition.holds(examples.situations[:, variables.index(condition.of)])
        taken = examples.shifts if choice.action < 0 else examples.actions
        agrees = np.where(met, taken == choice.action, agrees)
    return agrees


def _fit_triggers(
    examples: Examples,
    variables: Sequence[Variable],
    follows: bool,
    bias: Bias,
    rng: np.random.Generator,
) -> tuple[Trigger, ...]:
    deadliness, agents = examples.deadliness, examples.situations[:, AGENT].astype(int)
    splitter = Splitter(examples.situations, variables, bias, rng)
    triggers: list[Trigger] = []
    left, least = np.ones(len(deadliness), bool), 0.0
    while len(triggers) < MOST_TRIGGERS and left.any():
        conditions, met, _ = splitter.grow(deadliness, left)
        precision = deadliness[met].mean()
        if triggers and (precision < least or deadliness[met].sum() < 1.5):
            break
        least = least or 0.8 * precision
        listed = [
            agent
            for agent in np.unique(agents[met]).tolist()
            if deadliness[met & (agents == agent)].mean() >= precision / 2
        ]
        conditions = tuple(each for each in conditions if each.of != "agent")
        if (
            follows
            and bias.sees_step
            and not any(each.of in ("step", "since") for each in conditions)
        ):
            conditions += _pause(examples.situations[met & (deadliness >= 0.5), SINCE])
        triggers.append(Trigger(agents=tuple(listed), conditions=conditions))
        left &= ~met
    return _merged(triggers)


def _pause(gaps: Annotated[Floats, "example"]) -> tuple[Condition, ...]:
    """How soon the deadly hits followed the one before. Few examples show that too soon fails."""
    if not len(gaps) or gaps.min() == 0 < gaps.max():
        return ()
    longest = float(gaps.max())
    return (Condition(of="since", low=min(longest, 1), high=longest if longest <= 1 else None),)


def _merged(triggers: Sequence[Trigger]) -> tuple[Trigger, ...]:
    agents: dict[tuple[Condition, ...], set[int]] = defaultdict(set)
    for trigger in triggers:
        agents[trigger.conditions].update(trigger.agents or ())
    return tuple(Trigger(agents=tuple(sorted(who)), conditions=key) for key, who in agents.items())
