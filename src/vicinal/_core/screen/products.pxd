"""The screen's test for inner products, which has one stage and no centre.

In tile.pxd's names, u.v = u'.v' + u'.(v - v') + (u - u').v. So if N is the largest |v| / t of
any point, a pair whose product is at least P satisfies

    (2 s D + 2 |u'| E + 2 e_q N) t + 0 >= 2 P.
     slope   lift                offset   floor

Rounding, in the tile and in the exact sum, loses under 2^-20 of |u| |v|, which is added to e_q N.
An image that was clamped bounds nothing, so all its pairs pass.
"""

from libc.math cimport INFINITY, fabs, sqrt

from vicinal._core.screen.quantising cimport margin


cdef inline bint may_be_clamped(double square) noexcept nogil:
    """`square` is an image's squared length. projection.pxd clamps coordinates at 2**30."""
    return square >= 2.0 ** 59


cdef inline double product_offset(double square) noexcept nogil:
    return INFINITY if may_be_clamped(square) else 0


cdef inline double product_lift(
    double square, double error, double point_error, double point_length
) noexcept nogil:
    """For a query of this squared length and error, given E and N."""
    cdef double length = sqrt(square) + error
    return 2 * (length * point_error + (error + length * margin()) * point_length) * (1 + margin())


cdef inline double product_floor(double square, double limit, double unit) noexcept nogil:
    """The limit is minus a product. The floor stays finite, so that empty lanes still fail."""
    # The small term covers products that underflow in the exact sum.
    cdef double floor = min(max(-2 * (limit + 1e-300) * unit * unit, -2.0 ** 100), 2.0 ** 100)
    return -2.0 ** 100 if may_be_clamped(square) else floor - fabs(floor) * margin()


cdef inline double guessed_limit(double side, double unit) noexcept nogil:
    """A little beyond the product that the tile estimated, with no lift."""
    return (0.01 * fabs(side) - side) / 2 / unit / unit
