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
    load,
    lowest_bit,
    minimum,
    round_up,
    splat,
    store,
)
from vicinal._core.base.scratch cimport Scratch, take, take_doubles
from vicinal._core.learn.sparse_sums cimport Columns, Compressed, add_shared_terms, merged_sum
from vicinal._core.search.selection cimport order_ranks

cdef enum:
    # With this many groups of rows for each neighbour, the k nearest seldom share one.
    GROUPS_PER_NEIGHBOR = 8
    # Fewer would leave each running minimum waiting for its own last value.
    LEAST_GROUPS = 32
    # A step compares enough pairs to hide the cost of taking one.
    STEP_PAIRS = 1 << 13

# Selection packs ids below 2**32 into the sums, which misorders ties between negative ones.
cdef double FIRST_ID = 2.0 ** 32
# An undefined sum is held as inf with its id counted from here, so that it comes last.
cdef double FIRST_UNDEFINED_ID = 2.0 ** 52
# Estimates are made from values that are clipped to keep each term within this, so none overflows.
LARGEST_TERM = 1e280
# Below this, far short of a clipped term, an estimate can be trusted.
cdef double LARGEST_TRUSTED_SUM = 1e270
# Differences times this, or over it, have squares that are well within the range of float64.
cdef double RESCALING = 2.0 ** 600
# Below this, 1 - cos has lost so many digits that direct differences are worth their cost.
cdef double SMALL_COSINE_DISTANCE = 2.0 ** -10


cdef struct Workspace:
    double* estimates
    double* sums
    double* ids
    double* spare
    uint8_t* masks
    Watch watch
    bint needs_root  # whether `sums` holds the squares of distances


cdef inline double distance_at(const Workspace* s, Py_ssize_t place) noexcept nogil:
    return sqrt(s.sums[place]) if s.needs_root else s.sums[place]


cdef class Comparison(Job):
    cdef public Py_ssize_t first_own_id  # if not -1, query i leaves out this row plus i
    cdef Py_ssize_t count, room, n_terms
    cdef bint squared  # whether a distance is the root of a sum
    cdef const double[::1] norms

    cdef Py_ssize_t k  # 0 in a search by radius
    cdef bint by_distance
    cdef const double[::1] radii
    cdef int64_t[::1] ids, starts, counts
    cdef double[::1] distances
    cdef Py_ssize_t n_hits

    cdef void set_shape(self, Py_ssize_t n_queries, Py_ssize_t count) noexcept:
        self.total, self.count, self.first_own_id = n_queries, count, -1
        self.grain = STEP_PAIRS // count + 1
        self.room = round_up(count, LANES) + SLACK

    cdef void estimate(self, Py_ssize_t query, double* estimates) noexcept nogil:
        pass

    cdef double measure(
        self, Py_ssize_t query, Py_ssize_t id, double estimate, double scale
    ) noexcept nogil:
        """Return the exact sum. If it is of squares, each difference is first scaled."""
        return estimate

    def nearest(self, Py_ssize_t k, distances, ids):
        """Set the job to write k neighbours per query."""
        if not 0 < k <= self.count - (self.first_own_id >= 0):
            raise ValueError(f"there are not {k} rows to choose from")
        self.k = k
        self.set_results(distances, ids, k)

    def within(self, radii, bint by_distance, distances, ids, starts, counts):
        """Set the job to write the hits of each query, in whatever order the queries finish.

        Query i gets `counts[i]` places from `starts[i]`. There must be room for every pair.
        """
        if min(len(radii), len(starts), len(counts)) < self.total:
            raise ValueError("radii, starts and counts must each have an entry per query")
        self.radii, self.by_distance, self.starts, self.counts = radii, by_distance, starts, counts
        self.set_results(distances, ids, self.count)

    cdef set_results(self, distances, ids, Py_ssize_t per_query):
        if min(len(distances), len(ids)) < self.total * per_query:
            raise ValueError(f"distances and ids must have room for {per_query} per query")
        self.distances, self.ids = distances, ids

    cdef Workspace lay_out(self, Scratch* scratch) noexcept nogil:
        return Workspace(
            take_doubles(scratch, self.room), take_doubles(scratch, self.room),
            take_doubles(scratch, self.room), take_doubles(scratch, 2 * self.room),
            <uint8_t*>take(scratch, self.room, 1), watch_for(self), False,
        )

    cdef void reserve(self, Scratch* scratch) noexcept nogil:
        self.lay_out(scratch)

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop, Scratch scratch) noexcept nogil:
        cdef Py_ssize_t query
        cdef Workspace s = self.lay_out(&scratch)
        for query in range(start, stop):
            if should_stop(&s.watch, self.count * self.n_terms):
                return
            if self.k:
                self.find_nearest(query, &s)
            else:
                self.find_hits(query, &s)

    cdef void find_nearest(self, Py_ssize_t query, Workspace* s) noexcept nogil:
        self.estimate(query, s.estimates)
        cdef Py_ssize_t found = self.collect(query, self.bound_kth(query, s), s)
        if s.watch.stopped:
            return
        order_ranks(s.sums, s.ids, found, 0, self.k, s.spare, s.masks)
        self.write(query * self.k, self.k, s)

    cdef void find_hits(self, Py_ssize_t query, Workspace* s) noexcept nogil:
        cdef double radius = self.radii[query]
        cdef Py_ssize_t i, kept = 0
        self.estimate(query, s.estimates)
        for i in range(self.collect(query, radius * radius if self.squared else radius, s)):
            s.sums[kept] = s.sums[i]
            s.ids[kept] = s.ids[i]
            kept += distance_at(s, i) <= radius and s.ids[i] < FIRST_UNDEFINED_ID
        if self.by_distance and kept:
            order_ranks(s.sums, s.ids, kept, 0, kept, s.spare, s.masks)
        self.starts[query], self.counts[query] = fetch_and_add(&self.n_hits, kept), kept
        self.write(self.starts[query], kept, s)

    cdef Py_ssize_t own_id(self, Py_ssize_t query) noexcept nogil:
        return -1 if self.first_own_id < 0 else self.first_own_id + query

    cdef double bound_kth(self, Py_ssize_t query, Workspace* s) noexcept nogil:
        """Return a limit with k estimates at or below it, and few more; inf if none is found.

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
        """Return the limit plus twice the error of any estimate near it.

        An estimate and the measured sum s differ by less than c (|q| + |x|), where |q| is the sum
        between q and the origin, and c = 4 (n_terms + 4) eps. As |x| <= 2 |q| + 2 s, that is
        within 3 c (|q| + s). Twice that, with room for the root's rounding, is under 8 c times.
        """
        if self.n_terms == 0:
            return limit
        if self.norms[query] + limit > LARGEST_TRUSTED_SUM:
            return INFINITY
        cdef double unit = DBL_EPSILON * (self.norms[query] + fabs(limit)) + DBL_MIN
        return limit + 32 * (self.n_terms + 4) * unit

    cdef Py_ssize_t collect(self, Py_ssize_t query, double limit, Workspace* s) noexcept nogil:
        """Measure, in id order, the rows that may be within the limit: under inf, every row."""
        limit = self.widened(query, limit)
        cdef Py_ssize_t id, start = 0, found = 0, count = self.count, own_id = self.own_id(query)
        cdef unsigned wanted, always = first_bits(LANES) if limit == INFINITY else 0
        cdef double sum
        while start < count:
            wanted = always | bits(at_most(load(s.estimates + start), splat(limit)))
            while wanted:
                id = start + lowest_bit(wanted)
                wanted &= wanted - 1
                if id < count and id != own_id:
                    if should_stop(&s.watch, self.n_terms):
                        return 0
                    sum = self.measure(query, id, s.estimates[id], 1)
                    s.sums[found] = INFINITY if isnan(sum) else sum
                    s.ids[found] = id + (FIRST_UNDEFINED_ID if isnan(sum) else FIRST_ID)
                    found += 1
            start += LANES
        s.needs_root = self.squared
        if self.squared:
            self.root_if_out_of_range(query, found, s)
        return found

    cdef void root_if_out_of_range(
        self, Py_ssize_t query, Py_ssize_t found, Workspace* s
    ) noexcept nogil:
        """If float64 cannot hold one of the sums of squares, replace them all by distances."""
        cdef Py_ssize_t i
        cdef double scale
        for i in range(found):
            s.spare[i] = sqrt(s.sums[i])
            if s.ids[i] < FIRST_UNDEFINED_ID and not DBL_MIN <= s.sums[i] < INFINITY:
                if should_stop(&s.watch, self.n_terms):
                    return
                scale = RESCALING if s.sums[i] < DBL_MIN else 1 / RESCALING
                s.spare[i] = sqrt(self.measure(query, <Py_ssize_t>(s.ids[i] - FIRST_ID), 0, scale))
                s.spare[i] /= scale
                if s.spare[i] != 0:
                    s.needs_root = False
        if not s.needs_root:
            memcpy(s.sums, s.spare, found * sizeof(double))

    cdef void write(self, Py_ssize_t place, Py_ssize_t count, Workspace* s) noexcept nogil:
        cdef Py_ssize_t i
        cdef bint defined
        for i in range(count):
            defined = s.ids[i] < FIRST_UNDEFINED_ID
            self.distances[place + i] = distance_at(s, i) if defined else NAN
            self.ids[place + i] = <int64_t>(
                s.ids[i] - (FIRST_ID if defined else FIRST_UNDEFINED_ID)
            )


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

    cdef double measure(
        self, Py_ssize_t query, Py_ssize_t id, double estimate, double scale
    ) noexcept nogil:
        cdef Py_ssize_t axis, known = 0, dims = self.points.shape[1]
        cdef const double* q = &self.queries[query, 0]
        cdef const double* x = &self.points[id, 0]
        cdef double difference, sum = 0
        for axis in range(dims):
            difference = (q[axis] - x[axis]) * scale
            if not isnan(difference):
                known += 1
                sum += difference * difference
        if known < dims:
            sum = sum / known * dims
        return self.factor * sum


cdef class SparseDifferences(Comparison):
    """Euclidean or Manhattan distances between the sparse rows `queries` and `points`.

    An estimate is the query's norm, plus the row's, plus a term for each column of `columns` that
    both fill: the product of `factors` and that column, or else Manhattan's correction.
    Sparse matrices come as (offsets, indices, values): int64, int64 and float64, in index order.
    `columns` is such a matrix, then the `slots` and `dense` of sparse_sums.pxd.
    """

    cdef tuple owners
    cdef Compressed queries, points, factors
    cdef Columns columns
    cdef const double[::1] row_norms
    cdef const double* weights
    cdef bint manhattan

    def __init__(
        self, queries, points, factors, columns, norms, row_norms, Py_ssize_t n_terms,
        weights=None, bint manhattan=False,
    ):
        self.owners = queries, points, factors, columns, weights
        self.queries, self.points = view_compressed(queries), view_compressed(points)
        self.factors = view_compressed(factors)
        if weights is not None:
            self.weights = doubles(weights, len(weights))
        self.manhattan, self.squared = manhattan, not manhattan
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

    cdef double measure(
        self, Py_ssize_t query, Py_ssize_t id, double estimate, double scale
    ) noexcept nogil:
        return merged_sum(
            &self.queries, query, &self.points, id, self.weights, scale, self.manhattan
        )


cdef class SparseCosines(SparseDifferences):
    """On rows of unit length, the estimate 1 - q.x is the distance, and so is |q - x|^2 / 2."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.squared = False

    cdef double measure(
        self, Py_ssize_t query, Py_ssize_t id, double estimate, double scale
    ) noexcept nogil:
        if estimate >= SMALL_COSINE_DISTANCE:
            return min(estimate, 2)
        return SparseDifferences.measure(self, query, id, estimate, 1) / 2


cdef Compressed view_compressed(matrix) except *:
    offsets, indices, values = matrix
    cdef const int64_t* ends = int64s(offsets, 1)
    cdef Py_ssize_t count = ends[len(offsets) - 1]
    return Compressed(ends, int64s(indices, count), doubles(values, count))
