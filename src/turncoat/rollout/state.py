"""The state of a batch of running episodes, with everything that a fork has to copy."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Annotated, NamedTuple

from turncoat.core.arrays import Bools, Floats, Ints, Memory, Seeds
from turncoat.core.attack import Attack
from turncoat.core.defence import DefenceState
from turncoat.core.env import Env, EnvSpec, Step
from turncoat.core.monitor import NEVER, Forecast, Monitor
from turncoat.core.spaces import Actions
from turncoat.core.team import Sight, Team
from turncoat.core.threat import Access, Threat
from turncoat.util.errors import InputError, UnsupportedError


@dataclass(frozen=True, kw_only=True)
class Setup:
    """Who takes part, and under which rules."""

    env: Env
    team: Team
    attack: Attack | None
    threat: Threat
    victims: Annotated[Ints, "victim"]
    monitor: Monitor | None
    records_alarm: bool  # not where the monitor runs only for the team's response
    sees: tuple[Access, ...]  # as checked, whatever the attack says later
    shown: tuple[EnvSpec, Threat]  # the attack's own copies
    is_fork: bool = False
    is_unheard: bool = False  # a fork whose monitor has stopped, since no alarm can come

    @property
    def sees_intended(self) -> bool:
        return "intended" in self.sees or "scores" in self.sees

    def may_hit(self, current: "RolloutState", step: int) -> Annotated[Bools, "row victim"]:
        able = (current.attack_start <= step) & (current.hits_left > 0)
        may_hit = current.now.alive[:, self.victims] & current.exposed & able[:, None]
        if current.defence_state and not (self.attack and self.attack.is_accident):
            may_hit &= ~current.defence_state.held[:, self.victims]
        return may_hit

    def legal_for_attack(self, now: Step) -> Annotated[Bools, "row victim action"]:
        if box := self.env.spec.box:
            return box.offered(self.victims, now.alive[:, self.victims], self.sees_intended)
        return now.legal.take(self.victims, axis=1)


class RolloutState(NamedTuple):
    """Every running episode, before the team decides."""

    seeds: Annotated[Seeds, "row"]
    attack_seeds: Annotated[Seeds, "row"]
    attack_start: Annotated[Ints, "row"]
    hits_left: Annotated[Ints, "row"]
    exposed: Annotated[Bools, "row victim"]
    silent: Annotated[Bools, "row agent"]  # hit so far
    alarm_step: Annotated[Ints, "row"]  # of the first alarm, or NEVER
    now: Step
    last_told: Annotated[Actions, "row agent *dim"]  # the team's last-action input
    last_executed: Annotated[Actions, "row agent *dim"]
    team_memory: Memory
    attack_memory: Memory
    monitor_memory: Memory
    defence_state: DefenceState | None

    @property
    def is_past_hearing(self) -> bool:
        """Whether every episode has had its alarm, or has nobody left to raise one."""
        return bool(
            ((self.silent | ~self.now.alive).all(axis=1) | (self.alarm_step != NEVER)).all()
        )

    @property
    def sight(self) -> Sight:
        return Sight(self.now.obs, self.now.legal, self.now.alive, self.last_told)


class Decision(NamedTuple):
    """What the monitor expects and the team intends, before the attacker moves."""

    forecast: Forecast | None
    monitor_memory: Memory
    scores: Annotated[Floats, "row agent action"]
    intended: Annotated[Actions, "row agent *dim"]
    team_memory: Memory


def require_access(
    sees: Collection[Access], threat: Threat, env: Env, team: Team, monitor: Monitor | None
) -> None:
    """Refuse an attack that needs more than the threat grants, or than there is to see."""
    if denied := [access for access in sees if not threat.allows(access)]:
        raise InputError(f"The attack needs {' and '.join(denied)}: add that to `access`.")
    if "scores" in sees and env.spec.box:
        raise UnsupportedError(
            "The attack needs Q-values or logits, and a team with continuous actions has none."
        )
    if "scores" in sees and not team.gives_scores:
        raise UnsupportedError(
            "The attack needs the team's Q-values or logits, and this team gives only actions."
        )
    if "gradients" in sees and not team.differentiable:
        raise UnsupportedError("The attack needs gradients, which only a PyTorch team gives.")
    if "simulator" in sees and not env.can_fork:
        raise UnsupportedError(
            f"The attack plans on forks, and {env.spec.name} has none: {env.fork_obstacle}"
        )
    if "monitor" in sees and monitor is None:
        raise InputError("The attack hides from a monitor: name one with `monitor`.")
