"""The APIs that we don't take, each told apart by name and given a remedy."""

from collections.abc import Mapping
from typing import Any

from turncoat.util.errors import InputError


def modern_reset(env: Any, seed: int) -> tuple[Any, Any]:
    """Observations and infos."""
    try:
        answer = env.reset(seed=seed)
    except TypeError as error:
        if "unexpected keyword argument 'seed'" in str(error):
            raise old_api("its reset takes no seed") from None
        raise
    is_pair = isinstance(answer, tuple | list) and len(answer) == 2
    infos = answer[1] if is_pair and isinstance(answer[1], tuple | list) else None
    if not is_pair or not all(isinstance(info, Mapping) for info in infos or [answer[1]]):
        raise old_api("its reset does not return (observations, infos)")
    return answer[0], answer[1]


def modern_step(env: Any, actions: Any) -> Any:
    answer = env.step(actions)
    if len(answer) == 4:
        raise old_api("its step returns four values")
    return answer


def old_api(sign: str) -> InputError:
    return InputError(
        f"It has the old API of Gym before 0.26 or PettingZoo before 1.23: {sign}. Upgrade it, or "
        "wrap it so that reset(seed=...) returns (observations, infos), step returns "
        "(observations, rewards, terminations, truncations, infos) and the spaces are Gymnasium's."
    )


def turn_based() -> InputError:
    return InputError(
        "It is a turn-based (AEC) PettingZoo env, and turncoat needs agents that act at once. If "
        "its turns are only a way to collect one joint action, wrap it in "
        "pettingzoo.utils.aec_to_parallel. A game of real turns is not supported, unless you write "
        "it as a ParallelEnv in which those who wait have only a no-op."
    )


def rllib_api() -> InputError:
    return InputError(
        "It follows RLlib's MultiAgentEnv API, which turncoat does not support. Wrap it as a "
        "PettingZoo parallel env: observation_space(agent) and action_space(agent) are methods, "
        "`agents` lists who is playing, and there is no '__all__' flag. If it is RLlib's wrapper "
        "around a PettingZoo env, give the env inside."
    )
