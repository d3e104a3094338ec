"""The teams that ship with the package."""

from pathlib import Path
from typing import Annotated

from turncoat.core.arrays import Floats, Memory
from turncoat.core.team import Sight, Team
from turncoat.envs.tree import TreeGame
from turncoat.store.teams import TEAM_FILE

PREFIX = "zoo:"
FOLDER = Path(__file__).parents[1] / "zoo"
SOLVED_TEAMS = {"tree1-optimal": "tree:1", "tree2-optimal": "tree:2"}


def trained_teams() -> dict[str, Path]:
    """Each folder, by the name that follows `zoo:`."""
    return {card.parent.name: card.parent for card in sorted(FOLDER.glob(f"*/{TEAM_FILE}"))}


class OptimalTreeTeam(Team):
    """Plays a tree game by its exact Q-values."""

    def __init__(self, game: TreeGame) -> None:
        self._game = game

    def score(
        self, sight: Sight, memory: Memory
    ) -> tuple[Annotated[Floats, "row agent action"], Memory]:
        return self._game.optimal_q(sight.obs), None
