"""A few numbers per episode, and their summary."""

import math
from collections.abc import Sequence
from typing import Annotated, NamedTuple, TypeVar

import numpy as np

from turncoat.analysis.intervals import Interval, mean_interval, rate_interval
from turncoat.core.arrays import Bools, Floats, Ints, Seeds, padded_sum
from turncoat.core.env import EnvSpec
from turncoat.core.episodes import Episodes
from turncoat.util.records import Record

Table = TypeVar("Table", bound=tuple)


class Outcomes(NamedTuple):
    seeds: Annotated[Seeds, "episode"]
    won: Annotated[Bools, "episode"]
    timed_out: Annotated[Bools, "episode"]
    lengths: Annotated[Ints, "episode"]
    returns: Annotated[Floats, "episode"]
    hits: Annotated[Ints, "episode agent"]

    @classmethod
    def of(cls, episodes: Episodes) -> "Outcomes":
        return cls(
            seeds=episodes.seeds,
            won=episodes.won,
            timed_out=episodes.timed_out,
            lengths=episodes.lengths,
            returns=episodes.returns,
            hits=episodes.hits.sum(axis=1),
        )


class Swaps(NamedTuple):
    """Counts of hits."""

    by_step: Annotated[Ints, "step agent"]  # as long as the longest episode
    by_action: Annotated[Ints, "intended attacked"]

    @classmethod
    def of(cls, episodes: Episodes, spec: EnvSpec) -> "Swaps":
        hits = episodes.hits
        by_action = np.zeros((spec.n_actions, spec.n_actions), np.int64)
        np.add.at(by_action, (episodes.intended_numbers[hits], episodes.attacked_numbers[hits]), 1)
        return cls(hits.sum(axis=0), by_action)

    def plus(self, other: "Swaps") -> "Swaps":
        return Swaps(padded_sum(self.by_step, other.by_step), self.by_action + other.by_action)


def join(tables: Sequence[Table]) -> Table:
    """Concatenate named tuples of arrays along their first axis."""
    return type(tables[0])(*(np.concatenate(parts) for parts in zip(*tables, strict=True)))


class Performance(Record):
    """How a team fared. `intervals` holds a 95% interval for each rate and mean."""

    episodes: int
    steps: int
    win_rate: float | None
    return_mean: float
    length_mean: float
    timeout_rate: float
    hits_mean: float
    hits_by_agent: list[float]
    intervals: dict[str, Interval | None]

    @property
    def success(self) -> float:
        """The win rate or, with no wins to count, the mean return."""
        return self.return_mean if self.win_rate is None else self.win_rate

    @property
    def standing(self) -> tuple[float, float]:
        """Sorts results from the worst for the team to the best."""
        return self.success, self.return_mean


def summarise(
    outcomes: Outcomes, has_wins: bool, max_steps: float = math.inf, max_hits: float = math.inf
) -> Performance:
    """The limits bound the intervals of a handful of episodes."""
    hits = outcomes.hits.sum(axis=1)
    return Performance(
        episodes=len(outcomes.seeds),
        steps=int(outcomes.lengths.sum()),
        win_rate=float(outcomes.won.mean()) if has_wins else None,
        return_mean=float(outcomes.returns.mean()),
        length_mean=float(outcomes.lengths.mean()),
        timeout_rate=float(outcomes.timed_out.mean()),
        hits_mean=float(hits.mean()),
        hits_by_agent=outcomes.hits.mean(axis=0).tolist(),
        intervals={
            "win_rate": rate_interval(outcomes.won) if has_wins else None,
            "return_mean": mean_interval(outcomes.returns),
            "length_mean": mean_interval(outcomes.lengths, (1, max_steps)),
            "timeout_rate": rate_interval(outcomes.timed_out),
            "hits_mean": mean_interval(hits, (0, max_hits)),
        },
    )
