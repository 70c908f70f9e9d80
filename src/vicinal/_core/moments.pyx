"""The range, mean and variance of each column, and its sum over each class, in two passes.

Each column has a lane and is summed in the order of the rows. The rows of `table` are as long as
those of the points, rounded up to whole vectors; the spare lanes hold junk. They are:

    least | greatest | mean | 1 / range | sum of z**2 | sum of z, a row a class

where z = (x - mean) / range, which is within 1 so that its square neither overflows nor vanishes.
"""

from libc.float cimport DBL_MIN
from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from vicinal._core.arrays cimport Points, address, view_points
from vicinal._core.job cimport Job
from vicinal._core.lanes cimport (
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
    LEAST, GREATEST, MEAN, SCALE, SQUARES, CLASS_SUMS

cdef enum:
    VALUES_A_STEP = 1 << 16


def table_shape(Py_ssize_t dims, Py_ssize_t n_classes):
    return CLASS_SUMS + n_classes, round_up(dims, MOST_LANES)


cdef inline lanes read_before(const coordinate* source, const coordinate* end) noexcept nogil:
    cdef double values[MOST_LANES]
    cdef Py_ssize_t lane
    if end - source >= LANES:
        return read(source)
    for lane in range(LANES):
        values[lane] = source[lane] if lane < end - source else 0
    return load(values)


cdef inline void add_ranges(
    const Points* points, const coordinate* data, Py_ssize_t start, Py_ssize_t stop, double* table
) noexcept nogil:
    cdef Py_ssize_t i, part, dims = points.dims, width = round_up(dims, MOST_LANES)
    cdef const coordinate* end = data + points.count * dims
    cdef lanes x, share = splat(1.0 / points.count)
    cdef double* column
    for i in range(start, stop):
        for part in range(vectors_in(dims)):
            x, column = read_before(data + i * dims + part * LANES, end), table + part * LANES
            store(column + LEAST * width, minimum(load(column + LEAST * width), x))
            store(column + GREATEST * width, maximum(load(column + GREATEST * width), x))
            store(column + MEAN * width, load(column + MEAN * width) + x * share)


cdef inline void add_sums(
    const Points* points, const coordinate* data, Py_ssize_t start, Py_ssize_t stop, double* table,
    const int64_t* codes,
) noexcept nogil:
    cdef Py_ssize_t i, part, sums, dims = points.dims, width = round_up(dims, MOST_LANES)
    cdef const coordinate* end = data + points.count * dims
    cdef lanes z
    cdef double* column
    for i in range(start, stop):
        sums = (CLASS_SUMS + (0 if codes == NULL else codes[i])) * width
        for part in range(vectors_in(dims)):
            z, column = read_before(data + i * dims + part * LANES, end), table + part * LANES
            z = (z - load(column + MEAN * width)) * load(column + SCALE * width)
            store(column + SQUARES * width, load(column + SQUARES * width) + z * z)
            store(column + sums, load(column + sums) + z)


cdef class Summarise(Job):
    """Fill in a table of zeros, on one thread. Without `codes`, all rows are of class 0.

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
        self.grain = max(VALUES_A_STEP // self.points.dims, 1)
        self.pass_length = round_up(self.points.count, self.grain)
        self.total = self.pass_length + self.points.count

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
        cdef const Points* points = &self.points
        if start < self.pass_length:
            stop = min(stop, points.count)
            if points.single:
                add_ranges(points, <float*>points.data, start, stop, self.table)
            else:
                add_ranges(points, <double*>points.data, start, stop, self.table)
            return
        start, stop = start - self.pass_length, stop - self.pass_length
        if start == 0:
            self.set_scales()
        if points.single:
            add_sums(points, <float*>points.data, start, stop, self.table, self.codes)
        else:
            add_sums(points, <double*>points.data, start, stop, self.table, self.codes)

    def results(self):
        """Return the table's rows from the mean on, with those of the classes as one array."""
        table = self.owners[2][:, : self.points.dims]
        return table[MEAN], table[SCALE], table[SQUARES], table[CLASS_SUMS:]

    cdef inline void set_scales(self) noexcept nogil:
        cdef Py_ssize_t axis, width = round_up(self.points.dims, MOST_LANES)
        cdef double size
        for axis in range(self.points.dims):
            size = self.table[GREATEST * width + axis] - self.table[LEAST * width + axis]
            self.table[SCALE * width + axis] = 1 / size if size >= DBL_MIN else 0
