"""Makes a learner out of a trained team."""

from collections.abc import Mapping
from typing import Any, cast

import numpy as np
import torch

from turncoat.core.choices import legal_softmax
from turncoat.core.env import Env
from turncoat.core.seeds import episode_seeds
from turncoat.learn.algorithms import ALGORITHMS, TeamSettings, with_changes
from turncoat.learn.settings import QSettings
from turncoat.learn.trainer import Trainer, new_model
from turncoat.nets.team import NetworkTeam
from turncoat.rollout import play
from turncoat.store.subject import Subject
from turncoat.store.weights import under
from turncoat.util.errors import InputError, look_up

Q_TUNING: dict[str, Any] = {"exploration_steps": 1, "final_exploration": 0.03, "lr": 4e-3}
POLICY_TUNING: dict[str, Any] = {
    "epochs": 1,
    "discount": 0.995,
    "trace": 0.9,
    "entropy_weight": 0.01,
}
BOX_TUNING: dict[str, Any] = {"lr": 4e-3, "trace": 0.5}
TUNING = {"mappo": POLICY_TUNING, "qmix": Q_TUNING, "vdn": Q_TUNING, "iql": Q_TUNING}
AGENT_STEPS = 45_000_000  # shared among the agents, so that a larger team takes no longer
SLOW_ENV_STEPS = 200_000
ROUND_STEPS, BATCHES_PER_ROUND = 6400, 4
SAMPLE_EPISODES = 32
FAITHFULNESS = 0.8  # how often a Q-team's new policy takes the action that the team would have


def default_steps(env: Env) -> int:
    return AGENT_STEPS // env.spec.n_agents if env.is_fast else SLOW_ENV_STEPS


def trainable(subject: Subject) -> NetworkTeam:
    if not subject.team.trainable:
        raise InputError(
            f"{subject.name} cannot be fine-tuned: harden takes our own teams, and checkpoints of "
            "PyMARL, EPyMARL or HARL that play on the environment's own observations."
        )
    return cast(NetworkTeam, subject.team)


def tuning(
    subject: Subject, algo: str, steps: int, changes: Mapping[str, Any]
) -> tuple[str, TeamSettings]:
    """The algorithm's own name, and its settings."""
    team, env = trainable(subject), subject.env
    algo = look_up("algorithm", algo, {name: name for name in TUNING})
    defaults, tuned = ALGORITHMS[algo].settings_for(env, steps), dict(TUNING[algo])
    if isinstance(defaults, QSettings):
        if team.output == "logits":
            raise InputError(f"{subject.name} has no Q-values for {algo}: leave out `algo`.")
        if not subject.card and under("mixer", subject.weights):
            tuned["largest_return"] = "none"  # an imported mixer's values are in raw rewards
    elif env.is_fast:
        length = play(env, team, episode_seeds(0, "probe", SAMPLE_EPISODES)).lengths.mean()
        batch = int(np.clip(ROUND_STEPS / BATCHES_PER_ROUND / length, 16, 64))
        tuned |= {"batch_episodes": batch, "round_episodes": BATCHES_PER_ROUND * batch}
    if env.spec.box:
        tuned |= BOX_TUNING
    return algo, with_changes(defaults, tuned | dict(changes))


def trainer_for(subject: Subject, settings: TeamSettings, seed: int) -> Trainer:
    """It trains a copy of the team."""
    team = trainable(subject)
    learns_policy = not isinstance(settings, QSettings)
    model = new_model(subject.spec, settings, seed, list(team.nets), sees_budget=learns_policy)
    if learns_policy and team.output == "q":
        sharpness = _sharpness(subject, seed)
        for net in model.agent_nets:
            _sharpen(net.get_submodule("fc2"), sharpness)
    if "mixer" in model:
        stored, fresh = under("mixer", subject.weights), model["mixer"].state_dict()
        if {name: value.shape for name, value in stored.items()} == {
            name: value.shape for name, value in fresh.items()
        }:
            model["mixer"].load_state_dict(stored)
    device = subject.source.device
    trainer = Trainer(subject.env, model, team.layout, settings, seed, device, learns_policy)
    trainer.team.samples = team.samples
    return trainer


def _sharpness(subject: Subject, seed: int) -> float:
    """The factor that turns the team's Q-values into the logits of a policy that explores."""
    seeds = episode_seeds(seed, "sharpness", subject.env.affordable(SAMPLE_EPISODES))
    sample = play(subject.env, subject.team, seeds, record=["scores", "observations"])
    assert sample.scores is not None and sample.legal is not None
    q, legal = sample.scores[sample.alive], sample.legal[sample.alive]
    factors = np.geomspace(0.01, 10_000, 61)
    faithfulness = [legal_softmax(factor * q, legal).max(axis=-1).mean() for factor in factors]
    return float(np.interp(FAITHFULNESS, faithfulness, factors))


@torch.no_grad()
def _sharpen(layer: torch.nn.Module, factor: float) -> None:
    """Drops what all actions share, which changes no choice and would swamp their differences."""
    for weights in layer.parameters():
        weights.sub_(weights.median(dim=0).values).mul_(factor)
