"""The episodes that one process plays."""

from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any

import numpy as np

from turncoat.core.arrays import Ints, Seeds
from turncoat.envs.adapters.episode import Episode, Row
from turncoat.envs.adapters.game import Game
from turncoat.envs.adapters.guard import Guard, HangError, contained
from turncoat.envs.adapters.layout import Layout
from turncoat.envs.adapters.recipe import Recipe, as_game


class Shard:
    """Each episode gets a new instance of the env, since a reset may leave traces of the last."""

    def __init__(
        self, recipe: Recipe, layout: Layout, on_progress: Callable[[], None] = lambda: None
    ) -> None:
        self._layout = layout
        self._on_progress = on_progress
        self._guard = Guard(recipe.name, recipe.settings.timeout)
        with contained():
            self._build = recipe.builder()
            self._others = recipe.others_builder()
        self._episodes: list[Episode] = []
        self._busy: list[Game] = []
        self._idle: list[Game] = []  # filled only with the option `reuse`

    def reset(self, seeds: Annotated[Seeds, "row"], needs_state: bool) -> list[Row]:
        self.keep(np.arange(0))
        self._episodes = [Episode(self._layout, int(seed), needs_state) for seed in seeds]
        with contained(), self._guard.watching():
            return [
                self._call(
                    f"on reset(seed={episode.env_seed})", episode.reset, self._lend, self._others
                )
                for episode in self._episodes
            ]

    def step(self, actions: Annotated[Ints, "row agent"]) -> list[Row]:
        if any(episode.is_over for episode in self._episodes):
            raise ValueError("Drop finished rows with `keep` before stepping.")
        with contained(), self._guard.watching():
            return [
                self._call(
                    f"on step {episode.steps + 1} of seed {episode.env_seed}", episode.step, joint
                )
                for episode, joint in zip(self._episodes, actions.tolist(), strict=True)
            ]

    def keep(self, rows: Annotated[Ints, "kept"]) -> None:
        self._episodes = [self._episodes[row] for row in rows]
        kept = [episode.game for episode in self._episodes]
        self._idle += [game for game in self._busy if game not in kept]
        self._busy = kept
        if not self._layout.settings.reuse:
            self._close_idle()

    def close(self) -> None:
        # The results or the real error are already in, and each further hang would be as long.
        with suppress(HangError):
            self.keep(np.arange(0))
            self._close_idle()

    def _lend(self, seed: int) -> Game:
        game = self._idle.pop() if self._idle else as_game(self._build(seed), self._layout.settings)
        self._busy.append(game)
        return game

    def _close_idle(self) -> None:
        idle, self._idle = self._idle, []
        with contained(), self._guard.watching():
            for game in idle:
                self._on_progress()
                self._guard.close(game)

    def _call(self, when: str, function: Callable[..., Any], *arguments: Any) -> Any:
        self._on_progress()
        return self._guard.call(when, function, *arguments)
