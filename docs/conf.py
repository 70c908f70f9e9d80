"""Sphinx's settings. The reference is made from the `__all__` of each public module."""

import re
from importlib import import_module
from pathlib import Path

import vicinal

project = "vicinal"
release = vicinal.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "numpydoc"]
templates_path = exclude_patterns = ["_templates"]
html_theme = "furo"
html_title = f"vicinal {release}"
html_static_path = ["_static"]
html_css_files = ["manual.css"]
html_show_copyright = False
html_copy_source = False
myst_heading_anchors = 3

default_role = "py:obj"  # A `name` in a docstring is code, and a link if it is documented.
autodoc_typehints = "none"  # The docstrings give the types in words.
numpydoc_show_class_members = False  # The class template lists them.
toc_object_entries_show_parents = "hide"
smartquotes = False  # Quotes in docstrings are Python's.


def names_with_pages(module):
    """Leave out what the module only passes on, from `vicinal` or from another library."""
    for name in module.__all__:
        subject = getattr(module, name)
        is_repeat = module is not vicinal and subject is getattr(vicinal, name, None)
        if is_ours(subject) and not is_repeat:
            yield name


def is_ours(subject):
    return (getattr(subject, "__module__", None) or "").startswith("vicinal")


reference = Path(__file__).with_name("reference.md").read_text(encoding="utf-8")
modules = [
    import_module(name) for name in re.findall(r"^   (vicinal\S*)$", reference, re.MULTILINE)
]
autosummary_context = {
    "public": {module.__name__: module.__all__ for module in modules},
    "with_pages": {module.__name__: list(names_with_pages(module)) for module in modules},
}


def skip_foreign_members(app, what, name, member, skip, options):
    """What a class inherits from scikit-learn is in scikit-learn's manual."""
    function = getattr(member, "fget", getattr(member, "func", member))
    return skip or not is_ours(function)


def hide_refused_keywords(app, what, name, subject, options, signature, returns):
    """`**unknown` is only there to give a helpful error."""
    return signature and signature.replace(", **unknown", ""), returns


def setup(app):
    app.connect("autodoc-process-signature", hide_refused_keywords, priority=100)
    app.connect("autodoc-skip-member", skip_foreign_members)
