"""The kinds of job that audits and studies share."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from turncoat.analysis.evaluation import open_monitor
from turncoat.attacks.config import ResolvedAttack, resolve_attack
from turncoat.attacks.options import AttackConfig
from turncoat.core.monitor import Monitor
from turncoat.core.options import ThreatOptions, TrainOptions
from turncoat.jobs.context import JobContext
from turncoat.jobs.parcels import File
from turncoat.monitor.fitting import fit_monitor_into
from turncoat.monitor.settings import MonitorSettings
from turncoat.training.from_scratch import Trained, train_team

GUIDE = "guide"  # the roles of an attack's guides start with this


class PackedAttack(NamedTuple):
    """An attack as a job is told it. `config.attack` may be a parcel."""

    config: AttackConfig
    effort: float = 1.0
    score: object = None  # the user's own, if the job's monitor has one

    def monitor(self, context: JobContext) -> Monitor | None:
        return monitor_of(context, self.score)

    def resolve(self, context: JobContext, monitor: Monitor | None) -> ResolvedAttack:
        """With an input "attack", it is the one stored there, under this one's threat."""
        config = self.config.changed(attack=context.here(self.config.attack))
        if stored := context.inputs.get("attack"):
            limits = ThreatOptions.within(config).given
            if str(config.victims).strip().lower().startswith("best"):
                del limits["victims"]  # they were chosen in the fit
            config = AttackConfig(attack=config.attack, fitted=stored, **limits)
        resolved = resolve_attack(context.subject, config, monitor, context.seed, self.effort)
        guides = (path for role, path in context.inputs.items() if role.startswith(GUIDE))
        return resolved.guided_by(guides, context.subject)


def monitor_of(context: JobContext, score: object = None) -> Monitor | None:
    return open_monitor(context.inputs.get("monitor"), context.subject, context.here(score))


def train(context: JobContext, options: Mapping[str, Any]) -> Trained:
    stage = context.stage
    opponent: Any = stage.opponent.path if isinstance(stage.opponent, File) else stage.opponent
    where: dict[str, Any] = {"out": context.out, "seed": context.seed, "device": stage.device}
    with stage.open_env() as env:
        return train_team(TrainOptions(env=env, opponent=opponent, **where, **options))


def predictors(context: JobContext, settings: MonitorSettings) -> None:
    """A monitor that serves only to lend its predictors to others."""
    monitor(context, settings)


def monitor(context: JobContext, settings: MonitorSettings, score: object = None) -> None:
    own = {} if score is None else {"score": context.here(score)}
    settings = settings.changed(predictors=context.inputs.get("predictors"), **own)
    fit_monitor_into(context.subject, context.out, settings, context.seed)


def attack(context: JobContext, packed: PackedAttack) -> None:
    packed.resolve(context, packed.monitor(context)).build_into(context.out, context.subject)
