"""The inner loops, compiled once for each kind of metric.

They take whole lists of spans, for many queries: no step waits for the one before it, and nothing
branches on a distance. Each works in two loops, one that compares and stores masks and one that
acts on them. Integer work that waits for a comparison clogs the scheduler, and runs half as fast.
"""

from libc.float cimport DBL_EPSILON, DBL_MAX
from libc.math cimport INFINITY
from libc.stdint cimport uint8_t, uint32_t

from vicinal._core.base.arrays cimport FLOAT32, Points
from vicinal._core.base.lanes cimport (
    LANES,
    at_most,
    bits,
    compress,
    coordinate,
    count_bits,
    equal,
    first_bits,
    inlined,
    lanes,
    less,
    load,
    population,
    round_up,
    sign_bits,
    splat,
    store,
    where,
    with_bits,
)
from vicinal._core.metric.compiled cimport (
    BRANCH_OPENED,
    CHEBYSHEV,
    DIFFERING_BITS,
    EUCLIDEAN,
    MANHATTAN,
    NEGATED_PRODUCT,
    POINT_SCANNED,
    CompiledMetric,
    Metric,
)
from vicinal._core.metric.sums cimport (
    Box,
    Columns,
    column_sums,
    differing_bits,
    exact_sum,
    made_exact,
    negated_product,
    row_sum,
)
from vicinal._core.metric.terms cimport (
    FARTHEST_CORNER,
    NEAREST_CORNER,
    POINT,
    Chebyshev,
    Euclidean,
    Euclidean2,
    Euclidean3,
    General,
    Kind,
    Manhattan,
    Shape,
    Weighted,
    dims_of,
    has_rough_terms,
    root_margin,
    sum_above,
    width_of,
)
from vicinal._core.pairs.periodic cimport block_sums_in_box, is_simulation_box
from vicinal._core.search.batch cimport (
    Batch,
    Block,
    Bound,
    Expand,
    Frontier,
    Kernels,
    Pack,
    Row,
    Sample,
    Scan,
    Sums,
    spend,
)
from vicinal._core.search.boxes cimport FANOUT, Branches, box_values
from vicinal._core.search.collector cimport (
    Collector,
    add_count,
    append,
    may_hold,
    only_counts,
    tighten,
)
from vicinal._core.search.packets cimport search_packet
from vicinal._core.search.spans cimport STRIP, make_span, span, span_count, span_slot, span_start

cdef enum:
    STRIP_VECTORS = STRIP // LANES
    BRANCH_VECTORS = FANOUT // LANES
    # Strips or branches that pass through each loop together.
    CHUNK = 64
    # Rough bounds that differ by less than this many times their error prune little.
    BLURRED_SLACKS = 4


cdef inline inlined measure_strips(
    Kind* kind, const coordinate* data, const Batch* batch, const Points* points,
    const span* strips, Py_ssize_t count, double* sums, uint8_t* within,
) noexcept nogil:
    cdef Metric metric = batch.metric[0]
    cdef Columns columns = Columns(STRIP_VECTORS, points.axis_step, POINT, 0)
    cdef const double* queries = batch.queries
    cdef const Collector* collectors = batch.collectors
    cdef lanes found[STRIP_VECTORS]
    cdef Py_ssize_t i, part, slot, at, width = width_of(kind, &metric)
    cdef const double* ids = points.ids if collectors.rules.skips_own else NULL
    cdef double limit
    cdef const double* query
    cdef lanes own_id
    cdef unsigned wanted
    for i in range(count):
        slot = span_slot(strips[i])
        limit = collectors[slot].limit
        at = span_start(strips[i])
        query = queries + slot * width
        column_sums(kind, &metric, query, &columns, data + at, limit, found)
        for part in range(STRIP_VECTORS):
            found[part] = made_exact(
                kind, &metric, query, data + at + part * LANES, columns.axis_step, limit,
                found[part],
            )
            store(sums + i * STRIP + part * LANES, found[part])
            wanted = bits(at_most(found[part], splat(limit)))
            if ids != NULL:
                own_id = splat(collectors[slot].own_id)
                wanted &= ~bits(equal(load(ids + at + part * LANES), own_id))
            within[i * STRIP_VECTORS + part] = wanted


cdef inline void collect_strips(
    Collector* collectors, const double* ids, const span* strips, Py_ssize_t count,
    const double* sums, const uint8_t* within,
) noexcept nogil:
    cdef uint32_t wanted[CHUNK]  # strip << STRIP | its mask
    cdef Py_ssize_t i, strip, part, held, wanted_count = 0
    cdef unsigned keep
    cdef Collector* collector
    cdef const double* strip_ids
    cdef double* held_sums
    cdef double* held_ids
    for strip in range(count):
        keep = 0
        for part in range(STRIP_VECTORS):
            keep |= within[strip * STRIP_VECTORS + part] << part * LANES
        keep &= (1U << min(span_count(strips[strip]), <Py_ssize_t>STRIP)) - 1
        wanted[wanted_count] = strip << STRIP | keep
        wanted_count += keep != 0
    if only_counts(collectors):
        for i in range(wanted_count):
            collector = collectors + span_slot(strips[wanted[i] >> STRIP])
            add_count(collector, population(wanted[i] & ((1 << STRIP) - 1)))
        return
    for i in range(wanted_count):
        keep = wanted[i]
        strip = keep >> STRIP
        collector = collectors + span_slot(strips[strip])
        strip_ids = ids + span_start(strips[strip])
        held_sums, held_ids, held = collector.sums, collector.ids, collector.count
        for part in range(STRIP_VECTORS):
            held = append(
                held_sums, held_ids, held, keep >> part * LANES & first_bits(LANES),
                load(sums + strip * STRIP + part * LANES), load(strip_ids + part * LANES),
            )
        collector.count = held
        if held >= collector.capacity:
            tighten(collector)


cdef void scan_strips(
    Kind* kind, Batch* batch, const Points* points, const span* strips, Py_ssize_t count
) noexcept nogil:
    cdef lanes chunk[CHUNK * STRIP_VECTORS]
    cdef double* sums = <double*><void*>chunk
    cdef uint8_t within[CHUNK * STRIP_VECTORS]
    if spend(batch, POINT_SCANNED, count * STRIP):
        return
    if points.format == FLOAT32:
        measure_strips(kind, <float*>points.data, batch, points, strips, count, sums, within)
    else:
        measure_strips(kind, <double*>points.data, batch, points, strips, count, sums, within)
    collect_strips(batch.collectors, points.ids, strips, count, sums, within)


cdef void scan_spans(
    Kind* kind, Batch* batch, const Points* points, const span* spans, Py_ssize_t total
) noexcept nogil:
    cdef span strips[CHUNK]
    cdef span item, onward = make_span(STRIP, 0, 0) - make_span(0, STRIP, 0)
    cdef Py_ssize_t i, left, count = 0
    for i in range(total):
        item = spans[i]
        # Two strips a turn, so that a leaf or a row of cells seldom takes a second.
        while True:
            left = span_count(item)
            strips[count] = item
            strips[count + 1] = item + onward
            count += 1 + (left > STRIP)
            if count >= CHUNK - 1:
                scan_strips(kind, batch, points, strips, count)
                count = 0
            if left <= 2 * STRIP:
                break
            item += 2 * onward
    scan_strips(kind, batch, points, strips, count)


cdef inline inlined measure_nearby(
    Kind* kind, const coordinate* data, const Batch* batch, Py_ssize_t axis_step, Py_ssize_t count
) noexcept nogil:
    cdef Metric metric = batch.metric[0]
    cdef Columns columns = Columns(STRIP_VECTORS, axis_step, POINT, 0)
    cdef lanes found[STRIP_VECTORS]
    cdef const double* query
    cdef const coordinate* first
    cdef double* sums
    cdef Py_ssize_t slot, strip, part
    for slot in range(batch.count):
        if batch.collectors[slot].count:
            continue
        query = batch.queries + slot * width_of(kind, &metric)
        first = data + batch.nearby[slot]
        sums = batch.collectors[slot].sums
        for strip in range(<size_t>count // STRIP):
            column_sums(kind, &metric, query, &columns, first + strip * STRIP, INFINITY, found)
            for part in range(STRIP_VECTORS):
                store(sums + strip * STRIP + part * LANES, sum_above(kind, &metric, found[part]))


cdef void sample_nearby(
    Kind* kind, Batch* batch, const Points* points, Py_ssize_t count
) noexcept nogil:
    """In each empty collector, bound from above the sums to `count` points from `batch.nearby`."""
    if points.format == FLOAT32:
        measure_nearby(kind, <float*>points.data, batch, points.axis_step, count)
    else:
        measure_nearby(kind, <double*>points.data, batch, points.axis_step, count)


cdef inline inlined measure_block(
    Kind* kind, const coordinate* data, Py_ssize_t axis_step, const Metric* given, Block block,
    double* sums,
) noexcept nogil:
    cdef Metric metric = given[0]
    cdef Columns columns = Columns(STRIP_VECTORS, axis_step, POINT, 0)
    cdef lanes found[STRIP_VECTORS]
    cdef const double* query
    cdef const coordinate* points
    cdef Py_ssize_t i, strip, part
    for i in range(block.query_count):
        query = block.queries + i * width_of(kind, &metric)
        for strip in range(<size_t>round_up(block.count, STRIP) // STRIP):
            points = data + block.start + strip * STRIP
            column_sums(kind, &metric, query, &columns, points, block.limit, found)
            for part in range(STRIP_VECTORS):
                if block.exact:
                    found[part] = made_exact(
                        kind, &metric, query, points + part * LANES, axis_step, block.limit,
                        found[part],
                    )
                store(sums, found[part])
                sums += LANES


cdef void block_sums(
    Kind* kind, const Metric* metric, const Points* points, const Block* block, double* sums
) noexcept nogil:
    if points.format == FLOAT32:
        measure_block(kind, <float*>points.data, points.axis_step, metric, block[0], sums)
    else:
        measure_block(kind, <double*>points.data, points.axis_step, metric, block[0], sums)


cdef double pair_sum(
    Kind* kind, const Metric* metric, const double* query, const Points* points, Py_ssize_t row,
    double limit,
) noexcept nogil:
    if points.format == FLOAT32:
        return row_sum(kind, metric, query, <const float*>points.data + row * metric.dims, limit)
    return row_sum(kind, metric, query, <const double*>points.data + row * metric.dims, limit)


cdef inline inlined box_sums(
    Kind* kind, const Metric* metric, const double* query, const double* boxes, Shape shape,
    lanes* sums,
) noexcept nogil:
    cdef Columns columns = Columns(BRANCH_VECTORS, FANOUT, shape, dims_of(kind, metric) * FANOUT)
    cdef Py_ssize_t part
    column_sums(kind, metric, query, &columns, boxes + FANOUT, INFINITY, sums)
    if Kind is General or Kind is Weighted:
        for part in range(BRANCH_VECTORS):
            if shape == FARTHEST_CORNER:
                sums[part] = sum_above(kind, metric, sums[part])
            # A weight or a period can turn the infinite gap to an unused child into NaN.
            sums[part] = where(
                less(load(boxes + part * LANES), splat(INFINITY)), sums[part], splat(INFINITY)
            )


cdef inline inlined store_bounds(
    Kind* kind, const Metric* metric, const double* query, const double* boxes, Shape shape,
    double* bounds,
) noexcept nogil:
    cdef lanes sums[BRANCH_VECTORS]
    cdef Py_ssize_t part
    box_sums(kind, metric, query, boxes, shape, sums)
    for part in range(BRANCH_VECTORS):
        store(bounds + part * LANES, sums[part])


cdef void sharpen(
    const Metric* metric, const double* query, const double* boxes, double* bounds
) noexcept nogil:
    """Use `pow` on a branch so small for its distance that rough bounds cannot tell it apart."""
    cdef Py_ssize_t child, axis, to_upper = metric.dims * FANOUT
    cdef double least = INFINITY, most = 0, margin
    cdef const double* lower
    for child in range(FANOUT):
        least = min(least, bounds[child])
        most = max(most, bounds[child] if bounds[child] < INFINITY else 0)
    if not most - least < least * BLURRED_SLACKS * (metric.slack - 1):
        return
    for child in range(FANOUT):
        if bounds[child] < INFINITY:
            # pow may fall by a rounding as a gap grows. Equal points need no margin, and so tie.
            lower, margin = boxes + FANOUT + child, 0
            for axis in range(metric.dims):
                if lower[axis * FANOUT] != lower[axis * FANOUT + to_upper]:
                    margin = 4 * metric.dims * DBL_EPSILON + root_margin()
            bounds[child] = exact_sum(metric, query, Box(lower, False, FANOUT, to_upper))
            bounds[child] = min(bounds[child], DBL_MAX) * (1 - margin)


cdef void bound_below(
    Kind* kind, const Metric* metric, const double* query, const double* boxes, double* bounds
) noexcept nogil:
    store_bounds(kind, metric, query, boxes, NEAREST_CORNER, bounds)
    if has_rough_terms(kind, metric):
        sharpen(metric, query, boxes, bounds)


cdef void bound_above(
    Kind* kind, const Metric* metric, const double* query, const double* boxes, double* bounds
) noexcept nogil:
    store_bounds(kind, metric, query, boxes, FARTHEST_CORNER, bounds)


cdef inline inlined test_children(
    Kind* kind, const Batch* batch, const double* all_boxes, const span* spans, Py_ssize_t count,
    uint8_t* wanted,
) noexcept nogil:
    cdef Metric metric = batch.metric[0]
    cdef const double* queries = batch.queries
    cdef const Collector* collectors = batch.collectors
    cdef const double* boxes
    cdef lanes sums[BRANCH_VECTORS]
    cdef Py_ssize_t i, part, slot, width = width_of(kind, &metric)
    for i in range(count):
        slot = span_slot(spans[i])
        boxes = all_boxes + ~span_start(spans[i]) * box_values(dims_of(kind, &metric))
        box_sums(kind, &metric, queries + slot * width, boxes, NEAREST_CORNER, sums)
        for part in range(BRANCH_VECTORS):
            wanted[i * BRANCH_VECTORS + part] = bits(
                may_hold(collectors + slot, sums[part], load(boxes + part * LANES))
            )


cdef void expand_branches(
    Kind* kind, Batch* batch, const Branches* branches, const span* spans, Py_ssize_t total,
    Frontier* frontier,
) noexcept nogil:
    """Append to the frontier each child that could hold a candidate under its query's limit."""
    cdef uint8_t wanted[CHUNK * BRANCH_VECTORS]
    cdef span* next_branch = frontier.branches + frontier.branch_count
    cdef span* next_leaf = frontier.leaves + frontier.leaf_count
    cdef const span* all_children = branches.children
    cdef Py_ssize_t i, part, count
    cdef lanes children
    cdef unsigned keep, are_branches
    spend(batch, BRANCH_OPENED, total)
    while total:
        count = min(total, <Py_ssize_t>CHUNK)
        test_children(kind, batch, branches.boxes, spans, count, wanted)
        for i in range(count):
            for part in range(BRANCH_VECTORS):
                children = load(all_children + ~span_start(spans[i]) * FANOUT + part * LANES)
                are_branches = sign_bits(children)
                children = with_bits(children, span_slot(spans[i]))
                keep = wanted[i * BRANCH_VECTORS + part]
                store(next_branch, compress(keep & are_branches, children))
                store(next_leaf, compress(keep & ~are_branches, children))
                next_branch += count_bits(keep & are_branches)
                next_leaf += count_bits(keep & ~are_branches)
        spans += count
        total -= count
    frontier.branch_count = next_branch - frontier.branches
    frontier.leaf_count = next_leaf - frontier.leaves


cdef inline double unbounded_sum(
    const Metric* metric, const double* query, const coordinate* row
) noexcept nogil:
    if metric.norm == NEGATED_PRODUCT:
        return negated_product(query, row, metric.dims)
    return differing_bits(query, row, metric.dims)


cdef double unbounded_pair_sum(
    void* kind, const Metric* metric, const double* query, const Points* points, Py_ssize_t row,
    double limit,
) noexcept nogil:
    if points.format == FLOAT32:
        return unbounded_sum(metric, query, <const float*>points.data + row * metric.dims)
    return unbounded_sum(metric, query, <const double*>points.data + row * metric.dims)


cdef Kernels kernels_for(Kind* kind) noexcept:
    return Kernels(
        <Scan>scan_spans[Kind], <Sums>block_sums[Kind], <Sample>sample_nearby[Kind],
        <Row>pair_sum[Kind], <Bound>bound_below[Kind], <Bound>bound_above[Kind],
        <Expand>expand_branches[Kind], <Pack>search_packet[Kind],
    )


cdef Kernels euclidean2_kernels = kernels_for(<Euclidean2*>NULL)
cdef Kernels euclidean3_kernels = kernels_for(<Euclidean3*>NULL)
cdef Kernels euclidean_kernels = kernels_for(<Euclidean*>NULL)
cdef Kernels weighted_kernels = kernels_for(<Weighted*>NULL)
cdef Kernels manhattan_kernels = kernels_for(<Manhattan*>NULL)
cdef Kernels chebyshev_kernels = kernels_for(<Chebyshev*>NULL)
cdef Kernels weighted_gap_kernels = kernels_for(<General*>NULL)
# The other metrics have no estimates.
cdef Kernels general_kernels = weighted_gap_kernels
general_kernels.packet = NULL
cdef Kernels box_kernels = general_kernels
box_kernels.block = block_sums_in_box
# Metrics that no box bounds can only measure rows.
cdef Kernels row_kernels
row_kernels.row = unbounded_pair_sum


def specialise(CompiledMetric compiled):
    """Give a metric the fastest kernels that serve it."""
    cdef Metric* metric = &compiled.metric
    cdef bint plain = metric.weights == NULL and metric.periods == NULL
    if metric.norm in (NEGATED_PRODUCT, DIFFERING_BITS):
        metric.kernels = &row_kernels
    elif plain and metric.norm == EUCLIDEAN and metric.dims == 2:
        metric.kernels = &euclidean2_kernels
    elif plain and metric.norm == EUCLIDEAN and metric.dims == 3:
        metric.kernels = &euclidean3_kernels
    elif plain and metric.norm == EUCLIDEAN:
        metric.kernels = &euclidean_kernels
    elif metric.periods == NULL and metric.norm == EUCLIDEAN:
        metric.kernels = &weighted_kernels
    elif plain and metric.norm == MANHATTAN:
        metric.kernels = &manhattan_kernels
    elif plain and metric.norm == CHEBYSHEV:
        metric.kernels = &chebyshev_kernels
    elif metric.periods == NULL and metric.norm in (MANHATTAN, CHEBYSHEV):
        metric.kernels = &weighted_gap_kernels
    elif is_simulation_box(metric):
        metric.kernels = &box_kernels
    else:
        metric.kernels = &general_kernels
