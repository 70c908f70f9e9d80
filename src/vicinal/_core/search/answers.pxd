"""Turning a batch's collectors into rows of the result."""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from vicinal._core.base.job cimport fetch_and_add
from vicinal._core.base.lanes cimport (
    LANES,
    lanes,
    load,
    load_some,
    splat,
    square_root,
    store,
    store_some,
    to_integers,
)
from vicinal._core.metric.compiled cimport DIVIDED, SQUARE_ROOT, Metric, distance_of
from vicinal._core.search.batch cimport Batch
from vicinal._core.search.collector cimport COUNT, LIST, Collector, drop_excluded, keep_ranks
from vicinal._core.search.selection cimport order_ranks


cdef struct Answers:
    double* distances
    int64_t* ids
    int64_t* counts
    const int64_t* offsets  # where each row of a list starts
    Py_ssize_t columns      # the length of every row of nearest neighbours
    int64_t missing_id
    bint in_id_order
    # While counting, short lists may be kept in `distances` and `ids`, as they come.
    int64_t* kept_at        # where each row is, or -1
    Py_ssize_t* kept_count
    Py_ssize_t kept_capacity


cdef struct Repeat:
    # A query that equals another, and so is not searched.
    Py_ssize_t row
    Py_ssize_t original


cdef struct Neighbours:
    Py_ssize_t count
    const double* sums
    const double* ids


cdef inline void rank_neighbours(Batch* batch) noexcept nogil:
    cdef Py_ssize_t slot
    for slot in range(batch.count):
        drop_excluded(batch.collectors + slot)
        keep_ranks(batch.collectors + slot, 0)


cdef inline Neighbours neighbours_of(const Batch* batch, Py_ssize_t slot) noexcept nogil:
    """Those of one query after `rank_neighbours`, in order of (sum, id)."""
    cdef const Collector* collector = batch.collectors + slot
    return Neighbours(collector.count, collector.sums, collector.ids)


cdef inline void write_row(
    const Answers* answers, const Metric* metric, const Collector* collector, Py_ssize_t offset,
    Py_ssize_t length,
) noexcept nogil:
    cdef Py_ssize_t i = 0, found = min(collector.count, length)
    cdef int64_t* ids = answers.ids + offset
    cdef double* distances = answers.distances + offset
    cdef const double* sums = collector.sums
    cdef const double* held_ids = collector.ids
    cdef lanes roots
    if metric.root == SQUARE_ROOT or metric.root == DIVIDED:
        while i < found:
            if metric.root == SQUARE_ROOT:
                roots = square_root(load(sums + i))
            else:
                roots = load_some(sums + i, found - i) / splat(metric.divisor)
            # Some CPUs store part of a vector very slowly.
            if i + LANES <= found:
                store(ids + i, to_integers(load(held_ids + i)))
                store(distances + i, roots)
            else:
                store_some(ids + i, to_integers(load(held_ids + i)), found - i)
                store_some(distances + i, roots, found - i)
            i += LANES
    else:
        for i in range(found):
            ids[i], distances[i] = <int64_t>held_ids[i], distance_of(metric, sums[i])
    for i in range(found, length):
        ids[i] = answers.missing_id
        distances[i] = INFINITY


cdef inline void put_in_order(const Answers* answers, Collector* collector) noexcept nogil:
    if answers.in_id_order:
        order_ranks(
            collector.ids, collector.sums, collector.count, 0, collector.count,
            collector.rules.spare, collector.rules.masks,
        )
    else:
        keep_ranks(collector, 0)


cdef inline int64_t keep_row(
    const Answers* answers, const Metric* metric, Collector* collector
) noexcept nogil:
    """If a count still holds all its hits, write them; return where, or -1."""
    if collector.counted:
        return -1
    cdef Py_ssize_t offset = fetch_and_add(answers.kept_count, collector.count)
    if offset + collector.count > answers.kept_capacity:
        return -1
    collector.k = collector.count
    put_in_order(answers, collector)
    write_row(answers, metric, collector, offset, collector.count)
    return offset


cdef inline void write_answers(
    Answers answers, Batch* batch, const Py_ssize_t* rows
) noexcept nogil:
    # Separate loops keep each load well behind the store that it depends on.
    cdef Py_ssize_t slot, row, offset, length
    cdef Collector* collector = batch.collectors
    if collector.rules.filters:
        for slot in range(batch.count):
            drop_excluded(batch.collectors + slot)
    if collector.rules.goal == COUNT:
        for slot in range(batch.count):
            collector = batch.collectors + slot
            answers.counts[rows[slot]] = collector.counted + collector.count - (
                collector.own_id >= 0 and not collector.rules.skips_own and collector.limit >= 0
            )
            if answers.kept_at != NULL:
                answers.kept_at[rows[slot]] = keep_row(&answers, batch.metric, collector)
        return
    for slot in range(batch.count):
        put_in_order(&answers, batch.collectors + slot)
    for slot in range(batch.count):
        collector, row = batch.collectors + slot, rows[slot]
        if answers.columns == 1 and collector.count:
            answers.distances[row] = distance_of(batch.metric, collector.sums[0])
            answers.ids[row] = <int64_t>collector.ids[0]
        elif collector.rules.goal == LIST:
            offset, length = answers.offsets[row], answers.offsets[row + 1] - answers.offsets[row]
            write_row(&answers, batch.metric, collector, offset, length)
        else:
            write_row(&answers, batch.metric, collector, row * answers.columns, answers.columns)


cdef inline void copy_answers(
    Answers answers, bint are_counts, const Repeat* repeats, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t i, column, target, source, columns = answers.columns
    for i in range(count):
        if are_counts:
            answers.counts[repeats[i].row] = answers.counts[repeats[i].original]
            continue
        target, source = repeats[i].row * columns, repeats[i].original * columns
        for column in range(columns):
            answers.distances[target + column] = answers.distances[source + column]
            answers.ids[target + column] = answers.ids[source + column]
