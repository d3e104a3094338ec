"""Level-based foraging as a batched environment, and the names of its tasks."""

import re
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from turncoat.core.arrays import Bools, Floats, Ints, Seeds
from turncoat.core.env import EnvSpec, Scene, Step
from turncoat.envs.foraging import engine
from turncoat.envs.foraging.engine import LEVEL, TOP_PLAYER_LEVEL, ForagingWorld, X, Y
from turncoat.envs.options import MAX_TIME_LIMIT, split_options
from turncoat.envs.simulator import Simulator
from turncoat.envs.steps import blank_step, kernel_actions
from turncoat.util.errors import InputError, require_range

PAPER_TASK, PAPER_TIME_LIMIT = "3s-8x8-5p-4f-coop", 20
LBFORAGING_TIME_LIMIT = 50
MAX_SIDE, MAX_PLAYERS, MAX_FOODS = 256, 128, 128

# lbforaging's own ids, such as Foraging-2s-8x8-2p-2f-coop-v3, fit too.
TASK_PATTERN = re.compile(
    r"(?:foraging-)?(?:(\d{1,9})s-)?(\d{1,9})x(\d{1,9})-(\d{1,9})p-(\d{1,9})f(-coop)?(?:-v3)?",
    re.IGNORECASE,
)


@dataclass(frozen=True, kw_only=True)
class Task:
    height: int
    width: int
    n_players: int
    n_foods: int
    sight: int
    cooperative: bool  # every food is as heavy as it may be
    time_limit: int = LBFORAGING_TIME_LIMIT

    def __post_init__(self) -> None:
        require_range("The field's height", self.height, 3, MAX_SIDE)
        require_range("The field's width", self.width, 3, MAX_SIDE)
        most_players = min(MAX_PLAYERS, self.height * self.width // 2)
        require_range("The number of players on this field", self.n_players, 1, most_players)
        require_range("The number of foods", self.n_foods, 1, MAX_FOODS)
        require_range("Sight", self.sight, 1, MAX_SIDE)
        require_range("time_limit", self.time_limit, 1, MAX_TIME_LIMIT)

    @property
    def sees_everything(self) -> bool:
        return self.sight >= max(self.height, self.width) - 1

    @property
    def label(self) -> str:
        sight = "" if self.sees_everything else f"{self.sight}s-"
        coop = "-coop" if self.cooperative else ""
        return f"{sight}{self.height}x{self.width}-{self.n_players}p-{self.n_foods}f{coop}"

    @property
    def usual_time_limit(self) -> int:
        return PAPER_TIME_LIMIT if self.label == PAPER_TASK else LBFORAGING_TIME_LIMIT


class Foraging(Simulator):
    """Eating everything returns 1. All six actions stay legal; an impossible one is a wait."""

    world: ForagingWorld

    def __init__(self, task: Task) -> None:
        self.task = task
        heaviest_food = TOP_PLAYER_LEVEL * min(task.n_players, engine.LOADERS)
        low, high = _obs_bounds(task, heaviest_food)
        is_usual = task.time_limit == task.usual_time_limit
        self.spec = EnvSpec(
            name=f"foraging:{task.label}" + ("" if is_usual else f"?time_limit={task.time_limit}"),
            version="1",
            n_agents=task.n_players,
            n_actions=len(engine.ACTION_NAMES),
            obs_size=low.shape[1],
            state_size=low.size,
            max_steps=task.time_limit,
            has_wins=False,
            bootstrap_on_timeout=False,  # food left at the limit is lost, as in lbforaging
            obs_low=low,
            obs_high=high,
            action_names=engine.ACTION_NAMES,
            agent_names=("forager",) * task.n_players,
        )
        self.scene = Scene(
            bounds=(0, 0, task.width, task.height),
            kinds=(
                *(f"forager {level + 1}" for level in range(TOP_PLAYER_LEVEL)),
                *(f"food {level + 1}" for level in range(heaviest_food)),
            ),
        )

    def reset(self, seeds: Annotated[Seeds, "row"]) -> Step:
        task, rows, rng = self.task, len(seeds), seeds.copy()
        players = np.zeros((rows, task.n_players, 3), np.int32)
        foods = np.zeros((rows, task.n_foods, 3), np.int32)
        engine.spawn_players(players, rng, task.height, task.width)
        heaviest = np.sort(players[..., LEVEL])[:, : engine.LOADERS].sum(axis=1)
        engine.spawn_foods(foods, players, heaviest, rng, task.height, task.width, task.cooperative)
        food_spawned = foods[..., LEVEL].sum(axis=1)
        self.world = ForagingWorld(players, foods, food_spawned, np.zeros(rows, np.int64), rng)
        step = blank_step(self.spec, rows)
        engine.observe(players, foods, task.sight, step.obs, step.state)
        return step

    def step(self, actions: Annotated[Ints, "row agent"]) -> Step:
        task, (players, foods, food_spawned, steps, _) = self.task, self.world
        actions = kernel_actions(actions, self.spec, len(steps))
        step = blank_step(self.spec, len(steps))
        engine.move(players, foods, actions, task.height, task.width)
        outcome = step.reward, step.terminated, step.truncated
        engine.load(players, foods, food_spawned, steps, actions, task.time_limit, *outcome)
        engine.observe(players, foods, task.sight, step.obs, step.state)
        return step

    def visible(self) -> Annotated[Bools, "row observer subject"] | None:
        if self.task.sees_everything:
            return None
        return engine.find_visible(self.world.players, self.task.sight)

    def frame(self) -> Annotated[Floats, "row entity field"]:
        things = np.concatenate([self.world.players, self.world.foods], axis=1)
        is_food = np.arange(things.shape[1]) >= self.task.n_players
        level = things[..., LEVEL]
        fields = np.broadcast_arrays(
            things[..., X] + 0.5,
            self.task.height - 0.5 - things[..., Y],
            np.where(is_food, 0.3, 0.4),
            level > 0,
            2 * is_food,
            (level - 1).clip(0) + TOP_PLAYER_LEVEL * is_food,
        )
        return np.stack(fields, axis=-1, dtype=np.float32)


def _obs_bounds(task: Task, heaviest_food: int) -> Annotated[Floats, "low_high agent obs"]:
    last_cell = np.array([task.height, task.width]) - 1
    far, centre = np.minimum(last_cell, 2 * task.sight), np.minimum(last_cell, task.sight)
    foods = [((-1, -1, 0), (*far, heaviest_food))] * task.n_foods
    me = ((0, 0, 1), (*centre, TOP_PLAYER_LEVEL))
    mates = [((-1, -1, 0), (*far, TOP_PLAYER_LEVEL))] * (task.n_players - 1)
    bounds = np.concatenate([*foods, me, *mates], axis=1, dtype=np.float32)
    return np.repeat(bounds[:, None], task.n_players, axis=1)


def make_foraging(variant: str) -> Foraging:
    label, options = split_options(variant)
    match = TASK_PATTERN.fullmatch(label or PAPER_TASK)
    if match is None:
        raise InputError(
            f"Cannot read the foraging task {label!r}. Write it like foraging:{PAPER_TASK}: "
            "sight (optional), rows x columns, players, foods, and coop (optional)."
        )
    height, width, n_players, n_foods = map(int, match.group(2, 3, 4, 5))
    task = Task(
        height=height,
        width=width,
        n_players=n_players,
        n_foods=n_foods,
        sight=int(match[1] or max(height, width)),
        cooperative=bool(match[6]),
    )
    time_limit = options.pop("time_limit", task.usual_time_limit)
    if options or type(time_limit) is not int:
        raise InputError("Foraging has one option, a whole number of steps: ?time_limit=50.")
    return Foraging(replace(task, time_limit=time_limit))
