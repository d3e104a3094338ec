"""Measure a team, clean or under attack."""

from typing import Any

from turncoat.analysis.outcomes import Outcomes, Performance, join, summarise
from turncoat.attacks.registry import attack_kind
from turncoat.attacks.target import AttackOptions, Target
from turncoat.core.seeds import episode_seeds
from turncoat.core.threat import Threat
from turncoat.rollout import play_batches
from turncoat.workflows.subject import Source, open_subject
from turncoat.workflows.threats import parse_start, parse_victims


def evaluate(
    team: Any,
    *,
    env: Any = None,
    opponent: Any = None,
    layout: Any = None,
    attack: Any = None,
    victims: Any = 0,
    budget: Any = None,
    start: Any = 0,
    episodes: int = 1000,
    seed: int = 0,
    **options: Any,
) -> Performance:
    with open_subject(Source(team, env, opponent, layout)) as subject:
        threat = Threat(
            victims=parse_victims(victims), budget=budget, start=parse_start(start, subject, seed)
        )
        target = Target(
            env=subject.env,
            team=subject.team,
            threat=threat,
            options=AttackOptions(**options),
            seed=seed,
        )
        made = attack_kind(attack).prepare(target) if attack else None
        batches = play_batches(
            subject.env,
            subject.team,
            episode_seeds(seed, "evaluation", episodes),
            attack=made,
            threat=threat,
        )
        return summarise(join([Outcomes.of(batch) for batch in batches]), subject.spec.has_wins)
