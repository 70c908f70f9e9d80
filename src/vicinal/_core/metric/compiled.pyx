"""A metric's parameters, and the map between its sums and the distances that users see."""

from libc.math cimport INFINITY, M_PI_2

from vicinal._core.base.arrays cimport doubles
from vicinal._core.base.lanes cimport MOST_LANES, round_up
from vicinal._core.metric.limits cimport largest_sum
from vicinal._core.metric.powers cimport power_slack

# Up to here repeated multiplication is many times faster than pow.
cdef double HIGHEST_WHOLE_POWER = 16


cdef class CompiledMetric:
    def __init__(self, Py_ssize_t dims, double p, weights, periods, str root, prices):
        """The distance is the "usual" root, the "arc" of that chord, or a share of the sum."""
        cdef Metric* metric = &self.metric
        self.owners = weights, periods, prices
        metric.dims = dims
        metric.p = p
        metric.slack = power_slack(p if p < INFINITY else 1)
        metric.weights = doubles(weights, round_up(dims, MOST_LANES))
        metric.periods = doubles(periods, round_up(dims, MOST_LANES))
        metric.prices = doubles(prices, WORK_KINDS)
        metric.divisor = 2 if root == "half" else dims if root == "mean" else 1
        metric.root = DIVIDED
        if p == 2:
            metric.norm = EUCLIDEAN
            metric.root = SQUARE_ROOT
        elif p == 1:
            metric.norm = MANHATTAN
        elif p == INFINITY:
            metric.norm = CHEBYSHEV
        elif p == 0:
            metric.norm = DIFFERING
        else:
            metric.norm = WHOLE_POWER if p <= HIGHEST_WHOLE_POWER and p == <int>p else REAL_POWER
            metric.root = POWER_ROOT
        if root in ("product", "bits"):
            metric.norm = NEGATED_PRODUCT if root == "product" else DIFFERING_BITS
        if root in ("sum", "half", "mean", "product", "bits"):
            metric.root = DIVIDED
        elif root == "arc":
            metric.root = ARC

    @property
    def largest_coordinate(self):
        return largest_coordinate(&self.metric)

    def rescaled(self):
        """A slower metric whose sums are this one's distances, however large or small."""
        cdef CompiledMetric other = CompiledMetric.__new__(CompiledMetric)
        other.owners, other.metric = self, self.metric
        other.metric.original, other.metric.norm = &self.metric, RESCALED
        other.metric.root, other.metric.divisor = DIVIDED, 1
        # A distance is at most dims ** (1 / p) times the largest gap, and an arc pi / 2 chords.
        other.metric.slack = 1.001 * pow(self.metric.dims, 1 / self.metric.p)
        other.metric.slack *= M_PI_2 if self.metric.root == ARC else 1
        return other

    cpdef double limit(self, double radius) noexcept:
        return largest_sum(&self.metric, radius)

    def radii_to_limits(self, values):
        cdef double* numbers = doubles(values, values.size)
        cdef Py_ssize_t i
        for i in range(<Py_ssize_t>values.size):
            numbers[i] = self.limit(numbers[i])

    def sums_to_distances(self, values):
        cdef double* numbers = doubles(values, values.size)
        cdef Py_ssize_t i
        for i in range(<Py_ssize_t>values.size):
            if numbers[i] < INFINITY:
                numbers[i] = distance_of(&self.metric, numbers[i])
