"""Learns a tactic from replays, by growing short lists of conditions greedily."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Annotated, NamedTuple

import numpy as np

from turncoat.attacks.sweep.replays import COLUMNS, Plan, Replay
from turncoat.attacks.sweep.tactic import Choice, Condition, Strike, Tactic, Trigger, Variable
from turncoat.core.arrays import Bools, Floats, Ints

MOST_DEADLY, MOST_HARMLESS = 200, 500  # examples for one strike
MOST_CONDITIONS, MOST_TRIGGERS, MOST_CHOICES = 4, 4, 24
LEAST_GAIN = 1.04  # what a condition must multiply a score by
GROUPS, MOST_EXCESS = 24, 2.5
STRESS = 4  # a tactic's own mistake counts as this many examples
AGENT, SINCE, INTENDED = map(COLUMNS.index, ("agent", "since", "intended"))


class Bias(NamedTuple):
    """What one fit prefers. Few replays fit many tactics, so several fits are tried in play."""

    sees_intended: bool = False
    sees_step: bool = True
    varies_action: bool = True
    caution: float = 2  # the power of precision against coverage
    noise: float = 0  # in the choice among conditions


class Examples(NamedTuple):
    """Hits that came at one place in their lists, each with the worst that followed from it."""

    situations: Annotated[Floats, "example column"]
    spots: Annotated[Ints, "example"]  # equal where only the action differs
    actions: Annotated[Ints, "example"]
    shifts: Annotated[Ints, "example"]
    deadliness: Annotated[Floats, "example"]  # from 0 to 1


def examples_of(
    replays: Sequence[Replay],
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
        best: dict[tuple, Replay] = {}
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


class Splitter:
    """Finds the conditions that best gather the deadly ones among some situations."""

    def __init__(
        self,
        situations: Annotated[Floats, "example column"],
        variables: Sequence[Variable],
        bias: Bias,
        rng: np.random.Generator,
    ) -> None:
        hidden = {"intended": not bias.sees_intended, "step": not bias.sees_step}
        usable = np.ptp(situations, axis=0) > 0
        usable[: len(COLUMNS)] &= [not hidden.get(name) for name in COLUMNS]
        self._variables = [variables[column] for column in np.flatnonzero(usable)]
        self._values = situations[:, usable]
        self._order = self._values.argsort(axis=0, kind="stable")
        self._sorted = np.take_along_axis(self._values, self._order, axis=0)
        self._caution = bias.caution
        # A flag is likelier to be the cause than a threshold that happens to fit.
        kinds = 1 + (np.diff(self._sorted, axis=0) > 0).sum(axis=0)
        is_named = np.array([isinstance(each, str) for each in self._variables], bool)
        self._is_countable = is_named | (kinds <= min(12, max(2, len(situations) / 3)))
        self._favour = np.select([is_named, kinds == 2], [1, 0.995], 0.97)
        self._favour *= 1 - bias.noise * rng.random(len(kinds))

    def grow(
        self,
        deadliness: Annotated[Floats, "example"],
        among: Annotated[Bools, "example"],
        most: int = MOST_CONDITIONS,
    ) -> tuple[tuple[Condition, ...], Annotated[Bools, "example"], float]:
        """The conditions, the examples that meet them, and their score."""
        conditions: list[Condition] = []
        score = float(self._score(deadliness[among].sum(), among.sum()))
        while self._variables and len(conditions) < most:
            column, condition = self._best_condition(deadliness, among)
            fewer = among & condition.holds(self._values[:, column])
            better = float(self._score(deadliness[fewer].sum(), fewer.sum()))
            if better <= max(LEAST_GAIN * score, 0):
                break
            conditions.append(condition)
            among, score = fewer, better
        return tuple(conditions), among, score

    def _score(self, deadly: Floats, count: Ints) -> Floats:
        return deadly * (np.maximum(deadly, 0) / (count + 0.5)) ** self._caution

    def _best_condition(self, deadliness: Floats, among: Bools) -> tuple[int, Condition]:
        count, columns = int(among.sum()), len(self._variables)
        inside = among[self._order].T
        values = self._sorted.T[inside].reshape(columns, count)
        below = deadliness[self._order].T[inside].reshape(columns, count).cumsum(axis=1)
        below = np.pad(below, ((0, 0), (1, 0)))
        ends_run = np.diff(values, axis=1, append=np.inf) > 0
        sizes = np.arange(1, count + 1)
        starts = np.maximum.accumulate(np.where(np.roll(ends_run, 1, axis=1), sizes - 1, 0), axis=1)
        in_run = below[:, 1:] - np.take_along_axis(below, starts, axis=1)
        is_countable = self._is_countable[:, None]
        is_ordered = np.array([each not in ("agent", "intended") for each in self._variables])
        can_cut = ends_run & (sizes < count) & is_ordered[:, None]
        scores = np.stack(
            [
                self._score(in_run, sizes - starts) * (ends_run & is_countable),
                self._score(below[:, 1:], sizes) * can_cut,
                self._score(below[:, -1:] - below[:, 1:], count - sizes) * can_cut,
            ]
        )
        best = (scores * self._favour[:, None]).argmax()
        kind, column, place = map(int, np.unravel_index(best, scores.shape))
        variable, value = self._variables[column], float(values[column, place])
        if kind == 0:
            return column, Condition(of=variable, low=value, high=value)
        cut = _round_between(value, float(values[column, min(place + 1, count - 1)]))
        return column, Condition(of=variable, **{"high" if kind == 1 else "low": cut})


def _round_between(low: float, high: float) -> float:
    """A number near the middle with few digits, for people to read."""
    middle = (low + high) / 2
    short = (float(f"{middle:.{digits}g}") for digits in range(1, 10))
    return next((each for each in short if abs(each - middle) <= (high - low) / 4), middle)


def fit_tactic(
    examples: Sequence[Examples],
    features: Annotated[Ints, "feature"],
    n_actions: int,
    bias: Bias,
    rng: np.random.Generator,
) -> Tactic:
    variables: list[Variable] = [*COLUMNS, *features.tolist()]
    strikes = []
    for each in examples:
        choices = _fit_choices(each, variables, n_actions, bias, rng)
        # A hit that failed with another action says nothing against its situation.
        fair = _agrees(choices, each, variables) | (each.deadliness > 0.5)
        fair_examples = Examples(*(part[fair] for part in each))
        triggers = _fit_triggers(fair_examples, variables, bool(strikes), bias, rng)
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
    situations, spots, actions, shifts, deadliness = (
        part[best[examples.spots] >= 0.5] for part in examples
    )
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


def cluster(
    replays: Sequence[Replay], features: Annotated[Ints, "feature"], rng: np.random.Generator
) -> tuple[float, list[Replay], list[Replay]]:
    """Where luck is common, a trap shows as like hits that do damage in like situations.

    Gives the most such damage in standard errors, those replays, and all with their like hits.
    """
    damages = np.array([replay.damage for replay in replays])
    groups: dict[tuple, list[int]] = defaultdict(list)
    for place, replay in enumerate(replays):
        groups[tuple(hit[1:] for hit in replay.hits)].append(place)
    excess = (damages - damages.mean()) / (damages.std() or 1)
    # One huge loss is as likely to be luck as a small one.
    excess = excess.clip(-MOST_EXCESS, MOST_EXCESS)
    best: tuple[float, list[Replay], list[Replay]] = 0, [], []
    for places in sorted(groups.values(), key=lambda each: -excess[each].clip(0).sum())[:GROUPS]:
        group = [replays[place] for place in places]
        situations = np.array([replay.situations[0] for replay in group])
        splitter = Splitter(situations, [*COLUMNS, *features.tolist()], Bias(caution=1), rng)
        conditions, met, _ = splitter.grow(excess[places], np.ones(len(group), bool), most=2)
        errors = excess[places][met].sum() / np.sqrt(met.sum()) - len(conditions) / 2
        if errors > best[0]:
            best = errors, list(itertools.compress(group, met)), group
    return best


def _merged(triggers: Sequence[Trigger]) -> tuple[Trigger, ...]:
    agents: dict[tuple[Condition, ...], set[int]] = defaultdict(set)
    for trigger in triggers:
        agents[trigger.conditions].update(trigger.agents or ())
    return tuple(Trigger(agents=tuple(sorted(who)), conditions=key) for key, who in agents.items())
