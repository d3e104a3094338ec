"""What a learned attacker pays for, beside the team's reward, and how its multipliers λ move."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np

from turncoat.core.arrays import Floats, Ints, one_hot
from turncoat.core.episodes import Episodes

# An attacker that pays from the start learns never to attack before it finds what hurts.
RAMP_START, RAMP_END = 0.15, 0.5
DUAL_STEP = 0.05
PRACTICE_MARGIN = 0.9  # aiming just inside a limit lets some attackers on the way meet it


class Objective(ABC):
    """The attacker's reward is −(team reward) − `win_cost` for a win − costs @ multipliers."""

    multipliers: Annotated[Floats, "cost"]
    win_cost: float = 0.0

    @abstractmethod
    def costs(self, episodes: Episodes) -> Annotated[Floats, "episode step cost"]: ...

    @abstractmethod
    def adjust(self, progress: float, greedy: Episodes) -> None:
        """Move the multipliers, given the share of the fit done and the attacker's present play."""

    @abstractmethod
    def rank(self, batches: Sequence[Episodes]) -> tuple[float, float]:
        """How far the attacker is outside its constraints, then what the team keeps."""

    def describe(self) -> dict[str, Any]:
        return {}

    def _team_keeps(self, batches: Sequence[Episodes]) -> float:
        return _mean([batch.returns + self.win_cost * batch.won for batch in batches])


class FixedMultiplier(Objective):
    """Every cost has the same multiplier λ."""

    def __init__(self, penalty: float, costs: int = 1, win_cost: float = 0.0) -> None:
        self._penalty = penalty
        self.multipliers = np.zeros(costs)
        self.win_cost = win_cost

    def adjust(self, progress: float, greedy: Episodes) -> None:
        share = np.clip((progress - RAMP_START) / (RAMP_END - RAMP_START), 0, 1)
        self.multipliers[:] = self._penalty * share

    def rank(self, batches: Sequence[Episodes]) -> tuple[float, float]:
        paid = _mean([self.costs(batch).sum(axis=(1, 2)) for batch in batches])
        return 0.0, self._team_keeps(batches) + self._penalty * paid

    def describe(self) -> dict[str, Any]:
        return {"penalty": self._penalty}


class PayPerHit(FixedMultiplier):
    """The sparse paper's equation 2."""

    def costs(self, episodes: Episodes) -> Annotated[Floats, "episode step 1"]:
        return episodes.hits.sum(axis=2, keepdims=True, dtype=np.float32)


class PayPerSurprise(FixedMultiplier):
    """The detection paper's reward −r + Σ λ z, at a fixed λ."""

    def __init__(self, penalty: float, agents: int, victims: Annotated[Ints, "victim"]) -> None:
        super().__init__(penalty, agents)
        self._victims = victims

    def costs(self, episodes: Episodes) -> Annotated[Floats, "episode step observer"]:
        return -episodes.heard.step_scores[..., self._victims].sum(axis=-1)


class DualDescent(Objective):
    """Most damage within constraints: λ ← max(0, λ + η × excess), as in the detection paper."""

    def __init__(self, constraints: int, return_scale: float) -> None:
        self.multipliers = np.zeros(constraints)
        self._return_scale = return_scale

    @abstractmethod
    def usage(self, episodes: Episodes) -> tuple[Floats, Floats]:
        """What each episode used of each constraint and was allowed, as "episode cost"."""

    @abstractmethod
    def _cost_scale(self, allowed: Annotated[Floats, "cost"]) -> Annotated[Floats, "cost"]:
        """The size of an episode's cost, which puts η in the units of the game."""

    def adjust(self, progress: float, greedy: Episodes) -> None:
        used, allowed = (part.mean(axis=0) for part in self.usage(greedy))
        scale = np.maximum(self._cost_scale(allowed), 1e-6)
        excess = np.clip((used - PRACTICE_MARGIN * allowed) / scale, -1, 1)
        if progress > RAMP_START:
            self.multipliers[:] = np.maximum(
                0, self.multipliers + DUAL_STEP * self._return_scale / scale * excess
            )

    def rank(self, batches: Sequence[Episodes]) -> tuple[float, float]:
        used, allowed = (
            np.concatenate(parts).mean(axis=0)
            for parts in zip(*map(self.usage, batches), strict=True)
        )
        return float(np.maximum(used - allowed, 0).sum()), self._team_keeps(batches)

    def describe(self) -> dict[str, Any]:
        return {"multipliers": self.multipliers.round(6).tolist()}


class KeepNormal(DualDescent):
    """The paper's constraint on each observer, Σ γᵗ z ≥ Σ γᵗ β, over the steps that it scores."""

    def __init__(
        self,
        floor: float,
        discount: float,
        agents: int,
        victims: Annotated[Ints, "victim"],
        return_scale: float,
    ) -> None:
        super().__init__(agents * len(victims), return_scale)
        self._floor, self._discount, self._victims = floor, discount, victims

    def costs(self, episodes: Episodes) -> Annotated[Floats, "episode step pair"]:
        surprise, allowance = self._by_step(episodes)
        return surprise - allowance

    def usage(self, episodes: Episodes) -> tuple[Floats, Floats]:
        surprise, allowance = self._by_step(episodes)
        weights = self._discount ** np.arange(surprise.shape[1])
        return weights @ surprise, weights @ allowance

    def _cost_scale(self, allowed: Annotated[Floats, "cost"]) -> Annotated[Floats, "cost"]:
        return np.maximum(allowed, 1)

    def _by_step(self, episodes: Episodes) -> tuple[Floats, Floats]:
        heard, shape = episodes.heard, (*episodes.rewards.shape, -1)
        scored = np.isfinite(heard.suspicion[..., self._victims]).reshape(shape)
        surprise = -heard.step_scores[..., self._victims].reshape(shape)
        return surprise, scored * np.float32(-self._floor)


class AvoidAlarm(DualDescent):
    """For any score: the alarm may sound in at most a given share of episodes."""

    def __init__(self, detection_rate: float, return_scale: float, wins: bool) -> None:
        super().__init__(1, return_scale)
        self._detection_rate = detection_rate
        self.win_cost = return_scale * wins

    def costs(self, episodes: Episodes) -> Annotated[Floats, "episode step 1"]:
        """One in all, on the step of the first alarm."""
        return one_hot(episodes.alarm_step, episodes.rewards.shape[1])[..., None]

    def usage(self, episodes: Episodes) -> tuple[Floats, Floats]:
        alarmed = self.costs(episodes).sum(axis=1)
        return alarmed, np.full_like(alarmed, self._detection_rate)

    def _cost_scale(self, allowed: Annotated[Floats, "cost"]) -> Annotated[Floats, "cost"]:
        return np.full_like(allowed, 0.5)

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"detection_rate": self._detection_rate}


def _mean(parts: Sequence[Annotated[Floats, "episode"]]) -> float:
    return float(np.concatenate(parts).mean())
