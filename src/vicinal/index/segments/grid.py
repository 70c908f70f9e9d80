"""Elias's grid as a segment."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from vicinal._common.sampling import sample_rows
from vicinal._common.threads import run
from vicinal._common.validation import Floats
from vicinal._core.grid import cell_sort, grid
from vicinal.index.metrics import Metric, Vector
from vicinal.index.segments.hierarchy import bound_nodes, outer_corners, split_nodes
from vicinal.index.segments.segment import Arrays, Ids, Segment

# GridAxis in _core/grid/cells.pxd.
AXIS = np.dtype([("axis", np.intp), ("cells", np.intp), ("origin", "f8"), ("density", "f8")])
# A cell's sides, in spacings of the points, for 1, 2 and 3 axes. Each row of cells costs a lookup
# however long it is, so cells are thin along the rows and wide across them.
CELL_SIDES = {1: (2.0,), 2: (3.0, 0.7), 3: (2.0, 2.0, 0.5)}
MOST_AXES = len(CELL_SIDES)
LEAF_SIZE = 128
SAMPLE_SIZE = 512
# The sample may miss this share of an axis at either end, whose points would crowd one cell.
SPARE_CELLS = 0.015


def plan_cells(sample: Floats, count: int, metric: Metric) -> tuple[NDArray[Any], float]:
    """Cells for ``count`` points like the sample, and the side of a cube that holds one point."""
    columns = sample.T.copy()
    columns.sort()
    # Outliers fall into the end cells. Widening again gives the full range of even data.
    trim = len(sample) // 64
    margin = (trim + 1) / (len(sample) - 2 * trim)
    lower, upper = columns[:, trim].tolist(), columns[:, -1 - trim].tolist()
    weights = [1.0] * len(lower) if metric.weights is None else metric.weights.tolist()
    widths = [(high - low) * (1 + 2 * margin) for low, high in zip(lower, upper, strict=True)]
    logs = {
        axis: math.log(width) + math.log(weight)
        for axis, (width, weight) in enumerate(zip(widths, weights, strict=True))
        if 1e-290 < width < math.inf and weight > 0
    }
    chosen = sorted(logs, key=logs.__getitem__)[-MOST_AXES:]
    axes = [(0, 1, 0.0, 0.0)] * MOST_AXES
    while chosen:
        spacing = (sum(map(logs.__getitem__, chosen)) - math.log(count)) / len(chosen)
        sides = CELL_SIDES[len(chosen)]
        if logs[chosen[0]] - spacing >= math.log(2 * sides[0]):
            for place, (axis, side) in enumerate(zip(chosen, sides, strict=True), -len(chosen)):
                cells = round(math.exp(logs[axis] - spacing) / side)
                origin = lower[axis] - margin * (upper[axis] - lower[axis])
                density, spare = cells / widths[axis], int(cells * SPARE_CELLS)
                axes[place] = axis, cells + 2 * spare, origin - spare / density, density
            return np.array(axes, AXIS), math.exp(min(spacing, 700))
        del chosen[0]
    return np.array(axes, AXIS), 0.0


def crowding(sample: Floats, metric: Metric) -> float:
    """How many times more often two points share a small cell than if they were evenly spread."""
    pairs = len(sample) ** 2 / 2
    # Cells so small that even data has about 32 such pairs: clumps show, and chance does not.
    axes, _ = plan_cells(sample, int(pairs / 16), metric)
    cells = np.empty(len(sample), np.int32)
    run(cell_sort.CellSort(sample, axes, cells, None, None), 1)
    counts = np.bincount(cells)
    return float(counts @ counts - len(sample)) / 2 / pairs * math.prod(axes["cells"].tolist())


class GridSegment(Segment):
    by_axes = True

    def __init__(self, arrays: Arrays, dims: int) -> None:
        super().__init__(arrays, dims)
        self.corners = outer_corners(arrays["boxes"], dims)
        self.structure = grid.Grid(
            self.points,
            self.ids,
            arrays["axes"],
            arrays["starts"],
            arrays["boxes"],
            arrays["children"],
            self.corners,
            arrays["spacing"].item(),
        )

    @classmethod
    def build(cls, rows: Floats, ids: Ids, metric: Metric, workers: int | None) -> Self:
        count, dims = rows.shape
        axes, spacing = plan_cells(sample_rows(rows, SAMPLE_SIZE), count, metric)
        starts = np.zeros(math.prod(axes["cells"].tolist()) + 2, np.int32)
        order = np.empty(count, np.int32)
        job = cell_sort.CellSort(rows, axes, np.empty(count, np.int32), starts, order)
        run(job, workers)
        for _ in range(2):
            job.next_pass()
            run(job, 1)
        arrays = cls.gather(rows, ids, workers, order)
        del job, order
        points = cls.view(arrays["store"], count, dims)
        nodes = split_nodes(
            points, arrays["ids"], metric, LEAF_SIZE, workers, (axes["cells"], starts)
        )
        arrays |= {"axes": axes, "starts": starts[:-1], "spacing": np.array([spacing])}
        return cls(arrays | bound_nodes(points, arrays["ids"], nodes, workers), dims)

    def cells(self) -> tuple[Vector, Vector]:
        lower, upper = np.atleast_2d(*self.corners)
        for axis, cells, origin, density in self.arrays["axes"].tolist():
            if cells > 1:
                first, last = lower[0, axis], upper[0, axis]
                inner = np.clip(origin + np.arange(1, cells) / density, first, last)
                edges = np.unique([first, *inner, last])
                repeats = len(lower)
                lower, upper = (np.repeat(ends, len(edges) - 1, axis=0) for ends in (lower, upper))
                lower[:, axis], upper[:, axis] = np.tile([edges[:-1], edges[1:]], repeats)
        return lower, upper
