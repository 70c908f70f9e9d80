"""Searches for one query at a time, without the GIL, on an index that Python built.

Call `import_vicinal()` once, at the top of your module. Then take a `vicinal.api.Handle` from
Python, and keep a reference to it for as long as you use the pointer that `searcher_of` gives.
Any number of threads may use one pointer at once. There is nothing to link.

A query has `searcher.n_features` values. Answers are those of the index, bit for bit. A result
below 0 is an `Error`, and then nothing has been written.
"""

from libc.stdint cimport int64_t

cdef enum:
    # This rises with any change to this file that code compiled against it would notice.
    API_VERSION = 1

cdef enum Error:
    BAD_QUERY = -1     # NaN, inf, or a value that the metric refuses
    BAD_ARGUMENT = -2  # k under 1, negative room, or a radius that is NaN or below any distance
    NO_MEMORY = -3

ctypedef Py_ssize_t (*_Find)(
    void*, const double*, Py_ssize_t, double, double*, int64_t*
) noexcept nogil
ctypedef Py_ssize_t (*_Count)(void*, const double*, double) noexcept nogil


cdef struct Searcher:
    Py_ssize_t n_features
    void* _state
    _Find _nearest
    _Find _within
    _Count _count


cdef inline int import_vicinal() except -1:
    """Raise ImportError unless the installed vicinal has the interface of this file."""
    import vicinal.api
    vicinal.api.check_version(API_VERSION)
    return 0


cdef inline const Searcher* searcher_of(object handle) except NULL:
    import vicinal.api
    return <const Searcher*><size_t>vicinal.api.address_of(handle, API_VERSION)


cdef inline Py_ssize_t nearest(
    const Searcher* searcher, const double* query, Py_ssize_t k, double max_distance,
    double* distances, int64_t* ids,
) noexcept nogil:
    """Write k distances and ids, as `Index.query` does, and return how many are not missing."""
    return searcher._nearest(searcher._state, query, k, max_distance, distances, ids)


cdef inline Py_ssize_t within(
    const Searcher* searcher, const double* query, double r, Py_ssize_t room, double* distances,
    int64_t* ids,
) noexcept nogil:
    """Return how many points are within r, and write the nearest `room` of them, nearest first."""
    return searcher._within(searcher._state, query, room, r, distances, ids)


cdef inline Py_ssize_t count(
    const Searcher* searcher, const double* query, double r
) noexcept nogil:
    """Return how many points are within r."""
    return searcher._count(searcher._state, query, r)
