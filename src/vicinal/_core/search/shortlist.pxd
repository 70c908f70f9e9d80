"""Scanning leaves by estimates, for a packet.

A run of points is narrowed once for all the queries that want it. Its estimates wait on a shortlist
while the thresholds fall, and only the points still within them at the end get exact sums.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint32_t

from vicinal._core.base.arrays cimport FLOAT32, Points
from vicinal._core.base.bitcast cimport to_bits
from vicinal._core.base.lanes cimport (
    FLOAT_LANES,
    LANES,
    at_least_bits,
    coordinate,
    floats,
    floats_of,
    inlined,
    lanes,
    lowest_bit,
    population,
    prefetch,
    read,
    smaller_floats,
    splat,
    splat_float,
    store_floats,
    store_single,
)
from vicinal._core.metric.compiled cimport POINT_SCANNED, Metric
from vicinal._core.metric.sums cimport Columns, column_sums
from vicinal._core.metric.terms cimport POINT, Kind, dims_of, width_of
from vicinal._core.search.batch cimport MOST_PACKED_AXES, PACKET, Batch, spend
from vicinal._core.search.collector cimport Collector, is_filtered, passes, points_needed, tighten
from vicinal._core.search.estimates cimport Estimator, Queries, add_term, follow_estimates, moved
from vicinal._core.search.minima cimport (
    RUN,
    RUN_VECTORS,
    Minima,
    Run,
    add_run,
    rank_minima,
    start_minima,
)

cdef enum:
    DOUBLE_VECTORS = RUN // LANES
    LONGEST_SHORTLIST = 8 * PACKET
    # An exact sum on its own takes as long as scanning this many points.
    HIT_WORK = 12


cdef struct Entry:
    int32_t slot
    int32_t start  # the position of the run's first point
    uint32_t hits  # a bit for each point that is still wanted at the end


cdef struct Shortlist:
    Batch* batch
    const Points* points
    Py_ssize_t count
    Py_ssize_t ranked  # how many entries the thresholds reflect
    Queries flooded    # those whose hits have filled their collectors, as ties do
    Minima minima
    Entry entries[LONGEST_SHORTLIST + PACKET]
    Run estimates[LONGEST_SHORTLIST + PACKET]


cdef inline void start_shortlist(
    Shortlist* shortlist, Batch* batch, const Points* points
) noexcept nogil:
    shortlist.batch, shortlist.points = batch, points
    shortlist.count = shortlist.ranked = shortlist.flooded = 0
    start_minima(&shortlist.minima, points_needed(batch.collectors))


cdef inline inlined narrow_run(
    Kind* kind, const Estimator* estimator, const coordinate* data, Py_ssize_t axis_step, Run* axes
) noexcept nogil:
    cdef Py_ssize_t i, axis
    cdef lanes values[DOUBLE_VECTORS]
    for axis in range(dims_of(kind, estimator.metric)):
        for i in range(DOUBLE_VECTORS):
            values[i] = moved(kind, estimator, read(data + axis * axis_step + i * LANES), axis)
        for i in range(DOUBLE_VECTORS):
            store_single(floats_of(axes + axis) + i * LANES, values[i])


cdef inline void list_run(
    Kind* kind, Shortlist* shortlist, const Estimator* estimator, const Run* axes,
    Py_ssize_t start, Queries queries,
) noexcept nogil:
    """List a narrowed run for each of these queries that may want one of its points."""
    cdef Py_ssize_t i, slot, axis, count = shortlist.count, dims = dims_of(kind, estimator.metric)
    cdef floats sums[RUN_VECTORS]
    cdef floats query, least
    while queries:
        slot = lowest_bit(queries)
        queries &= queries - 1
        for i in range(RUN_VECTORS):
            sums[i] = splat_float(0)
        for axis in range(dims):
            query = splat_float(floats_of(estimator.axes + axis)[slot])
            for i in range(RUN_VECTORS):
                sums[i] = add_term(kind, estimator, sums[i], query - axes[axis].values[i])
        for i in range(RUN_VECTORS):
            shortlist.estimates[count].values[i] = sums[i]
            least = smaller_floats(least, sums[i]) if i else sums[i]
        shortlist.entries[count].slot, shortlist.entries[count].start = slot, start
        count += at_least_bits(splat_float(floats_of(&estimator.thresholds)[slot]), least) != 0
    shortlist.count = count


cdef inline void estimate_leaf(
    Kind* kind, Shortlist* shortlist, Estimator* estimator, Py_ssize_t start, Py_ssize_t stop,
    Queries queries,
) noexcept nogil:
    cdef const Points* points = shortlist.points
    cdef const Collector* collectors = shortlist.batch.collectors
    cdef Run axes[MOST_PACKED_AXES + 1]
    cdef float* last_axis = floats_of(axes + dims_of(kind, estimator.metric) - 1)
    cdef Py_ssize_t i, count
    while start < stop:
        count = min(stop - start, <Py_ssize_t>RUN)
        if points.format == FLOAT32:
            narrow_run(kind, estimator, <float*>points.data + start, points.axis_step, axes)
        else:
            narrow_run(kind, estimator, <double*>points.data + start, points.axis_step, axes)
        # Points beyond the leaf, or filtered out, are put infinitely far away. One axis is enough,
        # since the store and its padding hold no NaN.
        for i in range(RUN_VECTORS):
            store_floats(last_axis + count + i * FLOAT_LANES, splat_float(INFINITY))
        for i in range(count if is_filtered(collectors) else 0):
            last_axis[i] = last_axis[i] if passes(collectors, points.ids[start + i]) else INFINITY
        list_run(kind, shortlist, estimator, axes, start, queries)
        start += count
        if shortlist.count >= LONGEST_SHORTLIST:
            empty_shortlist(kind, shortlist, estimator)


cdef inline void rank_entries(
    Kind* kind, Shortlist* shortlist, Estimator* estimator
) noexcept nogil:
    """Lower the thresholds by what has been listed since the last time."""
    cdef Py_ssize_t i, slot, vectors = shortlist.minima.vectors
    cdef Queries queries = 0
    for i in range(shortlist.ranked, shortlist.count):
        slot = shortlist.entries[i].slot
        queries |= <Queries>1 << slot
        add_run(&shortlist.minima, vectors, slot, shortlist.estimates + i)
    if queries:
        shortlist.ranked = shortlist.count
        rank_minima(&shortlist.minima, queries)
        follow_estimates(kind, estimator, &shortlist.minima.kth)


cdef inline inlined offer_hits(
    Kind* kind, Shortlist* shortlist, const coordinate* data
) noexcept nogil:
    cdef Metric metric = shortlist.batch.metric[0]
    cdef Collector* collectors = shortlist.batch.collectors
    cdef Collector* collector
    cdef const double* queries = shortlist.batch.queries
    cdef const double* query
    cdef const double* ids = shortlist.points.ids
    cdef Columns columns = Columns(1, LANES, POINT, 0)
    cdef lanes point[MOST_PACKED_AXES]
    cdef lanes sums
    cdef Py_ssize_t i, axis, at, held, axis_step = shortlist.points.axis_step
    cdef Entry entry
    cdef double sum, id, limit, own_id
    cdef double* held_sums
    cdef double* held_ids
    for i in range(shortlist.count):
        entry = shortlist.entries[i]
        collector, query = collectors + entry.slot, queries + entry.slot * width_of(kind, &metric)
        held_sums, held_ids, held = collector.sums, collector.ids, collector.count
        limit, own_id = collector.limit, collector.own_id
        while entry.hits:
            at = entry.start + lowest_bit(entry.hits)
            entry.hits &= entry.hits - 1
            for axis in range(dims_of(kind, &metric)):
                point[axis] = splat(data[axis * axis_step + at])
            column_sums(kind, &metric, query, &columns, <double*><void*>point, INFINITY, &sums)
            sum, id = (<double*><void*>&sums)[0], ids[at]
            held_sums[held], held_ids[held] = sum, id
            if to_bits(id) != to_bits(own_id) and sum <= limit:
                held += 1
        collector.count = held
        if held >= collector.capacity:
            tighten(collector)
            shortlist.flooded |= <Queries>1 << entry.slot


cdef inline void empty_shortlist(
    Kind* kind, Shortlist* shortlist, Estimator* estimator
) noexcept nogil:
    """Give each listed point that is within its query's threshold an exact sum, and offer it."""
    cdef Py_ssize_t i, part, count = 0, hit_count = 0
    cdef int32_t slot, start
    cdef uint32_t hits
    cdef floats threshold
    cdef const double* ids = shortlist.points.ids
    rank_entries(kind, shortlist, estimator)
    for i in range(shortlist.count):
        slot, start, hits = shortlist.entries[i].slot, shortlist.entries[i].start, 0
        threshold = splat_float(floats_of(&estimator.thresholds)[slot])
        for part in range(RUN_VECTORS):
            hits |= at_least_bits(
                threshold, shortlist.estimates[i].values[part]
            ) << part * FLOAT_LANES
        shortlist.entries[count] = Entry(slot, start, hits)
        count += hits != 0
        hit_count += population(hits)
        prefetch(ids + start + lowest_bit(hits | 1U << RUN - 1))
    shortlist.count = count
    spend(shortlist.batch, POINT_SCANNED, HIT_WORK * hit_count)
    if shortlist.points.format == FLOAT32:
        offer_hits(kind, shortlist, <float*>shortlist.points.data)
    else:
        offer_hits(kind, shortlist, <double*>shortlist.points.data)
    shortlist.count = shortlist.ranked = 0
