"""OPT, the optimal sparse attack of Hu and Zhang (2022): their Algorithm 1.

The team's policy is fixed, and intends the actions a*. Each victim k gets a network Q_k, and takes
a_k in its place. The attackers share the reward

    r' = −r − λ Σ_k 1[a_k ≠ a*_k]                                         (their equation 2)

so they are themselves a cooperative team, which QMIX trains. `AttackerTrainer.play_round` is one
epoch of the algorithm. Four things go beyond the paper:

- Under a budget, λ is only a token. The attacker is told the hits that remain, and a win costs it.
- If it may know a*, it chooses between passing and another action (see `AttackerDesign`).
- Some of its exploring episodes wait, or follow what other searches found (see `GuidedExplorer`).
- If the fitted network does worse than the best such script, it keeps to that (see `BasePolicy`).

RL-F, ACT and DYN are the same algorithm with other moves, or another cost than the count of hits.
"""

import copy
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, cast

import numpy as np
from torch import Tensor, nn

from turncoat.attacks.context import AttackContext
from turncoat.attacks.kind import BUDGETED_THREAT, AttackKind
from turncoat.attacks.learned.attacker import BasePolicy, LearnedAttack
from turncoat.attacks.learned.design import AttackerDesign
from turncoat.attacks.learned.guidance import GuidedExplorer, Guides
from turncoat.attacks.learned.objectives import DualDescent, Objective, PayPerHit
from turncoat.attacks.learned.sizing import within_memory
from turncoat.attacks.learned.transitions import attacker_trajectories
from turncoat.attacks.options import GuideOptions, PenaltyOptions
from turncoat.core.attack import Attack
from turncoat.core.episodes import Episodes
from turncoat.core.seeds import episode_seeds
from turncoat.learn.learner import Model, seeded
from turncoat.learn.q_learner import QLearner, make_mixer
from turncoat.learn.settings import QSettings
from turncoat.learn.trajectory import Trajectory
from turncoat.nets.agent import AgentNet
from turncoat.rollout import play, play_batches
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
TOKEN_PENALTY = 0.002  # of the return's scale: it keeps hits that change nothing from being spent
DEFAULT_EPISODES = 10_000
MIN_STEPS = 120_000
MIN_ROUNDS = 40
FINAL_LR_SHARE = 0.3
EXPLORING_SHARE = 0.3  # of the fit
CHECKS = 10
CHECK_EPISODES = 400
UNBUDGETED_HIT_RATE = 0.3
LONGEST_START = 9
MARGINS = (0.3, 1.0)  # of a `BasePolicy`, where the largest return is 5


class OptOptions(GuideOptions, PenaltyOptions):
    pass


def opt(context: AttackContext) -> LearnedAttack:
    """With access to observations alone, this is OPT in the paper's own setting."""
    return fit(context, AttackerDesign.within(context), sparse_objective(context))


def learned_timing(context: AttackContext) -> LearnedAttack:
    return fit(context, AttackerDesign.within(context, moves="timing"), sparse_objective(context))


def sparse_objective(context: AttackContext) -> PayPerHit:
    if (penalty := getattr(context.options, "penalty", None)) is not None:
        return PayPerHit(penalty)
    scale = context.baseline.return_scale
    return PayPerHit(TOKEN_PENALTY * scale, win_cost=scale * context.spec.has_wins)


def fit(
    context: AttackContext,
    design: AttackerDesign,
    objective: Objective,
    settings: QSettings = SETTINGS,
) -> LearnedAttack:
    """Run the epochs, and return the best attacker seen on held-out episodes."""
    steps = getattr(context.options, "steps", None) or default_steps(context)
    trainer = AttackerTrainer(context, design, objective, scaled_to(settings, steps, context))
    check_episodes = int(np.clip(steps / context.baseline.length / 25, 32, CHECK_EPISODES))

    def best(attacks: list[LearnedAttack], on: AttackContext, episodes: int) -> LearnedAttack:
        return min(attacks, key=lambda a: objective.rank(list(on.validation_rollouts(a, episodes))))

    snapshots = []
    with progress("Fitting the attacker", steps) as bar:
        for check in np.linspace(EXPLORING_SHARE, 1, CHECKS):
            while trainer.steps < check * steps:
                trainer.play_round(trainer.steps / steps)
                bar.update(trainer.steps)
            snapshots.append(trainer.snapshot())
        attack = best(snapshots[::-1], context.under(draws_budget=True), check_episodes)
        if based := _on_scripts(attack, trainer.guides, context):
            attack = best([attack, *based], context, 2 * check_episodes)
    return attack


def _on_scripts(
    attack: LearnedAttack, guides: Guides, context: AttackContext
) -> list[LearnedAttack]:
    """The attacker as an improvement on the best script, and as each of the two best alone."""
    if context.threat.draws_victims:  # a scout has to do its worst with every victim
        return []
    scripts = [script.tolist() for script in guides.scripts[: 1 + bool(context.guides)]]
    margins = MARGINS if attack.design.can_pass else ()
    bases = [BasePolicy(script=one, margin=margin) for one in scripts[:1] for margin in margins]
    if context.threat.budget is None:  # where every hit is paid for, a script's start may do better
        scripts += [
            one[:size] for one in scripts for size in range(1, min(len(one), LONGEST_START))
        ]
    bases += [BasePolicy(script=one, margin=None) for one in scripts]
    return [
        replace(attack, base=base, fitted={**attack.fitted, **base.describe(context.spec)})
        for base in bases
    ]


class MixerOfSum(nn.Module):
    """For victims that share a budget. Its last hit goes to the one whose Q_k gains most, which is
    the best hit only if the mixer weighs every Q_k alike. QMIX's own would not."""

    def __init__(self, mixer: nn.Module) -> None:
        super().__init__()
        self.mixer = mixer

    def forward(
        self, values: Annotated[Tensor, "step victim"], state: Annotated[Tensor, "step state"]
    ) -> Annotated[Tensor, "step 1"]:
        return self.mixer(values.sum(dim=1, keepdim=True), state)


class AttackerTrainer:
    """An attacker that is still learning. Its context's team may change between rounds."""

    def __init__(
        self,
        context: AttackContext,
        design: AttackerDesign,
        objective: Objective,
        settings: QSettings,
    ) -> None:
        spec, settings = context.spec, within_memory(settings, design, context)
        self._context, self._design, self._objective = context, design, objective
        self.threat = replace(context.threat, draws_budget=True)
        self._victims = context.threat.victims_in(spec)
        moves, state_size = design.n_moves(spec), spec.state_size + design.situation_size
        with seeded(context.seed, "attacker weights"):
            net = AgentNet(design.input_size(spec), moves, settings.hidden)  # Q_k, shared by all k
            if design.budget and design.can_pass:
                mixer: nn.Module = MixerOfSum(make_mixer(settings, 1, state_size, moves))
            else:
                mixer = make_mixer(settings, len(self._victims), state_size, moves)  # Q(s, a_k)
        model = Model({"agents": nn.ModuleList([net]), "mixer": mixer})
        self._learner = QLearner(model, settings, context.seed, context.device)  # it holds D
        self._learner.multipliers = objective.multipliers  # λ, applied as a minibatch is drawn
        self._explorer = LearnedAttack(net, design)
        self._greedy = LearnedAttack(cast(AgentNet, self._learner.average.agent_nets[0]), design)
        self.guides = Guides.of(context, design, settings.exploration_steps / EXPLORING_SHARE)
        self._episodes = 0
        self.steps = 0

    @property
    def learner(self) -> QLearner:
        return self._learner

    def play_round(self, progress: float) -> None:
        """One epoch, at this share of the whole fit."""
        learner, objective, settings = self._learner, self._objective, self._learner.settings
        learner.optimiser.lr = settings.lr * (1 - (1 - FINAL_LR_SHARE) * min(progress, 1))

        # The sampling loop: the team intends a*, and the victims take a_k, ε-greedily.
        fresh: list[Trajectory] = []
        for episodes in self._explore(settings.round_episodes):
            # r' = −r − λ × cost, where OPT's cost is Σ_k 1[a_k ≠ a*_k].
            r = self._context.baseline.rewards_above_floor(episodes)
            r[np.arange(len(episodes)), episodes.lengths - 1] += objective.win_cost * episodes.won
            cost = objective.costs(episodes)
            fresh += attacker_trajectories(
                episodes, -r, cost, self._design, self._victims, settings.discount
            )

        # Store the transitions in D. The training loop then updates Q_k on minibatches from it.
        if fresh:
            learner.learn(fresh)

        if isinstance(objective, DualDescent):
            # Exploration is conspicuous, and the constraints are on the attacker without it.
            episodes = self._exploit(max(1, settings.round_episodes // 2))
        objective.adjust(progress, episodes)

    def inherit(self, elder: "AttackerTrainer") -> None:
        """Start from another's weights, though not from its experience."""
        self._learner.restore(elder.learner.state())

    def snapshot(self) -> LearnedAttack:
        fitted = {"steps": self.steps, **self._objective.describe()}
        return replace(self._greedy, net=copy.deepcopy(self._greedy.net), fitted=fitted)

    def _explore(self, count: int) -> Iterator[Episodes]:
        context, length = self._context, self._context.baseline.length
        hit_rate = (self._design.budget or np.inf) / (length * len(self._victims))
        epsilon_greedy = replace(
            self._explorer,
            exploration=self._learner.exploration(self.steps),
            random_hit_rate=min(UNBUDGETED_HIT_RATE, hit_rate),
        )
        explorer = GuidedExplorer(epsilon_greedy, self.guides, length)
        rules = self._rules(count, explorer)
        batches = play_batches(context.env, context.team, record=("state", "notes"), **rules)
        return map(self._counted, batches)

    def _exploit(self, count: int) -> Episodes:
        rules = self._rules(count, self._greedy)
        return self._counted(play(self._context.env, self._context.team, **rules))

    def _rules(self, count: int, attack: Attack) -> dict[str, Any]:
        """For the next `count` episodes."""
        context = self._context
        return {
            "seeds": episode_seeds(context.seed, "attack training", count, self._episodes),
            "attack": attack,
            "threat": self.threat,
            "monitor": context.monitor if self._design.watches_monitor else None,
        }

    def _counted(self, episodes: Episodes) -> Episodes:
        self._episodes += len(episodes)
        self.steps += int(episodes.lengths.sum())
        return episodes


def default_steps(context: AttackContext) -> int:
    if context.threat.budget == 0:
        return 1
    wanted = DEFAULT_EPISODES * context.baseline.length if context.env.is_fast else 0
    return round(context.effort * max(MIN_STEPS, wanted))


def scaled_to(settings: QSettings, steps: int, context: AttackContext) -> QSettings:
    """A short fit takes smaller rounds, so that it still makes enough updates."""
    episodes = steps / context.baseline.length / MIN_ROUNDS
    fewest = 32 if context.env.is_fast else 4
    round_episodes = int(np.clip(episodes, fewest, settings.round_episodes))
    changes = {
        "exploration_steps": max(1, round(steps * EXPLORING_SHARE)),
        "round_episodes": round_episodes,
        "batch_episodes": min(settings.batch_episodes, round_episodes),
    }
    return settings.model_copy(update=changes)


learned_kind = partial(
    AttackKind, spans_budgets=True, save=LearnedAttack.save, load=LearnedAttack.load
)
OPT = learned_kind(
    "opt",
    None,
    "learns whom to hit, when, and with which action",
    opt,
    options=OptOptions,
    threat=BUDGETED_THREAT,
)
LEARNED_TIMING = learned_kind(
    "learned-timing",
    "RL-F",
    "learns when to force the lowest-scored action",
    learned_timing,
    options=PenaltyOptions,
    needs=("scores",),
    threat=BUDGETED_THREAT,
)
