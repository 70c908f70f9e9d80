"""Points as small integers, with what a screen needs to bound the error.

A point x is centred, weighted and scaled to about unit length, giving y. Its code c is a vector
of bytes or shorts, and y' = step * c is near y.
"""

from libc.math cimport sqrt
from libc.stdint cimport int8_t, int16_t

from vicinal._core.arrays cimport address
from vicinal._core.lanes cimport (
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
    total,
    where,
)


cdef struct Frame:
    Py_ssize_t dims
    Py_ssize_t width  # dims, rounded up to whole vectors
    const double* centre
    const double* scales  # zero in the padding
    bint in_bytes


cdef struct Code:
    double step       # a float32, or 0 if the point is too far out to be coded
    double square     # |y'|**2
    double error      # at least |y - y'| / step
    double sum        # of c


cdef inline Frame make_frame(Py_ssize_t dims, centre, scales, bint in_bytes) except *:
    return Frame(
        dims, round_up(dims, MOST_LANES), <double*>address(centre), <double*>address(scales), in_bytes
    )


cdef inline void place(const Frame* frame, const coordinate* point, double* y) noexcept nogil:
    cdef Py_ssize_t i = 0
    while i < frame.width:
        store(y + i, where(
            first_lanes(frame.dims - i),
            (read(point + i) - load(frame.centre + i)) * load(frame.scales + i), splat(0),
        ))
        i += LANES


cdef inline Code quantise(
    double* y, Py_ssize_t width, bint in_bytes, void* packed
) noexcept nogil:
    """Write the code of y, which is overwritten."""
    cdef lanes vector, rounded, size = splat(0)
    cdef Py_ssize_t i
    cdef double step
    for i in range(<size_t>width // LANES):
        vector = load(y + i * LANES)
        size = maximum(size, absolute(vector)) if in_bytes else size + vector * vector
    # Either way the dot product of two codes stays under 2**31.
    step = highest(size) / 127 if in_bytes else sqrt(total(size)) / 32000
    # These ends keep every float32 product in the screen from overflow and underflow.
    if not step < 2.0 ** 24:
        return Code(0, 0, 0, 0)
    step = <float>max(step, 2.0 ** -40)

    cdef lanes inverse = splat(1 / step), whole = splat(1.5 * 2.0 ** 52)
    cdef lanes squares = splat(0), errors = squares, sums = squares
    for i in range(<size_t>width // LANES):
        vector = load(y + i * LANES) * inverse
        rounded = (vector + whole) - whole
        store(y + i * LANES, rounded)
        squares = squares + rounded * rounded
        errors = errors + (vector - rounded) * (vector - rounded)
        sums = sums + rounded
    if in_bytes:
        for i in range(width):
            (<int8_t*>packed)[i] = <int8_t><int>y[i]
    else:
        for i in range(width):
            (<int16_t*>packed)[i] = <int16_t><int>y[i]
    # 1e-3 of a step is far more than float64 can have lost on the way from x.
    return Code(step, total(squares) * step * step, sqrt(total(errors)) + 1e-3, total(sums))
