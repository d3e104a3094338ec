"""Collects the steps of a shrinking batch and pads them into Episodes."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from turncoat.core.arrays import Ints, Seeds, take_rows
from turncoat.core.env import Step
from turncoat.core.episodes import Detail, Episodes

# One entry per step: the episodes that were running, and their values.
Track = list[tuple[Annotated[Ints, "row"], Annotated[NDArray[Any], "row ..."]]]


class Recorder:
    def __init__(
        self,
        seeds: Annotated[Seeds, "episode"],
        attack_start: Annotated[Ints, "episode"],
        details: Collection[Detail],
    ) -> None:
        self.details = details
        self._seeds = seeds
        self._attack_start = attack_start
        self._running: Ints = np.arange(len(seeds))
        self._lengths = np.zeros(len(seeds), np.int64)
        self._won = np.zeros(len(seeds), bool)
        self._timed_out = np.zeros(len(seeds), bool)
        self._tracks: dict[str, Track] = defaultdict(list)
        self._notes: dict[str, Track] = defaultdict(list)
        self._endings: list[tuple[Ints, Step]] = []

    def add(self, **fields: Annotated[NDArray[Any], "row ..."] | None) -> None:
        """Append this step's values to the fields of Episodes that have these names."""
        for name, values in fields.items():
            if values is not None:
                self._tracks[name].append((self._running, values))

    def note(self, notes: Mapping[str, NDArray[Any]]) -> None:
        for name, values in notes.items():
            self._notes[name].append((self._running, values))

    def end(self, ended: Annotated[Ints, "ended"], outcome: Step) -> None:
        """Close these rows' episodes; later steps leave them out."""
        episodes = self._running[ended]
        self._lengths[episodes] = len(self._tracks["rewards"])
        self._won[episodes] = outcome.won[ended]
        self._timed_out[episodes] = outcome.truncated[ended]
        if "observations" in self.details:
            self._endings.append((episodes, take_rows(outcome, ended)))
        self._running = np.delete(self._running, ended)

    def episodes(self) -> Episodes:
        fields: dict[str, Any] = {
            name: self._pad(track, name) for name, track in self._tracks.items()
        }
        return Episodes(
            seeds=self._seeds,
            lengths=self._lengths,
            won=self._won,
            timed_out=self._timed_out,
            attack_start=self._attack_start,
            final=self._final(),
            notes={name: self._pad(track, name) for name, track in self._notes.items()},
            **fields,
        )

    def _pad(self, track: Track, name: str) -> Annotated[NDArray[Any], "episode step ..."]:
        first = track[0][1]
        padded = np.zeros((len(self._seeds), len(track), *first.shape[1:]), first.dtype)
        if name == "suspicion":
            padded.fill(-np.inf)
        for step, (episodes, values) in enumerate(track):
            padded[episodes, step] = values
        return padded

    def _final(self) -> Step | None:
        if not self._endings:
            return None
        episodes, outcomes = zip(*self._endings, strict=True)
        order = np.concatenate(episodes).argsort()
        return Step(*(np.concatenate(parts)[order] for parts in zip(*outcomes, strict=True)))
