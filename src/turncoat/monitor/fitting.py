"""Trains a team's predictors and calibrates their alarm, by playing or from a log."""

import math
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from turncoat.core.arrays import Floats, Ints
from turncoat.core.episodes import Episodes
from turncoat.core.monitor import rings
from turncoat.core.options import FEWEST_TRAINING_EPISODES
from turncoat.core.seeds import episode_seeds
from turncoat.monitor.calibration import require_support
from turncoat.monitor.detector import Detector
from turncoat.monitor.logs import Log, read_log
from turncoat.monitor.noise import noise_for
from turncoat.monitor.predictors import PredictorDesign, Predictors, Sizes
from turncoat.monitor.replay import balanced, replay_batches
from turncoat.monitor.settings import MonitorSettings
from turncoat.monitor.storage import MONITOR_FILE, MonitorCard, predictor_weights, write_monitor
from turncoat.monitor.training import Fit, train_predictors
from turncoat.monitor.workload import Workload
from turncoat.rollout import play_batches, typical_length
from turncoat.store.identity import identify
from turncoat.store.output import output_folder
from turncoat.store.subject import Subject
from turncoat.store.weights import checksum, serialise
from turncoat.util.errors import InputError
from turncoat.util.files import read_bytes
from turncoat.util.progress import progress

PILOT_EPISODES = 16
NOISY_PURPOSE = "monitor drills"  # of the episodes with noise injection; their seeds depend on it
BALANCING_EPISODES = 400  # at most, and a fifth as many as calibrate
IMPLAUSIBLE = 0.001  # the chance that a sound threshold gives so many false alarms, or so few


def fit_monitor_into(
    subject: Subject, folder: Path, settings: MonitorSettings, seed: int
) -> MonitorCard:
    """The caller has claimed the folder for this job, so a monitor already in it is kept.

    Raises `UnsupportedError`, before any long work, if the team or its episodes are too large.
    """
    if (folder / MONITOR_FILE).is_file():
        return MonitorCard.read(folder / MONITOR_FILE)
    started, device = time.perf_counter(), subject.source.device
    design = design_for(subject, settings)
    predictors = settings.given_predictors(design, device)
    workload = _workload(subject, design, settings, seed)
    workload.require_feasible(trains=predictors is None)
    trained_on, fits = 0, list[Fit]()
    if predictors is None:
        trained_on = workload.training_episodes
        log = _training_log(subject, trained_on, workload.length, seed)
        predictors, fits = train_predictors(log, design, workload.updates, seed, device)
        del log
    monitor = settings.uncalibrated(design, predictors)
    monitor = _calibrated(monitor, subject, workload.calibration_episodes, seed)
    folder.mkdir(parents=True, exist_ok=True)
    seconds = time.perf_counter() - started
    return write_monitor(
        folder, monitor, training_episodes=trained_on, fits=fits, seed=seed, seconds=seconds
    )


def calibrated_for(monitor: Detector, subject: Subject) -> Detector:
    """The monitor itself if its threshold holds for this team, or else one calibrated afresh.

    A monitor from a log does not know its team, so clean episodes put its threshold to the test.
    They do so too for one from another version of the simulator.
    """
    is_its_team = monitor.team is not None and subject.recognises(monitor.team)
    if is_its_team and monitor.env_version == subject.spec.version:
        return monitor
    assert monitor.clean_peaks is not None
    settings = MonitorSettings(false_alarm_rate=monitor.false_alarm_rate)
    workload = _workload(subject, monitor.predictors.design, settings, 0)
    workload.require_feasible(trains=False)
    count, uncalibrated = workload.calibration_episodes, replace(monitor, clean_peaks=None)
    if monitor.team is None or is_its_team:
        peaks = _clean_peaks(uncalibrated, subject, "monitor check", count, 0)
        if _is_plausible(monitor.clean_peaks, peaks, monitor.threshold):
            return monitor
    else:
        count = min(count, len(monitor.clean_peaks))
    return _calibrated(replace(uncalibrated, weights=None), subject, count, 0)


def _is_plausible(
    calibration: Annotated[Floats, "episode"], fresh: Annotated[Floats, "fresh"], threshold: float
) -> bool:
    """Whether both sets of peaks could ring equally often, by Fisher's exact test."""
    from scipy.stats import fisher_exact  # slow to import, and seldom needed

    counts = [np.bincount(rings(peaks, threshold), minlength=2) for peaks in (calibration, fresh)]
    return bool(fisher_exact(counts).pvalue > IMPLAUSIBLE)


def _workload(
    subject: Subject, design: PredictorDesign, settings: MonitorSettings, seed: int
) -> Workload:
    with progress("Measuring the episodes' length", PILOT_EPISODES):
        seeds = episode_seeds(seed, "monitor pilot", PILOT_EPISODES)
        length = typical_length(subject.env, subject.team, seeds)
    return Workload(settings, design, length, subject.env.is_fast)


def _calibrated(monitor: Detector, subject: Subject, count: int, seed: int) -> Detector:
    spare = _play(subject, "monitor balancing", _balancing(count), seed, record=["observations"])
    monitor = balanced(monitor, map(Log.of, spare))
    return replace(
        monitor,
        clean_peaks=_clean_peaks(monitor, subject, "monitor calibration", count, seed),
        team=subject.fingerprint,
        env=subject.spec.name,
        env_version=subject.spec.version,
    )


def _balancing(calibration_episodes: int) -> int:
    return min(math.ceil(calibration_episodes / 5), BALANCING_EPISODES)


def design_for(subject: Subject, settings: MonitorSettings) -> PredictorDesign:
    spec = subject.spec
    if settings.in_sight_only:
        subject.env.reset(episode_seeds(0, "probe", 1))
        if subject.env.visible() is None:
            raise InputError(f"{spec.name} does not say who is in sight: drop `in_sight_only`.")
    return settings.design(*Sizes.of(spec.n_agents, spec.action_space, spec.obs_size))


def job_of(
    settings: MonitorSettings, design: PredictorDesign, given: Predictors | None, seed: int
) -> dict[str, Any]:
    own = settings.own_score()
    return dict(settings) | {
        "score": [own.name, identify(own.inner)] if own else settings.score,
        "watch": settings.uncalibrated(design, given).watched if given else design.subjects,
        "predictors": checksum(serialise(predictor_weights(given))) if given else None,
        "seed": seed,
    }


def _play(
    subject: Subject, purpose: str, count: int, seed: int, **options: Any
) -> Iterator[Episodes]:
    seeds = episode_seeds(seed, purpose, count)
    label = "monitor training, with noise" if purpose == NOISY_PURPOSE else purpose
    with progress(f"Playing episodes for {label}", count) as bar:
        for batch in play_batches(subject.env, subject.team, seeds, **options):
            bar.advance(len(batch))
            yield batch


def _clean_peaks(
    monitor: Detector, subject: Subject, purpose: str, count: int, seed: int
) -> Annotated[Floats, "episode"]:
    batches = _play(subject, purpose, count, seed, monitor=monitor)
    return np.concatenate([batch.heard.level.max(axis=1) for batch in batches])


def _training_log(subject: Subject, count: int, length: float, seed: int) -> Log:
    """Half of the episodes have a few random actions, labelled with those that were intended.

    So the predictors learn how loyal agents carry on after a teammate has strayed.
    """
    noise = noise_for(subject.spec, length)
    halves = (
        _play(subject, "monitor training", count - count // 2, seed, record=["observations"]),
        _play(subject, NOISY_PURPOSE, count // 2, seed, record=["observations"], attack=noise),
    )
    return Log.join([Log.of(batch) for half in halves for batch in half])


def fit_from_log(
    path: Path, out: str | Path, settings: MonitorSettings, seed: int, device: str
) -> MonitorCard:
    started = time.perf_counter()
    if settings.episodes or settings.calibration_episodes:
        raise InputError("A log is used whole: drop `episodes` and `calibration_episodes`.")
    log = read_log(path)
    log.require_sight(settings.in_sight_only)
    design = settings.design(*log.sizes)
    predictors = settings.given_predictors(design, device)
    training, calibration = _halves(len(log))
    require_support(settings.false_alarm_rate, len(calibration))
    balancing = training[::5][:BALANCING_EPISODES]
    training = np.setdiff1d(training, balancing)
    if predictors is None and len(training) < FEWEST_TRAINING_EPISODES:
        raise InputError(
            f"{path} is too short: log {3 * FEWEST_TRAINING_EPISODES} episodes or more."
        )
    job = job_of(settings, design, predictors, seed) | {"log": checksum(read_bytes(path))}
    with output_folder(out, "fit-monitor", job) as folder:
        if (folder / MONITOR_FILE).is_file():
            return MonitorCard.read(folder / MONITOR_FILE)
        trained_on, fits = 0, list[Fit]()
        if predictors is None:
            trained_on = len(training)
            updates = Workload(settings, design, log.lengths.mean()).updates
            predictors, fits = train_predictors(log.take(training), design, updates, seed, device)
        monitor = balanced(settings.uncalibrated(design, predictors), [log.take(balancing)])
        readings = replay_batches(monitor, log.take(calibration))
        clean_peaks = np.concatenate([reading.level.max(axis=1) for reading in readings])
        monitor = replace(monitor, clean_peaks=clean_peaks)
        seconds = time.perf_counter() - started
        return write_monitor(
            folder, monitor, training_episodes=trained_on, fits=fits, seed=seed, seconds=seconds
        )


def _halves(count: int) -> tuple[Annotated[Ints, "training"], Annotated[Ints, "calibration"]]:
    """A coin splits each two neighbours, the same coin whatever the seed or the log's length.

    So predictors that are reused on their own log never calibrate on an episode they learned.
    """
    coins = (episode_seeds(0, "log split", count // 2) & np.uint64(1)).astype(np.int64)
    calibration = 2 * np.arange(count // 2) + coins
    return np.delete(np.arange(count), calibration), calibration
