"""Brute force over points stored by rows: slabs that stay in cache, with partial distances."""

from vicinal._core.base.arrays cimport Points, value, view_points
from vicinal._core.search.collector cimport offer_row, tighten_if_due
from vicinal._core.base.job cimport carve
from vicinal._core.base.lanes cimport MOST_LANES, SLACK, round_up
from vicinal._core.search.seeding cimport SAMPLE_UNIT, seed_limits, seeding_bytes
from vicinal._core.search.structure cimport (
    NEAREST,
    STRIP,
    Batch,
    Structure,
    is_stopped,
    make_span,
    scan,
    span,
)

cdef enum:
    BATCH_SIZE = 64
    # Turning a slab into columns pays for itself from this many queries, or with short rows.
    FEWEST_FOR_COLUMNS = 6
    # A slab stays in the first cache, and limits are lowered after each.
    SLAB_VALUES = 4096
    MOST_SLAB_POINTS = 256
    # What the smallest collector has room for.
    MOST_SAMPLED = 4 * SLACK


cdef class Slabs(Structure):
    cdef Py_ssize_t slab_size

    def __init__(self, points, ids):
        self.arrays = points, ids
        view_points(&self.points, points, ids)
        self.slab_size = min(SLAB_VALUES // self.points.dims, <Py_ssize_t>MOST_SLAB_POINTS) & -STRIP
        self.slab_size = max(self.slab_size, <Py_ssize_t>STRIP)
        self.batch_size = BATCH_SIZE

    cdef Py_ssize_t scratch_bytes(self, Py_ssize_t queries) noexcept nogil:
        cdef Py_ssize_t values = self.slab_size * self.points.dims + SLACK + queries
        return 8 * values + seeding_bytes(queries) + 3 * 64

    cdef void search(self, Batch* batch) noexcept nogil:
        cdef Py_ssize_t start = 0
        while start < self.points.count and not is_stopped(batch, self.slab_size):
            if batch.count < FEWEST_FOR_COLUMNS and self.points.dims > MOST_LANES:
                self.scan_rows(batch, start, min(start + self.slab_size, self.points.count))
            else:
                self.scan_columns(batch, start, min(self.slab_size, self.points.count - start))
            start += self.slab_size

    cdef inline void scan_rows(
        self, Batch* batch, Py_ssize_t start, Py_ssize_t stop
    ) noexcept nogil:
        cdef Py_ssize_t slot, row
        for slot in range(batch.count):
            for row in range(start, stop):
                offer_row(batch, slot, &self.points, row)

    cdef inline void scan_columns(
        self, Batch* batch, Py_ssize_t start, Py_ssize_t count
    ) noexcept nogil:
        cdef Py_ssize_t slot, row, axis, padded = round_up(count, STRIP)
        cdef Points rows = self.points
        cdef char* scratch = batch.scratch + seeding_bytes(batch.count)
        cdef span* spans = <span*>carve(&scratch, batch.count * sizeof(span))
        cdef double* columns = <double*>(scratch + (-<size_t>scratch & 63))
        cdef Points slab = Points(columns, False, count, rows.dims, 1, padded, rows.ids + start)
        for row in range(padded):
            for axis in range(rows.dims):
                columns[axis * padded + row] = value(&rows, start + min(row, count - 1), axis)
        # Measuring the first points twice is cheaper than selecting among them all.
        cdef Py_ssize_t k = batch.collectors.k + batch.collectors.rules.skips
        cdef Py_ssize_t sample = min(count, <Py_ssize_t>MOST_SAMPLED) & -SAMPLE_UNIT
        if start == 0 and batch.collectors.rules.goal == NEAREST and 3 * k <= sample:
            for slot in range(batch.count):
                batch.homes[slot] = 0
            seed_limits(batch, &slab, sample, k)
        for slot in range(batch.count):
            spans[slot] = make_span(0, count, slot)
        scan(batch, &slab, spans, batch.count)
        if start + count == rows.count:
            return
        for slot in range(batch.count):
            tighten_if_due(batch.collectors + slot)
