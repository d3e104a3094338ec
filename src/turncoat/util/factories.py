"""Find a user's own function from `module:factory` or `path/to/file.py:factory`."""

import importlib
import importlib.util
import operator
import sys
import traceback
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from turncoat.util.arguments import user_path
from turncoat.util.errors import InputError, unknown_name
from turncoat.util.user_modules import FreshLoader, forget_outdated, track


class MissingModuleError(InputError):
    """The named module does not exist, as opposed to failing while it loads."""


def load_factory(reference: str) -> Callable[..., Any]:
    if not callable(factory := load_attribute(reference)):
        raise InputError(f"{reference} cannot be called. Name a function or class that builds it.")
    return factory


def load_attribute(reference: str) -> Any:
    """Import what `reference` names. This runs the user's module."""
    source, _, attribute = (part.strip() for part in reference.rpartition(":"))
    if not source or not all(part.isidentifier() for part in attribute.split(".")):
        raise InputError(
            f"{reference!r} names no function. Write module:factory or path/to/file.py:factory."
        )
    module = load_module(source)
    try:
        return operator.attrgetter(attribute)(module)
    except AttributeError:
        offered = [name for name, value in vars(module).items() if callable(value)]
        if not offered:
            raise InputError(f"{source} defines no function. Add {attribute} to it.") from None
        raise unknown_name(f"function in {source}", attribute, offered) from None


def load_module(source: str) -> ModuleType:
    """Import a .py file, or a module that is installed or in the current folder.

    A user's own module is read again if it has changed since it was last imported.
    """
    try:
        if source.lower().endswith(".py"):
            return _import_file(user_path(source).resolve())
        forget_outdated(Path.cwd())
        with _searching(Path.cwd()):
            module = importlib.import_module(source)
        track(source)  # the user may have imported it first
        return module
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{source}.".startswith(f"{error.name}."):
            raise MissingModuleError(
                f"There is no module {source!r}. Install it, run from the folder that holds it, "
                "or give its file as path/to/file.py."
            ) from error
        raise InputError(f"Importing {source} failed with {describe_failure(error)}") from error


def describe_failure(error: BaseException) -> str:
    """One line on an exception in a user's code, with the place, since no traceback is shown."""
    frames = traceback.extract_tb(error.__traceback__)
    files = [frame for frame in frames if not frame.filename.startswith("<")]
    has_own_place = isinstance(error, SyntaxError) or not files
    place = "" if has_own_place else f" ({Path(files[-1].filename).name}, line {files[-1].lineno})"
    return f"{type(error).__name__}: {error}{place}"


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the path before the colon.")
    # The suffix keeps a user's `random.py`, or two files of one name, from replacing each other.
    name = f"{path.stem}_{zlib.crc32(bytes(path)):08x}"
    forget_outdated(path.parent)
    if name not in sys.modules:
        loader = FreshLoader(name, str(path))
        spec = importlib.util.spec_from_file_location(name, path, loader=loader)
        assert spec is not None
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            with _searching(path.parent):
                loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


@contextmanager
def _searching(folder: Path) -> Iterator[None]:
    """Search `folder` first for now, and last afterwards, for imports inside its functions."""
    sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        if str(folder) not in sys.path:
            sys.path.append(str(folder))
