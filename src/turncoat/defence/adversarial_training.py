"""The rounds of hardening, and which team is kept."""

from pathlib import Path

from turncoat.attacks.context import AttackContext
from turncoat.core.team import RandomTeam
from turncoat.core.threat import Threat
from turncoat.defence.opponent_pool import OpponentPool
from turncoat.learn.trainer import Trainer
from turncoat.store.subject import Subject
from turncoat.store.teams import TeamCard
from turncoat.training.from_scratch import finish
from turncoat.training.run import RESUME_FILE, CheckResult, TrainingRun, perform

WARM_UP_SHARE, MOST_WARM_UP_STEPS = 0.03, 60_000  # only the mixer or critic and the attackers learn
RELEASE = 2  # warm-ups, over which the agents then come up to full speed
TEAM_EPISODES_PER_ATTACKER_ROUND = 256
MOST_TEAM_ROUNDS = 4
CHECK_EPISODES = 1000
TRAINING_PER_CHECK = 10
CLEAN_ALLOWANCE = 0.02  # of the clean result, which may be lost for free
CLEAN_WEIGHT = 20.0  # a team that loses 1% more ranks with one from 20% of the run earlier


def fine_tune(
    trainer: Trainer, subject: Subject, folder: Path, card: TeamCard, budget: int
) -> None:
    env, seed, device = subject.env, trainer.seed, subject.source.device
    target = AttackContext(
        env=env, team=trainer.team, threat=Threat(budget=budget), seed=seed, device=device
    )
    episodes = env.affordable(CHECK_EPISODES)
    original = perform(env, subject.team, seed, "check", episodes).success
    floor = 0 if env.spec.has_wins else perform(env, RandomTeam(), seed, "check", episodes).success
    pool_of_attackers = OpponentPool(target, original, floor)
    scale = 1.0 if env.spec.has_wins else target.baseline.return_scale
    agent_weights = sum(weight.numel() for weight in trainer.learner.model["agents"].parameters())
    optimiser = trainer.learner.optimiser
    has_more = agent_weights < len(optimiser.vector)
    warm_up = has_more * min(WARM_UP_SHARE * card.steps, MOST_WARM_UP_STEPS)
    wanted = TEAM_EPISODES_PER_ATTACKER_ROUND // trainer.settings.round_episodes
    rounds = min(max(wanted, 1), MOST_TEAM_ROUNDS)

    def play_round() -> float:
        freedom = max(0.0, (trainer.steps - warm_up) / (RELEASE * warm_up)) if warm_up else 1.0
        optimiser.held, optimiser.freedom = agent_weights * (freedom < 1), freedom
        pool_of_attackers.learn()
        return sum(pool_of_attackers.train_team(trainer) for _ in range(rounds)) / rounds

    def judge() -> CheckResult:
        """Prefers the latest team, since the attackers of different times cannot be compared."""
        clean = perform(env, trainer.team, seed, "check", episodes)
        shortfall = max(0.0, (original - clean.success) / scale - CLEAN_ALLOWANCE)
        return CheckResult(clean, trainer.steps / card.steps - CLEAN_WEIGHT * shortfall)

    TrainingRun(
        trainer=trainer,
        folder=folder,
        card=card,
        steps=card.steps,
        check_episodes=TRAINING_PER_CHECK * episodes,
        play_round=play_round,
        judge=judge,
    ).run("Hardening")
    finish(folder, trainer, device)
    (folder / RESUME_FILE).unlink()
