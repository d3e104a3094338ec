"""The rounds of hardening, and which team is kept."""

from pathlib import Path

from turncoat.attacks.context import AttackContext
from turncoat.core.threat import Threat
from turncoat.defence.fine_tuning import trainable
from turncoat.defence.opponent_pool import OpponentPool
from turncoat.defence.reference import CleanReference
from turncoat.learn.trainer import Trainer
from turncoat.store.subject import Subject
from turncoat.store.teams import TEAM_FILE, TeamCard, write_team
from turncoat.store.weights import prefixed, under
from turncoat.training.run import RESUME_FILE, CheckResult, TrainingRun, finish

WARM_UP_SHARE, MOST_WARM_UP_STEPS = 0.03, 60_000  # only the mixer or critic and the attackers learn
RELEASE = 2  # warm-ups, over which the agents then come up to full speed
TEAM_EPISODES_PER_ATTACKER_ROUND = 256
MOST_TEAM_ROUNDS = 4
TRAINING_PER_CHECK = 10
LARGEST_OFFSET = 10  # in return scales: a larger one would drown what the team's actions change


def fine_tune(
    trainer: Trainer,
    subject: Subject,
    reference: CleanReference,
    folder: Path,
    card: TeamCard,
    budget: int,
) -> None:
    """Leaves in `folder` the latest team that keeps the clean result, or else the original."""
    env, seed, device = subject.env, trainer.seed, subject.source.device
    context = AttackContext(
        env=env, team=trainer.team, threat=Threat(budget=budget), seed=seed, device=device
    )
    if abs(context.baseline.return_floor) > LARGEST_OFFSET * context.baseline.return_scale:
        trainer.rewards_of = context.baseline.rewards_above_floor
    pool = OpponentPool(context, reference)
    agent_weights = sum(weight.numel() for weight in trainer.learner.model["agents"].parameters())
    optimiser = trainer.learner.optimiser
    has_more = agent_weights < len(optimiser.vector)
    warm_up = has_more * min(WARM_UP_SHARE * card.steps, MOST_WARM_UP_STEPS)
    wanted = TEAM_EPISODES_PER_ATTACKER_ROUND // trainer.settings.round_episodes
    rounds = min(max(wanted, 1), MOST_TEAM_ROUNDS)

    def play_round() -> float:
        freedom = max(0.0, (trainer.steps - warm_up) / (RELEASE * warm_up)) if warm_up else 1.0
        optimiser.held, optimiser.freedom = agent_weights * (freedom < 1), freedom
        pool.learn()
        return sum(pool.train_team(trainer) for _ in range(rounds)) / rounds

    def check() -> CheckResult:
        """Prefers the latest team, since the attackers of different times cannot be compared."""
        clean = reference.check(env, trainer.team, seed)
        return CheckResult(clean, trainer.steps / card.steps if reference.allows(clean) else -1)

    TrainingRun(
        trainer=trainer,
        folder=folder,
        card=card,
        check_episodes=TRAINING_PER_CHECK * reference.clean.episodes,
        play_round=play_round,
        check=check,
        least_score=0,
        opponents=pool,
    ).run("Hardening")
    if not (folder / TEAM_FILE).is_file():
        _write_original(subject, folder, card)
    finish(folder, trainer)
    (folder / RESUME_FILE).unlink()


def _write_original(subject: Subject, folder: Path, card: TeamCard) -> None:
    """Its card tells it from a fine-tuned team by its 0 steps."""
    team = trainable(subject)
    own = subject.card.model_dump(include={"algo", "settings"}) if subject.card else {}
    weights = prefixed("agents", team.nets.state_dict())
    weights |= prefixed("mixer", under("mixer", subject.weights))
    write_team(folder, card.model_copy(update=own | {"steps": 0, "output": team.output}), weights)
