"""Opens a foreign env, and tries it out before any result rests on it."""

import hashlib
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any

import numpy as np

from turncoat.core.env import Env
from turncoat.envs.adapters.batched import rows_that_fit, with_checks
from turncoat.envs.adapters.fork_check import random_actions
from turncoat.envs.adapters.game import Game, layers
from turncoat.envs.adapters.guard import Guard, contained, seed_globals
from turncoat.envs.adapters.layout import Layout, survey
from turncoat.envs.adapters.pool import BATCH_LIMIT, ForeignEnvPool
from turncoat.envs.adapters.recipe import ADAPTER_VERSION, Recipe, as_game
from turncoat.envs.adapters.workers import STARTUP_SECONDS
from turncoat.util.errors import InputError

OPENING_STEPS = 10
FINGERPRINT_STEPS = 200
SEEDS_THAT_MUST_DIFFER = 32


def make_foreign(family: str, text: str, workers: int) -> Env:
    """Build what follows `pettingzoo:`, `gym:` or `smac:`, or a `module:factory`."""
    return _open(Recipe.parse(family, text), workers)


def make_from_object(source: Any, options: dict[str, Any], workers: int) -> Env:
    """Build from a foreign env, its class or its factory."""
    return _open(Recipe.of_object(source, options), workers, source)


def _open(recipe: Recipe, workers: int, source: Any = None) -> Env:
    guard = Guard(recipe.name, max(recipe.settings.timeout, STARTUP_SECONDS))
    with contained(), guard.watching():
        seed_globals(0)
        built = guard.call("to load", _build, recipe)
        if isinstance(built, Env):
            return built
        if source is not None:
            recipe = recipe.named_after(built.env)
        try:
            layout = guard.call("to load", survey, built, recipe)
        finally:
            guard.close(built)
    if built.is_real_game:
        pool = ForeignEnvPool(recipe, layout, workers, batch_limit=workers)
        pool.fork_obstacle = "StarCraft II runs in a process of its own, which can't be copied."
        return pool
    if recipe.settings.check_seeding:
        _check_seeding(recipe, layout)
    if source is not None:
        version = _version_by_play(recipe, layout, source)
        layout = replace(layout, spec=replace(layout.spec, version=version))
    return ForeignEnvPool(recipe, layout, workers, min(BATCH_LIMIT, rows_that_fit(layout.spec)))


def _build(recipe: Recipe) -> Env | Game:
    recipe.others_builder()  # so that a mistyped name fails here, not in a worker
    env = recipe.builder()(0)
    if not isinstance(env, Env):
        game = as_game(env, recipe.settings)
        game.is_real_game |= recipe.family == "smac"
        return game
    if ignored := sorted(recipe.settings.model_fields_set - {"timeout"}):
        raise InputError(
            f"It is a batched turncoat Env, to which the option {ignored[0]} does not apply. "
            f"To pass it to the factory, write env.{ignored[0]}."
        )
    if recipe.family != "object":
        env.spec = replace(env.spec, name=recipe.name)
    return with_checks(env, recipe.settings.timeout)


def _check_seeding(recipe: Recipe, layout: Layout) -> None:
    """Attacks are compared with clean runs seed by seed, so a seed must decide its episode."""
    accept = f"or accept that with {recipe.with_option('check_seeding', False)}"
    with closing(_trial_pool(recipe, layout)) as pool:
        alone, in_company = _play(pool, [0]), _play(pool, [0, 1])
        if alone[0] != in_company[0]:
            remedy = "Make reset(seed=...) seed it all and build a separate instance on each call"
            raise InputError(
                f"{recipe.name} plays differently given the same seed and actions, so no result "
                f"could be repeated. {'Drop reuse=true' if recipe.settings.reuse else remedy}, "
                f"{accept}."
            )
        if (
            in_company[0] == in_company[1]
            and _varies_on_reuse(recipe, layout)
            and all(_play(pool, [seed]) == alone for seed in range(2, SEEDS_THAT_MUST_DIFFER))
        ):
            raise InputError(
                f"{recipe.name} ignores its seed: it varies from one reset to the next, yet every "
                "new instance plays the same episode, and each episode here gets a new instance. "
                f"Make reset(seed=...) seed its generators, {accept}."
            )


def _varies_on_reuse(recipe: Recipe, layout: Layout) -> bool:
    # An env that cannot be reset twice is sound here.
    with suppress(InputError), closing(_trial_pool(recipe, layout, reuse=True)) as pool:
        first = _play(pool, [0])
        return any(_play(pool, [0]) != first for _ in range(3))
    return False


def _version_by_play(recipe: Recipe, layout: Layout, source: Any) -> str:
    """An object's name hides its arguments, and its class may have no file."""
    with closing(_trial_pool(recipe, layout)) as pool:
        (played,) = _play(pool, [0], FINGERPRINT_STEPS)
    # Gymnasium's EzPickle copies an env by calling its constructor again.
    if any(hasattr(layer, "_ezpickle_args") for layer in layers(source)):
        # The pool is left open, since the env is the user's to close.
        itself = _trial_pool(replace(recipe, target=lambda: source), layout)
        with contained():
            limit = survey(as_game(source, recipe.settings), recipe).spec.max_steps
        if recipe.settings.check_seeding and (
            limit != layout.spec.max_steps or _play(itself, [0], FINGERPRINT_STEPS) != [played]
        ):
            raise InputError(
                f"A copy of {recipe.name} plays differently from the object, since copying keeps "
                "only its constructor's arguments. Pass a function that builds and adjusts it."
            )
    digest = hashlib.sha256(f"{layout.spec.max_steps} {played}".encode()).hexdigest()
    return f"{ADAPTER_VERSION}-{digest[:12]}"


def _trial_pool(recipe: Recipe, layout: Layout, **settings: Any) -> ForeignEnvPool:
    layout = replace(layout, settings=layout.settings.model_copy(update=settings))
    return ForeignEnvPool(recipe, layout, 1, BATCH_LIMIT)


def _play(pool: ForeignEnvPool, seeds: list[int], steps: int = OPENING_STEPS) -> list[str]:
    """A hash of all that each seed gives back, over a few steps of the same random actions."""
    rng = np.random.default_rng(0)
    hashes = playing = [hashlib.sha256() for _ in seeds]
    now = pool.reset(np.array(seeds, np.uint64))
    for step in range(steps + 1):
        for row, digest in enumerate(playing):
            for field in now:
                digest.update(field[row].tobytes())
        running = np.flatnonzero(~(now.terminated | now.truncated))
        if step == steps or not running.size:
            break
        pool.keep(running)
        playing, legal = [playing[row] for row in running], now.legal[running]
        now = pool.step(random_actions(pool.spec, legal, rng))
    return [digest.hexdigest() for digest in hashes]
