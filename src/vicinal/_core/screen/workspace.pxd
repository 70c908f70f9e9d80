"""The state of the screen's search for one batch, and the running of the stages."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint8_t, uint64_t

from vicinal._core.base.arrays cimport Points
from vicinal._core.base.scratch cimport Scratch, take, take_doubles
from vicinal._core.brute.fallback cimport Fallback, lay_out_fallback
from vicinal._core.metric.compiled cimport BYTE_COMPARED, BYTE_FETCHED
from vicinal._core.screen.blocks cimport (
    BLOCK,
    MOST_STAGES,
    SET,
    Blocks,
    Stage,
    centre_of,
    is_ordered,
    set_count,
)
from vicinal._core.screen.graph cimport Graph
from vicinal._core.screen.probes cimport (
    Probe,
    aim,
    choose_stage_step,
    complete_stage,
    probe_bytes,
    quantise_stage,
    reach_for,
    terms_at,
)
from vicinal._core.screen.products cimport product_floor
from vicinal._core.screen.projection cimport (
    LEADING,
    Projecting,
    Projection,
    bytes_per_row,
    error_of,
    lay_out_projecting,
)
from vicinal._core.screen.tile cimport Entry, Output, Panel, run_stage
from vicinal._core.search.batch cimport Batch, spend
from vicinal._core.search.collector cimport Collector, limit_of

cdef enum:
    # Work for one query, as so many bytes compared.
    TEST_WORK = 16       # the end of a stage, for each point
    BOXES_WORK = 6000    # a set of boxes
    CODING_WORK = 300    # coding one column
    PRODUCT_WORK = 3     # one product in a rotation
    ROW_CODE_WORK = 10   # one byte of a row code
    # A guess is made for up to this many neighbours.
    MOST_GUESSED = 2 * BLOCK
    # The steps that are counted: the stages, the row codes and the exact sum.
    MOST_STEPS = MOST_STAGES + 2


cdef struct Pair:
    Probe* probe
    Py_ssize_t point
    double value  # what the last step found: a dot product, a bound on the distance, or the sum


cdef struct Pairs:
    Pair* items
    Py_ssize_t count


cdef struct Workspace:
    Batch* batch
    Blocks* blocks
    const Points* points
    const Graph* graph  # NULL, or where a mutual search puts its pairs
    Projecting projecting
    double* images
    uint8_t* row_codes
    char* probes
    Probe** searching   # the queries of this sweep
    float* bounds       # to the groups, by set and then by slot; inf once a group is searched
    # The queries that are alive, and for each a bit for every group, block or point that it needs.
    unsigned* group_masks
    Entry* in_group
    unsigned* block_masks
    Entry* in_block
    Output outputs[2]   # which the stages write in turn
    uint64_t* point_masks
    Probe** uncoded
    float* best         # for guesses
    float* estimates
    Pairs passed        # those that passed the last stage
    Pairs postponed     # those that passed their row codes too
    Fallback fallback
    Py_ssize_t reached[MOST_STEPS]  # how many pairs have reached each step


cdef inline void lay_out_workspace(
    Workspace* space, Scratch* scratch, const Blocks* blocks, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t i, row_bytes = bytes_per_row(&blocks.projection)
    space.projecting = lay_out_projecting(scratch, &blocks.projection, count)
    space.images = take_doubles(scratch, count * blocks.projection.width)
    space.row_codes = <uint8_t*>take(scratch, count, row_bytes)
    space.probes = <char*>take(scratch, count, probe_bytes(blocks))
    space.searching = <Probe**>take(scratch, count, sizeof(Probe*))
    space.bounds = <float*>take(
        scratch, is_ordered(blocks) * set_count(blocks) * count * SET, sizeof(float)
    )
    space.group_masks = <unsigned*>take(scratch, count, sizeof(unsigned))
    space.in_group = <Entry*>take(scratch, count, sizeof(Entry))
    space.block_masks = <unsigned*>take(scratch, count, sizeof(unsigned))
    space.in_block = <Entry*>take(scratch, count, sizeof(Entry))
    for i in range(2):
        space.outputs[i].entries = <Entry*>take(scratch, count, sizeof(Entry))
        space.outputs[i].sums = <float*>take(scratch, count * BLOCK, sizeof(float))
    space.point_masks = <uint64_t*>take(scratch, count, sizeof(uint64_t))
    space.uncoded = <Probe**>take(scratch, count, sizeof(Probe*))
    space.best = <float*>take(scratch, count * BLOCK, sizeof(float))
    space.estimates = <float*>take(scratch, count * MOST_GUESSED if row_bytes else 0, sizeof(float))
    space.passed = Pairs(<Pair*>take(scratch, count * BLOCK, sizeof(Pair)), 0)
    space.postponed = Pairs(
        <Pair*>take(scratch, room_to_postpone(count) if row_bytes else 0, sizeof(Pair)), 0
    )
    lay_out_fallback(&space.fallback, scratch, count, blocks.projection.dims)


cdef inline Py_ssize_t room_to_postpone(Py_ssize_t queries) noexcept nogil:
    return queries * (3 * MOST_GUESSED + BLOCK)


cdef inline Collector* collector_of(const Workspace* space, const Probe* probe) noexcept nogil:
    return space.batch.collectors + probe.slot


cdef inline void aim_at_limit(const Workspace* space, Probe* probe) noexcept nogil:
    cdef const Projection* projection = &space.blocks.projection
    cdef double limit = limit_of(collector_of(space, probe))
    if projection.for_products:
        probe.product_floor = product_floor(
            probe.image[projection.width - 2], limit, projection.unit
        )
        limit = INFINITY
    aim(probe, space.blocks, reach_for(limit, projection.unit, error_of(projection, probe.image)))


cdef inline void code_stage(
    Workspace* space, const Entry* entries, Py_ssize_t count, Py_ssize_t number
) noexcept nogil:
    """Code one stage for those queries that lack it. In three loops, their long waits overlap."""
    cdef const Stage* stage = space.blocks.stages + number
    cdef Probe** uncoded = space.uncoded
    cdef Py_ssize_t i, lacking = 0
    for i in range(count):
        uncoded[lacking] = <Probe*>entries[i].query
        lacking += (<Probe*>entries[i].query).stages_coded == number
    for i in range(lacking):
        choose_stage_step(uncoded[i], space.blocks, number)
    for i in range(lacking):
        quantise_stage(uncoded[i], space.blocks, number)
    for i in range(lacking):
        complete_stage(uncoded[i], space.blocks, number)
    spend(space.batch, BYTE_COMPARED, lacking * (stage.stop - stage.start + LEADING) * CODING_WORK)


cdef inline void enter_group(
    Workspace* space, const Entry* entries, Py_ssize_t count, Py_ssize_t group
) noexcept nogil:
    """Make sure that the first stage is coded about this group's centre."""
    cdef const double* centre = centre_of(space.blocks, group)
    cdef Py_ssize_t i
    cdef Probe* probe
    for i in range(count):
        probe = <Probe*>entries[i].query
        probe.stages_coded *= probe.centre == centre
        probe.centre = centre
    code_stage(space, entries, count, 0)


cdef inline Py_ssize_t run_stages(
    Workspace* space, const Entry* entries, Py_ssize_t count, Py_ssize_t block
) noexcept nogil:
    """Return how many queries pass every stage of a block. They are listed in `outputs[0]`."""
    cdef Blocks* blocks = space.blocks
    cdef Py_ssize_t number, last = blocks.stage_count - 1
    cdef Stage* stage
    cdef Output output
    for number in range(last + 1):
        stage, output = blocks.stages + number, space.outputs[(last - number) & 1]
        if number:
            code_stage(space, entries, count, number)
        space.reached[number] += count * BLOCK
        spend(space.batch, BYTE_FETCHED, stage.block_words * sizeof(int32_t))
        spend(space.batch, BYTE_COMPARED, count * BLOCK * (4 * stage.words + TEST_WORK))
        count = run_stage(
            Panel(
                stage.codes + block * stage.block_words, stage.words, blocks.steps + block * BLOCK,
                terms_at(blocks, number),
            ),
            blocks.in_bytes, number == 0, number == last, entries, count, output,
        )
        entries = output.entries
        if count == 0:
            break
    return count
