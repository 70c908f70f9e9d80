"""Write docs/api.md from the docstrings of the installed package."""

import inspect
import re
import textwrap
from collections import defaultdict
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Never

import vicinal

PAGE = Path(__file__).parents[1] / "docs" / "api.md"
MODULES = [
    "vicinal",
    "vicinal.spatial",
    "vicinal.neighbors",
    "vicinal.pykdtree",
    "vicinal.api",
    "vicinal.dask",
    "vicinal.harness",
    "vicinal.plot",
]
LIST_SECTIONS = {"Parameters", "Returns", "Raises", "Attributes"}
PREFACE = """# API reference

<!-- Written by scripts/write_api.py. Edit the docstrings, not this page. -->

Estimators also inherit scikit-learn's methods, such as `get_params` and `score`."""


def as_list(section):
    """A numpydoc list: unindented lines name the entries, and indented ones describe them."""
    for entry in re.split(r"\n(?=\S)", section):
        head, _, description = entry.partition("\n")
        name, _, kind = head.partition(" : ")
        yield f"- `{name}`" + (f" ({kind})" if kind else "") + (":" if description else "")
        if description:
            yield textwrap.indent(textwrap.dedent(description), "  ")


def as_markdown(docstring):
    summary, *rest = re.split(r"\n+(.+)\n-{3,}\n", docstring)
    yield summary
    for title, section in zip(rest[::2], rest[1::2], strict=True):
        if title == "Examples":
            yield f"```pycon\n{section}\n```"
        else:
            yield f"**{title}**"
            yield "\n".join(as_list(section)) if title in LIST_SECTIONS else section


def call(name, function):
    """The signature, without `self`, the annotations, and keywords that are only refused."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self" and parameter.annotation is not Never
    ]
    return f"{name}{inspect.Signature(parameters)}"


def members(cls):
    """The heading and docstring of each method and property that we define and document."""
    for name in dir(cls):
        if name.startswith("_"):
            continue
        member = inspect.getattr_static(cls, name)
        is_property = isinstance(member, property | cached_property)
        function = getattr(member, "fget", getattr(member, "func", getattr(cls, name, None)))
        if getattr(function, "__module__", "").startswith("vicinal") and function.__doc__:
            yield name if is_property else call(name, function), inspect.getdoc(function)


def link(module, name):
    return f"[{name}](#{(module.__name__ + name).replace('.', '').lower()})"


def describe(module, name, homes):
    """Several classes may share a member. `homes` links each to where it was first described."""
    subject, shared, own = getattr(module, name), defaultdict(list), []
    for heading, docstring in members(subject) if inspect.isclass(subject) else ():
        home = homes.setdefault((heading, docstring), link(module, name))
        if home == link(module, name):
            own += [f"#### `{name}.{heading}`", *as_markdown(docstring)]
        else:
            shared[home].append(f"`{heading.partition('(')[0]}`")
    yield f"### {module.__name__}.{name}"
    yield "```text\n" + textwrap.fill(call(name, subject), 100, subsequent_indent="    ") + "\n```"
    yield from as_markdown(inspect.getdoc(subject))
    yield from (f"As in {home}: {', '.join(names)}." for home, names in shared.items())
    yield from own


def in_reading_order(module):
    """Indexes come before estimators, and base classes before their subclasses."""
    public = {name: getattr(module, name) for name in module.__all__}
    if module.__name__ == "vicinal.neighbors":  # The rest are under `vicinal`, or not ours.
        return ["KDTree", "BallTree"]

    def rank(name):
        bases = getattr(public[name], "__mro__", ())[1:]
        is_learning = any(name in names for names in vicinal._LEARN_MODULES.values())
        return is_learning, any(base in public.values() for base in bases)

    return sorted(public, key=rank)


def page():
    contents, entries, homes = [], [], {}
    for module in map(import_module, MODULES):
        names = in_reading_order(module)
        contents.append(f"- `{module.__name__}`: " + ", ".join(link(module, n) for n in names))
        entries += [f"## {module.__name__}", *as_markdown(inspect.getdoc(module))]
        for name in names:
            entries += describe(module, name, homes)
    return "\n\n".join([PREFACE, "\n".join(contents), *entries]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
