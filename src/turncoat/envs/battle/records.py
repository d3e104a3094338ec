"""The records that the compiled battle works on, and how its functions are compiled."""

import math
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

# The kernels allocate nothing, so they can do without Numba's reference counting. They meet no
# NaN, and saying so speeds up `min` and `max` without changing how anything is rounded.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "fastmath": {"nnan", "nsz"}}
_INNER_OPTIONS: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}
entry_point = numba.njit(cache=True, nogil=True, **_OPTIONS)
kernel = numba.njit(forceinline=True, **_INNER_OPTIONS)
cold_kernel = numba.njit(**_INNER_OPTIONS)  # rare or bulky work, which gains nothing from inlining

# Kernels pass units by one integer type, so that each compiles only once.
as_index: Any = np.int64
unsigned: Any = np.uint64  # an index that needs no test for being negative
# A plain 0.0 would turn the sums round it into double precision, which is slower.
single: Any = np.float32
ZERO, ONE, TINY = single(0), single(1), single(1e-6)

BODY_OVERLAP = single(0.0615)  # how far two bodies sink into each other, as real starts show

Record: TypeAlias = Any
Records: TypeAlias = NDArray[Any]

# What changes about a unit. Times are in loops. Allies come first, then enemies as created.
UNIT = np.dtype(
    [
        ("x", "f4"),
        ("y", "f4"),
        ("velocity_x", "f4"),
        ("velocity_y", "f4"),
        ("health", "f4"),
        ("shield", "f4"),
        ("goal_x", "f4"),
        ("goal_y", "f4"),
        ("facing_x", "f4"),
        ("facing_y", "f4"),
        ("aim_x", "f4"),  # where a colossus last fired
        ("aim_y", "f4"),
        ("cooldown", "f4"),
        ("energy", "f4"),
        ("target", "i2"),
        ("missile_target", "i2"),  # of its last shot
        ("burn_source", "i2"),  # the colossus whose beams touched this unit
        ("burn_hits", "i2"),
        ("unhurt_for", "i2"),
        ("listed", "i2"),  # in enemy slot j: the unit that agents know as enemy j
        ("kind", "i1"),  # its row in the map's table of STATS
        ("wait", "i1"),  # until it next decides what to do
        ("next_scan", "i1"),  # until an enemy next looks for a better target
        ("backswing", "i1"),
        ("foe_free", "i1"),  # for which no foe can come near enough to be in its way
        ("missile_timer", "i1"),
        ("burn_timer", "i1"),
        ("strikes_left", "i1"),  # in the attack that it is winding up
        ("stance", "i1"),
        ("detour", "i1"),  # +1 or -1 while passing a blocker on the left or the right
        ("spotter", "i1"),  # SMACv2: the agent that cleared this enemy for all to see
        ("has_goal", "?"),
        ("is_bidden", "?"),  # its target is an order, and not its own choice
        ("has_fired", "?"),
        ("exploded", "?"),
        ("spare", "i1"),  # keeps the next record aligned
    ]
)

# What never changes about a kind of unit, in loops and distance per loop.
STATS = np.dtype(
    [
        (name, "f4")
        for name in (
            *("left", "bottom", "right", "top"),  # the box that its centre stays in
            *("health", "shield", "armor", "regeneration", "radius", "speed", "acceleration"),
            *("damage", "bonus", "range", "range_slack", "scan", "period", "missile_speed"),
            *("cooldown_scale", "sight", "offer_range", "share"),
        )
    ]
    + [
        (name, "i2")
        for name in (
            *("side", "layer", "tags", "bonus_against", "delivery", "strikes", "windup"),
            *("backswing", "hits_air", "type_bit", "fires_unbidden", "always_threatens"),
            *("is_support", "spare"),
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
        ("widest_radius", "f4"),
        ("fastest_closing", "f4"),  # of two units, in a loop
        ("walkable", "u1", (MAP_SIZE, MAP_SIZE)),  # [y, x]
        ("has_obstacles", "?"),  # the walkable cells are not one rectangle
        ("has_banelings", "?"),
        ("is_smacv2", "?"),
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
    dx, dy = other.x - unit.x, other.y - unit.y
    return dx * dx + dy * dy


@kernel
def heading_to(unit: Record, x: float, y: float) -> tuple[float, float, float]:
    """The unit vector toward a point, and the distance to it."""
    dx, dy = x - unit.x, y - unit.y
    distance = math.sqrt(dx * dx + dy * dy)
    inverse = ONE / max(distance, TINY)
    return dx * inverse, dy * inverse, distance


@kernel
def within(units: Records, stats: Records, me: int, other: int, reach: float) -> bool:
    """Whether two units' edges are at most `reach` apart."""
    span = reach + stats[me].radius + stats[other].radius
    return squared_distance(units[me], units[other]) <= span * span


@kernel
def can_hit(stats: Records, me: int, other: int) -> bool:
    return (stats[other].layer != AIR) | (stats[me].hits_air != 0)


@kernel
def side_range(units: Records, arena: Record, side: int) -> tuple[int, int]:
    """The first unit of a side, and one past its last."""
    return (0, arena.n_allies) if side == ALLIES else (arena.n_allies, len(units))
