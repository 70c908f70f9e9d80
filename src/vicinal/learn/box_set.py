"""The geometry behind `CategoryBoxClassifier`, whose docstring states the rules."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from vicinal.index import build_index
from vicinal.learn.search import CACHED_ENTRIES, row_slices

_ROWS_PER_BATCH = 4096
_CALM_ROWS = 4  # after this many rows in a row have changed nothing, look ahead in bulk
_SHORTLIST = 8  # boxes asked of the index for each query
_TYPICAL_DISTANCES_ACROSS = 5  # the extent of uniform data is about 3 of them, of Gaussian data 6


class _Extent:
    """The size of the box around the rows seen so far, capped so that outliers barely count."""

    def __init__(self, first_row: NDArray) -> None:
        self._first = self._lower = self._upper = first_row.astype(np.float64)
        self._log_sum, self._count = 0.0, 0

    def update(self, rows: NDArray) -> NDArray:
        """Take more rows, and return the extent just after each."""
        lower = np.minimum(np.minimum.accumulate(rows), self._lower)
        upper = np.maximum(np.maximum.accumulate(rows), self._upper)
        distances = np.abs(rows - self._first).sum(axis=1)
        logs = np.log(np.where(distances > 0, distances, 1))
        log_sums = np.cumsum(np.r_[self._log_sum, logs])[1:]
        counts = self._count + np.cumsum(distances > 0)
        self._lower, self._upper = lower[-1].copy(), upper[-1].copy()
        self._log_sum, self._count = log_sums[-1], counts[-1]
        typical = np.exp(log_sums / np.maximum(counts, 1))
        return np.minimum((upper - lower).sum(axis=1), _TYPICAL_DISTANCES_ACROSS * typical)


class BoxSet:
    """Labelled boxes, oldest first. Corners are stored (feature, box), for long inner loops."""

    def __init__(self, first_row: NDArray) -> None:
        self._extent = _Extent(first_row)
        self.corners = np.empty((2, len(first_row), 0))
        self.sizes = np.empty(0)
        self.codes = np.empty(0, np.intp)

    def learn(self, X: NDArray, codes: NDArray, vigilance: float) -> Iterator[int]:
        """Learn the rows in order, yielding the number done after each batch."""
        for batch in row_slices(len(X), _ROWS_PER_BATCH):
            rows = np.ascontiguousarray(X[batch], dtype=np.float64)
            self._learn_batch(rows, codes[batch], (1 - vigilance) * self._extent.update(rows))
            yield len(rows)

    def classify(self, X: NDArray) -> NDArray:
        """Return the class code of the winning box for each row."""
        # On one axis, |x - lower| + |x - upper| = 2 gap + side. So the city-block distance from
        # (x, x, 0) to (lower, upper, largest size - size) is 2 gap + largest size, and an index
        # can shortlist the boxes. Where the front runners agree, the tie rules do not matter.
        n_features = X.shape[1]
        embedded = np.vstack([*self.corners, self.sizes.max() - self.sizes]).T
        index = build_index(embedded, p=1)
        rounding = 8 * (n_features + 1) * np.finfo(np.float64).eps
        codes = np.empty(len(X), np.intp)
        for batch in row_slices(len(X), _ROWS_PER_BATCH):
            rows = X[batch]
            distances, ids = index.query(np.c_[rows, rows, np.zeros(len(rows))], _SHORTLIST)
            in_front = distances <= distances[:, :1] * (1 + rounding)
            shortlist = self.codes.take(ids, mode="clip")
            contested = in_front[:, -1] | (in_front & (shortlist != shortlist[:, :1])).any(axis=1)
            codes[batch] = shortlist[:, 0]
            codes[batch][contested] = self._classify_directly(rows[contested])
        return codes

    def _classify_directly(self, rows: NDArray) -> NDArray:
        winners = np.empty(len(rows), np.intp)
        for some in row_slices(len(rows), self._rows_in_cache()):
            winners[some] = self._best(self._gaps(rows[some]))
        return self.codes[winners]

    def _learn_batch(self, rows: NDArray, codes: NDArray, limits: NDArray) -> None:
        position = calm = 0
        while position < len(rows):
            if calm >= _CALM_ROWS:
                ahead = slice(position, position + min(4 * calm, self._rows_in_cache()))
                gaps = self._gaps(rows[ahead])
                settled = self._is_settled(gaps.min(axis=1), self._best(gaps), codes[ahead])
                if settled.all():
                    position, calm = position + len(settled), calm + len(settled)
                    continue
                position += int(settled.argmin())
            changed = self._learn_row(rows[position], codes[position], limits[position])
            position, calm = position + 1, 0 if changed else calm + 1

    def _learn_row(self, row: NDArray, code: int, limit: float) -> bool:
        """Grow or add a box for the row if it needs one, and say whether it did."""
        if len(self.sizes):
            gaps = self._gaps(row)
            winner = self._best(gaps)
            if self._is_settled(gaps[winner], winner, code):
                return False
            grown_sizes = self.sizes + gaps
            can_grow = (self.codes == code) & (grown_sizes <= limit)
            if self.codes[winner] != code:
                can_grow &= grown_sizes < grown_sizes[winner]
            if can_grow.any():
                self._grow(int(self._best(np.where(can_grow, gaps, np.inf))), row)
                return True
        self._add(row, code)
        return True

    def _is_settled(self, gap: NDArray, winner: NDArray, code: NDArray | int) -> NDArray:
        # No new box could win against a point at the same place, whatever its class.
        return (gap == 0) & ((self.codes[winner] == code) | (self.sizes[winner] == 0))

    def _gaps(self, rows: NDArray) -> NDArray:
        """Return the city-block distance from each row (or one row) to each box."""
        lower, upper = self.corners
        columns = rows[..., None]
        offsets = np.maximum(lower, columns)
        np.minimum(offsets, upper, out=offsets)
        offsets -= columns
        return np.abs(offsets, out=offsets).sum(axis=-2)

    def _best(self, gaps: NDArray) -> NDArray:
        nearest = gaps == gaps.min(axis=-1, keepdims=True)
        return np.where(nearest, self.sizes, np.inf).argmin(axis=-1)

    def _rows_in_cache(self) -> int:
        return max(1, CACHED_ENTRIES // self.corners[0].size)

    def _grow(self, box: int, row: NDArray) -> None:
        lower, upper = self.corners[:, :, box]
        np.minimum(lower, row, out=lower)
        np.maximum(upper, row, out=upper)
        self.sizes[box] = (upper - lower).sum()

    def _add(self, row: NDArray, code: int) -> None:
        # Copying every box costs less than the comparison with every box that came before it.
        point = np.broadcast_to(row[:, None], (2, len(row), 1))
        self.corners = np.concatenate([self.corners, point], axis=2)
        self.sizes = np.append(self.sizes, 0.0)
        self.codes = np.append(self.codes, np.intp(code))
