"""Taking a packet of neighbouring queries through a hierarchy of boxes together.

A packet goes depth first, so its thresholds fall as it goes and need no good start. Its queries
share the branches on distances, on which a search of one query spends most of its time. Boxes are
estimated with one query in each lane, and leaves go to shortlist.pxd.
"""

from libc.math cimport INFINITY

from vicinal._core.base.arrays cimport Points
from vicinal._core.base.lanes cimport (
    LANES,
    absolute,
    at_most,
    bits,
    floats,
    floats_of,
    inlined,
    lanes,
    larger_floats,
    less,
    load,
    lowest,
    lowest_bit,
    maximum,
    minimum,
    population,
    sign_bits,
    smaller_floats,
    splat,
    splat_float,
    store_single,
)
from vicinal._core.metric.compiled cimport BRANCH_OPENED, POINT_SCANNED
from vicinal._core.metric.terms cimport Kind, combine, dims_of, term
from vicinal._core.search.batch cimport MOST_PACKED_AXES, Batch, query_of, spend
from vicinal._core.search.boxes cimport FANOUT, Branches, box_values
from vicinal._core.search.descent cimport ALL_CHILDREN, count_fetching, descend_from
from vicinal._core.search.estimates cimport (
    PARTS,
    Estimator,
    Queries,
    Values,
    add_term,
    clamped,
    follow_limits,
    largest_narrowed,
    moved,
    start_estimating,
    widest_box_threshold,
    within,
)
from vicinal._core.search.shortlist cimport (
    Shortlist,
    empty_shortlist,
    estimate_leaf,
    rank_entries,
    start_shortlist,
)
from vicinal._core.search.spans cimport span, span_count, span_start

cdef enum:
    BRANCH_VECTORS = FANOUT // LANES
    # Ranking is repaid once the shortlist has this many new entries.
    RANKED_TOGETHER = 12
    # Reaching a leaf takes as long as scanning this many points, and a branch as opening this many.
    LEAF_WORK = 64
    BRANCH_WORK = 6


cdef struct Packet:
    Estimator estimator
    Shortlist shortlist
    Batch* batch
    const Branches* tree
    Py_ssize_t fetched_bytes
    Queries started  # those that have a threshold from points near them
    # The boxes that were narrowed last: their lower and upper ends in turn.
    float ends[2 * MOST_PACKED_AXES][FANOUT]


cdef struct Visit:
    # Of one branch. A set of its children has a bit for each.
    Values bounds[FANOUT]
    Values least_bounds
    lanes shared_bounds[BRANCH_VECTORS]  # from the box that holds all the queries
    Queries waiting[FANOUT]              # those that have not been through each child
    Queries descended                    # those that have been through the blurred children
    Py_ssize_t branch
    const span* spans
    unsigned children
    unsigned blurred  # the children too small for float32 to resolve, and leaves out of its range


cdef inline void narrow_boxes(Kind* kind, Packet* packet, Visit* visit) noexcept nogil:
    cdef const Estimator* estimator = &packet.estimator
    cdef Py_ssize_t i, at, axis, dims = dims_of(kind, estimator.metric)
    cdef const double* boxes = packet.tree.boxes + visit.branch * box_values(dims)
    cdef lanes lower, upper, widths, offsets, sums, gaps
    cdef unsigned used = 0, resolved = 0, held = 0
    for i in range(BRANCH_VECTORS):
        at, widths, offsets, sums = i * LANES, splat(0), splat(0), splat(0)
        for axis in range(dims):
            lower = load(boxes + (1 + axis) * FANOUT + at)
            upper = load(boxes + (1 + dims + axis) * FANOUT + at)
            lower = clamped(moved(kind, estimator, lower, axis))
            upper = clamped(moved(kind, estimator, upper, axis))
            store_single(packet.ends[2 * axis] + at, lower)
            store_single(packet.ends[2 * axis + 1] + at, upper)
            widths, offsets = widths + (upper - lower), offsets + absolute(lower)
            gaps = maximum(lower - splat(estimator.upper[axis]), splat(0))
            gaps = maximum(splat(estimator.lower[axis]) - upper, gaps)
            sums = combine(kind, estimator.metric, sums, term(kind, estimator.metric, gaps))
        visit.shared_bounds[i] = sums
        used |= bits(less(load(boxes + at), splat(INFINITY))) << at
        resolved |= bits(less(offsets * splat(2.0 ** -17) + splat(2.0 ** -40), widths)) << at
        # A clamped box still bounds from below, so only a leaf must be in range.
        held |= bits(less(widths + offsets, splat(largest_narrowed()))) << at
        held |= sign_bits(load(visit.spans + at)) << at
    visit.children, visit.blurred = used, used & ~(resolved & held)


cdef inline unsigned children_within(const Visit* visit, double bound) noexcept nogil:
    cdef Py_ssize_t i
    cdef unsigned children = 0
    for i in range(BRANCH_VECTORS):
        children |= bits(at_most(visit.shared_bounds[i], splat(bound))) << i * LANES
    return children & visit.children


cdef inline unsigned nearest_to_all(const Visit* visit) noexcept nogil:
    cdef Py_ssize_t i
    cdef lanes least = visit.shared_bounds[0]
    for i in range(1, BRANCH_VECTORS):
        least = minimum(least, visit.shared_bounds[i])
    return children_within(visit, lowest(least))


cdef inline void estimate_boxes(Kind* kind, const Packet* packet, Visit* visit) noexcept nogil:
    cdef const Estimator* estimator = &packet.estimator
    cdef Py_ssize_t child, i, axis
    cdef floats sums[PARTS]
    cdef floats least[PARTS]
    cdef floats lower, upper, queries, gaps
    cdef unsigned children = visit.children
    for i in range(PARTS):
        least[i] = splat_float(INFINITY)
    while children:
        child = lowest_bit(children)
        children &= children - 1
        for i in range(PARTS):
            sums[i] = splat_float(0)
        for axis in range(dims_of(kind, estimator.metric)):
            lower = splat_float(packet.ends[2 * axis][child])
            upper = splat_float(packet.ends[2 * axis + 1][child])
            for i in range(PARTS):
                queries = estimator.axes[axis].parts[i]
                gaps = queries - smaller_floats(larger_floats(queries, lower), upper)
                sums[i] = add_term(kind, estimator, sums[i], gaps)
        for i in range(PARTS):
            visit.bounds[child].parts[i] = sums[i]
            least[i] = smaller_floats(least[i], sums[i])
    for i in range(PARTS):
        visit.least_bounds.parts[i] = least[i]


cdef inline void visit_exactly(
    Kind* kind, Packet* packet, const Visit* visit, unsigned children, Queries queries
) noexcept nogil:
    """Unlike estimates, exact sums let ids prune among points at equal distances."""
    if queries:
        descend_from(
            packet.batch, packet.shortlist.points, packet.tree, queries, visit.branch, children
        )
        follow_limits(kind, &packet.estimator, packet.batch)


cdef inline void visit_child(
    Kind* kind, Packet* packet, Visit* visit, Py_ssize_t child, Queries queries
) noexcept nogil:
    cdef Py_ssize_t start = span_start(visit.spans[child]), count = span_count(visit.spans[child])
    cdef Queries flooded = queries & packet.shortlist.flooded
    if visit.blurred >> child & 1:
        visit_exactly(kind, packet, visit, visit.blurred, queries & ~visit.descended)
        visit.descended |= queries
        return
    visit_exactly(kind, packet, visit, 1 << child, flooded)
    queries ^= flooded
    if queries and start < 0:
        visit_branch(kind, packet, ~start, queries)
    elif queries:
        estimate_leaf(kind, &packet.shortlist, &packet.estimator, start, start + count, queries)
        count_fetching(packet.batch, packet.shortlist.points, count, &packet.fetched_bytes)
        spend(packet.batch, POINT_SCANNED, LEAF_WORK + count * (4 + population(queries)) // 3)


cdef inline inlined visit_own_nearest(
    Kind* kind, Packet* packet, Visit* visit, Queries queries
) noexcept nogil:
    """A query that has not started would want every child, so it takes its nearest first."""
    cdef Queries going, fresh = queries & ~packet.started
    cdef unsigned children = visit.children
    cdef Py_ssize_t child
    while fresh:
        child = lowest_bit(children)
        children &= children - 1
        going = fresh & within(visit.bounds + child, &visit.least_bounds)
        if going:
            fresh &= ~going
            going |= queries & packet.started
            visit.waiting[child] &= ~going
            going &= within(visit.bounds + child, &packet.estimator.box_thresholds)
        if going:
            visit_child(kind, packet, visit, child, going)
    if queries & ~packet.started:
        rank_entries(kind, &packet.shortlist, &packet.estimator)
        packet.started |= queries


cdef inline Py_ssize_t next_child(const Visit* visit, unsigned children) noexcept nogil:
    """A query that wants one of these children chooses its nearest."""
    cdef Py_ssize_t child, nearest = lowest_bit(children), slot = lowest_bit(visit.waiting[nearest])
    cdef float bound, least = INFINITY
    while children:
        child = lowest_bit(children)
        children &= children - 1
        bound = floats_of(visit.bounds + child)[slot]
        nearest = child if bound < least else nearest
        least = min(bound, least)
    return nearest


cdef inline inlined visit_the_rest(Kind* kind, Packet* packet, Visit* visit) noexcept nogil:
    cdef const Values* thresholds = &packet.estimator.box_thresholds
    cdef unsigned wanted = 0, children = visit.children
    cdef Py_ssize_t child
    cdef Queries going
    while children:
        child = lowest_bit(children)
        children &= children - 1
        visit.waiting[child] &= within(visit.bounds + child, thresholds)
        wanted |= (visit.waiting[child] != 0) << child
    while wanted:
        child = next_child(visit, wanted)
        wanted ^= 1 << child
        if packet.shortlist.count - packet.shortlist.ranked >= RANKED_TOGETHER:
            rank_entries(kind, &packet.shortlist, &packet.estimator)
        going = visit.waiting[child] & within(visit.bounds + child, thresholds)
        if going:
            visit_child(kind, packet, visit, child, going)


cdef inline void visit_branch(
    Kind* kind, Packet* packet, Py_ssize_t branch, Queries queries
) noexcept nogil:
    """Take each of these queries, once, through each child that could hold a candidate for it."""
    cdef Visit visit
    cdef Py_ssize_t child
    cdef unsigned nearest, children
    if spend(packet.batch, BRANCH_OPENED, BRANCH_WORK):
        return
    visit.branch, visit.spans, visit.descended = branch, packet.tree.children + branch * FANOUT, 0
    narrow_boxes(kind, packet, &visit)
    # High in the tree, one child is mostly the nearest to all, and then the only one wanted.
    nearest = nearest_to_all(&visit) if queries & ~packet.started else 0
    if population(nearest) == 1 and visit.spans[lowest_bit(nearest)] < 0:
        visit_child(kind, packet, &visit, lowest_bit(nearest), queries)
    else:
        nearest = 0
    children = children_within(&visit, widest_box_threshold(&packet.estimator)) & ~nearest
    if not children:
        return
    if nearest:
        narrow_boxes(kind, packet, &visit)
    visit.children = children
    estimate_boxes(kind, packet, &visit)
    for child in range(FANOUT):
        visit.waiting[child] = queries
    visit_own_nearest(kind, packet, &visit, queries)
    visit_the_rest(kind, packet, &visit)


cdef inline void search_packet(
    Kind* kind, Batch* batch, const Points* points, const Branches* tree, Queries queries
) noexcept nogil:
    cdef Packet packet
    if start_estimating(kind, &packet.estimator, batch, query_of(batch, lowest_bit(queries))):
        packet.batch, packet.tree, packet.started, packet.fetched_bytes = batch, tree, 0, 0
        start_shortlist(&packet.shortlist, batch, points)
        visit_branch(kind, &packet, tree.root, queries)
        empty_shortlist(kind, &packet.shortlist, &packet.estimator)
    else:
        descend_from(batch, points, tree, queries, tree.root, ALL_CHILDREN)
