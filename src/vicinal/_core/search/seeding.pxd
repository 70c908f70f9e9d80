"""First limits for a batch, from a sample of each query's likely neighbours."""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from vicinal._core.base.arrays cimport Points
from vicinal._core.base.bitcast cimport from_bits, to_bits
from vicinal._core.base.lanes cimport (
    LANES,
    at_most,
    bits,
    count_bits,
    highest,
    lanes,
    load,
    lowest,
    maximum,
    minimum,
    splat,
)
from vicinal._core.base.scratch cimport Scratch, take
from vicinal._core.metric.compiled cimport POINT_SCANNED
from vicinal._core.search.batch cimport Batch, kernels_of, spend
from vicinal._core.search.collector cimport Collector, discard, drop_excluded

cdef enum:
    # The k-th sum of a sample is found to 1 / 2**HALVINGS of at most OCTAVES doublings.
    HALVINGS = 5
    OCTAVES = 10
    # Samples come in multiples of this.
    SAMPLE_UNIT = 16


cdef struct Bracket:
    # At least k of the sums are within `high`.
    const double* sums
    int64_t high
    int64_t width
    Collector* collector


cdef inline Bracket* lay_out_seeding(Scratch* scratch, Py_ssize_t queries) noexcept nogil:
    return <Bracket*>take(scratch, queries, sizeof(Bracket))


cdef inline double extreme(const double* values, Py_ssize_t count, bint largest) noexcept nogil:
    cdef lanes best = load(values)
    for _unit in range(<size_t>count // SAMPLE_UNIT):
        for _part in range(SAMPLE_UNIT // LANES):
            best = maximum(best, load(values)) if largest else minimum(best, load(values))
            values += LANES
    return highest(best) if largest else lowest(best)


cdef inline Py_ssize_t count_within(
    const double* sums, Py_ssize_t count, double limit
) noexcept nogil:
    cdef Py_ssize_t within = 0
    for _unit in range(<size_t>count // SAMPLE_UNIT):
        for _part in range(SAMPLE_UNIT // LANES):
            within += count_bits(bits(at_most(load(sums), splat(limit))))
            sums += LANES
    return within


cdef inline void hide_excluded(
    Collector* collector, const double* ids, Py_ssize_t count
) noexcept nogil:
    """Replace the sums of excluded points by inf."""
    cdef Py_ssize_t i
    memcpy(collector.ids, ids, 8 * count)
    collector.count = count
    drop_excluded(collector)
    for i in range(collector.count, count):
        collector.sums[i] = INFINITY
    discard(collector)


cdef inline double largest_finite(
    const double* sums, Py_ssize_t count, Py_ssize_t k
) noexcept nogil:
    """Or inf, if fewer than k are finite."""
    cdef Py_ssize_t i, finite = 0
    cdef double largest = 0
    for i in range(count):
        finite += sums[i] < INFINITY
        largest = max(largest, sums[i] if sums[i] < INFINITY else 0)
    return largest if finite >= k else INFINITY


cdef inline void seed_limits(
    Batch* batch, const Points* points, Py_ssize_t sample, Py_ssize_t k
) noexcept nogil:
    """Lower each limit to a sum within which k of the `sample` points from `batch.nearby` lie.

    The sample is not kept, as the search meets it again. Collectors in use are left alone.
    """
    cdef Scratch scratch = batch.scratch
    cdef Bracket* brackets = lay_out_seeding(&scratch, batch.count)
    cdef Collector* collector
    cdef Py_ssize_t i, slot, count = 0
    cdef bint filters = batch.collectors.rules.filters
    cdef double least, most
    spend(batch, POINT_SCANNED, batch.count * sample)
    kernels_of(batch.metric).sample(NULL, batch, points, sample)
    for slot in range(batch.count):
        collector = batch.collectors + slot
        if collector.count:
            continue
        if filters:
            hide_excluded(collector, points.ids + batch.nearby[slot], sample)
        least = most = extreme(collector.sums, sample, False)
        if k > 1:
            most = extreme(collector.sums, sample, True)
            if most == INFINITY:
                most = largest_finite(collector.sums, sample, k)
        if collector.sums[0] == collector.sums[sample - 1] == least == most < collector.limit:
            # Among many equal points only the id can prune.
            collector.limit_id = extreme(points.ids + batch.nearby[slot], sample, True)
        if k == 1:
            collector.limit = collector.box_limit = min(collector.limit, least)
        else:
            brackets[count] = Bracket(
                collector.sums, to_bits(most),
                min(to_bits(most) - to_bits(least), <int64_t>OCTAVES << 52), collector,
            )
            count += 1

    # All queries halve in step, so that none waits for its own last comparison.
    for _ in range(HALVINGS):
        for i in range(count):
            brackets[i].width >>= 1
            brackets[i].high -= brackets[i].width & -<int64_t>(count_within(
                brackets[i].sums, sample, from_bits(brackets[i].high - brackets[i].width)
            ) >= k)
    for i in range(count):
        collector = brackets[i].collector
        collector.limit = collector.box_limit = min(collector.limit, from_bits(brackets[i].high))
