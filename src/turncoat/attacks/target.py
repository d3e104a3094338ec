"""What an attack is prepared against, and the user's options for it."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, fields
from typing import Annotated

import numpy as np

from turncoat.core.arrays import Floats
from turncoat.core.attack import Attack
from turncoat.core.env import Env, EnvSpec
from turncoat.core.episodes import Detail, Episodes
from turncoat.core.errors import require_range
from turncoat.core.monitor import Monitor
from turncoat.core.seeds import episode_seeds
from turncoat.core.team import Team
from turncoat.core.threat import MAX_BUDGET, Threat
from turncoat.rollout import play_batches


@dataclass(frozen=True, kw_only=True)
class AttackOptions:
    """Each attack takes some of these, and chooses for itself where one is None."""

    probability: float | None = None  # of striking a victim on a step
    threshold: float | None = None  # strike when the rule's signal is above this
    hits: float | None = None  # the mean hits per episode to tune a rule to
    penalty: float | None = None  # the papers' λ
    steps: int | None = None  # environment steps to fit for
    rollouts: int | None = None  # simulated episodes for each planning step

    def __post_init__(self) -> None:
        limits = {
            "probability": (0, 1),
            "threshold": (-1e6, 1e6),
            "hits": (0, MAX_BUDGET),
            "penalty": (0, 10**6),
            "steps": (1, 10**10),
            "rollouts": (8, 10**5),
        }
        for name in self.given:
            require_range(f"--{name}", getattr(self, name), *limits[name])

    @property
    def given(self) -> list[str]:
        return [option.name for option in fields(self) if getattr(self, option.name) is not None]


@dataclass(frozen=True, kw_only=True)
class Target:
    """Whatever is tuned against a target uses episodes that no reported figure comes from."""

    env: Env
    team: Team
    threat: Threat
    monitor: Monitor | None = None
    options: AttackOptions = field(default_factory=AttackOptions)
    seed: int = 0
    device: str = "cpu"

    @property
    def spec(self) -> EnvSpec:
        return self.env.spec

    def rehearse(
        self, attack: Attack | None, episodes: int, record: Collection[Detail] = ()
    ) -> Iterator[Episodes]:
        return play_batches(
            self.env,
            self.team,
            episode_seeds(self.seed, "attack tuning", episodes),
            attack=attack,
            threat=self.threat,
            monitor=self.monitor if attack and "monitor" in attack.sees else None,
            record=record,
        )

    def standing(self, attack: Attack | None, episodes: int) -> tuple[float, float]:
        """The team's win rate and mean return in rehearsal. Lower means a stronger attack."""
        results: list[Annotated[Floats, "2 episode"]] = [
            np.stack([batch.won, batch.returns]) for batch in self.rehearse(attack, episodes)
        ]
        win_rate, mean_return = np.concatenate(results, axis=1).mean(axis=1)
        return float(win_rate), float(mean_return)
