"""Train a team's predictors and calibrate their alarm, by playing or from a log."""

from turncoat.api.options import FitMonitorOptions, takes
from turncoat.core.options import Source, TeamOptions
from turncoat.monitor.fitting import design_for, fit_from_log, fit_monitor_into, job_of
from turncoat.monitor.settings import MonitorSettings
from turncoat.monitor.storage import MonitorCard
from turncoat.store.output import output_folder
from turncoat.store.subject import open_subject
from turncoat.util.arguments import user_path
from turncoat.util.errors import InputError
from turncoat.util.runtime import computing_on


@takes(FitMonitorOptions)
def fit_monitor(options: FitMonitorOptions) -> MonitorCard:
    """Fit a monitor to a team, or to a `log` of its clean episodes, and store it in `out`.

    By default it watches every agent, or every agent that the given `predictors` cover.
    """
    settings, seed, device = MonitorSettings.within(options), options.seed, options.device
    if options.log is not None:
        if TeamOptions.within(options).given:
            raise InputError("`log` replaces the team and its environment: give one or the other.")
        with computing_on(device):
            return fit_from_log(user_path(options.log), options.out, settings, seed, device)
    if options.team is None:
        raise InputError("Name a team to watch, or a `log` of its clean episodes.")
    with open_subject(Source.within(options)) as subject:
        design = design_for(subject, settings)
        job = job_of(settings, design, settings.given_predictors(design, device), seed)
        with output_folder(options.out, "fit-monitor", subject.identity | job) as folder:
            return fit_monitor_into(subject, folder, settings, seed)
