"""Putting our classes in place of other libraries', wherever modules have bound them.

The private module that defines a class keeps it, so that its objects pickle and unpickle as before.
"""

import functools
import inspect
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from operator import attrgetter
from types import LazyImportType, ModuleType
from typing import Any, Self

from vicinal._common.drop_in import REPLACED

# Their module, ours, and the classes that the two have under one name.
NAMESAKES = [
    ("scipy.spatial", "vicinal.spatial", ["KDTree", "cKDTree"]),
    ("pykdtree.kdtree", "vicinal.pykdtree", ["KDTree"]),
    ("sklearn.cluster", "vicinal", ["DBSCAN"]),
    ("sklearn.impute", "vicinal", ["KNNImputer"]),
    (
        "sklearn.neighbors",
        "vicinal.neighbors",
        [
            "BallTree",
            "KDTree",
            "KNeighborsClassifier",
            "KNeighborsRegressor",
            "KNeighborsTransformer",
            "LocalOutlierFactor",
            "NearestNeighbors",
            "RadiusNeighborsClassifier",
            "RadiusNeighborsRegressor",
            "RadiusNeighborsTransformer",
        ],
    ),
]
# Libraries keep classes in short lists, for `isinstance`. A longer list is data, and is not read.
LONGEST_CLASS_LIST = 16
METHODS_OF_TWO_TREES = "query_ball_tree", "count_neighbors", "sparse_distance_matrix"

Namespace = dict[str, Any]
Swaps = dict[int, type]  # From the id of a class, since other values may not be hashable.

_lock = threading.RLock()
_undo = ExitStack()
_replaced_names: set[str] = set()


@dataclass(frozen=True)
class Patch:
    """What `patch` did. As a context manager it unpatches on exit, if its call began the patch."""

    replaced: tuple[str, ...]
    _is_first: bool

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._is_first:
            unpatch()

    def __repr__(self) -> str:
        return "\n  ".join(["vicinal has replaced:", *self.replaced])


def patch() -> Patch:
    """Put vicinal's classes in place of SciPy's, scikit-learn's and pykdtree's, in this process.

    It reaches modules that are already imported, and those imported later. A second call is safe.

    Returns
    -------
    Patch
        Its `replaced` lists the names that now stand for our classes. In a `with` statement it
        unpatches at the end, unless the patch was already in force.

    Examples
    --------
    >>> import scipy.interpolate, vicinal
    >>> with vicinal.patch() as patched:
    ...     scipy.interpolate.griddata([[0, 0], [4, 4]], [10, 20], [[3, 3]], method="nearest")
    array([20.])
    >>> "scipy.spatial.KDTree" in patched.replaced
    True
    """
    with _lock:
        is_first = not REPLACED
        if is_first:
            _begin()
        for module, namespace in _namespaces().items():
            swaps = {
                id(theirs): ours
                for ours, theirs in REPLACED.items()
                if theirs.__module__ != module or "._" not in module
            }
            for name, holder, key, theirs in _bindings(namespace, swaps):
                holder[key] = ours = _swapped(theirs, swaps)
                _undo.callback(_restore, holder, key, ours, theirs)
                _replaced_names.add(f"{module}.{name}")
        return Patch(tuple(sorted(_replaced_names)), is_first)


def unpatch() -> None:
    """Undo `patch`, also in modules imported since. Objects made meanwhile keep working."""
    with _lock:
        _undo.close()


def _begin() -> None:
    pairs = {
        getattr(import_module(our_module), name): getattr(import_module(their_module), name)
        for their_module, our_module, names in NAMESAKES
        if find_spec(their_module.partition(".")[0])
        for name in names
    }
    # All are made before any is set, since some of our classes inherit from others.
    methods: list[tuple[type, str, Any]] = [
        (ours, name, _ByOwner(ours, theirs, name))
        for ours, theirs in pairs.items()
        for name in _overridden(ours, theirs)
    ]
    scipy_tree = import_module("scipy.spatial").KDTree
    methods += [
        (scipy_tree, name, _taking_our_trees(getattr(scipy_tree, name)))
        for name in METHODS_OF_TWO_TREES
    ]
    _undo.callback(_replaced_names.clear)
    _undo.callback(REPLACED.clear)
    _undo.callback(_restore_later_imports, _lazy_names())
    REPLACED.update(pairs)
    for cls, name, method in methods:
        if name in vars(cls):
            _undo.callback(setattr, cls, name, vars(cls)[name])
        else:
            _undo.callback(delattr, cls, name)
        setattr(cls, name, method)


def _namespaces() -> dict[str, Namespace]:
    """The globals of every module but our own, read without waking those that load lazily."""
    return {
        name: object.__getattribute__(module, "__dict__")
        for name, module in sys.modules.copy().items()
        if issubclass(type(module), ModuleType) and name.partition(".")[0] != "vicinal"
    }


def _lazy_names() -> dict[str, set[str]]:
    """For each module, the names of its lazy imports that have not run yet."""
    return {
        module: {name for name, value in namespace.copy().items() if type(value) is LazyImportType}
        for module, namespace in _namespaces().items()
    }


def _bindings(namespace: Namespace, swaps: Swaps) -> Iterator[tuple[str, Any, Any, Any]]:
    """Yield (name, holder, key, value) for each such class, or tuple with one, at `holder[key]`."""
    for name, value in namespace.copy().items():
        if id(value) in swaps:
            yield name, namespace, name, value
        elif type(value) in (list, tuple) and len(value) <= LONGEST_CLASS_LIST:
            places = [place for place, item in enumerate(value) if id(item) in swaps]
            if type(value) is list:
                yield from ((name, value, place, value[place]) for place in places)
            elif places:
                yield name, namespace, name, value


def _swapped(value: Any, swaps: Swaps) -> Any:
    if type(value) is tuple:
        return tuple(swaps.get(id(item), item) for item in value)
    return swaps[id(value)]


def _restore(holder: Any, key: Any, ours: Any, theirs: Any) -> None:
    with suppress(LookupError):  # The program may have changed or deleted it meanwhile.
        if holder[key] is ours:
            holder[key] = theirs


def _restore_later_imports(were_lazy: dict[str, set[str]]) -> None:
    """Imports that ran under the patch, of new modules or lazy names, found our classes.

    A module that derives from a class keeps it, for calls such as `KDTree.__init__(self, data)`. So
    does one that asked for vicinal by name.
    """
    for module, namespace in _namespaces().items():
        is_new = module not in were_lazy
        if not (is_new or were_lazy[module]):
            continue
        swaps = {
            id(ours): theirs
            for ours, theirs in REPLACED.items()
            if module not in map(attrgetter("__module__"), ours.__subclasses__())
        }
        bindings = [b for b in _bindings(namespace, swaps) if is_new or b[0] in were_lazy[module]]
        if bindings and not _names_vicinal(sys.modules[module]):
            for _, holder, key, ours in bindings:
                holder[key] = _swapped(ours, swaps)


def _names_vicinal(module: ModuleType) -> bool:
    with suppress(OSError, TypeError):  # A compiled module has no source.
        return "vicinal" in inspect.getsource(module)
    return False


def _overridden(ours: type, theirs: type) -> list[str]:
    return [
        name
        for name in dir(theirs)
        if (name in ("__init__", "__getstate__", "__setstate__") or not name.startswith("_"))
        and inspect.isroutine(getattr(ours, name, None))
        and inspect.getattr_static(ours, name) is not inspect.getattr_static(theirs, name)
    ]


class _ByOwner:
    """A method of ours which, if called through the class on one of their objects, runs theirs.

    A subclass of their class that says `KDTree.__init__(self, data)` now finds ours by that name.
    """

    def __init__(self, ours: type, theirs: type, name: str) -> None:
        self.method, our_function = inspect.getattr_static(ours, name), getattr(ours, name)

        @functools.wraps(our_function)
        def through_class(self: Any, *args: Any, **kwargs: Any) -> Any:
            ancestors = type(self).__mro__
            is_theirs = theirs in ancestors and ours not in ancestors
            return (getattr(theirs, name) if is_theirs else our_function)(self, *args, **kwargs)

        # Pickle finds a function by these.
        through_class.__module__ = ours.__module__
        through_class.__qualname__ = f"{ours.__name__}.{name}"
        self.through_class = through_class

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self.through_class if instance is None else self.method.__get__(instance, owner)


def _taking_our_trees(method: Callable) -> Callable:
    """Let a SciPy tree from before the patch be paired with one of ours."""

    @functools.wraps(method)
    def paired(self: Any, other: Any, *args: Any, **kwargs: Any) -> Any:
        return method(self, getattr(other, "_cKDTree__scipy_tree", other), *args, **kwargs)

    return paired
