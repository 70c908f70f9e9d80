"""The steps of condensing in which each row depends on the rows before it."""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint8_t, uint64_t

from vicinal._core.base.arrays cimport Points, doubles, int64s, uint8s, value, view_points
from vicinal._core.base.bitcast cimport to_bits
from vicinal._core.base.job cimport Job
from vicinal._core.base.lanes cimport (
    LANES,
    equal,
    lanes,
    load,
    lowest,
    minimum,
    round_up,
    splat,
    where,
)
from vicinal._core.base.scratch cimport Scratch
from vicinal._core.metric.compiled cimport EUCLIDEAN, CompiledMetric, Metric, distance_of
from vicinal._core.metric.sums cimport Columns, column_sums, made_exact
from vicinal._core.metric.terms cimport POINT, Euclidean, General

cdef enum:
    VECTORS = 4
    TILE = VECTORS * LANES
    VALUES_PER_STEP = 1 << 16

ctypedef fused Kind:
    Euclidean
    General


cdef class FindCopies(Job):
    """Write the number of each row's first copy, on one thread.

    `slots` is a hash table of row numbers. It starts as -1, and its length is a power of two above
    the number of rows.
    """

    cdef tuple owners
    cdef Points points
    cdef int64_t* slots
    cdef int64_t* first_copies
    cdef uint64_t last_slot

    def __init__(self, points, slots, first_copies):
        self.owners = points, slots, first_copies
        view_points(&self.points, points, None)
        self.slots, self.last_slot = int64s(slots, len(points) + 1), len(slots) - 1
        self.first_copies = int64s(first_copies, len(points))
        self.total, self.grain = len(points), VALUES_PER_STEP // (self.points.dims + 1) + 1

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop, Scratch scratch) noexcept nogil:
        cdef Py_ssize_t i
        cdef uint64_t slot
        for i in range(start, stop):
            slot = hash_of(&self.points, i) & self.last_slot
            while self.slots[slot] >= 0 and not are_equal(&self.points, self.slots[slot], i):
                slot = (slot + 1) & self.last_slot
            if self.slots[slot] < 0:
                self.slots[slot] = i
            self.first_copies[i] = self.slots[slot]


cdef inline uint64_t scramble(uint64_t number) noexcept nogil:
    """Multiply by 2**64 over the golden ratio, after folding: whole doubles end in zeros."""
    return (number ^ (number >> 32)) * 0x9E3779B97F4A7C15ULL


cdef inline uint64_t hash_of(const Points* points, Py_ssize_t i) noexcept nogil:
    cdef uint64_t result = 0
    cdef Py_ssize_t axis
    for axis in range(points.dims):
        # Adding 0 turns -0 into 0.
        result = scramble(result + <uint64_t>to_bits(value(points, i, axis) + 0.0))
    return scramble(result) >> 24


cdef inline bint are_equal(const Points* points, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    cdef Py_ssize_t axis
    for axis in range(points.dims):
        if value(points, a, axis) != value(points, b, axis):
            return False
    return True


cdef inline void nearest_sums(
    Kind* kind, const Metric* metric, const double* row, double code, const double* tiles,
    Py_ssize_t count, double* to_any, double* to_enemy,
) noexcept nogil:
    cdef Columns columns = Columns(VECTORS, TILE, POINT, 0)
    cdef lanes sums[VECTORS]
    cdef lanes least = splat(INFINITY), least_enemy = least
    cdef Py_ssize_t part
    for _ in range(round_up(count, TILE) // TILE):
        column_sums(kind, metric, row, &columns, tiles + TILE, INFINITY, sums)
        for part in range(VECTORS):
            sums[part] = made_exact(
                kind, metric, row, tiles + TILE + part * LANES, TILE, lowest(least_enemy),
                sums[part],
            )
            least = minimum(sums[part], least)
            least_enemy = minimum(where(
                equal(load(tiles + part * LANES), splat(code)), least_enemy, sums[part]
            ), least_enemy)
        tiles += (1 + metric.dims) * TILE
    to_any[0], to_enemy[0] = lowest(least), lowest(least_enemy)


def tile_values(Py_ssize_t dims, Py_ssize_t capacity):
    return dims * TILE + (1 + dims) * round_up(capacity, TILE)


cdef class Shortlist:
    """The last few rows kept, with which each visited row is compared directly.

    `reach` and `wrong` are as in learn/condensing_pass.py. `rows` lists the `count` rows held, and
    its length is the capacity. `tiles` has room for the row in hand, and then for tiles of TILE
    rows: their codes, and their coordinates axis by axis. The last row held fills up its tile.
    """

    cdef tuple owners
    cdef const Metric* metric
    cdef Points points
    cdef const int64_t* codes
    cdef double* reach
    cdef uint8_t* wrong
    cdef int64_t* rows
    cdef double* row
    cdef double* tiles
    cdef Py_ssize_t capacity
    cdef readonly Py_ssize_t count

    def __init__(self, CompiledMetric compiled, points, codes, reach, wrong, rows, tiles):
        self.owners = compiled, points, codes, reach, wrong, rows, tiles
        self.metric = &compiled.metric
        view_points(&self.points, points, None)
        self.codes, self.rows = int64s(codes, len(points)), int64s(rows, 0)
        self.reach, self.wrong = doubles(reach, len(points)), uint8s(wrong, len(points))
        self.row = doubles(tiles, tile_values(self.points.dims, len(rows)))
        self.tiles = self.row + self.points.dims * TILE
        self.capacity = len(rows)

    def reset(self, rows):
        """Hold these rows alone."""
        self.count = 0
        for i in rows.tolist():
            self.hold(i)

    def visit(self, rows):
        """Keep each row that is wrong in its turn. Stop when full; return the number visited."""
        cdef const int64_t* numbers = int64s(rows, len(rows))
        cdef Py_ssize_t visited = 0, total = len(rows)
        with nogil:
            while visited < total and self.count < self.capacity:
                self.update(numbers[visited])
                if self.wrong[numbers[visited]]:
                    self.hold(numbers[visited])
                visited += 1
        return visited

    cdef inline void measure(self, Py_ssize_t i, double* to_any, double* to_enemy) noexcept nogil:
        """Give a row's least sums to any row held, and to any enemy held."""
        cdef const Metric* metric = self.metric
        cdef double code = self.codes[i]
        cdef Py_ssize_t axis
        for axis in range(metric.dims):
            self.row[axis] = value(&self.points, i, axis)
        if metric.norm == EUCLIDEAN and metric.weights == NULL:
            nearest_sums(
                <Euclidean*>NULL, metric, self.row, code, self.tiles, self.count, to_any, to_enemy
            )
        else:
            nearest_sums(
                <General*>NULL, metric, self.row, code, self.tiles, self.count, to_any, to_enemy
            )

    cdef inline void update(self, Py_ssize_t i) noexcept nogil:
        cdef const Metric* metric = self.metric
        cdef double to_any, to_enemy
        self.measure(i, &to_any, &to_enemy)
        cdef double distance = distance_of(metric, to_any)
        if to_any < INFINITY and distance <= self.reach[i]:
            self.wrong[i] = (self.wrong[i] and distance == self.reach[i]) or (
                to_enemy < INFINITY and distance_of(metric, to_enemy) == distance
            )
            self.reach[i] = distance

    cdef inline void hold(self, Py_ssize_t i) noexcept nogil:
        cdef Py_ssize_t axis, slot, count = self.count, first = count % TILE
        cdef double* tile = self.tiles + (count - first) * (1 + self.points.dims)
        cdef double entry
        for axis in range(-1, self.points.dims):
            entry = self.codes[i] if axis < 0 else value(&self.points, i, axis)
            for slot in range(first, TILE):
                tile[(1 + axis) * TILE + slot] = entry
        self.rows[count], self.count = i, count + 1
