"""The base class through which a search calls the structures, at any SIMD level."""


cdef class Structure:
    """An ordering of some points, and a rule for which runs of them to scan."""

    cdef Py_ssize_t scratch_bytes(self, Py_ssize_t queries) noexcept nogil:
        return 0

    cdef void locate(self, Batch* batch, Py_ssize_t k) noexcept nogil:
        """Fill in `batch.homes`. Queries whose homes are close touch the same memory."""

    cdef void search(self, Batch* batch) noexcept nogil:
        """Offer each collector every point that could be in its answer."""
