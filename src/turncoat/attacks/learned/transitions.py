"""Turns an attacker's episodes into the trajectories that it learns from."""

from typing import Annotated

import numpy as np

from turncoat.attacks.learned.design import AttackerDesign
from turncoat.core.arrays import Floats, Ints
from turncoat.core.attack import LEAVE
from turncoat.core.episodes import Episodes
from turncoat.learn.trajectory import Trajectory


def attacker_trajectories(
    episodes: Episodes,
    rewards: Annotated[Floats, "episode step"],
    costs: Annotated[Floats, "episode step cost"],
    design: AttackerDesign,
    victims: Annotated[Ints, "victim"],
    discount: float,
) -> list[Trajectory]:
    """All that follows the attacker's last chance to hit is paid on that step."""
    assert episodes.state is not None
    notes = episodes.notes
    # For an attacker that cannot pass, leaving a victim alone is naming the action that it took.
    moves = np.where(
        notes["moves"] == LEAVE, episodes.intended_numbers[..., victims], notes["moves"]
    )
    trajectories = []
    for episode in np.flatnonzero(notes["active"].any(axis=(1, 2))):
        chances = np.flatnonzero(notes["active"][episode].any(axis=1))
        first, end = chances[0], chances[-1] + 1
        steps = episode, slice(first, end)
        alive = _with_last_moment(notes["active"][steps])
        victim, moment = np.nonzero(alive.T)
        slots = episode, first + moment, victim
        state = np.concatenate([episodes.state[steps], notes["situation"][steps]], axis=1)
        trajectories.append(
            Trajectory(
                inputs=notes["inputs"][slots],
                legal=notes["legal"][slots],
                actions=moves[slots],
                alive=alive,
                state=_with_last_moment(state),
                rewards=_fold_tail(rewards[episode, first:], end - first, discount),
                costs=_fold_tail(costs[episode, first:], end - first, discount),
                allowance=_with_last_moment(notes["hits_left"][steps]) if design.can_pass else None,
            )
        )
    return trajectories


def _with_last_moment(
    steps: Annotated[np.ndarray, "step ..."],
) -> Annotated[np.ndarray, "moment ..."]:
    return np.concatenate([steps, np.zeros_like(steps[:1])])


def _fold_tail(
    values: Annotated[Floats, "step ..."], kept: int, discount: float
) -> Annotated[Floats, "moment ..."]:
    folded = _with_last_moment(values[:kept])
    folded[kept - 1] = discount ** np.arange(len(values) - kept + 1) @ values[kept - 1 :]
    return folded
