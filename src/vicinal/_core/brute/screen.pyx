"""Euclidean brute force behind the integer screen of tile.pxd. Survivors get the exact distance."""

from libc.math cimport INFINITY, ceil, expm1, sqrt
from libc.stdint cimport int32_t, uint8_t, uint64_t

from vicinal._core.base.arrays cimport element, int32s, view_stored
from vicinal._core.base.job cimport fetch_and_add
from vicinal._core.base.lanes cimport (
    BYTE_OFFSET,
    HAS_BYTE_DOT,
    SLACK,
    inlined,
    lowest_bit,
    prefetch,
)
from vicinal._core.base.scratch cimport Scratch, take, take_doubles
from vicinal._core.brute.quantising cimport Code, Frame, choose_step, make_frame, place, quantise
from vicinal._core.brute.tile cimport (
    PANEL,
    TILE_QUERIES,
    WORD_LANES,
    Passed,
    Probe,
    code_words,
    margin,
    run_tile,
)
from vicinal._core.metric.compiled cimport BYTE_COMPARED, BYTE_FETCHED, ROW_MEASURED
from vicinal._core.search.batch cimport Batch, measure_row, spend
from vicinal._core.search.collector cimport (
    Collector,
    confirm_guess,
    guess_limit,
    is_empty,
    is_masked,
    limit_of,
    offer,
    points_needed,
)
from vicinal._core.search.selection cimport order_ranks
from vicinal._core.search.structure cimport Structure

cdef enum:
    # Each panel that is fetched serves this many queries.
    BATCH_SIZE = 32 * TILE_QUERIES
    # Points sampled for a guess, which costs about what their absence would in survivors.
    SAMPLE_PER_NEIGHBOUR = 150
    # The sample is at most one part in this many of the points, and of the k nearest expects
    # too few to crowd a panel's lanes.
    LEAST_THINNING = 6
    MOST_PANEL = 64

HAS_BYTES = bool(HAS_BYTE_DOT)
TILE_ROWS = TILE_QUERIES


cdef struct Survivor:
    int32_t probe
    int32_t row
    double sum  # until that is known, the limit under which it passed


cdef struct Pass:
    # The queries of a batch that are being screened, and working memory for them.
    Py_ssize_t count
    int32_t* slots
    int32_t* codes
    Probe* probes
    Passed* passed
    float* best
    int32_t* hit
    Survivor* survivors
    double* placed
    int32_t* packed


cdef inline inlined run_tiles(
    const int32_t* panel, Py_ssize_t words, bint in_bytes, const Pass* queries, bint tests
) noexcept nogil:
    cdef Pass q = queries[0]
    cdef Py_ssize_t i, first = 0
    while first + TILE_QUERIES // 2 < q.count:
        run_tile(
            panel, words, in_bytes, q.codes + first * words, q.probes + first, TILE_QUERIES, tests,
            q.passed + first, q.best + first * PANEL,
        )
        first += TILE_QUERIES
    for i in range(first, q.count):
        run_tile(
            panel, words, in_bytes, q.codes + first * words + i - first, q.probes + i, 1, tests,
            q.passed + i, q.best + i * PANEL,
        )


cdef void test_panel(
    const int32_t* panel, Py_ssize_t words, bint in_bytes, const Pass* queries
) noexcept nogil:
    if HAS_BYTE_DOT and in_bytes:
        run_tiles(panel, words, True, queries, True)
    else:
        run_tiles(panel, words, False, queries, True)


cdef void sample_panel(
    const int32_t* panel, Py_ssize_t words, bint in_bytes, const Pass* queries
) noexcept nogil:
    if HAS_BYTE_DOT and in_bytes:
        run_tiles(panel, words, True, queries, False)
    else:
        run_tiles(panel, words, False, queries, False)


cdef class Screen(Structure):
    cdef Frame frame
    cdef const int32_t* panels
    cdef const int32_t* rows
    cdef Py_ssize_t count, words, panel_count
    cdef double error, unit
    # Running totals: pairs asked about, those that survived, and those that need not have.
    cdef readonly Py_ssize_t pairs, survivors, false_survivors
    cdef readonly Py_ssize_t nbytes
    cdef readonly bint in_bytes

    def __init__(
        self, points, ids, rows, centre, scales, double unit, bint in_bytes, panels, double error
    ):
        """`rows` are as for `Encode`. `scales` are the metric's weights times `unit`."""
        self.arrays = points, ids, rows, centre, scales, panels
        view_stored(&self.points, points, ids)
        self.count = len(points if rows is None else rows)
        self.rows = int32s(rows, self.count)
        self.frame = make_frame(self.points.dims, centre, scales, in_bytes)
        self.in_bytes = in_bytes
        self.words = code_words(self.points.dims, in_bytes)
        self.panel_count = (self.count + PANEL - 1) // PANEL
        self.panels = int32s(panels, self.panel_count * (self.words + 2) * PANEL)
        self.nbytes = panels.nbytes
        self.error = error
        self.unit = unit
        self.batch_size = BATCH_SIZE

    cdef inline Pass lay_out(self, Scratch* scratch, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t room = count + TILE_QUERIES
        cdef Pass queries
        queries.count = count
        queries.slots = <int32_t*>take(scratch, room, sizeof(int32_t))
        queries.codes = <int32_t*>take(scratch, self.words * room, sizeof(int32_t))
        queries.probes = <Probe*>take(scratch, room, sizeof(Probe))
        queries.passed = <Passed*>take(scratch, room, sizeof(Passed))
        queries.best = <float*>take(scratch, PANEL * room, sizeof(float))
        queries.hit = <int32_t*>take(scratch, room, sizeof(int32_t))
        queries.survivors = <Survivor*>take(scratch, PANEL * room, sizeof(Survivor))
        queries.placed = take_doubles(scratch, self.frame.width)
        queries.packed = <int32_t*>take(scratch, self.frame.width, 2)
        return queries

    cdef void reserve(self, Scratch* scratch, Py_ssize_t queries) noexcept nogil:
        self.lay_out(scratch, queries)

    cdef inline const int32_t* panel(self, Py_ssize_t number) noexcept nogil:
        return self.panels + number * (self.words + 2) * PANEL

    cdef void search(self, Batch* batch) noexcept nogil:
        cdef Scratch scratch = batch.scratch
        cdef Pass queries = self.lay_out(&scratch, batch.count)
        cdef Py_ssize_t slot
        for slot in range(batch.count):
            queries.slots[slot] = slot
        self.encode(batch, &queries)
        if points_needed(batch.collectors) and not is_masked(batch.collectors):
            self.guess_limits(batch, &queries)
        self.screen(batch, &queries)
        fetch_and_add(&self.pairs, batch.count * self.count)

        queries.count = 0
        for slot in range(batch.count):
            queries.slots[queries.count] = slot
            queries.count += not confirm_guess(batch.collectors + slot)
        if queries.count:
            self.encode(batch, &queries)
            self.screen(batch, &queries)

    cdef void encode(self, const Batch* batch, Pass* queries) noexcept nogil:
        """Code the queries. The last is repeated to fill its tile."""
        cdef Py_ssize_t i, word, place_in_tile
        cdef Code code = Code(0, 0, 0, 0)
        for i in range((queries.count + TILE_QUERIES - 1) // TILE_QUERIES * TILE_QUERIES):
            if i < queries.count:
                place(&self.frame, batch.queries + queries.slots[i] * batch.width, queries.placed)
                code = quantise(
                    &self.frame, queries.placed, choose_step(&self.frame, queries.placed),
                    queries.packed,
                )
            place_in_tile = i % TILE_QUERIES
            for word in range(self.words):
                queries.codes[
                    (i - place_in_tile) * self.words + word * TILE_QUERIES + place_in_tile
                ] = queries.packed[word]
            queries.probes[i] = Probe(
                2 * code.step, 0, 0, <int32_t>(-BYTE_OFFSET * code.sum) if self.in_bytes else 0,
                code.square, code.error * code.step if code.step else INFINITY, INFINITY,
            )
            queries.passed[i].whole = 0
            for word in range(PANEL):
                queries.best[i * PANEL + word] = -INFINITY

    cdef void guess_limits(self, Batch* batch, Pass* queries) noexcept nogil:
        """Estimate distances to a sample of the points, and take a limit that very likely holds k.

        Without a guess, about k log(n / k) points a query would pass while its limit falls.
        """
        cdef Py_ssize_t i, lane, k = points_needed(batch.collectors)
        cdef Py_ssize_t sampled = min(
            SAMPLE_PER_NEIGHBOUR * (k + 2) // PANEL,
            self.panel_count // LEAST_THINNING,
            self.panel_count * PANEL // (LEAST_THINNING * k),
        )
        # Of the k nearest the sample holds about this many, and seldom as many as `most`.
        cdef double expected = <double>k * sampled / self.panel_count, reach
        cdef double most = min(expected + 3 * sqrt(expected) + 1.5, <double>k)
        # Each lane keeps only its best, so some of those share a lane.
        cdef Py_ssize_t rank = <Py_ssize_t>ceil(PANEL * -expm1(-most / PANEL))
        cdef double sums[MOST_PANEL + SLACK]
        cdef double lanes[MOST_PANEL + SLACK]
        cdef double spare[2 * (MOST_PANEL + SLACK)]
        cdef uint8_t masks[MOST_PANEL]
        if sampled == 0 or not is_empty(batch.collectors):
            return
        for i in range(sampled):
            sample_panel(
                self.panel(i * self.panel_count // sampled), self.words, self.in_bytes, queries
            )
        for i in range(queries.count):
            for lane in range(PANEL):
                sums[lane], lanes[lane] = -queries.best[i * PANEL + lane], lane
            order_ranks(sums, lanes, PANEL, rank - 1, rank, spare, masks)
            reach = sqrt(max(queries.probes[i].square + sums[rank - 1], 0.0))
            reach = (reach + queries.probes[i].error) / self.unit
            guess_limit(batch.collectors + i, reach * reach)

    cdef inline void aim(self, Probe* probe, double limit) noexcept nogil:
        # The floor covers sums that underflow, and queries that want nothing.
        cdef double reach = (sqrt(max(limit, 1e-300)) * self.unit + probe.error) * (1 + margin())
        probe.limit = limit
        if reach < 2.0 ** 50:
            probe.lift = 2 * reach * self.error
            probe.floor = probe.square * (1 - margin()) - reach * reach
        else:
            probe.lift = 0
            probe.floor = -INFINITY

    cdef void screen(self, Batch* batch, Pass* queries) noexcept nogil:
        cdef Py_ssize_t i, number, count = 0, survived = 0, needless = 0
        cdef Py_ssize_t panel_bytes = (self.words + 2) * PANEL * sizeof(int32_t)
        for i in range(queries.count):
            self.aim(queries.probes + i, limit_of(batch.collectors + queries.slots[i]))
        for number in range(self.panel_count):
            spend(batch, BYTE_FETCHED, panel_bytes)
            spend(batch, BYTE_COMPARED, queries.count * panel_bytes)
            if spend(batch, ROW_MEASURED, count):
                return
            # The rows that survived the panel before arrive in the cache meanwhile.
            test_panel(self.panel(number), self.words, self.in_bytes, queries)
            needless += self.rank_survivors(batch, queries, count)
            count = self.list_survivors(batch, queries, number * PANEL)
            survived += count
        needless += self.rank_survivors(batch, queries, count)
        fetch_and_add(&self.survivors, survived)
        fetch_and_add(&self.false_survivors, needless)

    cdef inline Py_ssize_t list_survivors(
        self, const Batch* batch, const Pass* queries, Py_ssize_t first_row
    ) noexcept nogil:
        """List the pairs that passed, and start to fetch their rows."""
        cdef Pass q = queries[0]
        cdef Py_ssize_t i, bit, line, row, hit_count = 0, count = 0
        cdef Py_ssize_t row_bytes = min(self.points.dims * (4 if self.points.is_float32 else 8), 4096)
        cdef uint64_t mask
        for i in range(q.count):
            q.hit[hit_count] = i
            hit_count += q.passed[i].whole != 0
        for i in range(hit_count):
            mask = q.passed[q.hit[i]].whole
            while mask:
                bit = lowest_bit(mask)
                mask &= mask - 1
                row = first_row + bit // 16 * WORD_LANES + bit % 16
                q.survivors[count] = Survivor(q.hit[i], row, q.probes[q.hit[i]].limit)
                count += row < self.count
        for i in range(count):
            if self.rows != NULL:
                q.survivors[i].row = self.rows[q.survivors[i].row]
            for line in range(row_bytes // 64 + 1):
                prefetch(<char*>element(&self.points, q.survivors[i].row, 0) + 64 * line)
            prefetch(self.points.ids + q.survivors[i].row)
            prefetch(batch.collectors + q.slots[q.survivors[i].probe])
        return count

    cdef inline Py_ssize_t rank_survivors(
        self, Batch* batch, const Pass* queries, Py_ssize_t count
    ) noexcept nogil:
        """Offer each at its exact distance; return how many a perfect screen would have stopped."""
        cdef Py_ssize_t i, needless = 0
        cdef Survivor* survivor
        cdef Collector* collector
        cdef double limit
        # In a loop of their own, no sum waits for what became of the one before.
        for i in range(count):
            survivor = queries.survivors + i
            limit = survivor.sum
            survivor.sum = measure_row(
                batch, queries.slots[survivor.probe], &self.points, survivor.row, limit
            )
            needless += survivor.sum > limit
        for i in range(count):
            survivor = queries.survivors + i
            collector = batch.collectors + queries.slots[survivor.probe]
            if offer(collector, survivor.sum, self.points.ids[survivor.row]):
                self.aim(queries.probes + survivor.probe, limit_of(collector))
        return needless
