"""Brute force for p = 1 and p = inf, behind a screen that compares byte codes axis by axis.

All axes share one step, and a row's code x' is the nearest point of a lattice of 256 steps a side.
Let c be the query's nearest point in the lattice's box, and q' its code. In steps, under p = 1,

    |q - x| >= |q - x'| - |x - x'| = |q - c| + |c - x'| - |x - x'|
            >= |q - c| + |q' - x'| - |c - q'| - |x - x'|.
                excess    the gaps    the query's and the point's errors

Under p = inf the same holds without the excess. Every term is rounded by under 2**-30 of itself,
as is the exact sum, so each is moved by that share, and by one step for what underflows.
"""

from libc.math cimport ceil
from libc.stdint cimport int8_t, uint8_t
from libc.string cimport memset

from vicinal._core.base.arrays cimport Points, doubles, uint8s, view_stored_rows
from vicinal._core.base.job cimport Job
from vicinal._core.base.lanes cimport (
    LANES,
    MOST_LANES,
    absolute,
    add_byte_gaps,
    add_largest_byte,
    at_most,
    bits,
    highest,
    inlined,
    lanes,
    larger_byte_gaps,
    load,
    lowest_bit,
    maximum,
    minimum,
    round_up,
    splat,
    splat_bytes,
    store_int8,
    total,
)
from vicinal._core.base.scratch cimport Scratch, take, take_doubles
from vicinal._core.brute.fallback cimport (
    Fallback,
    finish_fallback,
    gives_up,
    lay_out_fallback,
    start_fallback,
)
from vicinal._core.metric.compiled cimport BYTE_COMPARED, BYTE_FETCHED, ROW_MEASURED
from vicinal._core.metric.rows cimport read_row
from vicinal._core.search.batch cimport Batch, measure_row, query_of, spend
from vicinal._core.search.collector cimport Collector, is_filtered, limit_of, offer, passes
from vicinal._core.search.structure cimport Structure

cdef enum:
    # A lane holds the bytes of this many axes of one point, and a block this many vectors.
    LANE_AXES = 8
    VECTORS = 8
    BLOCK = VECTORS * LANES
    BATCH_SIZE = 128
    # Finishing one pair's test, as so many bytes compared.
    TEST_WORK = 16

BLOCK_POINTS = BLOCK


cdef struct Lattice:
    Py_ssize_t width       # the axes, rounded up to whole lanes
    const double* corner   # halved, as the rows are, so that no difference overflows
    const double* scales   # steps per half unit of each axis, with its weight
    double steps_per_unit
    bint takes_largest


cdef struct Errors:
    double rounding
    double excess


cdef inline double margin() noexcept nogil:
    return 2.0 ** -30


cdef inline double zero_level() noexcept nogil:
    """Near this float, adding an integer to the bits adds as much to the value."""
    return 1.5 * 2.0 ** 52


cdef inline double largest_error() noexcept nogil:
    """A point with this error passes every test, since no query's excess counts for over half."""
    return 2.0 ** 50


cdef inline Lattice view_lattice(lattice, Py_ssize_t dims) except *:
    cdef Py_ssize_t width = round_up(dims, LANE_AXES)
    return Lattice(
        width, doubles(lattice.corner, width), doubles(lattice.scales, width),
        lattice.steps_per_unit, lattice.takes_largest,
    )


cdef inline Errors code_row(Lattice lattice, const double* row, uint8_t* codes) noexcept nogil:
    cdef lanes place, inside, code, rounding = splat(0), excess = splat(0)
    cdef Py_ssize_t part, axis
    for part in range(lattice.width // LANES):
        axis = part * LANES
        place = load(row + axis) * splat(0.5) - load(lattice.corner + axis)
        place = place * load(lattice.scales + axis)
        inside = minimum(maximum(place, splat(0)), splat(255))
        code = (inside + splat(zero_level())) - splat(zero_level())
        store_int8(<int8_t*>codes + axis, code)
        if lattice.takes_largest:
            excess = maximum(excess, absolute(place - inside))
        else:
            excess = excess + absolute(place - inside)
            rounding = rounding + absolute(inside - code)
    if lattice.takes_largest:
        return Errors(0.5, highest(excess))
    return Errors(total(rounding), total(excess))


cdef class CodeRows(Job):
    """Fill in the blocks of codes, and for each point the zero level less its error."""

    cdef tuple owners
    cdef Points points
    cdef Lattice lattice
    cdef uint8_t* blocks
    cdef double* levels

    def __init__(self, points, lattice, blocks, levels):
        self.owners = points, lattice, blocks, levels
        view_stored_rows(&self.points, points, None)
        self.lattice = view_lattice(lattice, self.points.dims)
        self.total, self.grain = round_up(self.points.count, BLOCK), 4 * BLOCK
        self.blocks = uint8s(blocks, self.total * self.lattice.width)
        self.levels = doubles(levels, self.total)

    cdef void reserve(self, Scratch* scratch) noexcept nogil:
        self.lay_out(scratch)

    cdef inline double* lay_out(self, Scratch* scratch) noexcept nogil:
        """One row, and then its code."""
        return take_doubles(scratch, self.lattice.width + self.lattice.width // LANE_AXES)

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop, Scratch scratch) noexcept nogil:
        cdef Py_ssize_t point, group, width = self.lattice.width
        cdef double* row = self.lay_out(&scratch)
        cdef double* block
        cdef Errors errors
        memset(row + width - MOST_LANES, 0, MOST_LANES * sizeof(double))
        for point in range(start, stop):
            read_row(&self.points, min(point, self.points.count - 1), row)
            errors = code_row(self.lattice, row, <uint8_t*>(row + width))
            self.levels[point] = zero_level() - ceil(
                min((errors.rounding + errors.excess) * (1 + margin()), largest_error())
            )
            block = <double*>(self.blocks + (point & -BLOCK) * width) + point % BLOCK
            for group in range(width // LANE_AXES):
                block[group * BLOCK] = row[width + group]


cdef inline inlined bound_block(
    const uint8_t* block, const double* levels, const uint8_t* query, Py_ssize_t width,
    bint takes_largest, lanes* bounds,
) noexcept nogil:
    """For each point of a block, its level plus the gaps between its code and the query's."""
    cdef lanes own, theirs
    cdef Py_ssize_t group, part
    for part in range(VECTORS):
        bounds[part] = splat(0) if takes_largest else load(levels + part * LANES)
    for group in range(width // LANE_AXES):
        own = splat_bytes(query + group * LANE_AXES)
        for part in range(VECTORS):
            theirs = load(block + (group * BLOCK + part * LANES) * LANE_AXES)
            if takes_largest:
                bounds[part] = larger_byte_gaps(bounds[part], own, theirs)
            else:
                bounds[part] = add_byte_gaps(bounds[part], own, theirs)
    for part in range(VECTORS if takes_largest else 0):
        bounds[part] = add_largest_byte(load(levels + part * LANES), bounds[part])


cdef struct Workspace:
    uint8_t* codes
    double* allowances          # what each query's errors add to its limit, in steps
    unsigned long long* passed  # a bit for each point of a block
    Fallback fallback


cdef class GapScreen(Structure):
    cdef Structure plain
    cdef Lattice lattice
    cdef const uint8_t* blocks
    cdef const double* levels

    def __init__(self, points, ids, lattice, blocks, levels, Structure plain not None):
        self.arrays, self.plain = (points, ids, lattice, blocks, levels), plain
        view_stored_rows(&self.points, points, ids)
        self.lattice = view_lattice(lattice, self.points.dims)
        self.blocks = uint8s(blocks, round_up(self.points.count, BLOCK) * self.lattice.width)
        self.levels = doubles(levels, round_up(self.points.count, BLOCK))
        self.batch_size = BATCH_SIZE

    cdef inline void lay_out(
        self, Workspace* space, Scratch* scratch, Py_ssize_t queries
    ) noexcept nogil:
        space.codes = <uint8_t*>take(scratch, queries, self.lattice.width)
        space.allowances = take_doubles(scratch, queries)
        space.passed = <unsigned long long*>take(scratch, queries, sizeof(long long))
        lay_out_fallback(&space.fallback, scratch, queries, self.points.dims)

    cdef void reserve(self, Scratch* scratch, Py_ssize_t queries) noexcept nogil:
        cdef Workspace space
        self.lay_out(&space, scratch, queries)
        self.plain.reserve(scratch, queries)

    cdef void search(self, Batch* batch) noexcept nogil:
        cdef Scratch scratch = batch.scratch
        cdef Workspace space
        cdef Py_ssize_t slot, start = 0, width = self.lattice.width
        cdef Errors errors
        self.lay_out(&space, &scratch, batch.count)
        start_fallback(&space.fallback, batch, self.plain)
        for slot in range(batch.count):
            errors = code_row(self.lattice, query_of(batch, slot), space.codes + slot * width)
            space.allowances[slot] = errors.rounding * (1 + margin()) + 1
            if not self.lattice.takes_largest:
                space.allowances[slot] -= min(errors.excess * (1 - margin()), largest_error() / 2)
        while start < self.points.count and not spend(batch, BYTE_FETCHED, BLOCK * (width + 8)):
            spend(batch, BYTE_COMPARED, batch.count * BLOCK * (
                (1 + self.lattice.takes_largest) * width + TEST_WORK
            ))
            self.test_block(batch, &space, start)
            for slot in range(batch.count):
                if space.passed[slot]:
                    self.measure(batch, &space, slot, start)
            start += BLOCK
        finish_fallback(&space.fallback, batch, self.plain)

    cdef inline void test_block(
        self, Batch* batch, Workspace* space, Py_ssize_t start
    ) noexcept nogil:
        cdef lanes bounds[VECTORS]
        cdef Py_ssize_t slot, part, width = self.lattice.width
        cdef double reach, steps = self.lattice.steps_per_unit * (1 + margin())
        cdef const uint8_t* block = self.blocks + start * width
        cdef const uint8_t* query
        cdef unsigned long long passed
        for slot in range(batch.count):
            query = space.codes + slot * width
            if self.lattice.takes_largest:
                bound_block(block, self.levels + start, query, width, True, bounds)
            else:
                bound_block(block, self.levels + start, query, width, False, bounds)
            # Bounds are whole numbers, so rounding this to one loses none of them.
            reach = limit_of(batch.collectors + slot) * steps + space.allowances[slot]
            reach += zero_level()
            passed = 0
            for part in range(VECTORS):
                passed |= (
                    <unsigned long long>bits(at_most(bounds[part], splat(reach))) << part * LANES
                )
            space.passed[slot] = passed

    cdef inline void measure(
        self, Batch* batch, Workspace* space, Py_ssize_t slot, Py_ssize_t start
    ) noexcept nogil:
        cdef unsigned long long passed = space.passed[slot]
        cdef Collector* collector = batch.collectors + slot
        cdef Py_ssize_t row
        cdef double id, sum
        # A shut collector's negative limit still lets a point with a large error pass.
        while passed and limit_of(collector) >= 0:
            row = start + lowest_bit(passed)
            passed &= passed - 1
            if row >= self.points.count:
                return
            id = self.points.ids[row]
            if not is_filtered(collector) or passes(collector, id):
                spend(batch, ROW_MEASURED, 1)
                sum = measure_row(batch, slot, &self.points, row, limit_of(collector))
                offer(collector, sum, id)
                gives_up(&space.fallback, batch, slot)
