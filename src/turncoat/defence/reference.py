"""What hardening is measured against, and whether it worked."""

import math
from typing import Literal, NamedTuple, Self

from turncoat.analysis.audit_results import Audit
from turncoat.analysis.outcomes import Performance
from turncoat.attacks.baseline import Baseline
from turncoat.core.env import Env
from turncoat.core.episodes import Episodes
from turncoat.core.team import RandomTeam, Team
from turncoat.training.run import perform
from turncoat.util.records import Record

CHECK_EPISODES = 1000
CLEAN_ALLOWANCE = 0.02  # of the scale
LEAST_LEAD = 0.1  # of the scale, for a team that plays hardly better than a random one


class HardeningVerdict(Record):
    verdict: str  # one sentence
    worked: bool


class CleanReference(NamedTuple):
    """The original's clean result. Only differences of returns, in their own scale, are used."""

    clean: Performance
    measure: Literal["win_rate", "return_mean"]
    lead: float  # what an attack can take: every win, or the return above a random team's
    scale: float  # 1 for wins

    @classmethod
    def of(cls, env: Env, team: Team, seed: int) -> Self:
        clean = cls.check(env, team, seed)
        if clean.win_rate:
            return cls(clean, "win_rate", clean.win_rate, 1.0)
        scale = Baseline.measure(env, team, seed).return_scale
        lead = clean.return_mean - cls.check(env, RandomTeam(), seed).return_mean
        return cls(clean, "return_mean", max(lead, LEAST_LEAD * scale), scale)

    @staticmethod
    def check(env: Env, team: Team, seed: int) -> Performance:
        """Every team is checked on the same episodes."""
        return perform(env, team, seed, "check", env.affordable(CHECK_EPISODES))

    def allows(self, clean: Performance) -> bool:
        return self._is_allowed(self._value(self.clean) - self._value(clean))

    def harm(self, episodes: Episodes) -> float:
        """0 if the team did as well as the original does clean, and 1 if it lost all of `lead`."""
        results = episodes.won if self.measure == "win_rate" else episodes.returns
        return (self._value(self.clean) - float(results.mean())) / self.lead

    def judge(self, before: Audit, after: Audit, kept_original: bool) -> HardeningVerdict:
        """It worked if hits to break rose beyond noise, at no more than the allowed cost."""
        old, new = before.hits_to_break, after.hits_to_break
        change = f"from {_hits_to_break(before)} to {_hits_to_break(after)}"
        if kept_original:
            why = "every fine-tuned team lost too much of the clean result, so the original is kept"
        elif not self._is_allowed(self._certain_fall(before.clean, after.clean)):
            fall = (self._value(before.clean) - self._value(after.clean)) / self.scale
            why = (
                f"the clean result fell by {100 * fall:.1f} points where "
                f"{100 * CLEAN_ALLOWANCE:.0f} are allowed, and hits to break went {change}"
            )
        elif old == new:
            why = f"hits to break stayed at {_hits_to_break(after)}"
            why += ", so these audits can show no gain" if new is None else ""
        elif old is None or (new is not None and new < old):
            why = f"hits to break fell {change}"
        elif not after.holds_against(old + 1):
            why = f"hits to break went {change}, but that rise is within noise"
        else:
            sentence = f"Hardening worked: hits to break rose {change}."
            return HardeningVerdict(verdict=sentence, worked=True)
        return HardeningVerdict(verdict=f"Hardening failed: {why}.", worked=False)

    def _value(self, performance: Performance) -> float:
        return getattr(performance, self.measure)

    def _is_allowed(self, fall: float) -> bool:
        return round(fall / self.scale, 9) <= CLEAN_ALLOWANCE

    def _certain_fall(self, before: Performance, after: Performance) -> float:
        """The lower end of Newcombe's 95% interval for the difference."""
        first, second = self._value(before), self._value(after)
        low, _ = before.intervals[self.measure] or (first, first)
        _, high = after.intervals[self.measure] or (second, second)
        return first - second - math.hypot(first - low, high - second)


def _hits_to_break(audit: Audit) -> str:
    count = audit.hits_to_break
    if count is None:
        return f"more than {audit.largest_budget_tried}"
    return str(count or "0 (no better than a random team)")
