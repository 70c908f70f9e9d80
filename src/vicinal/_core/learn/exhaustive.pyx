# cython: boundscheck=False, wraparound=False
"""Search without an index: each query is compared with every row, under any distance.

A `Comparison` fills a row of scratch with estimates of a query's sums, keeps the entries that
may be wanted, measures those, and orders them by (sum, id). Subclasses say how to estimate and
measure. Where the estimates are the sums themselves, `n_terms` stays 0.
"""

from libc.float cimport DBL_EPSILON, DBL_MIN
from libc.math cimport INFINITY, NAN, fabs, isnan, sqrt
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy

from vicinal._core.base.arrays cimport doubles, int64s
from vicinal._core.base.job cimport Job, Watch, fetch_and_add, should_stop, watch_for
from vicinal._core.base.lanes cimport (
    LANES,
    SLACK,
    at_most,
    bits,
    first_bits,
    lanes,
    load,
    lowest_bit,
    minimum,
    round_up,
    splat,
    store,
)
from vicinal._core.base.scratch cimport Scratch, take, take_doubles
from vicinal._core.learn.ratios cimport RATIO_STRIP, fill_ratios
from vicinal._core.learn.sparse_sums cimport Columns, Compressed, Sum, add_shared_terms, merged_sum
from vicinal._core.search.collector cimport COUNT, LIST, NEAREST, Goal
from vicinal._core.search.selection cimport order_ranks

STRIP_ROWS = RATIO_STRIP

cdef enum:
    # With this many groups of rows for each neighbour, the k nearest seldom share one.
    GROUPS_PER_NEIGHBOR = 8
    # Fewer would leave each running minimum waiting for its own last value.
    LEAST_GROUPS = 32
    # Pairs in a step: enough to hide the cost of taking one.
    STEP_PAIRS = 1 << 13

# Selection packs ids below 2**32 into the sums, which misorders ties between negative ones.
cdef double FIRST_ID = 2.0 ** 32
# An undefined sum is held as inf with its id counted from here, so that it comes last.
cdef double FIRST_UNDEFINED_ID = 2.0 ** 52


cdef struct Workspace:
    double* estimates
    double* sums
    double* ids
    double* spare
    uint8_t* masks
    Watch watch


cdef class Comparison(Job):
    cdef public Py_ssize_t first_own_id  # if not -1, query i leaves out this row plus i
    cdef readonly bint underflowed
    cdef Py_ssize_t count, room, n_terms
    cdef bint squared  # whether a distance is the root of a sum
    cdef const double[::1] norms

    cdef Goal goal
    cdef Py_ssize_t k
    cdef bint by_distance
    cdef const double[::1] radii
    cdef int64_t[::1] places, ids
    cdef double[::1] distances
    # While there is room, counting keeps what it finds, so that listing need not search again.
    cdef double[:, ::1] stash
    cdef int64_t[::1] stash_starts
    cdef Py_ssize_t stashed

    cdef void set_shape(self, Py_ssize_t n_queries, Py_ssize_t count) noexcept:
        self.total, self.count, self.first_own_id = n_queries, count, -1
        self.grain = STEP_PAIRS // count + 1
        self.room = round_up(count, RATIO_STRIP) + SLACK

    cdef void estimate(self, Py_ssize_t query, double* estimates) noexcept nogil:
        pass

    cdef double measure(self, Py_ssize_t query, Py_ssize_t id, double estimate) noexcept nogil:
        return estimate

    def nearest(self, Py_ssize_t k, distances, ids):
        """Set the job to write k neighbours a query. There must be as many rows to choose from."""
        self.goal, self.k, self.distances, self.ids, self.cursor = NEAREST, k, distances, ids, 0

    def count_within(self, radii, bint by_distance, counts, stash, stash_starts):
        """`stash` is spare room of shape (2, any), and `stash_starts` has an entry a query."""
        self.goal, self.radii, self.by_distance, self.cursor = COUNT, radii, by_distance, 0
        self.places, self.stash, self.stash_starts, self.stashed = counts, stash, stash_starts, 0

    def list_counted(self, offsets, distances, ids):
        self.goal, self.places, self.cursor = LIST, offsets, 0
        self.distances, self.ids = distances, ids

    cdef Workspace lay_out(self, Scratch* scratch) noexcept nogil:
        return Workspace(
            take_doubles(scratch, self.room), take_doubles(scratch, self.room),
            take_doubles(scratch, self.room), take_doubles(scratch, 2 * self.room),
            <uint8_t*>take(scratch, self.room, 1), watch_for(self),
        )

    cdef void reserve(self, Scratch* scratch) noexcept nogil:
        self.lay_out(scratch)

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop, Scratch scratch) noexcept nogil:
        cdef Py_ssize_t query
        cdef Workspace s = self.lay_out(&scratch)
        for query in range(start, stop):
            if should_stop(&s.watch, self.count * self.n_terms):
                return
            if self.goal == NEAREST:
                self.find_nearest(query, &s)
            elif self.goal == COUNT:
                self.count_hits(query, &s)
            else:
                self.list_hits(query, &s)

    cdef void find_nearest(self, Py_ssize_t query, Workspace* s) noexcept nogil:
        self.estimate(query, s.estimates)
        cdef Py_ssize_t found = self.collect(query, self.bound_kth(query, s), s)
        if s.watch.stopped:
            return
        order_ranks(s.sums, s.ids, found, 0, self.k, s.spare, s.masks)
        self.write(query * self.k, self.k, s)

    cdef void count_hits(self, Py_ssize_t query, Workspace* s) noexcept nogil:
        cdef Py_ssize_t found = self.collect_within(query, s)
        cdef Py_ssize_t start = fetch_and_add(&self.stashed, found)
        self.places[query], self.stash_starts[query] = found, start
        if found and start + found <= self.stash.shape[1]:
            memcpy(&self.stash[0, start], s.sums, found * sizeof(double))
            memcpy(&self.stash[1, start], s.ids, found * sizeof(double))

    cdef void list_hits(self, Py_ssize_t query, Workspace* s) noexcept nogil:
        cdef Py_ssize_t start = self.stash_starts[query]
        cdef Py_ssize_t found = self.places[query + 1] - self.places[query]
        if found == 0:
            return
        if start + found <= self.stash.shape[1]:
            memcpy(s.sums, &self.stash[0, start], found * sizeof(double))
            memcpy(s.ids, &self.stash[1, start], found * sizeof(double))
        else:
            found = min(self.collect_within(query, s), found)  # fewer after Ctrl-C
        if self.by_distance:
            order_ranks(s.sums, s.ids, found, 0, found, s.spare, s.masks)
        self.write(self.places[query], found, s)

    cdef Py_ssize_t own_id(self, Py_ssize_t query) noexcept nogil:
        return -1 if self.first_own_id < 0 else self.first_own_id + query

    cdef double bound_kth(self, Py_ssize_t query, Workspace* s) noexcept nogil:
        """A limit with k estimates at or below it, and few more; inf if none is found.

        The minima of disjoint groups of rows are distinct entries, and far fewer to select from.
        """
        cdef Py_ssize_t i, start, groups = max(GROUPS_PER_NEIGHBOR * self.k, LEAST_GROUPS)
        if self.own_id(query) >= 0:
            s.estimates[self.own_id(query)] = INFINITY
        groups = min(groups, round_up(self.count, LANES))
        for i in range(self.count, round_up(self.count, LANES)):
            s.estimates[i] = INFINITY
        for i in range(groups):
            s.sums[i] = INFINITY
            s.ids[i] = FIRST_ID + i
        start = 0
        while start < self.count:
            i = 0
            while i < min(groups, self.count - start):
                store(s.sums + i, minimum(load(s.estimates + start + i), load(s.sums + i)))
                i += LANES
            start += groups
        order_ranks(s.sums, s.ids, groups, self.k - 1, self.k, s.spare, s.masks)
        return s.sums[self.k - 1]

    cdef double widened(self, Py_ssize_t query, double limit) noexcept nogil:
        """The limit plus twice the error of any estimate near it.

        An estimate and the measured sum s differ by less than c (|q| + |x|), where |q| is the sum
        between q and the origin, and c = 4 (n_terms + 4) eps. As |x| <= 2 |q| + 2 s, that is
        within 3 c (|q| + s). Twice that, with room for the root's rounding, is under 8 c times.
        """
        if self.n_terms == 0:
            return limit
        cdef double unit = DBL_EPSILON * (self.norms[query] + fabs(limit)) + DBL_MIN
        return limit + 32 * (self.n_terms + 4) * unit

    cdef Py_ssize_t collect(self, Py_ssize_t query, double limit, Workspace* s) noexcept nogil:
        """Measure, in id order, the rows that may be within the limit: under inf, every row."""
        cdef lanes reach = splat(self.widened(query, limit))
        cdef Py_ssize_t id, start = 0, found = 0, count = self.count, own_id = self.own_id(query)
        cdef unsigned wanted, always = first_bits(LANES) if limit == INFINITY else 0
        cdef double sum
        while start < count:
            wanted = always | bits(at_most(load(s.estimates + start), reach))
            while wanted:
                id = start + lowest_bit(wanted)
                wanted &= wanted - 1
                if id < count and id != own_id:
                    if should_stop(&s.watch, self.n_terms):
                        return 0
                    sum = self.measure(query, id, s.estimates[id])
                    s.sums[found] = INFINITY if isnan(sum) else sum
                    s.ids[found] = id + (FIRST_UNDEFINED_ID if isnan(sum) else FIRST_ID)
                    found += 1
            start += LANES
        return found

    cdef Py_ssize_t collect_within(self, Py_ssize_t query, Workspace* s) noexcept nogil:
        cdef double radius = self.radii[query]
        cdef Py_ssize_t i, kept = 0
        self.estimate(query, s.estimates)
        for i in range(self.collect(query, radius * radius if self.squared else radius, s)):
            s.sums[kept] = s.sums[i]
            s.ids[kept] = s.ids[i]
            kept += self.distance(s.sums[i]) <= radius and s.ids[i] < FIRST_UNDEFINED_ID
        return kept

    cdef double distance(self, double sum) noexcept nogil:
        return sqrt(sum) if self.squared else sum

    cdef void write(self, Py_ssize_t place, Py_ssize_t count, Workspace* s) noexcept nogil:
        cdef Py_ssize_t i
        cdef bint defined
        for i in range(count):
            defined = s.ids[i] < FIRST_UNDEFINED_ID
            self.distances[place + i] = self.distance(s.sums[i]) if defined else NAN
            self.ids[place + i] = <int64_t>(
                s.ids[i] - (FIRST_ID if defined else FIRST_UNDEFINED_ID)
            )

    cdef double checked(self, Sum sum) noexcept nogil:
        if self.squared and sum.any_differ and sum.value < DBL_MIN:
            self.underflowed = True
        return sum.value


cdef class Table(Comparison):
    """Distances that are given, as a C-contiguous array of float32 or float64."""

    cdef const float[:, ::1] singles
    cdef const double[:, ::1] float64s
    cdef bint is_float32

    def __init__(self, table):
        self.is_float32 = table.itemsize == sizeof(float)
        if self.is_float32:
            self.singles = table
        else:
            self.float64s = table
        self.set_shape(table.shape[0], table.shape[1])

    cdef void estimate(self, Py_ssize_t query, double* estimates) noexcept nogil:
        cdef Py_ssize_t id
        cdef const float* singles
        if not self.is_float32:
            memcpy(estimates, &self.float64s[query, 0], self.count * sizeof(double))
            return
        singles = &self.singles[query, 0]
        for id in range(self.count):
            estimates[id] = singles[id]


cdef class DenseSquares(Table):
    """`factor` times the sum of squared differences, of which `estimates` is a table.

    Where a difference is NaN, the mean of the other squares stands in for its square.
    """

    cdef const double[:, ::1] queries, points
    cdef double factor

    def __init__(self, estimates, queries, points, norms, double factor, bint squared):
        super().__init__(estimates)
        self.queries, self.points, self.norms = queries, points, norms
        self.factor, self.squared = factor, squared
        self.n_terms = 3 * self.points.shape[1]

    cdef double measure(self, Py_ssize_t query, Py_ssize_t id, double estimate) noexcept nogil:
        cdef Py_ssize_t axis, known = 0, dims = self.points.shape[1]
        cdef const double* q = &self.queries[query, 0]
        cdef const double* x = &self.points[id, 0]
        cdef double difference
        cdef Sum sum = Sum(0, False)
        for axis in range(dims):
            difference = q[axis] - x[axis]
            if not isnan(difference):
                known += 1
                sum.value += difference * difference
                sum.any_differ |= difference != 0
        if known < dims:
            sum.value = sum.value / known * dims
        return self.factor * self.checked(sum)


cdef class Ratios(Comparison):
    """Canberra's distance, or else Bray and Curtis's. ratios.pxd describes `strips`."""

    cdef const double[:, ::1] queries
    cdef const double[:, :, ::1] strips
    cdef bint canberra

    def __init__(self, queries, strips, Py_ssize_t count, bint canberra):
        self.queries, self.strips, self.canberra = queries, strips, canberra
        self.set_shape(len(queries), count)

    cdef void estimate(self, Py_ssize_t query, double* estimates) noexcept nogil:
        cdef Py_ssize_t strip
        for strip in range(self.strips.shape[0]):
            fill_ratios(
                &self.queries[query, 0], &self.strips[strip, 0, 0], self.strips.shape[1],
                self.canberra, estimates + strip * RATIO_STRIP,
            )


cdef class SparseComparison(Comparison):
    """Estimates from the columns that a query shares with each row.

    An estimate is the query's norm, plus the row's, plus a term for each column of `columns` that
    both fill: the product of `factors` and that column, or else Manhattan's correction.
    Sparse matrices come as (offsets, indices, values): int64, int64 and float64, in index order.
    `columns` is such a matrix, then the `slots` and `dense` of sparse_sums.pxd.
    """

    cdef tuple owners
    cdef Compressed factors
    cdef Columns columns
    cdef const double[::1] row_norms
    cdef bint manhattan

    def __init__(self, factors, norms, columns, row_norms, Py_ssize_t n_terms):
        self.owners = factors, columns
        self.factors = view_compressed(factors)
        sparse, slots, dense = columns
        self.columns = Columns(
            view_compressed(sparse), int64s(slots, len(sparse[0]) - 1),
            doubles(dense, dense.size),
            len(row_norms),
        )
        self.norms, self.row_norms, self.n_terms = norms, row_norms, n_terms
        self.set_shape(len(norms), len(row_norms))

    cdef void estimate(self, Py_ssize_t query, double* estimates) noexcept nogil:
        cdef Py_ssize_t id
        cdef const double* row_norms = &self.row_norms[0]
        cdef double norm = self.norms[query]
        for id in range(self.count):
            estimates[id] = norm + row_norms[id]
        add_shared_terms(&self.factors, query, &self.columns, self.manhattan, estimates)


cdef class SparseCosines(SparseComparison):
    """The estimate is the distance, but for rounding that takes it out of range."""

    cdef double measure(self, Py_ssize_t query, Py_ssize_t id, double estimate) noexcept nogil:
        return min(max(estimate, 0), 2)


cdef class SparseDifferences(SparseComparison):
    """Euclidean or Manhattan distances, measured by direct differences."""

    cdef Compressed queries, points
    cdef const double[::1] weights

    def measure_by(self, queries, points, weights, bint manhattan):
        self.owners += queries, points
        self.queries, self.points = view_compressed(queries), view_compressed(points)
        self.weights, self.manhattan, self.squared = weights, manhattan, not manhattan

    cdef double measure(self, Py_ssize_t query, Py_ssize_t id, double estimate) noexcept nogil:
        cdef const double* weights = NULL
        if self.weights is not None:
            weights = &self.weights[0]
        return self.checked(
            merged_sum(&self.queries, query, &self.points, id, weights, self.manhattan)
        )


cdef Compressed view_compressed(matrix) except *:
    offsets, indices, values = matrix
    cdef const int64_t* ends = int64s(offsets, 1)
    cdef Py_ssize_t count = ends[len(offsets) - 1]
    return Compressed(ends, int64s(indices, count), doubles(values, count))
