"""The inner loops, compiled once for each kind of metric.

They take whole lists of spans, for many queries: no step waits for the one before it, and
nothing branches on a distance.
"""

from libc.math cimport INFINITY

from vicinal._core.arrays cimport Points
from vicinal._core.boxes cimport FANOUT, box_values
from vicinal._core.collector cimport append, tighten
from vicinal._core.lanes cimport (
    LANES,
    at_most,
    bits,
    compress,
    coordinate,
    count_bits,
    first_bits,
    lanes,
    less,
    load,
    sign_bits,
    splat,
    store,
    where,
    with_bits,
)
from vicinal._core.measure cimport Measure
from vicinal._core.metric cimport (
    Chebyshev,
    Euclidean,
    Euclidean2,
    Euclidean3,
    General,
    Kind,
    Manhattan,
    column_sums,
    dims_of,
    row_sum,
)
from vicinal._core.selection cimport comes_before
from vicinal._core.structure cimport (
    CHEBYSHEV,
    EUCLIDEAN,
    MANHATTAN,
    REAL_POWER,
    Batch,
    Bound,
    Branches,
    Collector,
    Expand,
    Frontier,
    Metric,
    Pair,
    Scan,
    span,
    span_count,
    span_slot,
    span_start,
)

cdef enum:
    # Vectors scanned between tests of the loop's end: enough that short spans take one turn.
    UNROLL = 2


cdef inline void scan_columns(
    Kind* kind, const coordinate* data, Batch* batch, const Points* points, const span* spans,
    Py_ssize_t total,
) noexcept nogil:
    cdef Metric metric = batch.metric[0]
    cdef Py_ssize_t i, part, at, stop, count, step = points.axis_step
    cdef const double* stored_ids = points.ids
    cdef const double* query
    cdef double nearby[3]
    cdef Collector* collector
    cdef double* sums
    cdef double* ids
    cdef lanes limit, found
    cdef unsigned keep
    for i in range(total):
        at = span_start(spans[i])
        stop = at + span_count(spans[i])
        query = batch.queries + span_slot(spans[i]) * batch.width
        if Kind is Euclidean2 or Kind is Euclidean3:
            # A copy that the stores below cannot alias stays in registers.
            for part in range(dims_of(kind, &metric)):
                nearby[part] = query[part]
            query = nearby
        collector = batch.collectors + span_slot(spans[i])
        sums = collector.sums
        ids = collector.ids
        count = collector.count
        limit = splat(collector.limit)
        while True:
            for part in range(UNROLL):
                found = column_sums(kind, &metric, query, data + at, data + at, step, False, limit)
                keep = bits(at_most(found, limit)) & first_bits(stop - at)
                count = append(sums, ids, count, keep, found, load(stored_ids + at))
                at += LANES
            if count >= collector.capacity:
                collector.count = count
                tighten(collector)
                count = collector.count
                limit = splat(collector.limit)
            if at >= stop:
                break
        collector.count = count


cdef void scan_spans(
    Kind* kind, Batch* batch, const Points* points, const span* spans, Py_ssize_t total
) noexcept nogil:
    """Offer the points of each span, stored axis by axis, to the collector of its query."""
    if points.single:
        scan_columns(kind, <const float*>points.data, batch, points, spans, total)
    else:
        scan_columns(kind, <const double*>points.data, batch, points, spans, total)


cdef double pair_sum(
    Kind* kind, const Metric* metric, const double* query, const Points* points, Py_ssize_t row,
    double limit,
) noexcept nogil:
    if points.single:
        return row_sum(kind, metric, query, <const float*>points.data + row * metric.dims, limit)
    return row_sum(kind, metric, query, <const double*>points.data + row * metric.dims, limit)


cdef inline lanes box_sums(
    Kind* kind, const Metric* metric, const double* query, const double* boxes
) noexcept nogil:
    cdef const double* lower = boxes + FANOUT
    cdef lanes sums = column_sums(
        kind, metric, query, lower, lower + dims_of(kind, metric) * FANOUT, FANOUT, True,
        splat(INFINITY),
    )
    if Kind is General:
        if metric.norm == REAL_POWER:
            # pow is within an ulp but need not be monotonic; each addition may then round apart.
            sums = sums * splat(1 - (metric.dims + 4) * 2.0 ** -51)
        # A weight or a period can turn the infinite gap to an unused child into NaN.
        sums = where(less(load(boxes), splat(INFINITY)), sums, splat(INFINITY))
    return sums


cdef void bound_children(
    Kind* kind, const Metric* metric, const double* query, const double* boxes, double* bounds
) noexcept nogil:
    cdef Py_ssize_t part
    for part in range(FANOUT // LANES):
        store(bounds + part * LANES, box_sums(kind, metric, query, boxes + part * LANES))


cdef void expand_branches(
    Kind* kind, Batch* batch, const Branches* branches, const span* spans, Py_ssize_t total,
    Frontier* frontier,
) noexcept nogil:
    """Append to the frontier each child that could hold a candidate under its query's limit."""
    cdef Metric metric = batch.metric[0]
    cdef Branches tree = branches[0]
    cdef span* next_branch = frontier.branches + frontier.branch_count
    cdef span* next_leaf = frontier.leaves + frontier.leaf_count
    cdef const double* boxes
    cdef const Collector* collector
    cdef Py_ssize_t i, part, slot, branch
    cdef lanes children
    cdef unsigned wanted, are_branches
    for i in range(total):
        slot = span_slot(spans[i])
        branch = ~span_start(spans[i])
        collector = batch.collectors + slot
        for part in range(FANOUT // LANES):
            boxes = tree.boxes + branch * box_values(dims_of(kind, &metric)) + part * LANES
            wanted = first_bits(LANES) ^ bits(comes_before(
                splat(collector.reach), splat(collector.limit_id),
                box_sums(kind, &metric, batch.queries + slot * batch.width, boxes), load(boxes),
            ))
            children = with_bits(load(tree.children + branch * FANOUT + part * LANES), slot)
            are_branches = sign_bits(children)
            store(next_branch, compress(wanted & are_branches, children))
            store(next_leaf, compress(wanted & ~are_branches, children))
            next_branch += count_bits(wanted & are_branches)
            next_leaf += count_bits(wanted & ~are_branches)
    frontier.branch_count = next_branch - frontier.branches
    frontier.leaf_count = next_leaf - frontier.leaves


cdef void bind(Kind* kind, Metric* metric) noexcept:
    metric.scan = <Scan>scan_spans[Kind]
    metric.pair = <Pair>pair_sum[Kind]
    metric.bound = <Bound>bound_children[Kind]
    metric.expand = <Expand>expand_branches[Kind]


def specialise(Measure measure):
    """Give a measure the fastest kernels that serve it."""
    cdef Metric* metric = &measure.metric
    cdef bint plain = metric.weights == NULL and metric.periods == NULL
    if plain and metric.norm == EUCLIDEAN and metric.dims == 2:
        bind(<Euclidean2*>NULL, metric)
    elif plain and metric.norm == EUCLIDEAN and metric.dims == 3:
        bind(<Euclidean3*>NULL, metric)
    elif plain and metric.norm == EUCLIDEAN:
        bind(<Euclidean*>NULL, metric)
    elif plain and metric.norm == MANHATTAN:
        bind(<Manhattan*>NULL, metric)
    elif plain and metric.norm == CHEBYSHEV:
        bind(<Chebyshev*>NULL, metric)
    else:
        bind(<General*>NULL, metric)
