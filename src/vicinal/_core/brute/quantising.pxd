"""Points as small integers, with what a screen needs to bound the error.

A point x is centred, weighted and scaled to about unit length, giving y. Its code c is a vector
of bytes or shorts, and y' = step * c is near y.
"""

from libc.math cimport sqrt
from libc.stdint cimport int8_t, int16_t

from vicinal._core.base.arrays cimport doubles
from vicinal._core.base.lanes cimport (
    LANES,
    MOST_LANES,
    absolute,
    coordinate,
    first_lanes,
    highest,
    lanes,
    load,
    maximum,
    read,
    round_up,
    splat,
    store,
    store_int8,
    store_int16,
    total,
    vectors_in,
    where,
)


cdef struct Frame:
    Py_ssize_t dims
    Py_ssize_t width  # dims, rounded up to whole vectors
    const double* centre
    const double* scales  # zero in the padding
    bint in_bytes


cdef struct Code:
    double step       # see choose_step
    double square     # |y'|**2
    double error      # at least |y - y'| / step
    double sum        # of c


cdef inline Frame make_frame(Py_ssize_t dims, centre, scales, bint in_bytes) except *:
    cdef Py_ssize_t width = round_up(dims, MOST_LANES)
    return Frame(dims, width, doubles(centre, width), doubles(scales, width), in_bytes)


cdef inline void place(const Frame* frame, const coordinate* point, double* y) noexcept nogil:
    cdef Py_ssize_t i = 0
    while i < frame.width:
        store(y + i, where(
            first_lanes(frame.dims - i),
            (read(point + i) - load(frame.centre + i)) * load(frame.scales + i), splat(0),
        ))
        i += LANES


cdef inline double choose_step(const Frame* frame, const double* y) noexcept nogil:
    """A float32, or 0 if the point is too far out to be coded."""
    cdef lanes vector, size = splat(0)
    cdef Py_ssize_t i
    for i in range(vectors_in(frame.width)):
        vector = load(y + i * LANES)
        size = maximum(size, absolute(vector)) if frame.in_bytes else size + vector * vector
    # Either way the dot product of two codes stays under 2**31.
    cdef double step = highest(size) * (1.0 / 127) if frame.in_bytes else sqrt(total(size)) / 32000
    # These ends keep every float32 product in the screen from overflow and underflow.
    return <float>max(step, 2.0 ** -40) if step < 2.0 ** 24 else 0


cdef inline Code quantise(
    const Frame* frame, const double* y, double step, void* packed
) noexcept nogil:
    if step == 0:
        return Code(0, 0, 0, 0)
    cdef Py_ssize_t i
    cdef lanes vector, rounded
    cdef lanes inverse = splat(1 / step), whole = splat(1.5 * 2.0 ** 52)
    cdef lanes squares = splat(0), errors = squares, sums = squares
    for i in range(vectors_in(frame.width)):
        vector = load(y + i * LANES) * inverse
        rounded = (vector + whole) - whole
        if frame.in_bytes:
            store_int8(<int8_t*>packed + i * LANES, rounded)
        else:
            store_int16(<int16_t*>packed + i * LANES, rounded)
        squares = squares + rounded * rounded
        errors = errors + (vector - rounded) * (vector - rounded)
        sums = sums + rounded
    # 1e-3 of a step is far more than float64 can have lost on the way from x.
    return Code(step, total(squares) * step * step, sqrt(total(errors)) + 1e-3, total(sums))
