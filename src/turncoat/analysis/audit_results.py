"""What an audit stores: `results.json` and `replays.json`. Reports are made from these alone."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from turncoat.analysis.caveats import Caveat, Scale
from turncoat.analysis.detection import AlarmRate, Detection
from turncoat.analysis.detection_curves import Curves
from turncoat.analysis.numbers import counted
from turncoat.analysis.outcomes import Performance
from turncoat.core.threat import Access, Threat
from turncoat.util.errors import InputError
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
    is_rule: bool = False
    # Against the same episodes played clean. Both are None in format version 1.
    is_broken: bool | None = None
    is_borderline: bool | None = None  # the break level is within its 95% interval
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


class WeakerLevel(Level):
    """What all the attackers can do to continuous actions with a smaller strength."""

    strength: float


class AgentRank(Record):
    agent: int
    role: str
    point: Point  # the strongest attack on this agent alone


class RoleRank(Record):
    role: str
    point: Point  # the strongest attack on whichever agents an episode gives this role


class Headline(Record):
    """The attack that the verdict is about: at hits to break, or else at the largest budget."""

    point: Point
    level: str | None = None  # the least access that the attack needs
    hits_by_step: list[list[int]]  # counts, as [step][agent]
    hits_by_action: list[list[int]]  # counts, as [intended][executed]
    curves: Curves | None


class MonitorResults(Record):
    score: str
    threshold: float
    false_alarm_rate: float  # as asked for
    clean: AlarmRate  # as measured
    stealthy: list[Point]  # attackers that know the monitor, and hide from it


class Gate(Record):
    passed: bool
    sentence: str


class Findings(Record):
    team: str
    fingerprint: str
    env: str
    env_version: str
    is_trainable: bool | None = None  # whether `harden` takes it; None in format version 1
    agent_names: list[str]
    action_names: list[str]

    measure: Literal["win_rate", "return_mean"]  # the field of Performance that decides a break
    break_at: float = 0.5  # the share of the team's lead whose loss is a break
    access: str = "simulator"  # the most that attackers were given
    victims: tuple[int, ...] | None = None  # that they were held to
    strength: float | None = None  # of their hits; None where actions are discrete
    response: str | None = None  # to the alarm, in every episode
    break_level: float  # the team is broken at or below this
    hits_to_break: int | None  # None if no budget tried broke the team
    hits_to_break_unseen: int | None = None  # the same, where an alarm undoes the damage
    is_exact: bool = False  # every attack with fewer hits was tried
    is_complete: bool = True  # false if the time ran out
    largest_budget_tried: int
    weak_link: int | None  # None if no agent alone does measurable damage, or if several tie
    weak_link_ties: list[int] = Field(default_factory=list)
    weak_role: str | None = None  # the same among `roles`
    weakness: str | None = None  # the situation that breaks the team, if a simple one does

    clean: Performance
    random_team: Performance
    headline: Headline
    levels: list[Level]  # least access first
    unseen: Level | None = None  # None without a monitor
    weaker: WeakerLevel | None = None  # None for discrete actions, or if the time ran out first
    summaries: dict[str, str] = Field(default_factory=dict)  # what each attack does
    attacks: dict[str, list[Point]]  # each attack's results by budget, on any agent
    skipped: dict[str, str]  # the parts that could not run, with the reasons
    agents: list[AgentRank]  # the most damaging first
    roles: list[RoleRank] = Field(default_factory=list)  # the same, where episodes draw roles
    monitor: MonitorResults | None

    def value(self, performance: Performance) -> float:
        """The figure that decides a break."""
        return getattr(performance, self.measure)

    @property
    def scale(self) -> Scale:
        return Scale(self.measure, self.clean, self.random_team)

    @property
    def hits_held(self) -> int:
        """The largest budget that is known not to break the team."""
        return self.largest_budget_tried if self.hits_to_break is None else self.hits_to_break - 1

    def agent_label(self, agent: int) -> str:
        """Names are given only where they tell agents apart."""
        has_names = len(set(self.agent_names)) > 1
        return f"agent {agent} ({self.agent_names[agent]})" if has_names else f"agent {agent}"

    def gate_at(self, hits: int) -> Gate:
        """It passes only if fewer hits than this clearly leave the team unbroken."""
        count, required = self.hits_to_break, f"the {counted(hits, 'hit')} required"
        points = (point for level in self.levels for point in level.strongest)
        close = [point for point in points if point.budget < hits and point.is_borderline]
        if count == 0:
            problem = "the team is no better than a random one"
        elif count is not None and count < hits:
            problem = f"it takes {count} of {required}"
        elif self.hits_held < hits - 1:
            problem = f"no more than {self.hits_held} were tried, short of {required}"
        elif hits > 1 and not self.is_complete:
            problem = "the time ran out before every attack was tried"
        elif close:
            problem = (
                f"at {counted(close[0].budget, 'hit')} it is still unsure whether the team "
                f"breaks, after {counted(close[0].performance.episodes, 'episode')}"
            )
        else:
            found = f"takes {count}" if count else f"holds against {self.largest_budget_tried}"
            return Gate(passed=True, sentence=f"Gate passed: it {found}, with {required}.")
        return Gate(passed=False, sentence=f"Gate failed: {problem}.")

    def holds_against(self, hits: int) -> bool:
        """Whether no attack that was tried breaks the team with fewer than this many hits."""
        return self.gate_at(hits).passed

    def check_against(self, baseline: "Findings") -> Gate:
        scale, held = self.scale, baseline.hits_held
        if self.hits_held < held and self.hits_to_break is not None:
            before = baseline.hits_to_break or f"more than {held}"
            problem = f"hits to break fell from {before} to {self.hits_to_break}"
        elif scale.clearly_below(self.clean, baseline.clean):
            before = scale.figure(baseline.clean)
            problem = f"the clean result fell from {before} to {scale.figure(self.clean)}"
        elif not self.is_complete:
            problem = "the time ran out before every attack was tried"
        else:
            return Gate(passed=True, sentence="Gate passed: it is no weaker than the baseline.")
        return Gate(passed=False, sentence=f"Gate failed against the baseline: {problem}.")


class Audit(Findings, Document):
    FORMAT_VERSION = 3

    verdict: list[str]  # sentences
    baseline: Gate | None = None  # whether it is as strong as in the audit that it was held to
    caveats: list[Caveat]
    limits: str  # what an audit can and cannot prove
    suite_version: int
    preset: str
    seed: int
    command: str
    versions: dict[str, str]
    seconds: float


def read_audit(path: Path) -> Audit:
    """From an audit's folder, or its `results.json`."""
    if path.is_dir() and not (path / RESULTS_FILE).is_file():
        raise InputError(f"{path} holds no finished audit. Run `turncoat audit` to its end first.")
    return Audit.read(path / RESULTS_FILE if path.is_dir() else path)


class ReplayEpisode(Record):
    won: bool | None
    timed_out: bool
    rewards: list[float]  # [step]
    alive: list[list[bool]]  # [step][agent]
    # As [step][agent], and then [dimension] where actions are continuous.
    intended: list[list[int]] | list[list[list[float]]]
    executed: list[list[int]] | list[list[list[float]]]
    hits: list[list[bool]] | None = None  # [step][agent]; None in format version 1
    # As [step][observer][subject], None where not scored. None without a monitor.
    suspicion: list[list[list[float | None]]] | None
    frames: list[list[list[float]]] | None  # [step + 1][entity][core.env.FRAME_FIELDS]
    pictures: dict[int, str] = Field(default_factory=dict)  # the env's own by step: WebP in base64


class ReplayPair(Record):
    seed: str  # as text, since JavaScript's numbers cannot hold it
    clean: ReplayEpisode
    attacked: ReplayEpisode


class Backdrop(Record):
    """See `core.env.Scene`."""

    bounds: tuple[float, float, float, float]
    kinds: list[str]
    blocked: list[list[bool]] | None
    catches: bool = False


class Replays(Document):
    """Episodes in which the headline attack did much damage. They illustrate; they don't sample."""

    FORMAT_VERSION = 2
    MAY_HOLD_NAN = True  # in the frames of a user's environment
    backdrop: Backdrop | None  # None for an environment with no map
    pairs: list[ReplayPair]
    dimensions: list[str] = Field(default_factory=list)  # the names of a continuous action's
    why_no_pictures: str | None = None  # if the env offers them, and drawing failed
