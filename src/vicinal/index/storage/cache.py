"""The search structure in a file: a cache, which is checked before the core may follow it.

Only the grouping of the points is saved. Everything that a search prunes by, the boxes and the
cells' contents, is worked out again from the points. So a cache that passes these checks gives
right answers whoever wrote it, and one that does not is rebuilt.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._common.threads import run
from vicinal._common.validation import Floats
from vicinal._core.grid import cell_sort
from vicinal._core.search.structure import SLACK
from vicinal._core.tree import bounding
from vicinal.index.segments.brute import BruteSegment
from vicinal.index.segments.grid import AXIS, MOST_AXES, GridSegment
from vicinal.index.segments.hierarchy import NODE, bound_children
from vicinal.index.segments.segment import Arrays, Segment
from vicinal.index.segments.tree import TreeSegment, leaf_size
from vicinal.index.storage.archive import Record

# Raise this whenever the arrays below, or the store's padding, change in form or meaning.
LAYOUT = 1

SAVED: dict[type[Segment], dict[str, Any]] = {
    TreeSegment: {"children": np.int64, "nodes": NODE},
    GridSegment: {"children": np.int64, "axes": AXIS, "spacing": np.float64},
    BruteSegment: {},
}
# The core recurses through the branches. No build comes near a depth of 2 ** this.
DEPTH_DOUBLINGS = 8
# No grid that vicinal builds comes near this.
MOST_CELLS_PER_POINT = 64


def arrays_of(segment: Segment) -> Arrays:
    return {f"cache/{name}": segment.arrays[name] for name in SAVED[type(segment)]}


def restore(
    kind: type[Segment], archive: Record, record: Arrays, points: Floats, workers: int | None
) -> Segment | None:
    """A segment over the record's own "store" and "ids", or None if it must be built afresh."""
    arrays = {name: archive.array(f"cache/{name}", dtype) for name, dtype in SAVED[kind].items()}
    count, dims = points.shape
    if not _is_laid_out(kind, record, points):
        return None
    if "nodes" in arrays and not _is_binary_tree(arrays["nodes"], dims):
        return None
    if "axes" in arrays:
        starts = _cell_starts(points, arrays["axes"], arrays["spacing"], workers)
        if starts is None:
            return None
        arrays["starts"] = starts
    if "children" in arrays:
        if not _reaches_each_point_once(arrays["children"], count):
            return None
        arrays["boxes"] = bound_children(points, record["ids"], arrays["children"], workers)
    return kind(record | arrays, dims)


def _is_laid_out(kind: type[Segment], record: Arrays, points: Floats) -> bool:
    """Whether the points lie where this kind of segment expects, with slack after them."""
    (count, dims), store, ids = points.shape, record["store"], record["ids"]
    length, spare = divmod(len(store) - SLACK, dims)
    if spare or length < count or (length > count and not kind.by_axes):
        return False
    view = kind.view(store, count, dims)
    return view.strides == points.strides and len(ids) == count + SLACK and not ids[count:].any()


def _is_binary_tree(nodes: NDArray[Any], dims: int) -> bool:
    """Nodes only say where a search starts, so it is enough that every walk down them ends."""
    if nodes.ndim != 1 or not len(nodes):
        return False
    parents = np.flatnonzero((nodes["left"] != 0) | (nodes["count"] > leaf_size(dims)))
    lefts = nodes["left"][parents]
    return bool(
        (nodes["axis"].view(np.uint32) < dims).all()
        and ((parents < lefts) & (lefts < len(nodes) - 1) & (lefts & 1 == 1)).all()
        and np.bincount(lefts).max(initial=0) <= 1
    )


def _reaches_each_point_once(children: NDArray[np.int64], count: int) -> bool:
    """Whether the spans (_core/search/spans.pxd) make one shallow tree of all points."""
    if children.shape[1:] != (bounding.BRANCH_WIDTH,) or not len(children):
        return False
    leaves = np.sort(children[children > 0])
    starts, lengths = leaves >> 32, leaves >> 16 & 0xFFFF
    if (children & 0xFFFF).any():
        return False
    if not np.array_equal(np.append(starts, [count]), np.append([0], starts + lengths)):
        return False

    root, is_branch = len(children) - 1, children < 0
    holders, branches = np.nonzero(is_branch)[0], ~(children[is_branch] >> 32)
    if (children[is_branch] & 0xFFFFFFFF).any() or (branches >= holders).any():
        return False
    if not np.array_equal(np.sort(branches), np.arange(root)):
        return False
    ancestors = np.append(holders[np.argsort(branches)], root)
    for _ in range(DEPTH_DOUBLINGS):
        ancestors = ancestors[ancestors]
    return bool((ancestors == root).all())


def _cell_starts(
    points: Floats, axes: NDArray[Any], spacing: NDArray[np.float64], workers: int | None
) -> NDArray[np.int32] | None:
    """Where each cell's points start, or None unless they are in order of cell."""
    count, dims = points.shape
    if axes.shape != (MOST_AXES,) or spacing.shape != (1,) or not 0 <= spacing[0] < np.inf:
        return None
    for axis, cells, origin, density in axes.tolist():
        if not (0 <= axis < dims and cells > 0 and math.isfinite(origin) and 0 <= density < np.inf):
            return None
    cell_count = math.prod(axes["cells"].tolist())
    if cell_count > min(MOST_CELLS_PER_POINT * count, np.iinfo(np.int32).max - 2):
        return None
    cell_of, starts = np.empty(count, np.int32), np.zeros(cell_count + 2, np.int32)
    job = cell_sort.CellSort(points, axes, cell_of, starts, None)
    run(job, workers)
    if (cell_of[1:] < cell_of[:-1]).any():
        return None
    # The sort's second pass counts, and readies the starts for a third that is not needed here.
    job.next_pass()
    run(job, 1)
    job.next_pass()
    return starts[1:]
