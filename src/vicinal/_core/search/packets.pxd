"""Searching a hierarchy of boxes with one query in each vector lane.

A packet is a few vectors of neighbouring queries, each vector a part. It goes depth first, so its
limits fall as it goes and need no good start. Its queries share every branch on a distance, which
is what a search of one query spends most of its time on.

A part keeps its k best in sorted rows. A row holds one candidate for each of the part's queries.
"""

from libc.float cimport DBL_MAX
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint64_t

from vicinal._core.base.arrays cimport FLOAT32, Points
from vicinal._core.base.lanes cimport (
    LANES,
    at_most,
    bits,
    both,
    compress,
    count_bits,
    equal,
    first_bits,
    from_mask,
    greater_where,
    highest,
    inlined,
    keeping_bits,
    lanes,
    less,
    lesser_where,
    load,
    lowest,
    lowest_bit,
    maximum,
    minimum,
    read,
    splat,
    store,
    test,
    vectors_in,
    where,
    with_bits,
)
from vicinal._core.metric.compiled cimport (
    BRANCH_OPENED,
    MOST_LANE_AXES,
    POINT_SCANNED,
    STRANDS,
    Metric,
)
from vicinal._core.metric.sums cimport Columns, column_sums, extent_sums, lane_sums
from vicinal._core.metric.terms cimport NEAREST_CORNER, POINT, Kind, dims_of
from vicinal._core.search.batch cimport MOST_PACKED_NEIGHBOURS, Batch, query_of, spend
from vicinal._core.search.boxes cimport FANOUT, Branches, box_values
from vicinal._core.search.collector cimport (
    Collector,
    is_filtered,
    offer_best,
    passes,
    points_needed,
)
from vicinal._core.search.extent cimport Extent
from vicinal._core.search.selection cimport comes_before
from vicinal._core.search.spans cimport STRIP, span, span_count, span_start

cdef enum:
    PARTS = 4
    PACKET = PARTS * LANES
    # A leaf is scanned in runs of at most this many points, or of half as many with no limit.
    RUN = 128
    WORD = 64
    RUN_VECTORS = RUN // LANES
    VECTORS_PER_BRANCH = FANOUT // LANES
    VECTORS_PER_STRIP = STRIP // LANES
    # Rows are sorted and merged this many at a time, in registers.
    BLOCK = 4
    KEPT_ROWS = MOST_PACKED_NEIGHBOURS + BLOCK
    NEW_ROWS = RUN + BLOCK
    # Reaching a leaf takes as long as scanning this many points, and a branch as opening this many.
    LEAF_WORK = 64
    BRANCH_WORK = 8


cdef struct Row:
    lanes sums
    lanes ids


cdef struct Part:
    lanes axes[MOST_LANE_AXES]
    Row limits          # Only what comes before these is wanted.
    lanes box_limits
    lanes unfilled_ids  # of the first limits, which stand in `best` until points displace them
    Row best[KEPT_ROWS]


cdef struct Run:
    const double* data
    Py_ssize_t axis_step
    const double* ids
    Py_ssize_t count


cdef struct Packet:
    Part parts[PARTS]
    Row rows[NEW_ROWS]
    lanes sums[RUN]
    lanes copied[MOST_LANE_AXES + 1][RUN_VECTORS + 1]
    Batch* batch
    const int32_t* slots
    const Points* points
    const Branches* tree
    Py_ssize_t k
    Py_ssize_t work  # on the leaf in hand, in points scanned
    double shrink
    unsigned started  # the queries that have a limit from points near them


cdef inline double* lanes_of(const lanes* vector) noexcept nogil:
    return <double*><void*>vector


cdef inline unsigned part_of(unsigned queries, Py_ssize_t part) noexcept nogil:
    return queries >> part * LANES & first_bits(LANES)


cdef inline Row empty_row() noexcept nogil:
    return Row(splat(INFINITY), splat(INFINITY))


cdef inline test is_before(Row a, Row b) noexcept nogil:
    return comes_before(a.sums, a.ids, b.sums, b.ids)


cdef inline Row choose(test condition, Row a, Row b) noexcept nogil:
    return Row(where(condition, a.sums, b.sums), where(condition, a.ids, b.ids))


cdef inline inlined exchange(Row* low, Row* high) noexcept nogil:
    """Order two rows. The sums wait for no comparison, so a chain of these runs twice as fast."""
    cdef Row a = low[0], b = high[0]
    cdef test swap = less(b.sums, a.sums), tie = equal(b.sums, a.sums)
    low.sums, high.sums = minimum(a.sums, b.sums), maximum(a.sums, b.sums)
    low.ids = lesser_where(tie, a.ids, b.ids, where(swap, b.ids, a.ids))
    high.ids = greater_where(tie, a.ids, b.ids, where(swap, a.ids, b.ids))


cdef inline inlined sort_block(Row* rows) noexcept nogil:
    exchange(rows, rows + 1)
    exchange(rows + 2, rows + 3)
    exchange(rows, rows + 2)
    exchange(rows + 1, rows + 3)
    exchange(rows + 1, rows + 2)


cdef inline inlined merge_blocks(Row* low, Row* high) noexcept nogil:
    """Batcher's odd-even merge."""
    cdef Py_ssize_t i
    for i in range(BLOCK):
        exchange(low + i, high + i)
    exchange(low + 2, high)
    exchange(low + 3, high + 1)
    exchange(low + 1, low + 2)
    exchange(low + 3, high)
    exchange(high + 1, high + 2)


cdef inline void lower_limits(const Packet* packet, Part* part) noexcept nogil:
    part.limits = part.best[packet.k - 1]
    part.box_limits = where(
        equal(part.limits.ids, part.unfilled_ids), part.box_limits,
        minimum(part.limits.sums * splat(packet.shrink), part.box_limits),
    )


cdef inline void insert_rows(Packet* packet, Part* part, Py_ssize_t count) noexcept nogil:
    """Merge the packet's first rows into a part's best."""
    cdef Row new[BLOCK]
    cdef Row held[BLOCK]
    cdef Py_ssize_t i, block, rank, k = packet.k
    packet.work += count * (BLOCK + k)
    for i in range(BLOCK - 1):
        packet.rows[count + i] = empty_row()
    for block in range(<size_t>(count + BLOCK - 1) // BLOCK):
        for i in range(BLOCK):
            new[i] = packet.rows[block * BLOCK + i]
        sort_block(new)
        rank = 0
        while rank + 1 < k:
            for i in range(BLOCK):
                held[i] = part.best[rank + i]
            merge_blocks(held, new)
            for i in range(BLOCK):
                part.best[rank + i] = held[i]
            rank += BLOCK
        if rank < k:
            exchange(part.best + rank, new)
    lower_limits(packet, part)


cdef inline void scan_together(
    Kind* kind, Packet* packet, Part* part, unsigned queries, Run run
) noexcept nogil:
    """Measure each point from all of a part's queries at once."""
    cdef Metric metric = packet.batch.metric[0]
    cdef lanes axes[MOST_LANE_AXES]
    cdef Row row = empty_row(), limits = part.limits
    cdef Py_ssize_t i, count = 0
    cdef test wanted
    for i in range(MOST_LANE_AXES):
        axes[i] = part.axes[i] if i < dims_of(kind, &metric) else splat(0)
    limits.sums = where(from_mask(queries), limits.sums, splat(-1))
    if packet.k > 1:
        for i in range(run.count):
            row.sums = lane_sums(kind, &metric, axes, run.data + i, run.axis_step, 0, POINT)
            row.ids = splat(run.ids[i])
            wanted = is_before(row, limits)
            packet.rows[count] = choose(wanted, row, empty_row())
            count += bits(wanted) != 0
        if count:
            insert_rows(packet, part, count)
        return
    for i in range(run.count):
        packet.sums[i] = lane_sums(kind, &metric, axes, run.data + i, run.axis_step, 0, POINT)
        row.sums = minimum(row.sums, packet.sums[i])
    if bits(at_most(row.sums, limits.sums)):
        for i in range(run.count):
            wanted = equal(packet.sums[i], row.sums)
            row.ids = lesser_where(wanted, row.ids, splat(run.ids[i]), row.ids)
        part.best[0] = choose(is_before(row, limits), row, part.best[0])
        lower_limits(packet, part)


cdef inline Py_ssize_t list_hits(
    Packet* packet, const Part* part, Py_ssize_t lane, const Run* run, Py_ssize_t row_count
) noexcept nogil:
    """Put what one query wants of `packet.sums` in its lane of the rows; return their new count."""
    cdef Row limits = Row(
        splat(lanes_of(&part.limits.sums)[lane]), splat(lanes_of(&part.limits.ids)[lane])
    )
    cdef Py_ssize_t i, place, first = 0, filled = 0
    cdef uint64_t hits
    while first < run.count:
        hits = 0
        for i in range(WORD // LANES):
            place = min(first + i * LANES, (run.count - 1) & -LANES)
            hits |= <uint64_t>bits(is_before(
                Row(load(lanes_of(packet.sums) + place), load(run.ids + place)), limits
            )) << i * LANES
        hits &= <uint64_t>-1 >> max(first + WORD - run.count, 0)
        while hits:
            place = first + lowest_bit(hits)
            hits &= hits - 1
            packet.rows[max(filled, row_count)] = empty_row()
            lanes_of(&packet.rows[filled].sums)[lane] = lanes_of(packet.sums)[place]
            lanes_of(&packet.rows[filled].ids)[lane] = run.ids[place]
            filled += 1
        first += WORD
    return max(filled, row_count)


cdef inline void scan_apart(
    Kind* kind, Packet* packet, Py_ssize_t which, unsigned queries, Run run
) noexcept nogil:
    """Measure a vector of points at a time from each query, which is faster for a few queries."""
    cdef Metric metric = packet.batch.metric[0]
    cdef Columns columns = Columns(VECTORS_PER_STRIP, run.axis_step, POINT, 0)
    cdef Part* part = packet.parts + which
    cdef lanes found[VECTORS_PER_STRIP]
    cdef lanes least
    cdef Py_ssize_t i, strip, lane, count = 0
    cdef const double* query
    while queries:
        lane = lowest_bit(queries)
        queries &= queries - 1
        query = query_of(packet.batch, packet.slots[which * LANES + lane])
        least = splat(INFINITY)
        for strip in range(<size_t>(run.count + STRIP - 1) // STRIP):
            column_sums(kind, &metric, query, &columns, run.data + strip * STRIP, INFINITY, found)
            for i in range(VECTORS_PER_STRIP):
                packet.sums[strip * VECTORS_PER_STRIP + i] = found[i]
                least = minimum(least, found[i])
        if bits(at_most(least, splat(lanes_of(&part.limits.sums)[lane]))):
            count = list_hits(packet, part, lane, &run, count)
    if count:
        insert_rows(packet, part, count)


cdef inline Run copy_run(Packet* packet, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
    """The points that pass the filter, as doubles."""
    cdef const Points* points = packet.points
    cdef const Collector* collector = packet.batch.collectors
    cdef double* copied = lanes_of(packet.copied[0])
    cdef Py_ssize_t i, lane, axis, at, kept = 0, step = RUN + LANES
    cdef unsigned mask
    cdef lanes values
    for i in range(vectors_in(count)):
        mask, at = first_bits(count - i * LANES), start + i * LANES
        for lane in range(count_bits(mask) if is_filtered(collector) else 0):
            mask ^= (not passes(collector, points.ids[at + lane])) << lane
        store(copied + kept, compress(mask, load(points.ids + at)))
        for axis in range(points.dims):
            if points.format == FLOAT32:
                values = read(<float*>points.data + axis * points.axis_step + at)
            else:
                values = read(<double*>points.data + axis * points.axis_step + at)
            store(copied + (1 + axis) * step + kept, compress(mask, values))
        kept += count_bits(mask)
    # The last strip may be measured whole, and must raise no flag.
    for axis in range(points.dims):
        for i in range(VECTORS_PER_STRIP):
            store(copied + (1 + axis) * step + min(kept + i * LANES, <Py_ssize_t>RUN), splat(0))
    return Run(copied + step, step, copied, kept)


cdef inline void scan_leaf(Kind* kind, Packet* packet, span leaf, unsigned queries) noexcept nogil:
    cdef const Points* points = packet.points
    cdef Py_ssize_t which, count, start = span_start(leaf), stop = start + span_count(leaf)
    # The two ways cost the same at about this many queries.
    cdef Py_ssize_t most_apart = min(dims_of(kind, packet.batch.metric), 6) * LANES // 12
    cdef unsigned left, own, fresh = queries & ~packet.started
    cdef Run run
    packet.started |= queries
    packet.work = LEAF_WORK
    while start < stop:
        count = min(stop - start, RUN // 2 if fresh else RUN)
        run = Run(<double*>points.data + start, points.axis_step, points.ids + start, count)
        if points.format == FLOAT32 or is_filtered(packet.batch.collectors):
            run = copy_run(packet, start, count)
            packet.work += 2 * count
        left = queries if run.count else 0
        while left:
            which = lowest_bit(left) // LANES
            own = part_of(left, which)
            left ^= own << which * LANES
            packet.work += run.count * min(count_bits(own), most_apart + 1)
            if count_bits(own) > most_apart or part_of(fresh, which):
                scan_together(kind, packet, packet.parts + which, own, run)
            else:
                scan_apart(kind, packet, which, own, run)
        start += count
    spend(packet.batch, POINT_SCANNED, packet.work)


cdef inline lanes least_of(const lanes* keys) noexcept nogil:
    return minimum(
        minimum(minimum(keys[0], keys[1]), minimum(keys[2], keys[3])),
        minimum(minimum(keys[4], keys[5]), minimum(keys[6], keys[7])),
    )


cdef inline void visit_branch(
    Kind* kind, Packet* packet, Py_ssize_t branch, unsigned queries, Py_ssize_t visited
) noexcept nogil:
    """Take each of these queries, once, through each child that could hold a candidate for it.

    They have all been through the child `visited`, unless that is -1.
    """
    cdef Metric metric = packet.batch.metric[0]
    cdef Py_ssize_t i, child, dims = dims_of(kind, &metric)
    cdef const double* boxes = packet.tree.boxes + branch * box_values(dims)
    cdef const span* children = packet.tree.children + branch * FANOUT
    cdef lanes bounds[PARTS][FANOUT]
    # A key is a finite bound with the child's number in its low bits, or inf after the visit.
    cdef lanes keys[PARTS][FANOUT]
    cdef lanes nearest[PARTS]
    cdef unsigned waiting, going, wanting
    cdef Part* part
    for i in range(PARTS):
        if not part_of(queries, i):
            for child in range(FANOUT):
                bounds[i][child] = keys[i][child] = splat(INFINITY)
            continue
        for child in range(FANOUT):
            bounds[i][child] = lane_sums(
                kind, &metric, packet.parts[i].axes, boxes + FANOUT + child, FANOUT, dims * FANOUT,
                NEAREST_CORNER,
            )
            keys[i][child] = with_bits(
                keeping_bits(minimum(bounds[i][child], splat(DBL_MAX)), -FANOUT), child
            )
        if visited >= 0:
            keys[i][visited] = splat(INFINITY)
    spend(packet.batch, BRANCH_OPENED, BRANCH_WORK)
    while not packet.batch.watch.stopped:
        waiting = 0
        for i in range(PARTS):
            nearest[i] = least_of(keys[i])
            waiting |= bits(at_most(
                keeping_bits(nearest[i], -FANOUT),
                minimum(packet.parts[i].box_limits, splat(DBL_MAX)),
            )) << i * LANES
        queries &= waiting
        if not queries:
            return
        # The first query chooses. One that has no limit yet follows it only to its own nearest
        # branch, since it would want the whole of any other.
        child = (<int64_t*><void*>nearest)[lowest_bit(queries)] & (FANOUT - 1)
        going = packet.started if children[child] < 0 else queries
        wanting = 0
        for i in range(PARTS):
            part = packet.parts + i
            going |= bits(equal(nearest[i], keys[i][child])) << i * LANES
            wanting |= bits(both(less(keys[i][child], splat(INFINITY)), is_before(
                Row(bounds[i][child], splat(boxes[child])), Row(part.box_limits, part.limits.ids)
            ))) << i * LANES
            keys[i][child] = where(from_mask(going >> i * LANES), splat(INFINITY), keys[i][child])
        going &= wanting & queries
        if going and children[child] < 0:
            visit_branch(kind, packet, ~span_start(children[child]), going, -1)
        elif going:
            scan_leaf(kind, packet, children[child], going)


cdef inline unsigned children_within(const lanes* bounds, double limit) noexcept nogil:
    cdef Py_ssize_t i
    cdef unsigned within = 0
    for i in range(VECTORS_PER_BRANCH):
        within |= bits(at_most(bounds[i], splat(limit))) << i * LANES
    return within


cdef inline void enter_branch(
    Kind* kind, Packet* packet, const Extent* extent, Py_ssize_t branch, unsigned queries
) noexcept nogil:
    """As `visit_branch`. High in the tree, one bound for the whole packet is mostly enough."""
    cdef const Metric* metric = packet.batch.metric
    cdef const double* boxes = packet.tree.boxes + branch * box_values(dims_of(kind, metric))
    cdef const span* children = packet.tree.children + branch * FANOUT
    cdef lanes bounds[VECTORS_PER_BRANCH]
    cdef lanes least = splat(INFINITY), most = splat(0)
    cdef Py_ssize_t i, child
    cdef unsigned nearest
    for i in range(VECTORS_PER_BRANCH):
        bounds[i] = extent_sums(
            kind, metric, extent.lower, extent.upper, boxes + FANOUT + i * LANES, FANOUT
        )
        least = minimum(bounds[i], least)
    nearest = children_within(bounds, lowest(least))
    child = lowest_bit(nearest | 1 << FANOUT - 1)
    if nearest != 1U << child or children[child] >= 0:
        visit_branch(kind, packet, branch, queries, -1)
        return
    enter_branch(kind, packet, extent, ~span_start(children[child]), queries)
    for i in range(PARTS):
        most = maximum(most, where(
            from_mask(queries >> i * LANES), packet.parts[i].box_limits, splat(0)
        ))
    if children_within(bounds, highest(most)) & ~nearest:
        visit_branch(kind, packet, branch, queries, child)


cdef inline void bound_packet(const Packet* packet, Extent* extent) noexcept nogil:
    cdef Py_ssize_t i, axis
    cdef lanes lower, upper
    for axis in range(packet.points.dims):
        lower = upper = packet.parts[0].axes[axis]
        for i in range(1, PARTS):
            lower = minimum(lower, packet.parts[i].axes[axis])
            upper = maximum(upper, packet.parts[i].axes[axis])
        extent.lower[axis], extent.upper[axis] = lowest(lower), highest(upper)


cdef inline void load_packet(Kind* kind, Packet* packet, Py_ssize_t count) noexcept nogil:
    """Spare lanes repeat the last query."""
    cdef const Batch* batch = packet.batch
    cdef Collector* collector
    cdef Py_ssize_t i, lane, slot, axis, rank
    cdef Part* part
    for i in range(PARTS):
        part = packet.parts + i
        for lane in range(LANES):
            slot = packet.slots[min(i * LANES + lane, count - 1)]
            collector = batch.collectors + slot
            for axis in range(dims_of(kind, batch.metric)):
                lanes_of(part.axes + axis)[lane] = query_of(batch, slot)[axis]
            lanes_of(&part.box_limits)[lane] = collector.box_limit
            lanes_of(&part.limits.sums)[lane] = collector.limit
            # No point has this id, and the one with the limit's own id comes before it.
            lanes_of(&part.unfilled_ids)[lane] = collector.limit_id + 0.5
    for i in range(PARTS):
        part = packet.parts + i
        part.limits.ids = part.unfilled_ids
        for rank in range((packet.k + BLOCK - 1) & -BLOCK):
            part.best[rank] = part.limits


cdef inline void unload_packet(Packet* packet, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, lane, found
    cdef Part* part
    cdef const double* ids
    for i in range(count):
        part, lane = packet.parts + <size_t>i // LANES, <size_t>i % LANES
        ids, found = lanes_of(&part.best[0].ids) + lane, packet.k
        while found and ids[(found - 1) * 2 * LANES] == lanes_of(&part.unfilled_ids)[lane]:
            found -= 1
        offer_best(
            packet.batch.collectors + packet.slots[i], lanes_of(&part.best[0].sums) + lane, ids,
            2 * LANES, found,
        )


cdef inline void search_in_packets(
    Kind* kind, Batch* batch, const Points* points, const Branches* tree, const int32_t* slots,
    Py_ssize_t total, bint are_seeded,
) noexcept nogil:
    cdef Packet packet
    cdef Extent extent
    cdef unsigned queries
    cdef Py_ssize_t count
    packet.batch, packet.points, packet.tree, packet.slots = batch, points, tree, slots
    packet.k, packet.shrink = points_needed(batch.collectors), batch.collectors.rules.shrink
    while total:
        count = min(total, <Py_ssize_t>PACKET)
        packet.started = -<unsigned>are_seeded
        load_packet(kind, &packet, count)
        queries = (<uint64_t>1 << count) - 1
        if are_seeded or points.dims > STRANDS or batch.metric.periods != NULL:
            visit_branch(kind, &packet, tree.root, queries, -1)
        else:
            bound_packet(&packet, &extent)
            enter_branch(kind, &packet, &extent, tree.root, queries)
        unload_packet(&packet, count)
        packet.slots += count
        total -= count
