"""Episodes as the learners take them: no padding, and no dead agents.

A *moment* is a step of an episode, or the point after its last step. A *slot* is one living agent
at one moment. The last moment has slots only if its value is to be bootstrapped.
"""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np
import torch
from torch import Tensor

from turncoat.core.arrays import Bools, Floats, Ints
from turncoat.core.env import EnvSpec
from turncoat.core.episodes import Episodes
from turncoat.core.spaces import Actions
from turncoat.nets.agent import InputLayout
from turncoat.nets.packing import pack


class Trajectory(NamedTuple):
    """One episode. Slots are sorted by agent, then by moment."""

    inputs: Annotated[Floats, "slot input"]
    legal: Annotated[Bools, "slot action"]  # in a box: the dimensions that are no padding
    actions: Annotated[Actions, "slot *dim"]  # in a box: from −1 to 1
    alive: Annotated[Bools, "moment agent"]
    state: Annotated[Floats, "moment state"]
    rewards: Annotated[Floats, "moment"]  # zero at the last
    # Weighted as a batch is drawn, so that the replay outlives a change of the multipliers.
    costs: Annotated[Floats, "moment cost"] | None = None
    # How many agents may take another action than the last one, which then means "pass".
    allowance: Annotated[Ints, "moment"] | None = None

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self if array is not None)


class Batch(NamedTuple):
    """Trajectories end to end, their slots packed for `AgentNet.unroll`."""

    inputs: Annotated[Tensor, "slot input"]
    batch_sizes: Annotated[Ints, "step"]
    legal: Annotated[Bools, "slot action"]
    actions: Annotated[Tensor, "slot *dim"]
    slot_moment: Annotated[Ints, "slot"]
    slot_agent: Annotated[Ints, "slot"]
    alive: Annotated[Bools, "moment agent"]
    state: Annotated[Tensor, "moment state"]
    rewards: Annotated[Floats, "moment"]
    is_step: Annotated[Bools, "moment"]  # false at each trajectory's last moment
    allowance: Annotated[Ints, "moment"] | None

    def by_moment(self, values: Annotated[Tensor, "slot"]) -> Annotated[Tensor, "moment agent"]:
        """Spread the slots' values out, with zeros for the dead."""
        places = self.tensor(self.slot_moment * self.alive.shape[1] + self.slot_agent)
        spread = values.new_zeros(self.alive.size).index_copy(0, places, values)
        return spread.view(self.alive.shape)

    def tensor(self, array: Floats | Ints | Bools) -> Tensor:
        return torch.from_numpy(array).to(self.state.device)


def collate(
    trajectories: Sequence[Trajectory],
    device: str = "cpu",
    multipliers: Annotated[Floats, "cost"] | None = None,
    reward_scale: float = 1.0,
) -> Batch:
    joined = Trajectory._make(
        None if parts[0] is None else np.concatenate(parts)
        for parts in zip(*trajectories, strict=True)
    )
    moments = np.array([len(trajectory.rewards) for trajectory in trajectories])
    ends = moments.cumsum()
    packing = pack(np.add.reduceat(joined.alive, ends - moments, dtype=np.int64).ravel())
    agent, moment = np.nonzero(joined.alive.T)
    by_trajectory = np.searchsorted(ends, moment, side="right").argsort(kind="stable")
    slots = by_trajectory[packing.order]
    rewards = joined.rewards
    if multipliers is not None and joined.costs is not None:
        rewards = rewards - joined.costs @ multipliers
    is_step = np.ones(len(rewards), bool)
    is_step[ends - 1] = False
    return Batch(
        inputs=torch.from_numpy(joined.inputs[packing.order]).to(device),
        batch_sizes=packing.batch_sizes,
        legal=joined.legal[packing.order],
        actions=torch.from_numpy(joined.actions[packing.order]).to(device),
        slot_moment=moment[slots],
        slot_agent=agent[slots],
        alive=joined.alive,
        state=torch.from_numpy(joined.state).to(device),
        rewards=(rewards * reward_scale).astype(np.float32),
        is_step=is_step,
        allowance=joined.allowance,
    )


def team_trajectories(
    episodes: Episodes,
    spec: EnvSpec,
    layout: InputLayout,
    clock: bool = False,
    budgets: Annotated[Ints, "episode"] | None = None,
) -> list[Trajectory]:
    """What a team learns from, out of episodes recorded with their observations.

    Agents are credited with the actions they intended, so that a hit counts as a hazard of the
    world, to be planned for. With `budgets`, the state ends with the hits still to come.
    """
    final, obs, state, legal = episodes.final, episodes.obs, episodes.state, episodes.legal
    assert final is not None and obs is not None and state is not None and legal is not None
    no_action, taken = spec.action_space.no_action(1, spec.n_agents), episodes.intended
    last_legal = final.legal
    if box := spec.box:
        taken = box.to_unit(taken, slice(None))
        legal = np.broadcast_to(box.width > 0, taken.shape)
        last_legal = legal[:, 0]
    hits, trajectories = episodes.hits.sum(axis=2), []
    for episode, length in enumerate(episodes.lengths):
        steps, last = (episode, slice(length)), slice(episode, episode + 1)
        bootstraps = spec.bootstrap_on_timeout and episodes.timed_out[episode]
        alive = np.concatenate([episodes.alive[steps], final.alive[last] & bootstraps])
        agent, moment = np.nonzero(alive.T)
        seen = np.concatenate([obs[steps], final.obs[last]])[moment, agent]
        last_action = np.concatenate([no_action, episodes.executed[steps]])[moment, agent]
        states = np.concatenate([state[steps], final.state[last]])
        if clock:
            time_left = 2 - 4 * np.arange(length + 1, dtype=np.float32) / spec.max_steps
            states = np.column_stack([states, time_left])
        if budgets is not None:
            spent = np.append(0, hits[steps].cumsum())
            states = np.column_stack([states, np.float32((budgets[episode] - spent) / 2)])
        trajectories.append(
            Trajectory(
                inputs=layout.inputs(spec, seen, last_action, agent).dense(),
                legal=np.concatenate([legal[steps], last_legal[last]])[moment, agent],
                actions=np.concatenate([taken[steps], no_action * 0])[moment, agent],
                alive=alive,
                state=states,
                rewards=np.append(episodes.rewards[steps], 0).astype(np.float32),
            )
        )
    return trajectories
