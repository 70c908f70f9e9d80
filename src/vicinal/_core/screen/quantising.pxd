"""Some columns of an image as small integers, with what the screen needs to bound the error.

The code c of v = image - centre is a vector of bytes or shorts, and v' = step * c is near v.
A centre of NULL stands for the origin.
"""

from libc.math cimport sqrt
from libc.stdint cimport int8_t, int16_t

from vicinal._core.base.lanes cimport (
    LANES,
    absolute,
    add_product,
    highest,
    lanes,
    load,
    maximum,
    splat,
    store_int8,
    store_int16,
    total,
)


cdef struct Code:
    # In units of the step.
    double square   # of c
    double error    # the squared length of c - v / step
    double sum      # of c


cdef inline Py_ssize_t codes_per_word(bint in_bytes) noexcept nogil:
    return 4 if in_bytes else 2


cdef inline double margin() noexcept nogil:
    """The share of each term that is given up to cover rounding to float32; see tile.pxd."""
    return 2.0 ** -18


cdef inline double least_step() noexcept nogil:
    """No float32 product in the screen then underflows, except far below its margin."""
    return 2.0 ** -40


cdef inline double slip() noexcept nogil:
    """In steps, far more than float64 can have lost in centring and dividing."""
    return 1e-3


cdef inline double length_of_error(double squared) noexcept nogil:
    return sqrt(squared) + slip()


cdef inline lanes centred(const double* image, const double* centre, Py_ssize_t at) noexcept nogil:
    return load(image + at) if centre == NULL else load(image + at) - load(centre + at)


cdef inline double step_for_shorts(double square) noexcept nogil:
    """The dot product of two codes then stays under 2**31."""
    return max(sqrt(square) * (1.0 / 32000), least_step())


cdef inline double choose_step(
    const double* image, const double* centre, Py_ssize_t start, Py_ssize_t stop, bint in_bytes
) noexcept nogil:
    cdef lanes values, size = splat(0)
    while start < stop:
        values = centred(image, centre, start)
        size = maximum(size, absolute(values)) if in_bytes else add_product(size, values, values)
        start += LANES
    if in_bytes:
        return max(highest(size) * (1.0 / 127), least_step())
    return step_for_shorts(total(size))


cdef inline Code quantise(
    const double* image, const double* centre, Py_ssize_t start, Py_ssize_t stop, bint in_bytes,
    double step, void* packed,
) noexcept nogil:
    """Write the codes of these columns to their own places in `packed`, in whole vectors."""
    cdef lanes values, rounded
    cdef lanes inverse = splat(1 / step), whole = splat(1.5 * 2.0 ** 52)
    cdef lanes squares = splat(0), errors = squares, sums = squares
    while start < stop:
        values = centred(image, centre, start) * inverse
        rounded = (values + whole) - whole
        if in_bytes:
            store_int8(<int8_t*>packed + start, rounded)
        else:
            store_int16(<int16_t*>packed + start, rounded)
        squares = add_product(squares, rounded, rounded)
        errors = add_product(errors, values - rounded, values - rounded)
        sums = sums + rounded
        start += LANES
    if LANES < 4 and in_bytes and start % 4:
        # Vectors of two lanes can stop in the middle of a word, and whole words are multiplied.
        store_int8(<int8_t*>packed + start, splat(0))
    return Code(total(squares), total(errors), total(sums))
