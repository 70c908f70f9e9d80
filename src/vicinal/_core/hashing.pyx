"""Tiny balls among points stored by rows: cells on many axes, found through a hash table.

Cells are so much wider than a ball that it meets one on most axes, and two on the rest.
The points stay where they are. Each slot of the table starts a chain of rows, which ends with -1.
"""

from libc.stdint cimport int32_t, uint32_t, uint64_t

from vicinal._core.arrays cimport Points, address, element, value, view_points
from vicinal._core.collector cimport offer_row
from vicinal._core.extent cimport radius_of
from vicinal._core.job cimport Job
from vicinal._core.lanes cimport (
    LANES,
    lanes,
    load,
    lowest_bit,
    maximum,
    minimum,
    prefetch,
    splat,
    store_int32,
    vectors_in,
)
from vicinal._core.measure cimport Measure
from vicinal._core.structure cimport Batch, Structure, is_stopped

cdef enum:
    AXES = 32
    BATCH_SIZE = 32
    MIDDLE_CELL = 1 << 29

MOST_AXES = AXES


cdef struct Plan:
    # Zeros follow the axes in use.
    Py_ssize_t count
    Py_ssize_t axes[AXES]
    double origins[AXES]
    double densities[AXES]  # cells a unit
    double reaches[AXES]    # of a ball of radius 1
    # A key is the sum of each cell number times its factor. Factor j is an odd multiple of 2**j,
    # so the cells that one ball meets all have different keys, and no row is offered twice.
    uint64_t factors[AXES]


def radius_within(Measure measure, double sum):
    """The radius that a search gives to a ball within this sum."""
    return radius_of(&measure.metric, sum)


cdef inline void pick_axes(
    const Plan* plan, const Points* points, Py_ssize_t row, double* centre
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(vectors_in(plan.count) * LANES):
        centre[j] = value(points, row, plan.axes[j])


cdef inline void find_cells(
    const Plan* plan, const double* centre, double radius, int32_t* cells
) noexcept nogil:
    """The cells at a signed radius from a centre. They never fall as it rises, as in cells.pxd."""
    cdef Py_ssize_t part, j
    cdef lanes places
    for part in range(vectors_in(plan.count)):
        j = part * LANES
        places = load(centre + j) + splat(radius) * load(plan.reaches + j)
        places = (places - load(plan.origins + j)) * load(plan.densities + j) + splat(MIDDLE_CELL)
        store_int32(cells + j, minimum(maximum(places, splat(0)), splat(2 * MIDDLE_CELL)))


cdef inline uint64_t key_of(const Plan* plan, const int32_t* cells) noexcept nogil:
    cdef Py_ssize_t j
    cdef uint64_t key = 0
    for j in range(plan.count):
        key += <uint32_t>cells[j] * plan.factors[j]
    return key


cdef class HashedCells(Structure):
    """Run a `Fill` before searching it."""

    cdef Plan plan
    cdef uint64_t* keys
    cdef int32_t* next_rows
    cdef int32_t* table
    cdef uint64_t table_size

    def __init__(self, points, ids, axes, keys, next_rows, table):
        """Each of `axes` is (axis, origin, density, reach, odd factor). `table` is full of -1."""
        self.arrays = points, ids, keys, next_rows, table
        view_points(&self.points, points, ids)
        if len(axes) > AXES:
            raise ValueError(f"cells have at most {AXES} axes")
        self.plan.count = len(axes)
        for j, (axis, origin, density, reach, factor) in enumerate(axes):
            self.plan.axes[j], self.plan.origins[j] = axis, origin
            self.plan.densities[j], self.plan.reaches[j] = density, reach
            self.plan.factors[j] = <uint64_t>factor << <int>j
        self.keys = <uint64_t*>address(keys)
        self.next_rows = <int32_t*>address(next_rows)
        self.table = <int32_t*>address(table)
        self.table_size = len(table)
        self.batch_size = BATCH_SIZE

    cdef inline int32_t* chain(self, uint64_t key) noexcept nogil:
        return self.table + ((key >> 32) * self.table_size >> 32)

    cdef void search(self, Batch* batch) noexcept nogil:
        cdef Points queries = Points(batch.queries, False, batch.count, 0, batch.width, 1, NULL)
        cdef double centres[BATCH_SIZE][AXES]
        cdef int32_t cells[BATCH_SIZE][AXES]
        cdef uint64_t keys[BATCH_SIZE]
        cdef Py_ssize_t slot, row
        for slot in range(batch.count):
            pick_axes(&self.plan, &queries, slot, centres[slot])
            find_cells(&self.plan, centres[slot], 0, cells[slot])
            keys[slot] = key_of(&self.plan, cells[slot])
            prefetch(self.chain(keys[slot]))
        for slot in range(batch.count):
            row = max(self.chain(keys[slot])[0], 0)
            prefetch(self.keys + row)
            prefetch(self.next_rows + row)
            prefetch(self.points.ids + row)
            prefetch(element(&self.points, row, 0))
        # A query's own cell comes first, since a point there shrinks its ball.
        for slot in range(batch.count):
            self.scan_cell(batch, slot, keys[slot])
        for slot in range(batch.count):
            self.scan_other_cells(batch, slot, centres[slot], cells[slot], keys[slot])

    cdef inline void scan_cell(self, Batch* batch, Py_ssize_t slot, uint64_t key) noexcept nogil:
        cdef Py_ssize_t row = self.chain(key)[0]
        while row >= 0 and not is_stopped(batch, 1):
            if self.keys[row] == key:
                offer_row(batch, slot, &self.points, row)
            row = self.next_rows[row]

    cdef inline void scan_other_cells(
        self, Batch* batch, Py_ssize_t slot, const double* centre, const int32_t* own, uint64_t key
    ) noexcept nogil:
        cdef int32_t first[AXES]
        cdef int32_t last[AXES]
        cdef uint64_t steps[AXES]  # of the key, to the other cell on an axis
        cdef Py_ssize_t i, j, row, crossed = 0, spans = 0
        cdef double radius = radius_of(batch.metric, max(batch.collectors[slot].limit, 0))
        find_cells(&self.plan, centre, -radius, first)
        find_cells(&self.plan, centre, radius, last)
        for j in range(self.plan.count):
            spans |= last[j] - first[j]
        if spans == 0:
            return
        for j in range(self.plan.count):
            steps[crossed] = <uint64_t>(first[j] - own[j] + last[j] - own[j]) * self.plan.factors[j]
            crossed += first[j] != last[j]
        # A ball too large for the plan meets three cells on an axis, or more cells than rows.
        if spans > 1 or self.points.count >> crossed == 0:
            for row in range(self.points.count):
                if self.keys[row] != key and not is_stopped(batch, 1):
                    offer_row(batch, slot, &self.points, row)
            return
        # In Gray's order, each cell differs from the one before on one axis.
        for i in range(1, <Py_ssize_t>1 << crossed):
            j = lowest_bit(i)
            key += steps[j]
            steps[j] = -steps[j]
            self.scan_cell(batch, slot, key)


cdef class Fill(Job):
    """Work out the rows' keys, and chain them. Run it on one thread."""

    cdef HashedCells cells

    def __init__(self, HashedCells cells):
        self.cells = cells
        self.total = cells.points.count
        self.grain = 1024

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
        cdef double centre[AXES]
        cdef int32_t cells[AXES]
        cdef Points points = self.cells.points
        cdef Py_ssize_t row
        cdef int32_t* chain
        for row in range(start, stop):
            pick_axes(&self.cells.plan, &points, row, centre)
            find_cells(&self.cells.plan, centre, 0, cells)
            self.cells.keys[row] = key_of(&self.cells.plan, cells)
        for row in range(start, stop):
            chain = self.cells.chain(self.cells.keys[row])
            self.cells.next_rows[row] = chain[0]
            chain[0] = row
