"""Real StarCraft II battles against the simulator, for `fidelity.py`.

A file holds one team's episodes on one map, each with its units, the agents' orders and the
deaths. docs/battle.md gives the fields. Only the positions in orders are exact: a move's point is
2 ahead of its unit, and an attack's is where its target stands.
"""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from turncoat.core.seeds import episode_seeds
from turncoat.envs.battle import make_battle
from turncoat.envs.battle.orders import MOVE_DISTANCE
from turncoat.envs.battle.records import FIRST_ATTACK, LOOPS_PER_STEP, NO_OP, NOBODY, NORTH, STOP

MOVES = {"N": (0, 1), "S": (0, -1), "E": (1, 0), "W": (-1, 0)}
OPENING_STEPS = 10  # after these, one chance event has often made it another battle
NEVER = np.inf


@dataclass
class Replay:
    """Arrays over episodes, steps and units: the agents by id, then the enemies as created."""

    map_name: str
    n_agents: int
    lengths: np.ndarray  # episode
    won: np.ndarray  # episode
    actions: np.ndarray  # episode step agent; the no-op where the game refused an order
    positions: np.ndarray  # episode step unit xy; NaN where no order gives it
    death_steps: np.ndarray  # episode unit
    killers: np.ndarray  # episode unit


def read_replay(path: Path) -> Replay:
    data = json.loads(path.read_text(encoding="utf-8"))
    episodes = data["episodes"]
    lengths = np.array([episode["steps"] for episode in episodes])
    n_agents, n_units = len(episodes[0]["agents"]), len(episodes[0]["units"])
    replay = Replay(
        map_name=data["map"],
        n_agents=n_agents,
        lengths=lengths,
        won=np.array([episode["outcome"] == "win" for episode in episodes]),
        actions=np.full((len(episodes), lengths.max(), n_agents), NO_OP),
        positions=np.full((len(episodes), lengths.max(), n_units, 2), np.nan),
        death_steps=np.full((len(episodes), n_units), NEVER),
        killers=np.full((len(episodes), n_units), NOBODY),
    )
    for row, episode in enumerate(episodes):
        enemies = [unit for unit, (side, *_) in enumerate(episode["units"]) if side == "enemy"]
        slots = {unit: slot for slot, unit in enumerate(episode["agents"] + enemies)}
        for loop, unit, verb, *details in episode["orders"]:
            step, action = loop // LOOPS_PER_STEP, STOP
            if verb == "move":
                *point, direction = details
                action = NORTH + list(MOVES).index(direction)
                offset = MOVE_DISTANCE * np.array(MOVES[direction])
                replay.positions[row, step, slots[unit]] = point - offset
            elif verb != "stop":
                target = slots[details[0]]
                action = FIRST_ATTACK + (target if verb == "heal" else target - n_agents)
                replay.positions[row, step, target] = details[1:]
            replay.actions[row, step, slots[unit]] = action
        for loop, unit, killer, *_ in episode["deaths"]:
            if (step := (loop - 1) // LOOPS_PER_STEP) < episode["steps"]:
                replay.death_steps[row, slots[unit]] = step
                replay.killers[row, slots[unit]] = slots.get(killer, NOBODY)
    return replay


def outcomes(won, lengths, death_steps, n_agents) -> dict:
    """What real and simulated episodes are compared by. `death_steps` is by episode and unit."""
    figures = {"win_rate": won.mean(), "length": lengths.mean()}
    for side, deaths in zip(("ally", "enemy"), np.split(death_steps, [n_agents], 1), strict=True):
        first = deaths.min(axis=1)
        figures[f"first_{side}_death"] = first[first < NEVER].mean()
        figures[f"{side}_survivors"] = (deaths == NEVER).sum(axis=1).mean()
    return {name: round(float(value), 3) for name, value in figures.items()}


def follow(replay: Replay, repeats: int, seed: int, is_pinned: bool):
    """Give the replay's orders from its start. Returns the distances, deaths and targets.

    If `is_pinned`, each step begins with the units where the replay has them, as far as it says,
    and with exactly the replay's dead. A distance is then the error of one step.
    """
    env, n_agents = make_battle(replay.map_name), replay.n_agents
    actions, positions, real_deaths = (
        np.concatenate([array] * repeats)
        for array in (replay.actions, replay.positions, replay.death_steps)
    )
    env.reset(episode_seeds(seed, "replay", len(actions)))
    units = env.world.units
    units["listed"] = np.arange(units.shape[1])
    distances = np.full(positions.shape[:-1], np.nan)
    death_steps, targets = np.full(real_deaths.shape, NEVER), np.full(distances.shape, NOBODY)
    for step in range(actions.shape[1]):
        x, y = np.moveaxis(positions[:, step], -1, 0)
        if step > 0:
            gaps = np.hypot(units["x"] - x, units["y"] - y)
            distances[:, step] = np.where(units["health"] > 0, gaps, np.nan)
        if is_pinned or step == 0:
            is_known = ~np.isnan(x)
            units["x"][is_known], units["y"][is_known] = x[is_known], y[is_known]
        if is_pinned:  # nobody dies early, and so nobody changes target for that
            full = env.blueprint.kinds["health"][units["kind"]]
            units["health"] = np.where(real_deaths < step, 0, np.maximum(units["health"], full / 2))
        targets[:, step] = units["target"]
        env.follow_orders(np.where(units["health"][:, :n_agents] > 0, actions[:, step], NO_OP))
        death_steps[(units["health"] <= 0) & (death_steps == NEVER)] = step
    return distances, death_steps, targets


def compare(replay: Replay, repeats: int, seed: int) -> dict:
    """Tracks, kill times and the enemy's choice of targets, under the replay's own orders."""
    n_agents = replay.n_agents
    real_deaths, killers = (
        np.concatenate([a] * repeats) for a in (replay.death_steps, replay.killers)
    )
    drift, deaths, _ = follow(replay, repeats, seed, is_pinned=False)
    errors, _, targets = follow(replay, repeats, seed, is_pinned=True)
    figures = {}
    for side, units in (("ally", slice(n_agents)), ("enemy", slice(n_agents, None))):
        figures[f"{side}_step_error"] = np.nanmean(errors[..., units])
        figures[f"{side}_opening_drift"] = np.nanmean(drift[:, : OPENING_STEPS + 1, units])

    # The first enemy to fall is the one whose death owes least to what went another way before.
    rows = np.arange(len(deaths))
    first = n_agents + real_deaths[:, n_agents:].argmin(axis=1)
    lag = deaths[rows, first] - real_deaths[rows, first]
    figures["first_kill_within_a_step"] = (abs(lag) <= 1).mean()
    figures["first_kill_lag"] = lag[np.isfinite(lag)].mean()

    # A replay shows an enemy's target only when it kills it.
    row, agent = np.nonzero(killers[:, :n_agents] != NOBODY)
    chosen = targets[row, real_deaths[row, agent].astype(int), killers[row, agent]]
    figures["killer_on_target"] = (chosen == agent).mean()
    return {name: round(float(value), 3) for name, value in figures.items()}
