"""Lets a learner's team play, and feeds the learner what happened."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Annotated

from torch import nn

from turncoat.core.arrays import Floats
from turncoat.core.attack import Attack
from turncoat.core.env import Env, EnvSpec
from turncoat.core.episodes import Episodes
from turncoat.core.seeds import episode_seeds
from turncoat.core.team import Output
from turncoat.core.threat import Threat
from turncoat.learn.actor_critic import ActorCritic
from turncoat.learn.algorithms import TeamSettings
from turncoat.learn.learner import Learner, Model, seeded
from turncoat.learn.q_learner import QLearner, make_mixer
from turncoat.learn.settings import QSettings
from turncoat.learn.trajectory import team_trajectories
from turncoat.nets.actor_team import output_size, own_team
from turncoat.nets.agent import AgentNet, InputLayout
from turncoat.nets.mixers import perceptron
from turncoat.rollout import play


def new_model(
    spec: EnvSpec,
    settings: TeamSettings,
    seed: int,
    nets: Sequence[nn.Module] = (),
    sees_budget: bool = False,
) -> Model:
    """Fresh networks, or copies of these agents' with a fresh mixer or critic."""
    inputs = InputLayout(last_action=settings.last_action).size(spec)
    state_size = spec.state_size + settings.clock + sees_budget
    with seeded(seed, "team weights"):
        agents = nn.ModuleList(
            copy.deepcopy(list(nets))
            or [AgentNet(inputs, output_size(spec), settings.hidden, settings.recurrent)]
        ).requires_grad_(True)
        if isinstance(settings, QSettings):
            mixer = make_mixer(settings, spec.n_agents, state_size, spec.n_actions)
            return Model({"agents": agents, "mixer": mixer})
        width = settings.critic_hidden
        return Model({"agents": agents, "critic": perceptron(state_size, width, width, 1)})


class Trainer:
    # The rewards to learn from, where they are not the environment's own.
    rewards_of: Callable[[Episodes], Annotated[Floats, "episode step"]] | None = None

    def __init__(
        self,
        env: Env,
        model: Model,
        layout: InputLayout,
        settings: TeamSettings,
        seed: int,
        device: str = "cpu",
        sees_budget: bool = False,
    ) -> None:
        """With `sees_budget`, the mixer or critic is told how many hits are still to come."""
        self._sees_budget = sees_budget
        self.env = env
        self.settings = settings
        self.seed = seed
        self.steps = 0
        self.episodes = 0
        self.learner: Learner = (
            QLearner(model, settings, seed, device)
            if isinstance(settings, QSettings)
            else ActorCritic(model, settings, seed, device)
        )
        learns_policy = isinstance(self.learner, ActorCritic)
        output: Output = "gaussian" if env.spec.box else "logits" if learns_policy else "q"
        self._player, self.team = (
            own_team(version.agent_nets, env.spec, layout, output, learns_policy, device)
            for version in (self.learner.model, self.learner.average)
        )
        if env.spec.box:
            self.team.samples = False  # its noise is there to explore
        if isinstance(settings, QSettings):
            self._player.exploration_hold = settings.exploration_hold

    def play_round(
        self, attack: Attack | None = None, threat: Threat | None = None
    ) -> tuple[Episodes, float]:
        """Play and learn once."""
        seeds = episode_seeds(self.seed, "training", self.settings.round_episodes, self.episodes)
        self._player.exploration = self.learner.exploration(self.steps)
        episodes = play(
            self.env,
            self._player,
            seeds,
            attack=attack,
            threat=threat,
            record=["observations", "state"],
        )
        self.episodes += len(episodes)
        self.steps += int(episodes.lengths.sum())
        budgets = (threat or Threat(budget=0)).budgets(seeds) if self._sees_budget else None
        seen = replace(episodes, rewards=self.rewards_of(episodes)) if self.rewards_of else episodes
        fresh = team_trajectories(
            seen, self.env.spec, self.team.layout, self.settings.clock, budgets
        )
        return episodes, self.learner.learn(fresh)
