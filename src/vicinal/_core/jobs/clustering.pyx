"""Density clusters without listing pairs, in three passes that take each leaf through the tree.

1. `FindCores` counts a point's neighbours only until they are enough, and adds a box that is wholly
   within reach at once. It then links the cores of the leaf into groups.
2. `LinkCores` joins the groups of different leaves, and skips a box whose cores are all in the
   leaf's own cluster already. So a larger radius makes no more work.
3. `LabelPoints` gives each point the lowest root among the cores that reach it.

`Clusters` holds what the passes share. A place counts through the children of all the branches.
"""

import numpy

from libc.math cimport INFINITY
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t

from vicinal._core.base.arrays cimport Points, doubles, int32s, int64s, uint8s, value, view_stored
from vicinal._core.base.job cimport Job, Watch, should_stop, watch_for
from vicinal._core.base.lanes cimport (
    LANES,
    MOST_LANES,
    SLACK,
    at_most,
    bits,
    count_bits,
    equal,
    first_bits,
    from_mask,
    lanes,
    less,
    load,
    lowest_bit,
    round_up,
    splat,
    store,
    total,
    vectors_in,
    where,
)
from vicinal._core.base.scratch cimport Scratch, take, take_doubles
from vicinal._core.jobs.forest cimport RELAXED, find_root, read_shared, unite, write_shared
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
from vicinal._core.pairs.subtrees cimport Subtree, weigh_subtrees
from vicinal._core.search.batch cimport Block, kernels_of
from vicinal._core.search.boxes cimport FANOUT, Branches, view_branches
from vicinal._core.search.spans cimport STRIP, span_start

cdef enum:
    # The member of a place is a core whose cluster holds all the cores there, or one of these.
    NO_CORES = -1
    UNKNOWN = -2


cdef class Clusters:
    cdef tuple owners
    cdef CompiledMetric compiled
    cdef Points points
    cdef Branches tree
    cdef Py_ssize_t places, leaf_room
    cdef double limit
    cdef int32_t* parents   # by id
    cdef double* groups     # by position: the lowest id of a core's group; inf for other points
    cdef int32_t* members   # by place
    cdef Subtree* subtrees  # by place
    cdef const double* weights

    def __init__(
        self, points, ids, boxes, children, CompiledMetric compiled, double limit, weights
    ):
        """The ids are 0 to n - 1. Any weights are in the order of the store, with slack."""
        parents = numpy.arange(len(points), dtype=numpy.int32)
        groups = numpy.zeros(len(points) + SLACK)
        members = numpy.full(children.size, UNKNOWN, numpy.int32)
        subtrees = numpy.empty(children.size * sizeof(Subtree), numpy.uint8)
        self.owners = points, ids, boxes, children, weights, parents, groups, members, subtrees
        view_stored(&self.points, points, ids)
        self.tree = view_branches(boxes, children, self.points.dims)
        self.compiled, self.limit, self.places = compiled, limit, children.size
        self.leaf_room = round_up(largest_leaf(&self.tree), STRIP)
        self.weights = doubles(weights, self.points.count + SLACK)
        self.parents, self.groups = int32s(parents, 0), doubles(groups, 0)
        self.members, self.subtrees = int32s(members, 0), <Subtree*>uint8s(subtrees, 0)
        with nogil:
            weigh_subtrees(&self.tree, self.weights, self.subtrees)


cdef inline int32_t root_at(Clusters clusters, Py_ssize_t place) noexcept nogil:
    """The root of all the cores at a place, or NO_CORES or UNKNOWN."""
    cdef int32_t member = read_shared(clusters.members + place, RELAXED)
    return member if member < 0 else find_root(clusters.parents, member)


cdef struct Visit:
    # One leaf on its way through the tree. Its points are numbered from 0.
    Py_ssize_t place
    Leaf leaf
    Leaf bounds         # the leaf, with a box that holds at least its active points
    Py_ssize_t bounded  # how many points were active when that box was made
    Py_ssize_t* active  # the points whose answers are still open
    Py_ssize_t active_count
    Py_ssize_t* near    # those of them that are near the leaf in hand
    double* values      # a number for each point, whose meaning depends on the pass
    double* queries     # the points as rows
    double* sums
    double* box
    GapSums gap_sums
    Watch watch


cdef class LeafPass(Job):
    """A subclass activates points in `visit_leaf`, walks, and decides in `opens` and `meet`."""

    cdef Clusters clusters
    cdef Py_ssize_t width

    def __init__(self, Clusters clusters not None):
        self.clusters, self.total, self.grain = clusters, clusters.places, 4 * FANOUT
        self.width = round_up(clusters.points.dims, MOST_LANES)

    cdef void visit_leaf(self, Visit* visit) noexcept nogil:
        pass

    cdef bint opens(self, Visit* visit, Py_ssize_t place, double greatest) noexcept nogil:
        """Whether to look inside a box that is within reach. No sum to it exceeds `greatest`."""
        return True

    cdef void meet(self, Visit* visit, Py_ssize_t place, const Leaf* other) noexcept nogil:
        pass

    cdef void leave(self, Py_ssize_t place) noexcept nogil:
        """Called for a branch once its leaves have been handed out, and after each walk in it."""

    cdef inline Visit lay_out(self, Scratch* scratch) noexcept nogil:
        cdef Visit visit
        cdef Py_ssize_t room = self.clusters.leaf_room
        visit.gap_sums = lay_out_gap_sums(
            scratch, &self.clusters.compiled.metric, self.clusters.limit, room
        )
        visit.active = <Py_ssize_t*>take(scratch, room + 1, sizeof(Py_ssize_t))
        visit.near = <Py_ssize_t*>take(scratch, room + 1, sizeof(Py_ssize_t))
        visit.values, visit.sums = take_doubles(scratch, room), take_doubles(scratch, room)
        visit.queries = take_doubles(scratch, room * self.width)
        visit.box = take_doubles(scratch, 2 * self.width * FANOUT)
        return visit

    cdef void reserve(self, Scratch* scratch) noexcept nogil:
        self.lay_out(scratch)

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop, Scratch scratch) noexcept nogil:
        cdef Py_ssize_t place
        cdef Visit visit = self.lay_out(&scratch)
        visit.watch = watch_for(self)
        for place in range(start, stop):
            visit.place, visit.active_count = place, 0
            visit.leaf = leaf_at(&self.clusters.tree, self.clusters.points.dims, place)
            visit.bounds, visit.bounded = visit.leaf, visit.leaf.count
            if self.clusters.tree.children[place] < 0:
                self.leave(place)
            elif visit.leaf.count:
                self.visit_leaf(&visit)
            else:
                write_shared(self.clusters.members + place, NO_CORES, RELAXED)

    cdef inline void load_leaf(self, Visit* visit) noexcept nogil:
        cdef Points points = self.clusters.points
        cdef Py_ssize_t i, axis
        for axis in range(points.dims):
            for i in range(visit.leaf.count):
                visit.queries[i * self.width + axis] = value(&points, visit.leaf.start + i, axis)

    cdef inline void shrink_box(self, Visit* visit) noexcept nogil:
        cdef Py_ssize_t i, axis, dims = self.clusters.points.dims
        cdef double x, lower, upper
        for axis in range(dims):
            lower, upper = INFINITY, -INFINITY
            for i in range(visit.active_count):
                x = visit.queries[visit.active[i] * self.width + axis]
                lower, upper = min(lower, x), max(upper, x)
            visit.box[axis * FANOUT], visit.box[(dims + axis) * FANOUT] = lower, upper
        visit.bounds.box, visit.bounded = visit.box, visit.active_count

    cdef void walk(self, Visit* visit, Py_ssize_t branch) noexcept nogil:
        """Go through the children that are within reach, nearest first, while a point is active."""
        cdef double bounds[STRIP]
        cdef const Branches* tree = &self.clusters.tree
        cdef Py_ssize_t child, nearest, place, dims = self.clusters.points.dims
        cdef unsigned rest, wanted = 0
        cdef Leaf other
        if not visit.active_count or should_stop(&visit.watch, self.clusters.leaf_room * dims):
            return
        if 2 * visit.active_count <= visit.bounded:
            self.shrink_box(visit)
        bound_children(&visit.gap_sums, &visit.bounds, tree, branch, bounds)
        for child in range(FANOUT):
            wanted |= ((bounds[child] <= visit.gap_sums.limit) & (
                tree.children[branch * FANOUT + child] != 0
            )) << child
        while wanted and visit.active_count:
            nearest, rest = lowest_bit(wanted), wanted & (wanted - 1)
            while rest:
                child, rest = lowest_bit(rest), rest & (rest - 1)
                nearest = child if bounds[child] < bounds[nearest] else nearest
            wanted ^= 1 << nearest
            place = branch * FANOUT + nearest
            if not self.opens(visit, place, bounds[FANOUT + nearest]):
                continue
            if tree.children[place] < 0:
                self.walk(visit, ~span_start(tree.children[place]))
                self.leave(place)
            else:
                other = leaf_at(tree, dims, place)
                self.meet(visit, place, &other)
                visit.watch.effort += visit.active_count * other.count * dims

    cdef inline Py_ssize_t find_near(self, Visit* visit, const Leaf* other) noexcept nogil:
        cdef Py_ssize_t i, count = 0
        bound_points(&visit.gap_sums, other, &self.clusters.points, &visit.leaf, visit.sums)
        for i in range(visit.active_count):
            visit.near[count] = visit.active[i]
            count += visit.sums[visit.active[i]] <= visit.gap_sums.limit
        return count

    cdef inline void measure(
        self, Visit* visit, Py_ssize_t point, const Leaf* other
    ) noexcept nogil:
        cdef Block block = Block(
            visit.queries + point * self.width, 1, other.start, other.count, visit.gap_sums.limit,
            True,
        )
        kernels_of(visit.gap_sums.metric).block(
            NULL, visit.gap_sums.metric, &self.clusters.points, &block, visit.sums
        )


cdef inline unsigned hits_in(const Visit* visit, const Leaf* other, Py_ssize_t at) noexcept nogil:
    """Which lanes, from point `at` of the leaf last measured, are within the limit."""
    return first_bits(other.count - at) & bits(
        at_most(load(visit.sums + at), splat(visit.gap_sums.limit))
    )


cdef inline unsigned cores_in(lanes groups) noexcept nogil:
    return bits(less(groups, splat(INFINITY)))


cdef inline void keep_positive(Visit* visit) noexcept nogil:
    """Leave active only the points whose values are above 0."""
    cdef Py_ssize_t i, point, kept = 0
    for i in range(visit.active_count):
        point = visit.active[kept] = visit.active[i]
        kept += visit.values[point] > 0
    visit.active_count = kept


cdef class FindCores(LeafPass):
    """A point's value is the weight that it still lacks."""

    cdef double needed

    def __init__(self, Clusters clusters, double needed):
        """Sums of weights up to `needed` must be exact, so that their order does not matter."""
        super().__init__(clusters)
        self.needed = needed

    cdef void visit_leaf(self, Visit* visit) noexcept nogil:
        cdef Py_ssize_t i
        cdef bint all_are_cores = self.needed <= 1 and self.clusters.weights == NULL
        self.load_leaf(visit)
        for i in range(visit.leaf.count):
            visit.active[i], visit.values[i] = i, 0 if all_are_cores else self.needed
        visit.active_count = 0 if all_are_cores else visit.leaf.count
        self.walk(visit, self.clusters.tree.root)
        self.group_cores(visit)

    cdef bint opens(self, Visit* visit, Py_ssize_t place, double greatest) noexcept nogil:
        cdef Py_ssize_t i
        if greatest > visit.gap_sums.limit:
            return True
        for i in range(visit.active_count):
            visit.values[visit.active[i]] -= self.clusters.subtrees[place].weight
        keep_positive(visit)
        return False

    cdef void meet(self, Visit* visit, Py_ssize_t place, const Leaf* other) noexcept nogil:
        cdef Py_ssize_t i, part, count
        cdef const double* weights = self.clusters.weights
        cdef lanes found
        for i in range(self.find_near(visit, other)):
            self.measure(visit, visit.near[i], other)
            if weights == NULL:
                count = 0
                for part in range(vectors_in(other.count)):
                    count += count_bits(hits_in(visit, other, part * LANES))
                visit.values[visit.near[i]] -= count
            else:
                found = splat(0)
                for part in range(vectors_in(other.count)):
                    found = found + where(
                        from_mask(hits_in(visit, other, part * LANES)),
                        load(weights + other.start + part * LANES), splat(0),
                    )
                visit.values[visit.near[i]] -= total(found)
        keep_positive(visit)

    cdef inline void group_cores(self, Visit* visit) noexcept nogil:
        """Search breadth first from each core that is in no group yet. Those have the value 0."""
        cdef const Leaf* leaf = &visit.leaf
        cdef double* groups = self.clusters.groups + leaf.start
        cdef const double* ids = self.clusters.points.ids + leaf.start
        cdef Py_ssize_t* queue = visit.near
        cdef Py_ssize_t i, first, done, queued, left = 0
        cdef int32_t member = NO_CORES
        cdef double least_id
        for i in range(leaf.count):
            groups[i], visit.values[i] = INFINITY, max(visit.values[i], 0)
            left += visit.values[i] == 0
        for first in range(leaf.count):
            if visit.values[first]:
                continue
            queue[0], visit.values[first], done, queued = first, 1, 0, 1
            while done < queued < left:
                self.measure(visit, queue[done], leaf)
                done, queued = done + 1, enqueue_hits(visit, queue, queued)
            left -= queued
            least_id = ids[first]
            for i in range(queued):
                least_id = min(least_id, ids[queue[i]])
            for i in range(queued):
                groups[queue[i]] = least_id
            member = <int32_t>least_id if member == NO_CORES else UNKNOWN
        self.clusters.members[visit.place] = member


cdef inline Py_ssize_t enqueue_hits(
    Visit* visit, Py_ssize_t* queue, Py_ssize_t queued
) noexcept nogil:
    cdef Py_ssize_t part, at
    cdef unsigned fresh
    cdef lanes values
    for part in range(vectors_in(visit.leaf.count)):
        at = part * LANES
        values = load(visit.values + at)
        fresh = hits_in(visit, &visit.leaf, at) & bits(equal(values, splat(0)))
        store(visit.values + at, where(from_mask(fresh), splat(1), values))
        while fresh:
            queue[queued] = at + lowest_bit(fresh)
            queued, fresh = queued + 1, fresh & (fresh - 1)
    return queued


cdef class LinkCores(LeafPass):
    """Each leaf looks only at those before it, which are mostly linked among themselves by then."""

    cdef void visit_leaf(self, Visit* visit) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(visit.leaf.count):
            visit.active[visit.active_count] = i
            visit.active_count += self.clusters.groups[visit.leaf.start + i] < INFINITY
        if visit.active_count:
            self.load_leaf(visit)
            self.walk(visit, self.clusters.tree.root)

    cdef bint opens(self, Visit* visit, Py_ssize_t place, double greatest) noexcept nogil:
        if self.clusters.subtrees[place].start >= visit.leaf.start:
            return False
        cdef int32_t root = root_at(self.clusters, place)
        return root == UNKNOWN or (root != NO_CORES and root != root_at(self.clusters, visit.place))

    cdef void meet(self, Visit* visit, Py_ssize_t place, const Leaf* other) noexcept nogil:
        cdef const double* groups = self.clusters.groups
        cdef int32_t* parents = self.clusters.parents
        cdef int32_t group, other_root = root_at(self.clusters, place)
        cdef Py_ssize_t i, part, at
        cdef unsigned hits
        cdef double joined
        for i in range(self.find_near(visit, other)):
            group = find_root(parents, <int32_t>groups[visit.leaf.start + visit.near[i]])
            if group == other_root:
                continue
            self.measure(visit, visit.near[i], other)
            joined = INFINITY
            for part in range(vectors_in(other.count)):
                at = other.start + part * LANES
                hits = hits_in(visit, other, part * LANES) & cores_in(load(groups + at))
                while True:
                    hits &= ~bits(equal(load(groups + at), splat(joined)))
                    if not hits:
                        break
                    joined = groups[at + lowest_bit(hits)]
                    unite(parents, group, <int32_t>joined)
            if joined < INFINITY and other_root >= 0:
                other_root = root_at(self.clusters, place)
                if other_root == root_at(self.clusters, visit.place):
                    return
        self.review_leaf(visit.place, &visit.leaf)
        self.review_leaf(place, other)

    cdef inline void review_leaf(self, Py_ssize_t place, const Leaf* leaf) noexcept nogil:
        """Give a leaf a member if its groups have come to be joined through other leaves."""
        cdef Py_ssize_t i
        cdef int32_t member = NO_CORES
        cdef double group, last = INFINITY
        if read_shared(self.clusters.members + place, RELAXED) != UNKNOWN:
            return
        for i in range(leaf.count):
            group = self.clusters.groups[leaf.start + i]
            if group != last and group < INFINITY:
                last = group
                member = shared_root(member, find_root(self.clusters.parents, <int32_t>group))
                if member == UNKNOWN:
                    return
        write_shared(self.clusters.members + place, member, RELAXED)

    cdef void leave(self, Py_ssize_t place) noexcept nogil:
        cdef Py_ssize_t child, first = ~span_start(self.clusters.tree.children[place]) * FANOUT
        cdef int32_t member = NO_CORES
        if read_shared(self.clusters.members + place, RELAXED) != UNKNOWN:
            return
        for child in range(FANOUT):
            member = shared_root(member, root_at(self.clusters, first + child))
            if member == UNKNOWN:
                return
        write_shared(self.clusters.members + place, member, RELAXED)


cdef inline int32_t shared_root(int32_t a, int32_t b) noexcept nogil:
    return b if a == NO_CORES else a if b == NO_CORES or b == a else UNKNOWN


cdef class LabelPoints(LeafPass):
    """A point's value is the lowest root that has reached it."""

    cdef tuple owners
    cdef int32_t* roots
    cdef uint8_t* is_core

    def __init__(self, Clusters clusters, roots, is_core):
        """Both arrays are by id. A point that no core reaches gets the root -1."""
        super().__init__(clusters)
        self.owners = roots, is_core
        self.roots = int32s(roots, clusters.points.count)
        self.is_core = uint8s(is_core, clusters.points.count)

    cdef void visit_leaf(self, Visit* visit) noexcept nogil:
        cdef const double* groups = self.clusters.groups + visit.leaf.start
        cdef Py_ssize_t i, id
        for i in range(visit.leaf.count):
            if groups[i] < INFINITY:
                visit.values[i] = find_root(self.clusters.parents, <int32_t>groups[i])
            else:
                visit.values[i], visit.active[visit.active_count] = INT32_MAX, i
                visit.active_count += 1
        if visit.active_count:
            self.load_leaf(visit)
            self.walk(visit, self.clusters.tree.root)
        for i in range(visit.leaf.count):
            id = <Py_ssize_t>self.clusters.points.ids[visit.leaf.start + i]
            self.roots[id] = <int32_t>visit.values[i] if visit.values[i] < INT32_MAX else -1
            self.is_core[id] = groups[i] < INFINITY

    cdef bint opens(self, Visit* visit, Py_ssize_t place, double greatest) noexcept nogil:
        cdef Py_ssize_t i
        cdef int32_t root = root_at(self.clusters, place)
        for i in range(0 if root == NO_CORES else visit.active_count):
            if root < visit.values[visit.active[i]]:
                return True
        return False

    cdef void meet(self, Visit* visit, Py_ssize_t place, const Leaf* other) noexcept nogil:
        cdef const double* groups = self.clusters.groups + other.start
        cdef int32_t root, other_root = root_at(self.clusters, place)
        cdef Py_ssize_t i, part, at, point
        cdef unsigned hits
        cdef double group
        for i in range(self.find_near(visit, other)):
            point = visit.near[i]
            if visit.values[point] <= other_root:
                continue
            self.measure(visit, point, other)
            for part in range(vectors_in(other.count)):
                at = part * LANES
                hits = hits_in(visit, other, at) & cores_in(load(groups + at))
                while hits:
                    group = groups[at + lowest_bit(hits)]
                    hits &= ~bits(equal(load(groups + at), splat(group)))
                    root = find_root(self.clusters.parents, <int32_t>group)
                    visit.values[point] = min(visit.values[point], root)


def unite_pairs(parents, firsts, seconds):
    """Join sets, for a search that lists its pairs. `parents` starts as 0 to n - 1."""
    cdef Py_ssize_t i, count = len(firsts)
    cdef int32_t* forest = int32s(parents, 0)
    cdef const int64_t* a = int64s(firsts, count)
    cdef const int64_t* b = int64s(seconds, count)
    with nogil:
        for i in range(count):
            unite(forest, a[i], b[i])


def point_to_roots(parents):
    cdef Py_ssize_t id, count = len(parents)
    cdef int32_t* forest = int32s(parents, count)
    for id in range(count):
        forest[id] = forest[forest[id]]
