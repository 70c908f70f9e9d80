"""The total weight under each child of a tree's branches, so that a box can be counted whole."""

from libc.stdint cimport INT32_MAX, int32_t

from vicinal._core.base.lanes cimport LANES, MOST_LANES, lanes, load_some, splat, store
from vicinal._core.search.boxes cimport FANOUT, Branches
from vicinal._core.search.spans cimport span_count, span_start


cdef struct Subtree:
    # The points under one child of a branch: their weight, and the stretch of the store they span.
    double weight
    int32_t start
    int32_t stop


cdef inline void weigh_subtrees(
    const Branches* tree, const double* weights, Subtree* subtrees
) noexcept nogil:
    """The weights are in the order of the store. NULL means that each point weighs 1."""
    cdef Subtree total, part
    cdef Py_ssize_t place, i, start, count
    # A branch comes after those within it.
    for place in range((tree.root + 1) * FANOUT):
        start, count = span_start(tree.children[place]), span_count(tree.children[place])
        total = Subtree(0, INT32_MAX, 0)
        if count:
            total.start, total.stop = start, start + count
            total.weight = count if weights == NULL else add_up(weights + start, count)
        for i in range(FANOUT if start < 0 else 0):
            part = subtrees[~start * FANOUT + i]
            total.weight += part.weight
            total.start, total.stop = min(total.start, part.start), max(total.stop, part.stop)
        subtrees[place] = total


cdef inline double add_up(const double* values, Py_ssize_t count) noexcept nogil:
    """Value i goes to strand i % MOST_LANES, whatever the width of a vector."""
    cdef lanes strands[MOST_LANES]
    cdef double parts[MOST_LANES]
    cdef Py_ssize_t part, at = 0
    cdef double sum = 0
    for part in range(MOST_LANES // LANES):
        strands[part] = splat(0)
    while at < count:
        for part in range(MOST_LANES // LANES):
            strands[part] = strands[part] + load_some(values + at, count - at)
            at += LANES
    for part in range(MOST_LANES // LANES):
        store(parts + part * LANES, strands[part])
    for part in range(MOST_LANES):
        sum += parts[part]
    return sum
