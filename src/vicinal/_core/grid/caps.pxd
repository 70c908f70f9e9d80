"""Queries outside the box that bounds all the points. Their balls meet only a cap of it.

Every point's term on an axis is at least the box's. So within a limit, a point's term on one axis
is at most the limit less the box's terms on the others, and a cap is far narrower than its ball.
"""

from vicinal._core.base.lanes cimport (
    LANES,
    MOST_LANES,
    highest,
    lanes,
    load,
    maximum,
    splat,
    store,
    vectors_in,
)
from vicinal._core.metric.compiled cimport CHEBYSHEV, DIFFERING, RESCALED, Metric
from vicinal._core.search.batch cimport Batch
from vicinal._core.search.extent cimport Extent, radius_of, sum_at


cdef struct Cap:
    double gaps[MOST_LANES]  # from the query to the box, weighted
    double least_sum


cdef inline lanes gaps_to(const Extent* box, const double* query, Py_ssize_t axis) noexcept nogil:
    cdef lanes below = load(box.lower + axis) - load(query + axis)
    return maximum(maximum(below, load(query + axis) - load(box.upper + axis)), splat(0))


cdef inline bint has_caps(const Batch* batch, const Extent* box) noexcept nogil:
    """Whether any query is outside the box, under a metric that adds its terms."""
    cdef const Metric* metric = batch.metric
    cdef lanes widest = splat(0)
    cdef Py_ssize_t part, slot
    if metric.dims > MOST_LANES or metric.periods != NULL:
        return False
    if metric.norm in (CHEBYSHEV, DIFFERING, RESCALED):
        return False
    for part in range(vectors_in(metric.dims)):
        for slot in range(batch.count):
            widest = maximum(widest, gaps_to(box, batch.queries + slot * MOST_LANES, part * LANES))
    return highest(widest) > 0


cdef inline bint find_cap(
    const Batch* batch, Py_ssize_t slot, const Extent* box, Cap* cap
) noexcept nogil:
    """Return False if the query is in the box."""
    cdef const Metric* metric = batch.metric
    cdef const double* query = batch.queries + slot * MOST_LANES
    cdef Py_ssize_t part, axis
    for part in range(vectors_in(metric.dims)):
        store(cap.gaps + part * LANES, gaps_to(box, query, part * LANES))
    cap.least_sum = 0
    for axis in range(metric.dims):
        if metric.weights != NULL:
            cap.gaps[axis] *= metric.weights[axis]
        cap.least_sum += sum_at(metric, cap.gaps[axis])
    return cap.least_sum > 0


cdef inline double cap_radius(
    const Metric* metric, const Cap* cap, double limit, Py_ssize_t axis
) noexcept nogil:
    """`radius_of` a finite limit, on one axis."""
    # The margin covers the rounding of both sums.
    cdef double spare = limit * (1 + 1e-12) - cap.least_sum
    return radius_of(metric, (spare if spare > 0 else 0) + sum_at(metric, cap.gaps[axis]))
