"""Look for traitors in logged episodes."""

import numpy as np

from turncoat.analysis.intervals import Interval, rate_interval
from turncoat.api.options import ScanOptions, takes
from turncoat.monitor.logs import read_log
from turncoat.monitor.replay import replay_batches
from turncoat.monitor.storage import load_monitor
from turncoat.monitor.verdicts import Accusation, accuse
from turncoat.util.progress import progress
from turncoat.util.records import Record
from turncoat.util.runtime import computing_on


class Finding(Record):
    episode: str  # as the log names it
    accusations: list[Accusation]  # the culprit first; steps count from the episode's first row


class Scan(Record):
    episodes: int
    alarm_rate: float
    false_alarm_rate: float  # what the monitor was calibrated to give on clean episodes
    intervals: dict[str, Interval | None]
    culprit_counts: list[int]  # for each agent, the episodes in which it was accused first
    findings: list[Finding]  # one for each episode with an alarm


@takes(ScanOptions)
def scan(options: ScanOptions) -> Scan:
    """Score every episode of a log, and name who turned in each one that raises an alarm."""
    with computing_on(options.device):
        detector, episodes = (
            load_monitor(options.monitor, device=options.device, score=options.score),
            read_log(options.log),
        )
        accused: list[list[Accusation]] = []
        with progress("Scanning", len(episodes)) as bar:
            for readings in replay_batches(detector, episodes):
                accused += accuse(readings, detector.threshold)
                bar.update(len(accused))
    rang = np.array([bool(found) for found in accused])
    culprits = [found[0].agent for found in accused if found]
    return Scan(
        episodes=len(episodes),
        alarm_rate=float(rang.mean()),
        false_alarm_rate=detector.false_alarm_rate,
        intervals={"alarm_rate": rate_interval(rang)},
        culprit_counts=[culprits.count(agent) for agent in range(len(detector.pairs))],
        findings=[
            Finding(episode=name, accusations=found)
            for name, found in zip(episodes.names.astype(str).tolist(), accused, strict=True)
            if found
        ],
    )
