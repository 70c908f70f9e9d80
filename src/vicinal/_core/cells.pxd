"""Equal cells on up to three axes. The last varies fastest, so a row of cells is one run of points."""

cdef enum:
    GRID_AXES = 3


cdef struct GridAxis:
    Py_ssize_t axis
    Py_ssize_t cells
    double origin
    double density  # cells a unit


cdef inline Py_ssize_t cell_on(const GridAxis* axis, double position) noexcept nogil:
    """Never falls as the position rises, rounding included. The end cells reach to infinity."""
    cdef double cell = (position - axis.origin) * axis.density
    cell = cell if cell > 0 else 0
    return <Py_ssize_t>(cell if cell < axis.cells - 1 else axis.cells - 1)
