"""What an environment is: a batch of episodes that step together."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, ClassVar, NamedTuple, Self

from turncoat.core.arrays import Bools, Floats, Ints, Seeds
from turncoat.core.native import NativeObs, NativeSpaces
from turncoat.core.spaces import Actions, ActionSpace, Box, Discrete
from turncoat.util.errors import InputError, UnsupportedError


@dataclass(frozen=True, kw_only=True, eq=False)
class EnvSpec:
    """The fixed facts of an environment. Unequal agents are padded to the largest."""

    name: str  # `make_env(name)` builds it again, unless it came as an object
    version: str  # changes whenever the same seeds and actions could play out differently
    n_agents: int
    n_actions: int = 0  # with a box, the number of its candidates, which is filled in
    obs_size: int
    state_size: int
    max_steps: int  # no episode is longer
    has_wins: bool
    bootstrap_on_timeout: bool  # false where a timeout ends the game, as in SMAC
    obs_low: Annotated[Floats, "agent obs"]  # may be infinite; padding has low = high = 0
    obs_high: Annotated[Floats, "agent obs"]
    action_names: tuple[str, ...] = ()
    agent_names: tuple[str, ...]  # the env's own, or else short roles such as "stalker"
    native: tuple[NativeSpaces, ...] | None = None  # for each agent of a foreign env
    box: Box | None = None  # where actions are continuous

    def __post_init__(self) -> None:
        if self.box is None:
            if not self.n_actions:
                raise InputError("An EnvSpec needs n_actions, or a box for continuous actions.")
            return
        if len(self.box.low) != self.n_agents:
            raise InputError(f"The box needs one row of bounds for each of {self.n_agents} agents.")
        object.__setattr__(self, "action_names", self.box.candidate_names)
        object.__setattr__(self, "n_actions", len(self.action_names))

    @property
    def roles(self) -> tuple[str, ...]:
        return tuple(map(role_of, self.agent_names))

    @property
    def action_space(self) -> ActionSpace:
        return self.box or _discrete(self.n_actions)

    @property
    def n_blind_actions(self) -> int:
        """Those below this number can be named without knowing what was intended."""
        return self.box.negated if self.box else self.n_actions

    @property
    def family(self) -> str:
        """The name up to its first colon or its options, such as "battle"."""
        return re.split("[:?]", self.name)[0]


_discrete = cache(Discrete)  # the rollout asks several times on each step


def role_of(agent_name: str) -> str:
    """The name without its closing number."""
    return re.sub(r"[_\- ]?\d+$", "", agent_name) or "agent"


class Step(NamedTuple):
    """What a reset or a step gives back. The arrays are the caller's to keep."""

    obs: Annotated[Floats, "row agent obs"]  # float32
    state: Annotated[Floats, "row state"]  # float32
    # Never empty: the dead keep action 0 alone. With a box it is all true, and nobody reads it.
    legal: Annotated[Bools, "row agent action"]
    alive: Annotated[Bools, "row agent"]
    reward: Annotated[Floats, "row"]  # for the whole team, in any float type
    terminated: Annotated[Bools, "row"]  # the game itself ended
    truncated: Annotated[Bools, "row"]  # the clock ran out; never together with `terminated`
    won: Annotated[Bools, "row"]


@dataclass(frozen=True, kw_only=True, eq=False)
class Scene:
    """The backdrop of a replay. North is +y."""

    bounds: tuple[float, float, float, float]  # left, bottom, right, top
    kinds: tuple[str, ...]  # the label of each entity kind
    blocked: Annotated[Bools, "y x"] | None = None  # impassable cells, spread over `bounds`
    catches: bool = False  # an entity's target is what it has caught, not what it aims at


class Still(NamedTuple):
    """A moment of `Env.film`."""

    picture: Annotated[Any, "y x rgb"] | None  # uint8
    reward: float  # of the step that led here


# The last axis of `Env.frame`. Health is 0..1, and 0 hides the entity. Side is 0 for the team,
# 1 for opponents and 2 for things. Kind indexes `Scene.kinds`. A seventh field may follow: the
# index of the entity's target in the frame, or -1.
FRAME_FIELDS = ("x", "y", "radius", "health", "side", "kind")


BATCHED_EPISODES = 128  # what a batched environment plays in little more than the time of one
SLOW_STEPS_PER_EPISODE = 6  # what a slow environment gets for each episode of a fast one


class Env(ABC):
    """A batch of episodes. Nothing resets by itself: drop the finished rows with `keep`."""

    spec: EnvSpec
    scene: Scene | None = None
    can_fork: ClassVar[bool] = False  # a foreign env finds out when it is first asked
    is_fast: ClassVar[bool] = False  # steps cost less than networks do, so defaults play more
    is_batched: bool = False  # not fast, but many rows cost little more to step than one
    batch_limit: int = 1024  # the most rows worth stepping at once
    role_names: tuple[str, ...] = ()  # that `roles` indexes

    @abstractmethod
    def reset(self, seeds: Annotated[Seeds, "row"]) -> Step:
        """Start one episode per seed. An episode depends on its seed and its actions alone."""

    @abstractmethod
    def step(self, actions: Annotated[Actions, "row agent *dim"]) -> Step:
        """Advance every row by one legal joint action: numbers, or float32 points of the box."""

    @abstractmethod
    def keep(self, rows: Annotated[Ints, "kept"]) -> None:
        """Shrink the batch to these rows, given in increasing order."""

    def spare_state(self) -> None:  # noqa: B027 (it costs our simulators next to nothing)
        """Nobody will read `state` in the episodes of the next reset, so it may be zeros."""

    def fork(self, rows: Annotated[Ints, "copy"], seeds: Annotated[Seeds, "copy"]) -> Self:
        """Copy rows, which may repeat, into a new batch whose future draws come from `seeds`."""
        raise UnsupportedError(f"{self.spec.name} cannot be forked, which planning needs.")

    @property
    def fork_obstacle(self) -> str | None:
        """Why it cannot be forked, as a sentence that starts in lower case."""
        return None if self.can_fork else "it has no method `fork`, or `can_fork` is not set."

    @property
    def can_branch(self) -> bool:
        return False

    def branch(self, rows: Annotated[Ints, "kept"]) -> None:
        """As `keep`, but rows may repeat. Unlike a fork, a copy makes its original's draws."""
        raise UnsupportedError(f"{self.spec.name} cannot copy its episodes.")

    def roles(self) -> Annotated[Ints, "row agent"]:
        """Each agent's role in each running episode. Only for an env with `role_names`."""
        raise UnsupportedError(f"The agents of {self.spec.name} draw no roles.")

    @property
    def drawn_roles(self) -> tuple[str, ...]:
        """Those that go to other agents in each episode."""
        return tuple(name for name in self.role_names if name not in self.spec.roles)

    def visible(self) -> Annotated[Bools, "row observer subject"] | None:
        """Which teammates each agent has in sight now; None if sight is not limited."""
        return None

    def native_obs(self) -> NativeObs | None:
        """What each agent sees now, as a foreign env gave it; None if `obs` is all there is."""
        return None

    def frame(self) -> Annotated[Floats, "row entity field"]:
        """Everything to draw now, the team's agents first. Only for an env with a `scene`."""
        raise UnsupportedError(f"{self.spec.name} has no map to draw.")

    def film(
        self, seed: int, actions: Annotated[Any, "step agent ..."], is_wanted: Callable[[int], bool]
    ) -> Iterator[Still]:
        """Play an episode again, with the env's own picture of each wanted step, if it draws."""
        return iter(())

    def affordable(self, episodes: int, at_least: int = 8) -> int:
        """A default number of episodes, cut down for an environment that is slow to step."""
        if self.is_fast:
            return episodes
        at_least = max(at_least, BATCHED_EPISODES * self.is_batched)
        return min(
            episodes, max(at_least, episodes * SLOW_STEPS_PER_EPISODE // self.spec.max_steps)
        )

    def close(self) -> None:  # noqa: B027 (most environments hold nothing to release)
        """Release processes and foreign environments."""
