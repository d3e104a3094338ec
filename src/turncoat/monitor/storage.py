"""A monitor's folder: `monitor.json` beside `monitor.safetensors`. Also the paper's predictors."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from pydantic import model_validator

from turncoat.core.env import EnvSpec
from turncoat.monitor.density_detector import detector_type
from turncoat.monitor.detector import Detector
from turncoat.monitor.evidence import RatioWeights
from turncoat.monitor.predictors import PredictorDesign, Predictors, Sizes
from turncoat.monitor.scores import is_users, make_score, score_name, users_score
from turncoat.monitor.training import Fit
from turncoat.monitor.user_score import UserScore, is_same_suspicion
from turncoat.nets.agent import AgentNet
from turncoat.store.importers import read_state_dict
from turncoat.store.weights import Weights, prefixed, read_weights, under, write_weights
from turncoat.util.arguments import user_path
from turncoat.util.errors import InputError
from turncoat.util.files import Document, damaged
from turncoat.util.progress import tell

MONITOR_FILE = "monitor.json"
WEIGHTS_FILE = "monitor.safetensors"
TRACKER_FILE = re.compile(r"tracker_agent_([0-9]+)\.pth", re.IGNORECASE)
NOTHING_SCORED = float(np.finfo(np.float32).min)  # stands for -inf, which weights may not hold


class MonitorCard(Document):
    """A fitted monitor. One that was fitted from a log knows no team and no environment."""

    FORMAT_VERSION = 3

    team: str | None  # its fingerprint
    env: str | None
    env_version: str | None
    watched: tuple[int, ...]
    score: str
    code: str | None = None  # where a user's own score came from; it is never run from here
    window: int | None
    weights: RatioWeights | None = None  # of the default score's ratios
    pooled: bool
    false_alarm_rate: float
    threshold: float  # for the reader: loading derives it again from the calibration episodes
    calibration_episodes: int
    training_episodes: int  # 0 if the predictors were given
    design: PredictorDesign
    fits: list[Fit]
    seed: int
    seconds: float
    checksum: str

    @model_validator(mode="after")
    def _check(self) -> Self:
        subjects, agents = self.design.subjects, range(self.design.n_agents)
        # Each observer has a network in a file of at most 1 GiB, so there cannot be millions.
        if not 2 <= self.design.n_agents <= 10**6 or min(self.design.sizes[:3]) < 1:
            raise ValueError("the design's sizes are out of range")
        if (box := self.design.box) and (
            box.low.shape != self.design.sizes[:2] or self.pooled or self.code
        ):
            raise ValueError("the design's bounds do not fit the rest")
        if list(subjects) != sorted(set(subjects)) or not all(one in agents for one in subjects):
            raise ValueError("the design's subjects are not agents in order")
        if not self.watched or not set(self.watched) <= set(subjects):
            raise ValueError("the watched agents are not among the design's subjects")
        if not all(0 < weight <= 1 for weight in self.weights or ()):
            raise ValueError("the score's weights are out of range")
        if not 0 < self.false_alarm_rate < 1:
            raise ValueError("the false-alarm rate is out of range")
        if self.code is None:
            make_score(self.score, self.window)
        return self


def predictor_weights(predictors: Predictors) -> Weights:
    weights: Weights = {}
    for observer, net in predictors.nets.items():
        weights |= prefixed(f"observers.{observer}", net.state_dict())
    return weights


def write_monitor(
    folder: Path,
    monitor: Detector,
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
    if own := monitor.own_score:
        n_actions = monitor.predictors.design.n_actions
        weights["score_sample"] = torch.from_numpy(own.sample_suspicion(n_actions))
    card = MonitorCard(
        team=monitor.team,
        env=monitor.env,
        env_version=monitor.env_version,
        watched=monitor.watched,
        score=monitor.score_name,
        code=own.code if own else None,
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


def load_monitor(
    folder: str | Path, spec: EnvSpec | None = None, device: str = "cpu", score: Any = None
) -> Detector:
    """With a `spec`, refuses a monitor that was calibrated for another environment.

    A monitor with a user's own score opens only if `score` names that again.
    """
    folder = folder_of(folder)
    if not (folder / MONITOR_FILE).is_file():
        remedy = " with `predictors`" if _tracker_files(folder) else ""
        raise InputError(
            f"There is no monitor in {folder}. Make one by `turncoat fit-monitor`{remedy}."
        )
    card = MonitorCard.read(folder / MONITOR_FILE)
    if spec:
        _require_env(card, spec, folder)
    weights = read_weights(folder / WEIGHTS_FILE, card.checksum)
    peaks = weights.get("clean_peaks", torch.empty(0)).float().numpy()
    if peaks.shape != (card.calibration_episodes,):
        raise damaged(folder, "its calibration episodes do not match its card")
    monitor = detector_type(card.design)(
        predictors=_stored_predictors(card, weights, folder, device),
        watched=card.watched,
        score_name=card.score,
        own_score=_confirmed_score(card, weights, folder, score),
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
            f"Undo the edit, and get another rate by fit-monitor with `predictors={folder}`."
        )
    return monitor


def load_predictors(folder: str | Path, shape: PredictorDesign, device: str = "cpu") -> Predictors:
    """The networks of one of our monitors, or the paper's `tracker_agent_<i>.pth` files.

    They must have the numbers of agents, actions and features that `shape` has.
    """
    folder = folder_of(folder)
    if (folder / MONITOR_FILE).is_file():
        card = MonitorCard.read(folder / MONITOR_FILE)
        card.design.require_sizes(shape.sizes, f"The monitor in {folder}")
        weights = read_weights(folder / WEIGHTS_FILE, card.checksum)
        return _stored_predictors(card, weights, folder, device)
    files = _tracker_files(folder)
    if not files or shape.bounds:
        raise InputError(
            f"{folder} holds no predictors for this team. Give a monitor's folder, or one with "
            "the detection paper's tracker_agent_<i>.pth files."
        )
    design = shape.model_copy(update={"subjects": (0,), "sees_actions": False})
    if sorted(files.keys() - {0}) != design.observers:
        raise InputError(
            f"{folder} holds the predictors of agents {sorted(files)}, and this team needs those "
            f"of agents {design.observers}. Check `predictors` and `env`."
        )
    by_observer = {agent: read_state_dict(files[agent]) for agent in design.observers}
    return _assemble(by_observer, design, folder, device)


def _confirmed_score(
    card: MonitorCard, weights: Weights, folder: Path, score: Any
) -> UserScore | None:
    if score is None and card.code is not None:
        raise InputError(
            f"The score of the monitor in {folder} is {card.code}, and opening it runs that code, "
            "which a stored file may not ask for. If you trust it, give it again with `score`."
        )
    if score is None or (not is_users(score) and score_name(score) == card.score and not card.code):
        return None
    if card.code is not None and is_users(score):
        own, stored = users_score(score, card.window), weights.get("score_sample", torch.empty(0))
        if is_same_suspicion(own.sample_suspicion(card.design.n_actions), stored.float().numpy()):
            return own
    raise InputError(
        f"The monitor in {folder} was calibrated for the score {card.code or card.score} as it "
        "then was, and `score` gives other suspicions. Calibrate one for this score by fit-monitor "
        f"with `predictors={folder}`."
    )


def _stored_predictors(
    card: MonitorCard, weights: Weights, folder: Path, device: str
) -> Predictors:
    by_observer = {agent: under(f"observers.{agent}", weights) for agent in card.design.observers}
    return _assemble(by_observer, card.design, folder, device)


def _require_env(card: MonitorCard, spec: EnvSpec, folder: Path) -> None:
    if card.env is not None and card.env != spec.name:
        raise InputError(
            f"The monitor in {folder} was fitted on {card.env}, not {spec.name}. Check `env`, or "
            "fit one for this environment."
        )
    if card.env_version is not None and card.env_version != spec.version:
        versions = (
            f"monitor in {folder} was calibrated on version {card.env_version} of {card.env}, "
            f"and this is version {spec.version}."
        )
        remedy = f"calibrate it again by fit-monitor with `predictors={folder}`."
        # What follows a plus sign stands for a user's map.
        is_same_map = card.env_version.partition("+")[2] == spec.version.partition("+")[2]
        if not (spec.family == "battle" and is_same_map):
            raise InputError(f"The {versions} Check `opponent`, or {remedy}")
        tell(
            f"Note: the {versions} The simulator has changed, so its false alarms may too: {remedy}"
        )
    sizes = Sizes.of(spec.n_agents, spec.action_space, spec.obs_size)
    card.design.require_sizes(sizes, f"The monitor in {folder}")


def _assemble(
    by_observer: Mapping[int, Weights], design: PredictorDesign, folder: Path, device: str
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
            "Check `predictors` and `env`."
        )
    return Predictors(design, {agent: net.to(device) for agent, net in nets.items()}, device)


def folder_of(place: str | Path) -> Path:
    path = user_path(place)
    return path.parent if path.name in (MONITOR_FILE, WEIGHTS_FILE) else path


def _tracker_files(folder: Path) -> dict[int, Path]:
    matches = ((TRACKER_FILE.fullmatch(file.name), file) for file in folder.glob("*"))
    return {int(match[1]): file for match, file in matches if match}
