"""Reading a row that is stored as it was given: in a narrow type, or not yet of unit length.

The result is, bit for bit, the point that float64 input would have become.
"""

from libc.math cimport fabs, frexp, ldexp, sqrt
from libc.stdint cimport int8_t, int32_t, uint8_t, uint16_t

from vicinal._core.base.arrays cimport FLOAT16, FLOAT32, FLOAT64, INT8, NORMALISED, Points, element
from vicinal._core.metric.compiled cimport STRANDS

ctypedef fused number:
    double
    float
    int8_t
    uint8_t


cdef union Float32:
    float value
    int32_t bits


cdef inline bint is_compact(const Points* rows) noexcept nogil:
    return rows.format > FLOAT32


cdef inline void read_row(const Points* rows, Py_ssize_t row, double* point) noexcept nogil:
    """Write the point that a contiguous row of any format stands for."""
    cdef const void* source = element(rows, row, 0)
    cdef Py_ssize_t axis, dims = rows.dims
    cdef int format = rows.format & ~NORMALISED
    cdef double length
    if format == FLOAT32:
        widen(<const float*>source, point, dims)
    elif format == FLOAT16:
        widen_halves(<const uint16_t*>source, point, dims)
    elif format == FLOAT64:
        widen(<const double*>source, point, dims)
    elif format == INT8:
        widen(<const int8_t*>source, point, dims)
    else:
        widen(<const uint8_t*>source, point, dims)
    if rows.format & NORMALISED:
        length = sqrt(safe_square_length(point, dims))
        for axis in range(dims):
            point[axis] /= length


cdef inline void widen(const number* source, double* target, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        target[i] = source[i]


cdef inline void widen_halves(
    const uint16_t* source, double* target, Py_ssize_t count
) noexcept nogil:
    """Finite float16, by steps that any compiler can vectorise and that meet no subnormal."""
    cdef Py_ssize_t i
    cdef int32_t half, is_subnormal
    cdef Float32 size, excess
    for i in range(count):
        half = source[i]
        # A subnormal is read with the least normal exponent, and the implied 1 is taken off.
        is_subnormal = -<int32_t>((half & 0x7c00) == 0)
        size.bits = ((half & 0x7fff) << 13) + (112 << 23) + (is_subnormal & 1 << 23)
        excess.bits = is_subnormal & 113 << 23
        size.value -= excess.value
        size.bits |= (half & 0x8000) << 16
        target[i] = size.value


cdef inline double safe_square_length(double* vector, Py_ssize_t dims) noexcept nogil:
    """The squared length, once the vector has been rescaled if that would leave the range."""
    cdef double square = square_length(vector, dims)
    if 1e-200 < square < 1e200:
        return square
    rescale(vector, dims)
    return square_length(vector, dims)


cdef inline void rescale(double* vector, Py_ssize_t dims) noexcept nogil:
    """Bring the largest value near 1. Scaling by a power of two changes no digit."""
    cdef Py_ssize_t axis
    cdef double largest = 0
    cdef int exponent
    for axis in range(dims):
        largest = max(largest, fabs(vector[axis]))
    frexp(largest, &exponent)
    for axis in range(dims):
        vector[axis] = ldexp(vector[axis], -exponent)


cdef inline double square_length(const double* vector, Py_ssize_t dims) noexcept nogil:
    """In the order of metric/sums.pxd."""
    cdef double strands[STRANDS]
    cdef Py_ssize_t i, block
    cdef double sum = 0
    if dims < STRANDS:
        for i in range(dims):
            sum += vector[i] * vector[i]
        return sum
    for i in range(STRANDS):
        strands[i] = 0
    for block in range(dims // STRANDS):
        for i in range(STRANDS):
            strands[i] += vector[STRANDS * block + i] * vector[STRANDS * block + i]
    vector += dims - dims % STRANDS
    for i in range(dims % STRANDS):
        strands[i] += vector[i] * vector[i]
    for i in range(STRANDS):
        sum += strands[i]
    return sum
