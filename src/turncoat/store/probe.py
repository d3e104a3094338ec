"""A few fixed steps off a team's usual path, which make its code and its env's show themselves."""

import copy
from contextlib import closing
from typing import Annotated

import numpy as np

from turncoat.core.arrays import Floats
from turncoat.core.choices import best_legal
from turncoat.core.env import Env
from turncoat.core.seeds import episode_seeds
from turncoat.core.spaces import Actions, Box
from turncoat.core.team import RandomTeam, Sight, Team
from turncoat.envs.adapters.pool import ForeignEnvPool
from turncoat.envs.simulator import Simulator
from turncoat.store.identity import identify, identify_in_use
from turncoat.store.sources import own_build
from turncoat.util.errors import InputError

SLIP_CHANCE = 0.25
STEPS = 50


def stray(
    env: Env, team: Team, episode: int = 0
) -> list[tuple[Sight, Annotated[Floats, "1 agent action"]]]:
    """Each step's sight and scores, in an episode in which the agents sometimes act at random.

    Unlike `play`, it stops after `STEPS`, and leaves the env holding the episode.
    """
    rng, seeds = np.random.default_rng(episode), episode_seeds(episode, "stray", 1)
    now, memory, seen = env.reset(seeds), team.start(1), []
    space = env.spec.action_space
    actions = space.no_action(*now.alive.shape)
    for step in range(STEPS):
        sight = Sight(now.obs, now.legal, now.alive, actions)
        try:
            scored, memory = team.score(sight, memory)
            intended = team.act(scored, now.legal, seeds, step, space)
        except InputError:
            break  # it may never be led here; a real failure shows in play
        seen.append((sight, scored))
        if isinstance(space, Box):
            slips: Actions = space.draw(now.legal, seeds, "slips", step)
        else:
            slips = best_legal(rng.random(now.legal.shape, np.float32), now.legal)
        actions = intended.copy()
        slipping = rng.random(now.alive.shape) < SLIP_CHANCE
        actions[slipping] = slips[slipping]
        now = env.step(actions)
        if now.terminated[0] or now.truncated[0]:
            break
    return seen


def users_team_identity(team: Team, env: Env) -> str:
    """The env plays first, so that the files which it reads are not taken for the team's."""
    sights = [sight for sight, _ in stray(env, team)]

    def use() -> None:
        memory = team.start(1)
        for sight in sights:
            _, memory = team.score(sight, memory)

    return identify_in_use(team, use)


def env_identity(env: Env) -> dict[str, str]:
    """What a stored result must share with `env` to be about it. It resets a user's own Env."""
    return {
        "env": env.spec.name,
        "env_version": env.spec.version,
        "env_content": _content_of(env),
        "turncoat": own_build(),
    }


def is_repeatable(env: Env) -> bool:
    """Whether the same seed and actions are known to give the same episode."""
    if not isinstance(env, ForeignEnvPool):
        return True
    return env._recipe.settings.check_seeding and env.spec.family != "smac"


def _content_of(env: Env) -> str:
    if isinstance(env, Simulator):
        return identify(env)
    if not isinstance(env, ForeignEnvPool):
        return identify_in_use(env, lambda: stray(env, RandomTeam()))
    recipe = env._recipe
    if recipe.family == "smac":  # its release and arguments say all, and it is slow to start
        return identify(recipe)
    # An object is known by the copies that play, without the traces of its own earlier episodes.
    is_copied = getattr(recipe.target, "func", None) is copy.deepcopy
    with closing(ForeignEnvPool(recipe, env._layout, workers=1, batch_limit=1)) as here:
        return identify_in_use(
            here._workers, lambda: stray(here, RandomTeam()), [recipe.target] * is_copied
        )
