"""The vector from the first point of each pair to the nearest image of the second."""

from libc.stdint cimport int64_t

from vicinal._core.base.arrays cimport doubles, int64s
from vicinal._core.base.job cimport Job
from vicinal._core.base.scratch cimport Scratch
from vicinal._core.metric.images cimport nearest_image

cdef enum:
    STEP_VALUES = 1 << 16


cdef class WriteOffsets(Job):
    cdef tuple owners
    cdef const double* points
    cdef const double* periods
    cdef const int64_t* pairs
    cdef double* offsets
    cdef Py_ssize_t dims

    def __init__(self, points, periods, pairs, offsets):
        """The pairs are rows of `points`. A period is inf on an axis that does not wrap."""
        self.owners = points, periods, pairs, offsets
        self.total, self.dims = offsets.shape
        self.grain = STEP_VALUES // self.dims + 1
        self.points = doubles(points, len(points) * self.dims)
        self.periods = doubles(periods, self.dims)
        self.pairs = int64s(pairs, 2 * self.total)
        self.offsets = doubles(offsets, self.total * self.dims)

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop, Scratch scratch) noexcept nogil:
        # A constant width unrolls the loop of a simulation.
        if self.dims == 3:
            write_offsets(self.points, self.periods, 3, self.pairs, start, stop, self.offsets)
        else:
            write_offsets(
                self.points, self.periods, self.dims, self.pairs, start, stop, self.offsets
            )


cdef inline void write_offsets(
    const double* points, const double* periods, Py_ssize_t dims, const int64_t* pairs,
    Py_ssize_t start, Py_ssize_t stop, double* offsets,
) noexcept nogil:
    cdef Py_ssize_t pair, axis
    cdef const double* first
    cdef const double* second
    for pair in range(start, stop):
        first, second = points + pairs[2 * pair] * dims, points + pairs[2 * pair + 1] * dims
        for axis in range(dims):
            offsets[pair * dims + axis] = nearest_image(second[axis] - first[axis], periods[axis])
