"""The range, mean and variance of each column, and its sum over each class, in two passes.

Each column has a lane and is summed in the order of the rows. The rows of `table` are as long as
those of the points, rounded up to whole vectors; the spare lanes hold junk. They are:

    least | greatest | mean | 1 / range | sum of z**2 | sum of z | the same, a row a class

where z = (x - mean) / range, which is within 1 so that its square neither overflows nor vanishes.
The mean is summed as an offset from the first row: else its rounding could dwarf a narrow range.
"""

from libc.float cimport DBL_MIN
from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from vicinal._core.base.arrays cimport Points, address, value, view_points
from vicinal._core.base.job cimport Job
from vicinal._core.base.lanes cimport (
    LANES,
    MOST_LANES,
    coordinate,
    lanes,
    load,
    maximum,
    minimum,
    read,
    round_up,
    splat,
    store,
    vectors_in,
)

cdef enum:
    LEAST, GREATEST, MEAN, SCALE, SQUARES, SUMS, CLASS_SUMS

cdef enum:
    # A step goes down its rows once for each vector of columns, so in C order they must be few.
    FEWEST_ROWS_PER_STEP = 16
    VALUES_PER_STEP = 1 << 11


def table_shape(Py_ssize_t dims, Py_ssize_t n_classes):
    return CLASS_SUMS + n_classes, round_up(dims, MOST_LANES)


cdef inline lanes read_axes(
    const Points* points, const coordinate* data, Py_ssize_t i, Py_ssize_t first
) noexcept nogil:
    """Read a row's coordinates from axis `first` on, whatever the layout."""
    cdef double values[MOST_LANES]
    cdef Py_ssize_t lane, at = i * points.point_step
    cdef Py_ssize_t last_row = max((points.count - 1) * points.point_step, 0)
    if points.axis_step == 1 and at + first + LANES <= last_row + points.dims:
        return read(data + at + first)
    for lane in range(LANES):
        values[lane] = data[at + min(first + lane, points.dims - 1) * points.axis_step]
    return load(values)


cdef inline void add_ranges(
    Points points, const coordinate* data, Py_ssize_t start, Py_ssize_t stop, double* table
) noexcept nogil:
    cdef Py_ssize_t i, part, width = round_up(points.dims, MOST_LANES)
    cdef lanes x, first, least, greatest, mean, share = splat(1.0 / points.count)
    for part in range(vectors_in(points.dims)):
        least, greatest = load(table + LEAST * width), load(table + GREATEST * width)
        mean, first = load(table + MEAN * width), read_axes(&points, data, 0, part * LANES)
        for i in range(start, stop):
            x = read_axes(&points, data, i, part * LANES)
            least, greatest = minimum(least, x), maximum(greatest, x)
            mean = mean + (x - first) * share
        store(table + LEAST * width, least)
        store(table + GREATEST * width, greatest)
        store(table + MEAN * width, mean)
        table += LANES


cdef inline void add_sums(
    Points points, const coordinate* data, Py_ssize_t start, Py_ssize_t stop, double* table,
    const int64_t* codes,
) noexcept nogil:
    cdef Py_ssize_t i, part, width = round_up(points.dims, MOST_LANES)
    cdef lanes z, mean, scale, squares, sums
    cdef double* class_sums
    for part in range(vectors_in(points.dims)):
        mean, scale = load(table + MEAN * width), load(table + SCALE * width)
        squares, sums = load(table + SQUARES * width), load(table + SUMS * width)
        for i in range(start, stop):
            z = (read_axes(&points, data, i, part * LANES) - mean) * scale
            squares, sums = squares + z * z, sums + z
            if codes != NULL:
                class_sums = table + (CLASS_SUMS + codes[i]) * width
                store(class_sums, load(class_sums) + z)
        store(table + SQUARES * width, squares)
        store(table + SUMS * width, sums)
        table += LANES


cdef class Summarise(Job):
    """Fill in a table of zeros, on one thread. The points may have any strides.

    A column whose range is 0, or too small to divide by, has z = 0.
    """

    cdef tuple owners
    cdef Points points
    cdef const int64_t* codes
    cdef double* table
    cdef Py_ssize_t pass_length

    def __init__(self, points, codes, table):
        self.owners = points, codes, table
        view_points(&self.points, points, None)
        self.codes, self.table = <int64_t*>address(codes), <double*>address(table)
        table[LEAST], table[GREATEST] = INFINITY, -INFINITY
        self.grain = max(VALUES_PER_STEP // max(abs(self.points.point_step), 1), FEWEST_ROWS_PER_STEP)
        self.pass_length = round_up(self.points.count, self.grain)
        self.total = self.pass_length + self.points.count

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
        cdef Points points = self.points
        if start < self.pass_length:
            stop = min(stop, points.count)
            if points.single:
                add_ranges(points, <float*>points.data, start, stop, self.table)
            else:
                add_ranges(points, <double*>points.data, start, stop, self.table)
            return
        start, stop = start - self.pass_length, stop - self.pass_length
        if start == 0:
            self.finish_first_pass()
        if points.single:
            add_sums(points, <float*>points.data, start, stop, self.table, self.codes)
        else:
            add_sums(points, <double*>points.data, start, stop, self.table, self.codes)

    def results(self):
        """Return the table's rows from the mean on, with those of the classes as one array."""
        table = self.owners[2][:, : self.points.dims]
        return table[MEAN], table[SCALE], table[SQUARES], table[SUMS], table[CLASS_SUMS:]

    cdef inline void finish_first_pass(self) noexcept nogil:
        cdef Py_ssize_t axis, width = round_up(self.points.dims, MOST_LANES)
        cdef double* means = self.table + MEAN * width
        cdef double size
        for axis in range(self.points.dims):
            means[axis] += value(&self.points, 0, axis)
            size = self.table[GREATEST * width + axis] - self.table[LEAST * width + axis]
            self.table[SCALE * width + axis] = 1 / size if size >= DBL_MIN else 0
