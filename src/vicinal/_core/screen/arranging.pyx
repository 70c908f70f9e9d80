"""Putting a screen's points in tree order, by the leading columns of their images.

Any order is safe. A good one makes the boxes small, and the groups tight enough for their codes.
"""

from libc.stdint cimport int32_t, uint8_t, uint64_t
from libc.string cimport memcmp, memset

from vicinal._core.base.arrays cimport Points, element, int32s, item_bytes, view_stored_rows
from vicinal._core.base.job cimport Job, Watch, should_stop, watch_for
from vicinal._core.base.lanes cimport (
    LANES,
    SLACK,
    add_product,
    lanes,
    load,
    load_single,
    splat,
    store,
    store_single,
    total,
)
from vicinal._core.base.scratch cimport Scratch, take, take_doubles
from vicinal._core.screen.blocks cimport BLOCK, GROUP, singles
from vicinal._core.screen.projection cimport (
    LEADING,
    Projecting,
    Projection,
    lay_out_projecting,
    project,
    view_projection,
)
from vicinal._core.search.selection cimport order_ranks

cdef enum:
    PARTS = LEADING // LANES
    SPREAD_SAMPLE = 64
    # Each side of a split gets at least this many points, and this fraction of them.
    FEWEST_SPLIT_OFF = BLOCK // 2
    LEAST_FRACTION = 32
    # Codes cannot tell apart the points within about a 16th of a group's spread. A group is split
    # further if one of a few points has half a block of others so near.
    RESOLUTION = 16
    CROWD_PROBES = 3

FEWEST_IN_GROUP = FEWEST_SPLIT_OFF


cdef class FindKeys(Job):
    """Write the leading columns of each row's image."""

    cdef tuple owners
    cdef Points points
    cdef Projection projection
    cdef float* keys

    def __init__(self, points, projection, keys):
        self.owners = points, projection, keys
        view_stored_rows(&self.points, points, None)
        view_projection(&self.projection, projection)
        self.keys = singles(keys, self.points.count * LEADING)
        self.total, self.grain = self.points.count, BLOCK

    cdef inline (Projecting, double*) lay_out(self, Scratch* scratch) noexcept nogil:
        return (
            lay_out_projecting(scratch, &self.projection, self.grain),
            take_doubles(scratch, self.grain * self.projection.width),
        )

    cdef void reserve(self, Scratch* scratch) noexcept nogil:
        self.lay_out(scratch)

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop, Scratch scratch) noexcept nogil:
        cdef Py_ssize_t i, part
        cdef Projecting space
        cdef double* images
        space, images = self.lay_out(&scratch)
        project(
            &self.projection, &space, &self.points, NULL, start, stop - start, LEADING, images, NULL
        )
        for i in range(stop - start):
            for part in range(PARTS):
                store_single(
                    self.keys + (start + i) * LEADING + part * LANES,
                    load(images + i * self.projection.width + part * LANES),
                )


cdef struct Workspace:
    double* rows      # as doubles, for `order_ranks`
    double* values
    double* spare
    uint8_t* masks
    Watch watch


cdef class Arrange(Job):
    """List the distinct rows in tree order, and where each group starts.

    Each row in the list starts a chain of equal rows with rising ids, through `next_equal`.
    """

    cdef tuple owners
    cdef Points points
    cdef const float* keys
    cdef int32_t* rows
    cdef int32_t* next_equal
    cdef int32_t* first_points
    cdef readonly Py_ssize_t group_count

    def __init__(self, points, ids, keys, rows, next_equal, first_points):
        self.owners = points, ids, keys, rows, next_equal, first_points
        view_stored_rows(&self.points, points, ids)
        cdef Py_ssize_t count = self.points.count
        self.keys = singles(keys, count * LEADING)
        self.rows, self.next_equal = int32s(rows, count), int32s(next_equal, count)
        self.first_points = int32s(first_points, count // FEWEST_SPLIT_OFF + 2)
        self.total = self.grain = 1

    cdef inline Workspace lay_out(self, Scratch* scratch) noexcept nogil:
        cdef Py_ssize_t room = self.points.count + SLACK
        return Workspace(
            take_doubles(scratch, room), take_doubles(scratch, room),
            take_doubles(scratch, 2 * room), <uint8_t*>take(scratch, room, 1), watch_for(self),
        )

    cdef void reserve(self, Scratch* scratch) noexcept nogil:
        self.lay_out(scratch)

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop, Scratch scratch) noexcept nogil:
        cdef Workspace space = self.lay_out(&scratch)
        cdef Py_ssize_t i, count = 0
        self.chain_equal_rows(<int32_t*>space.spare, space.masks)
        for i in range(self.points.count):
            space.rows[count] = i
            count += space.masks[i]
        self.first_points[0] = 0
        self.split_into_groups(&space, space.rows, count)
        for i in range(count):
            self.rows[i] = <int32_t>space.rows[i]

    cdef inline const float* key_of(self, double row) noexcept nogil:
        return self.keys + <Py_ssize_t>row * LEADING

    cdef void chain_equal_rows(self, int32_t* latest, uint8_t* is_first) noexcept nogil:
        """A table holds the latest row with each hash. A collision only breaks a chain in two."""
        cdef const Points* points = &self.points
        cdef Py_ssize_t row, other, i, row_bytes = points.dims * item_bytes(points)
        cdef uint64_t hash, places = 2 * points.count
        memset(latest, -1, places * sizeof(int32_t))
        for row in range(points.count):
            hash = 0
            for i in range(LEADING // 2):
                hash ^= hash >> 29 ^ (<const uint64_t*>self.key_of(row))[i]
                hash *= 0x9E3779B97F4A7C15ULL
            hash = (hash >> 32) * places >> 32
            other, latest[hash] = latest[hash], row
            self.next_equal[row] = -1
            is_first[row] = (
                other < 0 or self.key_of(other)[0] != self.key_of(row)[0]
                or points.ids[other] > points.ids[row]
                or memcmp(element(points, other, 0), element(points, row, 0), row_bytes) != 0
            )
            if not is_first[row]:
                self.next_equal[other] = row

    cdef void split_into_groups(
        self, Workspace* space, double* rows, Py_ssize_t count
    ) noexcept nogil:
        if should_stop(&space.watch, count * LEADING):
            return
        cdef double variance = self.read_widest_column(rows, count, space.values)
        if count <= BLOCK or count <= GROUP and not self.is_crowded(rows, count, variance):
            self.split_into_blocks(space, rows, count)
            self.group_count = self.group_count + 1  # Under nonecheck, += needs the GIL.
            self.first_points[self.group_count] = rows + count - space.rows
            return
        cdef Py_ssize_t least = max(count // LEAST_FRACTION, <Py_ssize_t>FEWEST_SPLIT_OFF)
        cdef Py_ssize_t left = min(max(natural_split(space.values, count), least), count - least)
        order_ranks(space.values, rows, count, left, left + 1, space.spare, space.masks)
        self.split_into_groups(space, rows, left)
        self.split_into_groups(space, rows + left, count - left)

    cdef void split_into_blocks(
        self, Workspace* space, double* rows, Py_ssize_t count
    ) noexcept nogil:
        if count <= BLOCK:
            return
        cdef Py_ssize_t left = (count + BLOCK) // (2 * BLOCK) * BLOCK
        self.read_widest_column(rows, count, space.values)
        order_ranks(space.values, rows, count, left, left + 1, space.spare, space.masks)
        self.split_into_blocks(space, rows, left)
        self.split_into_blocks(space, rows + left, count - left)

    cdef double read_widest_column(
        self, const double* rows, Py_ssize_t count, double* values
    ) noexcept nogil:
        """Copy the column that varies most in a sample, and return the variance of all together."""
        cdef double variances[LEADING]
        cdef double variance = 0
        cdef lanes origin, gaps, sums, squares
        cdef Py_ssize_t i, part, widest = 0, stride = max(count // SPREAD_SAMPLE, 1)
        cdef Py_ssize_t sampled = count // stride
        for part in range(PARTS):
            origin = load_single(self.key_of(rows[0]) + part * LANES)
            sums = squares = splat(0)
            for i in range(sampled):
                gaps = load_single(self.key_of(rows[i * stride]) + part * LANES) - origin
                sums, squares = sums + gaps, add_product(squares, gaps, gaps)
            sums = sums / splat(sampled)
            store(variances + part * LANES, squares / splat(sampled) - sums * sums)
        for i in range(LEADING):
            variance += variances[i]
            if variances[i] > variances[widest]:
                widest = i
        for i in range(count):
            values[i] = self.key_of(rows[i])[widest]
        return variance

    cdef bint is_crowded(
        self, const double* rows, Py_ssize_t count, double variance
    ) noexcept nogil:
        cdef Py_ssize_t probe, i, part, near
        cdef const float* key
        cdef lanes gaps, squares
        for probe in range(CROWD_PROBES):
            key, near = self.key_of(rows[(2 * probe + 1) * count // (2 * CROWD_PROBES)]), 0
            for i in range(count):
                squares = splat(0)
                for part in range(PARTS):
                    gaps = load_single(self.key_of(rows[i]) + part * LANES)
                    gaps = gaps - load_single(key + part * LANES)
                    squares = add_product(squares, gaps, gaps)
                near += total(squares) * (RESOLUTION * RESOLUTION) < variance
            if near > BLOCK // 2:
                return True
        return False


cdef Py_ssize_t natural_split(const double* values, Py_ssize_t count) noexcept nogil:
    """How many values lie below the point halfway between the means of the lower and upper ones.

    A median would cut through a tight cluster, and put its halves into groups with others.
    """
    cdef Py_ssize_t i, below = 0
    cdef double sum = 0, lower_sum = 0, cut
    for i in range(count):
        sum += values[i]
    cut = sum / count
    for i in range(count):
        below += values[i] < cut
        lower_sum += values[i] * (values[i] < cut)
    if below == 0 or below == count:
        return count // 2
    cut, below = (lower_sum / below + (sum - lower_sum) / (count - below)) / 2, 0
    for i in range(count):
        below += values[i] < cut
    return below
