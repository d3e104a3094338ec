"""The episodes that one process plays."""

import copy
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from itertools import groupby
from typing import Annotated, Any

import numpy as np

from turncoat.core.arrays import Ints, Seeds
from turncoat.core.spaces import Actions
from turncoat.envs.adapters.episode import Episode, Row
from turncoat.envs.adapters.fork_check import ForkCheck
from turncoat.envs.adapters.game import Game
from turncoat.envs.adapters.guard import Guard, HangError, contained
from turncoat.envs.adapters.layout import Layout
from turncoat.envs.adapters.recipe import Recipe, as_game
from turncoat.util.errors import InputError
from turncoat.util.factories import describe_failure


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
        self._forks: dict[int, Shard] = {}
        self._has_copies = False

    def ask(self, fork: int | None, method: str, *arguments: Any) -> Any:
        """Call a method of the fork with this number, or of the shard itself."""
        return getattr(self if fork is None else self._forks[fork], method)(*arguments)

    def reset(self, seeds: Annotated[Seeds, "row"], needs_state: bool) -> list[Row]:
        self._release()
        self._episodes = [Episode(self._layout, int(seed), needs_state) for seed in seeds]
        with contained(), self._guard.watching():
            return [
                self._call(
                    f"on reset(seed={episode.env_seed})", episode.reset, self._lend, self._others
                )
                for episode in self._episodes
            ]

    def step(self, actions: Annotated[Actions, "row agent *dim"]) -> list[Row]:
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
        if self._has_copies:
            return  # closing one might close a window that it shares with the others
        kept = [episode.game for episode in self._episodes]
        self._idle += [game for game in self._busy if game not in kept]
        self._busy = kept
        if not self._layout.settings.reuse:
            self._close_idle()

    def fork(
        self, rows_and_seeds: Annotated[Seeds, "copy 2"], number: int, unused: Collection[int]
    ) -> None:
        """Copy episodes into the fork with this number, and forget the unused forks."""
        for old in unused:
            self._forks.pop(old, None)
        forked = self._forks[number] = copy.copy(self)
        with contained(), self._guard.watching():
            snapshots = {
                row: self._call("on being copied", self._episodes[row].snapshot)
                for row in set(rows_and_seeds[:, 0].tolist())
            }
            forked._has_copies, forked._episodes = (
                True,
                [
                    self._call("on being copied", snapshots[row].copy, seed)
                    for row, seed in rows_and_seeds.tolist()
                ],
            )

    def branch(self, rows: Annotated[Ints, "kept"]) -> None:
        self._has_copies, originals, self._episodes = True, self._episodes, []
        with contained(), self._guard.watching():
            for row, repeats in groupby(rows.tolist()):
                self._episodes.append(originals[row])
                if copies := list(repeats)[1:]:
                    snapshot = self._call("on being copied", originals[row].snapshot)
                    copy_once = partial(self._call, "on being copied", snapshot.copy, None)
                    self._episodes += [copy_once() for _ in copies]

    def fork_obstacle(self) -> str | None:
        def start(seed: int) -> tuple[Episode, Row]:
            episode = Episode(self._layout, seed, needs_state=True)
            return episode, episode.reset(self._lend, self._others)

        try:
            with contained(), self._guard.watching():
                return ForkCheck(start, partial(self._call, "in a trial of copies")).obstacle()
        except InputError as error:
            failure = describe_failure(error.__cause__ or error)
            return f"a trial of copies of it failed with {failure}."

    def close(self) -> None:
        # The results or the real error are already in, and each further hang would be as long.
        with suppress(HangError):
            self._release()
            self._close_idle()

    def _release(self) -> None:
        self._has_copies = False
        self.keep(np.arange(0))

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
