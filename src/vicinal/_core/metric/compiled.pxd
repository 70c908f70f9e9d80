from libc.math cimport asin, pow, sin, sqrt

from vicinal._core.search.structure cimport ARC, POWER_ROOT, SQUARE_ROOT, Metric


cdef class CompiledMetric:
    cdef Metric metric
    cdef object arrays
    cpdef double limit(self, double radius) noexcept


cdef inline double distance_of(const Metric* metric, double sum) noexcept nogil:
    if metric.root == SQUARE_ROOT:
        return sqrt(sum)
    if metric.root == POWER_ROOT:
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
