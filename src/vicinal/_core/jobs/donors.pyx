"""For each gap in some rows, the nearest donors: the training rows that have a value in its column.

Two rows are compared on the axes that both have, by the mean of the squared differences. Each pair
is measured once, however many gaps the row has. No box bounds such a mean well, so every donor is
scanned, in blocks that the rows of a step share while they are in the cache:

    blocks[block, axis, donor], with NaN for a gap and for the donors that fill up the last block
"""

from libc.math cimport INFINITY, NAN, isnan
from libc.stdint cimport int64_t, uint8_t

from vicinal._core.base.arrays cimport doubles, int64s
from vicinal._core.base.job cimport Job, Watch, should_stop, watch_for
from vicinal._core.base.lanes cimport (
    LANES,
    SLACK,
    at_most,
    bits,
    equal,
    lane_numbers,
    lanes,
    less,
    load,
    maximum,
    splat,
    where,
)
from vicinal._core.base.scratch cimport Scratch, take, take_doubles
from vicinal._core.search.collector cimport append
from vicinal._core.search.selection cimport order_ranks

cdef enum:
    # Independent sums that hide the latency of an addition, and still fit the registers.
    VECTORS = 4
    BLOCK = VECTORS * LANES
    STEP_ROWS = 16

BLOCK_DONORS = BLOCK

# The screen's product and the mean's quotient round differently.
cdef double MARGIN = 1 + 2.0 ** -50


cdef struct Gap:
    Py_ssize_t axis
    Py_ssize_t count
    double limit  # the k-th best mean when the candidates were last thinned
    double* means
    double* ids


cdef struct Receiver:
    Py_ssize_t known_count
    Py_ssize_t* axes  # those that it has
    double* values    # on those axes
    Py_ssize_t gap_count
    Gap* gaps
    double limit      # no greater sum gives a mean within the limit of any gap


cdef struct Workspace:
    Receiver* receivers
    Py_ssize_t* axes
    double* values
    Gap* gaps
    double* candidates
    double* spare
    uint8_t* masks


cdef class FindDonors(Job):
    """Write k means and ids for each NaN of `rows`, in C order. The rest of a row is NaN and 0.

    The gaps of row i are numbered from offsets[i]. No square or sum may overflow.
    """

    cdef tuple owners
    cdef const double* blocks
    cdef const double* rows
    cdef const int64_t* offsets
    cdef double* means
    cdef int64_t* ids
    cdef Py_ssize_t block_count, dims, k, room, most_gaps

    def __init__(self, blocks, rows, offsets, means, ids):
        self.owners = blocks, rows, offsets, means, ids
        self.total, self.dims = rows.shape
        self.block_count, self.k, self.grain = len(blocks), ids.shape[1], STEP_ROWS
        self.blocks = doubles(blocks, self.block_count * self.dims * BLOCK)
        self.rows = doubles(rows, self.total * self.dims)
        self.offsets = int64s(offsets, self.total + 1)
        self.means = doubles(means, self.offsets[self.total] * self.k)
        self.ids = int64s(ids, self.offsets[self.total] * self.k)
        self.most_gaps = STEP_ROWS * (offsets[1:] - offsets[:self.total]).max()
        self.room = 2 * self.k + SLACK

    cdef inline Workspace lay_out(self, Scratch* scratch) noexcept nogil:
        cdef Workspace space
        space.receivers = <Receiver*>take(scratch, STEP_ROWS, sizeof(Receiver))
        space.axes = <Py_ssize_t*>take(scratch, STEP_ROWS * self.dims, sizeof(Py_ssize_t))
        space.values = take_doubles(scratch, STEP_ROWS * self.dims)
        space.gaps = <Gap*>take(scratch, self.most_gaps, sizeof(Gap))
        space.candidates = take_doubles(scratch, 2 * self.room * self.most_gaps)
        space.spare = take_doubles(scratch, 2 * self.room)
        space.masks = <uint8_t*>take(scratch, self.room, 1)
        return space

    cdef void reserve(self, Scratch* scratch) noexcept nogil:
        self.lay_out(scratch)

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop, Scratch scratch) noexcept nogil:
        cdef Workspace space = self.lay_out(&scratch)
        cdef Watch watch = watch_for(self)
        cdef Py_ssize_t i, block, first_gap = self.offsets[start]
        for i in range(stop - start):
            self.load_row(&space, i, start + i, self.offsets[start + i] - first_gap)
        for block in range(self.block_count):
            if should_stop(&watch, STEP_ROWS * BLOCK * self.dims):
                return
            for i in range(stop - start):
                self.scan(&space, space.receivers + i, block)
        for i in range(first_gap, self.offsets[stop]):
            self.write(&space, space.gaps + i - first_gap, i * self.k)

    cdef inline void load_row(
        self, Workspace* space, Py_ssize_t slot, Py_ssize_t row, Py_ssize_t first_gap
    ) noexcept nogil:
        cdef Py_ssize_t axis
        cdef double x
        cdef double* room
        cdef Receiver own = Receiver(
            0, space.axes + slot * self.dims, space.values + slot * self.dims, 0,
            space.gaps + first_gap, INFINITY,
        )
        for axis in range(self.dims):
            x = self.rows[row * self.dims + axis]
            if isnan(x):
                room = space.candidates + 2 * self.room * (first_gap + own.gap_count)
                own.gaps[own.gap_count] = Gap(axis, 0, INFINITY, room, room + self.room)
                own.gap_count += 1
            else:
                own.axes[own.known_count], own.values[own.known_count] = axis, x
                own.known_count += 1
        space.receivers[slot] = own

    cdef inline void scan(self, Workspace* space, Receiver* row, Py_ssize_t block) noexcept nogil:
        cdef const double* donors = self.blocks + block * self.dims * BLOCK
        cdef lanes sums[VECTORS]
        cdef lanes difference
        cdef Py_ssize_t i, part
        for part in range(VECTORS):
            sums[part] = splat(0)
        for i in range(row.known_count):
            for part in range(VECTORS):
                difference = splat(row.values[i]) - load(
                    donors + row.axes[i] * BLOCK + part * LANES
                )
                # The maximum turns NaN into 0.
                sums[part] = sums[part] + maximum(difference * difference, splat(0))
        for part in range(VECTORS):
            if bits(at_most(sums[part], splat(row.limit))):
                self.offer(
                    space, row, donors + part * LANES, block * BLOCK + part * LANES, sums[part]
                )

    cdef inline void offer(
        self, Workspace* space, Receiver* row, const double* donors, Py_ssize_t first_id, lanes sums
    ) noexcept nogil:
        cdef lanes values, means, shared = splat(0), ids = lane_numbers() + splat(first_id)
        cdef Py_ssize_t i
        cdef double limit = 0
        cdef unsigned keep
        cdef Gap* gap
        for i in range(row.known_count):
            values = load(donors + row.axes[i] * BLOCK)
            shared = shared + where(equal(values, values), splat(1), splat(0))
        means = sums / shared
        for i in range(row.gap_count):
            gap = row.gaps + i
            values = load(donors + gap.axis * BLOCK)
            # Donors come in order of id, so one that ties with the limit has lost.
            keep = bits(less(means, splat(gap.limit))) & bits(equal(values, values))
            gap.count = append(gap.means, gap.ids, gap.count, keep, means, ids)
            if gap.count >= 2 * self.k:
                order_ranks(
                    gap.means, gap.ids, gap.count, self.k - 1, self.k, space.spare, space.masks
                )
                gap.count, gap.limit = self.k, gap.means[self.k - 1]
            limit = max(limit, gap.limit)
        row.limit = limit * row.known_count * MARGIN if limit else -1

    cdef inline void write(self, Workspace* space, Gap* gap, Py_ssize_t place) noexcept nogil:
        cdef Py_ssize_t i, found = min(gap.count, self.k)
        if found:
            order_ranks(gap.means, gap.ids, gap.count, 0, found, space.spare, space.masks)
        for i in range(self.k):
            self.means[place + i] = gap.means[i] if i < found else NAN
            self.ids[place + i] = <int64_t>gap.ids[i] if i < found else 0
