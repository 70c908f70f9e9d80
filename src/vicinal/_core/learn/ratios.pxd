"""The Canberra and Bray-Curtis distances, a row a lane, summed in the order of the axes.

Rows are stored in strips, an array of shape (strips, dims, RATIO_STRIP), so that a query reads
memory in order and a strip's sums stay in registers.
"""

from vicinal._core.base.lanes cimport LANES, absolute, equal, lanes, load, splat, store, where

cdef enum:
    RATIO_STRIP = 32
    # Sums under way at once, to hide the latency of an addition.
    # LANES times this divides RATIO_STRIP.
    VECTORS = 4


cdef inline void fill_ratios(
    const double* query, const double* strip, Py_ssize_t dims, bint canberra, double* distances
) noexcept nogil:
    cdef lanes above[VECTORS]
    cdef lanes below[VECTORS]
    cdef lanes q, x, size, zero = splat(0), one = splat(1)
    cdef Py_ssize_t axis, part, start = 0
    while start < RATIO_STRIP:
        for part in range(VECTORS):
            above[part] = zero
            below[part] = one if canberra else zero
        for axis in range(dims):
            q = splat(query[axis])
            for part in range(VECTORS):
                x = load(strip + axis * RATIO_STRIP + start + part * LANES)
                if canberra:
                    size = absolute(q) + absolute(x)
                    above[part] += absolute(q - x) / where(equal(size, zero), one, size)
                else:
                    above[part] += absolute(q - x)
                    below[part] += absolute(q + x)
        for part in range(VECTORS):
            store(distances + start + part * LANES, above[part] / below[part])
        start += VECTORS * LANES
