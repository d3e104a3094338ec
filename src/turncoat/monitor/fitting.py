"""Trains a team's predictors and calibrates their alarm, by playing or from a log."""

import math
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from turncoat.attacks import rules
from turncoat.core.arrays import Floats, Ints
from turncoat.core.episodes import Episodes
from turncoat.core.options import FEWEST_TRAINING_EPISODES
from turncoat.core.seeds import episode_seeds
from turncoat.monitor.calibration import require_support
from turncoat.monitor.logs import Log, read_log
from turncoat.monitor.predictors import PredictorDesign, Predictors
from turncoat.monitor.replay import balanced, peaks, replay_batches
from turncoat.monitor.settings import TRAINING_NUMBERS, MonitorSettings
from turncoat.monitor.storage import MONITOR_FILE, MonitorCard, predictor_weights, write_monitor
from turncoat.monitor.training import Fit, train_predictors
from turncoat.rollout import play_batches
from turncoat.store.output import output_folder
from turncoat.store.subject import Subject
from turncoat.store.weights import checksum, serialise
from turncoat.util.errors import InputError
from turncoat.util.files import read_bytes
from turncoat.util.progress import progress

PILOT_EPISODES = 16


SLIPS_PER_EPISODE = 2


BALANCING_EPISODES = 400  # at most, and a fifth as many as calibrate


def fit_monitor_into(
    subject: Subject, folder: Path, settings: MonitorSettings, seed: int
) -> MonitorCard:
    """The caller has claimed the folder for this job, so a monitor already in it is kept."""
    if (folder / MONITOR_FILE).is_file():
        return MonitorCard.read(folder / MONITOR_FILE)
    started, device = time.perf_counter(), subject.source.device
    design = design_for(subject, settings)
    predictors = settings.given_predictors(design, device)
    pilot = _play(subject, "monitor pilot", PILOT_EPISODES, seed)
    length = sum(int(batch.lengths.sum()) for batch in pilot) / PILOT_EPISODES
    is_fast = subject.env.is_fast
    trained_on, fits = 0, list[Fit]()
    if predictors is None:
        trained_on = settings.training_episodes_for(design, length, is_fast)
        predictors, fits = train_predictors(
            _training_log(subject, trained_on, length, seed),
            design,
            settings.updates_for(design, length),
            seed,
            device,
        )
    monitor = settings.uncalibrated(design, predictors)
    count = settings.calibration_episodes_for(design, length, is_fast)
    spare = _play(subject, "monitor balancing", _balancing(count), seed, record=["observations"])
    monitor = balanced(monitor, map(Log.of, spare))
    batches = _play(subject, "monitor calibration", count, seed, monitor=monitor)
    monitor = replace(
        monitor,
        clean_peaks=np.concatenate([_peaks(batch) for batch in batches]),
        team=subject.fingerprint,
        env=subject.spec.name,
        env_version=subject.spec.version,
    )
    folder.mkdir(parents=True, exist_ok=True)
    seconds = time.perf_counter() - started
    return write_monitor(
        folder, monitor, training_episodes=trained_on, fits=fits, seed=seed, seconds=seconds
    )


def _balancing(calibration_episodes: int) -> int:
    return min(math.ceil(calibration_episodes / 5), BALANCING_EPISODES)


def design_for(subject: Subject, settings: MonitorSettings) -> PredictorDesign:
    spec = subject.spec
    if settings.in_sight_only:
        subject.env.reset(episode_seeds(0, "probe", 1))
        if subject.env.visible() is None:
            raise InputError(f"{spec.name} does not say who is in sight: drop `in_sight_only`.")
    return settings.design(spec.n_agents, spec.n_actions, spec.obs_size)


def job_of(
    settings: MonitorSettings, design: PredictorDesign, given: Predictors | None, seed: int
) -> dict[str, Any]:
    return dict(settings) | {
        "watch": settings.uncalibrated(design, given).watched if given else design.subjects,
        "predictors": checksum(serialise(predictor_weights(given))) if given else None,
        "seed": seed,
    }


def _play(
    subject: Subject, purpose: str, count: int, seed: int, **options: Any
) -> Iterator[Episodes]:
    seeds, done = episode_seeds(seed, purpose, count), 0
    with progress(f"Playing episodes for {purpose}", count) as bar:
        for batch in play_batches(subject.env, subject.team, seeds, **options):
            bar.update(done := done + len(batch))
            yield batch


def _peaks(batch: Episodes) -> Annotated[Floats, "episode"]:
    assert batch.suspicion is not None
    return peaks(batch.suspicion)


def _training_log(subject: Subject, count: int, length: float, seed: int) -> Log:
    """Half of the episodes have a few random slips, labelled with the action that was intended.

    So the predictors learn how loyal agents carry on after a teammate has strayed.
    """
    spec = subject.spec
    if (most := int(10 * TRAINING_NUMBERS / (length * spec.n_agents * spec.obs_size))) < count:
        raise InputError(
            f"{count:,} episodes would take over 4 GB. Use `episodes={most}` or fewer."
        )
    slip = rules.Rule(rules.chance, rules.random_action, sees=("observation",))
    slips = rules.RuleAttack(slip, 1 - min(SLIPS_PER_EPISODE / length / spec.n_agents, 0.1))
    halves = (
        _play(subject, "monitor training", count - count // 2, seed, record=["observations"]),
        _play(subject, "monitor drills", count // 2, seed, record=["observations"], attack=slips),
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
            trained_on, updates = len(training), settings.updates_for(design, log.lengths.mean())
            predictors, fits = train_predictors(log.take(training), design, updates, seed, device)
        monitor = balanced(settings.uncalibrated(design, predictors), [log.take(balancing)])
        readings = replay_batches(monitor, log.take(calibration))
        clean_peaks = np.concatenate([peaks(reading.suspicion) for reading in readings])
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
