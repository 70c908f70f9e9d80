"""Equal cells on up to three axes. The last varies fastest, so a row of cells is one run."""

from libc.stdint cimport int32_t

from vicinal._core.base.arrays cimport Points, structs, value
from vicinal._core.base.lanes cimport (
    LANES,
    lanes,
    load,
    maximum,
    minimum,
    splat,
    store_int32,
    vectors_in,
)

cdef enum:
    GRID_AXES = 3
    CELL_BLOCK = 128


cdef struct GridAxis:
    Py_ssize_t axis
    Py_ssize_t cells
    double origin
    double density  # cells a unit


cdef inline Py_ssize_t read_axes(GridAxis* axes, object array) except -1:
    """Copy the axes, and return the number of cells."""
    cdef const GridAxis* given = <GridAxis*>structs(array, GRID_AXES, sizeof(GridAxis))
    cdef Py_ssize_t i, cells = 1
    for i in range(GRID_AXES):
        axes[i] = given[i]
        cells *= given[i].cells
    return cells


cdef inline lanes cells_on(const GridAxis* axis, lanes positions) noexcept nogil:
    """Cell numbers, once truncated. They never fall as the position rises, rounding included.

    The end cells reach to infinity.
    """
    cdef lanes cells = (positions - splat(axis.origin)) * splat(axis.density)
    return minimum(maximum(cells, splat(0)), splat(axis.cells - 1))


cdef inline void number_cells(
    const GridAxis* axes, const Points* points, Py_ssize_t start, Py_ssize_t count, int32_t* cells
) noexcept nogil:
    """The cells of up to CELL_BLOCK points."""
    cdef double positions[CELL_BLOCK]
    cdef int32_t places[CELL_BLOCK]
    cdef Points rows = points[0]
    cdef GridAxis axis
    cdef Py_ssize_t i, j
    for i in range(count):
        cells[i] = 0
    for i in range(count, CELL_BLOCK):
        positions[i] = 0
    for j in range(GRID_AXES):
        axis = axes[j]
        if axis.cells == 1:
            continue
        for i in range(count):
            positions[i] = value(&rows, start + i, axis.axis)
        for i in range(vectors_in(count)):
            store_int32(places + i * LANES, cells_on(&axis, load(positions + i * LANES)))
        for i in range(count):
            cells[i] = cells[i] * <int32_t>axis.cells + places[i]
