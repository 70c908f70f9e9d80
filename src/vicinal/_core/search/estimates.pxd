"""Estimates: sums in float32, for a packet of queries. They take under half the work of exact ones.

Queries, points and boxes are first *narrowed*: moved to an origin at one of the packet's queries,
weighted, and rounded to float32. Every step is monotonic, so a box's estimate is at most that of
any point in it. A query's *threshold* is an estimate that no point within its limit can exceed.

They serve p = 1, 2 and inf without periods. So here a General metric is a weighted p = 1 or inf.
"""

from libc.math cimport INFINITY
from libc.stdint cimport uint32_t

from vicinal._core.base.lanes cimport (
    FLOAT_LANES,
    LANES,
    absolute_floats,
    at_least_bits,
    floats,
    floats_of,
    highest,
    lanes,
    larger_floats,
    load,
    lowest,
    lowest_float,
    maximum,
    minimum,
    multiply_add,
    root_floats,
    smaller_floats,
    splat,
    splat_float,
    store_single,
)
from vicinal._core.metric.compiled cimport Metric
from vicinal._core.metric.terms cimport (
    Chebyshev,
    General,
    Kind,
    Manhattan,
    Weighted,
    dims_of,
    takes_largest,
    width_of,
)
from vicinal._core.search.batch cimport MOST_PACKED_AXES, PACKET, Batch
from vicinal._core.search.collector cimport box_limit_of, limit_of

# Some of a packet's queries, with a bit for each slot.
ctypedef uint32_t Queries

cdef enum:
    PARTS = PACKET // FLOAT_LANES


cdef struct Values:
    # One for each query.
    floats parts[PARTS]


cdef struct Estimator:
    Values axes[MOST_PACKED_AXES]  # the queries, narrowed
    Values errors                  # what narrowing can add to a distance, besides a share of it
    Values thresholds
    Values box_thresholds          # These are lower in an approximate search.
    double origin[MOST_PACKED_AXES]
    # The box that holds the queries, once they are moved.
    double lower[MOST_PACKED_AXES]
    double upper[MOST_PACKED_AXES]
    const Metric* metric
    float share                    # of a sum, that rounding can add or take away
    float shrink


cdef inline Queries within(const Values* estimates, const Values* thresholds) noexcept nogil:
    cdef Py_ssize_t i
    cdef Queries queries = 0
    for i in range(PARTS):
        queries |= at_least_bits(thresholds.parts[i], estimates.parts[i]) << i * FLOAT_LANES
    return queries


cdef inline double largest_narrowed() noexcept nogil:
    """Estimates between values within this stay below the cap in `narrowed_limit`."""
    return 2.0 ** 59


cdef inline lanes moved(
    Kind* kind, const Estimator* estimator, lanes values, Py_ssize_t axis
) noexcept nogil:
    values = values - splat(estimator.origin[axis])
    if Kind is Weighted or Kind is General:
        values = values * splat(estimator.metric.weights[axis])
    return values


cdef inline lanes clamped(lanes values) noexcept nogil:
    return minimum(maximum(values, splat(-largest_narrowed())), splat(largest_narrowed()))


cdef inline bint has_squares(Kind* kind) noexcept nogil:
    return not (Kind is Manhattan or Kind is Chebyshev or Kind is General)


cdef inline floats add_term(
    Kind* kind, const Estimator* estimator, floats sums, floats gaps
) noexcept nogil:
    if has_squares(kind):
        return multiply_add(gaps, gaps, sums)
    gaps = absolute_floats(gaps)
    return larger_floats(sums, gaps) if takes_largest(kind, estimator.metric) else sums + gaps


cdef inline floats widened(Kind* kind, floats sums, floats errors, float share) noexcept nogil:
    """The most that a sum can be, given its estimate; or the other way round."""
    cdef floats distances = (root_floats(sums) if has_squares(kind) else sums) + errors
    return (distances * distances if has_squares(kind) else distances) * splat_float(1 + share)


cdef inline void lower_thresholds(
    Kind* kind, Estimator* estimator, const Values* sums, const Values* box_sums, float widenings
) noexcept nogil:
    cdef Py_ssize_t i
    cdef floats errors
    cdef float share = widenings * estimator.share
    for i in range(PARTS):
        errors = splat_float(widenings) * estimator.errors.parts[i]
        estimator.thresholds.parts[i] = smaller_floats(
            widened(kind, sums.parts[i], errors, share), estimator.thresholds.parts[i]
        )
        estimator.box_thresholds.parts[i] = smaller_floats(
            widened(kind, box_sums.parts[i], errors, share), estimator.box_thresholds.parts[i]
        )


cdef inline float narrowed_limit(double limit) noexcept nogil:
    """A finite threshold keeps out the infinite estimates of points that are not there."""
    return min(max(limit, 2.0 ** -126), 2.0 ** 127)


cdef inline void follow_limits(Kind* kind, Estimator* estimator, const Batch* batch) noexcept nogil:
    """Lower the thresholds to match the collectors' limits."""
    cdef Values limits, box_limits
    cdef Py_ssize_t slot, i
    for i in range(PARTS):
        limits.parts[i] = box_limits.parts[i] = splat_float(0)
    for slot in range(batch.count):
        floats_of(&limits)[slot] = narrowed_limit(limit_of(batch.collectors + slot))
        floats_of(&box_limits)[slot] = narrowed_limit(box_limit_of(batch.collectors + slot))
    lower_thresholds(kind, estimator, &limits, &box_limits, 1)


cdef inline void follow_estimates(
    Kind* kind, Estimator* estimator, const Values* kth
) noexcept nogil:
    """Lower the thresholds, given that each query has enough points within these estimates."""
    cdef Values shrunk
    cdef Py_ssize_t i
    for i in range(PARTS):
        shrunk.parts[i] = kth.parts[i] * splat_float(estimator.shrink)
    # One widening gives a limit, and a second its threshold.
    lower_thresholds(kind, estimator, kth, &shrunk, 2)


cdef inline float widest_box_threshold(const Estimator* estimator) noexcept nogil:
    cdef floats widest = estimator.box_thresholds.parts[0]
    cdef Py_ssize_t i
    for i in range(1, PARTS):
        widest = larger_floats(widest, estimator.box_thresholds.parts[i])
    return -lowest_float(-widest)


cdef inline void narrow_queries(
    Kind* kind, Estimator* estimator, const Batch* batch, Py_ssize_t axis
) noexcept nogil:
    cdef Py_ssize_t slot, i, width = width_of(kind, batch.metric)
    cdef double values[PACKET]
    cdef lanes offsets, least = splat(0), most = splat(0)
    for slot in range(batch.count):
        values[slot] = batch.queries[slot * width + axis]
    for slot in range(batch.count, PACKET):
        values[slot] = values[0]
    for i in range(PACKET // LANES):
        offsets = clamped(moved(kind, estimator, load(values + i * LANES), axis))
        store_single(floats_of(estimator.axes + axis) + i * LANES, offsets)
        least, most = minimum(least, offsets), maximum(most, offsets)
    estimator.lower[axis], estimator.upper[axis] = lowest(least), highest(most)


cdef inline float shrink_for(const Batch* batch) noexcept nogil:
    """Under a limit, the k least estimates may belong to points beyond it, which prove nothing."""
    cdef Py_ssize_t slot
    cdef double shrink = batch.collectors.rules.shrink
    for slot in range(batch.count if shrink < 1 else 0):
        if limit_of(batch.collectors + slot) < INFINITY:
            return 1
    return max(shrink, 2.0 ** -30)


cdef inline bint start_estimating(
    Kind* kind, Estimator* estimator, const Batch* batch, const double* origin
) noexcept nogil:
    """Return False if a query is too far from the origin to be narrowed.

    Narrowing moves a point by up to u = 2**-24 of its distance from the origin, which is at most
    the query's plus theirs apart. With the rounding of a gap, that second part changes a sum of
    squares by 4 u. Each term adds u more, and making a threshold 10 u.
    """
    cdef Py_ssize_t i, axis, dims = dims_of(kind, batch.metric)
    cdef floats reach
    estimator.metric, estimator.share = batch.metric, (dims + 14) * 2.0 ** -24
    estimator.shrink = shrink_for(batch)
    for axis in range(dims):
        # The nudge rounds away gaps near 0, whose squares would underflow and raise a false alarm.
        estimator.origin[axis] = origin[axis] - 2.0 ** -36
        narrow_queries(kind, estimator, batch, axis)
    for i in range(PARTS):
        reach = splat_float(0)
        for axis in range(dims):
            reach = add_term(<Manhattan*>NULL, estimator, reach, estimator.axes[axis].parts[i])
        if at_least_bits(reach, splat_float(largest_narrowed())):
            return False
        reach = reach * splat_float(2.01 * 2.0 ** -24)
        estimator.errors.parts[i] = reach + splat_float(2.0 ** -60)  # This covers underflow.
        estimator.thresholds.parts[i] = estimator.box_thresholds.parts[i] = splat_float(INFINITY)
    follow_limits(kind, estimator, batch)
    return True
