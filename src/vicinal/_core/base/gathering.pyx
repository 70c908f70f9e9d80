"""Passes over the caller's points: checking them and copying them."""

from libc.stdint cimport int32_t
from libc.string cimport memcpy

from vicinal._core.base.arrays cimport FLOAT32, Points, are_finite, element, int32s, view_points
from vicinal._core.base.job cimport Job
from vicinal._core.base.lanes cimport coordinate, prefetch
from vicinal._core.base.scratch cimport Scratch, take_doubles

cdef enum:
    # Coordinates a step: the source stays in L1 while each of its axes is copied.
    STEP_VALUES = 4096
    PREFETCHED_ROWS = 48


def all_finite(points):
    """Whether a C-contiguous array of points is free of NaN and inf."""
    cdef Points rows
    view_points(&rows, points, None)
    if rows.format == FLOAT32:
        return are_finite(<float*>rows.data, rows.count * rows.dims)
    return are_finite(<double*>rows.data, rows.count * rows.dims)


cdef inline void copy_axes(
    const coordinate* source, coordinate* target, Py_ssize_t axis_step, Py_ssize_t dims,
    Py_ssize_t count,
) noexcept nogil:
    cdef Py_ssize_t i, axis
    for axis in range(dims):
        for i in range(count):
            target[axis * axis_step + i] = source[i * dims + axis]


cdef class Gather(Job):
    """Copy C-contiguous rows, in a given order, to a store by rows or by axes, with their ids."""

    cdef tuple owners
    cdef Points source, target
    cdef const int32_t* order
    cdef double first_id
    cdef readonly bint met_non_finite

    def __init__(self, source, source_ids, double first_id, order, target, target_ids):
        """`order` lists the rows to copy. Without `source_ids`, ids count up from `first_id`."""
        self.owners = source, source_ids, order, target, target_ids
        view_points(&self.source, source, source_ids)
        view_points(&self.target, target, target_ids)
        self.order = int32s(order, self.target.count)
        self.first_id = first_id
        self.total = self.target.count
        self.grain = max(STEP_VALUES // self.source.dims, 8)
        if self.target.dims != self.source.dims or order is None and len(source) != self.total:
            raise TypeError("the source and the target differ in shape")

    cdef inline double* lay_out(self, Scratch* scratch) noexcept nogil:
        return take_doubles(scratch, self.grain * self.source.dims if self.order != NULL else 0)

    cdef void reserve(self, Scratch* scratch) noexcept nogil:
        self.lay_out(scratch)

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop, Scratch scratch) noexcept nogil:
        cdef double* picked = self.lay_out(&scratch)
        if self.source.format == FLOAT32:
            self.copy(<float*>self.source.data, <float*>picked, start, stop)
        else:
            self.copy(<double*>self.source.data, picked, start, stop)
        cdef double* ids = self.target.ids
        cdef double first_id = self.first_id
        cdef int32_t i
        if self.source.ids != NULL:
            for i in range(start, stop):
                ids[i] = self.source.ids[i if self.order == NULL else self.order[i]]
        elif self.order != NULL:
            for i in range(<int32_t>start, <int32_t>stop):
                ids[i] = first_id + self.order[i]
        else:
            for i in range(<int32_t>start, <int32_t>stop):
                ids[i] = first_id + i

    cdef inline void copy(
        self, const coordinate* source, coordinate* picked, Py_ssize_t start, Py_ssize_t stop
    ) noexcept nogil:
        cdef Py_ssize_t i, ahead, axis, dims = self.source.dims, count = stop - start
        cdef const coordinate* rows = source + start * dims
        cdef coordinate* target = <coordinate*>element(&self.target, start, 0)
        if self.order != NULL:
            rows = picked
            for i in range(count):
                ahead = min(start + i + PREFETCHED_ROWS, self.total - 1)
                prefetch(source + self.order[ahead] * dims)
                for axis in range(dims):
                    picked[i * dims + axis] = source[self.order[start + i] * dims + axis]
        if not are_finite(rows, count * dims):
            self.met_non_finite = True
        if self.target.point_step == dims and self.target.axis_step == 1:
            memcpy(target, rows, count * dims * sizeof(coordinate))
        # A constant width lets the compiler move whole vectors.
        elif dims == 2:
            copy_axes(rows, target, self.target.axis_step, 2, count)
        elif dims == 3:
            copy_axes(rows, target, self.target.axis_step, 3, count)
        else:
            copy_axes(rows, target, self.target.axis_step, dims, count)
