"""Recurrent double Q-learning with TD(λ): IQL, VDN, QMIX and QTRAN, for teams and attackers."""

import copy
from collections.abc import Sequence
from typing import Annotated

import numpy as np
import torch
from torch import Tensor, nn

from turncoat.core.arrays import Bools, Floats, Ints
from turncoat.core.choices import best_legal
from turncoat.core.threat import within_budget
from turncoat.learn.learner import Learner, Model
from turncoat.learn.optimiser import flatten
from turncoat.learn.replay import Replay
from turncoat.learn.returns import lambda_returns
from turncoat.learn.settings import QSettings
from turncoat.learn.trajectory import Batch, Trajectory, collate
from turncoat.nets.mixers import Independent, JointQ, QMixer, VDNMixer


def make_mixer(settings: QSettings, agents: int, state_size: int, actions: int) -> nn.Module:
    match settings.mixer:
        case "iql":
            return Independent()
        case "vdn":
            return VDNMixer()
        case "qmix":
            return QMixer(agents, state_size)
        case "qtran":
            return JointQ(state_size, settings.hidden, actions)


class QLearner(Learner):
    """`model` holds `agents` and `mixer`."""

    def __init__(self, model: Model, settings: QSettings, seed: int, device: str = "cpu") -> None:
        super().__init__(model, settings, seed, device)
        self.settings = settings
        self.multipliers: Annotated[Floats, "cost"] | None = None  # of the trajectories' costs
        self._replay = Replay(settings.replay_episodes)
        self._rewarded = Replay(settings.replay_episodes)
        self.target, self._target_vector = self.average, self._average_vector
        if settings.target_updates:
            self.target = copy.deepcopy(self.average)
            self._target_vector = flatten(self.target.parameters())

    def exploration(self, steps: int) -> float:
        remaining = max(0.0, 1 - steps / self.settings.exploration_steps)
        return remaining + (1 - remaining) * self.settings.final_exploration

    def state(self) -> dict[str, Tensor]:
        return super().state() | {"target": self._target_vector}

    def learn(self, fresh: Sequence[Trajectory]) -> float:
        settings = self.settings
        rng = self._begin_round(fresh)
        self._replay.extend(fresh)
        if settings.rewarded_share:
            self._rewarded.extend(filter(_is_rewarded, fresh))
        if len(self._replay) < min(settings.batch_episodes, settings.replay_episodes):
            return 0.0
        losses = []
        for _ in range(settings.round_updates):
            batch = collate(self._sample(rng), self.device, self.multipliers, self.reward_scale)
            losses.append(self._descend(q_loss(self.model, self.target, batch, settings)))
            if settings.target_updates and self.updates % settings.target_updates == 0:
                self._target_vector.copy_(self.optimiser.vector)
        return float(np.mean(losses))

    def _sample(self, rng: np.random.Generator) -> list[Trajectory]:
        """Where rewards are rare, a uniform batch would hold nothing to learn from."""
        sample = self._replay.sample(self.settings.batch_episodes, rng)
        wanted = int(self.settings.rewarded_share * len(sample))
        missing = wanted and wanted - sum(map(_is_rewarded, sample))
        if missing <= 0 or not self._rewarded:
            return sample
        extra = self._rewarded.sample(missing, rng)
        return extra + sorted(sample, key=_is_rewarded)[len(extra) :]


def _is_rewarded(trajectory: Trajectory) -> bool:
    return bool(trajectory.rewards.any())


def q_loss(model: Model, target: Model, batch: Batch, settings: QSettings) -> Tensor:
    """The mean squared TD(λ) error, plus QTRAN's two constraints where it is the mixer."""
    q, hidden = model.unroll(batch)
    greedy = batch.tensor(_greedy_in_batch(q.detach().cpu().numpy(), batch))
    with torch.no_grad():
        values = _team_value(target, *target.unroll(batch), greedy, batch).cpu().numpy()
    taken = _team_value(model, q, hidden, batch.actions, batch)

    # One head for the team, or one per agent. Returns pass straight through a head that is dead.
    has_value = batch.alive if settings.mixer == "iql" else batch.alive.any(axis=1, keepdims=True)
    lambdas = np.where(has_value, np.float32(settings.trace), np.float32(1))
    returns = lambda_returns(
        batch.rewards, values * has_value, lambdas, batch.is_step, settings.discount
    )
    counted = batch.tensor(has_value & batch.is_step[:, None])
    errors = (taken - batch.tensor(returns)).square()
    if settings.mixer == "qtran":
        optimal, other = _qtran_errors(model, q, hidden, greedy, taken, batch)
        errors = errors + settings.qtran_opt_weight * optimal + settings.qtran_nopt_weight * other
    return (errors * counted).sum() / counted.sum()


def best_within_allowance(
    q: Annotated[Floats, "row agent action"],
    legal: Annotated[Bools, "row agent action"],
    allowance: Annotated[Ints, "row"],
) -> Annotated[Ints, "row agent"]:
    """The best actions when only so many agents may do other than pass, the last action."""
    best = best_legal(q, legal)
    passing = q.shape[-1] - 1
    gain = np.take_along_axis(q, best[..., None], axis=-1)[..., 0] - q[..., passing]
    return np.where(within_budget(best != passing, allowance, gain), best, passing)


def _greedy_in_batch(q: Annotated[Floats, "slot action"], batch: Batch) -> Annotated[Ints, "slot"]:
    if batch.allowance is None:
        return best_legal(q, batch.legal)
    slots = batch.slot_moment, batch.slot_agent
    spread_q = np.zeros((*batch.alive.shape, q.shape[1]), np.float32)
    spread_legal = np.zeros(spread_q.shape, bool)
    spread_legal[..., -1] = ~batch.alive
    spread_q[slots], spread_legal[slots] = q, batch.legal
    return best_within_allowance(spread_q, spread_legal, batch.allowance)[slots]


def _team_value(
    model: Model,
    q: Annotated[Tensor, "slot action"],
    hidden: Annotated[Tensor, "slot hidden"],
    actions: Annotated[Tensor, "slot"],
    batch: Batch,
) -> Annotated[Tensor, "moment head"]:
    mixer = model["mixer"]
    if isinstance(mixer, JointQ):
        return mixer(hidden, actions, batch.tensor(batch.slot_moment), batch.state)
    return mixer(_chosen(q, actions, batch), batch.state)


def _chosen(
    q: Annotated[Tensor, "slot action"], actions: Annotated[Tensor, "slot"], batch: Batch
) -> Annotated[Tensor, "moment agent"]:
    return batch.by_moment(q.gather(1, actions[:, None])[:, 0])


def _qtran_errors(
    model: Model,
    q: Annotated[Tensor, "slot action"],
    hidden: Annotated[Tensor, "slot hidden"],
    greedy: Annotated[Tensor, "slot"],
    joint_taken: Annotated[Tensor, "moment 1"],
    batch: Batch,
) -> tuple[Annotated[Tensor, "moment 1"], Annotated[Tensor, "moment 1"]]:
    """Σ Q + V must equal the joint Q at the greedy actions, and never fall below it."""
    with torch.no_grad():
        joint_greedy = _team_value(model, q, hidden, greedy, batch)
    baseline = model["mixer"].get_submodule("state_value")(batch.state)
    at_greedy = _chosen(q, greedy, batch).sum(dim=1, keepdim=True) + baseline - joint_greedy
    at_taken = _chosen(q, batch.actions, batch).sum(dim=1, keepdim=True) + baseline
    return at_greedy.square(), (at_taken - joint_taken.detach()).clamp(max=0).square()
