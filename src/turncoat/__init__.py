"""Audit a trained cooperative multi-agent team. Every command is a function of the same name."""

from collections.abc import Iterable
from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.3.0.dev0"

if TYPE_CHECKING:
    from turncoat.api.audit import audit as audit
    from turncoat.api.compare import compare as compare
    from turncoat.api.evaluate import evaluate as evaluate
    from turncoat.api.export import export as export
    from turncoat.api.fit_attack import fit_attack as fit_attack
    from turncoat.api.fit_monitor import fit_monitor as fit_monitor
    from turncoat.api.harden import harden as harden
    from turncoat.api.listing import list as list
    from turncoat.api.scan import scan as scan
    from turncoat.api.study import study as study
    from turncoat.api.train import train as train
    from turncoat.nets.user import function_team as function_team
    from turncoat.nets.user import module_team as module_team
    from turncoat.util.errors import InputError as InputError

# Loaded on first use, so that `turncoat --help` does not wait for PyTorch.
_HOMES = {
    "InputError": "util.errors",
    "function_team": "nets.user",
    "module_team": "nets.user",
    "audit": "api.audit",
    "compare": "api.compare",
    "evaluate": "api.evaluate",
    "export": "api.export",
    "fit_attack": "api.fit_attack",
    "fit_monitor": "api.fit_monitor",
    "harden": "api.harden",
    "list": "api.listing",
    "scan": "api.scan",
    "study": "api.study",
    "train": "api.train",
}
__all__ = [name for name in _HOMES if name != "list"]  # a star import must not hide the builtin


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'turncoat' has no attribute {name!r}")
    return getattr(import_module(f"turncoat.{_HOMES[name]}"), name)


def __dir__() -> Iterable[str]:
    return _HOMES
