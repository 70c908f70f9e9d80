"""Euclidean search over groups of points, each with a structure of its own inside a known ball.

A screen resolves about a thousandth of the distance from its centre. Tight clusters far apart
need a centre each.
"""

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from vicinal._core.base.arrays cimport Points, address, view_points
from vicinal._core.search.collector cimport settle
from vicinal._core.base.job cimport carve
from vicinal._core.search.structure cimport Batch, Collector, Structure

cdef enum:
    MOST_GROUPS = 256


cdef class Clusters(Structure):
    cdef void* groups[MOST_GROUPS]
    cdef Points centres
    cdef const double* radii

    def __init__(self, points, tuple groups, centres, radii):
        """`radii` hold the distance from each centre, a row with slack, to its farthest point."""
        if not 0 < len(groups) <= MOST_GROUPS:
            raise ValueError(f"there must be 1 to {MOST_GROUPS} groups")
        self.arrays = points, groups, centres, radii
        view_points(&self.points, points, None)
        view_points(&self.centres, centres, None)
        self.radii = <double*>address(radii)
        for i, group in enumerate(groups):
            self.groups[i] = <void*><Structure?>group
        self.batch_size = groups[0].batch_size

    cdef Py_ssize_t scratch_bytes(self, Py_ssize_t queries) noexcept nogil:
        return (<Structure>self.groups[0]).scratch_bytes(queries) + 5 * 64 + queries * (
            8 * (self.centres.count + self.points.dims + 8) + sizeof(Collector) + 8
        )

    cdef void search(self, Batch* batch) noexcept nogil:
        cdef Py_ssize_t slot, group, i, groups = self.centres.count
        cdef char* scratch = batch.scratch
        cdef double* distances = <double*>carve(&scratch, 8 * batch.count * groups)
        cdef int32_t* nearest = <int32_t*>carve(&scratch, 4 * batch.count)
        cdef int32_t* slots = <int32_t*>carve(&scratch, 4 * batch.count)
        cdef Batch some = batch[0]
        some.queries = <double*>carve(&scratch, 8 * batch.count * batch.width)
        some.collectors = <Collector*>carve(&scratch, batch.count * sizeof(Collector))
        some.scratch = scratch
        for slot in range(batch.count):
            nearest[slot] = 0
            for group in range(groups):
                distances[slot * groups + group] = sqrt(batch.metric.pair(
                    NULL, batch.metric, batch.queries + slot * batch.width, &self.centres, group,
                    INFINITY,
                ))
                if distances[slot * groups + group] < distances[slot * groups + nearest[slot]]:
                    nearest[slot] = group

        # Each query's own group comes first, and its limit then rules out most of the others.
        cdef bint at_home
        for i in range(2 * groups):
            group, at_home = i % groups, i < groups
            some.count = 0
            for slot in range(batch.count):
                if (nearest[slot] == group) == at_home and self.reaches(
                    batch.collectors[slot].limit, distances[slot * groups + group], group
                ):
                    slots[some.count] = slot
                    some.count += 1
            if some.count:
                self.search_group(batch, &some, slots, group)
        batch.watch = some.watch

    cdef inline bint reaches(self, double limit, double distance, Py_ssize_t group) noexcept nogil:
        """The triangle inequality, with margins for rounding, underflow and overflow."""
        cdef double reach = (sqrt(limit) + self.radii[group]) * (1 + 1e-9) + 1e-150
        return distance <= reach or distance == INFINITY

    cdef inline void search_group(
        self, Batch* batch, Batch* some, const int32_t* slots, Py_ssize_t group
    ) noexcept nogil:
        cdef Py_ssize_t i, width = batch.width
        for i in range(some.count):
            some.collectors[i] = batch.collectors[slots[i]]
            memcpy(some.queries + i * width, batch.queries + slots[i] * width, 8 * width)
        (<Structure>self.groups[group]).search(some)
        for i in range(some.count):
            settle(some.collectors + i)
            batch.collectors[slots[i]] = some.collectors[i]
