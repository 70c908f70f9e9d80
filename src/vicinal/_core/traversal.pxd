"""Two ways through a hierarchy of boxes. A box is opened only if it overlaps the query's ball."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from vicinal._core.arrays cimport Points
from vicinal._core.boxes cimport FANOUT, box_values
from vicinal._core.collector cimport tighten_if_due
from vicinal._core.extent cimport Extent, find_reach
from vicinal._core.job cimport carve
from vicinal._core.lanes cimport (
    LANES,
    SLACK,
    at_most,
    bits,
    either,
    equal,
    lanes,
    less,
    load,
    lowest,
    lowest_bit,
    minimum,
    splat,
    store,
    where,
)
from vicinal._core.structure cimport (
    Batch,
    Branches,
    Collector,
    Frontier,
    make_span,
    scan,
    span,
    span_slot,
    span_start,
)

cdef enum:
    # Spans that a query may have waiting in a sweep, on average over its batch. A query that needs
    # more has a loose limit, and gains from lowering it on the way.
    SPAN_BUDGET = 24
    MOST_SHARED = 2


cdef inline void descend(
    Batch* batch, const Points* points, const Branches* tree, Py_ssize_t branch, Py_ssize_t slot
) noexcept nogil:
    """Search one query depth first, nearest child first, lowering its limit as it goes."""
    cdef Collector* collector = batch.collectors + slot
    cdef const double* boxes = tree.boxes + branch * box_values(points.dims)
    cdef double bounds[FANOUT]
    cdef Py_ssize_t part, child
    cdef unsigned nearest, unvisited = (1 << FANOUT) - 1
    cdef double least
    cdef lanes smallest
    cdef span item
    batch.metric.bound(NULL, batch.metric, batch.queries + slot * batch.width, boxes, bounds)
    while unvisited:
        smallest = load(bounds)
        for part in range(1, FANOUT // LANES):
            smallest = minimum(smallest, load(bounds + part * LANES))
        least = lowest(smallest)
        if least > collector.reach:
            return
        nearest = 0
        for part in range(FANOUT // LANES):
            nearest |= bits(at_most(load(bounds + part * LANES), splat(least))) << part * LANES
            store(bounds + part * LANES, where(
                equal(load(bounds + part * LANES), splat(least)),
                splat(INFINITY), load(bounds + part * LANES),
            ))
        nearest &= unvisited
        if nearest == 0:
            return
        unvisited ^= nearest
        while nearest and least <= collector.reach:
            child = lowest_bit(nearest)
            nearest &= nearest - 1
            # Ties go to the lowest id, so this skips all but the first few of many equal points.
            if least == collector.reach and boxes[child] > collector.limit_id:
                continue
            item = tree.children[branch * FANOUT + child] + slot
            if item < 0:
                descend(batch, points, tree, ~span_start(item), slot)
            else:
                scan(batch, points, &item, 1)
                tighten_if_due(collector)


cdef inline Py_ssize_t list_bytes(Py_ssize_t queries) noexcept nogil:
    return (queries * SPAN_BUDGET * (FANOUT + 1) + SLACK) * sizeof(span)


cdef inline Py_ssize_t sweep_bytes(Py_ssize_t queries) noexcept nogil:
    return 3 * list_bytes(queries) + 4 * queries + 4 * 64


cdef inline void descend_costly(
    Batch* batch, const Points* points, const Branches* tree, Frontier* frontier, int32_t* loads
) noexcept nogil:
    """Take the queries that are over budget out of a sweep, and search them depth first."""
    cdef Py_ssize_t i
    for i in range(batch.count):
        loads[i] = 0
    for i in range(frontier.branch_count):
        loads[span_slot(frontier.branches[i])] += 1
    for i in range(frontier.leaf_count):
        loads[span_slot(frontier.leaves[i])] += 1
    frontier.branch_count = keep_cheap(frontier.branches, frontier.branch_count, loads)
    frontier.leaf_count = keep_cheap(frontier.leaves, frontier.leaf_count, loads)
    for i in range(batch.count):
        if loads[i] > SPAN_BUDGET:
            descend(batch, points, tree, tree.root, i)


cdef inline Py_ssize_t keep_cheap(span* spans, Py_ssize_t count, const int32_t* loads) noexcept nogil:
    cdef Py_ssize_t i, kept = 0
    for i in range(count):
        spans[kept] = spans[i]
        kept += loads[span_slot(spans[i])] <= SPAN_BUDGET
    return kept


cdef inline Py_ssize_t shared_branches(
    const Batch* batch, const Branches* tree, span* shared
) noexcept nogil:
    """List a few branches that hold all that any query reaches, as far down as that saves work."""
    cdef Extent reach
    cdef span deeper[MOST_SHARED * FANOUT]
    cdef const double* lower
    cdef Py_ssize_t i, axis, part, branch, count = 1, deeper_count, dims = batch.metric.dims
    cdef unsigned missed
    shared[0] = make_span(~tree.root, 0, 0)
    if not find_reach(batch, &reach):
        return 1
    while count:
        deeper_count = 0
        for i in range(count):
            branch = ~span_start(shared[i])
            missed = 0
            for axis in range(dims):
                for part in range(FANOUT // LANES):
                    lower = tree.boxes + branch * box_values(dims) + (1 + axis) * FANOUT + part * LANES
                    missed |= bits(either(
                        less(splat(reach.upper[axis]), load(lower)),
                        less(load(lower + dims * FANOUT), splat(reach.lower[axis])),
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
    cdef char* scratch = batch.scratch
    cdef Frontier frontier
    cdef span* opening = <span*>carve(&scratch, list_bytes(batch.count))
    frontier.branches = <span*>carve(&scratch, list_bytes(batch.count))
    frontier.leaves = <span*>carve(&scratch, list_bytes(batch.count))
    cdef int32_t* loads = <int32_t*>scratch
    cdef span shared[MOST_SHARED]
    cdef Py_ssize_t i, slot, count = 0
    for i in range(shared_branches(batch, tree, shared)):
        for slot in range(batch.count):
            opening[count + slot] = shared[i] + slot
        count += batch.count
    frontier.leaf_count = 0
    while count:
        frontier.branch_count = 0
        batch.metric.expand(NULL, batch, tree, opening, count, &frontier)
        if frontier.branch_count + frontier.leaf_count > SPAN_BUDGET * batch.count:
            descend_costly(batch, points, tree, &frontier, loads)
        count = frontier.branch_count
        opening, frontier.branches = frontier.branches, opening
    scan(batch, points, frontier.leaves, frontier.leaf_count)
