"""Building a screen: the arrays that _core/screen/blocks.pxd describes, and their contents."""

import numpy as np
from numpy.typing import NDArray

from vicinal._common.memory import aligned_empty, offsets_of
from vicinal._common.threads import run
from vicinal._common.validation import Floats
from vicinal._core.screen import arranging, encoding
from vicinal._core.screen.encoding import BLOCK_POINTS, BOXED_COLUMNS, SET_BOXES
from vicinal._core.screen.screen import HAS_BYTES
from vicinal._core.search.structure import MOST_LANES
from vicinal.index.metrics import Vector
from vicinal.index.segments.projections import Projection

Rows = NDArray[np.int32]

# The ends of an empty box: beyond every reach, though the square of the gap does not overflow.
FAR = 1e17


class Blocks:
    def __init__(
        self,
        projection: Projection,
        in_bytes: bool,
        in_tree_order: bool,
        first_points: Rows,
        rows: Rows | None,
        next_equal: Rows | None = None,
    ) -> None:
        self.projection, self.in_bytes, self.in_tree_order = projection, in_bytes, in_tree_order
        self.first_points, self.rows, self.next_equal = first_points, rows, next_equal
        self.first_blocks = offsets_of(-(-np.diff(first_points) // BLOCK_POINTS)).astype(np.int32)
        groups, blocks = len(first_points) - 1, int(self.first_blocks[-1])
        image_width, block_words, row_bytes = encoding.sizes(projection, in_bytes)
        self.codes = aligned_empty(blocks * block_words, np.int32)
        self.steps = aligned_empty(blocks * BLOCK_POINTS, np.float32)
        self.centres = aligned_empty((groups if in_tree_order else 1) * image_width, np.float64)
        self.centres[:] = 0
        self.centres[-MOST_LANES:] = 1
        self.errors = self.centres.reshape(-1, image_width)[:, -MOST_LANES // 2 :]
        self.row_codes = aligned_empty(int(first_points[-1]) * row_bytes, np.uint8)
        self.group_boxes = _empty_boxes(-(-groups // SET_BOXES)) if in_tree_order else None
        self.block_boxes = _empty_boxes(groups) if in_tree_order else None

    @property
    def nbytes(self) -> int:
        arrays = *vars(self).values(), self.projection.bands
        return sum(array.nbytes for array in arrays if isinstance(array, np.ndarray))


def _empty_boxes(sets: int) -> NDArray[np.float32]:
    boxes = aligned_empty(sets * BOXED_COLUMNS * 2 * SET_BOXES, np.float32)
    boxes.reshape(-1, 2, SET_BOXES)[:] = [[FAR], [-FAR]]
    return boxes


def flat_blocks(
    points: Floats,
    projection: Projection,
    workers: int | None,
    in_bytes: bool = HAS_BYTES,
    rows: Rows | None = None,
) -> Blocks:
    """These rows, or all, in the order given and about one centre."""
    count = len(points if rows is None else rows)
    starts = np.append(np.arange(0, count, SET_BOXES * BLOCK_POINTS), count).astype(np.int32)
    return _filled(Blocks(projection, in_bytes, False, starts, rows), points, workers)


def ordered_blocks(
    points: Floats, ids: Vector, projection: Projection, workers: int | None
) -> Blocks:
    blocks = Blocks(projection, HAS_BYTES, True, *_arrange(points, ids, projection, workers))
    return _filled(blocks, points, workers)


def _filled(blocks: Blocks, points: Floats, workers: int | None) -> Blocks:
    errors = np.zeros((len(blocks.first_points) - 1, blocks.errors.shape[1]))
    run(encoding.Encode(points, blocks, errors), workers)
    blocks.errors[:] = errors if blocks.in_tree_order else errors.max(axis=0)
    return blocks


def _arrange(
    points: Floats, ids: Vector, projection: Projection, workers: int | None
) -> tuple[Rows, Rows, Rows | None]:
    """Where each group starts, the distinct rows in tree order, and the chains of equal rows."""
    count = len(points)
    keys = aligned_empty(count * BOXED_COLUMNS, np.float32)
    run(arranging.FindKeys(points, projection, keys), workers)
    rows, next_equal = np.empty(count, np.int32), np.empty(count, np.int32)
    starts = np.empty(count // arranging.FEWEST_IN_GROUP + 2, np.int32)
    run(job := arranging.Arrange(points, ids, keys, rows, next_equal, starts), workers)
    starts = starts[: job.group_count + 1].copy()
    return starts, rows, next_equal if starts[-1] < count else None
