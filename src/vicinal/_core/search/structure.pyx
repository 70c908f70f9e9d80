"""The base class through which a search calls the structures, at any SIMD level."""

from libc.string cimport memset

from vicinal._core.base cimport lanes

# For the Python layer, which allocates the arrays that the core reads in whole vectors.
SLACK = lanes.SLACK
MOST_LANES = lanes.MOST_LANES


cdef class Structure:
    """An ordering of some points, and a rule for which runs of them to scan.

    A subclass views its `points`, keeps their `arrays`, and sets `batch_size`.
    """

    cdef Py_ssize_t scratch_bytes(self, Py_ssize_t queries) noexcept nogil:
        """What `locate` and `search` may use of `batch.scratch`."""
        return 0

    cdef void locate(self, Batch* batch, Py_ssize_t k) noexcept nogil:
        """Fill in `batch.homes`. Queries whose homes are close touch the same memory."""
        memset(batch.homes, 0, batch.count * sizeof(int32_t))

    cdef void search(self, Batch* batch) noexcept nogil:
        """Offer each collector every point that could be in its answer."""
