"""SMACv2's teams and starting points, which are drawn afresh for each episode."""

from turncoat.core.arrays import Seeds
from turncoat.core.seeds import next_uniform
from turncoat.envs.battle.records import MAP_SIZE, Record, Records, cold_kernel, kernel

CENTRE = MAP_SIZE / 2
REFLECTED_SHARE = 0.5
REFLECTED_GAP = 1.0  # agents start at least this far west of the mirror
SURROUNDED_GAP = 2.0  # enemies start at least this far from the centre, along each axis
DIAGONALS = 4


@cold_kernel
def draw_start(units: Records, kinds: Records, arena: Record, rng: Seeds) -> None:
    """Give every unit a kind and a point. The enemy has the agents' team, and then any extras."""
    n_allies, n_types = arena.n_allies, len(kinds) // 2
    _draw_team(units[:n_allies], kinds[:n_types], rng)
    _draw_team(units[2 * n_allies :], kinds[:n_types], rng)
    for enemy in range(n_allies, len(units)):
        like = enemy - n_allies if enemy < 2 * n_allies else enemy
        units[enemy].kind = units[like].kind + n_types
    if next_uniform(rng, 0) < REFLECTED_SHARE:
        _reflect(units, n_allies, rng)
    else:
        _surround(units, n_allies, rng)


@cold_kernel
def _draw_team(team: Records, kinds: Records, rng: Seeds) -> None:
    is_settled = len(team) == 0
    while not is_settled:
        for member in range(len(team)):
            kind, draw = 0, next_uniform(rng, 0)
            while kind < len(kinds) - 1 and draw >= kinds[kind].share:
                draw -= kinds[kind].share
                kind += 1
            team[member].kind = kind
            is_settled |= not kinds[kind].is_support


@kernel
def _reflect(units: Records, n_allies: int, rng: Seeds) -> None:
    for ally in range(n_allies):
        unit, image = units[ally], units[n_allies + ally]
        unit.x = (CENTRE - REFLECTED_GAP) * next_uniform(rng, 0)
        unit.y = MAP_SIZE * next_uniform(rng, 0)
        image.x, image.y = MAP_SIZE - unit.x, unit.y
    for extra in range(2 * n_allies, len(units)):
        units[extra].x = CENTRE + CENTRE * next_uniform(rng, 0)
        units[extra].y = MAP_SIZE * next_uniform(rng, 0)


@kernel
def _surround(units: Records, n_allies: int, rng: Seeds) -> None:
    for ally in range(n_allies):
        units[ally].x = units[ally].y = CENTRE
    first, taken = n_allies, 0  # one bit for each diagonal
    for groups_left in range(1 + int(DIAGONALS * next_uniform(rng, 0)), 0, -1):
        diagonal = int(DIAGONALS * next_uniform(rng, 0))
        while taken >> diagonal & 1:
            diagonal = int(DIAGONALS * next_uniform(rng, 0))
        taken |= 1 << diagonal
        away = SURROUNDED_GAP + (CENTRE - SURROUNDED_GAP) * next_uniform(rng, 0)
        # One binomial draw after another makes the groups' sizes multinomial.
        for _ in range(len(units) - first):
            if next_uniform(rng, 0) * groups_left < 1:
                units[first].x = CENTRE + (away if diagonal & 1 else -away)
                units[first].y = CENTRE + (away if diagonal & 2 else -away)
                first += 1
