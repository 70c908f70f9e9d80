"""A metric as the core sees it. sums.pxd defines its sums, and this file their map to distances."""

from libc.float cimport DBL_MAX, DBL_MIN
from libc.math cimport asin, pow, sin, sqrt

cdef extern from "<fenv.h>" nogil:
    enum:
        FE_UNDERFLOW
    int feraiseexcept(int flags)

cdef enum:
    STRANDS = 8  # A sum is made of this many partial sums; see sums.pxd.

cdef enum Norm:
    EUCLIDEAN
    MANHATTAN
    CHEBYSHEV
    DIFFERING    # the number of coordinates that differ
    WHOLE_POWER
    REAL_POWER
    RESCALED     # the distances of another metric, where its sums overflow or underflow
    # No box bounds these two, so only brute force serves them.
    NEGATED_PRODUCT
    DIFFERING_BITS  # each coordinate is a byte

cdef enum Root:
    DIVIDED
    SQUARE_ROOT
    POWER_ROOT
    ARC

# The kinds of work that a search counts. index/costs.py gives each a price.
cdef enum Work:
    POINT_SCANNED
    BRANCH_OPENED
    ROW_MEASURED
    BYTE_COMPARED  # one byte of a point's code, against one query
    BYTE_FETCHED   # from memory, for a whole batch
    WORK_KINDS

cdef struct Metric:
    Norm norm
    double p
    double slack            # a true sum is at most this many times its rough bound
    Py_ssize_t dims
    const double* weights   # NULL, or one for each axis, with padding
    const double* periods   # likewise; inf on an axis that does not wrap
    Root root
    double divisor
    const Metric* original  # the metric that a RESCALED one stands for
    const void* kernels     # see search/batch.pxd
    const double* prices    # in nanoseconds, for each kind of Work


cdef class CompiledMetric:
    cdef Metric metric
    cdef object owners
    cpdef double limit(self, double radius) noexcept


cdef inline double largest_coordinate(const Metric* metric) noexcept nogil:
    """Beyond this a sum could be NaN: inf less inf, or an infinite gap times a weight of 0."""
    if metric.norm == NEGATED_PRODUCT:
        return 2.0 ** 490
    return DBL_MAX if metric.weights == NULL and metric.periods == NULL else 2.0 ** 1022


cdef inline double distance_of(const Metric* metric, double sum) noexcept nogil:
    if metric.root == SQUARE_ROOT:
        return sqrt(sum)
    if metric.root == POWER_ROOT:
        if 0 < sum < DBL_MIN:
            feraiseexcept(FE_UNDERFLOW)  # An exact sum has raised nothing, but needs rescaling too.
        return pow(sum, 1 / metric.p)
    if metric.root == ARC:
        return 2 * asin(min(sqrt(sum) / 2, 1.0))
    return sum / metric.divisor


cdef inline double rough_sum_of(const Metric* metric, double distance) noexcept nogil:
    if metric.root == SQUARE_ROOT:
        return distance * distance
    if metric.root == POWER_ROOT:
        return pow(distance, metric.p)
    if metric.root == ARC:
        return pow(2 * sin(min(distance, 3.0) / 2), 2)
    return distance * metric.divisor
