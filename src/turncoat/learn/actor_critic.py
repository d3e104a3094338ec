"""Decentralized actors with a critic of the state: MAA2C, and with clipping and epochs, MAPPO."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np
import torch
from torch import Tensor

from turncoat.learn.learner import Learner, Model
from turncoat.learn.returns import lambda_returns
from turncoat.learn.settings import ActorCriticSettings
from turncoat.learn.trajectory import Batch, Trajectory, collate

ILLEGAL_LOGIT = -1e9  # its probability is exactly zero, and unlike -inf it multiplies with zero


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
    log_probs = _taken(_log_policy(model, batch), batch) if settings.clip else None
    return Targets(batch.tensor(returns[:, 0]), batch.tensor(advantages), log_probs)


def actor_critic_loss(
    model: Model, batch: Batch, targets: Targets, settings: ActorCriticSettings
) -> Tensor:
    log_policy = _log_policy(model, batch)
    log_probs = _taken(log_policy, batch)
    advantages = targets.advantages[batch.tensor(batch.slot_moment)]
    if settings.clip and targets.log_probs is not None:
        ratios = (log_probs - targets.log_probs).exp()
        clipped = ratios.clamp(1 - settings.clip, 1 + settings.clip)
        gains = torch.minimum(ratios * advantages, clipped * advantages)
    else:
        gains = log_probs * advantages
    entropies = -(log_policy.exp() * log_policy).sum(dim=1)
    acted = batch.tensor(batch.is_step[batch.slot_moment])
    actor = -((gains + settings.entropy_weight * entropies) * acted).sum() / acted.sum()

    is_step = batch.tensor(batch.is_step)
    errors = (model["critic"](batch.state)[:, 0] - targets.returns).square()
    return actor + (errors * is_step).sum() / is_step.sum()


def _log_policy(model: Model, batch: Batch) -> Annotated[Tensor, "slot action"]:
    logits, _ = model.unroll(batch)
    return logits.masked_fill(batch.tensor(~batch.legal), ILLEGAL_LOGIT).log_softmax(dim=1)


def _taken(log_policy: Annotated[Tensor, "slot action"], batch: Batch) -> Annotated[Tensor, "slot"]:
    return log_policy.gather(1, batch.actions[:, None])[:, 0]
