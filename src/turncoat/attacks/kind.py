"""How an attack declares itself: what it needs, its options, and how it is built and stored."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple

from turncoat.attacks.context import AttackContext
from turncoat.core.attack import Attack
from turncoat.core.env import EnvSpec
from turncoat.core.threat import Access, Threat
from turncoat.store.weights import Weights
from turncoat.util.errors import InputError, UnsupportedError
from turncoat.util.options import Options

PAPERS_THREAT = Threat(victims=(0,))
BUDGETED_THREAT = Threat(victims=(0,), budget=8)


class Saved(NamedTuple):
    """All that is stored of an attack. `settings` and `design` must be plain JSON data."""

    settings: Mapping[str, Any]  # shown in results
    design: Mapping[str, Any] | None = None
    weights: Weights | None = None


@dataclass(frozen=True)
class AttackKind:
    name: str
    alias: str | None  # the papers' abbreviation
    summary: str
    build: Callable[[AttackContext], Attack]
    _: KW_ONLY
    options: type[Options] = Options  # `build` finds one of these in `context.options`
    needs: tuple[Access, ...] = ()  # beyond "observation"
    uses: tuple[Access, ...] = ()  # what else it takes, if that is granted
    needs_box: bool = False  # it is for continuous actions alone
    threat: Threat = PAPERS_THREAT  # for the limits that the user leaves open
    # Given its options and threat, whether `build` plays episodes, and is so worth storing.
    is_fitted: Callable[[Any, Threat], bool] = lambda options, threat: True
    spans_budgets: bool = False  # one fit serves every smaller budget too
    save: Callable[[Any], Saved] | None = lambda attack: Saved(attack.settings)  # None: it can't be
    # None: `build` runs again, with the options and the seed that it had.
    load: Callable[[AttackContext, Saved], Attack] | None = None
    code: str | None = field(default=None, repr=False)  # where a user's own attack came from

    @property
    def may_watch_monitor(self) -> bool:
        """Whether its fit may depend on the monitor. A user's own need not say what it needs."""
        return "monitor" in self.needs + self.uses or self.code is not None

    @property
    def searches(self) -> bool:
        """Whether it looks for the best attack, and so ought to beat a plain rule."""
        return "steps" in self.options.model_fields

    def require_fit(self, spec: EnvSpec) -> None:
        if self.needs_box and spec.box is None:
            raise UnsupportedError(
                f"The attack {self.name} is for continuous actions, and those of {spec.name} are "
                "discrete. Choose another from `turncoat list attacks`."
            )

    def options_from(self, given: Mapping[str, Any]) -> Options:
        accepted = self.options.model_fields
        if extra := [name for name in given if name not in accepted]:
            takes = f" It takes `{'`, `'.join(accepted)}`." if accepted else ""
            raise InputError(
                f"The attack {self.name} has no use for `{extra[0]}`: leave it out.{takes}"
            )
        return self.options(**given)
