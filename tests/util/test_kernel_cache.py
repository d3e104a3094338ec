"""A cached kernel must never outlive the code and constants that it was compiled from."""

import importlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import turncoat

PACKAGE = Path(turncoat.__file__).parent
FILES = {
    "turncoat/far.py": """
import numba
LIMITS = (1, 2)
@numba.njit(inline="always")
def inner(x): return x + 10
""",
    "turncoat/table.py": "import numpy as np\nCOSTS = np.array([100])\n",
    "turncoat/near.py": """
import numba
import turncoat.core.arrays
from turncoat import table
from turncoat.far import LIMITS, inner
@numba.njit(cache=True)
def calls(): return inner(0)
@numba.njit(cache=True)
def imported(): return LIMITS[0]
@numba.njit(cache=True)
def dotted(): return table.COSTS[0]
@numba.njit(cache=True)
def apart(): return 7
""",
    "theirs.py": "import numba\n@numba.njit(cache=True)\ndef kernel(): return 5\n",
}
RUN = """
import json, theirs
theirs.kernel()
from turncoat import near
import importlib
kernels = near.calls, near.imported, near.dotted, near.apart, importlib.reload(theirs).kernel
print(json.dumps([(int(each()), not each.stats.cache_misses) for each in kernels]))
"""


def test_a_change_in_another_file_recompiles_the_kernels_that_use_it_and_no_others(tmp_path):
    skipped = shutil.ignore_patterns("__pycache__", "zoo")
    shutil.copytree(PACKAGE, tmp_path / "turncoat", ignore=skipped)
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)

    def values_and_hits():
        printed = subprocess.check_output([sys.executable, "-B", "-c", RUN], cwd=tmp_path)
        return list(zip(*json.loads(printed), strict=True))

    assert values_and_hits() == [(10, 1, 100, 7, 5), (False, False, False, False, True)]
    for name in ("turncoat/far.py", "turncoat/table.py"):
        (tmp_path / name).write_text(FILES[name].replace("1", "3"))
    assert values_and_hits() == [(30, 3, 300, 7, 5), (False, False, False, True, True)]


def keys():
    """Of every cached kernel of ours."""
    from turncoat.util.kernel_cache import _sources_of

    found = {}
    for file in sorted(PACKAGE.rglob("*.py")):
        if any(word in file.read_text(encoding="utf-8") for word in ("njit", "@kernel", "@entry")):
            parts = file.relative_to(PACKAGE.parent).with_suffix("").parts
            for kernel in vars(importlib.import_module(".".join(parts))).values():
                if hasattr(kernel, "py_func") and kernel.stats.cache_path:
                    found[f"{kernel.__module__}.{kernel.__name__}"] = _sources_of(kernel.py_func)
    return found


def test_our_kernels_have_the_same_keys_in_another_process():
    code = f"import json, runpy; print(json.dumps(runpy.run_path({__file__!r})['keys']()))"
    printed = subprocess.check_output(
        [sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": "7"}
    )
    assert json.loads(printed) == keys() and "turncoat.envs.battle.engine.advance" in keys()


@pytest.mark.parametrize(
    "file",
    [file for file in PACKAGE.rglob("*.py") if b"njit(cache=True" in file.read_bytes()],
    ids=lambda file: file.relative_to(PACKAGE).as_posix(),
)
def test_the_cache_is_prepared_before_any_kernel_is_made(file):
    assert file.stem == "kernel_cache" or b"from turncoat.core.arrays import" in file.read_bytes()
