"""The arrays that hold category boxes, laid out as _core/learn/category_boxes.pyx says."""

import math
import sys
import threading
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal._common.blocks import row_slices
from vicinal._common.memory import aligned_empty
from vicinal._common.progress import Bar
from vicinal._common.threads import run
from vicinal._core.learn import category_boxes

_TILE = category_boxes.TILE_BOXES
# Room is made for this many rows at a time, as if each would become a box.
_ROWS_PER_BATCH = 1024


class _Arrays(NamedTuple):
    corners: NDArray
    sizes: NDArray
    codes: NDArray
    # The corners as 16-bit integers. Boxes are interleaved within a tile, so slice whole tiles.
    levels: NDArray

    @classmethod
    def allocate(cls, capacity: int, n_features: int) -> _Arrays:
        width = 2 * n_features + 1
        levels = aligned_empty(capacity * width, np.int16).reshape(capacity, width)
        levels.fill(0)
        corners = np.zeros((capacity, 2, n_features))
        return cls(corners, np.zeros(capacity), np.zeros(capacity, np.int32), levels)


class BoxSet:
    """Boxes that each have a class code, oldest first."""

    def __init__(self, n_features: int) -> None:
        self._state = np.zeros(category_boxes.state_values(n_features))
        self._arrays = _Arrays.allocate(0, n_features)
        # Two threads that learned at once would write past the room that each had made.
        self._changing = threading.Lock()

    def __len__(self) -> int:
        return category_boxes.count_boxes(self._state)

    def to_record(self) -> dict[str, NDArray]:
        return {"state": self._state, **self._used()._asdict()}

    @classmethod
    def from_record(cls, record: dict[str, NDArray]) -> BoxSet:
        boxes = cls(record["corners"].shape[2])
        boxes._state = record["state"]
        boxes._arrays = _Arrays(*(record[name] for name in _Arrays._fields))
        return boxes

    @property
    def corners(self) -> NDArray:
        return self._arrays.corners[: len(self)]

    @property
    def codes(self) -> NDArray:
        return self._arrays.codes[: len(self)]

    def recode(self, new_codes: NDArray) -> None:
        with self._changing:
            self._make_room(0)
            self.codes[:] = new_codes[self.codes]

    def learn(self, X: NDArray, codes: NDArray, vigilance: float, bar: Bar) -> None:
        codes = codes.astype(np.int32)
        with self._changing:
            for rows in row_slices(len(X), _ROWS_PER_BATCH):
                self._make_room(rows.stop - rows.start)
                boxes = self._state, self._arrays
                run(category_boxes.Learn(*boxes, X[rows], codes[rows], vigilance), 1, bar)

    def classify(self, X: NDArray, workers: int | None) -> NDArray:
        """Return the class code of the winning box for each row."""
        if not len(self):
            raise ValueError("there are no boxes to predict with, as learning was cut short")
        codes = np.empty(len(X), np.int32)
        run(category_boxes.Classify(self._state, self._arrays, X, codes), workers)
        return codes

    def _used(self) -> _Arrays:
        return _Arrays(*(array[: _whole_tiles(len(self))] for array in self._arrays))

    def _make_room(self, n_rows: int) -> None:
        """Make room for `n_rows` more boxes."""
        # A loaded set may be read-only. It has no spare tile, so asking for one always copies it.
        needed = _whole_tiles(len(self) + n_rows) + _TILE
        if needed > len(self._arrays.sizes):
            arrays = _Arrays.allocate(2 * needed, self._arrays.corners.shape[2])
            for new, old in zip(arrays, self._used(), strict=True):
                new[: len(old)] = old
            self._arrays, self._state = arrays, np.array(self._state)


def _whole_tiles(n_boxes: int) -> int:
    return math.ceil(n_boxes / _TILE) * _TILE


def check_sizes(X: NDArray) -> NDArray:
    """Return X, unless a box's size plus its gap to a row could overflow."""
    largest = sys.float_info.max / (4 * X.shape[1])
    if X.dtype == np.float64 and max(X.max(), -X.min()) > largest:
        raise ValueError(f"X has values beyond ±{largest:.1e}, so the size of a box could overflow")
    return X
