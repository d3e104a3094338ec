"""Collects the steps of a shrinking batch and pads them into Episodes."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from turncoat.core.arrays import Ints, take_rows
from turncoat.core.env import Step
from turncoat.core.episodes import Detail, Episodes
from turncoat.core.monitor import NEVER
from turncoat.core.spaces import Box
from turncoat.rollout.state import RolloutState

# Each entry is a step, the episodes that were running, and their values.
Track = list[tuple[int, Annotated[Ints, "row"], Annotated[NDArray[Any], "row ..."]]]
ENTRY_BYTES = 200  # what Python needs to hold one, beside its values


class Recorder:
    def __init__(self, start: RolloutState, details: Collection[Detail], box: Box | None) -> None:
        count = len(start.seeds)
        self.details, self._box = details, box
        self.steps = 0
        self.size = 0  # the bytes that the padded record would take by now
        self._seeds, self._attack_start = start.seeds, start.attack_start
        self._running: Ints = np.arange(count)
        self._lengths = np.zeros(count, np.int64)
        self._won = np.zeros(count, bool)
        self._timed_out = np.zeros(count, bool)
        self._alarm_step = np.full(count, NEVER)
        self._tracks: dict[str, Track] = defaultdict(list)
        self._notes: dict[str, Track] = defaultdict(list)
        self._endings: list[tuple[Ints, Step]] = []

    def add(self, **fields: Annotated[NDArray[Any], "row ..."] | None) -> None:
        """This step's values of the fields of Episodes that have these names."""
        for name, values in fields.items():
            if values is not None:
                self._append(self._tracks[name], values)

    def note(self, notes: Mapping[str, Any]) -> None:
        for name, values in notes.items():
            self._append(self._notes[name], np.array(values))  # the attack may reuse its array

    def _append(self, track: Track, values: NDArray[Any]) -> None:
        track.append((self.steps, self._running, values))
        self.size += values.nbytes // len(self._running) * len(self._seeds) + ENTRY_BYTES

    def end(self, ended: Annotated[Ints, "ended"], last: RolloutState) -> None:
        """Close these rows' episodes; later steps leave them out."""
        episodes = self._running[ended]
        self._lengths[episodes] = self.steps
        self._won[episodes] = last.now.won[ended]
        self._timed_out[episodes] = last.now.truncated[ended]
        self._alarm_step[episodes] = last.alarm_step[ended]
        if "observations" in self.details:
            self._endings.append((episodes, take_rows(last.now, ended)))
        self._running = np.delete(self._running, ended)

    def episodes(self) -> Episodes:
        fields: dict[str, Any] = {}
        while self._tracks:
            name, track = self._tracks.popitem()
            blank = -np.inf if name in ("suspicion", "alarm_level") else 0
            fields[name] = self._pad(track, self.steps + (name == "frames"), blank)
        if "hits" not in fields:
            nobody = np.zeros(fields["alive"].shape, bool)
            fields |= {"attacked": fields["intended"], "hits": nobody, "silent": nobody}
        return Episodes(
            seeds=self._seeds,
            lengths=self._lengths,
            won=self._won,
            timed_out=self._timed_out,
            attack_start=self._attack_start,
            alarm_step=self._alarm_step,
            box=self._box,
            final=self._final(),
            notes={name: self._pad(track, self.steps) for name, track in self._notes.items()},
            **fields,
        )

    def _pad(
        self, track: Track, steps: int, blank: float = 0
    ) -> Annotated[NDArray[Any], "episode step ..."]:
        dtype = np.result_type(*{values.dtype for _, _, values in track})
        padded = np.zeros((len(self._seeds), steps, *track[0][2].shape[1:]), dtype)
        if blank:
            padded.fill(blank)
        for step, episodes, values in track:
            padded[episodes, step] = values
        return padded

    def _final(self) -> Step | None:
        if not self._endings:
            return None
        episodes, outcomes = zip(*self._endings, strict=True)
        order = np.concatenate(episodes).argsort()
        return Step(*(np.concatenate(parts)[order] for parts in zip(*outcomes, strict=True)))
