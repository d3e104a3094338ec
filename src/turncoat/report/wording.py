"""Numbers, names and places as a reader sees them."""

import functools
import os
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from pydantic import BaseModel

from turncoat.analysis.audit_results import Audit, Level, Point
from turncoat.analysis.numbers import counted, number, percent
from turncoat.analysis.study_results import Series, Setting
from turncoat.core.threat import Threat
from turncoat.util.arguments import printable, user_path

RATE_FIELDS = ("named_right", "step_named_right")  # besides those named `*_rate`
LABELS = {
    "win_rate": "Wins",
    "return_mean": "Return",
    "length_mean": "Length",
    "timeout_rate": "Timeouts",
    "hits_mean": "Hits used",
    "alarm_rate": "Alarms",
    "detection_rate": "Caught",
    "false_alarm_rate": "False alarms",
    "auc": "AUC",
    "length_auc": "AUC of length alone",
}


def shareable(text: str) -> str:
    """Printable, and with `~` for the home folder, whose name is often its owner's."""
    if "/" in text or "\\" in text:
        text = _folder_pattern(str(user_path("~"))).sub("~", text)
    return printable(text)


@functools.cache
def _folder_pattern(folder: str) -> re.Pattern[str]:
    spellings = {re.escape(path) for path in (folder, os.path.realpath(folder)) if len(path) > 1}
    return re.compile(rf"(?<![\w.~/-])(?:{'|'.join(sorted(spellings)) or '(?!)'})(?![\w.-])")


def shorten(text: str, width: int) -> str:
    """Cuts the middle, since paths and numbered names differ at their ends."""
    text, head = shareable(text), width // 3
    return text if len(text) <= width else f"{text[:head]}…{text[head + 1 - width :]}"


def label(field: str) -> str:
    return LABELS.get(field, field.replace("_", " ").capitalize())


def is_rate(field: str) -> bool:
    return field in RATE_FIELDS or (field.endswith("_rate") and field != "learning_rate")


@dataclass(frozen=True)
class Estimate:
    """A measured value with its 95% interval."""

    value: float
    interval: tuple[float, float] | None = None
    is_rate: bool = False

    @property
    def ends(self) -> tuple[float, float]:
        return self.interval or (self.value, self.value)

    @property
    def text(self) -> str:
        return self._format(self.value)

    @property
    def range_text(self) -> str:
        if self.interval is None:
            return ""
        low, high = (self._format(end).removesuffix("%") for end in self.interval)
        return f"[{low}, {high}]"

    def _format(self, value: float) -> str:
        if self.is_rate:
            return percent(value)
        width = self.interval[1] - self.interval[0] if self.interval else None
        return number(value, width, like=max(map(abs, self.ends)))

    def __str__(self) -> str:
        return f"{self.text} {self.range_text}".strip()


def estimate(record: BaseModel | None, field: str) -> Estimate | None:
    """A record's field with its entry in `intervals`; None if it was not measured."""
    value = getattr(record, field, None)
    if value is None:
        return None
    return Estimate(value, getattr(record, "intervals", {}).get(field), is_rate(field))


def measured(record: BaseModel, field: str) -> Estimate:
    """As `estimate`, for a field that is always there."""
    found = estimate(record, field)
    assert found is not None, field
    return found


def place(env: str) -> str:
    """Where a figure was measured."""
    simulators = {
        "battle": "turncoat's battle simulator, not StarCraft II",
        "tag": "turncoat's Tag simulator",
        "spread": "turncoat's Spread simulator",
        "foraging": "turncoat's foraging simulator",
    }
    simulator = simulators.get(re.split("[:?]", env)[0])
    return f"{env} ({simulator})" if simulator else env


class Origin(NamedTuple):
    """Whose figures an export holds, and where they were measured."""

    team: str
    envs: tuple[str, ...]
    fingerprint: str = ""

    @classmethod
    def of(cls, source: Audit | Setting) -> "Origin":
        return cls(source.team, (source.env,), source.fingerprint or "")

    @property
    def places(self) -> str:
        return " and ".join(map(place, self.envs))

    def __str__(self) -> str:
        start = f"Team {shorten(self.team, 120)}, measured" if self.team else "Measured"
        return f"{start} in {shorten(self.places, 200)}"

    def file_name(self, name: str) -> str:
        """The checksum tells apart teams of one name, and one team in two environments."""
        words = re.findall(r"[^\W_]+", shorten(self.team, 48))
        checksum = zlib.crc32(ascii(tuple(self)).encode()) >> 8
        return "-".join(["turncoat", *words, f"{checksum:06x}", name])


def has_own_names(audit: Audit) -> bool:
    """Whether each agent has a name, rather than a role that others may share."""
    return len(set(audit.agent_names)) == len(audit.agent_names) > 1


def agent_name(audit: Audit, agent: int) -> str:
    return audit.agent_names[agent] if has_own_names(audit) else audit.agent_label(agent)


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def agent_names(audit: Audit, agents: Sequence[int]) -> str:
    if has_own_names(audit) or len(agents) == 1:
        return listed([agent_name(audit, agent) for agent in agents])
    return f"agents {listed([str(agent) for agent in agents])}"


def ranked_swaps(audit: Audit) -> list[tuple[str, str, int]]:
    """(Intended, executed, hits), the commonest first."""
    swaps = [
        (audit.action_names[intended], audit.action_names[executed], count)
        for intended, counts in enumerate(audit.headline.hits_by_action)
        for executed, count in enumerate(counts)
        if count
    ]
    return sorted(swaps, key=lambda swap: -swap[2])


def reach(strength: float) -> str:
    return "full strength" if strength == 1 else f"{100 * strength:.3g}% strength"


def about_hits(audit: Audit) -> str:
    if audit.strength is None:
        return "A hit is one sabotaged action."
    if audit.strength == 1:
        return "A hit at full strength moves one action anywhere in its range."
    return f"A hit moves one action by up to {100 * audit.strength:.3g}% of its range."


def hits_to_break(found: Audit | Level) -> int | str:
    if found.hits_to_break is None:
        return f"> {found.largest_budget_tried}"
    return found.hits_to_break


def victims_label(threat: Threat) -> str:
    if threat.victims is None:
        return f"any {threat.role or 'agent'}"
    return f"agent{'s' * (len(threat.victims) > 1)} {', '.join(map(str, threat.victims))}"


def aimed_label(point: Point) -> str:
    """An attack with its victims, if they were fixed."""
    if point.threat.victims is None and point.threat.role is None:
        return point.attack
    return f"{point.attack} on {victims_label(point.threat)}"


def attack_label(point: Point) -> str:
    """The same with its budget, if it has one."""
    budget = f", {counted(point.budget, 'hit')}" if point.budget else ""
    return f"{aimed_label(point)}{budget}"


def mean_over_seeds(series: Series, field: str) -> Estimate | None:
    """One run has an interval over its episodes. Several have their spread to show instead."""
    if len(series.kept) == 1:
        return estimate(series.kept[0].figures, field)
    values = series.values(field)
    return Estimate(fmean(values), None, is_rate(field)) if values else None
