"""A query as the screen holds it. It is coded a stage at a time, once some block needs that stage.

In memory a `Probe` is followed, for each stage, by its `Terms` (tile.pxd) and its code.
"""

from libc.math cimport sqrt
from libc.stdint cimport int32_t, uint8_t

from vicinal._core.base.lanes cimport BYTE_OFFSET, MOST_LANES, round_up
from vicinal._core.screen.blocks cimport MOST_STAGES, Blocks, errors_at, factors_at
from vicinal._core.screen.products cimport product_lift
from vicinal._core.screen.projection cimport LEADING, error_of
from vicinal._core.screen.quantising cimport Code, choose_step, length_of_error, margin, quantise
from vicinal._core.screen.row_codes cimport RowCode
from vicinal._core.screen.tile cimport Terms


cdef struct Coded:
    # A query's code up to the end of one stage.
    double square  # |u'|**2
    double error   # e_q


cdef struct Probe:
    const double* image
    uint8_t* row_code
    RowCode row_header
    float* estimates         # NULL, or the least distances between row codes so far
    Py_ssize_t slot
    Py_ssize_t home          # the group with the nearest box
    float home_bound
    float leading[LEADING]   # the image's first columns, for the boxes
    double reach             # at least the distance from the image to that of any point wanted
    double product_floor     # which takes its place for inner products
    const double* centre     # about which it is coded
    Py_ssize_t stages_coded
    double step              # of the stage that is being coded
    Code code                # likewise
    Coded coded[MOST_STAGES]


cdef inline Py_ssize_t terms_at(const Blocks* blocks, Py_ssize_t stage) noexcept nogil:
    return sizeof(Probe) + stage * sizeof(Terms) + blocks.stages[stage].first_word * sizeof(int32_t)


cdef inline Py_ssize_t probe_bytes(const Blocks* blocks) noexcept nogil:
    """An odd number of cache lines, which spreads the probes over the cache's sets."""
    return round_up(
        sizeof(Probe) + blocks.stage_count * sizeof(Terms)
        + round_up(blocks.projection.columns, MOST_LANES) * (1 if blocks.in_bytes else 2), 64,
    ) | 64


cdef inline Terms* terms_of(Probe* probe, const Blocks* blocks, Py_ssize_t stage) noexcept nogil:
    return <Terms*>(<char*>probe + terms_at(blocks, stage))


cdef inline double reach_for(double limit, double unit, double error) noexcept nogil:
    """The floor covers sums that underflow. The ceiling is beyond any two images."""
    return min((sqrt(max(limit, 1e-300)) * unit + error) * (1 + margin()), 2.0 ** 50)


cdef inline void aim_stage(Probe* probe, const Blocks* blocks, Py_ssize_t stage) noexcept nogil:
    cdef Terms* terms = terms_of(probe, blocks, stage)
    cdef const double* point_errors = probe.centre + errors_at(blocks)
    cdef double reach = probe.reach + probe.coded[stage].error, lifted = 0
    cdef double square = probe.image[blocks.projection.width - 2]
    if blocks.projection.for_products:
        reach = probe.coded[0].error + error_of(&blocks.projection, probe.image)
        terms.lift = product_lift(square, reach, point_errors[0], point_errors[1])
        terms.floor = probe.product_floor
        return
    if stage:
        lifted = 2 * (probe.reach + probe.coded[stage - 1].error) * point_errors[stage - 1]
    terms.lift = 2 * reach * point_errors[stage] - lifted
    terms.floor = probe.coded[stage].square - reach * reach


cdef inline void aim(Probe* probe, const Blocks* blocks, double reach) noexcept nogil:
    cdef Py_ssize_t stage
    probe.reach = reach
    for stage in range(probe.stages_coded):
        aim_stage(probe, blocks, stage)


cdef inline void choose_stage_step(
    Probe* probe, const Blocks* blocks, Py_ssize_t stage
) noexcept nogil:
    probe.step = choose_step(
        probe.image, probe.centre, blocks.stages[stage].start, blocks.stages[stage].stop,
        blocks.in_bytes,
    )


cdef inline void quantise_stage(
    Probe* probe, const Blocks* blocks, Py_ssize_t stage
) noexcept nogil:
    probe.code = quantise(
        probe.image, probe.centre, blocks.stages[stage].start, blocks.stages[stage].stop,
        blocks.in_bytes, probe.step,
        <int32_t*>(terms_of(probe, blocks, stage) + 1) - blocks.stages[stage].first_word,
    )


cdef inline void complete_stage(
    Probe* probe, const Blocks* blocks, Py_ssize_t stage
) noexcept nogil:
    cdef Terms* terms = terms_of(probe, blocks, stage)
    cdef Code code = probe.code
    cdef double step = probe.step
    cdef double error = length_of_error(code.error) * step * (1 + margin())
    cdef Coded* coded = probe.coded + stage
    coded.square = code.square * step * step * (1 - margin()) + (coded[-1].square if stage else 0)
    coded.error = sqrt(error * error + coded[-1].error * coded[-1].error) if stage else error
    probe.stages_coded = stage + 1
    terms.slope = 2 * step * probe.centre[factors_at(blocks) + stage]
    terms.bias = <int32_t>(-BYTE_OFFSET * code.sum) if blocks.in_bytes else 0
    aim_stage(probe, blocks, stage)
