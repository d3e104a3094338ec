"""The names that the commands take."""

from collections.abc import Callable

from turncoat.api.options import ListOptions, takes
from turncoat.attacks.registry import ATTACKS
from turncoat.defence.config import RESPONSES
from turncoat.envs import env_names
from turncoat.monitor import SCORES
from turncoat.store import zoo
from turncoat.store.teams import read_card
from turncoat.util.errors import one_of
from turncoat.util.records import Record

Names = dict[str, str]


class Listing(Record):
    """Each name with a line about it; None for the kinds that were not asked for."""

    envs: Names | None = None
    teams: Names | None = None
    attacks: Names | None = None
    scores: Names | None = None
    responses: Names | None = None


@takes(ListOptions)
def list(options: ListOptions) -> Listing:
    """The `envs`, `teams`, `attacks`, `scores` or `responses`, or all of them."""
    kinds: dict[str, Callable[[], Names]] = {
        "envs": env_names,
        "teams": _teams,
        "attacks": _attacks,
        "scores": SCORES.copy,
        "responses": RESPONSES.copy,
    }
    wanted = kinds if options.kind is None else [one_of("list", options.kind, kinds)]
    return Listing(**{name: kinds[name]() for name in wanted})


def _attacks() -> Names:
    return {
        kind.name: kind.summary + (f" ({kind.alias})" if kind.alias else "") for kind in ATTACKS
    }


def _teams() -> Names:
    teams = {}
    for name, folder in zoo.trained_teams().items():
        card = read_card(folder)
        assert card.score is not None
        wins = card.score.win_rate
        score = f"return {card.score.return_mean:.3g}" if wins is None else f"wins {wins:.1%}"
        teams[zoo.PREFIX + name] = f"{card.algo} on {card.env}, {score}"
    solved = {
        zoo.PREFIX + name: f"the optimal team of {env}" for name, env in zoo.SOLVED_TEAMS.items()
    }
    return teams | solved | {"random": "uniformly random legal actions, in any environment"}
