"""Plays episodes, and keeps a few numbers of each."""

import copy
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, NamedTuple

import torch

from turncoat.analysis.detection import Alarms
from turncoat.analysis.outcomes import Outcomes, Swaps, join
from turncoat.analysis.stealth import Exposure
from turncoat.attacks.config import BuiltAttack
from turncoat.core.arrays import Seeds
from turncoat.core.monitor import Monitor
from turncoat.core.threat import Threat
from turncoat.envs.simulator import Simulator
from turncoat.rollout.loop import batch_size, play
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
    size = PLANNED_EPISODES if attack and "simulator" in attack.sees else batch_size(subject.env)

    def measure_batch(first: int) -> Measurement:
        env = copy.copy(subject.env) if own_simulator else subject.env
        batch = seeds[first : first + size]
        episodes = play(env, subject.team, batch, attack=attack, threat=threat, monitor=monitor)
        alarms = exposure = None
        if monitor:
            alarms = Alarms.of(episodes, monitor.threshold, spec.max_steps, threat.victims)
        if monitor and attack:
            exposure = Exposure.of(episodes, threat.victims_in(spec), spec.max_steps)
        return Measurement(Outcomes.of(episodes), Swaps.of(episodes, spec), alarms, exposure, 0.0)

    def batches() -> Iterator[Measurement]:
        # A foreign env spreads itself over processes. Ours, and our networks, release the GIL.
        firsts = range(0, len(seeds), size)
        if subject.source.workers == 1 or not own_simulator or not subject.team.thread_safe:
            yield from map(measure_batch, firsts)
            return
        with ThreadPoolExecutor(subject.source.workers, "", torch.set_num_threads, (1,)) as pool:
            yield from pool.map(measure_batch, firsts)

    started = time.perf_counter()
    outcomes, alarms, total = [], [], None
    with progress("Playing", len(seeds)) as bar:
        for part in batches():
            outcomes.append(part.outcomes)
            alarms += [part.alarms] if part.alarms else []
            total = _tally(total, part) if total else part
            bar.update(len(outcomes) * size)
    assert total is not None
    return total._replace(
        outcomes=join(outcomes),
        alarms=join(alarms) if alarms else None,
        seconds=time.perf_counter() - started,
    )


def _tally(total: Measurement, part: Measurement) -> Measurement:
    exposure = total.exposure and part.exposure and total.exposure.plus(part.exposure)
    return total._replace(swaps=total.swaps.plus(part.swaps), exposure=exposure)
