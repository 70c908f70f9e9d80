"""The base class through which a search calls the structures, at any SIMD level."""

from libc.stdint cimport int32_t
from libc.string cimport memset

from vicinal._core.base cimport lanes

# For the Python layer, which allocates the arrays that the core reads in whole vectors.
SLACK = lanes.SLACK
MOST_LANES = lanes.MOST_LANES


cdef class Structure:
    """An ordering of some points, and a rule for which runs of them to scan.

    A subclass views its `points`, keeps their `arrays`, and sets `batch_size`.
    """

    cdef void reserve(self, Scratch* scratch, Py_ssize_t queries) noexcept nogil:
        """Run each layout that `locate` or `search` runs on a copy of `batch.scratch`."""

    cdef void locate(self, Batch* batch, Py_ssize_t k) noexcept nogil:
        """Fill in `batch.nearby`. Queries with close values there touch the same memory."""
        memset(batch.nearby, 0, batch.count * sizeof(int32_t))

    cdef void search(self, Batch* batch) noexcept nogil:
        """Offer each collector every point that could be in its answer."""
