"""A batch of queries, and all that a structure does with one: measure, and count the work."""

from libc.stdint cimport int32_t, uint32_t
from libc.string cimport memset

from vicinal._core.base.arrays cimport FLOAT64, Points, element, value
from vicinal._core.base.job cimport Job, Watch
from vicinal._core.base.lanes cimport LANES, MOST_LANES, load_some, round_up, splat, store
from vicinal._core.base.scratch cimport Scratch, take, take_doubles
from vicinal._core.metric.compiled cimport Metric, Work
from vicinal._core.metric.rows cimport is_compact, read_row
from vicinal._core.search.boxes cimport Branches
from vicinal._core.search.collector cimport Collector, points_needed
from vicinal._core.search.spans cimport span

cdef enum:
    # A batch reports its work after this many nanoseconds of it.
    REPORTED_WORK = 20_000
    # Enough queries to hide latency, and few enough that their candidates stay in L1.
    BATCH_SIZE = 32
    # A packet is some or all of one batch.
    PACKET = BATCH_SIZE
    FEWEST_PACKED = 4
    MOST_PACKED_AXES = 128
    MOST_PACKED_NEIGHBOURS = 40


cdef struct Batch:
    const Metric* metric
    Py_ssize_t count
    Py_ssize_t width        # doubles from one query to the next; the padding is zero
    double* queries
    Collector* collectors
    int32_t* nearby         # for each query, the position of some stored points near it
    bint is_sorted          # whether each query is likely to lie near the one before
    double* row             # room for one point, with padding
    Scratch scratch
    Watch watch


cdef struct Frontier:
    # The branches that a sweep has still to open, and the leaves that it has found.
    span* branches
    Py_ssize_t branch_count
    span* leaves
    Py_ssize_t leaf_count


cdef struct Block:
    # Some queries, padded as in a batch, against a run of points. Their sums fill whole strips.
    const double* queries
    Py_ssize_t query_count
    Py_ssize_t start
    Py_ssize_t count
    double limit            # any sum above this may stand for another above it
    bint exact              # whether the others must be exact, rather than bounds from below


ctypedef void (*Scan)(void*, Batch*, const Points*, const span*, Py_ssize_t) noexcept nogil
ctypedef void (*Sums)(void*, const Metric*, const Points*, const Block*, double*) noexcept nogil
ctypedef void (*Sample)(void*, Batch*, const Points*, Py_ssize_t) noexcept nogil
ctypedef double (*Row)(
    void*, const Metric*, const double*, const Points*, Py_ssize_t, double
) noexcept nogil
ctypedef void (*Bound)(void*, const Metric*, const double*, const double*, double*) noexcept nogil
ctypedef void (*Expand)(
    void*, Batch*, const Branches*, const span*, Py_ssize_t, Frontier*
) noexcept nogil
ctypedef void (*Pack)(void*, Batch*, const Points*, const Branches*, uint32_t) noexcept nogil


cdef struct Kernels:
    # The loops of kernels.pyx, compiled for one kind of metric. Their first argument is NULL.
    Scan scan
    Sums block
    Sample sample
    Row row
    Bound bound_below
    Bound bound_above
    Expand expand
    Pack packet


cdef inline const Kernels* kernels_of(const Metric* metric) noexcept nogil:
    return <const Kernels*>metric.kernels


cdef inline const double* query_of(const Batch* batch, Py_ssize_t slot) noexcept nogil:
    return batch.queries + slot * batch.width


cdef inline bint can_pack(const Metric* metric, Py_ssize_t k) noexcept nogil:
    return (
        0 < k <= MOST_PACKED_NEIGHBOURS and metric.dims <= MOST_PACKED_AXES
        and kernels_of(metric).packet != NULL
    )


cdef inline bint suits_packets(const Batch* batch) noexcept nogil:
    return (
        batch.is_sorted and batch.count >= FEWEST_PACKED
        and can_pack(batch.metric, points_needed(batch.collectors))
    )


cdef inline void scan(
    Batch* batch, const Points* points, const span* spans, Py_ssize_t count
) noexcept nogil:
    """Offer the points of each span, stored axis by axis, to the collector of its query."""
    kernels_of(batch.metric).scan(NULL, batch, points, spans, count)


cdef inline double measure_row(
    const Batch* batch, Py_ssize_t slot, const Points* rows, Py_ssize_t row, double limit
) noexcept nogil:
    """The sum to one point that is stored as a row. It may be abandoned once past the limit."""
    cdef Points point
    if is_compact(rows):
        read_row(rows, row, batch.row)
        point = Points(batch.row, FLOAT64, 1, rows.dims, rows.dims, 1, NULL)
        rows, row = &point, 0
    return kernels_of(batch.metric).row(NULL, batch.metric, query_of(batch, slot), rows, row, limit)


cdef inline bint spend(Batch* batch, Work kind, Py_ssize_t amount) noexcept nogil:
    """Count some work, and return whether to stop, after Ctrl-C or because it is over budget.

    A structure that is told to stop may return at once, leaving its collectors in any state.
    """
    batch.watch.effort += amount * batch.metric.prices[<int>kind]
    if batch.watch.effort > REPORTED_WORK and not batch.watch.stopped:
        (<Job>batch.watch.job).look(&batch.watch)
    return batch.watch.stopped


cdef inline void lay_out_batch(
    Batch* batch, Scratch* scratch, const Metric* metric, Py_ssize_t size
) noexcept nogil:
    """What is left of the scratch goes to the structures."""
    batch.metric, batch.is_sorted = metric, False
    batch.width = round_up(metric.dims, MOST_LANES)
    batch.queries = take_doubles(scratch, size * batch.width)
    batch.collectors = <Collector*>take(scratch, size, sizeof(Collector))
    batch.nearby = <int32_t*>take(scratch, size, sizeof(int32_t))
    batch.row = take_doubles(scratch, batch.width)
    if batch.row != NULL:
        memset(batch.row + batch.width - MOST_LANES, 0, MOST_LANES * sizeof(double))
    batch.scratch = scratch[0]


cdef inline void load_queries(Batch* batch, Points queries, const Py_ssize_t* rows) noexcept nogil:
    cdef Py_ssize_t slot, part, axis, width = batch.width
    cdef double* query = batch.queries
    if queries.axis_step == 1 and queries.format == FLOAT64 and width == MOST_LANES:
        for slot in range(batch.count):
            for part in range(MOST_LANES // LANES):
                axis = part * LANES
                store(query + slot * MOST_LANES + axis, load_some(
                    <double*>element(&queries, rows[slot], 0) + axis, queries.dims - axis
                ))
        return
    for slot in range(batch.count):
        for part in range(MOST_LANES // LANES):
            store(query + width - MOST_LANES + part * LANES, splat(0))
        if queries.axis_step == 1 or is_compact(&queries):
            read_row(&queries, rows[slot], query)
        else:
            for axis in range(queries.dims):
                query[axis] = value(&queries, rows[slot], axis)
        query += width
