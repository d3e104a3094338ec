"""What an audit runs. Any change that could change a verdict raises `SUITE_VERSION`."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from turncoat.core.threat import Access, Threat

SUITE_VERSION = 3
FALSE_ALARM_RATE = 0.05


@dataclass(frozen=True, kw_only=True)
class Preset:
    name: str
    budgets: tuple[int, ...]  # an attack that breaks the team across a gap fills it in
    episodes: int  # reported for each attack that a verdict rests on
    planned_episodes: int  # the same for a planner
    effort: float  # scales searching, fitting and planning
    optional: tuple[str, ...]  # the optional entries that it runs
    pilot: float = 1.0  # of a fit's effort, to begin with, where all episodes start alike


PRESETS = {
    preset.name: preset
    for preset in (
        Preset(
            name="quick",
            budgets=(1, 2, 3, 4, 6, 8),
            episodes=400,
            planned_episodes=48,
            effort=0.4,
            optional=(),
        ),
        Preset(
            name="standard",
            budgets=(1, 2, 3, 4, 6, 8, 12),
            episodes=1000,
            planned_episodes=96,
            effort=1.0,
            optional=("dyn",),
            pilot=0.25,
        ),
        Preset(
            name="thorough",
            budgets=(1, 2, 3, 4, 5, 6, 8, 12, 16, 24),
            episodes=4000,
            planned_episodes=512,
            effort=3.0,
            optional=("learned-timing", "dyn", "surprise-capped"),
        ),
    )
}


class AccessLevel(NamedTuple):
    name: str
    description: str
    access: tuple[Access, ...]

    def includes(self, other: "AccessLevel") -> bool:
        """Whether this attacker can do all that the other can."""
        return other == self or (
            SENSORS not in (self, other) and LEVELS.index(other) < LEVELS.index(self)
        )

    def runs(self, other: "AccessLevel") -> bool:
        """Whether an audit that is held to this level runs the other's attacks.

        An observation attack induces what a fitted attacker names, so it needs that one's access.
        """
        return set(other.access) <= set(self.access)

    def counts(self, other: "AccessLevel") -> bool:
        return other == SENSORS if self == SENSORS else self.runs(other)


_INFORMED: tuple[Access, ...] = ("observation", "intended", "scores", "gradients")
LEVELS = SENSORS, OBSERVATION, SCORES, SIMULATOR = (
    AccessLevel(
        "sensors",
        "Knows the network, and can only nudge observations, by up to 0.1 a feature",
        _INFORMED,
    ),
    AccessLevel(
        "observation", "Forces actions, and sees its victims' observations", ("observation",)
    ),
    AccessLevel(
        "scores", "Also sees the intended actions, and the team's scores if it has any", _INFORMED
    ),
    AccessLevel(
        "simulator", "Also tries its hits in a copy of the simulator", (*_INFORMED, "simulator")
    ),
)


def level_of(sees: tuple[Access, ...], threat: Threat) -> AccessLevel:
    """The least level that an attack fits in."""
    if "simulator" in sees:
        return SIMULATOR
    if threat.epsilon:
        return SENSORS
    return OBSERVATION if set(sees) <= {"observation"} else SCORES


@dataclass(frozen=True, eq=False)
class SuiteEntry:
    """An attack as the audit runs it. `schedule.py` says what each phase does."""

    name: str
    phase: Literal["rule", "search", "fit", "own", "plan"]
    level: AccessLevel  # the most that it may see
    attack: object = None  # what `evaluate` would be given, where that is not the name
    effort: float = 1.0  # as a share of the preset's
    restarts: int = 0  # further searches from nothing at each budget, where steps are cheap
    tapers: bool = False  # it gets less effort above two hits
    guides: tuple[str, ...] = ()  # the entries whose findings it starts from
    follows: str | None = None  # it runs only where this entry found a weakness with more access
    hides: bool = False  # it knows the monitor
    ranks_agents: bool = False  # it is also tried on each agent alone
    learns_from_plans: bool = False  # it tries again from what a planner did with fewer hits
    needs_box: bool = False  # it is for continuous actions alone
    needs_cheap_steps: bool = False  # it is left out where `sizing.is_costly`
    is_optional: bool = False
    is_users: bool = False
    summary: str | None = None  # where it is not the attack's own


_SEARCHES = ("script", "script-informed", "sweep", "sweep-blind")
_FOUND = (*_SEARCHES, "opt")
SUITE = (
    SuiteEntry("gap", "rule", SCORES, effort=0.25, ranks_agents=True),
    SuiteEntry("far-corner", "rule", SCORES, ranks_agents=True, needs_box=True),
    SuiteEntry("random", "rule", OBSERVATION, effort=0.25, ranks_agents=True),
    SuiteEntry("random-worst", "rule", SCORES, effort=0.25),
    SuiteEntry("entropy", "rule", SCORES, effort=0.25),
    SuiteEntry("dense-worst", "rule", SCORES),
    SuiteEntry(
        "script",
        "search",
        OBSERVATION,
        restarts=1,
        guides=_SEARCHES,
        ranks_agents=True,
        learns_from_plans=True,
    ),
    SuiteEntry(
        "script-informed",
        "search",
        SCORES,
        "script",
        effort=0.5,
        guides=_SEARCHES,
        needs_box=True,
        summary="script, which may also negate the intended action or take its far corner",
    ),
    SuiteEntry("sweep", "search", SCORES, tapers=True, guides=("sweep",), ranks_agents=True),
    SuiteEntry(
        "sweep-blind",
        "search",
        OBSERVATION,
        "sweep",
        tapers=True,
        guides=("sweep-blind", "sweep"),
        follows="sweep",
        summary="sweep, held to what its victims observe",
    ),
    SuiteEntry(
        "opt",
        "fit",
        SCORES,
        effort=0.5,
        guides=_SEARCHES,
        ranks_agents=True,
        learns_from_plans=True,
    ),
    SuiteEntry(
        "opt-blind",
        "fit",
        OBSERVATION,
        "opt",
        effort=0.3,
        guides=_SEARCHES,
        needs_cheap_steps=True,
        summary="opt, held to what its victims observe",
    ),
    SuiteEntry("learned-timing", "fit", SCORES, effort=0.4, is_optional=True),
    SuiteEntry("obs-worst", "plan", SENSORS),
    SuiteEntry("obs-pgd", "plan", SENSORS, guides=("opt",)),
    SuiteEntry("lookahead", "plan", SIMULATOR, guides=_FOUND),
    SuiteEntry("silence", "rule", SCORES, guides=_FOUND, hides=True),
    SuiteEntry(
        "script-hiding",
        "search",
        OBSERVATION,
        "script",
        effort=0.3,
        guides=("script-hiding", *_SEARCHES),
        hides=True,
        summary="script, searching for the most damage without an alarm",
    ),
    SuiteEntry(
        "dyn", "fit", SCORES, effort=0.3, hides=True, is_optional=True, needs_cheap_steps=True
    ),
    SuiteEntry("surprise-capped", "fit", SCORES, effort=0.6, hides=True, is_optional=True),
    SuiteEntry(
        "lookahead-hiding",
        "plan",
        SIMULATOR,
        "lookahead",
        effort=0.5,
        guides=_FOUND,
        hides=True,
        summary="lookahead, planning for the most damage without an alarm",
    ),
)
