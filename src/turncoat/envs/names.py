"""The table of environment names. Each family is imported only when it is asked for."""

import difflib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol, TypeAlias

from turncoat.core.env import Env
from turncoat.util.errors import InputError, require_range
from turncoat.util.factories import MissingModuleError

MAX_WORKERS = 1024
SIMULATORS = ("battle", "tag", "spread", "foraging", "tree")
ADAPTERS = ("pettingzoo", "gym", "smac", "vmas")

DESCRIPTIONS = {
    "tag": "Three predators chase one prey, in the original particle engine",
    "tag:mpe2": "Tag with the action order and motion of the mpe2 package",
    "tag?continuous=true": "tag:mpe2 with continuous actions",
    "spread": "Three agents cover three landmarks, as in mpe2's simple_spread",
    "spread?continuous=true": "Spread with continuous actions",
    "spread:original": "Spread with the action order and motion of the original particle engine",
    "foraging": "Level-based foraging: short for foraging:3s-8x8-5p-4f-coop",
    "foraging:3s-8x8-5p-4f-coop": "Sight 3, 8x8 cells, 5 players, 4 foods; change any number",
    "tree:1": "A binary tree game whose best attack the softmax gap rule misses",
    "tree:2": "A ternary tree game whose best attack no lowest-Q action reaches",
    "tree:matrix": "QTRAN's one-step, two-agent game, which no monotonic mixer can represent",
    "pettingzoo:MODULE": "A PettingZoo parallel env, such as pettingzoo:mpe2.simple_spread_v4",
    "gym:MODULE:ID": "An EPyMARL-style Gymnasium env, such as gym:rware:rware-tiny-2ag-v2",
    "vmas:SCENARIO": "A scenario of VMAS, stepped as a batch, such as vmas:balance?n_agents=3",
    "smac:MAP": "SMAC in real StarCraft II, such as smac:2s3z",
    "MODULE:FACTORY": "Your own function that builds an env; also path/to/file.py:factory",
}


class ForeignEnv(Protocol):
    """An env of PettingZoo's parallel API, of Gymnasium's, or with SMAC's methods."""

    def reset(self, *arguments: Any, **options: Any) -> Any: ...

    def step(self, actions: Any, /) -> Any: ...


EnvLike: TypeAlias = str | Env | ForeignEnv | Callable[..., Env | ForeignEnv]


def env_names() -> dict[str, str]:
    """Every name that `make_env` takes, with one line on each. Capitals are placeholders."""
    from turncoat.envs.battle import MAP_NAMES, SCENARIOS

    maps = {f"battle:{name}": f"SMAC's {name} map in our simulator" for name in MAP_NAMES}
    maps |= {f"battle:{name}": f"SMACv2's {name} in our simulator" for name in SCENARIOS}
    return maps | DESCRIPTIONS


def make_env(
    name: EnvLike, *, opponent: str | Path | None = None, workers: int = 1, **options: Any
) -> Env:
    """Build an environment from its name, or from a foreign env, its class or its factory.

    `opponent` is a prey file for Tag. `workers` spreads a foreign environment over processes; our
    own simulators don't need it. `options` are for an object, which has no name to hold them.
    """
    require_range("workers", workers, 1, MAX_WORKERS)
    family, variant = _split(name) if isinstance(name, str) else (None, "")
    if opponent is not None and family != "tag":
        raise InputError(f"An opponent file is a prey for tag or tag:mpe2; {name} takes none.")
    if options and isinstance(name, str | Env):
        raise InputError("Options go in the name, as in name?key=value. An Env takes none.")
    if family in SIMULATORS:
        return _make_simulator(family, variant, opponent)
    if family == "vmas":
        from turncoat.envs.vmas import make_vmas

        return make_vmas(variant)

    from turncoat.envs.adapters import make_foreign, make_from_object, with_checks

    if isinstance(name, Env):
        return with_checks(name)
    if not isinstance(name, str):
        return make_from_object(name, options, workers)
    if family in ADAPTERS:
        return make_foreign(family, variant, workers)
    # "batle:3m" is a slip, since no function is called 3m; "mine.py" only lacks its function.
    if _is_registry_id(name) or not (variant[:1].isidentifier() or ".py" in name):
        raise _unknown_env(name)
    try:
        return make_foreign("factory", name.strip(), workers)
    except MissingModuleError as error:
        raise _unknown_env(name, f" {error}") from error


def _make_simulator(family: str, variant: str, opponent: str | Path | None) -> Env:
    if family == "battle":
        from turncoat.envs.battle import make_battle

        return make_battle(variant)
    if family == "tag":
        from turncoat.envs.tag import make_tag

        return make_tag(variant, opponent)
    if family == "spread":
        from turncoat.envs.spread import make_spread

        return make_spread(variant)
    if family == "foraging":
        from turncoat.envs.foraging import make_foraging

        return make_foraging(variant)
    from turncoat.envs.tree import make_tree

    return make_tree(variant)


def runs_foreign_code(name: str) -> bool:
    """Whether building this env imports a module that the name chooses."""
    return _split(name)[0] not in SIMULATORS


def _split(name: str) -> tuple[str, str]:
    head, mark, options = name.partition("?")
    family, _, variant = head.partition(":")
    return family.strip().casefold(), variant.strip() + mark + options


def _is_registry_id(name: str) -> bool:
    """Such as EPyMARL's key lbforaging:Foraging-8x8-2p-1f-v3."""
    return re.search(r"-v\d+\s*$", name.partition("?")[0]) is not None


def _unknown_env(name: str, detail: str = "") -> InputError:
    known = list(env_names())
    typed = name.strip().casefold()
    family, variant = _split(name)
    guesses = [entry for entry in known if entry.casefold().partition(":")[2] == typed]
    if variant:
        families = difflib.get_close_matches(family, [*SIMULATORS, *ADAPTERS], n=1, cutoff=0.7)
        guesses = [f"{near}:{variant}" for near in families]
    elif not guesses:
        guesses = difflib.get_close_matches(typed, known, n=1)
    if _is_registry_id(name) and (not guesses or guesses[0].startswith("foraging:")):
        guesses = [f"gym:{name.strip()}" if variant else f"gym:MODULE:{name.strip()}"]
    elif re.search(r"^[\w.]+_v\d+$", family):
        guesses = [f"pettingzoo:{name.strip()}"]
    hint = f" Did you mean {guesses[0]!r}?" if guesses else ""
    return InputError(
        f"Unknown environment {name!r}.{hint}{detail} `turncoat list envs` shows every name."
    )
