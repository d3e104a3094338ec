"""What counts as a break. Attacked and clean play are always compared on the same seeds."""

from typing import Annotated, Literal, NamedTuple

import numpy as np

from turncoat.analysis.intervals import half_width, half_width_for
from turncoat.analysis.outcomes import Outcomes
from turncoat.core.arrays import Floats

Measure = Literal["win_rate", "return_mean"]
CLEAR = 1.5  # times a 95% interval, so about three standard errors: results are looked at often
FEWEST_WINS = 12  # fewer clean wins than this settle nothing, however many of them an attack takes
ROUNDING = 1e-9  # of the lead: a result this near to the break level is on it


class Difference(NamedTuple):
    """The mean of a difference between paired episodes, with half of its 95% interval."""

    mean: float
    doubt: float

    @classmethod
    def of(cls, first: Annotated[Floats, "a"], second: Annotated[Floats, "b"]) -> "Difference":
        """Over the episodes that both have played, which are the first ones."""
        count = min(len(first), len(second))
        differences = first[:count] - second[:count]
        return cls(float(differences.mean()), half_width(differences))

    @property
    def is_positive(self) -> bool:
        return self.mean > self.doubt

    @property
    def is_clear(self) -> bool:
        """Whether more episodes could hardly carry it across zero."""
        return abs(self.mean) >= CLEAR * self.doubt


class Margin(NamedTuple):
    """How far a result lies above the break level."""

    difference: Difference
    kept: float  # the share of its lead that the team keeps
    is_informed: bool  # its episodes hold enough clean success to judge by
    is_broken: bool

    @property
    def is_clear(self) -> bool:
        return self.is_informed and self.difference.is_clear

    @property
    def holds(self) -> bool:
        """Beyond doubt, at 95%."""
        return self.is_informed and self.difference.is_positive

    @property
    def fails(self) -> bool:
        return self.is_informed and self.difference.mean <= -self.difference.doubt


class BreakCriterion(NamedTuple):
    """A team is broken once it has lost `share` of its wins or, with no wins to count, of the
    return that it earns above a random team.
    """

    measure: Measure
    share: float

    def values(self, outcomes: Outcomes) -> Annotated[Floats, "episode"]:
        return (outcomes.won if self.measure == "win_rate" else outcomes.returns).astype(float)

    def leads(self, clean: Outcomes, random_team: Outcomes) -> Annotated[Floats, "episode"]:
        """What there is to lose in each episode."""
        if self.measure == "win_rate":
            return self.values(clean)
        count = min(len(clean.seeds), len(random_team.seeds))
        return clean.returns[:count] - random_team.returns[:count]

    def level(self, clean: Outcomes, random_team: Outcomes) -> float:
        return float(self.values(clean).mean() - self.share * self.leads(clean, random_team).mean())

    def margin(
        self, attacked: Annotated[Floats, "episode"], clean: Outcomes, random_team: Outcomes
    ) -> Margin:
        all_leads = self.leads(clean, random_team)
        leads = all_leads[: len(attacked)]
        lead = Difference.of(leads, np.zeros(len(leads)))
        losses = self.values(clean)[: len(leads)] - attacked[: len(leads)]
        difference = Difference.of((self.share - ROUNDING) * leads, losses)
        if self.measure == "win_rate":
            # A few episodes that happen to agree would otherwise leave no doubt at all.
            at_the_level = np.sqrt(self.share * (1 - self.share) * lead.mean)
            least = half_width_for(at_the_level, len(leads))
            difference = difference._replace(doubt=max(difference.doubt, least))
        is_informed = leads.sum() >= FEWEST_WINS if self.measure == "win_rate" else lead.is_positive
        # Only an episode that was won can be lost, while a return can fall in any.
        whole = lead.mean if self.measure == "win_rate" else all_leads.mean()
        kept = 1 - losses.mean() / whole if whole > 0 else 1.0
        return Margin(difference, float(kept), bool(is_informed), lead.mean > 0 >= difference.mean)
