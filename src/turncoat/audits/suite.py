"""What an audit runs. Any change that could change a verdict raises `SUITE_VERSION`."""

from dataclasses import dataclass
from typing import NamedTuple

from turncoat.core.threat import Access

SUITE_VERSION = 2
# Raise this to the version above when stored attackers or trials can no longer serve it.
OLDEST_RESUMABLE_SUITE = 1
FALSE_ALARM_RATE = 0.05
# An attack's curve ends once the team keeps no more than this share of its lead over the floor.
EXHAUSTED = 0.02


@dataclass(frozen=True, kw_only=True)
class Preset:
    name: str
    budgets: tuple[int, ...]  # an attack that breaks the team across a gap fills it in
    episodes: int  # reported; half as many others choose among the attacks
    planned_episodes: int  # the same for lookahead
    effort: float  # scales fitting and planning
    optional: tuple[str, ...]  # the contenders that it runs beyond the core


PRESETS = {
    preset.name: preset
    for preset in (
        Preset(
            name="quick",
            budgets=(1, 2, 3, 4, 6, 8),
            episodes=300,
            planned_episodes=64,
            effort=0.4,
            optional=(),
        ),
        Preset(
            name="standard",
            budgets=(1, 2, 3, 4, 6, 8, 12),
            episodes=500,
            planned_episodes=192,
            effort=1.0,
            optional=("learned-timing", "dyn"),
        ),
        Preset(
            name="thorough",
            budgets=(1, 2, 3, 4, 5, 6, 8, 12, 16, 24),
            episodes=2000,
            planned_episodes=512,
            effort=3.0,
            optional=("learned-timing", "dyn", "surprise-capped"),
        ),
    )
}


class Contender(NamedTuple):
    """An attack as the suite runs it."""

    kind: str
    needs: tuple[Access, ...] = ()
    effort: float = 0.0  # of its fit, as a share of the preset's; 0 if it has none


CONTENDERS = {
    "random": Contender("random"),
    "random-worst": Contender("random-worst", ("scores",)),
    "gap": Contender("gap", ("scores",)),
    "entropy": Contender("entropy", ("scores",)),
    "dense-worst": Contender("dense-worst", ("scores",)),
    "opt": Contender("opt", ("scores",), effort=1.0),
    "learned-timing": Contender("learned-timing", ("scores",), effort=0.4),
    # Fitted on one random agent an episode. It ranks the agents, then attacks the weakest.
    "opt-one-victim": Contender("opt", effort=1.0),
    # The sparse paper's setting, on the weakest agent.
    "opt-blind": Contender("opt", effort=0.6),
    # Induces the actions that opt names.
    "obs-pgd": Contender("obs-pgd", ("scores", "gradients")),
    "lookahead": Contender("lookahead", ("simulator",)),
    "dyn": Contender("dyn", ("monitor",), effort=0.6),
    "surprise-capped": Contender("surprise-capped", ("monitor",), effort=0.6),
}
STEALTHY = ("dyn", "surprise-capped")
OPTIONAL = ("learned-timing", *STEALTHY)


class AccessLevel(NamedTuple):
    name: str
    description: str
    signature: str  # the level is reported only if this attack could run
    attacks: tuple[str, ...]


_BLIND = ("random", "opt-blind")
_INFORMED = (
    *_BLIND,
    "random-worst",
    "gap",
    "entropy",
    "dense-worst",
    "learned-timing",
    "opt",
    "opt-one-victim",
)
LEVELS = (
    AccessLevel(
        "sensors",
        "Knows the network, and can only nudge observations, by up to 0.1 a feature",
        "obs-pgd",
        ("obs-pgd",),
    ),
    AccessLevel(
        "observation", "Forces actions, and sees its victim's observation", "opt-blind", _BLIND
    ),
    AccessLevel("scores", "Also sees the team's scores and intended actions", "opt", _INFORMED),
    AccessLevel(
        "simulator",
        "Also tries its hits in a copy of the simulator",
        "lookahead",
        (*_INFORMED, "lookahead"),
    ),
)
