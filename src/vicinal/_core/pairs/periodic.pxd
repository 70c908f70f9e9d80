"""Blocks of Euclidean sums in a periodic box of up to three axes, as particle simulations have.

The general kernel tests the metric at every term, and a whole Kind would slow the build. The steps
are those of metric/sums.pxd, so the sums are the same.
"""

from vicinal._core.base.arrays cimport FLOAT32, Points
from vicinal._core.base.lanes cimport (
    LANES,
    MOST_LANES,
    absolute,
    coordinate,
    inlined,
    lanes,
    read,
    round_up,
    splat,
    store,
    vectors_in,
)
from vicinal._core.metric.compiled cimport EUCLIDEAN, Metric
from vicinal._core.metric.terms cimport periodic_gap
from vicinal._core.search.batch cimport Block
from vicinal._core.search.spans cimport STRIP

cdef enum:
    BOX_AXES = 3


cdef inline bint is_simulation_box(const Metric* metric) noexcept nogil:
    return (
        metric.periods != NULL and metric.weights == NULL and metric.norm == EUCLIDEAN
        and metric.dims <= BOX_AXES
    )


cdef inline inlined measure_in_box(
    const coordinate* data, Py_ssize_t axis_step, const Metric* metric, Block block, double* sums
) noexcept nogil:
    cdef Py_ssize_t i, part, axis, dims = metric.dims
    cdef lanes query[BOX_AXES]
    cdef lanes periods[BOX_AXES]
    cdef lanes gap, sum = splat(0)
    for i in range(block.query_count):
        for axis in range(BOX_AXES):
            query[axis] = splat(block.queries[i * MOST_LANES + axis])
            periods[axis] = splat(metric.periods[axis])
        for part in range(vectors_in(round_up(block.count, STRIP))):
            for axis in range(BOX_AXES):
                if axis >= dims:
                    break
                gap = absolute(query[axis] - read(data + axis * axis_step + part * LANES))
                gap = periodic_gap(gap, gap, periods[axis])
                sum = sum + gap * gap if axis else gap * gap
            store(sums, sum)
            sums += LANES


cdef inline void block_sums_in_box(
    void* kind, const Metric* metric, const Points* points, const Block* block, double* sums
) noexcept nogil:
    if points.format == FLOAT32:
        measure_in_box(<float*>points.data + block.start, points.axis_step, metric, block[0], sums)
    else:
        measure_in_box(<double*>points.data + block.start, points.axis_step, metric, block[0], sums)
