"""Each learned attack is a design and an objective."""

from turncoat.attacks.context import AttackContext
from turncoat.attacks.learned import objectives
from turncoat.attacks.learned.attacker import LearnedAttack
from turncoat.attacks.learned.design import AttackerDesign
from turncoat.attacks.learned.fit import SETTINGS, fit
from turncoat.core.monitor import Monitor
from turncoat.util.errors import InputError

# Under a budget, a token price keeps the attacker from spending hits that change nothing.
TOKEN_PRICE = 0.002  # of the stake
DEFAULT_DETECTION_RATE = 0.15
DEFAULT_SURPRISE_CAP = 2.0  # nats
# The detection paper's attackers are plain recurrent Q-learners, discounted and without a state.
DRQN = SETTINGS.model_copy(update={"mixer": "vdn", "discount": 0.99})


def opt(target: AttackContext) -> LearnedAttack:
    """Without access to the team's scores, this is OPT in the paper's own setting."""
    design = AttackerDesign(
        moves="swap" if target.grants("scores") else "direct", budget=_budget(target)
    )
    return fit(target, design, sparse_objective(target))


def learned_timing(target: AttackContext) -> LearnedAttack:
    return fit(
        target, AttackerDesign(moves="timing", budget=_budget(target)), sparse_objective(target)
    )


def act(target: AttackContext) -> LearnedAttack:
    design = AttackerDesign(moves="direct", budget=_budget(target))
    return fit(target, design, objectives.PayPerHit(0.0), DRQN)


def dyn(target: AttackContext) -> LearnedAttack:
    """At a fixed λ, or else by dual descent: to the paper's thresholds, or to a detection rate."""
    monitor, options, spec = _monitor(target), target.options, target.spec
    if options.penalty is not None and options.detection_rate is not None:
        raise InputError("Give only one of `penalty` and `detection_rate`.")
    victims, return_scale = target.threat.victims_in(spec), target.baseline.return_scale
    objective: objectives.Objective
    if options.penalty is not None:
        objective = objectives.PayPerSurprise(options.penalty, spec.n_agents, victims)
    elif options.detection_rate is None and monitor.step_score_floor is not None:
        objective = objectives.KeepNormal(
            monitor.step_score_floor, DRQN.discount, spec.n_agents, victims, return_scale
        )
    else:
        rate = DEFAULT_DETECTION_RATE if options.detection_rate is None else options.detection_rate
        objective = objectives.AvoidAlarm(monitor.threshold, rate, return_scale, spec.has_wins)
    design = _stealthy(target, dodges_alarm=isinstance(objective, objectives.AvoidAlarm))
    return fit(target, design, objective, DRQN)


def surprise_capped(target: AttackContext) -> LearnedAttack:
    _monitor(target)
    cap = DEFAULT_SURPRISE_CAP if target.options.threshold is None else target.options.threshold
    return fit(target, _stealthy(target, surprise_cap=cap), objectives.PayPerHit(0.0), DRQN)


def sparse_objective(target: AttackContext) -> objectives.PayPerHit:
    if target.options.penalty is not None:
        return objectives.PayPerHit(target.options.penalty)
    return_scale = target.baseline.return_scale
    return objectives.PayPerHit(
        TOKEN_PRICE * return_scale, win_cost=return_scale * target.spec.has_wins
    )


def _budget(target: AttackContext) -> int | None:
    return target.threat.budget or None


def _monitor(target: AttackContext) -> Monitor:
    target.require("monitor")
    assert target.monitor is not None
    return target.monitor


def _stealthy(
    target: AttackContext, *, dodges_alarm: bool = False, surprise_cap: float | None = None
) -> AttackerDesign:
    return AttackerDesign(
        moves="swap" if target.grants("scores") else "direct",
        budget=_budget(target),
        watches_monitor=True,
        dodges_alarm=dodges_alarm,
        surprise_cap=surprise_cap,
    )
