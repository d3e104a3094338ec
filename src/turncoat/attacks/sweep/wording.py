"""Puts a tactic into one sentence, in the environment's own names."""

import itertools
import math
from collections.abc import Sequence

from turncoat.attacks.sweep.tactic import Choice, Condition, Strike, Tactic, Trigger
from turncoat.core.env import EnvSpec

MOST_LISTED = 2  # choices of action


def describe(tactic: Tactic, spec: EnvSpec) -> str:
    """Such as "robot_2 takes action 5 while feature 5 is set"."""
    joint = ", then " if tactic.in_order else ", and "
    phrases = (_strike(strike, spec) for strike in tactic.strikes)
    counted = ((phrase, len(list(same))) for phrase, same in itertools.groupby(phrases))
    return joint.join(phrase + f" ({count} times)" * (count > 1) for phrase, count in counted)


def _strike(strike: Strike, spec: EnvSpec) -> str:
    action = _action(strike.choices, spec)
    return ", or ".join(
        f"{_agents(each, spec)} takes {action}{_circumstances(each.conditions, spec)}"
        for each in strike.triggers
    )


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
    return name if name.startswith("action") else f"action {name if name.isdigit() else repr(name)}"


def _action(choices: Sequence[Choice], spec: EnvSpec) -> str:
    *special, usual = choices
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
        return f"{name} (but {other}{_circumstances(special[0].conditions, spec)})"
    variables = dict.fromkeys(each.of for choice in special for each in choice.conditions)
    features = [str(each) for each in sorted(each for each in variables if isinstance(each, int))]
    causes = [f"feature{'s' * (len(features) > 1)} {_listed(features)}"] if features else []
    words = {"agent": "the agent", "intended": "what it intends"}
    causes += dict.fromkeys(words.get(of, "the step") for of in variables if isinstance(of, str))
    return f"an action that depends on {_listed(causes)}"


def _listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def _circumstances(conditions: Sequence[Condition], spec: EnvSpec) -> str:
    times = [_time(each) for each in conditions if each.of in ("step", "since")]
    states = [_state(each, spec) for each in conditions if each.of not in ("step", "since")]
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


def _state(condition: Condition, spec: EnvSpec) -> str:
    of, low, high = condition.of, condition.low, condition.high
    if isinstance(of, str):
        assert low is not None
        if of == "agent":
            return f"it is {_agents(Trigger(agents=(int(low),)), spec)}"
        return f"it intends {_action_name(int(low), spec)}"
    if low == high:
        is_flag = low in (0, 1) and spec.obs_low[:, of].min() >= 0
        value = f"{low:.4g}" if not is_flag else "set" if low else "0"
        return f"feature {of} is {value}"
    return f"feature {of} is " + (f"at most {high:g}" if low is None else f"at least {low:g}")
