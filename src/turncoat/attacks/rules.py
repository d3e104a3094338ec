"""Rule-based attacks: a signal says when to strike, and a choice says what to force."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, NamedTuple

import numpy as np
from scipy.special import xlogy

from turncoat.attacks.context import AttackContext
from turncoat.attacks.kind import AttackKind, Saved
from turncoat.attacks.options import ChanceRuleOptions, SignalRuleOptions
from turncoat.core.arrays import Floats, Ints, Memory
from turncoat.core.attack import Attack, Proposal, View, only_where
from turncoat.core.choices import best_legal, legal_softmax, sample
from turncoat.core.seeds import uniform
from turncoat.core.spaces import Actions
from turncoat.core.threat import Access, Threat, within_budget
from turncoat.util.options import Options

TUNING_EPISODES = 128  # at full effort
BISECTIONS = 12
BELOW_ANY_SIGNAL, NO_SIGNAL = -2.0, -3.0
DEFAULT_SHARE = 0.2  # of the victims' steps, as in the sparse paper's table for 3m
# Under a budget, thresholds are tried that would ask for these multiples of it on clean episodes.
BUDGET_MULTIPLES = (1, 2, 4, 8)


def always(view: View) -> Annotated[Floats, "row victim"]:
    """Above any threshold in use, and random, so that no victim is favoured by the last hit."""
    return chance(view)


def chance(view: View) -> Annotated[Floats, "row victim"]:
    """Uniform in (0, 1], so a threshold of 1 - p strikes with probability p."""
    return 1 - uniform(view.seeds, "when", view.step, (view.spec.n_agents,))[:, view.victims]


def softmax_gap(view: View) -> Annotated[Floats, "row victim"]:
    """max π - min π over the legal actions (Lin et al., 2017)."""
    assert view.scores is not None
    policy = legal_softmax(view.scores, view.legal)
    return policy.max(axis=-1) - np.where(view.legal, policy, np.inf).min(axis=-1)


def negative_entropy(view: View) -> Annotated[Floats, "row victim"]:
    """Σ π log π / log m over the m legal actions (Qu et al., 2021): -1 if unsure, 0 if certain."""
    assert view.scores is not None
    policy = legal_softmax(view.scores.astype(np.float64), view.legal)
    return xlogy(policy, policy).sum(axis=-1) / np.log(np.maximum(view.legal.sum(axis=-1), 2))


def random_action(view: View) -> Annotated[Actions, "row victim *dim"]:
    """Any legal action. It may be the intended one, which is then no hit."""
    if box := view.spec.box:
        return box.draw(view.legal, view.seeds, "what", view.step)[:, view.victims]
    noise = uniform(view.seeds, "what", view.step, (view.spec.n_agents,))
    return sample(view.legal, noise[:, view.victims])


def worst_action(view: View) -> Annotated[Ints, "row victim"]:
    assert view.scores is not None
    return best_legal(-view.scores, view.legal)


def far_corner(view: View) -> Annotated[Ints, "row victim"]:
    assert view.spec.box is not None
    return np.full(view.alive.shape, view.spec.box.far_corner)


def same_victim(view: View) -> Annotated[Floats, "row victim"]:
    """Every step, on one victim that each episode draws, and on another if that one dies."""
    lots = uniform(view.seeds, "whom", 0, (view.spec.n_agents,))[:, view.victims] * view.may_hit
    return np.where(lots == lots.max(axis=1, keepdims=True), 1.0, NO_SIGNAL)


class Rule(NamedTuple):
    when: Callable[[View], Annotated[Floats, "row victim"]]
    what: Callable[[View], Annotated[Actions, "row victim *dim"]]
    sees: tuple[Access, ...] = ("observation", "scores")


UNTUNED = (always, same_victim)
DENSE_RULE = Rule(always, worst_action)
GAP_RULE = Rule(softmax_gap, worst_action)
FAR_CORNER_RULE = Rule(same_victim, far_corner, sees=("observation", "intended"))


@dataclass(frozen=True)
class RuleAttack(Attack):
    """Strikes where the signal is above the threshold; the strongest first, if hits run short."""

    rule: Rule
    threshold: float = BELOW_ANY_SIGNAL

    @property
    def sees(self) -> tuple[Access, ...]:
        return self.rule.sees

    @property
    def settings(self) -> dict[str, float]:
        if self.rule.when in UNTUNED:
            return {}
        if self.rule.when is chance:
            return {"probability": min(1.0, 1 - self.threshold)}
        return {"threshold": self.threshold}

    def propose(self, view: View, memory: Memory) -> tuple[Proposal, Memory]:
        signal = self.rule.when(view).astype(np.float64)
        can_change = view.may_hit & (view.legal.sum(axis=-1) > 1)
        strikes = within_budget(can_change & (signal > self.threshold), view.hits_left, signal)
        actions = only_where(strikes, self.rule.what(view))
        return Proposal(actions, notes={"signal": signal, "can_change": can_change}), None


def tune_rule(rule: Rule, context: AttackContext) -> RuleAttack:
    """Set the threshold as given, to a wanted number of hits, or to do most within the budget."""
    match context.options.given if context.options else {}:
        case {"probability": probability}:
            return RuleAttack(rule, 1 - probability)
        case {"threshold": threshold}:
            return RuleAttack(rule, threshold)
        case {"hits": hits}:
            return _tune_to_hits(rule, context, hits)
    if rule.when in UNTUNED:
        return RuleAttack(rule)
    if context.threat.budget is None and rule.when is chance:
        return RuleAttack(rule, 1 - DEFAULT_SHARE)
    signals = _clean_signals(rule, context)
    if context.threat.budget is None:
        return RuleAttack(rule, _threshold_for_share(signals, DEFAULT_SHARE))
    share = (
        context.threat.budget * context.env.affordable(_episodes(context)) / max(len(signals), 1)
    )
    if not context.env.is_fast:
        return RuleAttack(rule, _threshold_for_share(signals, share * BUDGET_MULTIPLES[1]))
    thresholds = {_threshold_for_share(signals, share * times) for times in BUDGET_MULTIPLES}
    candidates = [RuleAttack(rule, threshold) for threshold in sorted(thresholds, reverse=True)]
    return min(candidates, key=lambda attack: context.standing(attack, _episodes(context)))


def plain_rule(context: AttackContext) -> RuleAttack:
    """The best guess that needs no learning, for what the context lets it see."""
    rule = GAP_RULE if context.grants("scores") else RANDOM_RULE
    if context.spec.box and context.grants("intended"):
        rule = FAR_CORNER_RULE
    if context.threat.budget is None:
        return RuleAttack(rule)
    return tune_rule(rule, replace(context, options=None))


def _episodes(context: AttackContext) -> int:
    return max(16, round(TUNING_EPISODES * context.effort))


def _clean_signals(rule: Rule, context: AttackContext) -> Annotated[Floats, "chance"]:
    """The signal at every chance to strike in clean episodes."""
    unlimited = context.under(budget=None)
    batches = unlimited.validation_rollouts(
        RuleAttack(rule, np.inf), _episodes(context), record=["notes"]
    )
    return np.concatenate([batch.notes["signal"][batch.notes["can_change"]] for batch in batches])


def _threshold_for_share(signals: Annotated[Floats, "chance"], share: float) -> float:
    if not signals.size or share >= 1:
        return BELOW_ANY_SIGNAL
    if share <= 0:
        return float(signals.max())
    # Just below the quantile, so that signals which tie with it strike.
    return float(np.nextafter(np.quantile(signals, 1 - share, method="higher"), -np.inf))


def _tune_to_hits(rule: Rule, context: AttackContext, wanted: float) -> RuleAttack:
    """Bisect on attacked episodes, since hits change how long an episode lasts."""
    if wanted == 0:
        return RuleAttack(rule, 1.0)  # no signal is above 1
    signals = _clean_signals(rule, context)
    low, high = 0.0, 1.0
    errors = {}
    for _ in range(BISECTIONS):
        share = (low + high) / 2
        attack = RuleAttack(rule, _threshold_for_share(signals, share))
        batches = context.validation_rollouts(attack, 4 * TUNING_EPISODES)
        hits = np.concatenate([batch.hits.sum(axis=(1, 2)) for batch in batches]).mean()
        errors[attack] = abs(hits - wanted)
        if errors[attack] < 0.01 * wanted:
            break
        low, high = (share, high) if hits < wanted else (low, share)
    return min(errors, key=errors.__getitem__)


def _kind(name: str, alias: str | None, summary: str, rule: Rule) -> AttackKind:
    by_signal: dict[object, type[Options]] = dict.fromkeys(UNTUNED, Options)
    by_signal[chance] = ChanceRuleOptions
    options = by_signal.get(rule.when, SignalRuleOptions)

    def is_tuned(options: Options, threat: Threat) -> bool:
        has_default = rule.when in UNTUNED or (rule.when is chance and threat.budget is None)
        return bool(options.given.get("hits")) if options.given else not has_default

    def load(context: AttackContext, saved: Saved) -> RuleAttack:
        settings = options(**saved.settings)
        if saved.design or saved.weights or (options.model_fields and not settings.given):
            raise ValueError("not the settings of this rule")
        return tune_rule(rule, replace(context, options=settings))

    build = partial(tune_rule, rule)
    return AttackKind(
        name,
        alias,
        summary,
        build,
        options=options,
        needs=rule.sees,
        needs_box=rule.what is far_corner,
        is_fitted=is_tuned,
        load=load,
    )


RANDOM_RULE = Rule(chance, random_action, sees=("observation",))
KINDS = (
    _kind("random", "Ra-R", "a random action at random steps", RANDOM_RULE),
    _kind(
        "random-worst",
        "Ra-L",
        "the lowest-scored action at random steps",
        Rule(chance, worst_action),
    ),
    _kind("gap", "Ru-B", "the lowest-scored action where the softmax gap is wide", GAP_RULE),
    _kind(
        "entropy",
        None,
        "the lowest-scored action where the policy's entropy is low",
        Rule(negative_entropy, worst_action),
    ),
    _kind("dense-worst", "Ru-D", "the lowest-scored action at every step", DENSE_RULE),
    _kind(
        "far-corner",
        None,
        "the box's furthest corner, on one victim at every step",
        FAR_CORNER_RULE,
    ),
)
