"""Imports point one way, and `import vicinal` stays light."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

import vicinal

PACKAGE = Path(__file__).parents[1] / "src" / "vicinal"
# A pattern rather than `ast`, which cannot read Cython.
IMPORT = re.compile(
    r"^ *(?:lazy )?(?:from|c?import) +((?:vicinal|sklearn)\b|\.)(\.\w+)?", re.MULTILINE
)

BELOW = {"vicinal._core", "vicinal._common", "vicinal.index"}
# What each part may import besides itself. "vicinal" is the top level, which reaches every part.
ALLOWED = {
    "_core": set(),
    "_common": {"vicinal._core"},
    "index": {"vicinal._core", "vicinal._common"},
    "spatial": BELOW,
    "dask": BELOW,
    "pykdtree": BELOW,
    "patching": BELOW,
    "neighbors": {"vicinal.learn", "sklearn"},
    "api": BELOW,
    "jobs": BELOW,
    "learn": BELOW | {"sklearn", "vicinal.jobs"},
    "plot": BELOW | {"sklearn"},
    "harness": BELOW | {"sklearn", "vicinal"},
    "__init__": BELOW | {"vicinal.jobs", "vicinal.learn", "vicinal.patching"},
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


def test_the_estimators_do_not_reach_inside_the_index():
    sources = (PACKAGE / "learn").rglob("*.py")
    assert not [path for path in sources if "vicinal.index." in imports_of(path)]


def test_one_module_imports_scikit_learns_private_names():
    private = re.compile(r"sklearn.*[. ]_[a-z]")
    sources = [path.name for path in PACKAGE.rglob("*.py") if private.search(imports_of(path))]
    assert sources == ["sklearn_private.py"]


def imports_of(source):
    """Every import statement, each on one line."""
    nodes = ast.walk(ast.parse(source.read_text(encoding="utf-8")))
    return "\n".join(ast.unparse(n) for n in nodes if isinstance(n, ast.Import | ast.ImportFrom))


def test_importing_the_package_loads_no_large_library():
    command = [sys.executable, "-c", NEW_MODULES]
    modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    # Cython registers modules of its own.
    packages = {name.split(".")[0] for name in modules if not name.startswith(("_", "cython"))}
    assert packages - sys.stdlib_module_names - {"numpy"} == {"threadpoolctl", "vicinal"}


def test_lazy_names_are_listed_and_load():
    names = "import vicinal; print(*dir(vicinal)); from vicinal import *"
    run = subprocess.run([sys.executable, "-c", names], capture_output=True, text=True, check=True)
    assert set(vicinal.__all__) <= set(run.stdout.split())


def test_only_the_search_folder_reads_a_collectors_fields():
    field = re.compile(r"\bcollectors?(\[[^]]*\])?\.[a-z]")
    outside = [path for path in PACKAGE.glob("_core/*/*.p[xy][dx]") if path.parent.name != "search"]
    assert outside
    assert [path.name for path in outside if field.search(path.read_text(encoding="utf-8"))] == []
