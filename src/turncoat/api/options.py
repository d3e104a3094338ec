"""The options of each command, made of the shared groups. It imports nothing heavy."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from turncoat.attacks.options import AttackConfig
from turncoat.audits.options import AuditOptions, SuiteOptions
from turncoat.core import options as shared
from turncoat.core.options import MAX_BUDGET, MAX_EPISODES, TEAM_HELP
from turncoat.core.options import TrainOptions as TrainOptions
from turncoat.util.options import REQUIRED, Options, display_of, option

MONITOR_HELP = "A folder that fit-monitor wrote."

Model = TypeVar("Model", bound=Options)
Result = TypeVar("Result")


class OwnScore(Options):
    score: Any = option(None, "Your own score again, if the monitor has one.", metavar="FACTORY")


class AttackedTeam(
    shared.RunOptions, shared.ResponseOptions, OwnScore, AttackConfig, shared.TeamOptions
):
    monitor: str | Path | None = option(None, MONITOR_HELP, metavar="DIR")


class EvaluateOptions(AttackedTeam):
    episodes: int | None = option(
        None, "Default: 1,000; fewer in a slow foreign env.", (1, MAX_EPISODES)
    )


class FitAttackOptions(AttackedTeam, shared.OutOptions):
    attack: Any = option(
        REQUIRED, "See `turncoat list attacks`, or give file.py:factory.", metavar="NAME"
    )


class FitMonitorOptions(
    shared.RunOptions, shared.TeamOptions, shared.MonitorOptions, shared.OutOptions
):
    team: Any = option(None, TEAM_HELP, positional=True, metavar="TEAM")
    log: str | Path | None = option(
        None, "Clean logged episodes, instead of a TEAM.", metavar="FILE"
    )
    predictors: str | Path | None = option(None, "Reuse these, the paper's or ours.", metavar="DIR")


class ScanOptions(shared.DeviceOptions, OwnScore):
    log: str | Path = option(REQUIRED, "Logged episodes.", positional=True, metavar="LOG")
    monitor: str | Path = option(REQUIRED, MONITOR_HELP, metavar="DIR")


class HardenOptions(SuiteOptions, shared.LearningOptions):
    algo: str = option("mappo", "mappo; or qmix, vdn or iql to keep a team's Q-values.")
    budget: int = option(12, "The most hits an episode to train against.", (1, MAX_BUDGET))


class StudyOptions(shared.ExecutorOptions, shared.OutOptions):
    file: str | Path = option(REQUIRED, "A study's TOML file.", positional=True, metavar="FILE")
    dry_run: bool = option(False, "List the jobs, and run none.")


class CompareOptions(shared.OutOptions):
    first: str | Path = option(REQUIRED, "An audit's folder.", positional=True)
    second: str | Path = option(REQUIRED, "Another's.", positional=True)


class ExportOptions(shared.OutOptions, shared.TeamInEnv):
    pass


class ListOptions(Options):
    kind: str | None = option(None, "envs, teams, attacks, scores or responses.", positional=True)


COMMAND_OPTIONS: dict[str, type[Options]] = {
    "audit": AuditOptions,
    "evaluate": EvaluateOptions,
    "train": TrainOptions,
    "fit_attack": FitAttackOptions,
    "fit_monitor": FitMonitorOptions,
    "scan": ScanOptions,
    "harden": HardenOptions,
    "study": StudyOptions,
    "compare": CompareOptions,
    "export": ExportOptions,
    "list": ListOptions,
}


def signature_of(model: type[Options]) -> inspect.Signature:
    kinds = inspect.Parameter.KEYWORD_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [
        inspect.Parameter(
            name,
            kinds[display_of(field).positional],
            default=inspect.Parameter.empty if field.is_required() else field.default,
            annotation=field.annotation,
        )
        for name, field in model.model_fields.items()
    ]
    return inspect.Signature(sorted(parameters, key=lambda parameter: parameter.kind))


def takes(model: type[Model]) -> Callable[[Callable[[Model], Result]], Callable[..., Result]]:
    """Makes a function of one model into a function of that model's fields."""

    def decorate(function: Callable[[Model], Result]) -> Callable[..., Result]:
        signature = signature_of(model)

        @functools.wraps(function)
        def spread(*positional: Any, **named: Any) -> Result:
            return function(model(**signature.bind_partial(*positional).arguments, **named))

        spread.__signature__ = signature  # type: ignore[attr-defined]
        return spread

    return decorate
