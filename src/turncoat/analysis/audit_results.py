"""What an audit stores: `results.json` and `replays.json`. Reports are made from these alone."""

from typing import Any, Literal

from turncoat.analysis.detection import AlarmRate, Detection
from turncoat.analysis.detection_curves import Curves
from turncoat.analysis.outcomes import Performance
from turncoat.core.threat import Access, Threat
from turncoat.util.files import Document
from turncoat.util.records import Record

RESULTS_FILE = "results.json"
REPLAYS_FILE = "replays.json"


class Point(Record):
    """One attack under one threat, on the reported episodes."""

    attack: str
    threat: Threat
    sees: tuple[Access, ...]
    settings: dict[str, Any]
    performance: Performance
    detection: Detection | None  # None where no monitor could be fitted

    @property
    def budget(self) -> int:
        return self.threat.budget or 0


class Level(Record):
    """What an attacker with a given access can do."""

    name: str
    description: str
    hits_to_break: int | None
    largest_budget_tried: int
    strongest: list[Point]  # at each budget, as chosen on other episodes than these


class AgentRank(Record):
    agent: int
    role: str
    point: Point  # the strongest attack on this agent alone


class Headline(Record):
    """The attack that the verdict is about: at hits to break, or else at the largest budget."""

    point: Point
    hits_by_step: list[list[int]]  # counts, as [step][agent]
    hits_by_action: list[list[int]]  # counts, as [intended][executed]
    curves: Curves | None


class MonitorResults(Record):
    score: str
    threshold: float
    false_alarm_rate: float  # as asked for
    clean: AlarmRate  # as measured
    stealthy: list[Point]  # attackers that know the monitor, and hide from it


class Caveat(Record):
    """A reason why the result may mislead."""

    kind: Literal[
        "barely-trained", "rule-beat-learner", "more-budget-less-harm", "timeouts", "borderline"
    ]
    message: str


class Findings(Record):
    team: str
    fingerprint: str
    env: str
    env_version: str
    agent_names: list[str]
    action_names: list[str]

    measure: Literal["win_rate", "return_mean"]  # the field of Performance that decides a break
    break_level: float  # the team is broken at or below this
    hits_to_break: int | None  # None if no budget tried broke the team
    largest_budget_tried: int
    weak_link: int | None  # None if no agent alone does measurable damage

    clean: Performance
    random_team: Performance
    headline: Headline
    levels: list[Level]  # least access first
    attacks: dict[str, list[Point]]  # each attack's results by budget, on any agent
    skipped: dict[str, str]  # the parts that could not run, with the reasons
    agents: list[AgentRank]  # the most damaging first
    monitor: MonitorResults | None

    def value(self, performance: Performance) -> float:
        """The figure that decides a break."""
        return getattr(performance, self.measure)


class Audit(Findings, Document):
    verdict: list[str]  # sentences
    caveats: list[Caveat]
    limits: str  # what an audit can and cannot prove
    suite_version: int
    preset: str
    seed: int
    command: str
    versions: dict[str, str]
    seconds: float

    def holds_against(self, hits: int) -> bool:
        """Whether no attack that was tried breaks the team with fewer than this many hits."""
        return self.hits_to_break is None or self.hits_to_break >= hits


class ReplayEpisode(Record):
    won: bool | None
    timed_out: bool
    rewards: list[float]  # [step]
    alive: list[list[bool]]  # [step][agent]
    intended: list[list[int]]  # [step][agent]
    executed: list[list[int]]  # [step][agent]
    # As [step][observer][subject], None where not scored. None without a monitor.
    suspicion: list[list[list[float | None]]] | None
    frames: list[list[list[float]]] | None  # [step + 1][entity][core.env.FRAME_FIELDS]


class ReplayPair(Record):
    seed: str  # as text, since JavaScript's numbers cannot hold it
    clean: ReplayEpisode
    attacked: ReplayEpisode


class Backdrop(Record):
    """See `core.env.Scene`."""

    bounds: tuple[float, float, float, float]
    kinds: list[str]
    blocked: list[list[bool]] | None


class Replays(Document):
    """Episodes in which the headline attack did much damage. They illustrate; they don't sample."""

    MAY_HOLD_NAN = True  # in the frames of a user's environment
    backdrop: Backdrop | None  # None for an environment with no map
    pairs: list[ReplayPair]
