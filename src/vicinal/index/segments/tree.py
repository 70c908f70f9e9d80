"""The k-d tree as a segment."""

from typing import Self

import numpy as np

from vicinal._common.validation import Floats
from vicinal._core.tree import kdtree
from vicinal.index.metrics import Metric, Vector
from vicinal.index.segments.hierarchy import bound_nodes, outer_corners, split_nodes
from vicinal.index.segments.segment import Arrays, Ids, Segment


def leaf_size(dims: int) -> int:
    """A leaf's box costs about four points to test, and prunes less in more dimensions."""
    return 32 if dims <= 2 else 48 if dims == 3 else 64 if dims <= 5 else 128


class TreeSegment(Segment):
    by_axes = True

    def __init__(self, arrays: Arrays, dims: int) -> None:
        super().__init__(arrays, dims)
        self.structure = kdtree.Tree(
            self.points,
            self.ids,
            arrays["nodes"],
            arrays["boxes"],
            arrays["children"],
            leaf_size(dims),
        )

    @classmethod
    def build(cls, rows: Floats, ids: Ids, metric: Metric, workers: int | None) -> Self:
        if not metric.family.has_boxes:
            raise ValueError(f"this needs a tree, which metric {metric.name!r} cannot have")
        count, dims = rows.shape
        arrays = cls.gather(rows, ids, workers)
        points = cls.view(arrays["store"], count, dims)
        arrays["nodes"] = split_nodes(points, arrays["ids"], metric, leaf_size(dims), workers)
        return cls(arrays | bound_nodes(points, arrays["ids"], arrays["nodes"], workers), dims)

    def cells(self) -> tuple[Vector, Vector]:
        nodes = self.arrays["nodes"]
        level = nodes[:1]
        lower, upper = np.atleast_2d(*outer_corners(self.arrays["boxes"], self.points.shape[1]))
        lowers, uppers = [], []
        while len(level):
            # Equal points are divided by position, which makes no cell.
            splits = (level["left"] > 0) & np.isfinite(level["split"])
            lowers.append(lower[~splits])
            uppers.append(upper[~splits])
            level, lower, upper = level[splits], lower[splits], upper[splits]
            left_upper, right_lower = upper.copy(), lower.copy()
            place = np.arange(len(level)), level["axis"]
            left_upper[place] = right_lower[place] = level["split"]
            lower, upper = np.vstack([lower, right_lower]), np.vstack([left_upper, upper])
            level = nodes[np.concatenate([level["left"], level["left"] + 1])]
        return np.vstack(lowers), np.vstack(uppers)
