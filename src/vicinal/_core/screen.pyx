"""Euclidean brute force behind an integer screen, which only ever rules points out.

With q', x' the coded query and point (quantising.pxd), s their steps and D the exact integer dot
product of their codes, the triangle inequality gives |q - x| >= |q' - x'| - e_q - e s_x, where e
is the largest error of any point in steps. So a point within r of the query satisfies

    |q'|^2 + |x'|^2 - 2 s_q s_x D <= (R + e s_x)^2,  where R = r + e_q,

which the tile evaluates in float32 as

    (2 s_q D + 2 R e) s_x + ((e s_x)^2 - |x'|^2) >= |q'|^2 - R^2.
     slope    lift          offset                  floor

Its dozen roundings each lose at most 2^-24 of a term, and 2 s_q s_x |D| <= |q'|^2 + |x'|^2. So
shrinking both squares, and growing R and e, by 2^-20 covers them, and the rounding of the float64
sum too. Survivors get the exact distance.
"""

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t, uint8_t, uint16_t, uint64_t
from libc.string cimport memset

from vicinal._core.arrays cimport Points, address, element, view_points
from vicinal._core.collector cimport offer
from vicinal._core.job cimport Job, carve, fetch_and_add
from vicinal._core.lanes cimport (
    HAS_BYTE_DOT,
    LANES,
    MOST_LANES,
    add_byte_dots,
    add_short_dots,
    at_least_bits,
    floats,
    load_floats,
    load_words,
    lowest_bit,
    multiply_add,
    prefetch,
    round_up,
    splat_float,
    splat_word,
    to_floats,
    words,
)
from vicinal._core.quantising cimport Code, Frame, place, quantise
from vicinal._core.structure cimport Batch, Collector, Structure

cdef enum:
    # A tile of dot products fills the registers: 32 with AVX-512, otherwise 16.
    TILE_VECTORS = 2 + 2 * (LANES // 8)
    TILE_QUERIES = 6
    # A panel holds the codes of the points of one tile, word by word, then their steps and offsets.
    PANEL = TILE_VECTORS * 2 * LANES
    BATCH_SIZE = 32 * TILE_QUERIES

HAS_BYTES = bool(HAS_BYTE_DOT)
PANEL_POINTS = PANEL
TILE_ROWS = TILE_QUERIES
cdef double MARGIN = 2.0 ** -20


cdef struct Probe:
    # One query's side of the inequality.
    float slope
    float lift
    float floor
    int32_t bias
    double square
    double error


cdef struct Survivor:
    int32_t slot
    int32_t row


def panel_words(Py_ssize_t dims, bint in_bytes):
    return code_words(dims, in_bytes) + 2


cdef inline Py_ssize_t code_words(Py_ssize_t dims, bint in_bytes) noexcept nogil:
    return (dims + 3) // 4 if in_bytes else (dims + 1) // 2


cdef inline Frame make_frame(Py_ssize_t dims, centre, scales, bint in_bytes) except *:
    return Frame(
        dims, round_up(dims, MOST_LANES), <double*>address(centre), <double*>address(scales), in_bytes
    )


cdef class Encode(Job):
    """Fill in the panels, and each panel's largest error. `finish` then completes the offsets."""

    cdef tuple owners
    cdef Points points
    cdef Frame frame
    cdef int32_t* panels
    cdef double* errors
    cdef Py_ssize_t words

    def __init__(self, points, centre, scales, bint in_bytes, panels, errors):
        self.owners = points, centre, scales, panels, errors
        view_points(&self.points, points, None)
        self.frame = make_frame(self.points.dims, centre, scales, in_bytes)
        self.words = code_words(self.points.dims, in_bytes)
        self.panels = <int32_t*>address(panels)
        self.errors = <double*>address(errors)
        self.total = len(errors)
        self.grain = max(512 // self.points.dims, 1)
        self.scratch_bytes = 10 * self.frame.width + 2 * 64

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
        cdef double* y = <double*>carve(&scratch, 8 * self.frame.width)
        cdef int32_t* packed = <int32_t*>scratch
        cdef Py_ssize_t number, i, row, word
        cdef int32_t* panel
        cdef float* steps
        cdef Code code
        # The byte instruction takes the points unsigned: each byte gains 128.
        cdef int32_t shift = <int32_t>0x80808080U if self.frame.in_bytes else 0
        for number in range(start, stop):
            panel = self.panels + number * (self.words + 2) * PANEL
            steps = <float*>(panel + self.words * PANEL)
            self.errors[number] = 0
            for i in range(PANEL):
                row = min(number * PANEL + i, self.points.count - 1)
                if self.points.single:
                    place(&self.frame, <float*>element(&self.points, row, 0), y)
                else:
                    place(&self.frame, <double*>element(&self.points, row, 0), y)
                code = quantise(y, self.frame.width, self.frame.in_bytes, packed)
                for word in range(self.words):
                    panel[word * PANEL + i] = packed[word] ^ shift
                self.errors[number] = max(self.errors[number], code.error)
                steps[i] = code.step
                steps[PANEL + i] = -code.square * (1 - MARGIN) if code.step else INFINITY

    def finish(self):
        """Return e, the largest error."""
        cdef Py_ssize_t number, i
        cdef double error = 0
        cdef float* steps
        for number in range(self.total):
            error = max(error, self.errors[number] * (1 + MARGIN))
        for number in range(self.total):
            steps = <float*>(self.panels + (number * (self.words + 2) + self.words) * PANEL)
            for i in range(PANEL):
                steps[PANEL + i] += (error * steps[i]) * (error * steps[i])
        return error


cdef inline void run_tile(
    const int32_t* panel, Py_ssize_t word_count, const int32_t* codes, Py_ssize_t code_step,
    const Probe* probes, uint64_t* passed, Py_ssize_t queries, bint in_bytes,
) noexcept nogil:
    """Set a bit for each pair that survives. No dot product ever leaves its register."""
    cdef words dots[TILE_QUERIES][TILE_VECTORS]
    cdef words points[TILE_VECTORS]
    cdef words query
    cdef floats closeness
    cdef Py_ssize_t word, i, j
    cdef uint64_t mask
    for i in range(queries):
        for j in range(TILE_VECTORS):
            dots[i][j] = splat_word(probes[i].bias)
    for word in range(word_count):
        for j in range(TILE_VECTORS):
            points[j] = load_words(panel + word * PANEL + j * 2 * LANES)
        for i in range(queries):
            query = splat_word(codes[i * code_step + word])
            for j in range(TILE_VECTORS):
                if in_bytes:
                    dots[i][j] = add_byte_dots(dots[i][j], points[j], query)
                else:
                    dots[i][j] = add_short_dots(dots[i][j], points[j], query)
    cdef const float* steps = <const float*>(panel + word_count * PANEL)
    for i in range(queries):
        mask = 0
        for j in range(TILE_VECTORS):
            closeness = multiply_add(
                multiply_add(
                    to_floats(dots[i][j]), splat_float(probes[i].slope), splat_float(probes[i].lift)
                ),
                load_floats(steps + j * 2 * LANES), load_floats(steps + PANEL + j * 2 * LANES),
            )
            mask |= <uint64_t>at_least_bits(closeness, splat_float(probes[i].floor)) << j * 2 * LANES
        passed[i] = mask


cdef class Screen(Structure):
    cdef Frame frame
    cdef const int32_t* panels
    cdef Py_ssize_t words, panel_count
    cdef double error, unit
    # Running totals: pairs screened, those that survived, and survivors beyond their limit.
    cdef readonly Py_ssize_t pairs, survivors, false_survivors

    def __init__(self, points, ids, centre, scales, double unit, bint in_bytes, panels, double error):
        """`scales` are the metric's weights times `unit`."""
        self.arrays = points, ids, centre, scales, panels
        view_points(&self.points, points, ids)
        self.frame = make_frame(self.points.dims, centre, scales, in_bytes)
        self.words = code_words(self.points.dims, in_bytes)
        self.panels = <int32_t*>address(panels)
        self.panel_count = (self.points.count + PANEL - 1) // PANEL
        self.error = error
        self.unit = unit
        self.batch_size = BATCH_SIZE

    @property
    def nbytes(self):
        return 4 * self.panel_count * (self.words + 2) * PANEL

    @property
    def in_bytes(self):
        return self.frame.in_bytes

    cdef Py_ssize_t scratch_bytes(self, Py_ssize_t queries) noexcept nogil:
        return 8 * self.frame.width + 8 * 64 + queries * (
            2 * self.frame.width + sizeof(Probe) + 12 + 2 * PANEL * sizeof(Survivor)
        )

    cdef inline void aim(self, Probe* probe, double limit) noexcept nogil:
        # The added constant covers sums that underflow.
        cdef double reach = (sqrt(limit + 1e-300) * self.unit + probe.error) * (1 + MARGIN)
        if reach < 2.0 ** 50:
            probe.lift = 2 * reach * self.error
            probe.floor = probe.square * (1 - MARGIN) - reach * reach
        else:
            probe.lift = 0
            probe.floor = -INFINITY

    cdef inline void encode_queries(
        self, const Batch* batch, double* y, int32_t* codes, Probe* probes
    ) noexcept nogil:
        cdef Py_ssize_t slot
        cdef Code code
        for slot in range(batch.count):
            place(&self.frame, batch.queries + slot * batch.width, y)
            code = quantise(y, self.frame.width, self.frame.in_bytes, codes + slot * batch.width // 2)
            probes[slot].slope = 2 * code.step
            probes[slot].bias = <int32_t>(-128 * code.sum) if self.frame.in_bytes else 0
            probes[slot].square = code.square
            probes[slot].error = code.error * code.step if code.step else INFINITY
            self.aim(probes + slot, batch.collectors[slot].limit)

    cdef inline void screen_panel(
        self, const Batch* batch, const int32_t* panel, const int32_t* codes, const Probe* probes,
        uint64_t* passed, bint in_bytes,
    ) noexcept nogil:
        cdef Py_ssize_t slot = 0, step = batch.width // 2
        while slot + TILE_QUERIES <= batch.count:
            run_tile(
                panel, self.words, codes + slot * step, step, probes + slot, passed + slot,
                TILE_QUERIES, in_bytes,
            )
            slot += TILE_QUERIES
        while slot < batch.count:
            run_tile(
                panel, self.words, codes + slot * step, step, probes + slot, passed + slot, 1, in_bytes
            )
            slot += 1

    cdef inline Py_ssize_t list_survivors(
        self, const uint64_t* passed, Py_ssize_t queries, Py_ssize_t first_row, int32_t* slots,
        Survivor* survivors,
    ) noexcept nogil:
        """List the set bits, and start to fetch those rows."""
        cdef Py_ssize_t i, line, row, slot_count = 0, count = 0
        cdef Py_ssize_t row_bytes = min(self.points.dims * (4 if self.points.single else 8), 512)
        cdef uint64_t mask
        for i in range(queries):
            slots[slot_count] = i
            slot_count += passed[i] != 0
        for i in range(slot_count):
            mask = passed[slots[i]]
            while mask:
                row = first_row + lowest_bit(mask)
                mask &= mask - 1
                survivors[count] = Survivor(slots[i], row)
                count += row < self.points.count
                for line in range(row_bytes // 64 + 1):
                    prefetch(<char*>element(&self.points, row, 0) + 64 * line)
                prefetch(self.points.ids + row)
        return count

    cdef inline Py_ssize_t rank_survivors(
        self, Batch* batch, Probe* probes, const Survivor* survivors, Py_ssize_t count
    ) noexcept nogil:
        """Offer each at its exact distance; return how many were beyond their limit."""
        cdef Py_ssize_t i, slot, beyond = 0
        cdef Collector* collector
        cdef double sum
        for i in range(count):
            slot = survivors[i].slot
            collector = batch.collectors + slot
            sum = batch.metric.pair(
                NULL, batch.metric, batch.queries + slot * batch.width, &self.points,
                survivors[i].row, collector.limit,
            )
            beyond += sum > collector.limit
            if offer(collector, sum, self.points.ids[survivors[i].row]):
                self.aim(probes + slot, collector.limit)
        return beyond

    cdef void search(self, Batch* batch) noexcept nogil:
        cdef char* scratch = batch.scratch
        cdef double* y = <double*>carve(&scratch, 8 * batch.width)
        cdef int32_t* codes = <int32_t*>carve(&scratch, 2 * batch.width * batch.count)
        cdef Probe* probes = <Probe*>carve(&scratch, sizeof(Probe) * batch.count)
        cdef uint64_t* passed = <uint64_t*>carve(&scratch, 8 * batch.count)
        cdef int32_t* slots = <int32_t*>carve(&scratch, 4 * batch.count)
        cdef Survivor* survivors = <Survivor*>scratch
        cdef Py_ssize_t number, count, survived = 0, beyond = 0
        cdef const int32_t* panel
        self.encode_queries(batch, y, codes, probes)
        for number in range(self.panel_count):
            panel = self.panels + number * (self.words + 2) * PANEL
            if HAS_BYTE_DOT and self.frame.in_bytes:
                self.screen_panel(batch, panel, codes, probes, passed, True)
            else:
                self.screen_panel(batch, panel, codes, probes, passed, False)
            count = self.list_survivors(passed, batch.count, number * PANEL, slots, survivors)
            survived += count
            beyond += self.rank_survivors(batch, probes, survivors, count)
        fetch_and_add(&self.pairs, batch.count * self.points.count)
        fetch_and_add(&self.survivors, survived)
        fetch_and_add(&self.false_survivors, beyond)
