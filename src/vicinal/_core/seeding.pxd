"""First limits for a batch, from a sample of each query's likely neighbours."""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from vicinal._core.arrays cimport Points
from vicinal._core.bitcast cimport from_bits, to_bits
from vicinal._core.collector cimport discard, drop_excluded
from vicinal._core.job cimport carve
from vicinal._core.lanes cimport (
    LANES,
    first_lanes,
    highest,
    lanes,
    load,
    lowest,
    maximum,
    minimum,
    splat,
    store,
    where,
)
from vicinal._core.selection cimport count_within
from vicinal._core.structure cimport (
    LONGEST_SPAN,
    Batch,
    Collector,
    make_span,
    scan,
    span,
    span_slot,
)

cdef enum:
    # The k-th sum of a sample is found to 1 / 2**HALVINGS of at most OCTAVES doublings.
    HALVINGS = 6
    OCTAVES = 16


cdef struct Bracket:
    # At least k sums of the sample are within `high`.
    Collector* collector
    int64_t high
    int64_t width


cdef inline Py_ssize_t seeding_bytes(Py_ssize_t queries) noexcept nogil:
    return queries * (sizeof(span) + sizeof(Bracket)) + 2 * 64


cdef inline double extreme(const double* values, Py_ssize_t count, bint largest) noexcept nogil:
    cdef lanes best = splat(values[0]), vector
    cdef Py_ssize_t i = 0
    while i < count:
        vector = where(first_lanes(count - i), load(values + i), best)
        best = maximum(best, vector) if largest else minimum(best, vector)
        i += LANES
    return highest(best) if largest else lowest(best)


cdef inline void seed_limits(Batch* batch, const Points* points, Py_ssize_t sample) noexcept nogil:
    """Lower each limit to a sum within which `sample` points from the query's home hold k.

    The sample is then dropped, as the search meets it again. Collectors in use are left alone.
    """
    cdef char* scratch = batch.scratch
    cdef span* spans = <span*>carve(&scratch, batch.count * sizeof(span))
    cdef Bracket* brackets = <Bracket*>scratch
    cdef Collector* collector
    cdef Py_ssize_t i, slot, count = 0, bracket_count = 0
    cdef double least, most
    cdef int64_t middle
    for slot in range(batch.count):
        spans[count] = make_span(batch.homes[slot], min(sample, <Py_ssize_t>LONGEST_SPAN), slot)
        count += batch.collectors[slot].count == 0
    scan(batch, points, spans, count)

    for i in range(count):
        collector = batch.collectors + span_slot(spans[i])
        drop_excluded(collector)
        if collector.count < collector.k:
            continue
        least = extreme(collector.sums, collector.count, False)
        most = extreme(collector.sums, collector.count, True)
        if least == most:
            # Among many equal points only the id can prune.
            collector.limit_id = extreme(collector.ids, collector.count, True)
        collector.limit = collector.reach = least
        if collector.k > 1:
            store(collector.sums + collector.count, splat(INFINITY))
            brackets[bracket_count].collector = collector
            brackets[bracket_count].high = to_bits(most)
            brackets[bracket_count].width = min(to_bits(most) - to_bits(least), <int64_t>OCTAVES << 52)
            bracket_count += 1

    # All queries halve in step, so that none waits for its own last comparison.
    for _ in range(HALVINGS):
        for i in range(bracket_count):
            collector = brackets[i].collector
            brackets[i].width >>= 1
            middle = brackets[i].high - brackets[i].width
            brackets[i].high -= brackets[i].width * (
                count_within(collector.sums, collector.count, from_bits(middle)) >= collector.k
            )
    for i in range(bracket_count):
        collector = brackets[i].collector
        collector.limit = collector.reach = from_bits(brackets[i].high)
    for i in range(count):
        discard(batch.collectors + span_slot(spans[i]))
