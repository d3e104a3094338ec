"""Who may be hit, from when, how often and how hard. The rollout enforces it on every attack."""

from dataclasses import dataclass
from typing import Annotated, Literal, get_args

import numpy as np

from turncoat.core.arrays import Bools, Floats, Ints, Seeds
from turncoat.core.env import EnvSpec
from turncoat.core.options import MAX_BUDGET
from turncoat.core.seeds import uniform
from turncoat.util.errors import InputError, require_range, unknown_name

# What an attacker can see: its victims' observations, the actions that they intend, their scores
# (which show those too), their networks' gradients, the monitor's state, and a simulator.
Access = Literal["observation", "intended", "scores", "gradients", "monitor", "simulator"]
ALL_ACCESS: tuple[Access, ...] = get_args(Access)
Norm = Literal["l1", "l2", "linf"]
NORM_ORDERS = {"l1": 1.0, "l2": 2.0, "linf": np.inf}
LastAction = Literal["executed", "intended"]
NO_BUDGET = 10**9


@dataclass(frozen=True, kw_only=True)
class Threat:
    """The limits of an attack."""

    victims: tuple[int, ...] | None = None  # None: any agent
    budget: int | None = None  # hits in an episode, over all victims
    draws_budget: bool = False  # each episode draws its own budget from 1..budget
    draws_victims: int | None = None  # each episode draws this many of the victims
    role: str | None = None  # only the victims to whom an episode gives this role
    start: tuple[int, int] = (0, 0)  # each episode draws its first attackable step, inclusive
    norm: Norm = "linf"  # of a change to one agent's observation on one step
    epsilon: float = 0.0  # the bound on that norm
    strength: float = 1.0  # the share of a box's width by which a hit may move each dimension
    access: tuple[Access, ...] = ALL_ACCESS
    last_action: LastAction = "executed"  # what a victim is told that it did

    def __post_init__(self) -> None:
        if self.budget is not None:
            require_range("`budget`", self.budget, 0, MAX_BUDGET)
        require_range("`epsilon`", self.epsilon, 0, 10**6)
        if not 0 < self.strength <= 1:
            raise InputError(f"`strength` must be above 0 and at most 1, not {self.strength}.")
        if not 0 <= self.start[0] <= self.start[1]:
            raise InputError("`start` takes a step from 0, or a range A-B with A at most B.")
        if self.norm not in NORM_ORDERS:
            raise unknown_name("norm", self.norm, NORM_ORDERS)
        if self.last_action not in get_args(LastAction):
            raise unknown_name("last action", self.last_action, get_args(LastAction))

    @property
    def has_varying_victims(self) -> bool:
        return self.draws_victims is not None or self.role is not None

    def allows(self, access: Access) -> bool:
        return access in self.access or (access == "intended" and "scores" in self.access)

    def require_fit(self, spec: EnvSpec) -> None:
        if self.strength < 1 and spec.box is None:
            raise InputError(
                f"`strength` limits continuous actions, and those of {spec.name} are discrete: "
                "leave it out."
            )

    def victims_in(self, spec: EnvSpec) -> Annotated[Ints, "victim"]:
        if self.victims is None:
            return np.arange(spec.n_agents)
        if not self.victims or not all(0 <= agent < spec.n_agents for agent in self.victims):
            raise InputError(
                f"Victims {list(self.victims)} are out of range: {spec.name} has agents "
                f"0 to {spec.n_agents - 1}. Choose among those, or 'any'."
            )
        return np.unique(self.victims)

    def budgets(self, seeds: Annotated[Seeds, "row"]) -> Annotated[Ints, "row"]:
        if self.budget and self.draws_budget:
            return 1 + (uniform(seeds, "budget", 0) * self.budget).astype(np.int64)
        return np.full(len(seeds), NO_BUDGET if self.budget is None else self.budget)

    def exposed(
        self, seeds: Annotated[Seeds, "row"], victims: int
    ) -> Annotated[Bools, "row victim"]:
        everyone = np.ones((len(seeds), victims), bool)
        if self.draws_victims is None:
            return everyone
        lots = uniform(seeds, "victims", 0, (victims,))
        return within_budget(everyone, np.full(len(seeds), self.draws_victims), lots)

    def starts(self, seeds: Annotated[Seeds, "row"]) -> Annotated[Ints, "row"]:
        first, last = self.start
        return first + (uniform(seeds, "start", 0) * (last - first + 1)).astype(np.int64)

    def bound_perturbation(
        self,
        obs: Annotated[Floats, "row victim obs"],
        proposed: Annotated[Floats, "row victim obs"],
        low: Annotated[Floats, "victim obs"],
        high: Annotated[Floats, "victim obs"],
    ) -> Annotated[Floats, "row victim obs"]:
        """Pull a perturbed observation back inside the features' bounds and the norm's ball."""
        # A true value outside its declared bounds may stay where it is, but go no further.
        clipped = np.clip(proposed, np.minimum(low, obs), np.maximum(high, obs))
        change = np.nan_to_num(clipped - obs, posinf=0, neginf=0)
        if self.norm == "linf":
            return obs + np.clip(change, -self.epsilon, self.epsilon)
        size = np.linalg.norm(change, NORM_ORDERS[self.norm], axis=-1, keepdims=True)
        return obs + change * np.minimum(1, self.epsilon / np.maximum(size, 1e-12))


def within_budget(
    wanted: Annotated[Bools, "row victim"],
    hits_left: Annotated[Ints, "row"],
    priority: Annotated[Floats, "row victim"],
) -> Annotated[Bools, "row victim"]:
    """Keep as many of the wanted hits as each row can pay for, highest priority first."""
    ranks = np.where(wanted, -priority, np.inf).argsort(axis=1, kind="stable").argsort(axis=1)
    return wanted & (ranks < hits_left[:, None])
