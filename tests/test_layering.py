"""Imports point one way, and `import vicinal` loads NumPy alone."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "src" / "vicinal"
# A pattern rather than `ast`, which cannot read Cython.
IMPORT = re.compile(r"^ *(?:from|c?import) +((?:vicinal|sklearn)\b|\.)(\.\w+)?", re.MULTILINE)

BELOW = {"vicinal._core", "vicinal._common", "vicinal.index"}
# What each part may import besides itself. "vicinal" is the top level, which reaches every part.
ALLOWED = {
    "_core": set(),
    "_common": {"vicinal._core"},
    "index": {"vicinal._core", "vicinal._common"},
    "spatial": BELOW,
    "dask": BELOW,
    "learn": BELOW | {"sklearn"},
    "plot": BELOW | {"sklearn"},
    "harness": BELOW | {"sklearn", "vicinal"},
    "__init__": BELOW | {"vicinal.learn"},
    "__main__": {"vicinal.harness"},
}

NEW_MODULES = """
import sys, numpy
before = set(sys.modules)
import vicinal
print(*set(sys.modules) - before)
"""


@pytest.mark.parametrize(
    "source",
    sorted(path for path in PACKAGE.rglob("*") if path.suffix in (".py", ".pyx", ".pxd")),
    ids=lambda path: str(path.relative_to(PACKAGE)),
)
def test_imports_point_one_way(source):
    part = source.relative_to(PACKAGE).parts[0].removesuffix(".py")
    found = IMPORT.findall(source.read_text(encoding="utf-8"))
    imported = {top + inner if top == "vicinal" else top for top, inner in found}
    assert imported <= ALLOWED[part] | {f"vicinal.{part}"}


def test_importing_the_package_loads_numpy_alone():
    command = [sys.executable, "-c", NEW_MODULES]
    modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    # Cython registers modules of its own.
    packages = {name.split(".")[0] for name in modules if not name.startswith(("_", "cython"))}
    assert packages - sys.stdlib_module_names - {"numpy"} == {"vicinal"}
