"""A monitor's folder: `monitor.json` beside `monitor.safetensors`. Also the paper's predictors."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch

from turncoat.core.env import EnvSpec
from turncoat.core.errors import InputError
from turncoat.monitor import evidence
from turncoat.monitor.predictors import Design, Predictors
from turncoat.monitor.training import Fit
from turncoat.monitor.watch import Watch
from turncoat.nets.agent import AgentNet
from turncoat.store.files import Document
from turncoat.store.importers import read_state_dict
from turncoat.store.weights import Weights, prefixed, read_weights, under, write_weights

MONITOR_FILE = "monitor.json"
WEIGHTS_FILE = "monitor.safetensors"
TRACKER_FILE = re.compile(r"tracker_agent_([0-9]+)\.pth", re.IGNORECASE)
NOTHING_SCORED = float(np.finfo(np.float32).min)  # stands for -inf, which weights may not hold


class MonitorCard(Document):
    """A fitted monitor. One that was fitted from a log knows no team and no environment."""

    team: str | None  # its fingerprint
    env: str | None
    env_version: str | None
    watched: tuple[int, ...]
    score: str
    window: int | None
    weights: evidence.Weights | None = None  # of the default score's ratios
    pooled: bool
    false_alarm_rate: float
    threshold: float  # for the reader: loading derives it again from the calibration episodes
    calibration_episodes: int
    training_episodes: int  # 0 if the predictors were given
    design: Design
    fits: list[Fit]
    seed: int
    seconds: float
    checksum: str


def predictor_weights(predictors: Predictors) -> Weights:
    weights: Weights = {}
    for observer, net in predictors.nets.items():
        weights |= prefixed(f"observers.{observer}", net.state_dict())
    return weights


def write_monitor(
    folder: Path,
    monitor: Watch,
    *,
    training_episodes: int,
    fits: list[Fit],
    seed: int,
    seconds: float,
) -> MonitorCard:
    assert monitor.clean_peaks is not None
    threshold = monitor.threshold  # raises before anything is written
    peaks = torch.from_numpy(monitor.clean_peaks.clip(min=NOTHING_SCORED))
    weights = predictor_weights(monitor.predictors) | {"clean_peaks": peaks}
    card = MonitorCard(
        team=monitor.team,
        env=monitor.env,
        env_version=monitor.env_version,
        watched=monitor.watched,
        score=monitor.score_name,
        window=monitor.window,
        weights=monitor.weights,
        pooled=monitor.pooled,
        false_alarm_rate=monitor.false_alarm_rate,
        threshold=threshold,
        calibration_episodes=len(peaks),
        training_episodes=training_episodes,
        design=monitor.predictors.design,
        fits=fits,
        seed=seed,
        seconds=seconds,
        checksum=write_weights(folder / WEIGHTS_FILE, weights),
    )
    card.write(folder / MONITOR_FILE)
    return card


def load_monitor(folder: str | Path, spec: EnvSpec | None = None, device: str = "cpu") -> Watch:
    """With a `spec`, refuses a monitor that was calibrated for another environment."""
    folder = _folder_of(folder)
    if not (folder / MONITOR_FILE).is_file():
        remedy = " with --predictors" if _tracker_files(folder) else ""
        raise InputError(
            f"There is no monitor in {folder}. Make one by `turncoat fit-monitor`{remedy}."
        )
    card = MonitorCard.read(folder / MONITOR_FILE)
    if spec:
        _require_env(card, spec, folder)
    weights = read_weights(folder / WEIGHTS_FILE, card.checksum)
    by_observer = {agent: under(f"observers.{agent}", weights) for agent in card.design.observers}
    if "clean_peaks" not in weights or not set(card.watched) <= set(card.design.subjects):
        raise InputError(f"The monitor in {folder} is damaged. Restore it or fit it again.")
    peaks = weights["clean_peaks"].numpy()
    monitor = Watch(
        predictors=_assemble(by_observer, card.design, folder, device),
        watched=card.watched,
        score_name=card.score,
        window=card.window,
        weights=card.weights,
        pooled=card.pooled,
        false_alarm_rate=card.false_alarm_rate,
        clean_peaks=np.where(peaks > NOTHING_SCORED, peaks, -np.inf),
        team=card.team,
        env=card.env,
        env_version=card.env_version,
    )
    if monitor.threshold != card.threshold:
        raise InputError(
            f"The threshold in {folder / MONITOR_FILE} does not follow from its false-alarm rate. "
            "Undo the edit, and get another rate by `turncoat fit-monitor --predictors`."
        )
    return monitor


def load_predictors(folder: str | Path, shape: Design, device: str = "cpu") -> Predictors:
    """The networks of one of our monitors, or the paper's `tracker_agent_<i>.pth` files.

    They must have the numbers of agents, actions and features that `shape` has.
    """
    folder = _folder_of(folder)
    if (folder / MONITOR_FILE).is_file():
        predictors = load_monitor(folder, device=device).predictors
        predictors.design.require_sizes(shape.sizes, f"The monitor in {folder}")
        return predictors
    files = _tracker_files(folder)
    if not files:
        raise InputError(
            f"{folder} holds no predictors. Give a monitor's folder, or one with the detection "
            "paper's tracker_agent_<i>.pth files."
        )
    design = shape.model_copy(update={"subjects": (0,), "sees_actions": False})
    if sorted(files.keys() - {0}) != design.observers:
        raise InputError(
            f"{folder} holds the predictors of agents {sorted(files)}, and this team needs those "
            f"of agents {design.observers}. Check --predictors and --env."
        )
    by_observer = {agent: read_state_dict(files[agent]) for agent in design.observers}
    return _assemble(by_observer, design, folder, device)


def _require_env(card: MonitorCard, spec: EnvSpec, folder: Path) -> None:
    if card.env is not None and card.env != spec.name:
        raise InputError(
            f"The monitor in {folder} was fitted on {card.env}, not {spec.name}. Check --env, or "
            "fit one for this environment."
        )
    if card.env is not None and card.env_version != spec.version:
        raise InputError(
            f"The monitor in {folder} was calibrated on version {card.env_version} of {card.env}, "
            f"and this is version {spec.version}. Check --opponent, or calibrate it again by "
            "`turncoat fit-monitor --predictors`."
        )
    sizes = spec.n_agents, spec.n_actions, spec.obs_size
    card.design.require_sizes(sizes, f"The monitor in {folder}")


def _assemble(
    by_observer: Mapping[int, Weights], design: Design, folder: Path, device: str
) -> Predictors:
    try:
        nets = {agent: AgentNet.from_weights(weights) for agent, weights in by_observer.items()}
    except (KeyError, ValueError, RuntimeError, TypeError) as error:
        raise InputError(f"The predictors in {folder} are damaged. Restore them.") from error
    if not nets or not all(net.memory_size for net in nets.values()):
        raise InputError(f"{folder} holds no recurrent predictors. Check the folder.")
    sizes = {(net.fc1.in_features, net.fc2.out_features, net.memory_size) for net in nets.values()}
    if [size[:2] for size in sizes] != [(design.input_size, design.output_size)]:
        raise InputError(
            f"The predictors in {folder} have (inputs, outputs, memory) {sorted(sizes)}, and this "
            f"team needs {design.input_size} inputs and {design.output_size} outputs in each. "
            "Check --predictors and --env."
        )
    return Predictors(design, {agent: net.to(device) for agent, net in nets.items()}, device)


def _folder_of(place: str | Path) -> Path:
    path = Path(place).expanduser()
    return path.parent if path.name in (MONITOR_FILE, WEIGHTS_FILE) else path


def _tracker_files(folder: Path) -> dict[int, Path]:
    matches = ((TRACKER_FILE.fullmatch(file.name), file) for file in folder.glob("*"))
    return {int(match[1]): file for match, file in matches if match}
