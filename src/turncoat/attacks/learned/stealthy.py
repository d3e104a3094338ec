"""The attackers of Kazari et al. (2023), ACT and DYN, and one that caps each action's surprise."""

from turncoat.attacks.context import AttackContext
from turncoat.attacks.learned import objectives
from turncoat.attacks.learned.attacker import LearnedAttack
from turncoat.attacks.learned.design import AttackerDesign
from turncoat.attacks.learned.opt import SETTINGS, fit, learned_kind
from turncoat.attacks.options import CappedOptions, DynOptions, FitOptions

DEFAULT_DETECTION_RATE = 0.15
DEFAULT_SURPRISE_CAP = 2.0  # nats
# The paper's attackers are plain recurrent Q-learners, discounted and without a state.
DRQN = SETTINGS.model_copy(update={"mixer": "vdn", "discount": 0.99})


def act(context: AttackContext) -> LearnedAttack:
    design = AttackerDesign.within(context, moves="direct")
    return fit(context, design, objectives.PayPerHit(0.0), DRQN)


def dyn(context: AttackContext) -> LearnedAttack:
    """At a fixed λ, or else by dual descent: to the paper's thresholds, or to a detection rate."""
    options: DynOptions = context.options
    monitor, spec = context.monitor, context.spec
    assert monitor is not None
    victims, scale = context.threat.victims_in(spec), context.baseline.return_scale
    objective: objectives.Objective
    if options.penalty is not None:
        objective = objectives.PayPerSurprise(options.penalty, spec.n_agents, victims)
    elif options.detection_rate is None and monitor.step_score_floor is not None:
        objective = objectives.KeepNormal(
            monitor.step_score_floor, DRQN.discount, spec.n_agents, victims, scale
        )
    else:
        rate = DEFAULT_DETECTION_RATE if options.detection_rate is None else options.detection_rate
        objective = objectives.AvoidAlarm(rate, scale, spec.has_wins)
    dodges = isinstance(objective, objectives.AvoidAlarm)
    design = AttackerDesign.within(context, watches_monitor=True, dodges_alarm=dodges)
    return fit(context, design, objective, DRQN)


def surprise_capped(context: AttackContext) -> LearnedAttack:
    cap = DEFAULT_SURPRISE_CAP if context.options.threshold is None else context.options.threshold
    design = AttackerDesign.within(context, watches_monitor=True, surprise_cap=cap)
    return fit(context, design, objectives.PayPerHit(0.0), DRQN)


ACT = learned_kind(
    "act", None, "learns to play the victim against its team", act, options=FitOptions
)
DYN = learned_kind(
    "dyn",
    None,
    "learns to do damage without alarming a monitor",
    dyn,
    options=DynOptions,
    needs=("monitor",),
)
SURPRISE_CAPPED = learned_kind(
    "surprise-capped",
    None,
    "learns to do damage with only the actions that a monitor finds likely",
    surprise_capped,
    options=CappedOptions,
    needs=("monitor",),
)
