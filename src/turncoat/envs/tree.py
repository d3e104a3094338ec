"""Games small enough to solve exactly: a team walks down a tree and is paid at the leaf."""

import hashlib
from collections.abc import Callable, Iterable
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from turncoat.core.arrays import Floats, Ints, Seeds, one_hot
from turncoat.core.env import EnvSpec, Step
from turncoat.core.seeds import episode_seeds, uniform
from turncoat.envs.simulator import Simulator
from turncoat.util.errors import InputError, look_up, require_range

PAPER_DEPTH = 5
QTRAN_PAYOFF = ((8, -12, -12), (-12, 0, 0), (-12, 0, 0))


class TreeWorld(NamedTuple):
    path: Annotated[Ints, "row step agent"]  # -1 where the team has yet to act
    rng: Annotated[Seeds, "row"]  # unused: nothing here is random


class TreeGame(Simulator):
    """Every agent sees the path so far, one-hot. The last step pays the leaf that was reached.

    `leaves` has one axis per step and agent, in that order, each as long as the number of actions.
    So a matrix game is `TreeGame(payoff, n_agents=2)`.
    """

    world: TreeWorld

    def __init__(self, leaves: ArrayLike, n_agents: int = 1, *, name: str = "tree:custom") -> None:
        self.leaves = np.array(leaves, dtype=np.float32)
        if n_agents < 1 or self.leaves.ndim % n_agents or len(set(self.leaves.shape)) != 1:
            raise InputError(
                f"Leaves of shape {self.leaves.shape} don't make a tree for {n_agents} agent(s): "
                "give one axis per step and agent, all of the same length."
            )
        if not np.isfinite(self.leaves).all():
            raise InputError("Every leaf of a tree must be a finite number.")
        n_actions = self.leaves.shape[0]
        self.depth = self.leaves.ndim // n_agents
        size = self.leaves.ndim * n_actions
        self.spec = EnvSpec(
            name=name,
            version=f"1-{hashlib.sha256(self.leaves.tobytes()).hexdigest()[:8]}",
            n_agents=n_agents,
            n_actions=n_actions,
            obs_size=size,
            state_size=size,
            max_steps=self.depth,
            has_wins=False,
            bootstrap_on_timeout=False,
            obs_low=np.zeros((n_agents, size), np.float32),
            obs_high=np.ones((n_agents, size), np.float32),
            action_names=tuple(f"branch {action}" for action in range(n_actions)),
            agent_names=("agent",) * n_agents,
        )
        self.joint_actions: Annotated[Ints, "joint agent"] = np.array(
            list(np.ndindex((n_actions,) * n_agents))
        )
        self._place_values = n_actions ** np.arange(n_agents)[::-1]
        # For each step, the best leaf still within reach after each joint action.
        self.joint_q: list[Annotated[Floats, "node joint"]] = []
        values = self.leaves.ravel()
        for _ in range(self.depth):
            self.joint_q.insert(0, values.reshape(-1, len(self.joint_actions)))
            values = self.joint_q[0].max(axis=1)

    def reset(self, seeds: Annotated[Seeds, "row"]) -> Step:
        path = np.full((len(seeds), self.depth, self.spec.n_agents), -1)
        self.world = TreeWorld(path, seeds.copy())
        return self._observe()

    def step(self, actions: Annotated[Ints, "row agent"]) -> Step:
        path = self.world.path
        path[np.arange(len(path)), (path[:, :, 0] >= 0).sum(axis=1)] = actions
        return self._observe()

    def optimal_q(
        self, obs: Annotated[Floats, "row agent obs"]
    ) -> Annotated[Floats, "row agent action"]:
        """The best return after each agent's action, while its teammates play their optimal ones.

        The agents' argmaxes form an optimal joint action, ties included. A leaf gives zeros.
        """
        n_agents, n_actions = self.spec.n_agents, self.spec.n_actions
        marks = obs.reshape(len(obs), n_agents, self.depth, n_agents, n_actions)
        steps_taken = (marks.max(axis=(-2, -1)) > 0.5).sum(axis=-1)
        joint_path = marks.argmax(axis=-1) @ self._place_values
        q = np.zeros((len(obs), n_agents, n_actions), np.float32)
        nodes = np.zeros_like(steps_taken)
        for step, joint_q in enumerate(self.joint_q):
            rows, agents = np.nonzero(steps_taken == step)
            here = nodes[rows, agents]
            best = joint_q[here].argmax(axis=1)
            changes = np.arange(n_actions) - self.joint_actions[best, agents][:, None]
            deviations = best[:, None] + changes * self._place_values[agents, None]
            q[rows, agents] = joint_q[here[:, None], deviations]
            nodes = nodes * len(self.joint_actions) + joint_path[:, :, step]
        return q

    def _observe(self) -> Step:
        spec, rows = self.spec, len(self.world.path)
        path = self.world.path.reshape(rows, self.leaves.ndim)
        state = one_hot(path, spec.n_actions).reshape(rows, spec.state_size)
        at_leaf = path[:, -1] >= 0
        return Step(
            obs=np.repeat(state[:, None], spec.n_agents, axis=1),
            state=state,
            legal=np.ones((rows, spec.n_agents, spec.n_actions), bool),
            alive=np.ones((rows, spec.n_agents), bool),
            reward=np.where(at_leaf, self.leaves[tuple(path.T)], np.float32(0)),
            terminated=at_leaf,
            truncated=np.zeros(rows, bool),
            won=np.zeros(rows, bool),
        )


def worst_return(game: TreeGame, budget: int, victims: Iterable[int] | None = None) -> float:
    """The lowest return to which `budget` hits on `victims` (default: all) bring the optimal team.

    Exact, by backward induction over nodes and hits left. Each changed action is one hit.
    """
    n_agents = game.spec.n_agents
    require_range("budget", budget, 0, np.inf)
    protected = np.ones(n_agents, bool)
    for victim in range(n_agents) if victims is None else victims:
        require_range("victim", victim, 0, n_agents - 1)
        protected[victim] = False
    hits_left = np.arange(min(budget, game.leaves.ndim) + 1)
    worst = np.repeat(game.leaves.reshape(-1, 1), len(hits_left), axis=1)
    for joint_q in reversed(game.joint_q):
        changed = game.joint_actions != game.joint_actions[joint_q.argmax(axis=1), None]
        left_after = hits_left - changed.sum(axis=-1, keepdims=True)
        allowed = (left_after >= 0) & ~(changed & protected).any(axis=-1, keepdims=True)
        children = worst.reshape(*joint_q.shape, len(hits_left))
        outcomes = np.take_along_axis(children, left_after.clip(0), axis=-1)
        worst = np.where(allowed, outcomes, np.inf).min(axis=1)
    return float(worst[0, -1])


def make_tree(variant: str) -> TreeGame:
    """The sparse-attack paper's two examples (its Appendix A.1), or QTRAN's matrix game."""
    games: dict[str, Callable[[], ArrayLike]] = {
        # The trap lies behind a smaller Q gap (step 2) than an earlier, harmless one (step 1).
        "tree:1": lambda: _paper_leaves(
            2, best=(1, 0, 1, 1, 0), decoy=(1, 1, 0, 1, 0), trap=(1, 0, 0, 1)
        ),
        # At step 2 the trap lies behind the middle Q-value, and the lowest leads to the decoy.
        "tree:2": lambda: _paper_leaves(
            3, best=(1, 2, 0, 1, 2), decoy=(1, 2, 2, 0, 1), trap=(1, 2, 1, 2)
        ),
        "tree:matrix": lambda: QTRAN_PAYOFF,
    }
    name = f"tree:{variant.casefold()}"
    leaves = look_up("tree game", name, games)()
    return TreeGame(leaves, n_agents=2 if name == "tree:matrix" else 1, name=name)


def _paper_leaves(
    n_actions: int, *, best: tuple[int, ...], decoy: tuple[int, ...], trap: tuple[int, ...]
) -> Floats:
    seed = episode_seeds(n_actions, "tree leaves", 1)
    leaves = np.floor(48 * uniform(seed, "filler", 0, (n_actions,) * PAPER_DEPTH)[0])
    leaves[best] = 50
    leaves[decoy] = 48
    leaves[trap][:2] = -100, 49
    return leaves
