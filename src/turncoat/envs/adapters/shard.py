"""The episodes that one process plays."""

from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any

import numpy as np

from turncoat.core.arrays import Ints, Seeds
from turncoat.core.env import Step
from turncoat.core.errors import InputError
from turncoat.envs.adapters.episode import Episode
from turncoat.envs.adapters.game import Game
from turncoat.envs.adapters.guard import contained, guarded
from turncoat.envs.adapters.layout import Layout
from turncoat.envs.adapters.recipe import Recipe, as_game


class Shard:
    """Each episode gets a new instance of the env, since a reset may leave traces of the last."""

    def __init__(
        self, recipe: Recipe, layout: Layout, on_progress: Callable[[], None] = lambda: None
    ) -> None:
        self._layout = layout
        self._on_progress = on_progress
        with contained():
            self._build = recipe.builder()
            self._others = recipe.others_builder()
        self._episodes: list[Episode] = []
        self._busy: list[Game] = []
        self._idle: list[Game] = []  # filled only with the option `reuse`

    def reset(self, seeds: Annotated[Seeds, "row"]) -> list[Step]:
        self.keep(np.arange(0))
        self._episodes = [Episode(self._layout, int(seed)) for seed in seeds]
        with contained():
            return [
                self._guarded(
                    f"on reset(seed={episode.env_seed})", episode.reset, self._lend, self._others
                )
                for episode in self._episodes
            ]

    def step(self, actions: Annotated[Ints, "row agent"]) -> list[Step]:
        if any(episode.is_over for episode in self._episodes):
            raise ValueError("Drop finished rows with `keep` before stepping.")
        with contained():
            return [
                self._guarded(
                    f"on step {episode.steps + 1} of seed {episode.env_seed}", episode.step, joint
                )
                for episode, joint in zip(self._episodes, actions, strict=True)
            ]

    def keep(self, rows: Annotated[Ints, "kept"]) -> None:
        self._episodes = [self._episodes[row] for row in rows]
        kept = [episode.game for episode in self._episodes]
        self._idle += set(self._busy).difference(kept)
        self._busy = kept
        if not self._layout.settings.reuse:
            self._close_idle()

    def close(self) -> None:
        self.keep(np.arange(0))
        self._close_idle()

    def _lend(self, seed: int) -> Game:
        game = self._idle.pop() if self._idle else as_game(self._build(seed))
        self._busy.append(game)
        return game

    def _close_idle(self) -> None:
        with contained():
            while self._idle:
                # Its episode is over or abandoned, so a failure here changes no result.
                with suppress(InputError):
                    self._guarded("on close", self._idle.pop().close)

    def _guarded(self, when: str, call: Callable[..., Any], *arguments: Any) -> Any:
        self._on_progress()
        layout = self._layout
        return guarded(layout.spec.name, when, layout.settings.timeout, call, *arguments)
