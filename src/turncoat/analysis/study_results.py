"""What a study found: `results.json`, from which its tables and its page are made."""

from collections.abc import Hashable
from functools import cached_property
from typing import Any

from pydantic import ConfigDict, Field

from turncoat.analysis.caveats import Caveat
from turncoat.analysis.detection_curves import Curves, WindowPoint
from turncoat.analysis.outcomes import Performance
from turncoat.core.threat import Threat
from turncoat.util.files import Document
from turncoat.util.records import Record

CLEAN = "none"
OUTCOME_FIELDS = ("win_rate", "return_mean", "hits_mean", "length_mean", "timeout_rate")
DETECTION_FIELDS = (
    "auc",
    "length_auc",
    "alarm_rate",
    "false_alarm_rate",
    "time_to_detect",
    "detection_rate",
    "delay",
    "named_right",
)


class Setting(Record):
    """One cell of a grid, which is run once for each seed."""

    grid: str
    env: str
    env_version: str
    team: str
    fingerprint: str | None  # None for a team that the study trains
    attack: str = CLEAN
    options: str = ""
    victims: str = ""
    start: str = ""
    monitor: str
    episodes: int
    seeds: tuple[int, ...]
    drop_extremes: bool

    @property
    def section(self) -> Hashable:
        """The same for all the settings that one team is played under, in one grid."""
        protocol = self.episodes, self.seeds, self.drop_extremes
        return self.grid, self.env, self.env_version, self.team, self.fingerprint, protocol

    @property
    def attack_label(self) -> str:
        return f"{self.attack} {self.options}".strip()

    @property
    def aimed_attack(self) -> str:
        if self.attack == CLEAN:
            return "no attack"
        start = f" from {self.start}" if self.start != "0" else ""
        return f"{self.attack_label} on {self.victims}{start}"


class Figures(Performance):
    """The part of an evaluation that does not depend on where or when it ran."""

    model_config = ConfigDict(extra="ignore")

    attack_settings: dict[str, Any] | None = None
    threat: Threat | None = None
    auc: float | None = None
    length_auc: float | None = None
    alarm_rate: float | None = None
    false_alarm_rate: float | None = None
    time_to_detect: float | None = None
    detection_rate: float | None = None
    delay: float | None = None
    named_right: float | None = None
    expectedly_undetectable: bool | None = None
    # To read it against: a random team beside a clean run, and a plain rule beside a search.
    control: Performance | None = None

    @property
    def fitted(self) -> bool:
        return self.control is not None or "steps" in (self.attack_settings or {})


class StudyCurves(Curves):
    by_window: list[WindowPoint]


class Run(Record):
    seed: int
    job: str
    figures: Figures
    curves: StudyCurves | None


class Series(Record):
    """A setting, and those of its runs that have finished."""

    setting: Setting
    runs: list[Run]
    caveats: list[Caveat] = Field(default_factory=list)

    @property
    def is_complete(self) -> bool:
        return len(self.runs) == len(self.setting.seeds)

    @cached_property
    def kept(self) -> list[Run]:
        """Without the team's best and worst run if so asked, once all are there to be ranked."""
        if not (self.setting.drop_extremes and self.is_complete):
            return self.runs
        middle = sorted(self.runs, key=lambda run: run.figures.standing)[1:-1]
        return sorted(middle, key=lambda run: run.seed)

    def values(self, field: str) -> list[float]:
        found = (getattr(run.figures, field) for run in self.kept)
        return [value for value in found if value is not None]

    @property
    def doubts(self) -> str:
        return " ".join(caveat.message for caveat in self.caveats)

    @property
    def measure(self) -> str:
        return "win_rate" if self.values("win_rate") else "return_mean"


class StudyResults(Document):
    FORMAT_VERSION = 2
    MAY_HOLD_NAN = True  # a threshold is infinite where no agent was scored

    title: str
    command: str
    version: str
    unfinished_jobs: int
    failures: list[str]
    series: list[Series]
