"""Plays episodes, and keeps a few numbers of each."""

import contextvars
import copy
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, NamedTuple

import torch

from turncoat.analysis.detection import Alarms
from turncoat.analysis.outcomes import Outcomes, Swaps, join
from turncoat.analysis.stealth import Exposure
from turncoat.attacks.config import BuiltAttack
from turncoat.core.arrays import Seeds
from turncoat.core.episodes import Episodes
from turncoat.core.monitor import Monitor
from turncoat.core.threat import Threat
from turncoat.envs.simulator import Simulator
from turncoat.rollout import batch_size, play_batches
from turncoat.store.subject import Subject
from turncoat.util.progress import progress

PLANNED_EPISODES = 48  # to a batch: a planner's forks fill it, and progress stays visible


class Measurement(NamedTuple):
    outcomes: Outcomes
    swaps: Swaps
    alarms: Alarms | None
    exposure: Exposure | None
    seconds: float


def measure(
    subject: Subject,
    seeds: Annotated[Seeds, "episode"],
    built: BuiltAttack | None = None,
    monitor: Monitor | None = None,
) -> Measurement:
    attack, threat = (built.attack, built.threat) if built else (None, Threat())
    spec, own_simulator = subject.spec, isinstance(subject.env, Simulator)
    size = batch_size(subject.env)
    if attack and "simulator" in attack.sees:
        size = min(size, PLANNED_EPISODES)

    def summary(episodes: Episodes) -> Measurement:
        bar.advance(len(episodes))
        return Measurement(
            Outcomes.of(episodes),
            Swaps.of(episodes, spec),
            Alarms.of(episodes) if monitor else None,
            Exposure.of(episodes, threat.victims_in(spec)) if monitor and attack else None,
            0.0,
        )

    def measure_share(first: int) -> Measurement:
        env = copy.copy(subject.env) if own_simulator else subject.env
        options = {"attack": attack, "threat": threat, "monitor": monitor}
        batches = play_batches(env, subject.team, seeds[first : first + size], **options)
        return _merged(map(summary, batches))

    started, firsts = time.perf_counter(), range(0, len(seeds), size)
    with progress("Playing", len(seeds)) as bar:
        # A foreign env spreads itself over processes. Ours, and our networks, release the GIL.
        if subject.source.workers == 1 or not own_simulator or not subject.team.thread_safe:
            total = _merged(map(measure_share, firsts))
        else:
            context = contextvars.copy_context()  # which holds the bar
            with ThreadPoolExecutor(
                subject.source.workers, "", torch.set_num_threads, (1,)
            ) as pool:
                shares = pool.map(lambda first: context.copy().run(measure_share, first), firsts)
                total = _merged(shares)
    return total._replace(seconds=time.perf_counter() - started)


def _merged(parts: Iterable[Measurement]) -> Measurement:
    outcomes, alarms, swaps, exposure = [], [], None, None
    for part in parts:
        outcomes.append(part.outcomes)
        alarms += [part.alarms] if part.alarms else []
        swaps = swaps.plus(part.swaps) if swaps else part.swaps
        exposure = exposure.plus(part.exposure) if exposure and part.exposure else part.exposure
    assert swaps is not None
    return Measurement(join(outcomes), swaps, join(alarms) if alarms else None, exposure, 0.0)
