"""Euclidean brute force behind a screen, which rules out most pairs without measuring them.

    a group's box -> a block's box -> each stage of the codes -> the row codes -> the exact sum
      blocks.pxd      blocks.pxd            tile.pxd             row_codes.pxd

After each step, only the queries that are still alive go on. Each query starts in its home group,
so that its limit is tight early. Points that are not in tree order have no boxes.
"""

from libc.math cimport INFINITY
from libc.string cimport memset

from vicinal._core.base.arrays cimport Points, doubles, int64s, uint8s, view_stored_rows
from vicinal._core.base.job cimport fetch_and_add
from vicinal._core.base.lanes cimport HAS_BYTE_DOT, lowest_bit
from vicinal._core.base.scratch cimport Scratch
from vicinal._core.brute.fallback cimport finish_fallback, start_fallback
from vicinal._core.metric.compiled cimport BYTE_COMPARED, BYTE_FETCHED
from vicinal._core.screen.blocks cimport (
    BLOCK,
    SET,
    SET_VALUES,
    Blocks,
    bound_boxes,
    boxes_within,
    is_ordered,
    nearest_box,
    set_count,
    view_blocks,
)
from vicinal._core.screen.graph cimport Graph, worst_sum
from vicinal._core.screen.guessing cimport guess_from_home, guess_from_sample, start_estimating
from vicinal._core.screen.probes cimport Probe, probe_bytes
from vicinal._core.screen.projection cimport LEADING, Projection, bytes_per_row, project
from vicinal._core.screen.row_codes cimport make_signed
from vicinal._core.screen.survivors cimport advance_passed, list_passed, measure_postponed
from vicinal._core.screen.tile cimport TILE_QUERIES, Entry
from vicinal._core.screen.workspace cimport (
    BOXES_WORK,
    CODING_WORK,
    MOST_STEPS,
    PRODUCT_WORK,
    Workspace,
    aim_at_limit,
    collector_of,
    enter_group,
    lay_out_workspace,
    run_stages,
)
from vicinal._core.search.batch cimport Batch, spend
from vicinal._core.search.collector cimport (
    confirm_guess,
    is_masked,
    lower_limit,
    points_needed,
    settle,
)
from vicinal._core.search.structure cimport Structure

cdef enum:
    # Each block that is fetched serves up to this many queries.
    BATCH_SIZE = 32 * TILE_QUERIES
    # A mutual search lowers its limits once for this many blocks.
    BLOCKS_PER_LIMIT = 32

# Groups within this share of the squared reach come before the rest, and lower the limit for them.
cdef double NEAR_SHARE = 0.1

HAS_BYTES = bool(HAS_BYTE_DOT)
TILE_ROWS, BATCH_QUERIES = TILE_QUERIES, BATCH_SIZE


cdef class Screen(Structure):
    cdef Blocks blocks
    cdef Structure plain
    # Running totals of pairs: those asked about, and those that reached each step.
    cdef readonly Py_ssize_t pairs
    cdef Py_ssize_t totals[MOST_STEPS]

    def __init__(self, points, ids, blocks, Structure plain=None):
        """`plain` scans the same points, for the queries that give up; see brute/fallback.pxd."""
        self.plain = plain
        self.arrays = points, ids, blocks
        view_stored_rows(&self.points, points, ids)
        view_blocks(&self.blocks, blocks, &self.points)
        self.batch_size = BATCH_SIZE

    @property
    def is_ordered(self):
        return is_ordered(&self.blocks)

    @property
    def reached(self):
        """How many pairs have reached each stage, passed the last, and been measured."""
        return [self.totals[step] for step in range(self.blocks.stage_count + 2)]

    @property
    def survivors(self):
        return self.totals[self.blocks.stage_count + 1]

    cdef void reserve(self, Scratch* scratch, Py_ssize_t queries) noexcept nogil:
        cdef Workspace space
        lay_out_workspace(&space, scratch, &self.blocks, queries)
        if self.plain is not None:
            self.plain.reserve(scratch, queries)

    cdef void start(self, Batch* batch, Workspace* space, bint is_whole) noexcept nogil:
        """Project the queries: wholly, or only as far as the boxes need."""
        cdef const Projection* projection = &self.blocks.projection
        cdef Scratch scratch = batch.scratch
        cdef Points queries = Points(
            batch.queries, False, batch.count, projection.dims, batch.width, 1, NULL
        )
        cdef Py_ssize_t slot, column
        cdef Probe* probe
        lay_out_workspace(space, &scratch, &self.blocks, batch.count)
        space.batch, space.blocks, space.points = batch, &self.blocks, &self.points
        space.graph = NULL
        memset(space.reached, 0, sizeof(space.reached))
        project(
            projection, &space.projecting, &queries, NULL, 0, batch.count,
            projection.columns if is_whole else <Py_ssize_t>LEADING, space.images,
            space.row_codes if is_whole else NULL,
        )
        for slot in range(batch.count):
            probe = <Probe*>(space.probes + slot * probe_bytes(&self.blocks))
            space.searching[slot] = probe
            probe.slot, probe.image = slot, space.images + slot * projection.width
            probe.centre, probe.stages_coded = NULL, 0
            for column in range(LEADING):
                probe.leading[column] = probe.image[column]
            if is_whole and bytes_per_row(projection):
                probe.row_code = space.row_codes + slot * bytes_per_row(projection)
                probe.row_header = make_signed(probe.row_code, projection.dims)

    cdef void locate(self, Batch* batch, Py_ssize_t k) noexcept nogil:
        cdef Workspace space
        cdef float bounds[SET]
        cdef Py_ssize_t slot, member
        cdef Probe* probe
        if not is_ordered(&self.blocks):
            Structure.locate(self, batch, k)
            return
        self.start(batch, &space, False)
        find_homes(&space, batch.count)
        for slot in range(batch.count):
            probe = space.searching[slot]
            bound_boxes(self.blocks.block_boxes + probe.home * SET_VALUES, probe.leading, bounds)
            member = nearest_box(bounds)
            batch.nearby[slot] = self.blocks.first_points[probe.home] + member * BLOCK

    cdef void search(self, Batch* batch) noexcept nogil:
        cdef const Projection* projection = &self.blocks.projection
        cdef Workspace space
        cdef Py_ssize_t i, failed = 0
        cdef Py_ssize_t products = projection.dims * projection.columns if projection.matrix else 0
        self.start(batch, &space, True)
        start_fallback(&space.fallback, batch, self.plain)
        spend(batch, BYTE_FETCHED, products * sizeof(short))
        spend(
            batch, BYTE_COMPARED,
            batch.count * (projection.dims * CODING_WORK + products * PRODUCT_WORK),
        )
        sweep(
            &space, batch.count, points_needed(batch.collectors) and not is_masked(batch.collectors)
        )
        if batch.watch.stopped:
            return
        for i in range(batch.count):
            space.searching[failed] = space.searching[i]
            failed += not confirm_guess(batch.collectors + i)
        if failed:
            sweep(&space, failed, False)
        finish_fallback(&space.fallback, batch, self.plain)
        fetch_and_add(&self.pairs, batch.count * self.points.count)
        for i in range(self.blocks.stage_count + 2):
            fetch_and_add(self.totals + i, space.reached[i])


cdef class MutualScreen(Screen):
    """Adds each pair to the neighbours of both its points; see index/query/mutual.py.

    The queries are the points themselves, in order, and `nearby` holds their places. Their
    collectors only hold limits.
    """

    cdef Graph graph
    cdef const double* limits

    def __init__(self, points, ids, blocks, limits, sums, neighbours):
        """The blocks are flat. The arrays follow their order, in which limits never rise."""
        Screen.__init__(self, points, ids, blocks)
        cdef Py_ssize_t count = self.points.count, k = sums.shape[1]
        locks = bytearray(count)
        self.arrays += limits, sums, neighbours, locks
        self.limits = doubles(limits, count)
        self.graph = Graph(
            k, doubles(sums, count * k), int64s(neighbours, count * k), uint8s(locks, count)
        )

    cdef void search(self, Batch* batch) noexcept nogil:
        cdef Workspace space
        cdef Py_ssize_t slot, block, first = batch.nearby[0] // BLOCK
        self.start(batch, &space, True)
        space.graph = &self.graph
        for slot in range(batch.count):
            space.in_group[slot].query = <char*>space.searching[slot]
            aim_at_limit(&space, space.searching[slot])
        enter_group(&space, space.in_group, batch.count, 0)
        for block in range(first, self.blocks.first_blocks[self.blocks.group_count]):
            if block % BLOCKS_PER_LIMIT == 0:
                self.lower_limits(&space, block)
            search_block(&space, space.in_group, batch.count, block, block * BLOCK)
            if batch.watch.stopped:
                return
        advance_passed(&space)

    cdef void lower_limits(self, Workspace* space, Py_ssize_t block) noexcept nogil:
        """From this block on, a pair is wanted only within the query's worst sum or this limit."""
        cdef Py_ssize_t slot
        advance_passed(space)
        for slot in range(space.batch.count):
            lower_limit(space.batch.collectors + slot, max(
                worst_sum(&self.graph, space.batch.nearby[slot]), self.limits[block * BLOCK]
            ))
            aim_at_limit(space, space.searching[slot])


cdef void sweep(Workspace* space, Py_ssize_t count, bint guesses) noexcept nogil:
    """Search all the points for the first so many of `searching`."""
    cdef Py_ssize_t i
    for i in range(count):
        aim_at_limit(space, space.searching[i])
        start_estimating(space, space.searching[i], guesses)
    if is_ordered(space.blocks):
        find_homes(space, count)
        search_homes(space, count, guesses)
        search_groups_within(space, count, NEAR_SHARE)
        search_groups_within(space, count, 1)
    else:
        search_every_block(space, count, guesses)
    advance_passed(space)
    measure_postponed(space)


cdef void search_every_block(Workspace* space, Py_ssize_t count, bint guesses) noexcept nogil:
    cdef Py_ssize_t i, block
    for i in range(count):
        space.in_group[i].query = <char*>space.searching[i]
    if guesses:
        guess_from_sample(space, count)
    enter_group(space, space.in_group, count, 0)
    for block in range(space.blocks.first_blocks[space.blocks.group_count]):
        search_block(space, space.in_group, count, block, block * BLOCK)
        if space.batch.watch.stopped:
            return


cdef inline float* bounds_of(Workspace* space, const Probe* probe, Py_ssize_t set) noexcept nogil:
    return space.bounds + (set * space.batch.count + probe.slot) * SET


cdef void find_homes(Workspace* space, Py_ssize_t count) noexcept nogil:
    """Bound the distance from each query to every group, and note the nearest."""
    cdef Py_ssize_t set, i, member
    cdef Probe* probe
    cdef float* bounds
    for set in range(set_count(space.blocks)):
        for i in range(count):
            probe = space.searching[i]
            bounds = bounds_of(space, probe, set)
            bound_boxes(space.blocks.group_boxes + set * SET_VALUES, probe.leading, bounds)
            if set == 0 or boxes_within(bounds, probe.home_bound):
                member = nearest_box(bounds)
                probe.home, probe.home_bound = set * SET + member, bounds[member]


cdef void search_homes(Workspace* space, Py_ssize_t count, bint guesses) noexcept nogil:
    cdef Py_ssize_t first, i, home, listed
    spend(space.batch, BYTE_COMPARED, count * set_count(space.blocks) * BOXES_WORK)
    for first in range(count):
        home, listed = space.searching[first].home, 0
        if bounds_of(space, space.searching[first], home // SET)[home % SET] == INFINITY:
            continue
        for i in range(first, count):
            space.in_group[listed].query = <char*>space.searching[i]
            listed += space.searching[i].home == home
        if guesses:
            guess_from_home(space, listed, home)
        search_group(space, listed, home)
        if space.batch.watch.stopped:
            return


cdef void search_groups_within(Workspace* space, Py_ssize_t count, double share) noexcept nogil:
    """Search the groups whose bounds are at most this share of each query's squared reach."""
    cdef Py_ssize_t set, i, member, listed
    cdef unsigned wanted
    cdef Probe* probe
    cdef Probe** searching = space.searching
    cdef Entry* in_group = space.in_group
    cdef unsigned* masks = space.group_masks
    advance_passed(space)
    for i in range(count):
        settle(collector_of(space, searching[i]))
        aim_at_limit(space, searching[i])
    for set in range(set_count(space.blocks)):
        wanted = 0
        for i in range(count):
            probe = searching[i]
            masks[i] = boxes_within(bounds_of(space, probe, set), share * probe.reach * probe.reach)
            wanted |= masks[i]
        while wanted and not space.batch.watch.stopped:
            member, listed = lowest_bit(wanted), 0
            wanted &= wanted - 1
            for i in range(count):
                in_group[listed].query = <char*>searching[i]
                listed += masks[i] >> member & 1
            search_group(space, listed, set * SET + member)


cdef void search_group(Workspace* space, Py_ssize_t count, Py_ssize_t group) noexcept nogil:
    """Search the blocks of one group for the first so many of `in_group`."""
    cdef const Blocks* blocks = space.blocks
    cdef float bounds[SET]
    cdef Py_ssize_t i, member, listed, kept = 0
    cdef unsigned wanted = 0
    cdef Probe* probe
    cdef Entry* in_group = space.in_group
    cdef Entry* in_block = space.in_block
    cdef unsigned* masks = space.block_masks
    spend(space.batch, BYTE_COMPARED, count * BOXES_WORK)
    for i in range(count):
        probe = <Probe*>in_group[i].query
        bounds_of(space, probe, group // SET)[group % SET] = INFINITY
        bound_boxes(blocks.block_boxes + group * SET_VALUES, probe.leading, bounds)
        masks[i] = boxes_within(bounds, probe.reach * probe.reach)
    for i in range(count):
        in_group[kept], masks[kept] = in_group[i], masks[i]
        wanted |= masks[i]
        kept += masks[i] != 0
    enter_group(space, in_group, kept, group)
    while wanted and not space.batch.watch.stopped:
        member, listed = lowest_bit(wanted), 0
        wanted &= wanted - 1
        for i in range(kept):
            in_block[listed].query = in_group[i].query
            listed += masks[i] >> member & 1
        search_block(
            space, in_block, listed, blocks.first_blocks[group] + member,
            blocks.first_points[group] + member * BLOCK,
        )


cdef void search_block(
    Workspace* space, const Entry* entries, Py_ssize_t count, Py_ssize_t block,
    Py_ssize_t first_point,
) noexcept nogil:
    count = run_stages(space, entries, count, block)
    if count:
        list_passed(space, count, first_point)
