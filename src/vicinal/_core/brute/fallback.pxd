"""Taking a query out from behind a screen that lets too much through for it, as for a far outlier.

This is rent or buy for one query. Once its exact sums have cost what a scan of every point would,
it gives up. After the batch it starts afresh, in a scan that it shares with the others that did.
"""

from libc.stdint cimport int32_t
from libc.string cimport memcpy

from vicinal._core.base.lanes cimport MOST_LANES, round_up
from vicinal._core.base.scratch cimport Scratch, take, take_doubles
from vicinal._core.metric.compiled cimport POINT_SCANNED, ROW_MEASURED
from vicinal._core.search.batch cimport Batch, kernels_of, query_of
from vicinal._core.search.collector cimport Collector, is_empty, points_needed, shut
from vicinal._core.search.structure cimport Structure

cdef enum:
    # Any screen may need this many exact sums for each neighbour, while the limit falls.
    SUMS_PER_NEIGHBOUR = 16
    NEVER = -1


cdef struct Fallback:
    Collector* first_states
    Py_ssize_t* sums_left        # for each query, or NEVER
    Py_ssize_t shared_sums_left  # A scan also has a cost that its queries share.
    # The queries that have given up, and room to scan for them.
    Py_ssize_t count
    int32_t* slots
    double* queries
    Collector* collectors
    Scratch rest


cdef inline void lay_out_fallback(
    Fallback* fallback, Scratch* scratch, Py_ssize_t queries, Py_ssize_t dims
) noexcept nogil:
    """This comes last in a screen's layout. The scan's own room follows it."""
    fallback.first_states = <Collector*>take(scratch, queries, sizeof(Collector))
    fallback.sums_left = <Py_ssize_t*>take(scratch, queries, sizeof(Py_ssize_t))
    fallback.slots = <int32_t*>take(scratch, queries, sizeof(int32_t))
    fallback.queries = take_doubles(scratch, queries * round_up(dims, MOST_LANES))
    fallback.collectors = <Collector*>take(scratch, queries, sizeof(Collector))
    fallback.rest = scratch[0]


cdef inline void start_fallback(
    Fallback* fallback, const Batch* batch, Structure plain
) noexcept nogil:
    """`plain` scans the screen's points. With None, no query gives up."""
    cdef const double* prices = batch.metric.prices
    cdef double sums_per_point = prices[<int>POINT_SCANNED] / max(prices[<int>ROW_MEASURED], 1.0)
    cdef bint can_scan = plain is not None and kernels_of(batch.metric).scan != NULL
    cdef Py_ssize_t slot, points = plain.points.count if can_scan else 0
    cdef Collector* collector
    fallback.count, fallback.shared_sums_left = 0, points // 2
    for slot in range(batch.count):
        collector, fallback.sums_left[slot] = batch.collectors + slot, NEVER
        # What an earlier segment found is reordered by later offers, so it cannot be gone back to.
        if can_scan and is_empty(collector):
            fallback.first_states[slot] = collector[0]
            fallback.sums_left[slot] = <Py_ssize_t>(points * sums_per_point)
            fallback.sums_left[slot] += SUMS_PER_NEIGHBOUR * points_needed(collector)


cdef inline bint gives_up(Fallback* fallback, Batch* batch, Py_ssize_t slot) noexcept nogil:
    """Count one exact sum. If the query gives up now, its collector wants nothing from then on."""
    fallback.shared_sums_left -= 1
    fallback.sums_left[slot] -= fallback.sums_left[slot] > 0
    if fallback.sums_left[slot] or fallback.shared_sums_left > 0:
        return False
    fallback.sums_left[slot], fallback.slots[fallback.count] = NEVER, slot
    fallback.count += 1
    shut(batch.collectors + slot)
    return True


cdef inline void finish_fallback(Fallback* fallback, Batch* batch, Structure plain) noexcept nogil:
    """Scan for the queries that gave up."""
    cdef Batch few = batch[0]
    cdef Py_ssize_t i, slot
    if not fallback.count or batch.watch.stopped:
        return
    few.count, few.scratch = fallback.count, fallback.rest
    few.queries, few.collectors = fallback.queries, fallback.collectors
    for i in range(few.count):
        slot = fallback.slots[i]
        few.collectors[i] = fallback.first_states[slot]
        memcpy(few.queries + i * few.width, query_of(batch, slot), few.width * sizeof(double))
    plain.search(&few)
    for i in range(few.count):
        batch.collectors[fallback.slots[i]] = few.collectors[i]
    batch.watch = few.watch
