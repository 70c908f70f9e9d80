"""Bounds on size ** p for any real p, some twenty times cheaper than `pow`."""

from libc.math cimport INFINITY, exp2, pow

from vicinal._core.base.lanes cimport (
    both,
    keeping_bits,
    lanes,
    less,
    minimum,
    shifted_left,
    shifted_right,
    splat,
    test,
    where,
    with_bits,
)
from vicinal._core.metric.compiled cimport FE_UNDERFLOW, feraiseexcept


cdef inline double flagged_power(double size, double p) noexcept nogil:
    """`pow`, which on Windows raises no flag when it underflows all the way to zero."""
    cdef double power = pow(size, p)
    if power == 0 and size != 0:
        feraiseexcept(FE_UNDERFLOW)
    return power


cdef inline double log_error() noexcept nogil:
    """The most by which `rough_log2` is wrong."""
    return 0.0007


cdef inline double exp_error() noexcept nogil:
    """The most by which the logarithm of `rough_exp2` is wrong."""
    return 0.0026


cdef inline double least_exponent() noexcept nogil:
    """Powers below 2 to this count as 0, which keeps clear of subnormal numbers."""
    return -1000


cdef inline lanes rough_log2(lanes size) noexcept nogil:
    # In the low bits of 2**52, a whole number adds itself to the value.
    cdef lanes exponent = with_bits(shifted_right(size, 52), 0x4330000000000000LL)
    cdef lanes m = with_bits(keeping_bits(size, 0xfffffffffffffLL), 0x3ff0000000000000LL)
    # The minimax cubic for log2 on [1, 2].
    return (exponent - splat(2.0 ** 52 + 1023)) + (
        (splat(-2.15362) + splat(3.04788) * m) + (splat(-1.05187) + splat(0.15825) * m) * (m * m)
    )


cdef inline lanes rough_exp2(lanes exponent) noexcept nogil:
    """For exponents from -1021 to 1024."""
    # Adding this rounds to a whole number, and leaves the bits of half its power of two.
    cdef lanes rounder = splat(2.0 ** 52 + 1022), rounded = exponent + rounder
    cdef lanes rest = exponent - (rounded - rounder)
    # Twice the minimax quadratic for 2**rest on [-1/2, 1/2].
    return shifted_left(rounded, 52) * (
        splat(2.00088) + rest * (splat(1.4069) + rest * splat(0.47686))
    )


cdef inline lanes power_below(lanes size, double p) noexcept nogil:
    """At most pow(size, p), for p >= 1."""
    cdef lanes exponent = (rough_log2(size) - splat(log_error())) * splat(p) - splat(exp_error())
    cdef lanes floor = splat(least_exponent())
    # The infinite gap to an unused box is its own power, and must raise no overflow.
    cdef test in_range = both(less(floor, exponent), less(size, splat(INFINITY)))
    cdef lanes power = rough_exp2(where(in_range, minimum(exponent, splat(1024)), floor))
    return where(in_range, power, where(less(size, splat(1)), splat(0), size))


cdef inline double power_slack(double p) noexcept nogil:
    """pow(size, p) is at most this factor times (`power_below` + 2 ** `least_exponent`)."""
    return exp2(2 * (p * log_error() + exp_error()))
