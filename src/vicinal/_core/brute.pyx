"""Brute force over points stored by rows: slabs that stay in cache, with partial distances."""

from vicinal._core.arrays cimport Points, value, view_points
from vicinal._core.collector cimport offer, tighten_if_due
from vicinal._core.job cimport carve
from vicinal._core.lanes cimport SLACK
from vicinal._core.structure cimport Batch, Collector, Structure, is_stopped, make_span, scan, span

cdef enum:
    BATCH_SIZE = 64
    # Turning a slab into columns pays for itself from this many queries.
    FEWEST_FOR_COLUMNS = 6
    SLAB_VALUES = 4096


cdef class Slabs(Structure):
    cdef Py_ssize_t slab_size

    def __init__(self, points, ids):
        self.arrays = points, ids
        view_points(&self.points, points, ids)
        self.slab_size = max(min(SLAB_VALUES // self.points.dims, 256) & ~15, 16)
        self.batch_size = BATCH_SIZE

    cdef Py_ssize_t scratch_bytes(self, Py_ssize_t queries) noexcept nogil:
        return 8 * (self.slab_size * self.points.dims + SLACK + queries) + 2 * 64

    cdef void search(self, Batch* batch) noexcept nogil:
        cdef Py_ssize_t start = 0
        while start < self.points.count and not is_stopped(batch, self.slab_size):
            if batch.count < FEWEST_FOR_COLUMNS:
                self.scan_rows(batch, start, min(start + self.slab_size, self.points.count))
            else:
                self.scan_columns(batch, start, min(self.slab_size, self.points.count - start))
            start += self.slab_size

    cdef inline void scan_rows(
        self, Batch* batch, Py_ssize_t start, Py_ssize_t stop
    ) noexcept nogil:
        cdef Py_ssize_t slot, row
        cdef Collector* collector
        for slot in range(batch.count):
            collector = batch.collectors + slot
            for row in range(start, stop):
                offer(collector, batch.metric.pair(
                    NULL, batch.metric, batch.queries + slot * batch.width, &self.points, row,
                    collector.limit,
                ), self.points.ids[row])

    cdef inline void scan_columns(
        self, Batch* batch, Py_ssize_t start, Py_ssize_t count
    ) noexcept nogil:
        cdef char* scratch = batch.scratch
        cdef span* spans = <span*>carve(&scratch, batch.count * sizeof(span))
        cdef double* columns = <double*>scratch
        cdef Py_ssize_t slot, row, axis, padded = (count + 15) & ~15
        cdef Points rows = self.points
        cdef Points slab = Points(columns, False, count, rows.dims, 1, padded, rows.ids + start)
        for row in range(padded):
            for axis in range(rows.dims):
                columns[axis * padded + row] = value(&rows, start + min(row, count - 1), axis)
        for slot in range(batch.count):
            spans[slot] = make_span(0, count, slot)
        scan(batch, &slab, spans, batch.count)
        for slot in range(batch.count):
            tighten_if_due(batch.collectors + slot)
