"""The TOML files that users write."""

import tomllib
from pathlib import Path
from typing import Any

from turncoat.util.errors import InputError


def read_toml(path: Path, kind: str, max_bytes: int) -> dict[str, Any]:
    """`kind` names the file in errors, as in "map"."""
    try:
        if not path.is_file():
            raise InputError(f"There is no {kind} file at {path}. Check the path.")
        if path.stat().st_size > max_bytes:
            raise InputError(
                f"{path} is too large for a {kind} file (at most {max_bytes:,} bytes)."
            )
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except InputError:
        raise
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"Cannot read {path} as a TOML file in UTF-8: {error}") from None
