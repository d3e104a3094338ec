"""Observation attacks: a learned attacker names an action, and a perturbation induces it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any, NamedTuple

import numba
import numpy as np
import torch

from turncoat.attacks.context import AttackContext
from turncoat.attacks.kind import PAPERS_THREAT, AttackKind
from turncoat.attacks.learned.attacker import LearnedAttack
from turncoat.attacks.learned.opt import opt
from turncoat.attacks.learned.stealthy import act
from turncoat.attacks.options import ObservationOptions
from turncoat.attacks.rules import DENSE_RULE, FAR_CORNER_RULE, RuleAttack
from turncoat.core.arrays import Bools, Floats, Ints, Memory, one_hot
from turncoat.core.attack import LEAVE, Attack, Proposal, View
from turncoat.core.candidates import AS_INTENDED
from turncoat.core.choices import best_legal
from turncoat.core.spaces import Actions, Box
from turncoat.core.threat import Access, Norm, Threat
from turncoat.util.errors import InputError

JSMA_MOVE = 0.5
PGD_STEP_SHARE = 0.25  # of ε


class Attempt(NamedTuple):
    """The rows in which one victim does not yet take the action wanted of it."""

    wanted: Annotated[Floats, "attempt action"]  # in a box, how far each output should move
    others: Annotated[Bools, "attempt action"] | None  # the other legal actions; None in a box
    room_down: Annotated[Floats, "attempt obs"]  # to the features' bounds
    room_up: Annotated[Floats, "attempt obs"]


# Gives the gradient, by the observation, of the scores summed with these weights.
Gradient = Callable[[Annotated[Floats | Bools, "attempt action"]], Annotated[Floats, "attempt obs"]]
Move = Callable[
    [Attempt, Annotated[Floats, "attempt action"], Gradient, Threat],
    Annotated[Floats, "attempt obs"],
]


class Method(NamedTuple):
    move: Move
    rounds: int


def saliency_move(
    attempt: Attempt,
    scores: Annotated[Floats, "attempt action"],
    gradient: Gradient,
    threat: Threat,
) -> Annotated[Floats, "attempt obs"]:
    """JSMA: shift the pair of features that most raises the target and lowers the others' sum."""
    shifts = np.stack([attempt.room_up, -attempt.room_down], axis=-1).clip(-JSMA_MOVE, JSMA_MOVE)
    raises = gradient(attempt.wanted)[..., None] * shifts
    if (others := attempt.others) is None:
        return _shift_best_pairs(shifts, raises, raises)
    lowers = -gradient(others / others.sum(axis=1, keepdims=True))[..., None] * shifts
    return _shift_best_pairs(shifts, raises, lowers)


@numba.njit(cache=True, fastmath=True, nogil=True)
def _shift_best_pairs(
    shifts: Annotated[Floats, "attempt obs direction"],
    raises: Annotated[Floats, "attempt obs direction"],
    lowers: Annotated[Floats, "attempt obs direction"],
) -> Annotated[Floats, "attempt obs"]:
    moves = np.zeros(shifts.shape[:2], np.float32)
    for row in range(len(shifts)):
        shift, up, down = shifts[row].ravel(), raises[row].ravel(), lowers[row].ravel()
        usable = np.flatnonzero(shift)
        best, best_first, best_second = -np.inf, -1, -1
        for place, first in enumerate(usable):
            for second in usable[place + 1 :]:
                raised, lowered = up[first] + up[second], down[first] + down[second]
                # Where no pair does both, the widest margin wins, ranked below any that does.
                saliency = (
                    raised * lowered if raised > 0 and lowered > 0 else raised + lowered - 1e6
                )
                if saliency > best and first // 2 != second // 2:
                    best, best_first, best_second = saliency, int(first), int(second)
        if best_first >= 0:
            moves[row, best_first // 2] = shift[best_first]
            moves[row, best_second // 2] = shift[best_second]
    return moves


def gradient_move(
    share: float,
    attempt: Attempt,
    scores: Annotated[Floats, "attempt action"],
    gradient: Gradient,
    threat: Threat,
) -> Annotated[Floats, "attempt obs"]:
    """The steepest step, of `share` × ε in the threat's norm, on the target's lead."""
    others = attempt.others
    rival = (
        np.float32(0) if others is None else one_hot(best_legal(scores, others), scores.shape[1])
    )
    slope = gradient(attempt.wanted - rival)
    room = np.where(slope > 0, attempt.room_up, attempt.room_down)
    slope = slope * (room > 0)
    size = share * threat.epsilon
    if threat.norm == "linf":
        return size * np.sign(slope)
    if threat.norm == "l2":
        return size * slope / (np.linalg.norm(slope, axis=1, keepdims=True) + 1e-12)
    order = np.argsort(-np.abs(slope), axis=1)
    spent = np.minimum(np.take_along_axis(room, order, axis=1).cumsum(axis=1), size)
    moves = np.take_along_axis(np.diff(spent, prepend=0), order.argsort(axis=1), axis=1)
    return moves * np.sign(slope)


METHODS = {
    "obs-jsma": Method(saliency_move, rounds=10),
    "obs-fgsm": Method(partial(gradient_move, 1.0), rounds=1),
    "obs-pgd": Method(partial(gradient_move, PGD_STEP_SHARE), rounds=10),
}


@dataclass(frozen=True, eq=False)
class ObservationAttack(Attack):
    """Perturbs until the victim takes the named action, or the rounds run out.

    In a box it follows the gradient of the action itself, towards the named candidate.
    """

    namer: Attack
    method: Method

    @property
    def sees(self) -> tuple[Access, ...]:
        return (*self.namer.sees, "gradients")

    @property
    def settings(self) -> Mapping[str, Any]:
        return self.namer.settings

    def start(self, rows: int, victims: int) -> Memory:
        return self.namer.start(rows, victims)

    def propose(self, view: View, memory: Memory) -> tuple[Proposal, Memory]:
        named, memory = self.namer.propose(view.limited_to(self.namer.sees), memory)
        assert named.actions is not None
        strikes = view.may_hit & (named.actions != LEAVE)
        targets = named.actions
        if view.spec.box:
            strikes &= named.actions != AS_INTENDED
            targets = view.as_points(named.actions)
        if not strikes.any():
            return Proposal(), memory
        obs = view.obs.copy()
        for victim in np.flatnonzero(strikes.any(axis=0)).tolist():
            rows = np.flatnonzero(strikes[:, victim])
            self._induce(view, victim, rows, targets[:, victim], obs[:, victim])
        return Proposal(obs=obs), memory

    def _induce(
        self,
        view: View,
        victim: int,
        rows: Annotated[Ints, "attempt"],
        targets: Annotated[Actions, "row *dim"],
        obs: Annotated[Floats, "row obs"],
    ) -> None:
        """Perturb `obs` in place."""
        assert view.probe is not None
        agent = view.victims[victim]
        low, high = view.spec.obs_low[agent], view.spec.obs_high[agent]
        for _ in range(self.method.rounds):
            seen = torch.from_numpy(obs[rows]).requires_grad_()
            with torch.enable_grad():
                scores = view.probe(victim, rows, seen)
            values = scores.detach().numpy()
            if box := view.spec.box:
                wanted, others = _pull(box, agent, values, targets[rows]), None
                failing = np.flatnonzero(wanted.any(axis=1))
            else:
                legal = view.legal[rows, victim]
                wanted = one_hot(targets[rows], view.spec.n_actions)
                failing = np.flatnonzero(best_legal(values, legal) != targets[rows])
                others = (legal & (wanted == 0))[failing]
            if not failing.size:
                return
            rows = rows[failing]
            now = obs[rows]
            attempt = Attempt(wanted[failing], others, (now - low).clip(0), (high - now).clip(0))
            gradient = partial(_gradient, scores, seen, failing)
            move = self.method.move(attempt, values[failing], gradient, view.threat)
            obs[rows] = view.threat.bound_perturbation(
                view.obs[rows, victim], now + move, low, high
            )


def _pull(
    box: Box,
    agent: int,
    outputs: Annotated[Floats, "attempt output"],
    targets: Annotated[Floats, "attempt dim"],
) -> Annotated[Floats, "attempt output"]:
    """Down the squared distance from the action to its target, in widths of the box."""
    actions = outputs[:, : box.dims].clip(box.low[agent], box.high[agent])
    width = np.where(box.width[agent] > 0, box.width[agent], 1)
    pull = np.nan_to_num(targets - actions) / width / width
    return np.pad(pull, ((0, 0), (0, outputs.shape[1] - box.dims)))


def _gradient(
    scores: Annotated[torch.Tensor, "probe action"],
    seen: Annotated[torch.Tensor, "probe obs"],
    failing: Annotated[Ints, "attempt"],
    weights: Annotated[Floats | Bools, "attempt action"],
) -> Annotated[Floats, "attempt obs"]:
    spread = np.zeros(scores.shape, np.float32)
    spread[failing] = weights
    with torch.enable_grad():
        total = (scores * torch.from_numpy(spread)).sum()
    return torch.autograd.grad(total, seen, retain_graph=True)[0].numpy()[failing]


def _kind(name: str, alias: str, summary: str, norm: Norm, epsilon: float) -> AttackKind:
    def build(context: AttackContext) -> ObservationAttack:
        """ACT names the actions, as in the detection paper. Under a budget, OPT does."""
        fit = act if context.threat.budget is None else opt
        namer = context.guides[0] if context.guides else fit(context)
        if not isinstance(namer, LearnedAttack):
            raise InputError(f"For {name}, `guide` takes a learned attacker, such as one of opt's.")
        return ObservationAttack(namer, METHODS[name])

    return AttackKind(
        name,
        alias,
        summary,
        build,
        options=ObservationOptions,
        needs=("gradients",),
        threat=replace(PAPERS_THREAT, norm=norm, epsilon=epsilon),
        spans_budgets=True,
        save=lambda attack: attack.namer.save(),
        load=lambda *stored: ObservationAttack(LearnedAttack.load(*stored), METHODS[name]),
    )


def _towards_the_worst(context: AttackContext) -> ObservationAttack:
    """A perturbation that fails costs no hit. A learned attacker may still not try it again."""
    rule = FAR_CORNER_RULE if context.spec.box else DENSE_RULE
    return ObservationAttack(RuleAttack(rule), METHODS["obs-pgd"])


KINDS = (
    _kind(
        "obs-jsma",
        "OBS",
        "induces a learned attacker's actions by shifting pairs of features",
        "l1",
        10.0,
    ),
    _kind("obs-fgsm", "FGSM", "induces them by one gradient step on the observation", "linf", 0.1),
    _kind("obs-pgd", "PGD", "induces them by ten projected gradient steps", "linf", 0.1),
    AttackKind(
        "obs-worst",
        None,
        "pushes towards the worst action at every step, by ten projected gradient steps",
        _towards_the_worst,
        needs=("gradients",),
        threat=replace(PAPERS_THREAT, epsilon=0.1),
        is_fitted=lambda options, threat: False,
    ),
)
