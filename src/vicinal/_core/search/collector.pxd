"""The one collector: candidates pile up unordered, and are thinned only now and then."""

from libc.math cimport INFINITY

from vicinal._core.base.arrays cimport Points
from vicinal._core.base.lanes cimport (
    SLACK,
    at_most,
    both,
    compress,
    count_bits,
    either,
    lanes,
    less,
    splat,
    store,
    test,
)
from vicinal._core.search.selection cimport keep_best, order_ranks
from vicinal._core.search.structure cimport COUNT, NEAREST, Batch, Collector, Rules


cdef inline Py_ssize_t capacity_for(Py_ssize_t k) noexcept nogil:
    """Room for a first sample of candidates, or for all that such a sample lets through.

    The arrays are SLACK longer than this.
    """
    return 4 * k + 4 * SLACK


cdef inline void start_collecting(Collector* collector, Py_ssize_t k, double limit) noexcept nogil:
    collector.count = collector.checked = collector.tally = 0
    collector.k = k
    collector.limit = collector.reach = limit
    collector.limit_id = 1e300  # above every id, and below the id of an empty box
    collector.due = k if collector.rules.goal == NEAREST else collector.capacity


cdef inline void discard(Collector* collector) noexcept nogil:
    collector.count = collector.checked = 0


cdef inline test reaches(const Collector* collector, lanes bounds, lanes least_ids) noexcept nogil:
    """Which boxes could hold a candidate.

    Ties go to the lowest id, so this skips all but the first few of many equal points.
    """
    cdef lanes reach = splat(collector.reach)
    return either(
        less(bounds, reach),
        both(at_most(least_ids, splat(collector.limit_id)), at_most(bounds, reach)),
    )


cdef inline Py_ssize_t append(
    double* sums, double* ids, Py_ssize_t count, unsigned keep, lanes new_sums, lanes new_ids
) noexcept nogil:
    store(sums + count, compress(keep, new_sums))
    store(ids + count, compress(keep, new_ids))
    return count + count_bits(keep)


cdef inline void drop_excluded(Collector* collector) noexcept nogil:
    """Apply the mask and removals here, so that the scan needs to know of neither."""
    cdef const Rules* rules = collector.rules
    if not rules.filters:
        return
    cdef double* sums = collector.sums
    cdef double* ids = collector.ids
    cdef Py_ssize_t i, id, kept = collector.checked
    cdef bint wanted
    for i in range(collector.checked, collector.count):
        id = <Py_ssize_t>ids[i]
        wanted = rules.allowed == NULL or rules.allowed[id] != 0
        if <size_t>(id - rules.first_removed) < <size_t>rules.removed_count:
            wanted &= rules.removed[id - rules.first_removed] == 0
        sums[kept] = sums[i]
        ids[kept] = ids[i]
        kept += wanted
    collector.count = collector.checked = kept


cdef inline void keep_ranks(Collector* collector, Py_ssize_t first) noexcept nogil:
    """Keep the k best, with those from rank `first` on in order."""
    cdef Py_ssize_t k = min(collector.k, collector.count)
    if k == 1:
        keep_best(collector.sums, collector.ids, collector.count)
    elif k > 1:
        order_ranks(
            collector.sums, collector.ids, collector.count, first, k,
            collector.rules.spare, collector.rules.masks,
        )
    collector.count = collector.checked = k


cdef inline void tighten(Collector* collector) noexcept nogil:
    """Make room, and lower the limit to the k-th best so far."""
    cdef Py_ssize_t k = collector.k
    drop_excluded(collector)
    if collector.rules.goal == COUNT:
        collector.tally += collector.count
        discard(collector)
    elif collector.count >= k:
        keep_ranks(collector, k - 1)
        collector.limit = collector.sums[k - 1]
        collector.limit_id = collector.ids[k - 1]
        collector.reach = collector.limit
        if collector.limit < INFINITY:
            collector.reach *= collector.rules.shrink
        # A stale limit lets more points through; a fresh one costs time in proportion to k.
        collector.due = k + 1 + k // 2


cdef inline bint tighten_if_due(Collector* collector) noexcept nogil:
    if collector.count < collector.due:
        return False
    tighten(collector)
    return True


cdef inline void settle(Collector* collector) noexcept nogil:
    """Bring the limit up to date before another structure is searched under it."""
    if collector.rules.goal == NEAREST and collector.count >= min(
        collector.due, collector.k + 1
    ):
        tighten(collector)


cdef inline bint confirm_guess(Collector* collector, double safe_limit) noexcept nogil:
    """Check a search under a guessed limit: k points within it settle the answer.

    Otherwise return to the safe limit, empty, for another search.
    """
    drop_excluded(collector)
    if collector.count >= collector.k:
        collector.reach = min(collector.reach, collector.limit)
        return True
    discard(collector)
    collector.limit = safe_limit
    return False


cdef inline bint offer(Collector* collector, double sum, double id) noexcept nogil:
    """Offer one candidate; return whether the limit may have fallen."""
    collector.sums[collector.count] = sum
    collector.ids[collector.count] = id
    collector.count += sum <= collector.limit
    if collector.rules.skips and id == collector.own_id:
        collector.count -= sum <= collector.limit
    return tighten_if_due(collector)


cdef inline void offer_row(
    Batch* batch, Py_ssize_t slot, const Points* rows, Py_ssize_t row
) noexcept nogil:
    """Measure one point, stored as a row, and offer it to one query."""
    cdef Collector* collector = batch.collectors + slot
    cdef const double* query = batch.queries + slot * batch.width
    cdef double sum = batch.metric.pair(NULL, batch.metric, query, rows, row, collector.limit)
    offer(collector, sum, rows.ids[row])
