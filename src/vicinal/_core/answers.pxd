"""Turning a batch's collectors into rows of the result."""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from vicinal._core.collector cimport drop_excluded, keep_ranks
from vicinal._core.lanes cimport LANES, load, square_root, store_some, to_integers
from vicinal._core.measure cimport distance_of
from vicinal._core.selection cimport order_ranks
from vicinal._core.structure cimport COUNT, LIST, SQUARE_ROOT, Batch, Collector, Metric


cdef struct Answers:
    double* distances       # NULL in a list of pairs, where `ids` holds two to an entry
    int64_t* ids
    int64_t* counts
    const int64_t* offsets  # where each row of a list starts
    Py_ssize_t columns      # the length of every row of nearest neighbours
    int64_t missing_id
    bint in_id_order


cdef inline void write_row(
    const Answers* answers, const Metric* metric, const Collector* collector, Py_ssize_t offset,
    Py_ssize_t length,
) noexcept nogil:
    cdef Py_ssize_t i = 0, found = min(collector.count, length)
    cdef bint takes_square_root = metric.root == SQUARE_ROOT
    cdef int64_t* ids = answers.ids + offset
    while i < found:
        store_some(ids + i, to_integers(load(collector.ids + i)), found - i)
        if takes_square_root:
            store_some(
                answers.distances + offset + i, square_root(load(collector.sums + i)), found - i
            )
        i += LANES
    for i in range(found, length):
        ids[i] = answers.missing_id
    if not takes_square_root:
        for i in range(found):
            answers.distances[offset + i] = distance_of(metric, collector.sums[i])
    for i in range(found, length):
        answers.distances[offset + i] = INFINITY


cdef inline void write_pairs(
    int64_t* pairs, const Collector* collector, Py_ssize_t length
) noexcept nogil:
    cdef Py_ssize_t i
    cdef int64_t own_id = <int64_t>collector.skip_to
    cdef const double* ids = collector.ids
    cdef Py_ssize_t found = min(collector.count, length)
    for i in range(found):
        pairs[2 * i] = own_id
        pairs[2 * i + 1] = <int64_t>ids[i]
    # Only a mask that changes during the call can leave a row short.
    for i in range(2 * found, 2 * length):
        pairs[i] = own_id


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
            answers.counts[rows[slot]] = collector.tally + collector.count - (
                collector.skip_to >= 0 and not collector.rules.skips and collector.limit >= 0
            )
        return
    for slot in range(batch.count):
        collector = batch.collectors + slot
        if answers.in_id_order:
            order_ranks(
                collector.ids, collector.sums, collector.count, 0, collector.count,
                collector.rules.spare, collector.rules.masks,
            )
        else:
            keep_ranks(collector, 0)
    for slot in range(batch.count):
        collector, row = batch.collectors + slot, rows[slot]
        if answers.columns == 1 and collector.count:
            answers.distances[row] = distance_of(batch.metric, collector.sums[0])
            answers.ids[row] = <int64_t>collector.ids[0]
        elif collector.rules.goal == LIST:
            offset, length = answers.offsets[row], answers.offsets[row + 1] - answers.offsets[row]
            if answers.distances == NULL:
                write_pairs(answers.ids + 2 * offset, collector, length)
            else:
                write_row(&answers, batch.metric, collector, offset, length)
        else:
            write_row(&answers, batch.metric, collector, row * answers.columns, answers.columns)
