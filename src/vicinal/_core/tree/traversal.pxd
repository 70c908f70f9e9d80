"""The ways through a hierarchy of boxes. A box is opened only if it overlaps the query's ball.

A sweep is the fastest under tight limits. Depth first, limits fall on the way: for a packet of
neighbouring queries at a time (search/packets.pxd), or else for one.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint64_t

from vicinal._core.base.arrays cimport Points, item_bytes
from vicinal._core.base.lanes cimport (
    LANES,
    SLACK,
    bits,
    compress,
    count_bits,
    either,
    equal,
    first_bits,
    from_mask,
    lanes,
    less,
    load,
    lowest,
    lowest_bit,
    minimum,
    sign_bits,
    splat,
    store,
    where,
    with_bits,
)
from vicinal._core.base.scratch cimport Scratch, take
from vicinal._core.metric.compiled cimport BRANCH_OPENED, BYTE_FETCHED, MOST_LANE_AXES
from vicinal._core.metric.terms cimport General, has_rough_terms
from vicinal._core.search.batch cimport (
    MOST_PACKED_NEIGHBOURS,
    Batch,
    Frontier,
    kernels_of,
    query_of,
    scan,
    spend,
)
from vicinal._core.search.boxes cimport FANOUT, Branches, box_values, sizes_at
from vicinal._core.search.collector cimport (
    Collector,
    add_count,
    limit_of,
    may_hold,
    only_counts,
    points_needed,
    refresh_limit,
)
from vicinal._core.search.extent cimport Extent, bound_balls
from vicinal._core.search.spans cimport make_span, span, span_count, span_slot, span_start

cdef enum:
    # Enough independent queries to hide latency, and few enough that their candidates stay in L1.
    BATCH_SIZE = 32
    # Spans that a query may have waiting in a sweep, on average over its batch. A query that needs
    # more has a loose limit, and gains from lowering it on the way.
    SPAN_BUDGET = 24
    # Packets go depth first much faster, so they take over sooner.
    SPAN_BUDGET_BESIDE_PACKETS = 8
    FEWEST_PACKED = 4
    # One query in this many shows whether a batch is dense.
    PROBE_STEP = 4
    FEW_NEIGHBOURS = 5
    MOST_SHARED = 2
    ORDERED_LEAVES = 3
    MOST_WAITING = 12
    # A query that reads more than the first of these leaves nothing in the cache for the next. In a
    # tree larger than the second, it then waits for memory longer than it computes.
    OWN_CACHE_BYTES = 1 << 19
    SHARED_CACHE_BYTES = 1 << 23


cdef struct Descent:
    Batch* batch
    const Points* points
    const Branches* tree
    Py_ssize_t slot
    # Leaves wait here, since a long scan is far faster a point than several short ones.
    span waiting[MOST_WAITING + FANOUT]
    Py_ssize_t waiting_count
    Py_ssize_t scanned_count
    Py_ssize_t scanned_bytes


cdef struct Sweep:
    span* opening     # the branches of the level in hand
    Frontier frontier
    int32_t* loads    # how many spans each query has waiting


cdef inline void scan_waiting(Descent* descent) noexcept nogil:
    cdef const Points* points = descent.points
    cdef Py_ssize_t i, size = 0, point_bytes = points.dims * item_bytes(points)
    for i in range(descent.waiting_count):
        size += span_count(descent.waiting[i]) * point_bytes
    descent.scanned_bytes += size
    if descent.scanned_bytes > OWN_CACHE_BYTES and points.count * point_bytes > SHARED_CACHE_BYTES:
        # Bytes in many columns come half as fast as those in a row.
        spend(descent.batch, BYTE_FETCHED, 2 * size)
    scan(descent.batch, points, descent.waiting, descent.waiting_count)
    refresh_limit(descent.batch.collectors + descent.slot)
    descent.scanned_count += descent.waiting_count
    descent.waiting_count = 0


cdef inline unsigned children_wanted(
    const Collector* collector, const double* bounds, const double* least_ids
) noexcept nogil:
    cdef Py_ssize_t part
    cdef unsigned wanted = 0
    for part in range(FANOUT // LANES):
        wanted |= bits(may_hold(
            collector, load(bounds + part * LANES), load(least_ids + part * LANES)
        )) << part * LANES
    return wanted


cdef inline Py_ssize_t nearest_of(const double* bounds, unsigned children) noexcept nogil:
    """The first of the nearest."""
    cdef Py_ssize_t part
    cdef lanes least = splat(INFINITY)
    cdef unsigned nearest = 0
    if children & (children - 1) == 0:
        return lowest_bit(children)
    for part in range(FANOUT // LANES):
        least = minimum(least, where(
            from_mask(children >> part * LANES), load(bounds + part * LANES), least
        ))
    least = splat(lowest(least))
    for part in range(FANOUT // LANES):
        nearest |= bits(equal(load(bounds + part * LANES), least)) << part * LANES
    return lowest_bit(nearest & children)


cdef inline void open_branch(Descent* descent, Py_ssize_t branch) noexcept nogil:
    cdef Batch* batch = descent.batch
    cdef Collector* collector = batch.collectors + descent.slot
    cdef const double* boxes = descent.tree.boxes + branch * box_values(descent.points.dims)
    cdef const double* sizes = boxes + sizes_at(descent.points.dims)
    cdef const span* children = descent.tree.children + branch * FANOUT
    cdef double bounds[FANOUT]
    cdef Py_ssize_t part, child
    cdef unsigned leaves, unvisited = (1 << FANOUT) - 1
    cdef lanes items
    cdef const double* query = query_of(batch, descent.slot)
    if spend(batch, BRANCH_OPENED, 1):
        return
    if only_counts(collector):
        kernels_of(batch.metric).bound_above(NULL, batch.metric, query, boxes, bounds)
        for child in range(FANOUT):
            if bounds[child] <= limit_of(collector):
                add_count(collector, <Py_ssize_t>sizes[child])
                unvisited ^= 1 << child
    kernels_of(batch.metric).bound_below(NULL, batch.metric, query, boxes, bounds)
    while True:
        unvisited &= children_wanted(collector, bounds, boxes)
        # Once a few leaves have set the limit, the order of the others matters little.
        if descent.scanned_count >= ORDERED_LEAVES:
            for part in range(FANOUT // LANES):
                items = with_bits(load(children + part * LANES), descent.slot)
                leaves = unvisited >> part * LANES & first_bits(LANES) & ~sign_bits(items)
                store(descent.waiting + descent.waiting_count, compress(leaves, items))
                descent.waiting_count += count_bits(leaves)
                unvisited ^= leaves << part * LANES
            if descent.waiting_count >= min(descent.scanned_count, <Py_ssize_t>MOST_WAITING):
                scan_waiting(descent)
        if not unvisited:
            return
        child = nearest_of(bounds, unvisited)
        unvisited ^= 1 << child
        if children[child] < 0:
            open_branch(descent, ~span_start(children[child]))
        else:
            descent.waiting[0] = children[child] + descent.slot
            descent.waiting_count = 1
            scan_waiting(descent)


cdef inline void descend(
    Batch* batch, const Points* points, const Branches* tree, Py_ssize_t slot
) noexcept nogil:
    """Search one query depth first, nearest child first, lowering its limit as it goes."""
    cdef Descent descent
    descent.batch, descent.points, descent.tree, descent.slot = batch, points, tree, slot
    descent.waiting_count = descent.scanned_count = descent.scanned_bytes = 0
    open_branch(&descent, tree.root)
    if descent.waiting_count:
        scan_waiting(&descent)


cdef inline bint suits_packets(const Batch* batch) noexcept nogil:
    return (
        batch.count >= (2 if batch.is_sorted else 4) * PROBE_STEP
        and 0 < points_needed(batch.collectors) <= MOST_PACKED_NEIGHBOURS
        and batch.metric.dims <= MOST_LANE_AXES
        and not has_rough_terms(<General*>NULL, batch.metric)
    )


cdef inline double density(const Batch* batch, const int32_t* cells) noexcept nogil:
    """How often a probe shares its cell with the one before; 1 is where packets begin to pay."""
    cdef Py_ssize_t i, shared = 0, count = batch.count // PROBE_STEP
    for i in range(1, count):
        shared += cells[i] == cells[i - 1]
    # With more neighbours, a packet spends longer on points that only one of its queries wants.
    return shared / (count * (0.25 if points_needed(batch.collectors) <= FEW_NEIGHBOURS else 0.6))


cdef inline void descend_all(
    Batch* batch, const Points* points, const Branches* tree, uint64_t queries, bint are_seeded
) noexcept nogil:
    """Search depth first the queries whose bits are set, in packets if they suit that."""
    cdef int32_t slots[BATCH_SIZE]
    cdef Py_ssize_t i, count = 0
    while queries:
        slots[count] = lowest_bit(queries)
        queries &= queries - 1
        count += 1
    if count >= FEWEST_PACKED and batch.is_sorted and suits_packets(batch):
        kernels_of(batch.metric).packets(NULL, batch, points, tree, slots, count, are_seeded)
    else:
        for i in range(count):
            descend(batch, points, tree, slots[i])


cdef inline Sweep lay_out_sweep(Scratch* scratch, Py_ssize_t queries) noexcept nogil:
    cdef Py_ssize_t length = queries * SPAN_BUDGET * (FANOUT + 1) + SLACK
    cdef Sweep lists
    lists.opening = <span*>take(scratch, length, sizeof(span))
    lists.frontier = Frontier(
        <span*>take(scratch, length, sizeof(span)), 0, <span*>take(scratch, length, sizeof(span)), 0
    )
    lists.loads = <int32_t*>take(scratch, queries, sizeof(int32_t))
    return lists


cdef inline void descend_costly(
    Batch* batch, const Points* points, const Branches* tree, Frontier* frontier, int32_t* loads,
    Py_ssize_t budget,
) noexcept nogil:
    """Take the queries that are over budget out of a sweep, and search them depth first."""
    cdef Py_ssize_t i
    cdef uint64_t costly = 0
    for i in range(batch.count):
        loads[i] = 0
    for i in range(frontier.branch_count):
        loads[span_slot(frontier.branches[i])] += 1
    for i in range(frontier.leaf_count):
        loads[span_slot(frontier.leaves[i])] += 1
    frontier.branch_count = keep_cheap(frontier.branches, frontier.branch_count, loads, budget)
    frontier.leaf_count = keep_cheap(frontier.leaves, frontier.leaf_count, loads, budget)
    for i in range(batch.count):
        costly |= <uint64_t>(loads[i] > budget) << i
    descend_all(batch, points, tree, costly, False)


cdef inline Py_ssize_t keep_cheap(
    span* spans, Py_ssize_t count, const int32_t* loads, Py_ssize_t budget
) noexcept nogil:
    cdef Py_ssize_t i, kept = 0
    for i in range(count):
        spans[kept] = spans[i]
        kept += loads[span_slot(spans[i])] <= budget
    return kept


cdef inline Py_ssize_t shared_branches(
    const Batch* batch, const Branches* tree, span* shared
) noexcept nogil:
    """List a few branches that hold all that any query reaches, as far down as that saves work."""
    cdef Extent balls
    cdef span deeper[MOST_SHARED * FANOUT]
    cdef const double* boxes
    cdef const double* lower
    cdef Py_ssize_t i, axis, part, branch, count = 1, deeper_count, dims = batch.metric.dims
    cdef unsigned missed
    shared[0] = make_span(~tree.root, 0, 0)
    if not bound_balls(batch, &balls):
        return 1
    while count:
        deeper_count = 0
        for i in range(count):
            branch = ~span_start(shared[i])
            boxes = tree.boxes + branch * box_values(dims)
            missed = 0
            for axis in range(dims):
                for part in range(FANOUT // LANES):
                    lower = boxes + (1 + axis) * FANOUT + part * LANES
                    missed |= bits(either(
                        less(splat(balls.upper[axis]), load(lower)),
                        less(load(lower + dims * FANOUT), splat(balls.lower[axis])),
                    )) << part * LANES
            for part in range(FANOUT):
                deeper[deeper_count] = tree.children[branch * FANOUT + part]
                deeper_count += ~missed >> part & 1
        # A level down spares each query one branch, and costs it one for each that is added.
        if deeper_count > min(count + 1, <Py_ssize_t>MOST_SHARED):
            return count
        for i in range(deeper_count):
            if deeper[i] >= 0:
                return count
        count = deeper_count
        for i in range(count):
            shared[i] = deeper[i]
    return 0


cdef inline void sweep(Batch* batch, const Points* points, const Branches* tree) noexcept nogil:
    """Search a batch level by level under fixed limits, which needs no branch on a distance."""
    cdef Scratch scratch = batch.scratch
    cdef Sweep lists = lay_out_sweep(&scratch, batch.count)
    cdef Frontier frontier = lists.frontier
    cdef span* opening = lists.opening
    cdef span shared[MOST_SHARED]
    cdef Py_ssize_t i, slot, count = 0, budget = SPAN_BUDGET, cheap = SPAN_BUDGET
    if batch.is_sorted and suits_packets(batch):
        # More than the costly ones go, to fill the packets.
        budget, cheap = SPAN_BUDGET_BESIDE_PACKETS, SPAN_BUDGET_BESIDE_PACKETS // 2
    for i in range(shared_branches(batch, tree, shared)):
        for slot in range(batch.count):
            opening[count + slot] = shared[i] + slot
        count += batch.count
    while count:
        frontier.branch_count = 0
        kernels_of(batch.metric).expand(NULL, batch, tree, opening, count, &frontier)
        if frontier.branch_count + frontier.leaf_count > budget * batch.count:
            descend_costly(batch, points, tree, &frontier, lists.loads, cheap)
        count = frontier.branch_count
        opening, frontier.branches = frontier.branches, opening
    scan(batch, points, frontier.leaves, frontier.leaf_count)
