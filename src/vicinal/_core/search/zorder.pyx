"""Ordering queries so that neighbours come together, to share a packet and the cache.

An entry of an order is an int64 whose upper half is a query's row. The lower half is free.

A round deals a run of queries into equal cells over its own extent, numbered along a Z-shaped
curve. Each crowded cell then gets a round of its own, so clumps and outliers do no harm.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.string cimport memset

from vicinal._core.base.arrays cimport Points, doubles, int64s, value, view_points
from vicinal._core.base.job cimport Job
from vicinal._core.base.lanes cimport (
    LANES,
    lanes,
    load_some,
    maximum,
    minimum,
    population,
    splat,
    store_int32,
    vectors_in,
)
from vicinal._core.base.scratch cimport Scratch, take

cdef enum:
    # With no more cells than this, their ends stay in cache.
    MOST_CELLS = 1 << 14
    QUERIES_PER_CELL = 4
    LONGEST_UNSORTED = 24
    # Only data that spans dozens of orders of magnitude could use more.
    MOST_ROUNDS = 8
    SAMPLE_SIZE = 32
    QUERIES_PER_STEP = 2048
    BLOCK = 128


cdef struct Axis:
    # Values are halved, so that no difference overflows.
    double origin
    double width
    double cell_width  # weighted
    uint32_t key_bits  # those of a cell's number that give its place on this axis


cdef struct Room:
    Axis* axes
    uint32_t* table  # a value for each cell


cdef class ZOrder(Job):
    """Sort the entries, whose lower halves are 0, into `order`. They are overwritten.

    Run it three times, with `next_pass` between. The passes find each query's cell in the first
    round, deal the queries in a single step, and refine the cells.
    """

    cdef tuple owners
    cdef Points queries
    cdef const double* weights
    cdef uint64_t* entries
    cdef uint64_t* order
    cdef Py_ssize_t count, passes
    # Of the first round.
    cdef Axis* axes
    cdef uint32_t* ends
    cdef Py_ssize_t cells

    def __init__(self, queries, weights, entries, order):
        view_points(&self.queries, queries, None)
        self.count = self.total = len(entries)
        self.grain = 8 * QUERIES_PER_STEP
        axes = bytearray(self.queries.dims * sizeof(Axis))
        ends = bytearray(min(self.count + 1, MOST_CELLS) * sizeof(uint32_t))
        self.owners = queries, weights, entries, order, axes, ends
        self.weights = doubles(weights, self.queries.dims)
        self.entries = <uint64_t*>int64s(entries, self.count)
        self.order = <uint64_t*>int64s(order, self.count)
        self.axes, self.ends = <Axis*><char*>axes, <uint32_t*><char*>ends
        self.cells = self.plan_cells(self.axes, self.entries, self.count)

    def next_pass(self):
        self.passes += 1
        self.cursor = 0
        self.total = 1 if self.passes == 1 else self.cells
        self.grain = 1 + self.cells * QUERIES_PER_STEP // (self.count + 1)

    cdef inline Room lay_out(self, Scratch* scratch) noexcept nogil:
        return Room(
            <Axis*>take(scratch, self.queries.dims, sizeof(Axis)),
            <uint32_t*>take(scratch, self.cells, sizeof(uint32_t)),
        )

    cdef void reserve(self, Scratch* scratch) noexcept nogil:
        self.lay_out(scratch)

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop, Scratch scratch) noexcept nogil:
        cdef Room room = self.lay_out(&scratch)
        if self.passes == 0:
            self.number_cells(self.axes, room.table, self.entries + start, stop - start)
        elif self.passes == 1:
            deal(self.entries, self.count, self.ends, self.cells, self.order)
        elif self.cells > 1:
            self.refine(&room, self.ends[start - 1] if start else 0, self.ends[stop - 1], 1)

    cdef void refine(
        self, Room* room, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t rounds
    ) noexcept nogil:
        """Sort the crowded cells in a run of the order, whose entries hold their cells' numbers."""
        cdef uint64_t* order = self.order
        cdef uint64_t* entries
        cdef Py_ssize_t i, end, cells
        while start + LONGEST_UNSORTED < stop and rounds < MOST_ROUNDS and not self.cancelled:
            end = start + LONGEST_UNSORTED
            if <uint32_t>order[end] != <uint32_t>order[start]:
                start += 1
                continue
            while end < stop and <uint32_t>order[end] == <uint32_t>order[start]:
                end += 1
            cells = self.plan_cells(room.axes, order + start, end - start)
            if cells > 1:
                entries = self.entries + start
                for i in range(end - start):
                    entries[i] = order[start + i] >> 32 << 32
                self.number_cells(room.axes, room.table, entries, end - start)
                deal(entries, end - start, room.table, cells, order + start)
                self.refine(room, start, end, rounds + 1)
            start = end

    cdef bint measure(
        self, Axis* axes, const uint64_t* entries, Py_ssize_t count, Py_ssize_t step
    ) noexcept nogil:
        """Bound every `step`-th query, and return whether they differ."""
        cdef Points queries = self.queries
        cdef Py_ssize_t i, axis
        cdef double least, most, position, width, widest = 0
        for axis in range(queries.dims):
            least, most, i = INFINITY, -INFINITY, 0
            while i < count:
                position = value(&queries, entries[i] >> 32, axis)
                least, most = min(least, position), max(most, position)
                i += step
            width = most / 2 - least / 2
            axes[axis] = Axis(least / 2, width, width, 0)
            if self.weights != NULL:
                axes[axis].cell_width *= self.weights[axis]
            widest = max(widest, axes[axis].cell_width)
        return widest > 0

    cdef Py_ssize_t plan_cells(
        self, Axis* axes, const uint64_t* entries, Py_ssize_t count
    ) noexcept nogil:
        """Halve the cells on their widest axis until there are enough; return how many."""
        cdef Py_ssize_t i, widest, cells = 2
        cdef uint32_t bit
        if not self.measure(axes, entries, count, count // SAMPLE_SIZE | 1):
            if count < 2 * SAMPLE_SIZE or not self.measure(axes, entries, count, 1):
                return 1
        while cells < MOST_CELLS and cells * QUERIES_PER_CELL < count:
            cells *= 2
        bit = cells // 2
        while bit:
            widest = 0
            for i in range(1, self.queries.dims):
                widest = i if axes[i].cell_width > axes[widest].cell_width else widest
            axes[widest].key_bits |= bit
            axes[widest].cell_width /= 2
            bit //= 2
        return cells

    cdef void number_cells(
        self, const Axis* axes, uint32_t* keys, uint64_t* entries, Py_ssize_t count
    ) noexcept nogil:
        """Put each query's cell in the lower half of its entry. The end cells reach to infinity."""
        cdef Points queries = self.queries
        cdef Py_ssize_t i, which, places, start, size
        cdef Axis axis
        cdef uint32_t key
        cdef lanes place
        cdef double positions[BLOCK]
        cdef int32_t found[BLOCK]
        for which in range(queries.dims):
            axis = axes[which]
            if not axis.key_bits:
                continue
            places, key = 1 << population(axis.key_bits), 0
            for i in range(places):
                keys[i] = key
                key = (key - axis.key_bits) & axis.key_bits  # This counts up within those bits.
            start = 0
            while start < count:
                size = min(count - start, <Py_ssize_t>BLOCK)
                for i in range(size):
                    positions[i] = value(&queries, entries[start + i] >> 32, which)
                for i in range(vectors_in(size)):
                    place = load_some(positions + i * LANES, size - i * LANES) * splat(0.5)
                    place = (place - splat(axis.origin)) * splat(places / axis.width)
                    place = minimum(maximum(place, splat(0)), splat(places - 1))
                    store_int32(found + i * LANES, place)
                for i in range(size):
                    entries[start + i] |= keys[found[i]]
                start += size


cdef inline void deal(
    const uint64_t* entries, Py_ssize_t count, uint32_t* ends, Py_ssize_t cells, uint64_t* order
) noexcept nogil:
    """A counting sort by the lower halves."""
    cdef Py_ssize_t i
    cdef uint32_t before = 0
    memset(ends, 0, cells * sizeof(uint32_t))
    for i in range(count):
        ends[<uint32_t>entries[i]] += 1
    for i in range(cells):
        ends[i], before = before, before + ends[i]
    for i in range(count):
        order[ends[<uint32_t>entries[i]]] = entries[i]
        ends[<uint32_t>entries[i]] += 1
