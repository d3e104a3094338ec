"""Train a team's predictors and calibrate their alarm, by playing or from a log."""

from collections.abc import Sequence
from pathlib import Path

from turncoat.monitor.fitting import design_for, fit_from_log, fit_monitor_into, job_of
from turncoat.monitor.scores import DEFAULT_SCORE, score_name
from turncoat.monitor.settings import MonitorSettings
from turncoat.monitor.storage import MonitorCard
from turncoat.store.output import output_folder
from turncoat.store.subject import EnvLike, Source, TeamLike, open_subject
from turncoat.util.arguments import checks_arguments, user_path
from turncoat.util.errors import InputError
from turncoat.util.runtime import computing_on


@checks_arguments
def fit_monitor(
    team: TeamLike | None = None,
    *,
    out: str | Path,
    env: EnvLike | None = None,
    opponent: str | Path | None = None,
    layout: str | None = None,
    log: str | Path | None = None,
    watch: str | int | Sequence[int] | None = None,
    score: str = DEFAULT_SCORE,
    window: int | None = None,
    false_alarm_rate: float = 0.05,
    pooled: bool = False,
    in_sight_only: bool = False,
    predictors: str | Path | None = None,
    episodes: int | None = None,
    calibration_episodes: int | None = None,
    updates: int | None = None,
    seed: int = 0,
    device: str = "cpu",
    workers: int = 1,
) -> MonitorCard:
    """Fit a monitor to a team, or to a `log` of its clean episodes, and store it in `out`.

    By default it watches every agent, or every agent that the given `predictors` cover.
    """
    settings = MonitorSettings(
        watch=watch,
        score=score_name(score),
        window=window,
        false_alarm_rate=false_alarm_rate,
        pooled=pooled,
        in_sight_only=in_sight_only,
        predictors=predictors,
        episodes=episodes,
        calibration_episodes=calibration_episodes,
        updates=updates,
    )
    if log is not None:
        if any(given is not None for given in (team, env, opponent, layout)):
            raise InputError("`log` replaces the team and its environment: give one or the other.")
        with computing_on(device):
            return fit_from_log(user_path(log), out, settings, seed, device)
    if team is None:
        raise InputError("Name a team to watch, or a `log` of its clean episodes.")
    with open_subject(Source(team, env, opponent, layout, device, workers)) as subject:
        design = design_for(subject, settings)
        job = job_of(settings, design, settings.given_predictors(design, device), seed)
        with output_folder(out, "fit-monitor", subject.identity | job) as folder:
            return fit_monitor_into(subject, folder, settings, seed)
