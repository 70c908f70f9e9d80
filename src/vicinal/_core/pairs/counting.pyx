"""Totalling the weights of pairs of points by distance, a leaf of one tree against another tree.

A box whose pairs with the leaf all fall in one bin is added whole. Other pairs are measured, pile
up, and are then partitioned into the bins. The order of the additions is the same at every SIMD
level and for any number of threads.
"""

import numpy

from libc.stdint cimport uint8_t

from vicinal._core.base.arrays cimport Points, doubles, uint8s, value, view_stored
from vicinal._core.base.job cimport Job, Watch, should_stop, watch_for
from vicinal._core.base.lanes cimport (
    LANES,
    MOST_LANES,
    SLACK,
    at_most,
    bits,
    count_bits,
    first_bits,
    lanes,
    load,
    round_up,
    splat,
    vectors_in,
)
from vicinal._core.base.partition cimport partition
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
from vicinal._core.pairs.subtrees cimport Subtree, add_up, weigh_subtrees
from vicinal._core.search.batch cimport Block, kernels_of
from vicinal._core.search.boxes cimport FANOUT, Branches, view_branches
from vicinal._core.search.collector cimport append
from vicinal._core.search.spans cimport STRIP, span_start

cdef enum:
    # Pairs that are binned together. With their spare room they fit the first cache.
    PILE_SIZE = 768


cdef class WeightedTree:
    """A tree with a weight for each point, in the order of its store, and for each box."""

    cdef tuple owners
    cdef Points points
    cdef Branches tree
    cdef Py_ssize_t leaf_size, places
    cdef const double* weights
    cdef Subtree* subtrees

    def __init__(self, points, boxes, children, weights):
        """`weights` has slack."""
        subtrees = numpy.empty(children.size * sizeof(Subtree), numpy.uint8)
        self.owners = points, boxes, children, weights, subtrees
        view_stored(&self.points, points, None)
        self.tree = view_branches(boxes, children, self.points.dims)
        self.leaf_size, self.places = largest_leaf(&self.tree), children.size
        self.weights = doubles(weights, self.points.count + SLACK)
        self.subtrees = <Subtree*>uint8s(subtrees, self.places * sizeof(Subtree))
        with nogil:
            weigh_subtrees(&self.tree, self.weights, self.subtrees)


cdef struct Pile:
    # Measured pairs. They all belong in the bins from `first_bin` to `last_bin`.
    Py_ssize_t count
    double* sums
    double* weights
    Py_ssize_t first_bin
    Py_ssize_t last_bin
    double* spare
    uint8_t* masks


cdef struct Visit:
    # One leaf of the queries on its way through the other tree.
    Leaf leaf
    double weight
    GapSums gap_sums
    Watch watch
    Pile pile
    double* totals
    double* queries         # those of the leaf that are near the leaf that it is measured against
    Py_ssize_t* places      # where they are stored
    double* sums


cdef class CountPairs(Job):
    """Bin i takes the sums in (limits[i - 1], limits[i]]. Each step fills a row of `totals`."""

    cdef tuple owners
    cdef WeightedTree queries, others
    cdef bint is_own_tree
    cdef CompiledMetric compiled
    cdef const double* limits
    cdef Py_ssize_t bins, leaf_size, pile_room, width
    cdef double* totals

    def __init__(
        self, WeightedTree queries, WeightedTree others, CompiledMetric compiled, limits, totals
    ):
        """If `others` is `queries`, each pair of different points counts once."""
        self.owners = limits, totals
        self.queries, self.others, self.is_own_tree = queries, others, others is queries
        self.compiled = compiled
        self.limits, self.bins = doubles(limits, 1), len(limits)
        self.totals = doubles(totals, len(totals) * self.bins)
        self.total = queries.places
        self.grain = (self.total + len(totals) - 1) // len(totals)
        self.leaf_size = round_up(max(queries.leaf_size, others.leaf_size), STRIP)
        self.pile_room = PILE_SIZE + self.leaf_size + SLACK
        self.width = round_up(queries.points.dims, MOST_LANES)

    cdef inline Visit lay_out(self, Scratch* scratch) noexcept nogil:
        cdef Visit visit
        visit.gap_sums = lay_out_gap_sums(
            scratch, &self.compiled.metric, self.limits[self.bins - 1], self.leaf_size
        )
        visit.queries = take_doubles(scratch, self.leaf_size * self.width)
        visit.places = <Py_ssize_t*>take(scratch, self.leaf_size, sizeof(Py_ssize_t))
        visit.sums = take_doubles(scratch, self.leaf_size * self.leaf_size + SLACK)
        visit.pile.sums = take_doubles(scratch, self.pile_room)
        visit.pile.weights = take_doubles(scratch, self.pile_room)
        visit.pile.spare = take_doubles(scratch, 2 * self.pile_room)
        visit.pile.masks = <uint8_t*>take(scratch, self.pile_room, 1)
        return visit

    cdef void reserve(self, Scratch* scratch) noexcept nogil:
        self.lay_out(scratch)

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop, Scratch scratch) noexcept nogil:
        cdef Py_ssize_t place
        cdef Visit visit = self.lay_out(&scratch)
        visit.watch = watch_for(self)
        visit.totals = self.totals + start // self.grain * self.bins
        visit.pile.count, visit.pile.first_bin, visit.pile.last_bin = 0, self.bins, 0
        for place in range(start, stop):
            visit.leaf = leaf_at(&self.queries.tree, self.queries.points.dims, place)
            visit.weight = self.queries.subtrees[place].weight
            if visit.leaf.count:
                self.open(&visit, self.others.tree.root)
        self.empty_pile(&visit)

    cdef inline Py_ssize_t bin_of(self, double sum) noexcept nogil:
        """The first bin whose limit is not below the sum, or one past the last."""
        cdef Py_ssize_t half, first = 0, count = self.bins
        while count > 1:
            half = count >> 1
            first += half * (self.limits[first + half - 1] < sum)
            count -= half
        return first + (not sum <= self.limits[first])

    cdef void open(self, Visit* visit, Py_ssize_t branch) noexcept nogil:
        cdef double bounds[STRIP]
        cdef Py_ssize_t child, place, first_bin, last_bin, dims = self.others.points.dims
        cdef Py_ssize_t own_start = visit.leaf.start if self.is_own_tree else -1
        cdef const Branches* tree = &self.others.tree
        cdef Subtree under
        cdef Leaf other
        if should_stop(&visit.watch, STRIP * dims):
            return
        bound_children(&visit.gap_sums, &visit.leaf, tree, branch, bounds)
        for child in range(FANOUT):
            place = branch * FANOUT + child
            under = self.others.subtrees[place]
            # In one tree, a leaf leaves its pairs with earlier leaves to them.
            if under.stop <= max(under.start, own_start) or bounds[child] > visit.gap_sums.limit:
                continue
            first_bin, last_bin = self.bin_of(bounds[child]), self.bin_of(bounds[FANOUT + child])
            if first_bin == last_bin and under.start > own_start:
                visit.totals[first_bin] += visit.weight * under.weight
            elif tree.children[place] < 0:
                self.open(visit, ~span_start(tree.children[place]))
            else:
                other = leaf_at(tree, dims, place)
                self.pile_up(visit, &other, first_bin, min(last_bin, self.bins - 1))

    cdef inline Py_ssize_t load_near_queries(self, Visit* visit, const Leaf* other) noexcept nogil:
        cdef Points points = self.queries.points
        cdef Py_ssize_t i, axis, count = 0
        bound_points(&visit.gap_sums, other, &points, &visit.leaf, visit.sums)
        for i in range(visit.leaf.count):
            visit.places[count] = visit.leaf.start + i
            count += visit.sums[i] <= visit.gap_sums.limit
        for axis in range(points.dims):
            for i in range(count):
                visit.queries[i * self.width + axis] = value(&points, visit.places[i], axis)
        return count

    cdef inline void pile_up(
        self, Visit* visit, const Leaf* other, Py_ssize_t first_bin, Py_ssize_t last_bin
    ) noexcept nogil:
        cdef Pile* pile = &visit.pile
        cdef double limit = visit.gap_sums.limit
        cdef Py_ssize_t i, part, at, held, skipped = 0, count = other.count
        cdef Block block = Block(
            visit.queries, self.load_near_queries(visit, other), other.start, count, limit, True
        )
        cdef bint is_own_leaf = self.is_own_tree and other.start == visit.leaf.start
        cdef const double* weights = self.others.weights + other.start
        cdef const double* sums
        cdef lanes weight
        if should_stop(&visit.watch, block.query_count * count * self.width):
            return
        kernels_of(&self.compiled.metric).block(
            NULL, &self.compiled.metric, &self.others.points, &block, visit.sums
        )
        for i in range(block.query_count):
            sums = visit.sums + i * round_up(count, STRIP)
            weight = splat(self.queries.weights[visit.places[i]])
            if is_own_leaf:
                skipped = visit.places[i] + 1 - other.start
            held = pile.count
            for part in range(vectors_in(count - skipped)):
                at = skipped + part * LANES
                held = append(
                    pile.sums, pile.weights, held,
                    first_bits(count - at) & bits(at_most(load(sums + at), splat(limit))),
                    load(sums + at), load(weights + at) * weight,
                )
            pile.count = held
            pile.first_bin = min(pile.first_bin, first_bin)
            pile.last_bin = max(pile.last_bin, last_bin)
            if held >= PILE_SIZE:
                self.empty_pile(visit)

    cdef inline void empty_pile(self, Visit* visit) noexcept nogil:
        self.share_out(visit, 0, visit.pile.count, visit.pile.first_bin, visit.pile.last_bin)
        visit.pile.count, visit.pile.first_bin, visit.pile.last_bin = 0, self.bins, 0

    cdef void share_out(
        self, Visit* visit, Py_ssize_t start, Py_ssize_t count, Py_ssize_t first_bin,
        Py_ssize_t last_bin,
    ) noexcept nogil:
        """Add part of the pile to a range of bins, by halving the range."""
        cdef Pile pile = visit.pile
        cdef double* sums = pile.sums + start
        cdef Py_ssize_t i, front = 0, middle = (first_bin + last_bin) >> 1
        cdef lanes edge
        if count <= MOST_LANES:
            for i in range(count):
                visit.totals[self.bin_of(sums[i])] += pile.weights[start + i]
            return
        if first_bin == last_bin:
            visit.totals[first_bin] += add_up(pile.weights + start, count)
            return
        edge = splat(self.limits[middle])
        for i in range(<size_t>count // LANES + 1):
            pile.masks[i] = bits(at_most(load(sums + i * LANES), edge))
            front += count_bits(pile.masks[i] & first_bits(count - i * LANES))
        partition(
            sums, pile.weights + start, True, count, pile.masks, pile.spare,
            pile.spare + self.pile_room,
        )
        self.share_out(visit, start, front, first_bin, middle)
        self.share_out(visit, start + front, count - front, middle + 1, last_bin)
