"""Euclidean brute force behind a screen, which rules out most pairs without measuring them.

    the box of a group -> the box of a block -> each stage of the codes -> the exact sum

After each step, only the queries that are still alive go on. Each query starts in its home group,
so that its limit is tight early. Points that are not in tree order have no boxes.
"""

cimport cython
from libc.math cimport INFINITY, ceil, expm1, sqrt
from libc.stdint cimport int32_t, uint8_t, uint64_t

from vicinal._core.base.arrays cimport Points, int32s, view_stored
from vicinal._core.base.job cimport fetch_and_add
from vicinal._core.base.lanes cimport HAS_BYTE_DOT, SLACK, bits, lanes, lowest_bit, prefetch, splat
from vicinal._core.base.scratch cimport Scratch, take, take_doubles
from vicinal._core.brute.blocks cimport (
    BLOCK,
    MOST_STAGES,
    SET,
    SET_VALUES,
    Blocks,
    Stage,
    bound_boxes,
    boxes_within,
    centre_of,
    is_ordered,
    least_bound,
    set_count,
    view_blocks,
)
from vicinal._core.brute.probes cimport (
    Probe,
    aim,
    code_next_stage,
    probe_bytes,
    reach_for,
    terms_at,
    terms_of,
)
from vicinal._core.brute.projection cimport (
    LEADING,
    Projecting,
    Projection,
    bytes_per_row,
    dropped_square,
    error_of,
    fetch,
    fetch_row,
    lay_out_projecting,
    project,
)
from vicinal._core.brute.row_codes cimport make_signed, may_reach
from vicinal._core.brute.tile cimport TILE_QUERIES, Entry, Output, Panel, points_passed, run_stage
from vicinal._core.metric.compiled cimport BYTE_COMPARED, BYTE_FETCHED, ROW_MEASURED
from vicinal._core.search.batch cimport Batch, measure_row, spend
from vicinal._core.search.collector cimport (
    Collector,
    confirm_guess,
    guess_limit,
    is_masked,
    limit_of,
    may_hold,
    offer,
    points_needed,
    settle,
)
from vicinal._core.search.selection cimport order_ranks
from vicinal._core.search.structure cimport Structure

cdef enum:
    # Each block that is fetched serves up to this many queries.
    BATCH_SIZE = 32 * TILE_QUERIES
    # Points sampled for a guess, which costs about what their absence would in survivors.
    SAMPLE_PER_NEIGHBOUR = 150
    # The sample is at most one part in this many of the points, and of the k nearest expects
    # too few to crowd a block's lanes.
    LEAST_THINNING = 6
    # Other work, as so many bytes compared: a tile's test of one point, a set of boxes, coding one
    # column of a query, and one product in a rotation.
    TEST_WORK = 12
    BOXES_WORK = 5000
    CODING_WORK = 200
    PRODUCT_WORK = 3
    ROW_CODE_WORK = 8

HAS_BYTES = bool(HAS_BYTE_DOT)
TILE_ROWS, BATCH_QUERIES = TILE_QUERIES, BATCH_SIZE

cdef double NEAR = 0.1, OUTSIDE = 2
def tune(near, outside):
    global NEAR, OUTSIDE
    NEAR, OUTSIDE = near, outside


cdef struct Pair:
    Probe* probe
    Py_ssize_t point
    double sum


cdef struct Pairs:
    Pair* list
    Py_ssize_t count


cdef struct Workspace:
    Batch* batch
    Projecting projecting
    double* images
    char* probes
    uint8_t* row_codes
    double* bounds         # to the groups, by set and then by slot; inf once a group is searched
    Probe** searching      # the queries of this sweep
    Entry* in_group
    Entry* in_block
    unsigned* group_masks
    unsigned* block_masks
    uint64_t* point_masks
    Output outputs[2]      # which the stages write in turn
    Probe** uncoded
    float* best
    Pairs coded            # waiting for the test of their row codes
    Pairs survivors        # waiting to be measured
    Py_ssize_t passed[MOST_STAGES + 2]


@cython.final
cdef class Screen(Structure):
    cdef Blocks blocks
    cdef const int32_t* next_equal
    cdef double unit
    # Running totals of pairs: those asked about, those that reached each stage, and the survivors.
    cdef readonly Py_ssize_t pairs
    cdef Py_ssize_t passed[MOST_STAGES + 2]
    cdef readonly Py_ssize_t nbytes

    def __init__(self, points, ids, blocks):
        self.arrays = points, ids, blocks
        view_stored(&self.points, points, ids)
        view_blocks(&self.blocks, blocks)
        self.next_equal = int32s(blocks.next_equal, self.points.count)
        self.unit = blocks.projection.unit
        self.nbytes = blocks.nbytes
        self.batch_size = BATCH_SIZE

    @property
    def reached(self):
        """How many pairs have reached each stage, and last the exact sum."""
        return [self.passed[stage] for stage in range(self.blocks.stage_count + 2)]

    @property
    def is_ordered(self):
        return is_ordered(&self.blocks)

    @property
    def survivors(self):
        return self.passed[self.blocks.stage_count + 1]

    cdef void lay_out(self, Scratch* scratch, Py_ssize_t count, Workspace* space) noexcept nogil:
        cdef const Blocks* blocks = &self.blocks
        cdef Py_ssize_t i
        space.projecting = lay_out_projecting(scratch, &blocks.projection, count)
        space.images = take_doubles(scratch, count * blocks.projection.width)
        space.probes = <char*>take(scratch, count, probe_bytes(blocks))
        space.row_codes = <uint8_t*>take(scratch, count, bytes_per_row(&blocks.projection))
        space.bounds = take_doubles(scratch, is_ordered(blocks) * set_count(blocks) * count * SET)
        space.searching = <Probe**>take(scratch, count, sizeof(Probe*))
        space.in_group = <Entry*>take(scratch, count, sizeof(Entry))
        space.in_block = <Entry*>take(scratch, count, sizeof(Entry))
        space.group_masks = <unsigned*>take(scratch, count, sizeof(unsigned))
        space.block_masks = <unsigned*>take(scratch, count, sizeof(unsigned))
        space.point_masks = <uint64_t*>take(scratch, count, sizeof(uint64_t))
        for i in range(2):
            space.outputs[i].entries = <Entry*>take(scratch, count, sizeof(Entry))
            space.outputs[i].sums = <float*>take(scratch, count * BLOCK, sizeof(float))
        space.uncoded = <Probe**>take(scratch, count, sizeof(Probe*))
        space.best = <float*>take(scratch, count * BLOCK, sizeof(float))
        space.coded = Pairs(<Pair*>take(scratch, count * BLOCK, sizeof(Pair)), 0)
        space.survivors = Pairs(<Pair*>take(scratch, count * BLOCK, sizeof(Pair)), 0)

    cdef void reserve(self, Scratch* scratch, Py_ssize_t queries) noexcept nogil:
        cdef Workspace space
        self.lay_out(scratch, queries, &space)

    cdef void start(self, Batch* batch, Workspace* space, bint whole) noexcept nogil:
        """Project the queries: wholly, or only as far as the boxes need."""
        cdef const Projection* projection = &self.blocks.projection
        cdef Scratch scratch = batch.scratch
        cdef Points queries = Points(
            batch.queries, False, batch.count, projection.dims, batch.width, 1, NULL
        )
        cdef Py_ssize_t slot
        cdef Probe* probe
        self.lay_out(&scratch, batch.count, space)
        space.batch = batch
        project(
            projection, &space.projecting, &queries, NULL, 0, batch.count,
            projection.columns if whole else <Py_ssize_t>LEADING, space.images,
            space.row_codes if whole else NULL,
        )
        for slot in range(batch.count):
            probe = space.searching[slot] = <Probe*>(space.probes + slot * probe_bytes(&self.blocks))
            probe.slot, probe.image = slot, space.images + slot * projection.width
            probe.centre, probe.stages_coded, probe.home = NULL, 0, 0
            if whole and bytes_per_row(projection):
                probe.row_code = space.row_codes + slot * bytes_per_row(projection)
                probe.row_header = make_signed(probe.row_code, projection.dims)

    cdef void locate(self, Batch* batch, Py_ssize_t k) noexcept nogil:
        cdef Workspace space
        cdef double bounds[SET]
        cdef Py_ssize_t slot
        cdef Probe* probe
        if not is_ordered(&self.blocks):
            Structure.locate(self, batch, k)
            return
        self.start(batch, &space, False)
        self.find_homes(&space, batch.count)
        for slot in range(batch.count):
            probe = space.searching[slot]
            bound_boxes(self.blocks.block_boxes + probe.home * SET_VALUES, probe.image, bounds)
            batch.nearby[slot] = self.blocks.first_points[probe.home] + BLOCK * lowest_bit(
                boxes_within(bounds, least_bound(bounds))
            )

    cdef void search(self, Batch* batch) noexcept nogil:
        cdef const Projection* projection = &self.blocks.projection
        cdef Workspace space
        cdef Py_ssize_t i, failed = 0
        self.start(batch, &space, True)
        if projection.matrix != NULL:
            spend(batch, BYTE_FETCHED, projection.dims * projection.columns * 2)
            spend(
                batch, BYTE_COMPARED,
                batch.count * projection.dims * projection.columns * PRODUCT_WORK,
            )
        for i in range(self.blocks.stage_count + 2):
            space.passed[i] = 0
        self.sweep(
            &space, batch.count, points_needed(batch.collectors) and not is_masked(batch.collectors)
        )
        if batch.watch.stopped:
            return
        for i in range(batch.count):
            space.searching[failed] = space.searching[i]
            failed += not confirm_guess(batch.collectors + i)
        if failed:
            self.sweep(&space, failed, False)
        fetch_and_add(&self.pairs, batch.count * self.points.count)
        for i in range(self.blocks.stage_count + 2):
            fetch_and_add(self.passed + i, space.passed[i])

    cdef void sweep(self, Workspace* space, Py_ssize_t count, bint guesses) noexcept nogil:
        """Search every group for the first so many of `searching`."""
        cdef Py_ssize_t i, group
        for i in range(count):
            self.aim_at_limit(space, space.searching[i])
        if is_ordered(&self.blocks):
            self.find_homes(space, count)
            self.search_homes(space, count, guesses)
            self.search_groups_within(space, count, NEAR)
            self.search_groups_within(space, count, 1)
            return
        for i in range(count):
            space.in_group[i].query = <char*>space.searching[i]
        if guesses:
            self.guess_limits(space, count, 0)
        self.enter_group(space, space.in_group, count, 0)
        for i in range(self.blocks.first_blocks[self.blocks.group_count]):
            self.search_block(space, space.in_group, count, i, i * BLOCK)
            if space.batch.watch.stopped:
                return
        self.finish_pairs(space)

    cdef inline void aim_at_limit(self, Workspace* space, Probe* probe) noexcept nogil:
        aim(probe, &self.blocks, reach_for(
            limit_of(space.batch.collectors + probe.slot), self.unit,
            error_of(&self.blocks.projection, probe.image),
        ))

    cdef inline double* bounds_of(
        self, Workspace* space, const Probe* probe, Py_ssize_t set
    ) noexcept nogil:
        return space.bounds + (set * space.batch.count + probe.slot) * SET

    cdef void find_homes(self, Workspace* space, Py_ssize_t count) noexcept nogil:
        """Bound the distance to every group."""
        cdef Py_ssize_t set, i
        cdef Probe* probe
        cdef double* bounds
        cdef double least
        for set in range(set_count(&self.blocks)):
            for i in range(count):
                probe = space.searching[i]
                bounds = self.bounds_of(space, probe, set)
                bound_boxes(self.blocks.group_boxes + set * SET_VALUES, probe.image, bounds)
                if set == 0 or boxes_within(bounds, probe.home_bound):
                    probe.home_bound = least_bound(bounds)
                    probe.home = set * SET + lowest_bit(boxes_within(bounds, probe.home_bound))

    cdef void search_homes(self, Workspace* space, Py_ssize_t count, bint guesses) noexcept nogil:
        cdef Py_ssize_t first, i, home, listed
        cdef Probe* probe
        spend(space.batch, BYTE_COMPARED, count * set_count(&self.blocks) * BOXES_WORK)
        for first in range(count):
            home, listed = space.searching[first].home, 0
            if self.bounds_of(space, space.searching[first], home // SET)[home % SET] == INFINITY:
                continue
            for i in range(first, count):
                space.in_group[listed].query = <char*>space.searching[i]
                listed += space.searching[i].home == home
            if guesses:
                self.guess_limits(space, listed, home)
            self.search_group(space, listed, home)
            if space.batch.watch.stopped:
                return

    cdef void search_groups_within(
        self, Workspace* space, Py_ssize_t count, double share
    ) noexcept nogil:
        """Search the groups whose bounds are at most this share of each query's squared reach."""
        cdef Py_ssize_t set, i, member, listed
        cdef unsigned wanted
        cdef Probe* probe
        self.finish_pairs(space)
        for i in range(count):
            settle(space.batch.collectors + space.searching[i].slot)
            self.aim_at_limit(space, space.searching[i])
        for set in range(set_count(&self.blocks)):
            wanted = 0
            for i in range(count):
                probe = space.searching[i]
                space.group_masks[i] = boxes_within(
                    self.bounds_of(space, probe, set), share * probe.reach * probe.reach
                )
                wanted |= space.group_masks[i]
            while wanted and not space.batch.watch.stopped:
                member, listed = lowest_bit(wanted), 0
                wanted &= wanted - 1
                for i in range(count):
                    space.in_group[listed].query = <char*>space.searching[i]
                    listed += space.group_masks[i] >> member & 1
                self.search_group(space, listed, set * SET + member)
        self.finish_pairs(space)

    cdef void search_group(self, Workspace* space, Py_ssize_t count, Py_ssize_t group) noexcept nogil:
        """Search the blocks of one group for the first so many of `in_group`."""
        cdef const Blocks* blocks = &self.blocks
        cdef double bounds[SET]
        cdef Py_ssize_t i, member, listed, kept = 0
        cdef unsigned wanted = 0
        cdef Probe* probe
        cdef Entry* in_group = space.in_group
        cdef Entry* in_block = space.in_block
        cdef unsigned* masks = space.block_masks
        spend(space.batch, BYTE_COMPARED, count * BOXES_WORK)
        for i in range(count):
            probe = <Probe*>in_group[i].query
            self.bounds_of(space, probe, group // SET)[group % SET] = INFINITY
            bound_boxes(blocks.block_boxes + group * SET_VALUES, probe.image, bounds)
            in_group[kept].query = <char*>probe
            masks[kept] = boxes_within(bounds, probe.reach * probe.reach)
            wanted |= masks[kept]
            kept += masks[kept] != 0
        self.enter_group(space, in_group, kept, group)
        while wanted and not space.batch.watch.stopped:
            member, listed = lowest_bit(wanted), 0
            wanted &= wanted - 1
            for i in range(kept):
                in_block[listed].query = in_group[i].query
                listed += masks[i] >> member & 1
            self.search_block(
                space, in_block, listed, blocks.first_blocks[group] + member,
                blocks.first_points[group] + member * BLOCK,
            )

    cdef void enter_group(
        self, Workspace* space, const Entry* entries, Py_ssize_t count, Py_ssize_t group
    ) noexcept nogil:
        """Make sure that the first stage is coded about this group's centre."""
        cdef const double* centre = centre_of(&self.blocks, group)
        cdef Py_ssize_t i
        cdef Probe* probe
        for i in range(count):
            probe = <Probe*>entries[i].query
            probe.stages_coded *= probe.centre == centre
            probe.centre = centre
        self.code_stage(space, entries, count, 0)

    cdef void code_stage(
        self, Workspace* space, const Entry* entries, Py_ssize_t count, Py_ssize_t stage
    ) noexcept nogil:
        cdef const Stage* columns = self.blocks.stages + stage
        cdef Py_ssize_t i, uncoded = 0
        for i in range(count):
            space.uncoded[uncoded] = <Probe*>entries[i].query
            uncoded += (<Probe*>entries[i].query).stages_coded == stage
        for i in range(uncoded):
            code_next_stage(space.uncoded[i], &self.blocks, stage)
        spend(
            space.batch, BYTE_COMPARED,
            uncoded * (columns.stop - columns.start + LEADING) * CODING_WORK,
        )

    cdef Py_ssize_t run_stages(
        self, Workspace* space, const Entry* entries, Py_ssize_t count, Py_ssize_t block,
        bint drops,
    ) noexcept nogil:
        """Return how many queries pass every stage. They are listed in `outputs[0]`."""
        cdef const Blocks* blocks = &self.blocks
        cdef Py_ssize_t number, last = blocks.stage_count - 1
        cdef Stage* stage
        cdef Output output
        for number in range(last + 1):
            stage, output = self.blocks.stages + number, space.outputs[(last - number) & 1]
            if number:
                self.code_stage(space, entries, count, number)
            space.passed[number] += count * BLOCK
            spend(space.batch, BYTE_FETCHED, stage.block_words * sizeof(int32_t))
            spend(space.batch, BYTE_COMPARED, count * BLOCK * (4 * stage.words + TEST_WORK))
            count = run_stage(
                Panel(
                    stage.codes + block * stage.block_words, stage.words,
                    blocks.steps + block * BLOCK, terms_at(blocks, number),
                ),
                blocks.in_bytes, number == 0, number == last, entries, count, output,
            )
            entries = output.entries
            if count == 0:
                break
        return count

    cdef inline void search_block(
        self, Workspace* space, const Entry* entries, Py_ssize_t count, Py_ssize_t block,
        Py_ssize_t first_point,
    ) noexcept nogil:
        count = self.run_stages(space, entries, count, block, True)
        if count:
            self.list_survivors(space, count, first_point)

    cdef void list_survivors(
        self, Workspace* space, Py_ssize_t count, Py_ssize_t first_point
    ) noexcept nogil:
        """List the pairs that passed. Each moves on by one step whenever a block adds others.

        So what the next step reads can be fetched while more blocks are tested.
        """
        cdef const Blocks* blocks = &self.blocks
        cdef const Entry* entries = space.outputs[0].entries
        cdef Py_ssize_t i, point, row_bytes = bytes_per_row(&blocks.projection)
        cdef uint64_t mask, wanted = 0
        cdef Probe* probe
        for i in range(count):
            probe = <Probe*>entries[i].query
            space.point_masks[i] = points_passed(
                entries[i].sums, terms_of(probe, blocks, blocks.stage_count - 1).floor
            )
        self.measure_survivors(space)
        self.test_row_codes(space)
        cdef Pairs* pairs = &space.coded if row_bytes else &space.survivors
        cdef Pair* pair = pairs.list
        for i in range(count):
            mask = space.point_masks[i]
            wanted |= mask
            while mask:
                pair.probe, pair.point = <Probe*>entries[i].query, first_point + lowest_bit(mask)
                pair += 1
                mask &= mask - 1
        pairs.count = pair - pairs.list
        space.passed[blocks.stage_count] += pairs.count
        while wanted:
            point = first_point + lowest_bit(wanted)
            wanted &= wanted - 1
            if row_bytes:
                fetch(blocks.row_codes + point * row_bytes, row_bytes)
            else:
                self.fetch_point(point)

    cdef void test_row_codes(self, Workspace* space) noexcept nogil:
        cdef Py_ssize_t i, kept = 0, row_bytes = bytes_per_row(&self.blocks.projection)
        cdef Pair pair
        cdef uint64_t fetched = 0, bit
        if space.coded.count == 0:
            return
        spend(space.batch, BYTE_COMPARED, space.coded.count * row_bytes * ROW_CODE_WORK)
        for i in range(space.coded.count):
            pair = space.survivors.list[kept] = space.coded.list[i]
            kept += may_reach(
                pair.probe.row_code, &pair.probe.row_header,
                self.blocks.row_codes + pair.point * row_bytes, row_bytes, pair.probe.reach,
            )
        space.coded.count, space.survivors.count = 0, kept
        for i in range(kept):
            bit = 1ULL << space.survivors.list[i].point % BLOCK
            if not fetched & bit:
                self.fetch_point(space.survivors.list[i].point)
            fetched |= bit

    cdef inline Py_ssize_t row_of(self, Py_ssize_t point) noexcept nogil:
        return self.blocks.rows[point] if is_ordered(&self.blocks) else point

    cdef inline void fetch_point(self, Py_ssize_t point) noexcept nogil:
        cdef Py_ssize_t row = self.row_of(point)
        fetch_row(&self.points, row)
        prefetch(self.points.ids + row)

    cdef inline void finish_pairs(self, Workspace* space) noexcept nogil:
        self.measure_survivors(space)
        self.test_row_codes(space)
        self.measure_survivors(space)

    cdef void measure_survivors(self, Workspace* space) noexcept nogil:
        cdef Batch* batch = space.batch
        cdef Py_ssize_t i, count = space.survivors.count
        cdef Pair* survivor
        space.survivors.count = 0
        space.passed[self.blocks.stage_count + 1] += count
        spend(batch, ROW_MEASURED, count)
        # In a loop of their own, no sum waits for what became of the one before.
        for i in range(count):
            survivor = space.survivors.list + i
            survivor.sum = measure_row(
                batch, survivor.probe.slot, &self.points, self.row_of(survivor.point),
                limit_of(batch.collectors + survivor.probe.slot),
            )
        for i in range(count):
            survivor = space.survivors.list + i
            if self.offer_equal_rows(batch, survivor):
                self.aim_at_limit(space, survivor.probe)

    cdef inline bint offer_equal_rows(self, Batch* batch, const Pair* survivor) noexcept nogil:
        """Offer a row and those that equal it, and return whether the limit may have fallen."""
        cdef Collector* collector = batch.collectors + survivor.probe.slot
        cdef Py_ssize_t row = self.row_of(survivor.point)
        cdef bint fell = offer(collector, survivor.sum, self.points.ids[row])
        while self.next_equal != NULL and self.next_equal[row] >= 0:
            row = self.next_equal[row]
            if survivor.sum > limit_of(collector) or spend(batch, BYTE_FETCHED, 128) or not bits(
                may_hold(collector, splat(survivor.sum), splat(self.points.ids[row]))
            ):
                break
            fell |= offer(collector, survivor.sum, self.points.ids[row])
        return fell

    cdef void guess_limits(self, Workspace* space, Py_ssize_t count, Py_ssize_t group) noexcept nogil:
        """Estimate distances to some of the points, and take a limit that very likely holds k.

        Without a guess, about k log(n / k) points a query would pass while its limit falls.
        """
        cdef const Blocks* blocks = &self.blocks
        cdef const Projection* projection = &blocks.projection
        cdef Batch* batch = space.batch
        cdef Py_ssize_t i, lane, number, k = points_needed(batch.collectors)
        cdef Py_ssize_t first = blocks.first_blocks[group], last = self.blocks.stage_count - 1
        cdef Py_ssize_t among, sampled
        cdef double expected = k, reach, square
        cdef Probe* probe
        if is_ordered(blocks):
            among = sampled = blocks.first_blocks[group + 1] - first
            if blocks.first_points[group + 1] - blocks.first_points[group] < 2 * k:
                return
        else:
            among = blocks.first_blocks[blocks.group_count]
            sampled = min(
                SAMPLE_PER_NEIGHBOUR * (k + 2) // BLOCK, among // LEAST_THINNING,
                among * BLOCK // (LEAST_THINNING * k),
            )
            expected = <double>k * sampled / among
        # Of the k nearest the sample holds about `expected`, and seldom as many as `most`.
        cdef double most = expected + 3 * sqrt(expected) + 1.5
        # Each lane keeps only its best, so some of those share a lane.
        cdef Py_ssize_t rank = min(<Py_ssize_t>ceil(BLOCK * -expm1(-most / BLOCK)), k)
        cdef double sums[BLOCK + SLACK]
        cdef double lanes[BLOCK + SLACK]
        cdef double spare[2 * (BLOCK + SLACK)]
        cdef uint8_t masks[BLOCK]
        cdef const Entry* entries = space.outputs[0].entries
        if sampled == 0 or most > 3 * BLOCK:
            return
        self.enter_group(space, space.in_group, count, group)
        for number in range(1, last + 1):
            self.code_stage(space, space.in_group, count, number)
        for i in range(count):
            probe = <Probe*>space.in_group[i].query
            for number in range(last + 1):
                terms_of(probe, blocks, number).lift = 0
                terms_of(probe, blocks, number).floor = -INFINITY
        for i in range(count * BLOCK):
            space.best[i] = -INFINITY
        for number in range(sampled):
            self.run_stages(space, space.in_group, count, first + number * among // sampled, False)
            keep_larger(space.best, space.outputs[0].sums, count * BLOCK)
        for i in range(count):
            probe = <Probe*>space.in_group[i].query
            for lane in range(BLOCK):
                sums[lane], lanes[lane] = -space.best[i * BLOCK + lane], lane
            order_ranks(sums, lanes, BLOCK, rank - 1, rank, spare, masks)
            square = max(probe.coded[last].square + sums[rank - 1], 0.0)
            if bytes_per_row(projection):
                square += OUTSIDE * dropped_square(projection, probe.image)
            reach = sqrt(square) + probe.coded[last].error + error_of(projection, probe.image)
            reach /= self.unit
            guess_limit(batch.collectors + probe.slot, reach * reach)
            self.aim_at_limit(space, probe)


cdef inline void keep_larger(float* best, const float* sides, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        best[i] = max(best[i], sides[i])
