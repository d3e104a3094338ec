"""One scenario with its settings, and the blocks of worlds that play its episodes.

VMAS draws a whole batch's starts from one generator. So each episode starts in a world of its own,
from its own seed, and those worlds are then joined.
"""

import functools
import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from types import MethodType
from typing import Annotated, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from turncoat.core.arrays import Bools, Floats, Ints, Seeds
from turncoat.core.seeds import derive, episode_seeds
from turncoat.core.spaces import Actions
from turncoat.envs.vmas.rows import copy_of, tensors_in, with_tensors
from turncoat.util.errors import InputError

# PyTorch rounds the rows that don't fill a vector register differently, so blocks have none.
ROW_MULTIPLE = 32
MARKED_ROWS = 37  # a size that only a batch's axis is likely to have
TOUCH_MARGIN = 0.05
KEPT_STARTS = 4096
TRIAL_EPISODES, TRIAL_STEPS = 3, 8
_GENERATORS = threading.Lock()  # VMAS swaps the global ones in and out


class Outcome(NamedTuple):
    obs: Annotated[Floats, "row agent obs"]
    reward: Annotated[Floats, "row"]
    terminated: Annotated[Bools, "row"]


@dataclass
class Block:
    """A VMAS environment, of which these rows are episodes."""

    world: Any
    rows: Annotated[Ints, "row"]
    seed: Annotated[Seeds, "1"] | None = None  # of its draws, where it holds a single world


class Scenario:
    def __init__(self, name: str, continuous: bool, arguments: dict[str, Any]) -> None:
        import vmas

        make = functools.partial(
            vmas.make_env, name, continuous_actions=continuous, clamp_actions=True, seed=0
        )
        self.name, self._state = name, vmas.simulator.environment.Environment.vmas_random_state
        self.unplayed, self._marked = (
            make(num_envs=1, **arguments),
            make(num_envs=MARKED_ROWS, **arguments),
        )
        for env in (self.unplayed, self._marked):
            env.world.collides = MethodType(_may_touch, env.world)
        self._starter = copy_of(self.unplayed)
        first = self._starter.reset_at(0)
        if not all(isinstance(obs, Tensor) and obs.ndim == 2 for obs in first):
            raise InputError("its observations are not vectors")
        self.obs_sizes = [obs.shape[1] for obs in first]
        self._action_sizes = list(map(self.unplayed.get_agent_action_size, self.unplayed.agents))
        tensors = tensors_in(self._marked)
        self._places = [place for place in tensors if tensors[place].shape[:1] == (MARKED_ROWS,)]
        self._constants = tensors.keys() - self._places
        self._start = functools.lru_cache(KEPT_STARTS)(self._draw_start)

    def alone(self, seeds: Annotated[Seeds, "row"]) -> tuple[list[Block], Outcome]:
        """A block for each episode."""
        blocks = [Block(copy_of(self.unplayed), np.arange(1), seed[None]) for seed in seeds]
        with _GENERATORS:
            starts = [self._reset(b.world, _short(s)) for b, s in zip(blocks, seeds, strict=True)]
        return blocks, _opening(np.concatenate(starts))

    def joined(self, seeds: Annotated[Seeds, "row"]) -> tuple[list[Block], Outcome]:
        obs, parts = zip(*map(self._start, map(_short, seeds)), strict=True)
        filled = _filled(np.arange(len(seeds)))
        tensors = {
            place: torch.from_numpy(np.concatenate([part[index] for part in parts])[filled])
            for index, place in enumerate(self._places)
        }
        block = Block(with_tensors(self._marked, tensors, len(filled)), np.arange(len(seeds)))
        return [block], _opening(np.concatenate(obs))

    def picked(self, block: Block, rows: Annotated[Ints, "copy"]) -> Block:
        """A copy of a joined block, with these of its episodes."""
        filled = torch.from_numpy(_filled(block.rows[rows]))
        tensors = {
            place: tensor[filled]
            for place, tensor in tensors_in(block.world).items()
            if tensor.shape[:1] == (block.world.num_envs,) and place not in self._constants
        }
        return Block(with_tensors(block.world, tensors, len(filled)), np.arange(len(rows)))

    def advance(
        self, block: Block, actions: Annotated[Actions, "row agent *dim"], step: int
    ) -> Outcome:
        """The rows that are no episodes take zeros."""
        world = block.world
        every = np.zeros((world.num_envs, *actions.shape[1:]), actions.dtype)
        every[block.rows] = actions
        every = every.reshape(*every.shape[:2], -1)
        given = [torch.tensor(every[:, n, :size]) for n, size in enumerate(self._action_sizes)]
        with _GENERATORS:
            if block.seed is not None:
                world.seed(_short(derive(block.seed, "vmas", step)[0]))
            before = self._generators()
            obs, rewards, done, _ = world.step(given)
            if block.seed is None and self._generators() != before:
                raise InputError(
                    "it draws random numbers as it steps, which would tie an episode to its batch"
                )
        total = sum(reward.reshape(-1).double() for reward in rewards)
        outcome = self._padded(obs), np.asarray(total), done.numpy()
        return Outcome._make(part[block.rows] for part in outcome)

    @functools.cached_property
    def can_join(self) -> bool:
        """Whether joined worlds, and copies of them, play as lone ones do."""
        seeds, order = episode_seeds(0, "vmas", TRIAL_EPISODES), np.arange(TRIAL_EPISODES)[::-1]
        lone, expected = self.alone(seeds)
        try:
            [block], found = self.joined(seeds)
            for step in range(TRIAL_STEPS):
                if not all(
                    map(functools.partial(np.allclose, rtol=1e-3, atol=1e-3), found, expected)
                ):
                    return False
                actions = self._trial_actions(step)
                each = [self.advance(b, actions[n : n + 1], step) for n, b in enumerate(lone)]
                expected = Outcome._make(map(np.concatenate, zip(*each, strict=True)))
                if step == 1:  # to a block of another size, in another order
                    block = self.picked(block, np.tile(order, ROW_MULTIPLE))
                    block.rows = order
                found = self.advance(block, actions, step)
        except Exception:  # a scenario that keeps its batch's size elsewhere can raise anything
            return False
        return True

    def _trial_actions(self, step: int) -> Annotated[Actions, "row agent *dim"]:
        rng, shape = np.random.default_rng(step), (TRIAL_EPISODES, len(self.obs_sizes))
        if self.unplayed.continuous_actions:
            return rng.uniform(-1, 1, (*shape, max(self._action_sizes))).astype(np.float32)
        return rng.integers([space.n for space in self.unplayed.action_space], size=shape)

    def _draw_start(self, seed: int) -> tuple[Floats, list[Any]]:
        with _GENERATORS:
            obs, tensors = self._reset(self._starter, seed), tensors_in(self._starter)
            return obs, [tensors[place].numpy().copy() for place in self._places]

    def _reset(self, lone: Any, seed: int) -> Annotated[Floats, "1 agent obs"]:
        lone.seed(seed)
        # Sampling's reset of one row is the same, and hundreds of times as fast.
        return self._padded(lone.reset_at(0) if self.name == "sampling" else lone.reset())

    def _generators(self) -> tuple[Any, ...]:
        of_torch, of_numpy, of_python = self._state
        return of_torch.numpy().tobytes(), of_numpy[1].tobytes(), of_numpy[2:], of_python

    def _padded(self, obs: Sequence[Tensor]) -> Annotated[Floats, "row agent obs"]:
        padded = np.zeros((len(obs[0]), len(obs), max(self.obs_sizes)), np.float32)
        for agent, own in enumerate(obs):
            padded[:, agent, : own.shape[1]] = own.numpy()
        return padded


def _may_touch(world: Any, first: Any, second: Any) -> bool:
    """Replaces VMAS's test, which skips a pair unless its outer circles overlap in some row.

    Lines repel, and some scenarios count a collision, from slightly further off. So there a row
    would get that force or penalty only when another row happened to be closer.
    """
    pair = first, second
    if first is second or not (first.collides(second) and second.collides(first)):
        return False
    reach = sum(each.shape.circumscribed_radius() for each in pair) + TOUCH_MARGIN
    can_move = any(each.movable or each.rotatable for each in pair)
    return can_move and bool(((first.state.pos - second.state.pos).norm(dim=-1) <= reach).any())


def padded_rows(rows: int) -> int:
    return math.ceil(rows / ROW_MULTIPLE) * ROW_MULTIPLE


def _filled(rows: Annotated[Ints, "row"]) -> Annotated[Ints, "padded"]:
    return np.resize(rows, padded_rows(len(rows)))


def _opening(obs: Annotated[Floats, "row agent obs"]) -> Outcome:
    return Outcome(obs, np.zeros(len(obs)), np.zeros(len(obs), bool))


def _short(seed: np.uint64) -> int:
    """VMAS seeds NumPy's old generator too, which takes 32 bits."""
    return int(seed) % 2**32
