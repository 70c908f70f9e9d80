"""The nearest neighbours so far of every point, which any thread may improve.

A point's row holds k sums and ids in order. It starts as k copies of a limit, with no ids.
"""

from libc.stdint cimport int64_t, uint8_t

from vicinal._core.base.lanes cimport inlined, prefetch

cdef extern from * nogil:
    uint8_t try_to_lock "__sync_lock_test_and_set"(uint8_t* lock, uint8_t value)
    void unlock "__sync_lock_release"(uint8_t* lock)


cdef struct Graph:
    Py_ssize_t k
    double* sums
    int64_t* ids
    uint8_t* locks


cdef inline double worst_sum(const Graph* graph, Py_ssize_t point) noexcept nogil:
    """This only falls, so it may be read without the lock."""
    return graph.sums[(point + 1) * graph.k - 1]


cdef inline inlined fetch_neighbours(const Graph* graph, Py_ssize_t point) noexcept nogil:
    cdef Py_ssize_t end
    for end in range(2):
        prefetch(graph.sums + point * graph.k + end * (graph.k - 1))
        prefetch(graph.ids + point * graph.k + end * (graph.k - 1))


cdef inline void add_neighbour(
    const Graph* graph, Py_ssize_t point, double sum, int64_t id
) noexcept nogil:
    cdef double* sums = graph.sums + point * graph.k
    cdef int64_t* ids = graph.ids + point * graph.k
    cdef Py_ssize_t place = graph.k
    if sum > worst_sum(graph, point):
        return
    while try_to_lock(graph.locks + point, 1):
        pass
    while place and (sum < sums[place - 1] or sum == sums[place - 1] and id < ids[place - 1]):
        if place < graph.k:
            sums[place], ids[place] = sums[place - 1], ids[place - 1]
        place -= 1
    if place < graph.k:
        sums[place], ids[place] = sum, id
    unlock(graph.locks + point)
