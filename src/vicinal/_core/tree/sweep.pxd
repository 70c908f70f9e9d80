"""Taking a batch down a hierarchy of boxes level by level, which is fast under tight limits."""

from libc.stdint cimport int32_t, uint64_t

from vicinal._core.base.arrays cimport Points
from vicinal._core.base.lanes cimport LANES, SLACK, bits, either, less, load, splat
from vicinal._core.base.scratch cimport Scratch, take
from vicinal._core.search.batch cimport Batch, Frontier, kernels_of, scan
from vicinal._core.search.boxes cimport FANOUT, Branches, box_values
from vicinal._core.search.descent cimport ALL_CHILDREN, descend_from
from vicinal._core.search.extent cimport Extent, bound_balls
from vicinal._core.search.spans cimport make_span, span, span_slot, span_start

cdef enum:
    # Spans that a query may have waiting, on average over its batch. A query that needs more has a
    # loose limit, and gains from lowering it on the way.
    SPAN_BUDGET = 24
    MOST_SHARED = 2


cdef struct Sweep:
    span* opening     # the branches of the level in hand
    Frontier frontier
    int32_t* loads    # how many spans each query has waiting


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
    Batch* batch, const Points* points, const Branches* tree, Frontier* frontier, int32_t* loads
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
    frontier.branch_count = keep_cheap(frontier.branches, frontier.branch_count, loads)
    frontier.leaf_count = keep_cheap(frontier.leaves, frontier.leaf_count, loads)
    for i in range(batch.count):
        costly |= <uint64_t>(loads[i] > SPAN_BUDGET) << i
    descend_from(batch, points, tree, costly, tree.root, ALL_CHILDREN)


cdef inline Py_ssize_t keep_cheap(
    span* spans, Py_ssize_t count, const int32_t* loads
) noexcept nogil:
    cdef Py_ssize_t i, kept = 0
    for i in range(count):
        spans[kept] = spans[i]
        kept += loads[span_slot(spans[i])] <= SPAN_BUDGET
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
    cdef Py_ssize_t i, slot, count = 0
    for i in range(shared_branches(batch, tree, shared)):
        for slot in range(batch.count):
            opening[count + slot] = shared[i] + slot
        count += batch.count
    while count:
        frontier.branch_count = 0
        kernels_of(batch.metric).expand(NULL, batch, tree, opening, count, &frontier)
        if frontier.branch_count + frontier.leaf_count > SPAN_BUDGET * batch.count:
            descend_costly(batch, points, tree, &frontier, lists.loads)
        count = frontier.branch_count
        opening, frontier.branches = frontier.branches, opening
    scan(batch, points, frontier.leaves, frontier.leaf_count)
