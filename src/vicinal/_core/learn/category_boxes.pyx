"""Learning and searching category boxes, by the rules that `CategoryBoxClassifier` states.

Each row meets every box, but in 16-bit levels: whole multiples of a step from the first row. Lower
ends are rounded down and upper ends up, and the row to both sides, so a sum of gaps in levels is a
lower bound on the true gap. It stays one if a level is clamped, or if the sum wraps around. Only
boxes whose bound is within the best gap so far are measured exactly, so no answer depends on the
step. (An R-tree was no faster on two axes and 6 times slower on ten: the boxes overlap too much.)

Levels are stored in tiles of TILE boxes: for each axis a row of lower ends and one of upper ends,
and last a row of sizes. The loops over a row are plain enough for the C compiler to vectorise.
"""

from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, exp, fabs, frexp, ldexp, log, nextafter
from libc.stdint cimport (
    INT16_MAX,
    UINT16_MAX,
    int16_t,
    int32_t,
    int64_t,
    uint8_t,
    uint16_t,
    uint64_t,
)
from libc.string cimport memcpy, memset

from vicinal._core.base.arrays cimport Points, doubles, int32s, items, value, view_points
from vicinal._core.base.job cimport Job
from vicinal._core.base.lanes cimport LANES, lowest_bit, round_up
from vicinal._core.base.scratch cimport Scratch, take, take_doubles

cdef enum:
    TILE = 64
    TILE_WORDS = 8  # that hold a byte for each box
    BOX_STRIP = 8 * LANES  # two vectors of levels
    # Rows that are bounded together, so that each level is loaded once for all of them.
    BUNCH = 4
    ANY_CLASS = -1
    # From this many axes on, gaps are so alike that finer levels repay a few wrapped sums.
    MANY_AXES = 32
    # The extent of uniform data is about 3 typical distances, and of Gaussian data 6.
    TYPICAL_DISTANCES_ACROSS = 5
    # A step of a job reads about this many levels, if the job adds this many boxes.
    LEVELS_PER_STEP = 1 << 20
    LIKELY_NEW_BOXES = 1024

TILE_BOXES = TILE


cdef struct State:
    # Followed by the first row, and by the corners of the box around all rows.
    int64_t count      # of boxes
    double scale       # levels to a unit; a power of two
    double span        # the size of the box around all rows
    int64_t distances  # from the first row to the others, where these are not 0
    double log_sum     # of those


cdef struct Row:
    double* values
    int16_t* levels   # for each axis, rounded up and rounded down; then the sum of the differences
    uint16_t* bounds  # for each box, with a tile to spare
    uint16_t* least   # of the bounds in each tile


cdef struct Best:
    # The first box by (gap, size, number), or -1.
    Py_ssize_t box
    double gap
    double size
    uint16_t highest_bound


def state_values(Py_ssize_t dims):
    return sizeof(State) // sizeof(double) + 3 * dims


def count_boxes(state):
    return (<State*>doubles(state, state_values(0))).count


cdef inline int16_t round_down(double level) noexcept nogil:
    level = min(max(level, -INT16_MAX), INT16_MAX)
    return <int>level - (<int>level > level)


cdef inline Py_ssize_t tiles_for(Py_ssize_t count) noexcept nogil:
    return <size_t>(count + TILE - 1) // TILE


cdef inline uint16_t least_of(const uint16_t* bounds, Py_ssize_t count) noexcept nogil:
    cdef uint16_t least = UINT16_MAX
    cdef Py_ssize_t i
    for i in range(count):
        least = min(least, bounds[i])
    return least


cdef inline uint64_t mark(const uint16_t* bounds, uint16_t low, uint16_t high) noexcept nogil:
    """Set bit 8 * (lane % 8) + lane // 8 for each of a tile's bounds from `low` to `high`."""
    cdef uint8_t marks[TILE]
    cdef uint64_t words[TILE_WORDS]
    cdef uint64_t mask = 0
    cdef Py_ssize_t lane
    for lane in range(TILE):
        marks[lane] = <uint16_t>(bounds[lane] - low) <= <uint16_t>(high - low)
    memcpy(words, marks, TILE)
    for lane in range(TILE_WORDS):
        mask |= words[lane] << lane
    return mask


cdef inline void bound_strip(
    const int16_t* ends, Py_ssize_t dims, const Row* rows, Py_ssize_t first_box
) noexcept nogil:
    """On an axis the gap is max(lower, above) - min(upper, below) - (above - below)."""
    cdef uint16_t sums[BUNCH][BOX_STRIP]
    cdef uint16_t rounding
    cdef int16_t above, below
    cdef Py_ssize_t i, axis, lane
    for i in range(BUNCH):
        rounding = rows[i].levels[2 * dims]
        for lane in range(BOX_STRIP):
            sums[i][lane] = -rounding
    for axis in range(dims):
        for i in range(BUNCH):
            above, below = rows[i].levels[2 * axis], rows[i].levels[2 * axis + 1]
            for lane in range(BOX_STRIP):
                sums[i][lane] += max(ends[lane], above) - min(ends[TILE + lane], below)
        ends += 2 * TILE
    for i in range(BUNCH):
        memcpy(rows[i].bounds + first_box, sums[i], sizeof(sums[i]))


cdef class BoxJob(Job):
    """A job with an item for each of `rows`, and one of the int32 `row_codes`.

    `boxes` is (corners, sizes, codes, levels), with room for whole tiles. A new `state` is zeros.
    """

    cdef tuple owners
    cdef State* state
    cdef double* origin
    cdef double* corners
    cdef double* sizes
    cdef int32_t* codes
    cdef int16_t* levels
    cdef Points rows
    cdef int32_t* row_codes
    cdef Py_ssize_t dims, capacity

    def __init__(self, state, boxes, rows, row_codes):
        self.owners = state, boxes, rows, row_codes
        view_points(&self.rows, rows, None)
        self.total, self.dims = self.rows.count, self.rows.dims
        self.row_codes = int32s(row_codes, self.total)
        self.state = <State*>doubles(state, state_values(self.dims))
        self.origin = <double*>(self.state + 1)
        cdef Py_ssize_t room = len(boxes[1])
        self.corners, self.sizes = doubles(boxes[0], 2 * room * self.dims), doubles(boxes[1], room)
        self.codes = int32s(boxes[2], room)
        self.levels = <int16_t*>items(boxes[3], room * (2 * self.dims + 1), "h", sizeof(int16_t))
        self.capacity = len(boxes[1]) + TILE
        cdef Py_ssize_t levels_per_row = self.dims * (self.state.count + LIKELY_NEW_BOXES)
        self.grain = round_up(LEVELS_PER_STEP // levels_per_row + 1, BUNCH)

    cdef inline void lay_out(self, Scratch* scratch, Row* rows) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(BUNCH):
            rows[i].values = take_doubles(scratch, self.dims)
            rows[i].levels = <int16_t*>take(scratch, 2 * self.dims + 1, sizeof(int16_t))
            rows[i].bounds = <uint16_t*>take(scratch, self.capacity, sizeof(uint16_t))
            rows[i].least = <uint16_t*>take(scratch, tiles_for(self.capacity), sizeof(uint16_t))

    cdef void reserve(self, Scratch* scratch) noexcept nogil:
        cdef Row rows[BUNCH]
        self.lay_out(scratch, rows)

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop, Scratch scratch) noexcept nogil:
        cdef Row rows[BUNCH]
        cdef Py_ssize_t i, axis, count
        self.lay_out(&scratch, rows)
        while start < stop:
            count = min(stop - start, <Py_ssize_t>BUNCH)
            for i in range(BUNCH):
                for axis in range(self.dims):
                    rows[i].values[axis] = value(&self.rows, start + min(i, count - 1), axis)
            self.bound(rows)
            self.handle(rows, count, self.row_codes + start)
            start += count

    cdef void handle(self, Row* rows, Py_ssize_t count, int32_t* codes) noexcept nogil:
        pass

    cdef inline int16_t* levels_of(self, size_t box) noexcept nogil:
        return self.levels + (box - box % TILE) * (2 * self.dims + 1) + box % TILE

    cdef inline void bound(self, Row* rows) noexcept nogil:
        """Fill in the levels and bounds of a bunch of rows."""
        cdef Py_ssize_t i, axis, strip
        cdef double level
        cdef int16_t* levels
        cdef int16_t rounding
        for i in range(BUNCH):
            levels, rounding = rows[i].levels, 0
            for axis in range(self.dims):
                level = (rows[i].values[axis] - self.origin[axis]) * self.state.scale
                levels[2 * axis], levels[2 * axis + 1] = -round_down(-level), round_down(level)
                rounding += levels[2 * axis] - levels[2 * axis + 1]
            levels[2 * self.dims] = rounding
        for strip in range(round_up(self.state.count, BOX_STRIP) // BOX_STRIP):
            bound_strip(self.levels_of(strip * BOX_STRIP), self.dims, rows, strip * BOX_STRIP)

    cdef inline double gap(self, const Row* row, Py_ssize_t box) noexcept nogil:
        cdef const double* lower = self.corners + 2 * box * self.dims
        cdef double x, total = 0
        cdef Py_ssize_t axis
        for axis in range(self.dims):
            x = row.values[axis]
            total += max(lower[axis], x) - min(lower[self.dims + axis], x)
        return total

    cdef inline uint16_t highest_bound(self, double gap) noexcept nogil:
        """Of a box at this gap. Half a level is far more than floating point loses."""
        cdef double level = gap * self.state.scale + 0.5
        return <uint16_t>level if level < UINT16_MAX else UINT16_MAX

    cdef inline Best find_winner(self, const Row* row) noexcept nogil:
        cdef Py_ssize_t tile
        memset(row.bounds + self.state.count, 0xff, 2 * TILE)
        for tile in range(tiles_for(self.state.count)):
            row.least[tile] = least_of(row.bounds + tile * TILE, TILE)
        return self.find(row, ANY_CLASS, INFINITY)

    cdef inline Best find(self, const Row* row, int32_t code, double limit) noexcept nogil:
        """Search the boxes of a class that would be within `limit` with the row in them."""
        cdef Best best = Best(-1, limit, INFINITY, self.highest_bound(limit))
        # The boxes with the least bound go first, and leave few others in doubt.
        cdef uint16_t least = least_of(row.least, tiles_for(self.state.count))
        if least <= best.highest_bound:
            self.offer(&best, row, code, limit, least, least)
        if least < best.highest_bound:
            self.offer(&best, row, code, limit, least + 1, UINT16_MAX)
        return best

    cdef inline void offer(
        self, Best* best, const Row* row, int32_t code, double limit, uint16_t low, uint16_t high
    ) noexcept nogil:
        """Measure the boxes that could still be best, of those with bounds from `low` to `high`."""
        cdef Py_ssize_t tile, box, count = self.state.count
        cdef uint64_t mask
        cdef double gap, size
        for tile in range(tiles_for(count)):
            high = min(high, best.highest_bound)
            if row.least[tile] > high or low > high:
                continue
            mask = mark(row.bounds + tile * TILE, low, high)
            while mask:
                box = tile * TILE + lowest_bit(mask) % 8 * 8 + lowest_bit(mask) // 8
                mask &= mask - 1
                if box >= count or (best.gap == 0 and self.sizes[box] > best.size):
                    continue
                gap, size = self.gap(row, box), self.sizes[box]
                if code != ANY_CLASS and (self.codes[box] != code or size + gap > limit):
                    continue
                if gap < best.gap or (gap == best.gap and (
                    size < best.size or (size == best.size and box < best.box)
                )):
                    best[0] = Best(box, gap, size, self.highest_bound(gap))


cdef class Classify(BoxJob):
    """Write the code of each row's winning box."""

    cdef void handle(self, Row* rows, Py_ssize_t count, int32_t* codes) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(count):
            codes[i] = self.codes[self.find_winner(rows + i).box]


cdef class Learn(BoxJob):
    """Learn the rows in order, on one thread. There is room for each to become a box."""

    cdef double size_share

    def __init__(self, state, boxes, rows, row_codes, double vigilance):
        super().__init__(state, boxes, rows, row_codes)
        self.size_share = 1 - vigilance

    cdef void handle(self, Row* rows, Py_ssize_t count, int32_t* codes) noexcept nogil:
        cdef Py_ssize_t i, later, box
        cdef bint changed = False
        for i in range(count):
            self.observe(rows[i].values)
            box = self.choose_box(rows + i, codes[i])
            if box >= 0:
                changed = True
                self.stretch(box, rows[i].values)
                for later in range(i + 1, count):
                    rows[later].bounds[box] = self.highest_bound(self.gap(rows + later, box))
        if changed:
            self.rescale()

    cdef inline Py_ssize_t choose_box(self, Row* row, int32_t code) noexcept nogil:
        """Return the box, perhaps a new one, that must grow to hold the row; -1 if none must."""
        if not self.state.count:
            return self.new_box(code)
        cdef Best winner = self.find_winner(row)
        cdef bint is_right = self.codes[winner.box] == code
        # No new box could win against a point at the same place, whatever its class.
        if winner.gap == 0 and (is_right or winner.size == 0):
            return -1
        cdef double limit = self.size_share * self.extent()
        if not is_right:
            limit = min(limit, nextafter(winner.size + winner.gap, 0))
        elif winner.size + winner.gap <= limit:
            return winner.box
        self.rule_out(row, code, self.highest_bound(limit))
        cdef Py_ssize_t box = self.find(row, code, limit).box
        return box if box >= 0 else self.new_box(code)

    cdef inline void rule_out(self, Row* row, int32_t code, uint16_t limit) noexcept nogil:
        """Raise the bounds of boxes that are of another class, or would surely grow too large."""
        cdef const uint16_t* sizes
        cdef const uint16_t* bounds
        cdef const int32_t* codes
        cdef uint16_t raised[TILE]
        cdef uint16_t room
        cdef Py_ssize_t tile, lane
        if limit == UINT16_MAX:  # the true limit may be higher
            return
        for tile in range(tiles_for(self.state.count)):
            if row.least[tile] > limit:
                continue
            sizes = <uint16_t*>self.levels_of(tile * TILE) + 2 * self.dims * TILE
            bounds, codes = row.bounds + tile * TILE, self.codes + tile * TILE
            for lane in range(TILE):
                room = limit - min(sizes[lane], limit)
                raised[lane] = bounds[lane] | -((codes[lane] != code) | (bounds[lane] > room))
            memcpy(row.bounds + tile * TILE, raised, sizeof(raised))
            row.least[tile] = least_of(raised, TILE)

    cdef inline Py_ssize_t new_box(self, int32_t code) noexcept nogil:
        """Add an inverted box, which any row stretches to a point."""
        cdef Py_ssize_t axis, box = self.state.count
        cdef double* lower = self.corners + 2 * box * self.dims
        for axis in range(self.dims):
            lower[axis], lower[self.dims + axis] = INFINITY, -INFINITY
        self.codes[box] = code
        self.state.count = box + 1
        return box

    cdef inline void stretch(self, Py_ssize_t box, const double* row) noexcept nogil:
        cdef double* lower = self.corners + 2 * box * self.dims
        self.sizes[box] = enclose(lower, row, self.dims)
        self.set_levels(box)

    cdef inline void set_levels(self, Py_ssize_t box) noexcept nogil:
        cdef const double* lower = self.corners + 2 * box * self.dims
        cdef const double* upper = lower + self.dims
        cdef int16_t* levels = self.levels_of(box)
        cdef double scale = self.state.scale
        cdef Py_ssize_t axis
        for axis in range(self.dims):
            levels[0] = round_down((lower[axis] - self.origin[axis]) * scale)
            levels[TILE] = -round_down((self.origin[axis] - upper[axis]) * scale)
            levels += 2 * TILE
        levels[0] = round_down(self.sizes[box] * scale)

    cdef inline void rescale(self) noexcept nogil:
        """Keep the extent between a third and all of the levels, with no jitter at either end."""
        cdef double levels = INT16_MAX if self.dims < MANY_AXES else UINT16_MAX
        cdef double extent = self.extent()
        cdef Py_ssize_t box
        cdef int exponent
        if levels / 3 <= extent * self.state.scale <= levels:
            return
        frexp(min(0.8 * levels / extent, DBL_MAX), &exponent)
        if self.state.scale != ldexp(0.5, exponent):
            self.state.scale = ldexp(0.5, exponent)
            for box in range(self.state.count):
                self.set_levels(box)

    cdef inline void observe(self, const double* row) noexcept nogil:
        cdef State* state = self.state
        cdef double* first = self.origin
        cdef double distance = 0
        cdef Py_ssize_t axis
        for axis in range(self.dims):
            if not state.count:
                first[axis] = first[self.dims + axis] = first[2 * self.dims + axis] = row[axis]
            distance += fabs(row[axis] - first[axis])
        state.span = enclose(first + self.dims, row, self.dims)
        if distance > 0:
            state.distances += 1
            state.log_sum += log(distance)

    cdef inline double extent(self) noexcept nogil:
        """The size of the box around the rows observed, capped so that outliers barely count."""
        cdef double typical = exp(self.state.log_sum / max(self.state.distances, 1))
        return min(self.state.span, TYPICAL_DISTANCES_ACROSS * typical)


cdef inline double enclose(double* lower, const double* row, Py_ssize_t dims) noexcept nogil:
    """Stretch a box, whose upper corner follows its lower, to hold the row. Return its size."""
    cdef double* upper = lower + dims
    cdef double size = 0
    cdef Py_ssize_t axis
    for axis in range(dims):
        lower[axis], upper[axis] = min(lower[axis], row[axis]), max(upper[axis], row[axis])
        size += upper[axis] - lower[axis]
    return size
