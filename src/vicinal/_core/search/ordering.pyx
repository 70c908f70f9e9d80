"""Ordering queries as a structure orders its points. Trees and grids use zorder.pyx instead.

An entry of an order is an int64. Its upper half is a query's row, and its lower half the position
of some stored points near that query.
"""

from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.string cimport memset

from vicinal._core.base.arrays cimport Points, int32s, int64s, view_any
from vicinal._core.base.job cimport Job, watch_for
from vicinal._core.base.scratch cimport Scratch, take
from vicinal._core.metric.compiled cimport CompiledMetric
from vicinal._core.search.batch cimport Batch, lay_out_batch, load_queries
from vicinal._core.search.structure cimport Structure

cdef enum:
    # With this few bins, their ends stay in cache.
    MOST_BINS = 1 << 12
    BATCHES_PER_STEP = 8


cdef class Locate(Job):
    """Fill in `nearby` for some rows of the queries, or for all if `rows` is None."""

    cdef tuple owners
    cdef Structure structure
    cdef CompiledMetric compiled
    cdef Points queries
    cdef const Py_ssize_t* rows
    cdef int32_t* nearby
    cdef Py_ssize_t k

    def __init__(
        self, Structure structure, CompiledMetric compiled, queries, rows, Py_ssize_t k, nearby
    ):
        self.owners = queries, rows, nearby
        self.structure, self.compiled, self.k = structure, compiled, k
        view_any(&self.queries, queries, None)
        self.total = len(queries if rows is None else rows)
        self.rows = <Py_ssize_t*>int64s(rows, self.total)
        self.nearby = int32s(nearby, self.total)
        self.grain = BATCHES_PER_STEP * structure.batch_size

    cdef inline Py_ssize_t* lay_out(self, Scratch* scratch, Batch* batch) noexcept nogil:
        cdef Py_ssize_t size = self.structure.batch_size
        cdef Py_ssize_t* rows = <Py_ssize_t*>take(scratch, size, sizeof(Py_ssize_t))
        lay_out_batch(batch, scratch, &self.compiled.metric, size)
        return rows

    cdef void reserve(self, Scratch* scratch) noexcept nogil:
        cdef Batch batch
        self.lay_out(scratch, &batch)
        self.structure.reserve(scratch, self.structure.batch_size)

    cdef inline Py_ssize_t row_at(self, Py_ssize_t place) noexcept nogil:
        return place if self.rows == NULL else self.rows[place]

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop, Scratch scratch) noexcept nogil:
        cdef Batch batch
        cdef Py_ssize_t slot
        cdef Py_ssize_t* rows = self.lay_out(&scratch, &batch)
        batch.watch = watch_for(self)
        while start < stop:
            batch.count = min(stop - start, self.structure.batch_size)
            batch.nearby = self.nearby + start
            for slot in range(batch.count):
                rows[slot] = self.row_at(start + slot)
            load_queries(&batch, self.queries, rows)
            self.structure.locate(&batch, self.k)
            start += batch.count

    def sort(self, order):
        """Once the job has run, fill in the order by a counting sort."""
        cdef uint64_t* entries = <uint64_t*>int64s(order, self.total)
        cdef const int32_t* nearby = self.nearby
        cdef uint32_t ends[MOST_BINS]
        cdef uint32_t held, before = 0
        cdef Py_ssize_t i, shift = 0
        while self.structure.points.count >> shift >= MOST_BINS:
            shift += 1
        with nogil:
            memset(ends, 0, sizeof(ends))
            for i in range(self.total):
                ends[nearby[i] >> shift] += 1
            for i in range(MOST_BINS):
                held = ends[i]
                ends[i] = before
                before += held
            for i in range(self.total):
                entries[ends[nearby[i] >> shift]] = <uint64_t>self.row_at(i) << 32 | nearby[i]
                ends[nearby[i] >> shift] += 1
