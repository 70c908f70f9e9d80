"""Coordinate transforms, row by row in one fixed order: BLAS and NumPy round by batch size."""

from libc.math cimport cos, sin, sqrt

from vicinal._core.base.arrays cimport FLOAT32, doubles, value, view_points
from vicinal._core.base.scratch cimport Scratch
from vicinal._core.metric.compiled cimport STRANDS
from vicinal._core.metric.rows cimport safe_square_length, widen

cdef enum:
    # A step stays in the first cache.
    STEP_VALUES = 4096
    MOST_ROWS = 1024


cdef class Transform(Job):
    def __init__(self, source, target):
        self.owners = source, target
        view_points(&self.source, source, None)
        self.target = doubles(target, self.source.count * self.target_dims())
        self.total = self.source.count
        self.grain = max(min(STEP_VALUES // self.source.dims, <Py_ssize_t>MOST_ROWS), 1)

    cdef Py_ssize_t target_dims(self) noexcept:
        return self.source.dims

    cdef void apply(
        self, const Points* source, Py_ssize_t start, Py_ssize_t stop, double* target
    ) noexcept nogil:
        """Transform up to `grain` rows, which need not be those of the job."""

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop, Scratch scratch) noexcept nogil:
        self.apply(&self.source, start, stop, self.target)


cdef class ToUnitLength(Transform):
    """A zero row gives NaN."""

    cdef void apply(
        self, const Points* source, Py_ssize_t start, Py_ssize_t stop, double* target
    ) noexcept nogil:
        cdef double lengths[MOST_ROWS]
        cdef Py_ssize_t row, axis, dims = source.dims, count = stop - start
        cdef double* units = target + start * dims
        # Separate loops keep each load well behind the store that it depends on.
        if source.format == FLOAT32:
            widen(<float*>source.data + start * dims, units, count * dims)
        else:
            widen(<double*>source.data + start * dims, units, count * dims)
        for row in range(count):
            lengths[row] = safe_square_length(units + row * dims, dims)
        for row in range(count):
            lengths[row] = sqrt(lengths[row])
        if dims < STRANDS:
            for axis in range(dims):
                for row in range(count):
                    units[row * dims + axis] /= lengths[row]
        else:
            for row in range(count):
                for axis in range(dims):
                    units[row * dims + axis] /= lengths[row]


cdef class ToSphere(Transform):
    """Latitude and longitude to a point of the unit sphere."""

    cdef Py_ssize_t target_dims(self) noexcept:
        return 3

    cdef void apply(
        self, const Points* source, Py_ssize_t start, Py_ssize_t stop, double* target
    ) noexcept nogil:
        cdef Py_ssize_t row
        cdef double latitude, longitude, ring
        for row in range(start, stop):
            latitude = value(source, row, 0)
            longitude = value(source, row, 1)
            ring = cos(latitude)
            target[3 * row + 2] = sin(latitude)
            target[3 * row] = ring * cos(longitude)
            target[3 * row + 1] = ring * sin(longitude)


cdef class Whiten(Transform):
    """(row - centre) @ matrix, adding one row of the matrix at a time."""

    cdef const double* centre
    cdef const double* matrix

    def __init__(self, source, target, centre, matrix):
        super().__init__(source, target)
        self.owners += centre, matrix
        self.centre = doubles(centre, self.source.dims)
        self.matrix = doubles(matrix, self.source.dims * self.source.dims)

    cdef void apply(
        self, const Points* source, Py_ssize_t start, Py_ssize_t stop, double* target
    ) noexcept nogil:
        cdef Py_ssize_t row, i, j, dims = source.dims
        cdef double* white
        cdef double centred
        for row in range(start, stop):
            white = target + row * dims
            for j in range(dims):
                white[j] = 0
            for i in range(dims):
                centred = value(source, row, i) - self.centre[i]
                for j in range(dims):
                    white[j] += centred * self.matrix[i * dims + j]
