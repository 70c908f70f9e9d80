"""Rows that brute force keeps as they were given, and widens or normalises only when it must."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._common.blocks import blocks_of
from vicinal._common.validation import NARROW_TYPES, Floats, as_floats
from vicinal.index import transforms
from vicinal.index.metrics import Metric

# A float16 is inf or NaN if these bits are all set.
FLOAT16_EXPONENT = 0x7C00


class CompactRows:
    """Indexing gives the points that the rows stand for. The core reads `stored` itself."""

    def __init__(self, stored: NDArray[Any], normalises: bool) -> None:
        self.stored, self.normalises = stored, normalises
        self.shape, self.size, self.nbytes = stored.shape, stored.size, stored.nbytes
        self.dtype = np.dtype(np.float64 if normalises else np.float32)

    def __len__(self) -> int:
        return len(self.stored)

    def __getitem__(self, rows: Any) -> Floats:
        floats = as_floats(self.stored[rows], "X")
        if not self.normalises:
            return floats
        transforms.to_unit_length(floats, points := np.empty(floats.shape), "X", 1)
        return points


def stays_compact(dtype: np.dtype[Any], metric: Metric) -> bool:
    if metric.changes_space:
        return metric.name == "cosine"
    return dtype in NARROW_TYPES and metric.periods is None


def given_rows(points: Any, metric: Metric) -> NDArray[Any] | None:
    """Rows that the metric would turn into these stored points, if they are still known."""
    if isinstance(points, CompactRows):
        return points.stored
    return None if metric.changes_space else points


def check_given(rows: NDArray[Any], metric: Metric, name: str) -> None:
    """Refuse what `Metric.transform` would, without widening the rows."""
    if rows.dtype not in NARROW_TYPES:
        metric.check(rows, name)
    elif rows.dtype == np.float16:
        bits = rows.view(np.uint16)
        for block in blocks_of(*rows.shape):
            if (bits[block] & FLOAT16_EXPONENT).max() == FLOAT16_EXPONENT:
                metric.check(as_floats(rows[: block.stop], name), name)
    if metric.name == "cosine":
        suspects = np.flatnonzero(rows[:, 0] == 0)
        for block in blocks_of(len(suspects), rows.shape[1]):
            transforms.refuse_zero_rows(suspects[block][~rows[suspects[block]].any(axis=1)], name)
