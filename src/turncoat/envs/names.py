"""The table of environment names. Each family is imported only when it is asked for."""

import difflib
import importlib
from pathlib import Path

from turncoat.core.env import Env
from turncoat.util.errors import InputError, require_range
from turncoat.util.factories import MissingModuleError

MAX_WORKERS = 1024

# Family -> the module whose `make_<family>` takes the text after the first colon.
SIMULATORS = {
    "battle": "turncoat.envs.battle",
    "tag": "turncoat.envs.tag",
    "foraging": "turncoat.envs.foraging",
    "tree": "turncoat.envs.tree",
}
ADAPTERS = ("pettingzoo", "gym", "smac")

DESCRIPTIONS = {
    "tag": "Three predators chase one prey, in the original particle engine",
    "tag:mpe2": "Tag with the action order and motion of the mpe2 package",
    "foraging": "Level-based foraging: short for foraging:3s-8x8-5p-4f-coop",
    "foraging:3s-8x8-5p-4f-coop": "Sight 3, 8x8 cells, 5 players, 4 foods; change any number",
    "tree:1": "A binary tree game whose best attack the softmax gap rule misses",
    "tree:2": "A ternary tree game whose best attack no lowest-Q action reaches",
    "tree:matrix": "QTRAN's one-step, two-agent game, which no monotonic mixer can represent",
    "pettingzoo:MODULE": "A PettingZoo parallel env, such as pettingzoo:mpe2.simple_spread_v4",
    "gym:MODULE:ID": "An EPyMARL-style Gymnasium env, such as gym:rware:rware-tiny-2ag-v2",
    "smac:MAP": "SMAC in real StarCraft II, such as smac:2s3z",
    "MODULE:FACTORY": "Your own function that builds an env; also path/to/file.py:factory",
}


def env_names() -> dict[str, str]:
    """Every name that `make_env` takes, with one line on each. Capitals are placeholders."""
    maps = importlib.import_module(SIMULATORS["battle"]).MAP_NAMES
    return {f"battle:{name}": f"SMAC's {name} map in our simulator" for name in maps} | DESCRIPTIONS


def make_env(name: str, *, opponent: str | Path | None = None, workers: int = 1) -> Env:
    """Build an environment from its name.

    `opponent` is a prey file for Tag. `workers` spreads a foreign environment over processes; our
    own simulators don't need it.
    """
    require_range("workers", workers, 1, MAX_WORKERS)
    family, variant = _split(name)
    if opponent is not None and family != "tag":
        raise InputError(f"An opponent file is a prey for tag or tag:mpe2; {name} takes none.")
    if family in SIMULATORS:
        make = getattr(importlib.import_module(SIMULATORS[family]), f"make_{family}")
        return make(variant, opponent) if family == "tag" else make(variant)
    # "batle:3m" is a slip, since no function is called 3m; "mine.py" only lacks its function.
    could_be_factory = variant[:1].isidentifier() or ".py" in name
    if family not in ADAPTERS and not could_be_factory:
        raise _unknown_env(name)

    from turncoat.envs.adapters import make_foreign

    if family in ADAPTERS:
        return make_foreign(family, variant, workers)
    try:
        return make_foreign("factory", name.strip(), workers)
    except MissingModuleError as error:
        raise _unknown_env(name, f" {error}") from error


def runs_foreign_code(name: str) -> bool:
    """Whether building this env imports a module that the name chooses."""
    return _split(name)[0] not in SIMULATORS


def _split(name: str) -> tuple[str, str]:
    head, mark, options = name.partition("?")
    family, _, variant = head.partition(":")
    return family.strip().casefold(), variant.strip() + mark + options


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
    hint = f" Did you mean {guesses[0]!r}?" if guesses else ""
    return InputError(
        f"Unknown environment {name!r}.{hint}{detail} `turncoat list envs` shows every name."
    )
