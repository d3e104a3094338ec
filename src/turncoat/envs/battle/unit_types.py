"""The unit types of data/units.toml, and their stats in the units that the kernels use."""

import math
import tomllib
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from turncoat.envs.battle import records
from turncoat.envs.battle.records import LOOPS_PER_SECOND

_TAGS = {"light": records.LIGHT, "armored": records.ARMORED, "biological": records.BIOLOGICAL}
_LAYERS = {"ground": records.GROUND, "tall": records.TALL, "air": records.AIR}
_DELIVERIES = {
    "instant": records.INSTANT,
    "missile": records.MISSILE,
    "beams": records.BEAMS,
    "blast": records.BLAST,
    "heal": records.HEAL,
}
# The game's data gives 0.5 less for each. Replays and real teams' values both fit these better.
_SHORTEST_SCAN = 5.5
_SCAN_BEYOND_RANGE = 1.0


def read_data(name: str) -> dict[str, Any]:
    """Parse one of the package's data files."""
    return tomllib.loads((files(__package__) / "data" / name).read_text(encoding="utf-8"))


@dataclass(frozen=True, kw_only=True)
class UnitType:
    """One entry of data/units.toml."""

    health: float
    radius: float
    speed: float
    tags: list[str]
    range: float
    shield: float = 0
    armor: float = 0
    regeneration: float = 0
    layer: str = "ground"
    acceleration: float = 0  # flyers only
    # SMAC's allies are copies of older units, where the enemies are the game's own.
    enemy_health: float | None = None
    enemy_speed: float | None = None
    enemy_acceleration: float | None = None
    delivery: str = "instant"
    missile_speed: float = 0
    damage: float = 0
    bonus: float = 0
    bonus_against: str = ""
    strikes: int = 1
    range_slack: float = 1  # how much farther an attack that has begun still reaches
    period: float = 0
    damage_point: float = 0
    backswing: float = 0.5
    hits_air: bool = False
    fires_unbidden: bool = False  # even as an agent that has no attack order
    always_threatens: bool = False  # the enemy ranks it with its own attackers
    cooldown_scale: float = 1

    def stats(self, side: int) -> dict[str, float]:
        """The fields of `records.STATS` that follow from the type, on side 0 (allies) or 1."""
        speed = (side and self.enemy_speed) or self.speed
        acceleration = (side and self.enemy_acceleration) or self.acceleration
        unchanged = ("shield", "armor", "radius", "damage", "bonus", "strikes", "range")
        return {name: getattr(self, name) for name in unchanged} | {
            "side": side,
            "health": (side and self.enemy_health) or self.health,
            "layer": _LAYERS[self.layer],
            "tags": sum(_TAGS[tag] for tag in self.tags),
            "regeneration": self.regeneration / LOOPS_PER_SECOND,
            "speed": speed / LOOPS_PER_SECOND,
            "acceleration": acceleration / LOOPS_PER_SECOND**2,
            "delivery": _DELIVERIES[self.delivery],
            "missile_speed": self.missile_speed / LOOPS_PER_SECOND,
            "bonus_against": _TAGS.get(self.bonus_against, 0),
            "range_slack": self.range_slack,
            "scan": max(_SHORTEST_SCAN, self.range + _SCAN_BEYOND_RANGE),
            "period": self.period * LOOPS_PER_SECOND,
            "windup": math.floor(self.damage_point * LOOPS_PER_SECOND),
            "backswing": math.ceil(self.backswing * LOOPS_PER_SECOND),
            "hits_air": self.hits_air,
            "fires_unbidden": self.fires_unbidden,
            "always_threatens": self.always_threatens,
            "cooldown_scale": self.cooldown_scale,
        }


UNIT_TYPES = {name: UnitType(**entry) for name, entry in read_data("units.toml").items()}
