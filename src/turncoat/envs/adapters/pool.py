"""A batch of foreign episodes, dealt out to one process or several."""

import dataclasses
from contextlib import closing
from typing import Annotated, Any

import numpy as np

from turncoat.core.arrays import Floats, Ints, Seeds
from turncoat.core.env import Env, Step
from turncoat.envs.adapters.batched import with_checks
from turncoat.envs.adapters.game import Game
from turncoat.envs.adapters.guard import Guard, contained
from turncoat.envs.adapters.layout import Layout, survey
from turncoat.envs.adapters.recipe import Recipe, as_game
from turncoat.envs.adapters.workers import STARTUP_SECONDS, LocalWorker, ProcessWorker
from turncoat.util.errors import InputError

BATCH_LIMIT = 128  # each row holds a whole foreign env
SEEDING_CHECK_STEPS = 10


class ForeignEnvPool(Env):
    """Workers start on the first reset. Their number never changes an episode."""

    def __init__(self, recipe: Recipe, layout: Layout, workers: int, batch_limit: int) -> None:
        self.spec = layout.spec
        self.batch_limit = batch_limit
        self._recipe, self._layout, self._n_workers = recipe, layout, workers
        self._workers: list[LocalWorker | ProcessWorker] = []
        self._owners: Annotated[Ints, "row"] = np.arange(0)
        self._needs_state = True

    def reset(self, seeds: Annotated[Seeds, "row"]) -> Step:
        needs_state, self._needs_state = self._needs_state, True
        kind = LocalWorker if self._n_workers == 1 else ProcessWorker
        while len(self._workers) < min(self._n_workers, len(seeds)):
            self._workers.append(kind(self._recipe, self._layout))
        self._owners = np.arange(len(seeds)) % self._n_workers
        return self._play("reset", seeds, needs_state)

    def step(self, actions: Annotated[Ints, "row agent"]) -> Step:
        return self._play("step", actions)

    def keep(self, rows: Annotated[Ints, "kept"]) -> None:
        is_kept = np.isin(np.arange(len(self._owners)), rows)
        self._ask("keep", [np.flatnonzero(share) for share in self._deal(is_kept)])
        self._owners = self._owners[rows]

    def spare_state(self) -> None:
        self._needs_state = False

    def close(self) -> None:
        while self._workers:
            self._workers.pop().close()

    def _play(self, method: str, by_row: Any, *shared: Any) -> Step:
        answers = [iter(answer) for answer in self._ask(method, self._deal(by_row), *shared)]
        rows = [next(answers[owner]) for owner in self._owners]
        return Step(*map(np.array, zip(*rows, strict=True)))

    def _deal(self, by_row: Any) -> list[Any]:
        return [by_row[self._owners == index] for index in range(len(self._workers))]

    def _ask(self, method: str, shares: list[Any], *shared: Any) -> list[Any]:
        try:
            for worker, share in zip(self._workers, shares, strict=True):
                worker.send(method, share, *shared)
            return [worker.receive() for worker in self._workers]
        except BaseException:
            self.close()  # or an answer still on its way would be taken for the next one
            raise


def make_foreign(family: str, text: str, workers: int) -> Env:
    """Build what follows `pettingzoo:`, `gym:` or `smac:`, or a `module:factory`."""
    recipe = Recipe.parse(family, text)
    guard = Guard(recipe.name, max(recipe.settings.timeout, STARTUP_SECONDS))
    with contained(), guard.watching():
        built = guard.call("to load", _build, recipe)
        if isinstance(built, Env):
            return built
        try:
            layout = guard.call("to load", survey, built, recipe)
        finally:
            guard.close(built)
    if recipe.settings.check_seeding and not built.is_real_game:
        _check_seeding(recipe, layout)
    return ForeignEnvPool(recipe, layout, workers, workers if built.is_real_game else BATCH_LIMIT)


def _build(recipe: Recipe) -> Env | Game:
    recipe.others_builder()  # so that a mistyped name fails here, not in a worker
    env = recipe.builder()(0)
    if not isinstance(env, Env):
        return as_game(env)
    if ignored := sorted(recipe.settings.model_fields_set - {"timeout"}):
        raise InputError(
            f"It is a batched turncoat Env, to which the option {ignored[0]} does not apply. "
            f"To pass it to the factory, write env.{ignored[0]}."
        )
    env.spec = dataclasses.replace(env.spec, name=recipe.name)
    return with_checks(env, recipe.settings.timeout)


def _check_seeding(recipe: Recipe, layout: Layout) -> None:
    """Play one opening alone and in company: attacks are compared with clean runs seed by seed."""
    with closing(ForeignEnvPool(recipe, layout, 1, BATCH_LIMIT)) as pool:
        alone, in_company = _play_opening(pool, [0]), _play_opening(pool, [0, 1])
    if not np.array_equal(alone, in_company):
        remedy = "Make reset(seed=...) seed it all and build a separate instance on each call"
        raise InputError(
            f"{recipe.name} plays differently given the same seed and actions. "
            f"{'Drop reuse=true' if recipe.settings.reuse else remedy}, or accept results that "
            "cannot be repeated with the option check_seeding=false."
        )


def _play_opening(pool: ForeignEnvPool, seeds: list[int]) -> Annotated[Floats, "value"]:
    """Everything that the first row returns over a few random steps."""
    rng = np.random.default_rng(0)
    steps = [pool.reset(np.array(seeds, np.uint64))]
    for _ in range(SEEDING_CHECK_STEPS):
        running = np.flatnonzero(~(steps[-1].terminated | steps[-1].truncated))
        if 0 not in running:
            break
        pool.keep(running)
        legal = steps[-1].legal[running]
        steps.append(pool.step((legal * (1 + rng.random(legal.shape[1:]))).argmax(axis=-1)))
    return np.concatenate([np.ravel(field[0]) for step in steps for field in step])
