"""Decentralized actors with a critic of the state: MAA2C, and with clipping and epochs, MAPPO."""

import math
from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np
import torch
from torch import Tensor

from turncoat.learn.learner import Learner, Model
from turncoat.learn.returns import lambda_returns
from turncoat.learn.settings import ActorCriticSettings
from turncoat.learn.trajectory import Batch, Trajectory, collate
from turncoat.nets.actor_team import unit_gaussian

ILLEGAL_LOGIT = -1e9  # its probability is exactly zero, and unlike -inf it multiplies with zero
LOG_SQRT_2PI = math.log(2 * math.pi) / 2
# A mean far outside the box gives one action whatever is drawn, and so could never learn again.
FURTHEST_MEAN, STRAYING_WEIGHT = 1.5, 0.01


class Targets(NamedTuple):
    """Fixed by the networks that played the round."""

    returns: Annotated[Tensor, "moment"]
    advantages: Annotated[Tensor, "moment"]
    log_probs: Annotated[Tensor, "slot"] | None  # only clipping needs them


class ActorCritic(Learner):
    """`model` holds `agents` and `critic`."""

    def __init__(
        self, model: Model, settings: ActorCriticSettings, seed: int, device: str = "cpu"
    ) -> None:
        super().__init__(model, settings, seed, device)
        self.settings = settings

    def learn(self, fresh: Sequence[Trajectory]) -> float:
        settings = self.settings
        rng = self._begin_round(fresh)
        batches = [
            collate(
                fresh[first : first + settings.batch_episodes], self.device, None, self.reward_scale
            )
            for first in range(0, len(fresh), settings.batch_episodes)
        ]
        targets = [fix_targets(self.model, batch, settings) for batch in batches]
        losses = [
            self._descend(actor_critic_loss(self.model, batches[index], targets[index], settings))
            for _ in range(settings.epochs)
            for index in rng.permutation(len(batches))
        ]
        return float(np.mean(losses))


@torch.no_grad()
def fix_targets(model: Model, batch: Batch, settings: ActorCriticSettings) -> Targets:
    """TD(λ) returns, and the generalised advantages that they imply, standardised."""
    has_value = batch.is_step | batch.alive.any(axis=1)
    values = model["critic"](batch.state).cpu().numpy() * has_value[:, None]
    lambdas = np.full_like(values, settings.trace)
    returns = lambda_returns(batch.rewards, values, lambdas, batch.is_step, settings.discount)
    advantages = (returns - values)[:, 0]
    on_steps = advantages[batch.is_step]
    advantages = (advantages - on_steps.mean()) / (on_steps.std() + np.float32(1e-6))
    log_probs = _policy(model, batch, settings)[0] if settings.clip else None
    return Targets(batch.tensor(returns[:, 0]), batch.tensor(advantages), log_probs)


def actor_critic_loss(
    model: Model, batch: Batch, targets: Targets, settings: ActorCriticSettings
) -> Tensor:
    log_probs, bonuses = _policy(model, batch, settings)
    advantages = targets.advantages[batch.tensor(batch.slot_moment)]
    if settings.clip and targets.log_probs is not None:
        ratios = (log_probs - targets.log_probs).exp()
        clipped = ratios.clamp(1 - settings.clip, 1 + settings.clip)
        gains = torch.minimum(ratios * advantages, clipped * advantages)
    else:
        gains = log_probs * advantages
    acted = batch.tensor(batch.is_step[batch.slot_moment])
    actor = -((gains + bonuses) * acted).sum() / acted.sum()

    is_step = batch.tensor(batch.is_step)
    errors = (model["critic"](batch.state)[:, 0] - targets.returns).square()
    return actor + (errors * is_step).sum() / is_step.sum()


def _policy(
    model: Model, batch: Batch, settings: ActorCriticSettings
) -> tuple[Annotated[Tensor, "slot"], Annotated[Tensor, "slot"]]:
    """The log-probability of each action taken, and a bonus for a policy that still explores."""
    outputs, _ = model.unroll(batch)
    if batch.actions.ndim == 1:
        log_policy = outputs.masked_fill(batch.tensor(~batch.legal), ILLEGAL_LOGIT).log_softmax(1)
        log_probs = log_policy.gather(1, batch.actions[:, None])[:, 0]
        return log_probs, settings.entropy_weight * -(log_policy.exp() * log_policy).sum(dim=1)
    means, log_stds = unit_gaussian(outputs)
    strays = (means.abs() - FURTHEST_MEAN).relu().square()
    bonuses = settings.entropy_weight * log_stds - STRAYING_WEIGHT * strays
    log_probs, is_real = (
        clipped_log_probs(means, log_stds, batch.actions),
        batch.tensor(batch.legal),
    )
    return (log_probs * is_real).sum(dim=1), (bonuses * is_real).sum(dim=1)


def clipped_log_probs(
    means: Annotated[Tensor, "..."],
    log_stds: Annotated[Tensor, "..."],
    taken: Annotated[Tensor, "..."],
) -> Annotated[Tensor, "..."]:
    """Of a normal draw clipped to [−1, 1], whose edges hold its tails (Fujita and Maeda, 2018)."""
    z = (taken - means) * (-log_stds).exp()
    inside = -z.square() / 2 - log_stds - LOG_SQRT_2PI
    on_edge = (taken.abs() >= 1).nonzero(as_tuple=True)
    return inside.index_put(on_edge, torch.special.log_ndtr(-z[on_edge] * taken[on_edge]))
