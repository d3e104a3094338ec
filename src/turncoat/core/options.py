"""The groups of options that several commands and study files share. It imports nothing heavy."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, model_validator

from turncoat.util.options import REQUIRED, Options, option

MAX_BUDGET = 100_000
MAX_EPISODES = 10_000_000
MAX_MONITOR_EPISODES = 1_000_000
MAX_STEPS = 10**11
MAX_WINDOW = 1000
MAX_WORKERS = 1024
FEWEST_TRAINING_EPISODES = 10
DEFAULT_SCORE = "evidence"
STRENGTH_HELP = "The share of the box's width by which a hit may move a continuous action."
TEAM_HELP = "A folder of ours, zoo:NAME, someone's checkpoint file or folder, or module:factory."


def _joined_by(separator: str) -> BeforeValidator:
    def as_text(value: Any) -> str | None:
        if isinstance(value, Iterable) and not isinstance(value, str):
            return separator.join(map(str, value))
        return None if value is None else str(value)

    return BeforeValidator(as_text)


# Python may give these as a number or a sequence, such as [0, 6] for "0,6" and (0, 9) for "0-9".
ListText = Annotated[str | None, _joined_by(",")]
RangeText = Annotated[str | None, _joined_by("-")]
# One value, or a list. The command takes these by repeating the flag.
Several = Annotated[
    list[Any] | None,
    BeforeValidator(lambda one: one if one is None or isinstance(one, list | tuple) else [one]),
]


class OutOptions(Options):
    out: str | Path = option(
        REQUIRED, "A new folder, or that of the same run to resume.", metavar="DIR"
    )


class DeviceOptions(Options):
    device: str = option("cpu", "Where networks run: cpu or cuda.", panel="Running")


class RunOptions(DeviceOptions):
    seed: int = option(0, "The same seed gives the same results.", panel="Running")
    workers: int = option(1, "Cores to spread the playing over.", (1, MAX_WORKERS), panel="Running")


class ExecutorOptions(RunOptions):
    """For commands that are made of jobs."""

    workers: int | None = option(  # type: ignore[assignment]
        None, "Processes to use. Default: the cores, up to 8.", (1, MAX_WORKERS), panel="Running"
    )
    ray: str | None = option(None, "Run on this Ray cluster.", panel="Running", metavar="ADDRESS")


class OpponentOptions(Options):
    opponent: str | Path | None = option(
        None, "Tag's prey: EPyMARL's file, or own for turncoat's.", panel="Team", metavar="FILE"
    )


class TeamInEnv(Options):
    team: Any = option(REQUIRED, TEAM_HELP, positional=True, metavar="TEAM")
    env: Any = option(
        None, "Its environment, such as battle:3m. Ours know their own.", panel="Team"
    )


class TeamOptions(OpponentOptions, TeamInEnv):
    layout: str | None = option(
        None, "Settles how to read a checkpoint, if you are asked.", panel="Team"
    )


class Source(TeamOptions):
    """All that is needed to open a team in its environment, in this process or another."""

    device: str = "cpu"
    workers: int = 1


class ThreatOptions(Options):
    """None leaves a limit to the attack: to its default, or to what it was fitted with."""

    victims: ListText = option(
        None, "Agents such as 0,6, or any, or best:M. Default: 0.", panel="Threat"
    )
    budget: int | None = option(
        None, "The most hits in an episode, over all victims.", (0, MAX_BUDGET), panel="Threat"
    )
    start: RangeText = option(None, "The attack's first step: N, A-B or random.", panel="Threat")
    norm: str | None = option(None, "Of an observation's change: l1, l2 or linf.", panel="Threat")
    epsilon: float | None = option(None, "The bound on that norm.", (0, 10**6), panel="Threat")
    strength: float | None = option(
        None, STRENGTH_HELP + " Default: 1.", (0, 1), panel="Threat", metavar="SHARE"
    )
    access: ListText = option(
        None,
        "All that the attacker may see: observation,intended,scores,gradients,monitor,simulator.",
        panel="Threat",
    )
    last_action: str | None = option(
        None, "What a victim is told it did: executed or intended.", panel="Threat"
    )


class ResponseOptions(Options):
    respond: Any = option(
        None,
        "What the team does on an alarm: stop, fallback, veto or file.py:factory.",
        metavar="NAME",
    )


class MonitorOptions(Options):
    """An amount that is None is chosen from the size of the team and of its episodes."""

    watch: ListText = option(None, "Agents such as 0 or 0,2, or all (the default).")
    score: Any = option(
        DEFAULT_SCORE, "See `turncoat list scores`, or give file.py:factory.", metavar="NAME"
    )
    window: int | None = option(None, "The steps that the score looks back over.", (1, MAX_WINDOW))
    false_alarm_rate: float = option(0.05, "Per clean episode.")
    pooled: bool = option(False, "Let observers share their forecasts.")
    in_sight_only: bool = option(False, "Score only teammates in sight.")
    episodes: int | None = option(
        None, "To train the predictors on.", (FEWEST_TRAINING_EPISODES, MAX_MONITOR_EPISODES)
    )
    calibration_episodes: int | None = option(
        None, "To set the threshold on.", (1, MAX_MONITOR_EPISODES)
    )
    updates: int | None = option(None, "The most updates of each predictor.", (1, 10**7))


class LearningOptions(Options):
    steps: int | None = option(None, "Environment steps to learn from.", (1, MAX_STEPS))
    settings: Mapping[str, Any] | None = option(
        None, "Change a learner setting.", flag="--set", metavar="NAME=VALUE"
    )


class GoalOptions(Options):
    until_win_rate: float | None = option(None, "Stop on reaching this, 0 to 1.", (0, 1))
    until_return: float | None = option(None, "Stop on reaching this mean.", (-(10**12), 10**12))

    @model_validator(mode="after")
    def _has_one_goal(self) -> Self:
        return self.require_at_most_one("until_win_rate", "until_return")


class TrainOptions(RunOptions, OpponentOptions, GoalOptions, LearningOptions, OutOptions):
    env: Any = option(
        REQUIRED, "Such as battle:3m; see `turncoat list envs`.", positional=True, metavar="ENV"
    )
    algo: str | None = option(
        None, "qmix, vdn, iql, qtran, maa2c, mappo or qmix-pymarl. Default: qmix; in a Box, mappo."
    )
    tensorboard: bool = option(False, "Log the curve there too.")
