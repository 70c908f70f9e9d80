"""What becomes of the pairs that pass every stage: perhaps the row codes, then the exact sum.

A block's pairs wait until another block adds some, so that what they read is fetched meanwhile.
Those that pass their row codes wait until the end, by when a lower limit has ruled out most.
"""

from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from vicinal._core.base.lanes cimport bits, inlined, lowest_bit, prefetch, splat
from vicinal._core.brute.fallback cimport gives_up
from vicinal._core.metric.compiled cimport BYTE_COMPARED, BYTE_FETCHED, ROW_MEASURED
from vicinal._core.screen.blocks cimport BLOCK, Blocks, row_of
from vicinal._core.screen.graph cimport add_neighbour, fetch_neighbours
from vicinal._core.screen.guessing cimport note_estimate
from vicinal._core.screen.probes cimport Probe, terms_of
from vicinal._core.screen.projection cimport bytes_per_row, fetch, fetch_row
from vicinal._core.screen.row_codes cimport RowCode, coded_square, header_of, multiply_codes
from vicinal._core.screen.tile cimport Entry, points_passed
from vicinal._core.screen.workspace cimport (
    ROW_CODE_WORK,
    Pair,
    Workspace,
    aim_at_limit,
    collector_of,
    room_to_postpone,
)
from vicinal._core.search.batch cimport measure_row, spend
from vicinal._core.search.collector cimport Collector, is_empty, limit_of, may_hold, offer

cdef enum:
    # Postponed pairs are measured this many at a time, while the rows of the next are fetched.
    MEASURED_TOGETHER = 2
    # Following a chain of equal rows by one, as so many bytes fetched.
    LINK_WORK = 256


cdef inline inlined fetch_point(const Workspace* space, Py_ssize_t point) noexcept nogil:
    cdef Py_ssize_t row = row_of(space.blocks, point)
    fetch_row(space.points, row)
    prefetch(space.points.ids + row)
    if space.blocks.next_equal != NULL:
        prefetch(space.blocks.next_equal + row)
    if space.graph != NULL:
        fetch_neighbours(space.graph, point)


cdef inline bint offer_equal_rows(Workspace* space, const Pair* pair) noexcept nogil:
    """Offer a row and those that equal it, and return whether the limit may have fallen."""
    cdef Collector* collector = collector_of(space, pair.probe)
    cdef const int32_t* next_equal = space.blocks.next_equal
    cdef const double* ids = space.points.ids
    cdef Py_ssize_t row = row_of(space.blocks, pair.point)
    cdef bint fell = offer(collector, pair.value, ids[row])
    while next_equal != NULL and next_equal[row] >= 0 and pair.value <= limit_of(collector):
        row = next_equal[row]
        # Ids rise along the chain, so once one loses the tie, the rest do.
        if not bits(may_hold(collector, splat(pair.value), splat(ids[row]))):
            break
        fell |= offer(collector, pair.value, ids[row])
        if spend(space.batch, BYTE_FETCHED, LINK_WORK):
            break
    return fell


cdef inline void add_to_both(const Workspace* space, const Pair* pair) noexcept nogil:
    """A sum is the same either way round, since only the signs of its differences change."""
    cdef Py_ssize_t own = space.batch.nearby[pair.probe.slot], other = pair.point
    cdef const double* ids = space.points.ids
    if own < other and pair.value <= limit_of(collector_of(space, pair.probe)):
        add_neighbour(space.graph, own, pair.value, <int64_t>ids[row_of(space.blocks, other)])
        add_neighbour(space.graph, other, pair.value, <int64_t>ids[row_of(space.blocks, own)])


cdef inline void measure(Workspace* space, Pair* pairs, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    space.reached[space.blocks.stage_count + 1] += count
    spend(space.batch, ROW_MEASURED, count)
    # In a loop of their own, no sum waits for what became of the one before.
    for i in range(count):
        pairs[i].value = measure_row(
            space.batch, pairs[i].probe.slot, space.points, row_of(space.blocks, pairs[i].point),
            limit_of(collector_of(space, pairs[i].probe)),
        )
    for i in range(count):
        if space.graph != NULL:
            add_to_both(space, pairs + i)
        elif (
            gives_up(&space.fallback, space.batch, pairs[i].probe.slot)
            or offer_equal_rows(space, pairs + i)
        ):
            aim_at_limit(space, pairs[i].probe)


cdef inline void measure_postponed(Workspace* space) noexcept nogil:
    cdef Pair* pairs = space.postponed.items
    cdef Py_ssize_t i, start = 0, count = 0
    for i in range(space.postponed.count):
        pairs[count] = pairs[i]
        count += pairs[i].value <= pairs[i].probe.reach
    space.postponed.count = 0
    while start < count and not space.batch.watch.stopped:
        for i in range(start + MEASURED_TOGETHER, min(start + 2 * MEASURED_TOGETHER, count)):
            fetch_point(space, pairs[i].point)
        measure(space, pairs + start, min(count - start, <Py_ssize_t>MEASURED_TOGETHER))
        start += MEASURED_TOGETHER


cdef inline void multiply_four(
    Pair* pairs, Py_ssize_t count, const uint8_t* codes, Py_ssize_t size
) noexcept nogil:
    cdef const uint8_t* queries[4]
    cdef const uint8_t* points[4]
    cdef int32_t dots[4]
    cdef Py_ssize_t i
    for i in range(4):
        queries[i] = pairs[min(i, count - 1)].probe.row_code
        points[i] = codes + pairs[min(i, count - 1)].point * size
    multiply_codes(queries, points, size, dots)
    for i in range(count):
        pairs[i].value = dots[i]


cdef inline void test_row_codes(Workspace* space, Pair* pairs, Py_ssize_t count) noexcept nogil:
    """By the triangle inequality, a point within reach has |q' - x'| - e_q - e_x <= reach."""
    cdef Py_ssize_t i, kept = 0, size = bytes_per_row(&space.blocks.projection)
    cdef const uint8_t* codes = space.blocks.row_codes
    cdef Pair* postponed = space.postponed.items + space.postponed.count
    cdef Probe* probe
    cdef const RowCode* header
    cdef double square, reach, distance
    cdef bint is_urgent = False
    spend(space.batch, BYTE_COMPARED, count * size * ROW_CODE_WORK)
    for i in range((count + 3) // 4):
        multiply_four(pairs + 4 * i, min(count - 4 * i, 4), codes, size)
    for i in range(count):
        probe, header = pairs[i].probe, header_of(codes + pairs[i].point * size, size)
        square = coded_square(&probe.row_header, header, pairs[i].value)
        reach = probe.reach + probe.row_header.error + header.error
        postponed[kept] = Pair(probe, pairs[i].point, square)
        kept += square <= reach * reach
    for i in range(kept):
        probe, distance = postponed[i].probe, sqrt(max(postponed[i].value, 0.0))
        postponed[i].value = distance - probe.row_header.error
        postponed[i].value -= header_of(codes + postponed[i].point * size, size).error
        note_estimate(space, probe, distance)
        # Only exact sums can lower this query's limit.
        is_urgent |= probe.estimates == NULL or not is_empty(collector_of(space, probe))
    space.postponed.count += kept
    if is_urgent or (
        space.postponed.count + space.batch.count * BLOCK > room_to_postpone(space.batch.count)
    ):
        measure_postponed(space)


cdef inline void advance_passed(Workspace* space) noexcept nogil:
    if bytes_per_row(&space.blocks.projection):
        test_row_codes(space, space.passed.items, space.passed.count)
    else:
        measure(space, space.passed.items, space.passed.count)
    space.passed.count = 0


cdef inline void list_passed(
    Workspace* space, Py_ssize_t count, Py_ssize_t first_point
) noexcept nogil:
    """List the pairs that passed in one block, for the `count` queries that `run_stages` left."""
    cdef const Blocks* blocks = space.blocks
    cdef const Entry* entries = space.outputs[0].entries
    cdef Py_ssize_t i, point, last = blocks.stage_count - 1
    cdef Py_ssize_t row_bytes = bytes_per_row(&blocks.projection)
    cdef uint64_t mask, wanted = 0
    # Before any limit falls, since the sides hold the lift of the present one.
    for i in range(count):
        space.point_masks[i] = points_passed(
            entries[i].sums, terms_of(<Probe*>entries[i].query, blocks, last).floor
        )
    advance_passed(space)
    cdef Pair* pair = space.passed.items
    for i in range(count):
        mask = space.point_masks[i]
        wanted |= mask
        while mask:
            pair.probe, pair.point = <Probe*>entries[i].query, first_point + lowest_bit(mask)
            pair += 1
            mask &= mask - 1
    space.passed.count = pair - space.passed.items
    space.reached[blocks.stage_count] += space.passed.count
    while wanted:
        point = first_point + lowest_bit(wanted)
        wanted &= wanted - 1
        if row_bytes:
            fetch(blocks.row_codes + point * row_bytes, row_bytes)
        else:
            fetch_point(space, point)
