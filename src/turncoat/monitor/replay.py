"""Scores episodes that were played earlier. No simulator and no team is needed."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Annotated

import numpy as np

from turncoat.core.arrays import Bools, Ints, take_rows
from turncoat.core.episodes import Episodes
from turncoat.core.monitor import Reading
from turncoat.core.team import Sight
from turncoat.monitor.detector import Detector, DetectorMemory
from turncoat.monitor.evidence import SUMS, Evidence, balance
from turncoat.monitor.logs import Log
from turncoat.monitor.normality import Normality

# Bounds the padded readings of one batch: two arrays of this many numbers.
READINGS_PER_BATCH = 2**23
PAIRS_PER_BATCH = 2**14


def replay(monitor: Detector, log: Log) -> Reading:
    """Every step's reading, with the axes "episode step observer subject"."""
    agents = log.alive.shape[1]
    shape = len(log), int(log.lengths.max()), agents, agents
    readings = Reading(np.zeros(shape, np.float32), np.full(shape, -np.inf, np.float32))
    for step, (running, reading, _) in enumerate(_steps(monitor, log)):
        readings.step_scores[running, step], readings.suspicion[running, step] = reading
    return readings


def replay_batches(monitor: Detector, log: Log) -> Iterator[Reading]:
    return (replay(monitor, batch) for batch in _batches(log))


def balanced(monitor: Detector, clean: Iterable[Log]) -> Detector:
    """Weigh the default score's ratios on episodes that neither training nor calibration uses."""
    if not isinstance(monitor.test, Evidence):
        return monitor
    found = []
    for batch in (batch for log in clean for batch in _batches(log)):
        found.append(highest := np.zeros((len(batch), SUMS), np.float32))
        for running, _, memory in _steps(monitor, batch):
            ratios = memory.state[..., :SUMS].max(axis=(1, 2))
            highest[running] = np.maximum(highest[running], ratios)
    return replace(
        monitor, weights=balance(np.concatenate(found), bool(monitor.predictors.design.box))
    )


def _batches(log: Log) -> Iterator[Log]:
    pairs = log.alive.shape[1] ** 2
    size = min(PAIRS_PER_BATCH, READINGS_PER_BATCH // int(log.lengths.max())) // pairs
    return log.batches(max(size, 1))


def _steps(
    monitor: Detector, log: Log
) -> Iterator[tuple[Annotated[Ints, "row"], Reading, DetectorMemory]]:
    """On each step: the episodes still running, their reading, and the memory after it."""
    monitor.predictors.design.require_sizes(log.sizes)
    log.require_sight(monitor.predictors.design.in_sight_only)
    agents = log.alive.shape[1]
    running, memory = np.arange(len(log)), monitor.start(len(log))
    for step in range(log.lengths.max()):
        if (kept := np.flatnonzero(log.lengths[running] > step)).size < running.size:
            running, memory = running[kept], take_rows(memory, kept)
        now = log.starts[running] + step
        sight = Sight(
            obs=log.obs[now],
            legal=np.ones(
                (len(now), agents, log.space.encoded_size), bool
            ),  # no observer knows better
            alive=log.alive[now],
            last_action=log.actions[now - 1] if step else log.space.no_action(len(now), agents),
        )
        forecast, memory = monitor.predict(sight, take_rows(log.visible, now), memory)
        reading, memory = monitor.score(forecast, log.actions[now], memory)
        yield running, reading, memory


def rescore(episodes: Episodes, monitor: Detector) -> Episodes:
    """The episodes as another monitor would have read them. They must hold their observations."""
    return episodes.read_as(replay(monitor, Log.of(episodes)), monitor.threshold)


def with_window(episodes: Episodes, window: int | None) -> Episodes:
    """The paper's score over any window, from the step scores alone, with no threshold."""
    test, readings = Normality(window), episodes.readings
    scored: Bools = readings.suspicion > -np.inf
    state = np.zeros((*scored[:, 0].shape, test.state_size(0)), np.float32)
    suspicion = np.full_like(readings.suspicion, -np.inf)
    for step in range(scored.shape[1]):
        pairs = scored[:, step]
        scores = readings.step_scores[:, step][pairs]
        state[pairs], suspicion[:, step][pairs] = test.add(state[pairs], scores)
    return episodes.read_as(readings._replace(suspicion=suspicion), np.inf)
