"""The examples in the README, the docs and the docstrings run, and the pages are current."""

import doctest
import pkgutil
import re
import runpy
from importlib import import_module
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import vicinal

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
TEXTS = {name: page.read_text(encoding="utf-8") for name, page in PAGES.items()}


def find_docstrings():
    finder = doctest.DocTestFinder()
    for found in pkgutil.walk_packages(vicinal.__path__, "vicinal."):
        if not found.name.startswith("vicinal._core."):
            yield from finder.find(import_module(found.name))
    # A search by module misses what bears the name of the package that exports it.
    for package in vicinal, vicinal.spatial, vicinal.neighbors:
        for name in package.__all__:
            if getattr(getattr(package, name), "__module__", "").startswith("vicinal"):
                tests = finder.find(getattr(package, name), module=False)
                yield from (test for test in tests if "._" not in test.name)


DOCSTRINGS = list({test.docstring: test for test in find_docstrings() if test.examples}.values())


@pytest.fixture(autouse=True)
def scratch_folder_and_no_windows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.mark.parametrize("docstring", DOCSTRINGS, ids=lambda docstring: docstring.name)
def test_docstring_examples(docstring):
    docstring.globs = {}  # A reader has only what the example imports.
    assert doctest.DocTestRunner(verbose=False).run(docstring).failed == 0


@pytest.mark.parametrize("name", [name for name in PAGES if "```python" in TEXTS[name]])
def test_page_examples(name):
    """A page's blocks share their variables."""
    variables = {"__name__": "__main__"}
    for block in re.finditer(r"^```python\n(.*?)^```", TEXTS[name], re.DOTALL | re.MULTILINE):
        line_offset = "\n" * TEXTS[name].count("\n", 0, block.start(1))
        exec(compile(line_offset + block[1], PAGES[name], "exec"), variables)


def test_the_api_reference_is_current():
    page = runpy.run_path(str(ROOT / "scripts" / "write_api.py"))["page"]()
    is_current = page == TEXTS["api.md"]
    assert is_current, "run python scripts/write_api.py"
