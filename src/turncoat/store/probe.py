"""A few fixed steps off a team's usual path, which make its code and its env's show themselves."""

from typing import Annotated

import numpy as np

from turncoat.core.arrays import Floats, take_rows
from turncoat.core.choices import best_legal
from turncoat.core.env import Env
from turncoat.core.seeds import episode_seeds
from turncoat.core.team import Sight, Team
from turncoat.util.errors import InputError

SLIP_CHANCE = 0.25


def stray(
    env: Env, team: Team, episodes: int, steps: int
) -> list[Annotated[Floats, "row agent action"]]:
    """The team's scores on each step, while its agents now and then act at random.

    Unlike `play`, it stops after `steps`, and leaves the env holding its last episodes.
    """
    rng = np.random.default_rng(0)
    seeds = episode_seeds(0, "probe", min(episodes, env.batch_limit))
    now, memory, scores = env.reset(seeds), team.start(len(seeds)), []
    actions = np.full(now.alive.shape, -1)
    for step in range(steps):
        try:
            scored, memory = team.score(Sight(now.obs, now.legal, now.alive, actions), memory)
            intended = team.choose(scored, now.legal, seeds, step)
        except InputError:
            break  # it may never be led here; a real failure shows in play
        scores.append(scored)
        slips = best_legal(rng.random(now.legal.shape, np.float32), now.legal)
        actions = np.where(rng.random(intended.shape) < SLIP_CHANCE, slips, intended)
        now = env.step(actions)
        running = np.flatnonzero(~(now.terminated | now.truncated))
        if not running.size:
            break
        env.keep(running)
        now, memory, actions, seeds = take_rows((now, memory, actions, seeds), running)
    return scores
