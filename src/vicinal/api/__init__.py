"""The way in from compiled code: `cimport` this package in Cython, or use `vicinal.api.numba`."""

import copy
from pathlib import Path
from typing import Any

import numpy as np

from vicinal._core.base.job import DefaultRounding
from vicinal._core.metric import transforms
from vicinal._core.search.single import Searcher
from vicinal.index import Index, Metric
from vicinal.index.segments.snapshot import Snapshot
from vicinal.index.transforms import LARGEST_ANGLES, to_sphere, to_unit_length, whiten

__all__ = ["Handle", "get_include"]

# The same as in __init__.pxd.
API_VERSION = 1


class Handle:
    """An index as it is now, in the form that Cython and numba can search.

    The handle keeps those points alive by itself, without copying them. Later updates of the index
    do not reach it, so make a new handle to see them.

    Examples
    --------
    >>> import vicinal.api
    >>> vicinal.api.Handle(vicinal.KDTree([[0, 0], [3, 4]]))
    <Handle of <KDTree: 2 points, 2 features, p=2>>
    """

    __slots__ = "_index", "_searcher", "_table"
    _index: Index
    _searcher: Searcher
    _table: np.ndarray

    def __new__(cls, index: Index) -> Handle:
        # Unlike `__init__`, this cannot be run again on a handle that compiled code is reading.
        if not isinstance(index, Index):
            raise TypeError(f"index must be a vicinal.Index; got {type(index).__name__}")
        handle = super().__new__(cls)
        handle._index = copy.copy(index)
        with DefaultRounding():
            handle._searcher = _make_searcher(handle._index._snapshot, index._workers)
        # This is the struct `Searcher` of __init__.pxd.
        handle._table = np.array([index.n_features, *handle._searcher.addresses()], np.uintp)
        return handle

    def __reduce__(self) -> tuple[Any, ...]:
        return Handle, (self._index,)

    def __repr__(self) -> str:
        return f"<Handle of {self._index!r}>"


def get_include() -> str:
    """The folder to add to Cython's include path, if it does not find `vicinal.api` by itself."""
    return str(Path(__file__).parents[2])


def check_version(version: int) -> None:
    if version != API_VERSION:
        raise ImportError(
            f"this module was compiled against version {version} of vicinal.api, but the installed "
            f"vicinal has version {API_VERSION}; rebuild the module"
        )


def address_of(handle: Handle, version: int) -> int:
    check_version(version)
    if not isinstance(handle, Handle):
        raise TypeError(f"expected vicinal.api.Handle(index); got {type(handle).__name__}")
    return handle._table.ctypes.data


def _make_searcher(snapshot: Snapshot, workers: int | None) -> Searcher:
    metric, removals = snapshot.metric, snapshot.removals
    bounds = np.full(metric.n_features, metric.compiled.largest_coordinate)
    searcher = Searcher(
        snapshot.structures(workers),
        metric.compiled,
        snapshot.count,
        snapshot.next_id,
        removals.for_core() if removals else None,
        _query_transform(metric),
        np.array(LARGEST_ANGLES) if metric.family.transform is to_sphere else bounds,
    )
    if metric.can_leave_range:
        rescaled = snapshot.under(metric.replace(rescales=True))
        searcher.mend_with(rescaled.structures(workers), rescaled.metric.compiled)
    return searcher


def _query_transform(metric: Metric) -> transforms.Transform | None:
    no_rows = np.empty((0, metric.n_features)), np.empty((0, metric.dims))
    transform = metric.family.transform
    if transform is None and metric.word is None:
        return None
    if transform is to_unit_length:
        return transforms.ToUnitLength(*no_rows)
    if transform is to_sphere:
        return transforms.ToSphere(*no_rows)
    if transform is whiten and metric.whitening is not None:
        centre = np.zeros(metric.dims) if metric.centre is None else metric.centre
        return transforms.Whiten(*no_rows, centre, metric.whitening)
    raise ValueError(f"vicinal.api does not serve metric {metric.name!r}")
