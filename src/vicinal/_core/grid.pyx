"""Searching Elias's grid: scan the cells that a ball reaches, and widen it until it holds k points.

Where cells are empty or crowded, or a ball wraps round a periodic box, the query goes instead
through the boxes that group the cells and divide the crowded ones.
"""

from libc.math cimport INFINITY, fabs, pow, sqrt
from libc.stdint cimport int32_t, uint8_t

from vicinal._core.arrays cimport address, view_points
from vicinal._core.cells cimport GRID_AXES, GridAxis, cell_on
from vicinal._core.collector cimport confirm_guess
from vicinal._core.job cimport carve
from vicinal._core.structure cimport (
    CHEBYSHEV,
    DIFFERING,
    EUCLIDEAN,
    LONGEST_SPAN,
    MANHATTAN,
    NEAREST,
    Batch,
    Branches,
    Collector,
    Metric,
    Structure,
    make_span,
    scan,
    span,
)
from vicinal._core.traversal cimport descend

cdef enum:
    BATCH_SIZE = 32
    # A ball that needs more rows, or many times the points that its cells should hold,
    # goes to the boxes.
    MOST_ROWS = 144
    MOST_CROWDING = 6
    # Each round's ball holds about three times the points of the one before.
    ROUNDS = 3

cdef enum State:
    DONE
    GUESSING
    KNOWN  # the limit needs no guess


cdef inline double radius_of(const Metric* metric, double sum) noexcept nogil:
    """No point within the sum differs by more than this on any one axis, weights aside."""
    if metric.norm == EUCLIDEAN:
        # The margins cover the rounding of the difference and of its power, and underflow.
        return sqrt(sum + 1e-307) * (1 + 1e-12)
    if metric.norm == MANHATTAN or metric.norm == CHEBYSHEV:
        return (sum + 1e-307) * (1 + 1e-12)
    if metric.norm == DIFFERING:
        return INFINITY
    return pow(sum + 1e-307, 1 / metric.p) * (1 + 1e-12)


cdef inline double sum_at(const Metric* metric, double radius) noexcept nogil:
    if metric.norm == EUCLIDEAN:
        return radius * radius
    if metric.norm == CHEBYSHEV:
        return radius
    return pow(radius, metric.p)


cdef class Grid(Structure):
    cdef GridAxis axes[GRID_AXES]
    cdef const int32_t* starts
    cdef Branches branches
    cdef Py_ssize_t used_axes
    cdef double spacing, points_a_cell

    def __init__(self, points, ids, axes, starts, boxes, children, double spacing):
        """`spacing` is the side of a cube that holds one point, on the axes in use."""
        self.arrays = points, ids, starts, boxes, children
        view_points(&self.points, points, ids)
        for i in range(GRID_AXES):
            self.axes[i] = (<GridAxis*>address(axes))[i]
            self.used_axes += self.axes[i].cells > 1
        self.used_axes = max(self.used_axes, 1)
        self.starts = <int32_t*>address(starts)
        self.branches = Branches(<double*>address(boxes), <span*>address(children), len(children) - 1)
        self.spacing = spacing
        self.points_a_cell = self.points.count / (len(starts) - 1.0)
        self.batch_size = BATCH_SIZE

    cdef Py_ssize_t scratch_bytes(self, Py_ssize_t queries) noexcept nogil:
        return queries * ((MOST_ROWS + 1) * sizeof(span) + 9) + 3 * 64

    cdef void locate(self, Batch* batch, Py_ssize_t k) noexcept nogil:
        cdef Py_ssize_t slot, i, cell
        for slot in range(batch.count):
            cell = 0
            for i in range(GRID_AXES):
                cell = cell * self.axes[i].cells + cell_on(
                    self.axes + i, batch.queries[slot * batch.width + self.axes[i].axis]
                )
            batch.homes[slot] = <int32_t>(cell * self.points_a_cell)

    cdef inline double likely_radius(self, const Metric* metric, Py_ssize_t k) noexcept nogil:
        """The radius of a ball that nearly always holds k points, where density is even."""
        cdef double volume = 2  # of the ball of radius 1
        if self.used_axes == 2:
            volume = 2 if metric.norm == MANHATTAN else 4 if metric.norm == CHEBYSHEV else 3.14
        elif self.used_axes == 3:
            volume = 1.33 if metric.norm == MANHATTAN else 8 if metric.norm == CHEBYSHEV else 4.19
        return self.spacing * pow((k + 1.6 * sqrt(k) + 0.8) / volume, 1.0 / self.used_axes)

    cdef inline Py_ssize_t list_rows(
        self, const Batch* batch, Py_ssize_t slot, double radius, span* spans
    ) noexcept nogil:
        """List the rows of cells that the ball's bounding box meets; -1 if the boxes do better."""
        cdef const Metric* metric = batch.metric
        cdef Py_ssize_t first[GRID_AXES]
        cdef Py_ssize_t last[GRID_AXES]
        cdef Py_ssize_t i, j, axis, start, length, count = 0, points = 0
        cdef const int32_t* row
        cdef double centre, reach
        for i in range(GRID_AXES):
            axis = self.axes[i].axis
            centre = batch.queries[slot * batch.width + axis]
            reach = radius
            if metric.weights != NULL:
                reach /= metric.weights[axis]
            if metric.periods != NULL and metric.periods[axis] < INFINITY:
                if fabs(centre - metric.periods[axis] / 2) + reach > 0.499999 * metric.periods[axis]:
                    return -1
            first[i] = cell_on(self.axes + i, centre - reach)
            last[i] = cell_on(self.axes + i, centre + reach)
        cdef Py_ssize_t rows = (last[0] - first[0] + 1) * (last[1] - first[1] + 1)
        if rows > MOST_ROWS or radius == INFINITY:
            return -1
        for i in range(first[0], last[0] + 1):
            for j in range(first[1], last[1] + 1):
                row = self.starts + (i * self.axes[1].cells + j) * self.axes[2].cells
                start = row[first[2]]
                length = row[last[2] + 1] - start
                spans[count] = make_span(start, length, slot)
                count += length > 0
                points += length
        cdef double expected = rows * (last[2] - first[2] + 1) * self.points_a_cell
        if points > MOST_CROWDING * (expected + 32) or points > LONGEST_SPAN:
            return -1
        return count

    cdef void search(self, Batch* batch) noexcept nogil:
        cdef char* scratch = batch.scratch
        cdef span* spans = <span*>carve(&scratch, batch.count * (MOST_ROWS + 1) * sizeof(span))
        cdef double* limits = <double*>carve(&scratch, batch.count * 8)
        cdef uint8_t* states = <uint8_t*>scratch
        cdef Collector* collector
        cdef Py_ssize_t slot, round, rows, count, guessing = 1
        cdef double radius = 0, guess
        if batch.collectors.rules.goal == NEAREST:
            radius = self.likely_radius(batch.metric, batch.collectors.k)
        for slot in range(batch.count):
            collector = batch.collectors + slot
            limits[slot] = collector.limit
            states[slot] = GUESSING if radius > 0 and collector.count == 0 else KNOWN

        for round in range(ROUNDS + 1):
            guess = sum_at(batch.metric, radius)
            count = 0
            for slot in range(batch.count):
                if states[slot] == DONE:
                    continue
                collector = batch.collectors + slot
                if states[slot] == GUESSING and guess < limits[slot]:
                    collector.limit = guess
                else:
                    states[slot] = DONE
                rows = -1
                if round < ROUNDS:
                    rows = self.list_rows(
                        batch, slot, radius_of(batch.metric, collector.limit), spans + count
                    )
                if rows >= 0:
                    count += rows
                    continue
                states[slot] = DONE
                collector.limit = limits[slot]
                descend(batch, &self.points, &self.branches, self.branches.root, slot)
            scan(batch, &self.points, spans, count)

            guessing = 0
            for slot in range(batch.count):
                if states[slot] == DONE or confirm_guess(batch.collectors + slot, limits[slot]):
                    states[slot] = DONE
                else:
                    guessing += 1
            if not guessing:
                return
            radius *= pow(3, 1.0 / self.used_axes)
