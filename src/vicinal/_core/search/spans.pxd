"""A span is a run of stored points to scan for one query of a batch, or a branch to open for it.

    bits 63-32  the first point, or for a branch the complement of its number, which is negative
    bits 31-16  how many points
    bits 15-0   the query's slot in the batch
"""

from libc.stdint cimport int64_t

ctypedef int64_t span

cdef enum:
    LONGEST_SPAN = 0xffff
    # The scan measures this many points at a time.
    STRIP = 16


cdef inline span make_span(Py_ssize_t start, Py_ssize_t count, Py_ssize_t slot) noexcept nogil:
    return start * 0x100000000LL + (count << 16) + slot


cdef inline Py_ssize_t span_start(span item) noexcept nogil:
    return item >> 32


cdef inline Py_ssize_t span_count(span item) noexcept nogil:
    return (item >> 16) & 0xffff


cdef inline Py_ssize_t span_slot(span item) noexcept nogil:
    return item & 0xffff
