"""Searching a hierarchy of boxes depth first, for one query at a time."""

from libc.math cimport INFINITY
from libc.stdint cimport uint64_t

from vicinal._core.base.arrays cimport Points, item_bytes
from vicinal._core.base.lanes cimport (
    LANES,
    bits,
    compress,
    count_bits,
    equal,
    first_bits,
    from_mask,
    lanes,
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
from vicinal._core.metric.compiled cimport BRANCH_OPENED, BYTE_FETCHED
from vicinal._core.search.batch cimport Batch, kernels_of, query_of, scan, spend
from vicinal._core.search.boxes cimport FANOUT, Branches, box_values, sizes_at
from vicinal._core.search.collector cimport (
    Collector,
    add_count,
    limit_of,
    may_hold,
    only_counts,
    refresh_limit,
)
from vicinal._core.search.spans cimport span, span_count, span_start

cdef enum:
    ALL_CHILDREN = (1 << FANOUT) - 1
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
    Py_ssize_t fetched_bytes


cdef inline void count_fetching(
    Batch* batch, const Points* points, Py_ssize_t count, Py_ssize_t* fetched_bytes
) noexcept nogil:
    """Charge for reading so many points, if the cache is unlikely to hold them."""
    cdef Py_ssize_t point_bytes = points.dims * item_bytes(points)
    fetched_bytes[0] += count * point_bytes
    if fetched_bytes[0] > OWN_CACHE_BYTES and points.count * point_bytes > SHARED_CACHE_BYTES:
        # Bytes in many columns come half as fast as those in a row.
        spend(batch, BYTE_FETCHED, 2 * count * point_bytes)


cdef inline void scan_waiting(Descent* descent) noexcept nogil:
    cdef const Points* points = descent.points
    cdef Py_ssize_t i, count = 0
    for i in range(descent.waiting_count):
        count += span_count(descent.waiting[i])
    count_fetching(descent.batch, points, count, &descent.fetched_bytes)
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


cdef inline void open_branch(
    Descent* descent, Py_ssize_t branch, unsigned unvisited
) noexcept nogil:
    cdef Batch* batch = descent.batch
    cdef Collector* collector = batch.collectors + descent.slot
    cdef const double* boxes = descent.tree.boxes + branch * box_values(descent.points.dims)
    cdef const double* sizes = boxes + sizes_at(descent.points.dims)
    cdef const span* children = descent.tree.children + branch * FANOUT
    cdef double bounds[FANOUT]
    cdef Py_ssize_t part, child
    cdef unsigned leaves
    cdef lanes items
    cdef const double* query = query_of(batch, descent.slot)
    if spend(batch, BRANCH_OPENED, 1):
        return
    if only_counts(collector):
        kernels_of(batch.metric).bound_above(NULL, batch.metric, query, boxes, bounds)
        for child in range(FANOUT):
            if unvisited >> child & 1 and bounds[child] <= limit_of(collector):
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
            open_branch(descent, ~span_start(children[child]), ALL_CHILDREN)
        else:
            descent.waiting[0] = children[child] + descent.slot
            descent.waiting_count = 1
            scan_waiting(descent)


cdef inline void descend_from(
    Batch* batch, const Points* points, const Branches* tree, uint64_t queries, Py_ssize_t branch,
    unsigned children,
) noexcept nogil:
    """Search some children of a branch, nearest first, for each query whose bit is set."""
    cdef Descent descent
    descent.batch, descent.points, descent.tree = batch, points, tree
    while queries:
        descent.slot = lowest_bit(queries)
        queries &= queries - 1
        descent.waiting_count = descent.scanned_count = descent.fetched_bytes = 0
        open_branch(&descent, branch, children)
        if descent.waiting_count:
            scan_waiting(&descent)
