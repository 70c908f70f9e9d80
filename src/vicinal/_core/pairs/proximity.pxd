"""How near and how far the points and boxes of a tree are from the box of one leaf.

The gaps between two boxes, axis by axis, make a point whose sum from the origin bounds every sum
between the boxes, for the reason given in metric/sums.pxd.
"""

from libc.string cimport memset

from vicinal._core.base.arrays cimport FLOAT32, Points
from vicinal._core.base.lanes cimport (
    LANES,
    MOST_LANES,
    absolute,
    coordinate,
    lanes,
    load,
    maximum,
    minimum,
    read,
    round_up,
    splat,
    store,
    vectors_in,
)
from vicinal._core.base.scratch cimport Scratch, take_doubles
from vicinal._core.metric.compiled cimport Metric
from vicinal._core.metric.terms cimport General, periodic_gap, sum_above
from vicinal._core.search.batch cimport Block, kernels_of
from vicinal._core.search.boxes cimport FANOUT, Branches, box_values
from vicinal._core.search.spans cimport STRIP, span, span_count, span_start


cdef struct Leaf:
    Py_ssize_t start
    Py_ssize_t count
    const double* box  # its lower end on the first axis; the rest follow as in boxes.pxd


cdef struct GapSums:
    # Working memory in which gaps are summed.
    const Metric* metric
    double limit  # a bound beyond this need not be tight
    double* origin
    double* gaps


cdef inline GapSums lay_out_gap_sums(
    Scratch* scratch, const Metric* metric, double limit, Py_ssize_t leaf_size
) noexcept nogil:
    cdef Py_ssize_t width = round_up(metric.dims, MOST_LANES)
    cdef double* origin = take_doubles(scratch, width)
    if origin != NULL:
        memset(origin, 0, width * sizeof(double))
    return GapSums(metric, limit, origin, take_doubles(scratch, width * round_up(leaf_size, STRIP)))


cdef inline Py_ssize_t largest_leaf(const Branches* tree) noexcept nogil:
    cdef Py_ssize_t place, largest = 0
    for place in range((tree.root + 1) * FANOUT):
        largest = max(largest, span_count(tree.children[place]))
    return largest


cdef inline Leaf leaf_at(const Branches* tree, Py_ssize_t dims, Py_ssize_t place) noexcept nogil:
    """`place` counts through the children of all the branches. Any but a leaf has no points."""
    cdef span child = tree.children[place]
    cdef const double* boxes = tree.boxes + <size_t>place // FANOUT * box_values(dims)
    return Leaf(span_start(child), span_count(child), boxes + FANOUT + <size_t>place % FANOUT)


cdef inline void find_gaps(
    const Metric* metric, const Leaf* leaf, Py_ssize_t axis, lanes lower, lanes upper,
    lanes* least, lanes* greatest,
) noexcept nogil:
    cdef lanes own_lower = splat(leaf.box[axis * FANOUT])
    cdef lanes own_upper = splat(leaf.box[(metric.dims + axis) * FANOUT])
    cdef lanes near = maximum(maximum(lower - own_upper, own_lower - upper), splat(0))
    cdef lanes far = maximum(absolute(upper - own_lower), absolute(own_upper - lower))
    cdef lanes period
    least[0], greatest[0] = near, far
    if metric.periods != NULL:
        period = splat(metric.periods[axis])
        least[0] = periodic_gap(near, far, period)
        # Half a period is the farthest that two points can be.
        greatest[0] = minimum(periodic_gap(far, near, period), period * splat(0.5))


cdef inline void sum_gaps(const GapSums* gap_sums, Py_ssize_t count, double* sums) noexcept nogil:
    cdef Points gaps = Points(gap_sums.gaps, False, count, gap_sums.metric.dims, 1, count, NULL)
    cdef Block block = Block(gap_sums.origin, 1, 0, count, gap_sums.limit, False)
    kernels_of(gap_sums.metric).block(NULL, gap_sums.metric, &gaps, &block, sums)


cdef inline void bound_children(
    const GapSums* gap_sums, const Leaf* leaf, const Branches* tree, Py_ssize_t branch,
    double* bounds,
) noexcept nogil:
    """Write the least sum to each child of a branch, and then the greatest to each: one strip."""
    cdef Py_ssize_t axis, part, dims = gap_sums.metric.dims
    cdef const double* lower = tree.boxes + branch * box_values(dims) + FANOUT
    cdef lanes least, greatest
    for axis in range(dims):
        for part in range(FANOUT // LANES):
            find_gaps(
                gap_sums.metric, leaf, axis, load(lower + axis * FANOUT + part * LANES),
                load(lower + (dims + axis) * FANOUT + part * LANES), &least, &greatest,
            )
            store(gap_sums.gaps + axis * STRIP + part * LANES, least)
            store(gap_sums.gaps + axis * STRIP + FANOUT + part * LANES, greatest)
    sum_gaps(gap_sums, STRIP, bounds)
    for part in range(FANOUT // LANES):
        greatest = load(bounds + FANOUT + part * LANES)
        store(bounds + FANOUT + part * LANES, sum_above(<General*>NULL, gap_sums.metric, greatest))


cdef inline void store_point_gaps(
    const GapSums* gap_sums, const Leaf* leaf, const coordinate* data, Py_ssize_t axis_step,
    Py_ssize_t count,
) noexcept nogil:
    cdef Metric metric = gap_sums.metric[0]
    cdef double* gaps = gap_sums.gaps
    cdef Py_ssize_t axis, part
    cdef lanes values, least, greatest
    for axis in range(metric.dims):
        for part in range(vectors_in(count)):
            values = read(data + axis * axis_step + part * LANES)
            find_gaps(&metric, leaf, axis, values, values, &least, &greatest)
            store(gaps + axis * count + part * LANES, least)


cdef inline void bound_points(
    const GapSums* gap_sums, const Leaf* leaf, const Points* points, const Leaf* run, double* bounds
) noexcept nogil:
    """Write the least sum to each point of another leaf, in whole strips."""
    cdef Py_ssize_t count = round_up(run.count, STRIP)
    if points.format == FLOAT32:
        store_point_gaps(gap_sums, leaf, <float*>points.data + run.start, points.axis_step, count)
    else:
        store_point_gaps(gap_sums, leaf, <double*>points.data + run.start, points.axis_step, count)
    sum_gaps(gap_sums, count, bounds)
