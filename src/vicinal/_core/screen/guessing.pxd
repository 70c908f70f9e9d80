"""Limits that very likely hold k points, from distances between codes. They need no margin, because
the search starts again unless k points turn up within them.

Without a guess, about k log(n / k) points for each query would pass while its limit falls.
"""

from libc.math cimport INFINITY, ceil, expm1, sqrt
from libc.stdint cimport uint8_t

from vicinal._core.base.lanes cimport SLACK
from vicinal._core.screen.blocks cimport BLOCK, Blocks
from vicinal._core.screen.probes cimport Probe, terms_of
from vicinal._core.screen.products cimport guessed_limit
from vicinal._core.screen.projection cimport bytes_per_row, dropped_square, error_of
from vicinal._core.screen.quantising cimport margin
from vicinal._core.screen.workspace cimport (
    MOST_GUESSED,
    Workspace,
    aim_at_limit,
    code_stage,
    collector_of,
    enter_group,
    run_stages,
)
from vicinal._core.search.collector cimport guess_limit, is_filtered, points_needed
from vicinal._core.search.selection cimport order_ranks

cdef enum:
    # Points sampled for a guess, which costs about what their absence would in survivors.
    SAMPLE_PER_NEIGHBOUR = 150
    # The sample is at most one part in this many of the points, and of the k nearest expects
    # too few to crowd a block's lanes.
    LEAST_THINNING = 6


cdef inline void guess_reach(const Workspace* space, Probe* probe, double reach) noexcept nogil:
    reach /= space.blocks.projection.unit
    guess_limit(collector_of(space, probe), reach * reach)
    aim_at_limit(space, probe)


cdef inline void guess_from_sample(Workspace* space, Py_ssize_t count) noexcept nogil:
    """For the first so many of `in_group`, from blocks spread over points that are in no order."""
    cdef Py_ssize_t k = points_needed(space.batch.collectors)
    cdef Py_ssize_t among = space.blocks.first_blocks[space.blocks.group_count]
    cdef Py_ssize_t sampled = min(
        SAMPLE_PER_NEIGHBOUR * (k + 2) // BLOCK, among // LEAST_THINNING,
        among * BLOCK // (LEAST_THINNING * k),
    )
    if sampled:
        guess_from_blocks(space, count, 0, sampled, among)


cdef inline void guess_from_home(
    Workspace* space, Py_ssize_t count, Py_ssize_t home
) noexcept nogil:
    """For the first so many of `in_group`, from the group that may hold all their neighbours."""
    cdef const Blocks* blocks = space.blocks
    cdef Py_ssize_t k = points_needed(space.batch.collectors)
    cdef Py_ssize_t among = blocks.first_blocks[home + 1] - blocks.first_blocks[home]
    if k <= MOST_GUESSED and 2 * k <= blocks.first_points[home + 1] - blocks.first_points[home]:
        guess_from_blocks(space, count, home, among, among)


cdef inline void guess_from_blocks(
    Workspace* space, Py_ssize_t count, Py_ssize_t group, Py_ssize_t sampled, Py_ssize_t among
) noexcept nogil:
    """Sample evenly among so many blocks, from the start of a group on."""
    cdef const Blocks* blocks = space.blocks
    cdef Py_ssize_t i, number, k = points_needed(space.batch.collectors)
    # Of the k nearest the sample holds about this many, and seldom as many as `most`.
    cdef double expected = <double>k * sampled / among, most = expected + 3 * sqrt(expected) + 1.5
    # Each lane keeps only its best, so some of those share a lane.
    cdef Py_ssize_t rank = min(<Py_ssize_t>ceil(BLOCK * -expm1(-most / BLOCK)), k)
    cdef Probe* probe
    cdef float* best = space.best
    cdef const float* sides = space.outputs[0].sums
    enter_group(space, space.in_group, count, group)
    # With these terms every query passes, and a side is |u'|**2 less the squared distance.
    for number in range(blocks.stage_count):
        code_stage(space, space.in_group, count, number)
        for i in range(count):
            probe = <Probe*>space.in_group[i].query
            terms_of(probe, blocks, number).lift = 0
            terms_of(probe, blocks, number).floor = -INFINITY
    for i in range(count * BLOCK):
        best[i] = -INFINITY
    for number in range(sampled):
        run_stages(
            space, space.in_group, count, blocks.first_blocks[group] + number * among // sampled
        )
        for i in range(count * BLOCK):
            best[i] = max(best[i], sides[i])
    for i in range(count):
        guess_from_lanes(space, <Probe*>space.in_group[i].query, best + i * BLOCK, rank)


cdef inline void guess_from_lanes(
    const Workspace* space, Probe* probe, const float* sides, Py_ssize_t rank
) noexcept nogil:
    cdef double squares[BLOCK + SLACK]
    cdef double lanes[BLOCK + SLACK]
    cdef double spare[2 * (BLOCK + SLACK)]
    cdef uint8_t masks[BLOCK]
    cdef const Blocks* blocks = space.blocks
    cdef Py_ssize_t lane, last = blocks.stage_count - 1
    for lane in range(BLOCK):
        squares[lane], lanes[lane] = probe.coded[last].square - sides[lane], lane
    order_ranks(squares, lanes, BLOCK, rank - 1, rank, spare, masks)
    cdef double side = probe.coded[last].square - squares[rank - 1]
    if blocks.projection.for_products:
        guess_limit(collector_of(space, probe), guessed_limit(side, blocks.projection.unit))
        aim_at_limit(space, probe)
        return
    # The margins have shrunk two squares, which with shorts can outweigh the codes' errors.
    cdef double square = max(squares[rank - 1], 0.0) + 4 * margin() * probe.coded[last].square
    if bytes_per_row(&blocks.projection):
        # A neighbour's dropped part is about as long as the query's, and at right angles to it.
        square += 2 * dropped_square(&blocks.projection, probe.image)
    guess_reach(
        space, probe,
        sqrt(square) + probe.coded[last].error + error_of(&blocks.projection, probe.image),
    )


cdef inline void start_estimating(Workspace* space, Probe* probe, bint guesses) noexcept nogil:
    cdef Py_ssize_t i, k = points_needed(space.batch.collectors)
    probe.estimates = NULL
    # An estimate cannot tell whether its point is masked or removed.
    guesses = guesses and not is_filtered(space.batch.collectors)
    if guesses and k <= MOST_GUESSED and bytes_per_row(&space.blocks.projection):
        probe.estimates = space.estimates + probe.slot * MOST_GUESSED
        for i in range(k):
            probe.estimates[i] = INFINITY


cdef inline void note_estimate(const Workspace* space, Probe* probe, float distance) noexcept nogil:
    """Keep the k least distances between row codes in order, and let the last lower the guess."""
    cdef Py_ssize_t last = points_needed(space.batch.collectors) - 1, i = last
    cdef float* estimates = probe.estimates
    if estimates == NULL or distance >= estimates[last]:
        return
    while i and estimates[i - 1] > distance:
        estimates[i] = estimates[i - 1]
        i -= 1
    estimates[i] = distance
    if estimates[last] < INFINITY:
        # Errors along so many axes mostly cancel.
        guess_reach(space, probe, estimates[last] + probe.row_header.error / 4)
