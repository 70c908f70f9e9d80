"""How far, along the axes, a batch of queries and their balls extend."""

from libc.math cimport INFINITY, pow, sqrt

from vicinal._core.base.lanes cimport (
    LANES,
    MOST_LANES,
    lanes,
    load,
    maximum,
    minimum,
    store,
    vectors_in,
)
from vicinal._core.metric.compiled cimport (
    CHEBYSHEV,
    DIFFERING,
    EUCLIDEAN,
    MANHATTAN,
    RESCALED,
    Metric,
)
from vicinal._core.search.batch cimport Batch


cdef struct Extent:
    double lower[MOST_LANES]
    double upper[MOST_LANES]


cdef inline double radius_of(const Metric* metric, double sum) noexcept nogil:
    """No point within the sum differs by more than this on any one axis, weights aside."""
    if metric.norm == EUCLIDEAN:
        # The margins cover the rounding of the difference and of its power, and underflow.
        return sqrt(sum + 1e-307) * (1 + 1e-12)
    if metric.norm == MANHATTAN or metric.norm == CHEBYSHEV:
        return (sum + 1e-150) * (1 + 1e-12)
    if metric.norm == RESCALED:
        return (sum + 1e-307) * (1 + 1e-11)
    if metric.norm == DIFFERING:
        return INFINITY
    return pow(sum + 1e-307, 1 / metric.p) * (1 + 1e-12)


cdef inline double sum_at(const Metric* metric, double radius) noexcept nogil:
    if metric.norm == EUCLIDEAN:
        return radius * radius
    if metric.norm == CHEBYSHEV or metric.norm == MANHATTAN or metric.norm == RESCALED:
        return radius
    return pow(radius, metric.p) if metric.p else INFINITY


cdef inline bint find_extent(const Batch* batch, Extent* extent) noexcept nogil:
    """Bound the queries, unless they are too few to share work or have too many axes."""
    cdef Py_ssize_t part, slot
    cdef lanes lower, upper, query
    if batch.metric.dims > MOST_LANES or batch.count < 8:
        return False
    for part in range(vectors_in(batch.metric.dims)):
        lower = upper = load(batch.queries + part * LANES)
        for slot in range(batch.count):
            query = load(batch.queries + slot * batch.width + part * LANES)
            lower = minimum(lower, query)
            upper = maximum(upper, query)
        store(extent.lower + part * LANES, lower)
        store(extent.upper + part * LANES, upper)
    return True


cdef inline bint bound_balls(const Batch* batch, Extent* extent) noexcept nogil:
    """Bound the queries' balls, if that is simple."""
    cdef const Metric* metric = batch.metric
    cdef Py_ssize_t slot, axis
    cdef double radius, limit = 0
    if metric.periods != NULL or not find_extent(batch, extent):
        return False
    for slot in range(batch.count):
        limit = max(limit, batch.collectors[slot].limit)
    for axis in range(metric.dims):
        radius = axis_radius(metric, radius_of(metric, limit), axis)
        extent.lower[axis] -= radius
        extent.upper[axis] += radius
    return True


cdef inline double axis_radius(const Metric* metric, double radius, Py_ssize_t axis) noexcept nogil:
    return radius if metric.weights == NULL else radius / metric.weights[axis]
