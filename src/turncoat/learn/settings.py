"""The settings of each algorithm."""

from typing import Literal

from pydantic import Field

from turncoat.util.records import Record


class LearnerSettings(Record):
    """What both learners have. A round plays some episodes, then learns."""

    hidden: int = Field(default=64, ge=1, le=4096)
    recurrent: bool = True  # whether new agent networks have a memory
    round_episodes: int = Field(default=64, ge=1, le=65_536)
    batch_episodes: int = Field(default=16, ge=1, le=65_536)
    lr: float = Field(default=5e-3, gt=0, le=1e6)
    final_lr_share: float = Field(default=0.1, gt=0, le=1)  # it falls linearly over the run's steps
    optimiser: Literal["soap", "adam", "rmsprop"] = "soap"
    optimiser_epsilon: float = Field(default=1e-8, gt=0, le=1)
    max_grad_norm: float = Field(default=10.0, gt=0)
    discount: float = Field(default=0.99, ge=0, le=1)
    trace: float = Field(default=0.8, ge=0, le=1)  # the λ of TD(λ)
    # Rewards are scaled so that the largest return yet seen is this; None leaves them raw.
    largest_return: float | None = Field(default=10.0, gt=0, le=1e6)
    # The team that is scored and saved is a running average over about this many updates.
    average_updates: float = Field(default=16.0, ge=1, le=1e6)
    last_action: bool = True  # whether agents take their last action as an input
    clock: bool = False  # whether the mixer or critic is told how much time is left


class QSettings(LearnerSettings):
    mixer: Literal["qmix", "vdn", "iql", "qtran"] = "qmix"
    round_updates: int = Field(default=8, ge=1, le=65_536)
    replay_episodes: int = Field(default=500, ge=1, le=10**7)
    # The target network is copied this often. None uses the running average instead.
    target_updates: int | None = Field(default=None, ge=1, le=10**11)
    exploration_steps: int = Field(default=30_000, ge=1, le=10**11)  # over which ε falls from 1
    final_exploration: float = Field(default=0.03, ge=0, le=1)
    exploration_hold: int = Field(default=1, ge=1, le=10**6)  # steps that a random action lasts
    rewarded_share: float = Field(default=0.0, ge=0, le=1)  # of a batch, at the least
    qtran_opt_weight: float = Field(default=1.0, ge=0, le=1e6)
    qtran_nopt_weight: float = Field(default=1.0, ge=0, le=1e6)


class ActorCriticSettings(LearnerSettings):
    epochs: int = Field(default=1, ge=1, le=1000)
    # PPO's. None gives the plain policy gradient.
    clip: float | None = Field(default=None, gt=0, le=1e6)
    entropy_weight: float = Field(default=0.003, ge=0, le=1e6)
    critic_hidden: int = Field(default=128, ge=1, le=4096)
