"""Euclidean search over groups of points, each with a structure of its own inside a known ball.

A screen resolves about a thousandth of the distance from its centre. Tight clusters far apart
need a centre each.
"""

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from vicinal._core.base.arrays cimport Points, doubles, view_points, view_stored
from vicinal._core.base.lanes cimport MOST_LANES, round_up
from vicinal._core.base.scratch cimport Scratch, take, take_doubles
from vicinal._core.search.batch cimport Batch, measure_row
from vicinal._core.search.collector cimport Collector, limit_of, settle
from vicinal._core.search.structure cimport Structure

cdef enum:
    MOST_GROUPS = 256


cdef struct Workspace:
    double* distances
    int32_t* nearest
    int32_t* slots
    double* queries
    Collector* collectors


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
        view_stored(&self.centres, centres, None)
        self.radii = doubles(radii, len(groups))
        for i, group in enumerate(groups):
            self.groups[i] = <void*><Structure?>group
        self.batch_size = groups[0].batch_size

    cdef inline Workspace lay_out(self, Scratch* scratch, Py_ssize_t count) noexcept nogil:
        return Workspace(
            take_doubles(scratch, count * self.centres.count), <int32_t*>take(scratch, count, 4),
            <int32_t*>take(scratch, count, 4),
            take_doubles(scratch, count * round_up(self.points.dims, MOST_LANES)),
            <Collector*>take(scratch, count, sizeof(Collector)),
        )

    cdef void reserve(self, Scratch* scratch, Py_ssize_t queries) noexcept nogil:
        self.lay_out(scratch, queries)
        (<Structure>self.groups[0]).reserve(scratch, queries)

    cdef void search(self, Batch* batch) noexcept nogil:
        cdef Py_ssize_t slot, group, i, groups = self.centres.count
        cdef Batch some = batch[0]
        cdef Workspace space = self.lay_out(&some.scratch, batch.count)
        cdef double* distances = space.distances
        cdef int32_t* nearest = space.nearest
        cdef int32_t* slots = space.slots
        some.queries, some.collectors = space.queries, space.collectors
        for slot in range(batch.count):
            nearest[slot] = 0
            for group in range(groups):
                distances[slot * groups + group] = sqrt(
                    measure_row(batch, slot, &self.centres, group, INFINITY)
                )
                if distances[slot * groups + group] < distances[slot * groups + nearest[slot]]:
                    nearest[slot] = group

        # Each query's own group comes first, and its limit then rules out most of the others.
        cdef bint at_home
        for i in range(2 * groups):
            group, at_home = i % groups, i < groups
            some.count = 0
            for slot in range(batch.count):
                if (nearest[slot] == group) == at_home and self.may_hold(
                    limit_of(batch.collectors + slot), distances[slot * groups + group], group
                ):
                    slots[some.count] = slot
                    some.count += 1
            if some.count:
                self.search_group(batch, &some, slots, group)
        batch.watch = some.watch

    cdef inline bint may_hold(self, double limit, double distance, Py_ssize_t group) noexcept nogil:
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
