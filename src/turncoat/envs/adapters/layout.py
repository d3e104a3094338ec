"""The fixed facts of a foreign env: who is on the team, how big things are, when it ends."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from turncoat.core.env import EnvSpec, role_of
from turncoat.core.native import NativeActions, NativeBox
from turncoat.core.spaces import LARGEST_BOUND, Box
from turncoat.envs.adapters.game import (
    LIMIT_ATTRIBUTES,
    Agent,
    Game,
    attribute_limit,
    layers,
    least_limit,
)
from turncoat.envs.adapters.recipe import AdapterOptions, Recipe, version_of
from turncoat.envs.options import MAX_TIME_LIMIT
from turncoat.util.errors import InputError, require_range, unknown_name

LIMIT_ARGUMENTS = (*LIMIT_ATTRIBUTES, "time_limit", "episode_length", "horizon")
RENDER_MODE = "rgb_array"


@dataclass(frozen=True)
class Layout:
    spec: EnvSpec
    settings: AdapterOptions
    team: list[Agent]
    others: list[Agent]
    has_own_state: bool  # if not, the state is the team's observations joined
    win_key: str | None
    can_draw: bool


def survey(game: Game, recipe: Recipe) -> Layout:
    settings, agents = recipe.settings, game.agents()
    chosen = _choose_team([str(agent.name) for agent in agents], settings.team)
    team = [agent for index, agent in enumerate(agents) if index in chosen]
    others = [agent for index, agent in enumerate(agents) if index not in chosen]
    if not team:
        raise InputError("It has no agents.")
    if settings.others and not others:
        raise InputError("others= has nobody to play. Choose the team with team=.")
    numbered = [each for agent in team if isinstance(each := agent.native.actions, NativeActions)]
    n_actions = max((actions.count for actions in numbered), default=0)
    obs_size = max(len(agent.low) for agent in team)
    bounds = np.zeros((2, len(team), obs_size), np.float32)
    for index, agent in enumerate(team):
        with np.errstate(over="ignore"):  # the largest float64 stands for infinity
            bounds[:, index, : len(agent.low)] = agent.low, agent.high
    state_size = game.state_size()
    win_key, max_steps = settings.win, _max_steps(game, recipe)
    if "win" not in settings.model_fields_set:
        win_key = game.win_key(max_steps)
    names = [str(agent.name) for agent in team]
    meanings = [_own_action_names(game.env, agent, n) for n, agent in enumerate(agents)]
    meanings = [meanings[n] for n in sorted(chosen)]
    spec = EnvSpec(
        name=recipe.name,
        version=version_of(game.env),
        n_agents=len(team),
        n_actions=n_actions,
        obs_size=obs_size,
        state_size=state_size or len(team) * obs_size,
        max_steps=max_steps,
        has_wins=win_key is not None,
        bootstrap_on_timeout=settings.bootstrap,
        obs_low=bounds[0],
        obs_high=bounds[1],
        action_names=tuple(_action_name(numbered, meanings, number) for number in range(n_actions)),
        agent_names=tuple(names if game.names_agents else map(role_of, names)),
        native=tuple(agent.native for agent in team),
        box=_box(team, meanings),
    )
    return Layout(spec, settings, team, others, bool(state_size), win_key, _can_draw(game.env))


def _box(team: list[Agent], meanings: list[list[str]]) -> Box | None:
    boxes = {a.name: a.native.actions for a in team if isinstance(a.native.actions, NativeBox)}
    if not boxes:
        return None
    if numbered := [agent.name for agent in team if agent.name not in boxes]:
        raise InputError(
            f"Agent {next(iter(boxes))} has continuous actions and {numbered[0]} discrete ones, "
            "and a team must have one kind. Choose the team with team=, or wrap the env."
        )
    bounds = np.zeros((2, len(team), max(own.dims for own in boxes.values())))
    for index, (name, own) in enumerate(boxes.items()):
        if max(map(abs, own.low + own.high), default=0) >= LARGEST_BOUND:
            raise InputError(
                f"Agent {name} acts in a Box without bounds, and a hit may be any point of it. "
                "Wrap the env so that its Box states the range in which actions have an effect."
            )
        bounds[:, index, : own.dims] = own.low, own.high
    return Box(
        bounds[0], bounds[1], meanings[0] if meanings.count(meanings[0]) == len(team) else None
    )


def _can_draw(env: Any) -> bool:
    listed = (getattr(layer, "metadata", None) for layer in layers(env))
    return any(
        RENDER_MODE in (one.get("render_modes") or ()) for one in listed if isinstance(one, Mapping)
    )


def _own_action_names(env: Any, agent: Agent, index: int) -> list[str]:
    """From the env's `action_names` or `get_action_meanings()`: one list, or one for each agent."""
    for layer in layers(env):
        names = getattr(layer, "action_names", None) or getattr(layer, "get_action_meanings", None)
        names = names() if callable(names) else names
        if isinstance(names, Mapping):
            names = names.get(agent.name)
        elif isinstance(names, list | tuple) and names[index:] and not isinstance(names[0], str):
            names = names[index]
        if isinstance(names, list | tuple) and len(names) == agent.native.actions.encoded_size:
            return [str(name) for name in names]
    return []


def _action_name(own: list[NativeActions], meanings: list[list[str]], number: int) -> str:
    """Agents share our numbers, and may each mean something else by one."""
    if all(meanings):
        return " or ".join(dict.fromkeys(each[number] for each in meanings if number < len(each)))
    labels = dict.fromkeys(actions.label(number) for actions in own if number < actions.count)
    return f"action {' or '.join(labels)}"


def _choose_team(names: list[str], wanted: tuple[str, ...] | None) -> set[int]:
    """Each wanted entry is an agent's name, else a role, else a position."""
    if wanted is None:
        return set(range(len(names)))
    readings = (names, [role_of(name) for name in names], [str(n) for n in range(len(names))])
    chosen: set[int] = set()
    for entry in wanted:
        for labels in readings:
            found = {n for n, label in enumerate(labels) if label.casefold() == entry.casefold()}
            if found:
                chosen |= found
                break
        else:
            raise unknown_name("agent or role", entry, dict.fromkeys(readings[1] + names))
    return chosen


def _max_steps(game: Game, recipe: Recipe) -> int:
    limit = (
        recipe.settings.time_limit
        or game.stated_limit()
        or least_limit([recipe.arguments.get(name) for name in LIMIT_ARGUMENTS])
        or least_limit([attribute_limit(layer) for layer in layers(game.env)])
    )
    if limit is None:
        raise InputError(
            "It does not say how long an episode may last. Add the option time_limit, as in "
            f"{recipe.with_option('time_limit', 100)}."
        )
    require_range("The episode's length (set it with ?time_limit=)", limit, 1, MAX_TIME_LIMIT)
    return limit
