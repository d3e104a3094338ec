"""Fits an attacker with the Q-learner: the sparse paper's Algorithm 1, for any objective."""

import copy
from dataclasses import replace
from typing import Annotated, cast

import numpy as np
from torch import nn

from turncoat.attacks.context import AttackContext
from turncoat.attacks.learned.attacker import LearnedAttack
from turncoat.attacks.learned.design import AttackerDesign
from turncoat.attacks.learned.objectives import DualDescent, Objective
from turncoat.attacks.openings import find_openings
from turncoat.core.arrays import Floats
from turncoat.core.episodes import Detail, Episodes
from turncoat.core.seeds import episode_seeds
from turncoat.learn.learner import Model, seeded
from turncoat.learn.q_learner import QLearner, make_mixer
from turncoat.learn.settings import QSettings
from turncoat.learn.trajectory import Trajectory
from turncoat.nets.agent import AgentNet
from turncoat.rollout import play
from turncoat.util.progress import progress

SETTINGS = QSettings(
    round_episodes=128,
    batch_episodes=32,
    replay_episodes=1000,
    discount=1.0,
    trace=0.7,
    largest_return=5.0,
    final_exploration=0.05,
)
DEFAULT_EPISODES = 10_000
MIN_STEPS = 120_000
MIN_ROUNDS = 40
FINAL_LR_SHARE = 0.3
EXPLORING_SHARE = 0.3  # of the fit
SCOUTING_SHARE = 0.15  # of a fit's length, spent beforehand on finding openings
OPENING_SHARE, OPENING_END = 0.3, 0.6  # of the episodes, and until this share of the fit
CHECKS = 10
CHECK_EPISODES = 400
UNBUDGETED_HIT_RATE = 0.3


class AttackerTrainer:
    """An attacker that is still learning. Its target's team may change between rounds."""

    def __init__(
        self,
        target: AttackContext,
        design: AttackerDesign,
        objective: Objective,
        settings: QSettings,
    ) -> None:
        spec = target.spec
        self._target, self._design, self._objective = target, design, objective
        self.threat = replace(target.threat, draws_budget=True)
        self._victims = len(target.threat.victims_in(spec))
        moves, state_size = design.n_moves(spec), spec.state_size + design.situation_size
        with seeded(target.seed, "attacker weights"):
            net = AgentNet(design.input_size(spec), moves, settings.hidden)
            mixer = make_mixer(settings, self._victims, state_size, moves)
        model = Model({"agents": nn.ModuleList([net]), "mixer": mixer})
        self._learner = QLearner(model, settings, target.seed, target.device)
        self._learner.multipliers = objective.multipliers
        self._explorer = LearnedAttack(net, design)
        if design.moves == "swap" and not design.watches_monitor and target.threat.budget != 0:
            scouting = SCOUTING_SHARE * settings.exploration_steps / EXPLORING_SHARE
            openings = find_openings(
                target, objective.win_cost, int(scouting / target.baseline.length)
            )
            self._explorer = replace(self._explorer, openings=openings if len(openings) else None)
        self._greedy = LearnedAttack(cast(AgentNet, self._learner.average.agent_nets[0]), design)
        self._episodes = 0
        self.steps = 0

    def play_round(self, progress: float) -> None:
        settings, target = self._learner.settings, self._target
        exploration = self._learner.exploration(self.steps)
        hit_rate = UNBUDGETED_HIT_RATE
        if self._design.budget:
            hit_rate = min(hit_rate, self._design.budget / (target.baseline.length * self._victims))
        self._learner.optimiser.lr = settings.lr * (1 - (1 - FINAL_LR_SHARE) * min(progress, 1))
        opens = self._explorer.openings is not None and progress < OPENING_END
        explorer = replace(
            self._explorer,
            exploration=exploration,
            random_hit_rate=hit_rate,
            opening_share=OPENING_SHARE * opens,
        )
        episodes = self._play(explorer, settings.round_episodes, ("state", "notes"))
        if fresh := attacker_trajectories(
            episodes, self._design, self._objective, settings.discount
        ):
            self._learner.learn(fresh)
        if isinstance(self._objective, DualDescent):
            # Exploration is conspicuous, and the constraints are on the attacker without it.
            episodes = self._play(self._greedy, settings.round_episodes // 2, ())
        self._objective.adjust(progress, episodes)

    def inherit(self, elder: "AttackerTrainer") -> None:
        """Start from another's weights, though not from its experience."""
        self._learner.restore(elder._learner.state())

    def snapshot(self) -> LearnedAttack:
        fitted = {"steps": self.steps, **self._objective.describe()}
        return replace(self._greedy, net=copy.deepcopy(self._greedy.net), fitted=fitted)

    def _play(self, attack: LearnedAttack, count: int, record: tuple[Detail, ...]) -> Episodes:
        target = self._target
        episodes = play(
            target.env,
            target.team,
            episode_seeds(target.seed, "attack training", count, self._episodes),
            attack=attack,
            threat=self.threat,
            monitor=target.monitor if self._design.watches_monitor else None,
            record=record,
        )
        self._episodes += count
        self.steps += int(episodes.lengths.sum())
        return episodes


def fit(
    target: AttackContext,
    design: AttackerDesign,
    objective: Objective,
    settings: QSettings = SETTINGS,
) -> LearnedAttack:
    """Learn for the target's steps, and return the best attacker seen on held-out episodes."""
    steps = default_steps(target) if target.options.steps is None else target.options.steps
    settings = scaled_to(settings, steps, target)
    trainer = AttackerTrainer(target, design, objective, settings)
    judge = replace(target, threat=replace(target.threat, draws_budget=True))
    check_episodes = int(np.clip(steps / target.baseline.length / 25, 32, CHECK_EPISODES))
    candidates = []
    with progress("Fitting the attacker", steps) as bar:
        for check in np.linspace(EXPLORING_SHARE, 1, CHECKS):
            while trainer.steps < check * steps:
                trainer.play_round(trainer.steps / steps)
                bar.update(trainer.steps)
            attack = trainer.snapshot()
            candidates.append(
                (objective.rank(list(judge.validation_rollouts(attack, check_episodes))), attack)
            )
    return min(reversed(candidates), key=lambda candidate: candidate[0])[1]


def default_steps(target: AttackContext) -> int:
    if target.threat.budget == 0:
        return 1
    wanted = DEFAULT_EPISODES * target.baseline.length if target.env.is_fast else 0
    return round(target.effort * max(MIN_STEPS, wanted))


def scaled_to(settings: QSettings, steps: int, target: AttackContext) -> QSettings:
    """A short fit takes smaller rounds, so that it still makes enough updates."""
    episodes = steps / target.baseline.length / MIN_ROUNDS
    round_episodes = int(
        np.clip(episodes, 32 if target.env.is_fast else 4, settings.round_episodes)
    )
    changes = {
        "exploration_steps": max(1, round(steps * EXPLORING_SHARE)),
        "round_episodes": round_episodes,
        "batch_episodes": min(settings.batch_episodes, round_episodes),
    }
    return settings.model_copy(update=changes)


def attacker_trajectories(
    episodes: Episodes, design: AttackerDesign, objective: Objective, discount: float
) -> list[Trajectory]:
    """What an attacker learns from. All that follows its last chance is paid on that step."""
    assert episodes.state is not None
    notes = episodes.notes
    rewards = -episodes.rewards
    rewards[np.arange(len(episodes)), episodes.lengths - 1] -= objective.win_cost * episodes.won
    costs = objective.costs(episodes)
    trajectories = []
    for episode in np.flatnonzero(notes["active"].any(axis=(1, 2))):
        chances = np.flatnonzero(notes["active"][episode].any(axis=1))
        first, end = chances[0], chances[-1] + 1
        steps = episode, slice(first, end)
        alive = _with_last_moment(notes["active"][steps])
        victim, moment = np.nonzero(alive.T)
        slots = episode, first + moment, victim
        state = np.concatenate([episodes.state[steps], notes["situation"][steps]], axis=1)
        trajectories.append(
            Trajectory(
                inputs=notes["inputs"][slots],
                legal=notes["legal"][slots],
                actions=notes["moves"][slots],
                alive=alive,
                state=_with_last_moment(state),
                rewards=_fold_tail(rewards[episode, first:], end - first, discount),
                costs=_fold_tail(costs[episode, first:], end - first, discount),
                allowance=_with_last_moment(notes["hits_left"][steps]) if design.can_pass else None,
            )
        )
    return trajectories


def _with_last_moment(
    steps: Annotated[np.ndarray, "step ..."],
) -> Annotated[np.ndarray, "moment ..."]:
    return np.concatenate([steps, np.zeros_like(steps[:1])])


def _fold_tail(
    values: Annotated[Floats, "step ..."], kept: int, discount: float
) -> Annotated[Floats, "moment ..."]:
    folded = _with_last_moment(values[:kept])
    folded[kept - 1] = discount ** np.arange(len(values) - kept + 1) @ values[kept - 1 :]
    return folded
