"""Brute force over points stored by rows: slabs that stay in cache, with partial distances."""

from vicinal._core.base.arrays cimport Points, item_bytes, value, view_stored_rows
from vicinal._core.base.lanes cimport MOST_LANES, SLACK, round_up
from vicinal._core.base.scratch cimport Scratch, take, take_doubles
from vicinal._core.metric.compiled cimport BYTE_FETCHED, POINT_SCANNED
from vicinal._core.metric.rows cimport is_compact, read_row
from vicinal._core.search.batch cimport Batch, kernels_of, measure_row, scan, spend
from vicinal._core.search.collector cimport Collector, limit_of, offer, points_needed, refresh_limit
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
    # What the smallest collector has room for.
    MOST_SAMPLED = 4 * SLACK


cdef struct Workspace:
    span* spans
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
            take_doubles(scratch, self.slab_size * self.points.dims + SLACK),
        )

    cdef void reserve(self, Scratch* scratch, Py_ssize_t queries) noexcept nogil:
        self.lay_out(scratch, queries)

    cdef void search(self, Batch* batch) noexcept nogil:
        cdef Py_ssize_t stop, start = 0
        cdef Py_ssize_t row_bytes = self.points.dims * item_bytes(&self.points)
        cdef bint by_rows = kernels_of(batch.metric).scan == NULL or (
            batch.count < FEWEST_FOR_COLUMNS and self.points.dims > MOST_LANES
        )
        while start < self.points.count:
            stop = min(start + self.slab_size, self.points.count)
            if spend(batch, BYTE_FETCHED, (stop - start) * row_bytes):
                return
            if by_rows:
                self.scan_rows(batch, start, stop)
            else:
                self.scan_columns(batch, start, stop - start)
            start = stop

    cdef inline void scan_rows(
        self, Batch* batch, Py_ssize_t start, Py_ssize_t stop
    ) noexcept nogil:
        cdef Py_ssize_t slot, row
        cdef Collector* collector
        cdef double sum
        # A row costs about twice what a point of a strip does.
        spend(batch, POINT_SCANNED, 2 * batch.count * (stop - start))
        for slot in range(batch.count):
            collector = batch.collectors + slot
            for row in range(start, stop):
                sum = measure_row(batch, slot, &self.points, row, limit_of(collector))
                offer(collector, sum, self.points.ids[row])

    cdef inline void scan_columns(
        self, Batch* batch, Py_ssize_t start, Py_ssize_t count
    ) noexcept nogil:
        cdef Py_ssize_t slot, row, axis, padded = round_up(count, STRIP)
        cdef Points rows = self.points
        cdef Scratch scratch = batch.scratch
        cdef Workspace space = self.lay_out(&scratch, batch.count)
        cdef span* spans = space.spans
        cdef double* columns = space.columns
        cdef Points slab = Points(columns, False, count, rows.dims, 1, padded, rows.ids + start)
        for row in range(padded):
            if is_compact(&rows):
                read_row(&rows, start + min(row, count - 1), batch.row)
            for axis in range(rows.dims):
                columns[axis * padded + row] = (
                    batch.row[axis] if is_compact(&rows)
                    else value(&rows, start + min(row, count - 1), axis)
                )
        # Measuring the first points twice is cheaper than selecting among them all.
        cdef Py_ssize_t k = points_needed(batch.collectors)
        cdef Py_ssize_t sample = min(count, <Py_ssize_t>MOST_SAMPLED) & -SAMPLE_UNIT
        if start == 0 and 0 < 3 * k <= sample:
            for slot in range(batch.count):
                batch.nearby[slot] = 0
            seed_limits(batch, &slab, sample, k)
        for slot in range(batch.count):
            spans[slot] = make_span(0, count, slot)
        scan(batch, &slab, spans, batch.count)
        if start + count == rows.count:
            return
        for slot in range(batch.count):
            refresh_limit(batch.collectors + slot)
