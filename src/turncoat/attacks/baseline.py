"""The length of clean episodes, and the zero and the unit of their rewards.

Attackers measure rewards from that zero and in that unit, so no offset or scale changes them.
"""

from typing import Annotated, NamedTuple, Self

import numpy as np

from turncoat.core.arrays import Floats
from turncoat.core.env import Env
from turncoat.core.episodes import Episodes
from turncoat.core.seeds import episode_seeds
from turncoat.core.team import RandomTeam, Team
from turncoat.rollout import play_batches

EPISODES = 64
LONGER_LOOK = 16  # times as many, where a random team seems to change nothing


class Baseline(NamedTuple):
    length: float
    # What the team gains over a random one, or the spread of returns if that is more. Attackers
    # count a win as this much more reward, since an audit asks about wins.
    return_scale: float
    step_floors: Annotated[Floats, "step"]  # the least reward seen on each step but a last one
    return_floor: float  # the least return seen

    @classmethod
    def measure(cls, env: Env, team: Team, seed: int) -> Self:
        def play(who: Team, count: int) -> list[Episodes]:
            seeds = episode_seeds(seed, "attack tuning", env.affordable(count))
            return list(play_batches(env, who, seeds))

        clean = play(team, EPISODES)
        for count in (EPISODES, LONGER_LOOK * EPISODES):
            at_random = play(RandomTeam(), count)
            good, bad = (np.hstack([batch.returns for batch in of]) for of in (clean, at_random))
            returns = np.hstack([good, bad])
            if np.ptp(returns) or env.spec.has_wins:
                break
        scale = max(abs(good.mean() - bad.mean()), returns.std()) if np.ptp(returns) else 1.0
        length = sum(int(batch.lengths.sum()) for batch in clean) / len(good)
        return cls(length, float(scale), _step_floors(clean + at_random), float(returns.min()))

    def rewards_above_floor(self, episodes: Episodes) -> Annotated[Floats, "episode step"]:
        """Every episode's return falls by the same `return_floor`, so no choice changes."""
        steps = episodes.rewards.shape[1]
        floors = self.step_floors[np.minimum(np.arange(steps), len(self.step_floors) - 1)]
        floors = floors * _before_last_step(episodes)
        floors[np.arange(len(episodes)), episodes.lengths - 1] = self.return_floor - floors.sum(1)
        return (episodes.rewards - floors).astype(np.float32)


def _before_last_step(episodes: Episodes) -> Annotated[np.ndarray, "episode step"]:
    return np.arange(episodes.rewards.shape[1]) < episodes.lengths[:, None] - 1


def _step_floors(batches: list[Episodes]) -> Annotated[Floats, "step"]:
    floors = np.full(max(batch.rewards.shape[1] - 1 for batch in batches) or 1, np.inf)
    for batch in batches:
        least = batch.rewards.min(axis=0, where=_before_last_step(batch), initial=np.inf)[:-1]
        floors[: len(least)] = np.minimum(floors[: len(least)], least)
    return np.nan_to_num(floors, posinf=0)
