"""The examples in the README, the docs and the docstrings run."""

import doctest
import pkgutil
import re
from importlib import import_module
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import vicinal

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
TEXTS = {name: page.read_text(encoding="utf-8") for name, page in PAGES.items()}
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
RECIPES = list(re.finditer(r"^## (.+)\n(?:(?!## ).*\n)*", TEXTS["recipes.md"], re.MULTILINE))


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


def run_blocks(name, start=0, end=None, variables=None):
    """Run the Python blocks in part of a page, and return the variables that they share."""
    text, variables = TEXTS[name][:end], variables or {"__name__": "__main__"}
    for block in PYTHON_BLOCK.finditer(text, start):
        line_offset = "\n" * text.count("\n", 0, block.start(1))
        exec(compile(line_offset + block[1], PAGES[name], "exec"), variables)
    return variables


@pytest.mark.parametrize(
    "name", [name for name in PAGES if "```python" in TEXTS[name] and name != "recipes.md"]
)
def test_page_examples(name):
    run_blocks(name)


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe[1])
def test_a_recipe_needs_only_the_top_of_its_page(recipe):
    for package in re.findall(r"^import (umap|scanpy)\b", recipe[0], re.MULTILINE):
        pytest.importorskip(package)  # These compile for a minute, so the test extra omits them.
    run_blocks("recipes.md", *recipe.span(), run_blocks("recipes.md", end=RECIPES[0].start()))


def test_the_reference_lists_every_public_module():
    listed = re.findall(r"^   vicinal\.(\w+)$", TEXTS["reference.md"], re.MULTILINE)
    assert sorted(listed) == sorted(vicinal._SUBMODULES)
