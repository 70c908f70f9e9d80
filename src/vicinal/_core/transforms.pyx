"""Coordinate transforms, row by row in one fixed order: BLAS and NumPy round by batch size."""

from libc.math cimport cos, fabs, frexp, ldexp, sin, sqrt

from vicinal._core.arrays cimport Points, address, value, view_points
from vicinal._core.job cimport Job
from vicinal._core.lanes cimport coordinate


cdef class Transform(Job):
    cdef tuple owners
    cdef Points source
    cdef double* target

    def __init__(self, source, target):
        self.owners = source, target
        view_points(&self.source, source, None)
        self.target = <double*>address(target)
        self.total = self.source.count
        self.grain = max(4096 // self.source.dims, 1)


cdef class ToUnitLength(Transform):
    """A zero row gives NaN."""

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
        cdef Py_ssize_t row, axis, dims = self.source.dims
        cdef double* unit
        cdef double largest, length
        cdef int exponent
        cdef Points source = self.source
        for row in range(start, stop):
            unit = self.target + row * dims
            if source.single:
                widen(<float*>source.data + row * dims, unit, dims)
            else:
                widen(<double*>source.data + row * dims, unit, dims)
            length = square_length(unit, dims)
            if not 1e-200 < length < 1e200:
                # Scaling by a power of two changes no digit.
                largest = 0
                for axis in range(dims):
                    largest = max(largest, fabs(unit[axis]))
                frexp(largest, &exponent)
                for axis in range(dims):
                    unit[axis] = ldexp(unit[axis], -exponent)
                length = square_length(unit, dims)
            length = sqrt(length)
            for axis in range(dims):
                unit[axis] /= length


cdef inline void widen(const coordinate* source, double* target, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        target[i] = source[i]


cdef inline double square_length(const double* vector, Py_ssize_t dims) noexcept nogil:
    """In the order of metric.pxd."""
    cdef double strands[8]
    cdef Py_ssize_t i, block
    cdef double sum = 0
    for i in range(8):
        strands[i] = 0
    for block in range(dims // 8):
        for i in range(8):
            strands[i] += vector[8 * block + i] * vector[8 * block + i]
    vector += dims - dims % 8
    for i in range(dims % 8):
        strands[i] += vector[i] * vector[i]
    for i in range(8):
        sum += strands[i]
    return sum


cdef class ToSphere(Transform):
    """Latitude and longitude to a point of the unit sphere."""

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
        cdef Py_ssize_t row
        cdef double latitude, longitude, ring
        for row in range(start, stop):
            latitude = value(&self.source, row, 0)
            longitude = value(&self.source, row, 1)
            ring = cos(latitude)
            self.target[3 * row + 2] = sin(latitude)
            self.target[3 * row] = ring * cos(longitude)
            self.target[3 * row + 1] = ring * sin(longitude)


cdef class Whiten(Transform):
    """(row - centre) @ matrix, adding one row of the matrix at a time."""

    cdef const double* centre
    cdef const double* matrix

    def __init__(self, source, target, centre, matrix):
        super().__init__(source, target)
        self.owners += centre, matrix
        self.centre = <double*>address(centre)
        self.matrix = <double*>address(matrix)

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
        cdef Py_ssize_t row, i, j, dims = self.source.dims
        cdef double* white
        cdef double centred
        for row in range(start, stop):
            white = self.target + row * dims
            for j in range(dims):
                white[j] = 0
            for i in range(dims):
                centred = value(&self.source, row, i) - self.centre[i]
                for j in range(dims):
                    white[j] += centred * self.matrix[i * dims + j]
