"""The one shape into which each foreign API is put."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from numbers import Integral
from typing import Annotated, Any, NamedTuple

from turncoat.core.arrays import Floats
from turncoat.core.native import NativeSpaces

SEED_RANGE = 2**31  # what every seeding API takes
MAX_OBS_SIZE = 100_000
MAX_ACTIONS = 10_000
LIMIT_ATTRIBUTES = (
    "max_cycles",
    "max_steps",
    "max_episode_steps",
    "_max_episode_steps",
    "episode_limit",
)
WIN_KEYS = ("won", "battle_won")


class Agent(NamedTuple):
    name: Any  # as the foreign env knows it
    low: Annotated[Floats, "obs"]
    high: Annotated[Floats, "obs"]
    flatten: Callable[[Any], Any]  # from a foreign observation to an array
    native: NativeSpaces


class Turn(NamedTuple):
    """A foreign reset or step, by agent name and as yet unchecked."""

    obs: Mapping[Any, Any]
    masks: Mapping[Any, Any]  # absent or None where every action is legal
    infos: Mapping[Any, Mapping[str, Any]]
    playing: Collection[Any]  # who is alive, even if the clock has just run out
    rewards: Mapping[Any, Any] | float = 0.0  # a single number is the whole team's
    over: bool = False
    timed_out: bool = False
    finished: Collection[Any] = ()  # who has left, this step or before


class Game(ABC):
    """One instance of a foreign environment."""

    is_real_game = False  # may launch StarCraft II, so start few and none without need
    names_agents = False  # whether the agents' names are the env's own

    def __init__(self, env: Any) -> None:
        self.env = env

    @abstractmethod
    def agents(self) -> list[Agent]:
        """Everyone who may ever play. It may reset the env, to see an observation."""

    @abstractmethod
    def reset(self, seed: int) -> Turn: ...

    @abstractmethod
    def step(self, actions: dict[Any, Any]) -> Turn:
        """Take an action for each agent that is playing."""

    def win_key(self, max_steps: int) -> str | None:
        """The info entry that says whether the team won. It may play the env."""
        return win_key_in(self.reset(0))

    def state_size(self) -> int | None:
        """None where the env has no global state."""
        return None

    def state(self) -> Any:
        raise NotImplementedError

    def stated_limit(self) -> int | None:
        """The longest episode, where the env says."""
        return attribute_limit(self.env)

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()


def takes_seed(function: Callable[..., Any]) -> bool:
    try:
        return "seed" in inspect.signature(function).parameters
    except ValueError:  # compiled code may have no signature
        return False


def win_key_in(turn: Turn) -> str | None:
    infos = [info for info in turn.infos.values() if isinstance(info, Mapping)]
    return next((key for key in WIN_KEYS if any(key in info for info in infos)), None)


def layers(env: Any) -> Iterator[Any]:
    """The env and all that it wraps, outermost first. Wrappers seldom pass attributes on."""
    found = [env]
    for layer in found:
        yield layer
        for name in ("env", "aec_env", "unwrapped"):
            inner = getattr(layer, name, None)
            if hasattr(inner, "reset") and not any(inner is known for known in found):
                found.append(inner)


def attribute_limit(env: Any) -> int | None:
    holders = (env, getattr(env, "unwrapped", env))
    return least_limit([getattr(each, name, None) for each in holders for name in LIMIT_ATTRIBUTES])


def least_limit(values: list[Any]) -> int | None:
    limits = [int(value) for value in values if isinstance(value, Integral)]
    return min((limit for limit in limits if limit > 0), default=None)
