"""A job's key: a hash of everything that decides its result."""

import functools
import importlib
import json
import pkgutil
from collections.abc import Iterator
from types import ModuleType
from typing import Literal

import turncoat
from turncoat.core.records import Record
from turncoat.store.weights import checksum

Step = Literal["train", "predictors", "monitor", "attack", "evaluate", "curves"]

KEY_LENGTH = 24
# The modules and packages whose constants are each step's defaults.
_MONITOR_HOMES = ("monitor", "workflows.fit_monitor")
_PLAY_HOMES = ("attacks", "monitor", "workflows.evaluate", "workflows.threats")
HOMES: dict[Step, tuple[str, ...]] = {
    "train": ("learn", "workflows.train", "workflows.training_run"),
    "predictors": _MONITOR_HOMES,
    "monitor": _MONITOR_HOMES,
    "attack": ("attacks", "learn", "workflows.threats"),
    "evaluate": (*_PLAY_HOMES, "analysis.stealth"),
    "curves": (*_PLAY_HOMES, "analysis.detection_curves", "analysis.roc"),
}


def digest(*content: object) -> str:
    return checksum(json.dumps(content, sort_keys=True).encode())[:KEY_LENGTH]


@functools.cache
def build_of(step: Step) -> str:
    """Changes with turncoat's version, and with any default that the step leaves unstated."""
    constants = {
        f"{name}={value!r}"
        for home in HOMES[step]
        for module in _modules(f"turncoat.{home}")
        for name, value in vars(module).items()
        if name.isupper() and _is_setting(value)
    }
    return digest(turncoat.__version__, sorted(constants))


def _modules(name: str) -> Iterator[ModuleType]:
    module = importlib.import_module(name)
    yield module
    for child in pkgutil.iter_modules(getattr(module, "__path__", [])):
        yield from _modules(f"{name}.{child.name}")


def _is_setting(value: object) -> bool:
    if isinstance(value, dict | tuple):
        return all(map(_is_setting, value.values() if isinstance(value, dict) else value))
    return isinstance(value, int | float | Record | None)
