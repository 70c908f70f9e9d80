"""The nearest rows that can fill each gap of a table, under the NaN-Euclidean distance."""

import math

import numpy as np

from vicinal._common.memory import Integers, aligned_empty, allocate, offsets_of
from vicinal._common.threads import run
from vicinal._common.validation import Floats, Vector
from vicinal._core.base.job import DefaultRounding
from vicinal._core.jobs.donors import BLOCK_DONORS, FindDonors

# Values are scaled by a power of two, which changes no digit, to just under 2 to this. Their sums
# of squares then cannot overflow, and only a difference under 1e-290 of the largest underflows.
SCALED_EXPONENT = 490


class Donors:
    """Rows with NaN for gaps, laid out as in _core/jobs/donors.pyx."""

    def __init__(self, rows: Floats, receivers: Floats) -> None:
        """`receivers` holds all that will be asked about. Neither table has an infinite value."""
        count, dims = rows.shape
        largest = max(np.fmax.reduce(abs(table), None, initial=0) for table in (rows, receivers))
        self._shift = SCALED_EXPONENT - math.frexp(largest)[1]
        padded = np.full((-(-count // BLOCK_DONORS) * BLOCK_DONORS, dims), np.nan)
        padded[:count] = rows
        self._blocks = aligned_empty(padded.size, float).reshape(-1, dims, BLOCK_DONORS)
        with DefaultRounding():
            np.ldexp(
                padded.reshape(-1, BLOCK_DONORS, dims).swapaxes(1, 2), self._shift, self._blocks
            )

    def nearest(self, receivers: Floats, k: int, workers: int | None) -> tuple[Vector, Integers]:
        """The distances and rows of k donors for each NaN, in C order, by (distance, row).

        Where fewer share a column with the receiver, the other distances are NaN.
        """
        offsets = offsets_of(np.isnan(receivers).sum(axis=1))
        means, ids = allocate((int(offsets[-1]), k))
        with DefaultRounding(), np.errstate(all="ignore"):
            scaled = np.ldexp(np.ascontiguousarray(receivers, float), self._shift)
            run(FindDonors(self._blocks, scaled, offsets, means, ids), workers)
            return np.ldexp(np.sqrt(means * receivers.shape[1]), -self._shift), ids
