"""Puts a tactic into one sentence, in the environment's own names."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from turncoat.attacks.sweep.tactic import Choice, Condition, Strike, Tactic, Trigger
from turncoat.core.env import EnvSpec
from turncoat.core.native import ObsPart, ObsTree

MOST_LISTED = 2  # actions, or situations


def describe(tactic: Tactic, spec: EnvSpec) -> str:
    """Such as "robot_2 takes action 5 while feature 5 is set"."""
    joint = ", then " if tactic.in_order else ", and "
    phrases = (_strike(strike, spec) for strike in tactic.strikes)
    counted = ((phrase, len(list(same))) for phrase, same in itertools.groupby(phrases))
    sentence = joint.join(phrase + f" ({count} times)" * (count > 1) for phrase, count in counted)
    return sentence.replace(",,", ",").removesuffix(",")


def _strike(strike: Strike, spec: EnvSpec) -> str:
    def phrase(trigger: Trigger) -> str:
        agent = (trigger.agents or (0,))[0]
        action = _action(strike.choices, spec, agent)
        circumstances = _circumstances(trigger.conditions, spec, agent)
        return f"{_agents(trigger, spec)} takes {action}{circumstances}"

    if len(strike.triggers) > MOST_LISTED:
        return f"{phrase(strike.triggers[0])}, or in {len(strike.triggers) - 1} other situations"
    return ", or ".join(map(phrase, strike.triggers))


def _feature_name(feature: int, spec: EnvSpec, agent: int) -> str:
    """Its number, or its place in an observation that is a dict."""

    def names(tree: ObsTree, path: tuple[str, ...]) -> Iterator[str]:
        if isinstance(tree, ObsPart):
            place, name = feature - tree.columns.start, ".".join(path)
            if not path or not 0 <= place < tree.columns.stop - tree.columns.start:
                return
            value = ""
            if tree.categories:
                cells = [(at, each) for at, entry in enumerate(tree.categories) for each in entry]
                place, value = cells[place][0], f"={cells[place][1]}"
            index = ", ".join(map(str, np.unravel_index(place, tree.shape or (1,))))
            yield repr(name + f"[{index}]" * (math.prod(tree.shape) > 1) + value)
        elif path or isinstance(tree, dict):
            for key, branch in tree.items() if isinstance(tree, dict) else enumerate(tree):
                yield from names(branch, (*path, str(key)))

    return next(names(spec.native[agent].obs, ()), str(feature)) if spec.native else str(feature)


def _agents(trigger: Trigger, spec: EnvSpec) -> str:
    if trigger.agents is None or len(trigger.agents) == spec.n_agents > 1:
        return "any agent"
    names = spec.agent_names
    return " or ".join(
        names[agent] if names.count(names[agent]) == 1 else f"{names[agent]} {agent}"
        for agent in trigger.agents
    )


def _action_name(action: int, spec: EnvSpec) -> str:
    name = spec.action_names[action]
    return (
        name
        if spec.box or name.startswith("action")
        else f"action {name if name.isdigit() else repr(name)}"
    )


def _action(choices: Sequence[Choice], spec: EnvSpec, agent: int) -> str:
    *special, usual = choices
    if usual.action < 0 and spec.box:  # there, what is intended is always candidate 0
        return _action_name(
            int(np.flatnonzero(spec.box.distinct[agent])[1:].take(-usual.action - 1, mode="wrap")),
            spec,
        )
    if usual.action < 0:
        places = (
            "next legal action" if usual.action == -1 else f"legal action {-usual.action} places"
        )
        return f"the {places} after the one that it intends"
    name = _action_name(usual.action, spec)
    if not special:
        return name
    if len(choices) <= MOST_LISTED:
        other = _action_name(special[0].action, spec)
        return f"{name} (but {other}{_circumstances(special[0].conditions, spec, agent)})"
    variables = dict.fromkeys(each.of for choice in special for each in choice.conditions)
    numbers = sorted(each for each in variables if isinstance(each, int))
    features = [_feature_name(each, spec, agent) for each in numbers]
    causes = [f"feature{'s' * (len(features) > 1)} {_listed(features)}"] if features else []
    words = {"agent": "the agent", "intended": "what it intends"}
    causes += dict.fromkeys(words.get(of, "the step") for of in variables if isinstance(of, str))
    return f"an action that depends on {_listed(causes)},"


def _listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def _circumstances(conditions: Sequence[Condition], spec: EnvSpec, agent: int) -> str:
    times = [_time(each) for each in conditions if each.of in ("step", "since")]
    states = [_state(each, spec, agent) for each in conditions if each.of not in ("step", "since")]
    return "".join(f" {time}" for time in times) + (f" while {_listed(states)}" if states else "")


def _time(condition: Condition) -> str:
    low = None if condition.low is None else math.ceil(condition.low)
    high = None if condition.high is None else math.floor(condition.high)
    if condition.of == "step":
        if low == high:
            return f"at step {low}"
        return f"by step {high}" if low is None else f"from step {low} on"
    if high == 0:
        return "on the same step"
    if low == high == 1:
        return "on the next step"
    if low == 1:
        return "on a later step"
    count = high if low is None else low
    steps = f"{count} step{'s' * (count != 1)}"
    if low == high:
        return f"after {steps}"
    return f"within {steps}" if low is None else f"after at least {steps}"


def _state(condition: Condition, spec: EnvSpec, agent: int) -> str:
    of, low, high = condition.of, condition.low, condition.high
    if isinstance(of, str):
        assert low is not None
        if of == "agent":
            return f"it is {_agents(Trigger(agents=(int(low),)), spec)}"
        return f"it intends {_action_name(int(low), spec)}"
    if low is None:
        value = f"at most {high:g}"
    elif high is None:
        value = f"at least {low:g}"
    else:
        value = "set" if low == 1 and spec.obs_high[agent, of] == 1 else f"{low:.4g}"
    return f"feature {_feature_name(of, spec, agent)} is {value}"
