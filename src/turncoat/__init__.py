"""Audit a trained cooperative multi-agent team. Every command is a function of the same name."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from turncoat.core.errors import InputError as InputError
    from turncoat.workflows.evaluate import evaluate as evaluate
    from turncoat.workflows.fit_attack import fit_attack as fit_attack
    from turncoat.workflows.fit_monitor import fit_monitor as fit_monitor
    from turncoat.workflows.train import train as train

# Loaded on first use, so that `turncoat --help` does not wait for PyTorch.
_HOMES = {
    "InputError": "core.errors",
    "evaluate": "workflows.evaluate",
    "fit_attack": "workflows.fit_attack",
    "fit_monitor": "workflows.fit_monitor",
    "train": "workflows.train",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'turncoat' has no attribute {name!r}")
    return getattr(import_module(f"turncoat.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
