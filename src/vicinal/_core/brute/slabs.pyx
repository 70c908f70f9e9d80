"""Brute force over points stored by rows: slabs that stay in cache, with partial distances."""

from libc.stdint cimport int32_t

from vicinal._core.base.arrays cimport Points, element, item_bytes, value, view_stored_rows
from vicinal._core.base.lanes cimport MOST_LANES, SLACK, prefetch, round_up
from vicinal._core.base.scratch cimport Scratch, take, take_doubles
from vicinal._core.metric.compiled cimport BYTE_FETCHED, POINT_SCANNED
from vicinal._core.metric.rows cimport is_compact, read_row
from vicinal._core.search.batch cimport Batch, kernels_of, measure_row, scan, spend
from vicinal._core.search.collector cimport (
    Collector,
    Filter,
    filter_of,
    is_filtered,
    lets_through,
    limit_of,
    offer,
    points_needed,
    refresh_limit,
)
from vicinal._core.search.seeding cimport SAMPLE_UNIT, lay_out_seeding, seed_limits
from vicinal._core.search.spans cimport STRIP, make_span, span
from vicinal._core.search.structure cimport Structure

cdef enum:
    BATCH_SIZE = 64
    # Turning a slab into columns pays for itself from this many queries, or with short rows.
    FEWEST_FOR_COLUMNS = 6
    # A slab stays in the first cache, and limits are lowered after each.
    SLAB_VALUES = 4096
    MOST_SLAB_POINTS = 256
    # A slab is cut short after this many rows, so that the search can be stopped.
    MOST_SKIPPED = 1 << 16
    # Testing a row against a filter takes as long as fetching this many bytes.
    SKIPPED_BYTES = 40
    # What the smallest collector has room for.
    MOST_SAMPLED = 4 * SLACK


cdef struct Workspace:
    span* spans
    int32_t* rows
    double* ids
    double* columns


cdef class Slabs(Structure):
    cdef Py_ssize_t slab_size

    def __init__(self, points, ids):
        self.arrays = points, ids
        view_stored_rows(&self.points, points, ids)
        self.slab_size = min(SLAB_VALUES // self.points.dims, <Py_ssize_t>MOST_SLAB_POINTS) & -STRIP
        self.slab_size = max(self.slab_size, <Py_ssize_t>STRIP)
        self.batch_size = BATCH_SIZE

    cdef inline Workspace lay_out(self, Scratch* scratch, Py_ssize_t queries) noexcept nogil:
        lay_out_seeding(scratch, queries)  # Seeding runs while these are in use.
        return Workspace(
            <span*>take(scratch, queries, sizeof(span)),
            <int32_t*>take(scratch, self.slab_size, sizeof(int32_t)),
            take_doubles(scratch, self.slab_size + SLACK),
            take_doubles(scratch, self.slab_size * self.points.dims + SLACK),
        )

    cdef void reserve(self, Scratch* scratch, Py_ssize_t queries) noexcept nogil:
        self.lay_out(scratch, queries)

    cdef void search(self, Batch* batch) noexcept nogil:
        cdef Scratch scratch = batch.scratch
        cdef Workspace space = self.lay_out(&scratch, batch.count)
        cdef Py_ssize_t count, skipped, start, stop = 0
        cdef Py_ssize_t row_bytes = self.points.dims * item_bytes(&self.points)
        cdef bint by_rows = kernels_of(batch.metric).scan == NULL or (
            batch.count < FEWEST_FOR_COLUMNS and self.points.dims > MOST_LANES
        )
        while stop < self.points.count:
            start = stop
            count = self.list_rows(batch.collectors, space.rows, &stop)
            skipped = stop - start - count
            if spend(batch, BYTE_FETCHED, count * row_bytes + skipped * SKIPPED_BYTES):
                return
            if by_rows:
                self.scan_rows(batch, space.rows, count)
            elif count:
                self.scan_columns(batch, &space, count, start == 0, stop == self.points.count)

    cdef inline Py_ssize_t list_rows(
        self, const Collector* collector, int32_t* rows, Py_ssize_t* cursor
    ) noexcept nogil:
        """List the next slab, of rows that pass any filter, and return how many."""
        cdef Py_ssize_t row = cursor[0], count = 0, size = self.slab_size
        cdef Py_ssize_t stop = min(row + MOST_SKIPPED, self.points.count)
        cdef const double* ids = self.points.ids
        cdef Filter filter = filter_of(collector)
        cdef bint filters = is_filtered(collector)
        while row < stop:
            row += 1
            if not filters or lets_through(&filter, <Py_ssize_t>ids[row - 1]):
                prefetch(element(&self.points, row - 1, 0))
                rows[count] = row - 1
                count += 1
                if count == size:
                    break
        cursor[0] = row
        return count

    cdef inline void scan_rows(
        self, Batch* batch, const int32_t* rows, Py_ssize_t count
    ) noexcept nogil:
        cdef Py_ssize_t slot, i
        cdef Collector* collector
        cdef double sum
        # A row costs about twice what a point of a strip does.
        spend(batch, POINT_SCANNED, 2 * batch.count * count)
        for slot in range(batch.count):
            collector = batch.collectors + slot
            for i in range(count):
                sum = measure_row(batch, slot, &self.points, rows[i], limit_of(collector))
                offer(collector, sum, self.points.ids[rows[i]])

    cdef inline void scan_columns(
        self, Batch* batch, const Workspace* space, Py_ssize_t count, bint is_first, bint is_last
    ) noexcept nogil:
        cdef Py_ssize_t slot, i, row, axis, padded = round_up(count, STRIP)
        cdef Points rows = self.points
        cdef span* spans = space.spans
        cdef double* columns = space.columns
        cdef Points slab = Points(columns, False, count, rows.dims, 1, padded, space.ids)
        for i in range(padded):
            row = space.rows[min(i, count - 1)]
            slab.ids[i] = rows.ids[row]
            if is_compact(&rows):
                read_row(&rows, row, batch.row)
            for axis in range(rows.dims):
                columns[axis * padded + i] = (
                    batch.row[axis] if is_compact(&rows) else value(&rows, row, axis)
                )
        # Measuring the first points twice is cheaper than selecting among them all.
        cdef Py_ssize_t k = points_needed(batch.collectors)
        cdef Py_ssize_t sample = min(count, <Py_ssize_t>MOST_SAMPLED) & -SAMPLE_UNIT
        if is_first and 0 < 3 * k <= sample:
            for slot in range(batch.count):
                batch.nearby[slot] = 0
            seed_limits(batch, &slab, sample, k)
        for slot in range(batch.count):
            spans[slot] = make_span(0, count, slot)
        scan(batch, &slab, spans, batch.count)
        for slot in range(0 if is_last else batch.count):
            refresh_limit(batch.collectors + slot)
