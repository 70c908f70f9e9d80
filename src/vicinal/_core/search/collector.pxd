"""The collector of one query's candidates. They pile up unordered, and are thinned now and then.

A structure needs only the functions of the first part. It asks how far to look, with `limit_of` or
`may_hold`, and it hands in points, with `offer` or through the scan. No file outside this folder
reads a collector's fields.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint8_t, uint32_t

from vicinal._core.base.arrays cimport int32s, uint8s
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

cdef enum Goal:
    NEAREST  # the k best, under a limit that falls as they are found
    LIST     # all within a fixed limit, whose number is known
    COUNT    # the number within a fixed limit


cdef struct Filter:
    const uint8_t* allowed     # by id; NULL allows all
    # The update that removed each id from `first_removed` on, or 0. Those after `version` have not
    # happened as far as this search is concerned.
    const int32_t* removed_in
    Py_ssize_t first_removed
    Py_ssize_t removed_count
    int32_t version


cdef struct Rules:
    # What all the collectors of a batch have in common.
    Goal goal
    Filter filter
    bint filters      # whether each candidate must pass the filter
    bint skips_own    # whether the scan leaves out each query's own id
    double shrink     # box_limit / limit, which is below 1 in approximate searches
    double* spare     # twice the room of the largest collector
    uint8_t* masks


cdef struct Collector:
    double* sums
    double* ids
    Py_ssize_t count
    Py_ssize_t capacity
    double limit            # Nothing that comes after (limit, limit_id) can be in the answer.
    double limit_id
    double box_limit        # Boxes beyond this stay closed.
    double safe_limit       # While `limit` is a guess, the limit before it; otherwise -inf.
    Py_ssize_t k
    Py_ssize_t tighten_at   # the count at which it pays to lower the limit
    Py_ssize_t filtered     # how many candidates have passed the filter
    Py_ssize_t counted      # points that were counted and not kept
    double own_id           # of a query that is a stored point; otherwise -1
    Rules* rules


# What a structure may ask and do.


cdef inline double limit_of(const Collector* collector) noexcept nogil:
    """No point with a greater sum is wanted."""
    return collector.limit


cdef inline test may_hold(const Collector* collector, lanes bounds, lanes least_ids) noexcept nogil:
    """Which boxes could hold a candidate, given the least sum and the least id in each.

    Ties go to the lowest id, so this skips all but the first few of many equal points.
    """
    cdef lanes box_limit = splat(collector.box_limit)
    return either(
        less(bounds, box_limit),
        both(at_most(least_ids, splat(collector.limit_id)), at_most(bounds, box_limit)),
    )


cdef inline double box_limit_of(const Collector* collector) noexcept nogil:
    """No box with a greater bound need be opened."""
    return collector.box_limit


cdef inline bint offer(Collector* collector, double sum, double id) noexcept nogil:
    """Offer one point, and return whether the limit may have fallen."""
    collector.sums[collector.count] = sum
    collector.ids[collector.count] = id
    collector.count += sum <= collector.limit
    if collector.rules.skips_own and id == collector.own_id:
        collector.count -= sum <= collector.limit
    return refresh_limit(collector)


cdef inline bint refresh_limit(Collector* collector) noexcept nogil:
    """Lower the limit if enough has been collected to repay that, and return whether it was."""
    if collector.count < collector.tighten_at:
        return False
    tighten(collector)
    return True


cdef inline bint is_empty(const Collector* collector) noexcept nogil:
    return collector.count == 0


cdef inline Py_ssize_t points_needed(const Collector* collector) noexcept nogil:
    """A limit is safe once it holds this many points that pass the filter; 0 if it never falls."""
    return collector.k + collector.rules.skips_own if collector.rules.goal == NEAREST else 0


cdef inline bint is_filtered(const Collector* collector) noexcept nogil:
    return collector.rules.filters


cdef inline bint passes(const Collector* collector, double id) noexcept nogil:
    return lets_through(&collector.rules.filter, <Py_ssize_t>id)


cdef inline Filter filter_of(const Collector* collector) noexcept nogil:
    """For `lets_through`, which is quicker than `passes` in a long loop."""
    return collector.rules.filter


cdef inline bint is_masked(const Collector* collector) noexcept nogil:
    return collector.rules.filter.allowed != NULL


cdef inline void lower_limit(Collector* collector, double limit) noexcept nogil:
    """Lower the limit to one that is known to be safe."""
    if limit < collector.limit:
        collector.limit, collector.limit_id = limit, no_limit_id()
        collector.box_limit = min(collector.box_limit, limit)


cdef inline void shut(Collector* collector) noexcept nogil:
    """Drop what it holds, and take no more sums that are not negative."""
    discard(collector)
    collector.limit = collector.box_limit = -1
    collector.safe_limit = -INFINITY


cdef inline void guess_limit(Collector* collector, double guess) noexcept nogil:
    """Lower an empty collector's limit to one likely to be safe. Call `confirm_guess` later."""
    if collector.count == 0 and guess < collector.limit:
        collector.safe_limit, collector.limit = max(collector.safe_limit, collector.limit), guess


cdef inline bint confirm_guess(Collector* collector) noexcept nogil:
    """Whether the search is complete. If a guess was too low, start afresh and return False."""
    if collector.safe_limit == -INFINITY:
        return True
    drop_excluded(collector)
    if collector.count < collector.k:
        withdraw_guess(collector)
        return False
    collector.box_limit = min(collector.box_limit, collector.limit)
    collector.safe_limit = -INFINITY
    return True


cdef inline void withdraw_guess(Collector* collector) noexcept nogil:
    if collector.safe_limit > -INFINITY:
        discard(collector)
        collector.limit, collector.safe_limit = collector.safe_limit, -INFINITY


cdef inline bint only_counts(const Collector* collector) noexcept nogil:
    """Whether points within the limit may go to `add_count` instead of being offered."""
    return collector.rules.goal == COUNT and not collector.rules.filters


cdef inline void add_count(Collector* collector, Py_ssize_t count) noexcept nogil:
    collector.counted += count


cdef inline void settle(Collector* collector) noexcept nogil:
    """Bring the limit up to date, before many more points are searched under it."""
    if collector.rules.goal == NEAREST and collector.count >= min(
        collector.tighten_at, collector.k + 1
    ):
        tighten(collector)


# How it works.


cdef inline double no_limit_id() noexcept nogil:
    """Above every id, and below the infinite id of an unused box."""
    return 1e300


cdef inline Filter view_filter(allowed, Py_ssize_t id_count, removals) except *:
    cdef Filter filter = Filter(uint8s(allowed, id_count), NULL, 0, 0, 0)
    if removals is not None:
        removed_in, filter.first_removed, filter.version = removals
        filter.removed_count = len(removed_in)
        filter.removed_in = int32s(removed_in, filter.removed_count)
    return filter


cdef inline Py_ssize_t capacity_for(Py_ssize_t k) noexcept nogil:
    """Room for a first sample of candidates, or for all that such a sample lets through.

    The arrays are SLACK longer than this.
    """
    return 4 * k + 4 * SLACK


cdef inline void start_collecting(Collector* collector, Py_ssize_t k, double limit) noexcept nogil:
    collector.count = collector.filtered = collector.counted = 0
    collector.k = k
    collector.capacity = capacity_for(k)
    collector.limit = collector.box_limit = limit
    collector.limit_id, collector.safe_limit = no_limit_id(), -INFINITY
    collector.tighten_at = k if collector.rules.goal == NEAREST else collector.capacity


cdef inline void discard(Collector* collector) noexcept nogil:
    collector.count = collector.filtered = 0


cdef inline Py_ssize_t append(
    double* sums, double* ids, Py_ssize_t count, unsigned keep, lanes new_sums, lanes new_ids
) noexcept nogil:
    store(sums + count, compress(keep, new_sums))
    store(ids + count, compress(keep, new_ids))
    return count + count_bits(keep)


cdef inline bint lets_through(const Filter* filter, Py_ssize_t id) noexcept nogil:
    cdef bint wanted = filter.allowed == NULL or filter.allowed[id] != 0
    cdef Py_ssize_t place = id - filter.first_removed
    if <size_t>place < <size_t>filter.removed_count:
        wanted &= <uint32_t>(filter.removed_in[place] - 1) >= <uint32_t>filter.version
    return wanted


cdef inline void drop_excluded(Collector* collector) noexcept nogil:
    """Apply the mask and removals here, so that the scan needs to know of neither."""
    if not collector.rules.filters:
        return
    cdef Filter filter = collector.rules.filter
    cdef double* sums = collector.sums
    cdef double* ids = collector.ids
    cdef Py_ssize_t i, kept = collector.filtered
    for i in range(collector.filtered, collector.count):
        sums[kept] = sums[i]
        ids[kept] = ids[i]
        kept += lets_through(&filter, <Py_ssize_t>ids[i])
    collector.count = collector.filtered = kept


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
    collector.count = collector.filtered = k


cdef inline void tighten(Collector* collector) noexcept nogil:
    """Make room, and lower the limit to the k-th best so far."""
    cdef Py_ssize_t k = collector.k
    drop_excluded(collector)
    if collector.rules.goal == COUNT:
        collector.counted += collector.count
        discard(collector)
    elif collector.count >= k:
        keep_ranks(collector, k - 1)
        collector.limit = collector.box_limit = collector.sums[k - 1]
        collector.limit_id = collector.ids[k - 1]
        if collector.limit < INFINITY:
            collector.box_limit *= collector.rules.shrink
        # A stale limit lets more points through; a fresh one costs time in proportion to k.
        collector.tighten_at = k + 1 + k // 2
