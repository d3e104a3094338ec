"""The records that the compiled battle works on, and how its functions are compiled."""

from typing import Annotated, Any, NamedTuple, TypeAlias

import numba
import numpy as np
from numpy.typing import NDArray

from turncoat.core.arrays import Ints, Seeds

MAP_SIZE = 32
LOOPS_PER_SECOND = 16
LOOPS_PER_STEP = 8
NOBODY = -1

ALLIES, ENEMIES = range(2)
NO_OP, STOP, NORTH, SOUTH, EAST, WEST, FIRST_ATTACK = range(7)
INSTANT, MISSILE, BEAMS, BLAST, HEAL = range(5)  # how a weapon delivers
GROUND, TALL, AIR = range(3)  # bodies collide within a layer only
IDLE, MOVING, PLANTED = range(3)  # a stance decides who gives way to whom
LIGHT, ARMORED, BIOLOGICAL = 1, 2, 4

# The kernels allocate nothing, so they can do without Numba's reference counting.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
_INNER_OPTIONS: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}
entry_point = numba.njit(cache=True, **_OPTIONS)
kernel = numba.njit(forceinline=True, **_INNER_OPTIONS)
cold_kernel = numba.njit(**_INNER_OPTIONS)  # rare or bulky work, which gains nothing from inlining

# Kernels pass units by one integer type, so that each compiles only once.
as_index: Any = np.int64

Record: TypeAlias = Any
Records: TypeAlias = NDArray[Any]

# What changes about a unit. Times are in loops. Allies come first, then enemies as created.
UNIT = np.dtype(
    [
        ("x", "f4"),
        ("y", "f4"),
        ("health", "f4"),
        ("shield", "f4"),
        ("facing_x", "f4"),
        ("facing_y", "f4"),
        ("goal_x", "f4"),
        ("goal_y", "f4"),
        ("velocity_x", "f4"),
        ("velocity_y", "f4"),
        ("cooldown", "f4"),
        ("energy", "f4"),
        ("target", "i2"),
        ("missile_target", "i2"),
        ("burn_source", "i2"),  # the colossus whose beams touched this unit
        ("burn_hits", "i2"),
        ("unhurt_for", "i2"),
        ("listed", "i2"),  # in enemy slot j: the unit that agents know as enemy j
        ("missile_timer", "i1"),
        ("burn_timer", "i1"),
        ("windup", "i1"),
        ("strikes_left", "i1"),
        ("backswing", "i1"),
        ("stance", "i1"),
        ("detour", "i1"),  # +1 or -1 while passing a blocker on the left or the right
        ("has_goal", "?"),
        ("exploded", "?"),
        ("coasting", "i1"),  # loops for which a walker keeps its velocity
        ("spare", "i2"),  # keeps the next record aligned
    ]
)

# What never changes about a unit, in loops and distance per loop.
STATS = np.dtype(
    [
        (name, "f4")
        for name in (
            *("health", "shield", "armor", "regeneration", "radius", "speed", "acceleration"),
            *("turn_cos", "turn_sin", "damage", "bonus", "range", "range_slack", "scan"),
            *("period", "missile_speed", "cooldown_scale"),
        )
    ]
    + [
        (name, "i2")
        for name in (
            *("side", "layer", "tags", "bonus_against", "delivery", "strikes", "windup"),
            *("backswing", "hits_air", "type_bit"),
        )
    ]
)

# What never changes about a map.
ARENA = np.dtype(
    [
        ("n_allies", "i8"),
        ("step_limit", "i8"),
        ("type_bits", "i8"),
        ("shield_bits", "i8", (2,)),  # by side
        ("reward_scale", "f8"),
        ("attack_spread", "f8", (2,)),
        ("left", "f8"),  # the box around the walkable cells
        ("bottom", "f8"),
        ("right", "f8"),
        ("top", "f8"),
        ("walkable", "u1", (MAP_SIZE, MAP_SIZE)),  # [y, x]
        ("has_obstacles", "?"),  # some cell inside the box is not walkable
        ("has_banelings", "?"),
    ],
    align=True,
)


class World(NamedTuple):
    """Everything that changes, for a batch of battles."""

    # UNIT records as plain bytes, which NumPy's indexing copies far faster.
    packed_units: Annotated[Ints, "row byte"]
    steps: Annotated[Ints, "row"]
    rng: Annotated[Seeds, "row"]

    @property
    def units(self) -> Annotated[Records, "row unit"]:
        return self.packed_units.view(UNIT)


@kernel
def squared_distance(unit: Record, other: Record) -> float:
    """From centre to centre."""
    return (other.x - unit.x) ** 2 + (other.y - unit.y) ** 2


@kernel
def within(units: Records, stats: Records, me: int, other: int, reach: float) -> bool:
    """Whether two units' edges are at most `reach` apart."""
    span = reach + stats[me].radius + stats[other].radius
    return squared_distance(units[me], units[other]) <= span * span


@kernel
def can_hit(stats: Records, me: int, other: int) -> bool:
    return stats[other].layer != AIR or stats[me].hits_air != 0


@kernel
def side_range(units: Records, arena: Record, side: int) -> tuple[int, int]:
    """The first unit of a side, and one past its last."""
    return (0, arena.n_allies) if side == ALLIES else (arena.n_allies, len(units))
