"""Listing the pairs of a tree's points that are within a limit, in order of their ids.

The points of a leaf share one list of candidates: all that are near its box. With that list
sorted by id, each point scans only what follows it, and its pairs come out sorted.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t

from vicinal._core.base.arrays cimport FLOAT32, Points, int32s, int64s, view_stored
from vicinal._core.base.job cimport Job, Watch, fetch_and_add, should_stop, watch_for
from vicinal._core.base.lanes cimport (
    LANES,
    MOST_LANES,
    SLACK,
    at_most,
    bits,
    both,
    compress,
    coordinate,
    count_bits,
    first_bits,
    lane_numbers,
    lanes,
    load,
    lowest_bit,
    prefetch,
    round_up,
    splat,
    store,
    store_int32,
    vectors_in,
)
from vicinal._core.base.scratch cimport Scratch, take, take_doubles
from vicinal._core.metric.compiled cimport CompiledMetric
from vicinal._core.pairs.proximity cimport (
    GapSums,
    Leaf,
    bound_children,
    bound_points,
    largest_leaf,
    lay_out_gap_sums,
    leaf_at,
)
from vicinal._core.search.batch cimport Block, kernels_of
from vicinal._core.search.boxes cimport FANOUT, Branches, view_branches
from vicinal._core.search.collector cimport append
from vicinal._core.search.selection cimport order_ranks
from vicinal._core.search.spans cimport STRIP, span_start

cdef enum:
    # A thread claims room for at least this many partners at a time.
    LEAST_CLAIM = 1024
    STEP_PAIRS = 1 << 15
    PREFETCHED_RUNS = 16


cdef struct Claim:
    Py_ssize_t start
    Py_ssize_t stop


cdef struct Candidates:
    Py_ssize_t count
    double* ids
    double* places      # in the tree's store
    double* columns     # their coordinates, axis by axis
    Py_ssize_t* own     # which of them are the leaf's own points
    double* query
    double* sums
    double least_id     # of the leaf


cdef inline Py_ssize_t column_length(Py_ssize_t count) noexcept nogil:
    # A scan may start at any candidate, and reads whole strips.
    return round_up(count + STRIP, MOST_LANES)


cdef class ListPairs(Job):
    """Find each point's partners with higher ids, and keep them in `partners` as they come.

    Row i of `runs` says where the partners of id i start, and how many they are. If `used` ends
    above the length of `partners`, only the numbers are right.
    """

    cdef tuple owners
    cdef CompiledMetric compiled
    cdef Points points
    cdef Branches tree
    cdef Py_ssize_t leaf_size, room, capacity
    cdef double limit
    cdef int64_t* runs
    cdef int32_t* partners
    cdef readonly Py_ssize_t used

    def __init__(
        self, points, ids, boxes, children, CompiledMetric compiled, double limit, runs, partners
    ):
        """The ids are 0 to n - 1, in any order."""
        self.owners = points, ids, boxes, children, runs, partners
        view_stored(&self.points, points, ids)
        self.tree = view_branches(boxes, children, self.points.dims)
        self.leaf_size, self.compiled, self.limit = largest_leaf(&self.tree), compiled, limit
        self.runs = int64s(runs, 2 * self.points.count)
        self.partners, self.capacity = int32s(partners, 0), len(partners)
        self.total = children.size
        self.grain = 2 * FANOUT
        # Every point may be a candidate, but pages that stay untouched cost nothing.
        self.room = column_length(self.points.count + SLACK)

    cdef inline GapSums lay_out(self, Scratch* scratch, Candidates* near) noexcept nogil:
        near.query = take_doubles(scratch, round_up(self.points.dims, MOST_LANES))
        near.own = <Py_ssize_t*>take(scratch, self.leaf_size + 1, sizeof(Py_ssize_t))
        near.ids = take_doubles(scratch, self.room)
        near.places = take_doubles(scratch, self.room)
        near.sums = take_doubles(scratch, 2 * self.room)
        near.columns = take_doubles(scratch, self.points.dims * self.room)
        return lay_out_gap_sums(scratch, &self.compiled.metric, self.limit, self.leaf_size)

    cdef void reserve(self, Scratch* scratch) noexcept nogil:
        cdef Candidates near
        self.lay_out(scratch, &near)

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop, Scratch scratch) noexcept nogil:
        cdef Py_ssize_t place, i, dims = self.points.dims
        cdef Watch watch = watch_for(self)
        cdef Claim claim = Claim(0, 0)
        cdef Leaf leaf
        cdef Candidates near
        cdef GapSums gap_sums = self.lay_out(&scratch, &near)
        for place in range(start, stop):
            leaf = leaf_at(&self.tree, dims, place)
            if not leaf.count:
                continue
            for i in range(leaf.start, leaf.start + leaf.count):
                prefetch(self.runs + 2 * <Py_ssize_t>self.points.ids[i])
            near.count = 0
            near.least_id = leaf.box[-FANOUT]
            self.gather(&gap_sums, &leaf, self.tree.root, &near)
            order_ranks(
                near.ids, near.places, near.count, 0, near.count, near.sums, <uint8_t*>near.columns
            )
            if self.points.format == FLOAT32:
                fetch(&near, <float*>self.points.data, self.points.axis_step, dims, &leaf)
            else:
                fetch(&near, <double*>self.points.data, self.points.axis_step, dims, &leaf)
            for i in range(leaf.count):
                if should_stop(&watch, near.count * dims):
                    return
                self.find_partners(&near, near.own[i], &claim)

    cdef void gather(
        self, const GapSums* gap_sums, const Leaf* leaf, Py_ssize_t branch, Candidates* near
    ) noexcept nogil:
        cdef double bounds[STRIP]
        cdef Py_ssize_t part, place
        cdef unsigned wanted = 0
        cdef Leaf other
        bound_children(gap_sums, leaf, &self.tree, branch, bounds)
        for part in range(FANOUT // LANES):
            wanted |= bits(at_most(load(bounds + part * LANES), splat(self.limit))) << part * LANES
        while wanted:
            place = branch * FANOUT + lowest_bit(wanted)
            wanted &= wanted - 1
            if self.tree.children[place] < 0:
                self.gather(gap_sums, leaf, ~span_start(self.tree.children[place]), near)
            else:
                other = leaf_at(&self.tree, self.points.dims, place)
                bound_points(gap_sums, leaf, &self.points, &other, near.sums)
                take_near(near, &other, self.points.ids, self.limit)

    cdef inline void find_partners(
        self, const Candidates* near, Py_ssize_t own, Claim* claim
    ) noexcept nogil:
        cdef Py_ssize_t axis, part, found = 0
        cdef Py_ssize_t dims = self.points.dims, length = column_length(near.count)
        cdef Points columns = Points(near.columns, False, near.count, dims, 1, length, NULL)
        cdef Block block = Block(near.query, 1, own + 1, near.count - own - 1, self.limit, True)
        cdef const double* ids = near.ids + block.start
        cdef double* hits = near.sums
        cdef lanes limit = splat(self.limit)
        cdef unsigned keep
        for axis in range(dims):
            near.query[axis] = near.columns[axis * length + own]
        kernels_of(&self.compiled.metric).block(NULL, &self.compiled.metric, &columns, &block, hits)
        for part in range(vectors_in(block.count)):
            keep = first_bits(block.count - part * LANES)
            keep &= bits(at_most(load(hits + part * LANES), limit))
            store(hits + found, compress(keep, load(ids + part * LANES)))
            found += count_bits(keep)

        if claim.start + found + MOST_LANES > claim.stop:
            length = max(found + MOST_LANES, <Py_ssize_t>LEAST_CLAIM)
            claim.start = fetch_and_add(&self.used, length)
            claim.stop = claim.start + length
        if claim.stop <= self.capacity:
            for part in range(<size_t>found // LANES + 1):
                store_int32(self.partners + claim.start + part * LANES, load(hits + part * LANES))
        self.runs[2 * <Py_ssize_t>near.ids[own]] = claim.start
        self.runs[2 * <Py_ssize_t>near.ids[own] + 1] = found
        claim.start += found


cdef class WritePairs(Job):
    """Turn what `ListPairs` kept into rows (i, j). Those of id i start at offsets[i]."""

    cdef tuple owners
    cdef const int64_t* runs
    cdef const int32_t* partners
    cdef const int64_t* offsets
    cdef int64_t* pairs

    def __init__(self, runs, partners, offsets, pairs):
        self.owners = runs, partners, offsets, pairs
        self.runs, self.partners = int64s(runs, 2 * len(runs)), int32s(partners, len(pairs))
        self.offsets = int64s(offsets, len(runs) + 1)
        self.pairs = int64s(pairs, 2 * self.offsets[len(runs)])
        self.total = len(runs)
        self.grain = max(1, STEP_PAIRS * self.total // (len(pairs) + self.total))

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop, Scratch scratch) noexcept nogil:
        cdef Py_ssize_t id, i
        cdef const int32_t* partners
        cdef int64_t* pairs
        for id in range(start, stop):
            prefetch(self.partners + self.runs[2 * min(id + PREFETCHED_RUNS, stop - 1)])
            partners, pairs = self.partners + self.runs[2 * id], self.pairs + 2 * self.offsets[id]
            for i in range(self.runs[2 * id + 1]):
                pairs[2 * i] = id
                pairs[2 * i + 1] = partners[i]


cdef inline void take_near(
    Candidates* near, const Leaf* other, const double* ids, double limit
) noexcept nogil:
    """Append the points whose bounds are within the limit, unless their ids are too low to pair."""
    cdef Py_ssize_t part, at, count = near.count
    cdef lanes other_ids, least_id = splat(near.least_id)
    cdef unsigned keep
    for part in range(vectors_in(other.count)):
        at = part * LANES
        other_ids = load(ids + other.start + at)
        keep = first_bits(other.count - at) & bits(both(
            at_most(load(near.sums + at), splat(limit)), at_most(least_id, other_ids)
        ))
        count = append(
            near.ids, near.places, count, keep, other_ids, lane_numbers() + splat(other.start + at)
        )
    near.count = count


cdef inline void fetch(
    Candidates* near, const coordinate* data, Py_ssize_t axis_step, Py_ssize_t dims,
    const Leaf* leaf,
) noexcept nogil:
    """Copy the candidates' coordinates, and find the leaf's own points among them."""
    cdef Py_ssize_t i, axis, found = 0, count = near.count, length = column_length(count)
    cdef const double* places = near.places
    cdef double* column
    for i in range(count):
        near.own[found] = i
        found += <size_t>(<Py_ssize_t>places[i] - leaf.start) < <size_t>leaf.count
    for axis in range(dims):
        column = near.columns + axis * length
        for i in range(count):
            column[i] = data[axis * axis_step + <Py_ssize_t>places[i]]
        for i in range(STRIP // LANES):
            store(column + count + i * LANES, splat(column[0]))
