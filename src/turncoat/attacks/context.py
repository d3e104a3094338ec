"""What an attack is built against."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from turncoat.attacks.baseline import Baseline
from turncoat.core.attack import Attack
from turncoat.core.env import Env, EnvSpec
from turncoat.core.episodes import Detail, Episodes
from turncoat.core.monitor import Monitor
from turncoat.core.seeds import episode_seeds
from turncoat.core.team import Team
from turncoat.core.threat import Access, Threat
from turncoat.rollout import play_batches
from turncoat.rollout.state import require_access
from turncoat.util.errors import InputError


@dataclass(frozen=True, kw_only=True)
class AttackContext:
    """Whatever is tuned in a context uses episodes that no reported figure comes from."""

    env: Env
    team: Team
    threat: Threat
    monitor: Monitor | None = None
    options: Any = None  # an instance of the attack's own `AttackKind.options`
    guides: tuple[Attack, ...] = ()  # attacks found so far, to start from; the best first
    effort: float = 1.0  # scales the default amount of fitting and planning
    seed: int = 0
    device: str = "cpu"

    @property
    def spec(self) -> EnvSpec:
        return self.env.spec

    def under(self, **limits: Any) -> "AttackContext":
        """The same context, with these fields of its threat changed."""
        return replace(self, threat=replace(self.threat, **limits))

    def validation_rollouts(
        self, attack: Attack | None, episodes: int, record: Collection[Detail] = ()
    ) -> Iterator[Episodes]:
        """Play this many tuning episodes, or as many as a slow environment affords."""
        return play_batches(
            self.env,
            self.team,
            episode_seeds(self.seed, "attack tuning", self.env.affordable(episodes)),
            attack=attack,
            threat=self.threat,
            monitor=self.monitor if attack and "monitor" in attack.sees else None,
            record=record,
        )

    def grants(self, access: Access) -> bool:
        """Whether the threat allows this access, and there is something to see."""
        try:
            self.require(access)
        except InputError:
            return False
        return True

    def require(self, *sees: Access) -> None:
        """Refuse now, rather than after a fit, what the rollout would refuse."""
        require_access(sees, self.threat, self.env, self.team, self.monitor)

    @cached_property
    def baseline(self) -> Baseline:
        return Baseline.measure(self.env, self.team, self.seed)

    def standing(self, attack: Attack | None, episodes: int) -> tuple[float, float]:
        """The team's win rate and mean return in validation. Lower means a stronger attack."""
        batches = self.validation_rollouts(attack, episodes)
        results = np.hstack([np.stack([batch.won, batch.returns]) for batch in batches])
        win_rate, mean_return = results.mean(axis=1)
        return float(win_rate), float(mean_return)
