"""Each metric's one-axis term and its rule for combining terms. sums.pxd puts them in order.

Cython compiles a .pxd whole into every module that cimports it, and sums.pxd is long. So a module
that measures only through the kernels cimports this file alone.
"""

from libc.math cimport exp2

from vicinal._core.base.lanes cimport (
    MOST_LANES,
    absolute,
    lanes,
    less,
    maximum,
    minimum,
    splat,
    where,
)
from vicinal._core.metric.compiled cimport (
    CHEBYSHEV,
    DIFFERING,
    EUCLIDEAN,
    REAL_POWER,
    RESCALED,
    WHOLE_POWER,
    Metric,
)
from vicinal._core.metric.powers cimport least_exponent, power_below

cdef enum Shape:
    POINT
    NEAREST_CORNER   # of a box; strictly, its nearest point
    FARTHEST_CORNER

# Tags that select a compiled specialisation. General serves every metric, a little more slowly.
# To C they are all void, so the specialisations of a function share one pointer type.
cdef extern from *:
    """
    typedef void Euclidean2, Euclidean3, Euclidean, Weighted, Manhattan, Chebyshev, General;
    """
    ctypedef struct Euclidean2:
        pass
    ctypedef struct Euclidean3:
        pass
    ctypedef struct Euclidean:
        pass
    ctypedef struct Weighted:  # Euclidean, with weights
        pass
    ctypedef struct Manhattan:
        pass
    ctypedef struct Chebyshev:
        pass
    ctypedef struct General:
        pass

ctypedef fused Kind:
    Euclidean2
    Euclidean3
    Euclidean
    Weighted
    Manhattan
    Chebyshev
    General


cdef inline Py_ssize_t dims_of(Kind* kind, const Metric* metric) noexcept nogil:
    if Kind is Euclidean2:
        return 2
    elif Kind is Euclidean3:
        return 3
    else:
        return metric.dims


cdef inline Py_ssize_t width_of(Kind* kind, const Metric* metric) noexcept nogil:
    """Batch.width, as a constant where it can be."""
    return (dims_of(kind, metric) + MOST_LANES - 1) & -MOST_LANES


cdef inline bint has_rough_terms(Kind* kind, const Metric* metric) noexcept nogil:
    """Whether `term` only bounds a term from below."""
    return Kind is General and (metric.norm == REAL_POWER or metric.norm == RESCALED)


cdef inline double root_margin() noexcept nogil:
    """More than the share of a distance that `pow` and its rounded exponent can lose."""
    return 1e-12


cdef inline lanes whole_power(lanes size, double p) noexcept nogil:
    cdef lanes product = size
    for _ in range(<int>p - 1):
        product = product * size
    return product


cdef inline lanes term(Kind* kind, const Metric* metric, lanes difference) noexcept nogil:
    if Kind is Manhattan or Kind is Chebyshev:
        return absolute(difference)
    elif Kind is General:
        if metric.norm == EUCLIDEAN:
            return difference * difference
        if metric.norm == DIFFERING:
            return where(less(splat(0), absolute(difference)), splat(1), splat(0))
        if metric.norm == WHOLE_POWER:
            return whole_power(absolute(difference), metric.p)
        if metric.norm == REAL_POWER:
            return power_below(absolute(difference), metric.p)
        if metric.norm == RESCALED:
            return absolute(difference) * splat(1 - root_margin())
        return absolute(difference)
    else:
        return difference * difference


cdef inline bint takes_largest(Kind* kind, const Metric* metric) noexcept nogil:
    if Kind is General:
        return metric.norm == CHEBYSHEV or metric.norm == RESCALED
    else:
        return Kind is Chebyshev


cdef inline lanes combine(Kind* kind, const Metric* metric, lanes a, lanes b) noexcept nogil:
    if takes_largest(kind, metric):
        return maximum(a, b)
    return a + b


cdef inline lanes periodic_gap(lanes direct, lanes farthest, lanes period) noexcept nogil:
    """The shorter way between two things in a periodic box: across it, or round through a wall."""
    return minimum(direct, period - farthest)


cdef inline lanes axis_gap(
    Kind* kind, const Metric* metric, Py_ssize_t axis, lanes query, lanes lower, lanes upper,
    Shape shape,
) noexcept nogil:
    """The least or greatest gap between the query and an interval. A point is both its ends."""
    cdef lanes gap = query - lower
    cdef lanes farthest = maximum(absolute(query - lower), absolute(query - upper))
    if shape == NEAREST_CORNER:
        gap = query - minimum(maximum(query, lower), upper)
    elif shape == FARTHEST_CORNER:
        gap = farthest
    if Kind is General:
        if metric.periods != NULL and shape != FARTHEST_CORNER:
            gap = periodic_gap(absolute(gap), farthest, splat(metric.periods[axis]))
        if metric.weights != NULL:
            gap = gap * splat(metric.weights[axis])
    elif Kind is Weighted:
        gap = gap * splat(metric.weights[axis])
    return gap


cdef inline lanes sum_above(Kind* kind, const Metric* metric, lanes sums) noexcept nogil:
    """A vector of `column_sums`, raised so that none is below the true sum."""
    if not has_rough_terms(kind, metric):
        return sums
    if metric.norm == REAL_POWER:
        sums = sums + splat(metric.dims * exp2(least_exponent()))
    return sums * splat(metric.slack)
