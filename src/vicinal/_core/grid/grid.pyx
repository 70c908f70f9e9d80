"""Searching Elias's grid: scan the cells that a ball reaches, and widen it until it holds k points.

Where cells are empty or crowded, or a ball wraps round a periodic box, the query goes instead
through the boxes that group the cells and divide the crowded ones. So do queries that are dense
enough to share the work there.
"""

from libc.math cimport INFINITY, fabs, pow, sqrt
from libc.stdint cimport int32_t, uint64_t

from vicinal._core.base.arrays cimport Points, int32s, view_stored
from vicinal._core.base.lanes cimport (
    LANES,
    MOST_LANES,
    lanes,
    load,
    population,
    splat,
    store,
    store_int32,
    vectors_in,
)
from vicinal._core.base.scratch cimport Scratch, take
from vicinal._core.grid.caps cimport Cap, cap_radius, find_cap, has_caps
from vicinal._core.grid.cells cimport GRID_AXES, GridAxis, cells_on, number_cells, read_axes
from vicinal._core.metric.compiled cimport CHEBYSHEV, MANHATTAN, Metric
from vicinal._core.search.batch cimport (
    BATCH_SIZE,
    FEWEST_PACKED,
    Batch,
    kernels_of,
    scan,
    suits_packets,
)
from vicinal._core.search.boxes cimport Branches, view_branches
from vicinal._core.search.collector cimport (
    Collector,
    confirm_guess,
    guess_limit,
    limit_of,
    points_needed,
    withdraw_guess,
)
from vicinal._core.search.descent cimport ALL_CHILDREN, descend_from
from vicinal._core.search.extent cimport Extent, axis_radius, radius_of, sum_at
from vicinal._core.search.spans cimport LONGEST_SPAN, make_span, span
from vicinal._core.search.structure cimport Structure

cdef enum:
    # A ball that needs more rows, or many times the points that its cells should hold,
    # goes to the boxes.
    MOST_ROWS = 144
    MOST_CROWDING = 6
    CELL_POINTS = 2
    CHANCE_POINTS = 32
    CHANCE_FAILURES = 4
    # Each round's ball holds about three times the points of the one before.
    ROUNDS = 3
    # Each axis on which a query is outside cuts its ball's volume by about this factor.
    CAPS_PER_BALL = 3
    # One query in this many shows whether a batch is dense.
    PROBE_STEP = 4


cdef struct Balls:
    # The queries of one round. Arrays by axis hold the cells that each ball's bounding box meets.
    Py_ssize_t count
    int32_t slots[BATCH_SIZE]
    double radii[GRID_AXES][BATCH_SIZE + MOST_LANES]
    int32_t first[GRID_AXES][BATCH_SIZE + MOST_LANES]
    int32_t last[GRID_AXES][BATCH_SIZE + MOST_LANES]
    int32_t most_rows[BATCH_SIZE + MOST_LANES]  # in one slab, wherever the ball lay


cdef inline span* lay_out_rows(Scratch* scratch, Py_ssize_t queries) noexcept nogil:
    return <span*>take(scratch, queries * (MOST_ROWS + 1), sizeof(span))


cdef class Grid(Structure):
    cdef GridAxis axes[GRID_AXES]
    cdef const int32_t* starts
    cdef Branches branches
    cdef Extent box
    cdef Py_ssize_t used_axes
    cdef double spacing

    def __init__(self, points, ids, axes, starts, boxes, children, corners, double spacing):
        """`spacing` is the side of a cube that holds one point, on the axes in use.

        `corners` are the lower and the upper of the box that holds all the points.
        """
        self.arrays = points, ids, starts, boxes, children
        view_stored(&self.points, points, ids)
        self.starts = int32s(starts, read_axes(self.axes, axes) + 1)
        for i in range(GRID_AXES):
            self.used_axes += self.axes[i].cells > 1
        self.used_axes = max(self.used_axes, 1)
        self.branches = view_branches(boxes, children, self.points.dims)
        for i in range(min(self.points.dims, <Py_ssize_t>MOST_LANES)):
            self.box.lower[i], self.box.upper[i] = corners[0][i], corners[1][i]
        self.spacing = spacing
        self.batch_size = BATCH_SIZE

    cdef void reserve(self, Scratch* scratch, Py_ssize_t queries) noexcept nogil:
        lay_out_rows(scratch, queries)

    cdef inline bint has_dense_queries(self, const Batch* batch) noexcept nogil:
        cdef int32_t cells[BATCH_SIZE]
        cdef Points probes = Points(
            batch.queries, False, batch.count // PROBE_STEP, 0, PROBE_STEP * batch.width, 1, NULL
        )
        number_cells(self.axes, &probes, 0, probes.count, cells)
        cdef Py_ssize_t i, shared = 0
        for i in range(1, probes.count):
            shared += cells[i] == cells[i - 1]
        return 2 * shared > probes.count

    cdef inline double likely_radius(self, const Metric* metric, Py_ssize_t k) noexcept nogil:
        """The radius of a ball that nearly always holds k points, where density is even."""
        # The number in a ball is Poisson: this mean falls short of k about one time in ten.
        cdef double points = k + 1.6 * sqrt(k) + 0.8
        cdef double volume = 2  # of the ball of radius 1
        if self.used_axes == 2:
            volume = 2 if metric.norm == MANHATTAN else 4 if metric.norm == CHEBYSHEV else 3.14
        elif self.used_axes == 3:
            volume = 1.33 if metric.norm == MANHATTAN else 8 if metric.norm == CHEBYSHEV else 4.19
        return self.spacing * pow(points / volume, 1.0 / self.used_axes)

    cdef inline double likely_sum(
        self, const Metric* metric, const Cap* cap, double radius
    ) noexcept nogil:
        """The sum within which a cap is about as large as a whole ball of this radius."""
        # As the sum passes the least, the cap deepens in proportion on the axes with a gap, and
        # widens by the p-th root on the others.
        cdef Py_ssize_t j
        cdef double gap, whole = sum_at(metric, radius), shortfall = 1, growth = 0
        for j in range(GRID_AXES - self.used_axes, GRID_AXES):
            gap = cap.gaps[self.axes[j].axis]
            if gap:
                shortfall *= CAPS_PER_BALL * (sum_at(metric, gap + radius) - sum_at(metric, gap))
                shortfall /= whole
            growth += 1 if gap else 1 / metric.p
        return cap.least_sum + whole * pow(shortfall, 1 / growth)

    cdef inline void find_cells(self, const Batch* batch, Balls* balls) noexcept nogil:
        cdef double centres[BATCH_SIZE + MOST_LANES]
        cdef Py_ssize_t i, j, part
        cdef GridAxis axis
        cdef lanes reach, unit_reach, across
        for j in range(GRID_AXES):
            axis = self.axes[j]
            store(centres + balls.count, splat(0))
            store(balls.radii[j] + balls.count, splat(0))
            for i in range(balls.count):
                centres[i] = batch.queries[balls.slots[i] * batch.width + axis.axis]
            unit_reach = splat(axis_radius(batch.metric, 1, axis.axis) if axis.cells > 1 else 1)
            for part in range(vectors_in(balls.count)):
                i = part * LANES
                reach = load(balls.radii[j] + i) * unit_reach
                store_int32(balls.first[j] + i, cells_on(&axis, load(centres + i) - reach))
                store_int32(balls.last[j] + i, cells_on(&axis, load(centres + i) + reach))
                if j == 1:
                    across = cells_on(&axis, splat(axis.origin) + reach + reach)
                    store_int32(balls.most_rows + i, across + splat(2))

    cdef inline bint wraps(self, const Batch* batch, Py_ssize_t slot, double radius) noexcept nogil:
        cdef Py_ssize_t j, axis
        cdef double period, reach
        for j in range(GRID_AXES):
            axis = self.axes[j].axis
            period = batch.metric.periods[axis]
            reach = axis_radius(batch.metric, radius, axis)
            reach += fabs(batch.queries[slot * batch.width + axis] - period / 2)
            if self.axes[j].cells > 1 and period < INFINITY and reach > 0.499999 * period:
                return True
        return False

    cdef inline Py_ssize_t list_rows(
        self, const Balls* balls, Py_ssize_t ball, span* spans
    ) noexcept nogil:
        """List the rows of cells that a ball meets; return -1 if the boxes would do better."""
        cdef Py_ssize_t first_slab = balls.first[0][ball]
        cdef Py_ssize_t slabs = balls.last[0][ball] + 1 - first_slab
        cdef Py_ssize_t first_row = balls.first[1][ball]
        cdef Py_ssize_t rows = balls.last[1][ball] + 1 - first_row
        cdef Py_ssize_t first_cell = balls.first[2][ball]
        cdef Py_ssize_t cells = balls.last[2][ball] + 1 - first_cell
        cdef Py_ssize_t row_step = self.axes[2].cells, slab_step = self.axes[1].cells * row_step
        cdef Py_ssize_t i, j, length, count = 0, points = 0, slot = balls.slots[ball]
        cdef const int32_t* corner = self.starts + first_slab * slab_step + first_row * row_step
        cdef const int32_t* row
        if slabs * rows > MOST_ROWS or balls.radii[0][ball] == INFINITY:
            return -1
        # One more row, if such a ball could meet it, makes the loop's end predictable.
        cdef Py_ssize_t most_rows = min(balls.most_rows[ball], self.axes[1].cells)
        most_rows = rows + (most_rows > rows)
        for i in range(slabs):
            for j in range(most_rows):
                row = corner + i * slab_step + min(j, rows - 1) * row_step + first_cell
                length = (row[cells] - row[0]) & -<Py_ssize_t>(j < rows)
                spans[count] = make_span(row[0], length, slot)
                count += length > 0
                points += length
        cdef Py_ssize_t expected = CELL_POINTS * slabs * rows * cells + CHANCE_POINTS
        if points > MOST_CROWDING * expected or points > LONGEST_SPAN:
            return -1
        return count

    cdef void search(self, Batch* batch) noexcept nogil:
        cdef uint64_t left = (<uint64_t>1 << batch.count) - 1
        cdef bint packs = suits_packets(batch)
        if not (packs and self.has_dense_queries(batch)):
            left = self.search_cells(batch)
        if packs and population(left) >= FEWEST_PACKED:
            kernels_of(batch.metric).packet(NULL, batch, &self.points, &self.branches, left)
        else:
            descend_from(
                batch, &self.points, &self.branches, left, self.branches.root, ALL_CHILDREN
            )

    cdef inline uint64_t search_cells(self, Batch* batch) noexcept nogil:
        """Return the queries that are left to the boxes, a bit for each."""
        cdef Balls balls
        cdef Py_ssize_t i, slot, count
        cdef uint64_t left = 0
        cdef double radius = INFINITY
        cdef bint may_be_cap = has_caps(batch, &self.box)
        if points_needed(batch.collectors) and self.spacing:
            radius = self.likely_radius(batch.metric, points_needed(batch.collectors))
        balls.count = batch.count
        for slot in range(batch.count):
            balls.slots[slot] = slot

        for _ in range(ROUNDS):
            self.size_balls(batch, &balls, radius, may_be_cap)
            left |= self.scan_balls(batch, &balls)
            count = 0
            for i in range(balls.count):
                balls.slots[count] = balls.slots[i]
                count += not confirm_guess(batch.collectors + balls.slots[i])
            balls.count = count
            # If most of a batch falls short, that is no chance: it lies in a gap.
            if not count or 2 * count > batch.count + CHANCE_FAILURES:
                break
            radius *= 3 if self.used_axes == 1 else 1.73 if self.used_axes == 2 else 1.44
        for i in range(balls.count):
            left |= <uint64_t>1 << balls.slots[i]
        return left

    cdef inline void size_balls(
        self, Batch* batch, Balls* balls, double radius, bint may_be_cap
    ) noexcept nogil:
        """Give each empty collector the limit of a ball of this radius, or of a cap as large."""
        cdef const Metric* metric = batch.metric
        cdef Collector* collector
        cdef Cap cap
        cdef Py_ssize_t i, j
        cdef bint is_cap
        cdef double guess, limit
        cdef double usual = sum_at(metric, radius), usual_radius = radius_of(metric, usual)
        for i in range(balls.count):
            collector = batch.collectors + balls.slots[i]
            is_cap = may_be_cap and find_cap(batch, balls.slots[i], &self.box, &cap)
            guess = self.likely_sum(metric, &cap, radius) if is_cap and usual < INFINITY else usual
            guess_limit(collector, guess)
            limit = limit_of(collector)
            if is_cap and limit < INFINITY:
                for j in range(GRID_AXES):
                    balls.radii[j][i] = cap_radius(metric, &cap, limit, self.axes[j].axis)
            else:
                balls.radii[0][i] = balls.radii[1][i] = balls.radii[2][i] = (
                    usual_radius if limit == usual else radius_of(metric, limit)
                )

    cdef inline uint64_t scan_balls(self, Batch* batch, Balls* balls) noexcept nogil:
        """Return the queries that are left to the boxes."""
        cdef Scratch scratch = batch.scratch
        cdef span* spans = lay_out_rows(&scratch, batch.count)
        cdef Py_ssize_t i, slot, rows, count = 0
        cdef uint64_t left = 0
        cdef bint is_periodic = batch.metric.periods != NULL
        self.find_cells(batch, balls)
        for i in range(balls.count):
            slot = balls.slots[i]
            rows = self.list_rows(balls, i, spans + count)
            if rows < 0 or (is_periodic and self.wraps(batch, slot, balls.radii[0][i])):
                withdraw_guess(batch.collectors + slot)
                left |= <uint64_t>1 << slot
            else:
                count += rows
        scan(batch, &self.points, spans, count)
        return left
