"""Turning a radius into a limit on sums, so that the boundary is judged on returned distances."""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from vicinal._core.base.bitcast cimport from_bits, to_bits
from vicinal._core.metric.compiled cimport NEGATED_PRODUCT, Metric, distance_of, rough_sum_of


cdef inline double largest_sum(const Metric* metric, double radius) noexcept nogil:
    """The largest sum whose distance is within the radius; inf if every finite sum is."""
    if metric.norm == NEGATED_PRODUCT:
        return radius
    if radius < 0:
        return -1
    cdef int64_t top = to_bits(INFINITY), step = 1, middle
    if distance_of(metric, from_bits(top - 1)) <= radius:
        return INFINITY
    cdef int64_t inside = min(to_bits(rough_sum_of(metric, radius + 0.0)), top - 1)
    cdef int64_t outside = inside + 1
    while inside > 0 and distance_of(metric, from_bits(inside)) > radius:
        outside = inside
        inside = max(inside - step, 0)
        step += min(step, top - step)
    while outside < top and distance_of(metric, from_bits(outside)) <= radius:
        inside = outside
        outside += min(step, top - outside)
        step += min(step, top - step)
    while outside - inside > 1:
        middle = inside + (outside - inside) // 2
        if distance_of(metric, from_bits(middle)) <= radius:
            inside = middle
        else:
            outside = middle
    return from_bits(inside)
