"""Building the binary tree and boxes over points stored by axes, as in _core/tree/boxes.pxd."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._common.memory import aligned_empty
from vicinal._common.threads import count_workers, run
from vicinal._common.validation import Floats
from vicinal._core.search.structure import SLACK
from vicinal._core.tree import bounding, splitting
from vicinal.index.metrics import Metric, Vector

NODE = np.dtype([("split", "f8"), ("axis", "i4"), ("left", "i4"), ("start", "i4"), ("count", "i4")])
# Values in a subtree that one thread builds in one go: from a third of a millisecond's work to 10.
SMALLEST_SUBTREE, LARGEST_SUBTREE = 1 << 17, 1 << 21
SECONDS_PER_VALUE = 2.5e-9


def split_nodes(
    points: Floats,
    ids: NDArray[np.float64],
    metric: Metric,
    leaf_size: int,
    workers: int | None,
    cells: tuple[NDArray[Any], NDArray[np.int32]] | None = None,
) -> NDArray[Any]:
    """Reorder the points in place, round by round, and return the nodes."""
    count, dims = points.shape
    values = count * (dims + 1)
    nodes = np.zeros(4 * count // leaf_size + 128, NODE)
    nodes["count"][0] = count
    if count <= leaf_size:
        return nodes[:1].copy()
    subtree = SMALLEST_SUBTREE
    if values > subtree:
        subtree = min(max(values // (4 * count_workers(workers)), subtree), LARGEST_SUBTREE)
    subtree = max(subtree // (dims + 1), 2 * leaf_size)
    spare, masks = np.empty(0), np.empty(0, np.uint8)
    tasks, used, depth = np.zeros(1, np.int64), 1, 0
    while len(tasks):
        if len(spare) < count + SLACK * len(tasks):
            spare = np.empty(count + SLACK * len(tasks) + count // 64)
            masks = np.empty(len(spare), np.uint8)
        job = splitting.Split(
            points, ids, metric.weights, nodes, used, tasks, spare, masks, leaf_size, subtree, depth
        )
        if cells is not None:
            job.keep_cells(*cells)
        # Small nodes get a trial; a large one is a single step, too long to wait for.
        run(job, workers, seconds=values * SECONDS_PER_VALUE if depth < 8 else 0)
        used, depth = job.used, depth + 1
        if used + 2 > len(nodes):
            nodes = np.concatenate([nodes, np.zeros(used, NODE)])
        elif count <= subtree:
            break
        made = nodes[:used]
        tasks = np.flatnonzero((made["left"] == 0) & (made["count"] > leaf_size))
        tasks = tasks[np.argsort(nodes["start"][tasks])]
    nodes.resize(used, refcheck=False)
    return nodes


def bound_nodes(
    points: Floats, ids: NDArray[np.float64], nodes: NDArray[Any], workers: int | None
) -> dict[str, NDArray[Any]]:
    """The "boxes" and "children" of the wide branches."""
    width = bounding.BRANCH_WIDTH
    children = np.empty((len(nodes) // 2 + 1, width), np.int64)
    count = bounding.make_branches(nodes, children)
    children.resize((count, width), refcheck=False)
    return {"boxes": bound_children(points, ids, children, workers), "children": children}


def outer_corners(boxes: Vector, dims: int) -> tuple[Vector, Vector]:
    """Of the box that holds all the points."""
    root = boxes[-bounding.values_per_branch(dims) :].reshape(-1, bounding.BRANCH_WIDTH)
    return root[1 : 1 + dims].min(axis=1), root[1 + dims : -1].max(axis=1)


def bound_children(
    points: Floats, ids: Floats, children: NDArray[np.int64], workers: int | None
) -> Floats:
    boxes = aligned_empty(len(children) * bounding.values_per_branch(points.shape[1]), np.float64)
    job = bounding.Bound(points, ids, children, boxes)
    run(job, workers)
    job.next_pass()
    run(job, 1)
    return boxes
