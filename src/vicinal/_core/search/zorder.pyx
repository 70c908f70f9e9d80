"""Ordering queries so that neighbours come together, to share a packet and the cache.

An entry of an order is an int64 whose upper half is a query's row. The lower half is free.

A round deals a run of queries into equal cells over its own extent, numbered along a Z-shaped
curve. Each crowded cell then gets a round of its own, so clumps and outliers do no harm.
"""

from libc.math cimport INFINITY
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy, memset

from vicinal._core.base.arrays cimport Points, doubles, int64s, value, view_points
from vicinal._core.base.job cimport Job
from vicinal._core.base.lanes cimport population
from vicinal._core.base.scratch cimport Scratch, take

cdef enum:
    # With no more cells than this, their ends stay in cache.
    MOST_CELLS = 1 << 14
    QUERIES_PER_CELL = 2
    LONGEST_UNSORTED = 12
    # Only data that spans dozens of orders of magnitude could use more.
    MOST_ROUNDS = 8
    SAMPLE_SIZE = 32
    QUERIES_PER_STEP = 2048


cdef struct Axis:
    # Values are halved, so that no difference overflows.
    double origin
    double width
    double cell_width  # weighted
    uint32_t key_bits  # those of a cell's number that give its place on this axis


cdef struct Room:
    Axis* axes
    uint32_t* keys  # for each place on one axis
    uint32_t* ends  # for each cell


cdef class ZOrder(Job):
    """Sort an order whose lower halves are 0. Run it twice, with `next_pass` between."""

    cdef tuple owners
    cdef Points queries
    cdef const double* weights
    cdef uint64_t* order
    cdef uint64_t* dealt
    cdef Py_ssize_t count
    cdef uint32_t* cell_ends
    cdef Py_ssize_t cell_count

    def __init__(self, queries, weights, order):
        self.count = len(order)
        dealt, cell_ends = order.copy(), bytearray(4 * min(self.count + 1, MOST_CELLS))
        self.owners = queries, weights, order, dealt, cell_ends
        view_points(&self.queries, queries, None)
        self.weights = doubles(weights, self.queries.dims)
        self.order = <uint64_t*>int64s(order, self.count)
        self.dealt = <uint64_t*>int64s(dealt, self.count)
        self.cell_ends = <uint32_t*><char*>cell_ends
        self.total = self.grain = 1

    def next_pass(self):
        """The first pass is the first round. The second shares out its cells."""
        self.cursor, self.total = 0, self.cell_count
        self.grain = 1 + self.cell_count * QUERIES_PER_STEP // (self.count + 1)

    cdef inline Room lay_out(self, Scratch* scratch) noexcept nogil:
        cdef Py_ssize_t cells = min(self.count + 1, <Py_ssize_t>MOST_CELLS)
        return Room(
            <Axis*>take(scratch, self.queries.dims, sizeof(Axis)),
            <uint32_t*>take(scratch, cells, sizeof(uint32_t)),
            <uint32_t*>take(scratch, cells, sizeof(uint32_t)),
        )

    cdef void reserve(self, Scratch* scratch) noexcept nogil:
        self.lay_out(scratch)

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop, Scratch scratch) noexcept nogil:
        cdef Room room = self.lay_out(&scratch)
        if self.cell_count:
            self.refine(&room, self.cell_ends[start - 1] if start else 0, self.cell_ends[stop - 1], 1)
        else:
            room.ends = self.cell_ends
            self.cell_count = self.deal(&room, 0, self.count)

    cdef void refine(
        self, Room* room, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t rounds
    ) noexcept nogil:
        """Sort the crowded cells of a run, whose entries hold their cells' numbers."""
        cdef uint64_t* order = self.order
        cdef Py_ssize_t i, end
        while start + LONGEST_UNSORTED < stop and rounds < MOST_ROUNDS and not self.cancelled:
            end = start + LONGEST_UNSORTED
            if <uint32_t>order[end] != <uint32_t>order[start]:
                start += 1
                continue
            while end < stop and <uint32_t>order[end] == <uint32_t>order[start]:
                end += 1
            for i in range(start, end):
                self.dealt[i] = order[i] >> 32 << 32
            if self.deal(room, start, end):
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

    cdef void add_places(
        self, Room* room, Py_ssize_t which, uint64_t* entries, Py_ssize_t count
    ) noexcept nogil:
        """Add each query's place on one axis to its cell's number."""
        cdef Axis axis = room.axes[which]
        cdef Points queries = self.queries
        cdef Py_ssize_t i, places = 1 << population(axis.key_bits)
        cdef uint32_t* keys = room.keys
        cdef uint32_t key = 0
        cdef double place, last = places - 1, density = places / axis.width
        for i in range(places):
            keys[i] = key
            key = (key - axis.key_bits) & axis.key_bits  # This counts up within those bits.
        for i in range(count):
            place = (value(&queries, entries[i] >> 32, which) / 2 - axis.origin) * density
            place = place if place > 0 else 0
            entries[i] |= keys[<Py_ssize_t>(place if place < last else last)]

    cdef Py_ssize_t deal(self, Room* room, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Move a run from `dealt` to `order`. Return the number of cells, or 0 if all are equal."""
        cdef uint64_t* entries = self.dealt + start
        cdef uint64_t* order = self.order + start
        cdef uint32_t* ends = room.ends
        cdef Axis* axes = room.axes
        cdef Py_ssize_t i, widest, count = stop - start, cells = 2
        cdef uint32_t bit, before = 0
        if not self.measure(axes, entries, count, count // SAMPLE_SIZE | 1):
            if count < 2 * SAMPLE_SIZE or not self.measure(axes, entries, count, 1):
                return 0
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
        for i in range(self.queries.dims):
            if axes[i].key_bits:
                self.add_places(room, i, entries, count)
        memset(ends, 0, cells * sizeof(uint32_t))
        for i in range(count):
            ends[<uint32_t>entries[i]] += 1
        for i in range(cells):
            ends[i], before = before, before + ends[i]
        for i in range(count):
            order[ends[<uint32_t>entries[i]]] = entries[i]
            ends[<uint32_t>entries[i]] += 1
        return cells
