"""Vectors in a periodic box."""

from libc.math cimport copysign, fabs


cdef inline double nearest_image(double offset, double period) noexcept nogil:
    """Its size is the gap of metric/sums.pxd. At half a period the direct way is taken."""
    return offset - copysign(period, offset) if period - fabs(offset) < fabs(offset) else offset
