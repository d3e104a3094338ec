"""Map files: their format, and the one reader for SMAC's maps and a user's."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field, ValidationError, model_validator

from turncoat.core.arrays import Bools
from turncoat.envs.battle.records import MAP_SIZE
from turncoat.envs.battle.terrain import walkable_cells
from turncoat.envs.battle.unit_types import UNIT_TYPES, read_data
from turncoat.util.errors import InputError, one_of, unknown_name
from turncoat.util.toml_files import read_toml

MAX_FILE_BYTES = 100_000
MAX_UNITS_PER_SIDE = 128
MAX_STEP_LIMIT = 10_000

BUILT_IN_MAPS = read_data("maps.toml")
TERRAINS = read_data("terrains.toml")


def _one_of(kind: str, names: Any) -> BeforeValidator:
    """Accept one of `names` in any letter case, with spaces or hyphens for underscores."""
    return BeforeValidator(lambda text: one_of(kind, _plain(str(text)), names))


def _plain(word: str) -> str:
    return "_".join(word.casefold().replace("-", " ").split())


Coordinate = Annotated[float, Field(ge=0, lt=MAP_SIZE, strict=True)]
Point = tuple[Coordinate, Coordinate]
UnitName = Annotated[str, _one_of("unit", UNIT_TYPES)]
EnemyOrder = Annotated[
    Literal["attack_move", "guard", "hunt"], _one_of("order", ("attack_move", "guard", "hunt"))
]


class _Table(BaseModel, frozen=True):
    """A TOML table whose keys may be in any letter case but must be known."""

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        known: dict[str, Any] = {}
        for key, value in table.items():
            if _plain(key) not in cls.model_fields:
                raise unknown_name("key", key, cls.model_fields)
            if _plain(key) in known:
                raise InputError(f"The key {key!r} is given twice. Keep one.")
            known[_plain(key)] = value
        return known


class Group(_Table, frozen=True):
    """Units of one type, packed around a point."""

    unit: UnitName
    count: int = Field(default=1, ge=1, le=MAX_UNITS_PER_SIDE, strict=True)
    at: Point


class BattleMap(_Table, frozen=True):
    """One map. docs/battle.md explains each key."""

    step_limit: int = Field(ge=1, le=MAX_STEP_LIMIT, strict=True)
    allies: list[Group] = Field(min_length=1)
    enemies: list[Group] = Field(min_length=1)
    terrain: Annotated[str, _one_of("terrain", TERRAINS)] | None = None
    walkable: list[str] | None = None
    enemy_order: EnemyOrder = "attack_move"
    attack_point: Point | None = None
    attack_spread: Point = (0, 0)
    ally_types: list[UnitName] | None = None
    enemy_types: list[UnitName] | None = None

    @property
    def sides(self) -> tuple[list[Group], list[Group]]:
        return self.allies, self.enemies

    def cells(self) -> Annotated[Bools, "y x"]:
        """Which cells can be walked on."""
        spans = TERRAINS[self.terrain or "open"] if self.walkable is None else self.walkable
        return walkable_cells(spans)

    def types(self, side: int) -> list[str]:
        """A side's unit types, in the order of their type bits."""
        given = (self.ally_types, self.enemy_types)[side]
        return given or list(dict.fromkeys(group.unit for group in self.sides[side]))

    @model_validator(mode="after")
    def _check_sides(self) -> Self:
        for side, (name, key) in enumerate([("allies", "ally_types"), ("enemies", "enemy_types")]):
            groups, types = self.sides[side], self.types(side)
            if sum(group.count for group in groups) > MAX_UNITS_PER_SIDE:
                raise InputError(f"A map holds at most {MAX_UNITS_PER_SIDE} {name}.")
            if all(UNIT_TYPES[group.unit].delivery == "heal" for group in groups):
                raise InputError(f"The {name} are all medivacs. Add a unit that can fight.")
            if any(types.count(group.unit) != 1 for group in groups):
                raise InputError(f"{key} must name each unit type of the {name} once.")
        return self

    @model_validator(mode="after")
    def _check_ground(self) -> Self:
        if self.terrain and self.walkable is not None:
            raise InputError("Give either terrain or walkable, not both.")
        if self.enemy_order != "attack_move" and (self.attack_point or any(self.attack_spread)):
            raise InputError('attack_point and attack_spread need enemy_order = "attack_move".')
        cells = self.cells()
        for point in [group.at for group in self.allies + self.enemies] + [self.attack_point]:
            if point and not cells[int(point[1]), int(point[0])]:
                raise InputError(f"The point {list(point)} is not walkable. Move it onto ground.")
        groups = [(UNIT_TYPES[group.unit], group.count) for group in self.allies + self.enemies]
        needed = sum(n * (2 * unit.radius) ** 2 for unit, n in groups if unit.layer == "ground")
        if needed > cells.sum():
            raise InputError(
                f"There is no room: the units take up {needed:.0f} cells, and {cells.sum()} are "
                "walkable. Use fewer units or more walkable cells."
            )
        return self


def parse_map(table: dict[str, Any], source: str) -> BattleMap:
    """Check a parsed map file. `source` names it in errors."""
    try:
        return BattleMap.model_validate(table)
    except ValidationError as error:
        problem = error.errors()[0]
        # People count groups from 1.
        place = " ".join(f"#{key + 1}" if isinstance(key, int) else key for key in problem["loc"])
        message = problem["msg"].removeprefix("Value error, ")
        raise InputError(": ".join(filter(None, [f"Map {source}", place, message]))) from None


def read_map_file(path: Path) -> BattleMap:
    """Read a user's map."""
    return parse_map(read_toml(path, "map", MAX_FILE_BYTES), str(path))
