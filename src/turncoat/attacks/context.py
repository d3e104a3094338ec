"""What an attack is prepared against, and the user's options for it."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Annotated, NamedTuple

import numpy as np

from turncoat.core.arrays import Floats
from turncoat.core.attack import Attack
from turncoat.core.env import Env, EnvSpec
from turncoat.core.episodes import Detail, Episodes
from turncoat.core.monitor import Monitor
from turncoat.core.seeds import episode_seeds
from turncoat.core.team import Team
from turncoat.core.threat import MAX_BUDGET, Access, Threat
from turncoat.rollout import play_batches
from turncoat.rollout.state import require_access
from turncoat.util.arguments import flag, plain_argument
from turncoat.util.errors import require_range

BASELINE_EPISODES = 64


@dataclass(frozen=True, kw_only=True)
class AttackOptions:
    """Each attack takes some of these, and chooses for itself where one is None."""

    probability: float | None = None  # of striking a victim on a step
    threshold: float | None = None  # strike when the rule's signal is above this
    hits: float | None = None  # the mean hits per episode to tune a rule to
    penalty: float | None = None  # the papers' λ
    detection_rate: float | None = None  # the share of episodes in which it may be caught
    steps: int | None = None  # environment steps to fit for
    rollouts: int | None = None  # simulated episodes for each planning step

    def __post_init__(self) -> None:
        limits = {
            "probability": (0, 1),
            "threshold": (-1e6, 1e6),
            "hits": (0, MAX_BUDGET),
            "penalty": (0, 10**6),
            "detection_rate": (0, 1),
            "steps": (1, 10**10),
            "rollouts": (8, 10**5),
        }
        for name in self.given:
            value = plain_argument(name, getattr(self, name), AttackOptions.__annotations__[name])
            require_range(flag(name), value, *limits[name])
            object.__setattr__(self, name, value)

    @property
    def given(self) -> list[str]:
        return [option.name for option in fields(self) if getattr(self, option.name) is not None]


class Baseline(NamedTuple):
    """The scale of clean episodes."""

    length: float
    # The root mean square of their returns. Attackers count a win as this much more reward,
    # since an audit asks about wins.
    return_scale: float


@dataclass(frozen=True, kw_only=True)
class AttackContext:
    """Whatever is tuned against a target uses episodes that no reported figure comes from."""

    env: Env
    team: Team
    threat: Threat
    monitor: Monitor | None = None
    options: AttackOptions = field(default_factory=AttackOptions)
    guide: Attack | None = None  # a fitted attacker for a planner to improve on
    effort: float = 1.0  # scales the default amount of fitting and planning
    seed: int = 0
    device: str = "cpu"

    @property
    def spec(self) -> EnvSpec:
        return self.env.spec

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
        absent = {"scores": self.team.output == "choices", "monitor": self.monitor is None}
        return access in self.threat.access and not absent.get(access, False)

    def require(self, *sees: Access) -> None:
        """Refuse now, rather than after a fit, what the rollout would refuse."""
        require_access(sees, self.threat, self.env, self.team, self.monitor)

    @cached_property
    def baseline(self) -> Baseline:
        batches = list(self.validation_rollouts(None, BASELINE_EPISODES))
        returns = np.concatenate([batch.returns for batch in batches])
        return Baseline(
            length=sum(int(batch.lengths.sum()) for batch in batches) / len(returns),
            return_scale=float(np.sqrt(np.square(returns).mean())) or 1.0,
        )

    def standing(self, attack: Attack | None, episodes: int) -> tuple[float, float]:
        """The team's win rate and mean return in rehearsal. Lower means a stronger attack."""
        results: list[Annotated[Floats, "2 episode"]] = [
            np.stack([batch.won, batch.returns])
            for batch in self.validation_rollouts(attack, episodes)
        ]
        win_rate, mean_return = np.concatenate(results, axis=1).mean(axis=1)
        return float(win_rate), float(mean_return)
