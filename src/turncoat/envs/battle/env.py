"""The battle as a batched, forkable environment."""

from typing import Annotated

import numpy as np

from turncoat.core.arrays import Bools, Floats, Ints, Seeds
from turncoat.core.env import EnvSpec, Scene, Step
from turncoat.envs.battle.blueprint import Blueprint
from turncoat.envs.battle.engine import ALL_LEGAL, REPLAY, START, STEP, advance
from turncoat.envs.battle.observation import MOVE_FLAGS, OWN_POSITION_FIELDS
from turncoat.envs.battle.records import ALLIES, HEAL, MAP_SIZE, NOBODY, STATS, World
from turncoat.envs.simulator import Simulator
from turncoat.envs.steps import kernel_actions
from turncoat.util.errors import InputError

_BASIC_ACTIONS = ("no-op", "stop", "north", "south", "east", "west")


class Battle(Simulator):
    """Battles on one map, behind SMAC's or SMACv2's observations, state, actions and reward."""

    world: World
    scene: Scene

    def __init__(self, name: str, version: str, blueprint: Blueprint) -> None:
        self.blueprint = blueprint
        self.spec = _describe(name, version, blueprint)
        self.scene = Scene(
            bounds=(0, 0, MAP_SIZE, MAP_SIZE),
            kinds=tuple(dict.fromkeys(blueprint.kind_names)),
            blocked=blueprint.arena["walkable"][0] == 0,
        )
        self.role_names = blueprint.kind_names[: np.sum(blueprint.kinds["side"] == ALLIES)]

    def reset(self, seeds: Annotated[Seeds, "row"]) -> Step:
        rows = len(seeds)
        units = np.repeat(self.blueprint.start.view(np.uint8)[None], rows, axis=0)
        self.world = World(units, np.zeros(rows, np.int64), np.array(seeds, np.uint64))
        return self._advance(START, np.full((rows, self.spec.n_agents), -1, np.int64))

    def step(self, actions: Annotated[Ints, "row agent"]) -> Step:
        return self._advance(STEP, kernel_actions(actions, self.spec, len(self.world.rng)))

    def follow_orders(self, actions: Annotated[Ints, "row agent"]) -> Step:
        """Step by a replay's orders, legal here or not. The no-op leaves the last one standing."""
        if not 0 <= actions.min() <= actions.max() < self.spec.n_actions:
            raise InputError(f"Actions run from 0 to {self.spec.n_actions - 1}.")
        return self._advance(REPLAY, kernel_actions(actions, self.spec, len(self.world.rng)))

    def roles(self) -> Annotated[Ints, "row agent"]:
        """Each agent's unit type in each running episode, as an index into `role_names`."""
        return self.world.units["kind"][:, : self.spec.n_agents].astype(np.int64)

    def visible(self) -> Annotated[Bools, "row observer subject"]:
        agents = self.world.units[:, : self.spec.n_agents]
        x, y, alive = agents["x"], agents["y"], agents["health"] > 0
        squared = (x[:, None] - x[..., None]) ** 2 + (y[:, None] - y[..., None]) ** 2
        sight = self.blueprint.kinds["sight"][agents["kind"]]
        return (squared < sight[..., None] ** 2) & alive[:, None] & alive[..., None]

    def frame(self) -> Annotated[Floats, "row entity field"]:
        """The agents, then the enemies by id, each with its target. Health includes shields."""
        order = self.world.units["listed"].copy()
        order[:, : self.spec.n_agents] = np.arange(self.spec.n_agents)
        units = np.take_along_axis(self.world.units, order, axis=1)
        stats = self.blueprint.kinds[units["kind"]]
        health = (units["health"] + units["shield"]) / (stats["health"] + stats["shield"])
        drawn_as = np.array([self.scene.kinds.index(name) for name in self.blueprint.kind_names])
        kinds = drawn_as[units["kind"]]
        aimed = np.take_along_axis(order.argsort(axis=1), units["target"].clip(0), axis=1)
        target = np.where((units["target"] != NOBODY) & (health > 0), aimed, NOBODY)
        fields = units["x"], units["y"], stats["radius"], health, stats["side"], kinds, target
        return np.stack(fields, axis=-1, dtype=np.float32)

    def _advance(self, mode: int, actions: Annotated[Ints, "row agent"]) -> Step:
        spec, (_, kinds, start, arena, routes) = self.spec, self.blueprint
        rows, agents = actions.shape
        step = Step(
            np.zeros((rows, agents, spec.obs_size), np.float32),
            np.zeros((rows, spec.state_size), np.float32),
            np.zeros((rows, agents, spec.n_actions), np.bool_),
            np.zeros((rows, agents), np.bool_),
            np.zeros(rows, np.float32),
            np.zeros(rows, np.bool_),
            np.zeros(rows, np.bool_),
            np.zeros(rows, np.bool_),
        )
        scratch = np.empty(len(start), STATS), np.zeros((4, len(start)), np.uint16)
        world = self.world.units, self.world.steps, self.world.rng
        refused = advance(mode, *world, kinds, arena, routes, actions, *scratch, *step)
        if refused != ALL_LEGAL:
            raise InputError(
                f"Agent {refused % agents} cannot take action {actions.flat[refused]} now. "
                "Choose among its legal actions."
            )
        return step


def _describe(name: str, version: str, blueprint: Blueprint) -> EnvSpec:
    arena = blueprint.arena[0]
    n_agents, n_enemies = blueprint.n_allies, len(blueprint.start) - blueprint.n_allies
    ally_traits, enemy_traits = (int(1 + bit + arena["type_bits"]) for bit in arena["shield_bits"])
    action_names = _action_names(blueprint, n_agents, n_enemies)
    relation = [0, 0, -1, -1]  # the lowest flag, distance, dx and dy
    low = (
        [0] * MOVE_FLAGS
        + (relation + [0] * enemy_traits) * n_enemies
        + (relation + [0] * ally_traits) * (n_agents - 1)
        + [0] * (ally_traits + OWN_POSITION_FIELDS * blueprint.is_smacv2)
    )
    return EnvSpec(
        name=name,
        version=version,
        n_agents=n_agents,
        n_actions=len(action_names),
        obs_size=len(low),
        state_size=n_agents * (3 + ally_traits + len(action_names))
        + n_enemies * (2 + enemy_traits),
        max_steps=int(arena["step_limit"]),
        has_wins=True,
        bootstrap_on_timeout=False,
        obs_low=np.tile(np.array(low, np.float32), (n_agents, 1)),
        obs_high=np.ones((n_agents, len(low)), np.float32),
        action_names=action_names,
        agent_names=_agent_names(blueprint),
    )


def _agent_names(blueprint: Blueprint) -> tuple[str, ...]:
    if blueprint.is_smacv2:  # where an id has another type in each episode
        return ("unit",) * blueprint.n_allies
    kinds = np.sort(blueprint.start["kind"][: blueprint.n_allies])
    return tuple(blueprint.kind_names[kind] for kind in kinds)


def _action_names(blueprint: Blueprint, n_agents: int, n_enemies: int) -> tuple[str, ...]:
    kinds = blueprint.kinds
    fielded = kinds[
        kinds["side"] == ALLIES if blueprint.is_smacv2 else blueprint.start["kind"][:n_agents]
    ]
    if (fielded["delivery"] == HEAL).any():
        # A medivac's actions name allies, who may outnumber the enemies on a user's map.
        targets = [f"attack or heal {number}" for number in range(max(n_agents, n_enemies))]
    else:
        targets = [f"attack {number}" for number in range(n_enemies)]
    return (*_BASIC_ACTIONS, *targets)
