"""Sorting points into the cells of a grid."""

from libc.stdint cimport int32_t

from vicinal._core.base.arrays cimport Points, int32s, view_points
from vicinal._core.base.job cimport Job
from vicinal._core.base.scratch cimport Scratch
from vicinal._core.grid.cells cimport CELL_BLOCK, GRID_AXES, GridAxis, number_cells, read_axes


cdef class CellSort(Job):
    """A counting sort by cell. Run it three times, with `next_pass` between."""

    cdef tuple owners
    cdef Points points
    cdef GridAxis axes[GRID_AXES]
    cdef int32_t* cells
    cdef int32_t* starts
    cdef int32_t* order
    cdef Py_ssize_t passes

    def __init__(self, points, axes, cells, starts, order):
        """`starts` is zero, and two longer than the number of cells; its last value is spare."""
        self.owners = points, cells, starts, order
        view_points(&self.points, points, None)
        self.starts = int32s(starts, read_axes(self.axes, axes) + 2)
        self.cells = int32s(cells, self.points.count)
        self.order = int32s(order, self.points.count)
        self.total = self.points.count
        self.grain = 32 * CELL_BLOCK

    def next_pass(self):
        """The first pass may use many threads, the other two only one."""
        cdef Py_ssize_t cell
        self.passes += 1
        self.cursor = 0
        if self.passes == 2:
            for cell in range(self.axes[0].cells * self.axes[1].cells * self.axes[2].cells):
                self.starts[cell + 2] += self.starts[cell + 1]

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop, Scratch scratch) noexcept nogil:
        cdef Py_ssize_t i, block
        cdef int32_t* cells = self.cells
        cdef int32_t* ends = self.starts + 1
        if self.passes == 0:
            for block in range((stop - start + CELL_BLOCK - 1) // CELL_BLOCK):
                i = start + block * CELL_BLOCK
                number_cells(
                    self.axes, &self.points, i, min(stop - i, <Py_ssize_t>CELL_BLOCK), cells + i
                )
        elif self.passes == 1:
            for i in range(start, stop):
                ends[cells[i] + 1] += 1
        else:
            for i in range(start, stop):
                self.order[ends[cells[i]]] = i
                ends[cells[i]] += 1
