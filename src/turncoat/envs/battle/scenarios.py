"""SMACv2's scenarios: a race, and the size of each side."""

from typing import NamedTuple

from turncoat.envs.battle.unit_types import read_data

RACES = read_data("races.toml")
SIZES = ((5, 5), (10, 10), (20, 20), (10, 11), (20, 23))
STEP_LIMIT = 200


class Scenario(NamedTuple):
    race: str
    n_allies: int
    n_enemies: int

    @property
    def name(self) -> str:
        return f"{self.race}_{self.n_allies}_vs_{self.n_enemies}"


SCENARIOS = {
    scenario.name: scenario
    for scenario in (Scenario(race, *size) for race in RACES for size in SIZES)
}
