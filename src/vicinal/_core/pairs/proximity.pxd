"""How near and how far the points and boxes of a tree are from the box of one leaf.

The gaps between two boxes, axis by axis, make a point whose sum from the origin bounds every sum
between the boxes, for the reason given in metric/sums.pxd.
"""

from libc.string cimport memset

from vicinal._core.base.arrays cimport Points
from vicinal._core.tree.boxes cimport FANOUT, box_values
from vicinal._core.base.job cimport carve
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
from vicinal._core.metric.sums cimport General, sum_above
from vicinal._core.search.structure cimport STRIP, Block, Branches, Metric, span, span_count, span_start


cdef struct Leaf:
    Py_ssize_t start
    Py_ssize_t count
    const double* box  # its lower end on the first axis; the rest follow as in boxes.pxd


cdef struct Gauge:
    const Metric* metric
    double limit  # a bound beyond this need not be tight
    double* origin
    double* gaps


cdef inline Py_ssize_t gauge_bytes(Py_ssize_t dims, Py_ssize_t leaf_size) noexcept nogil:
    return 8 * (dims + MOST_LANES) * (1 + round_up(leaf_size, STRIP)) + 2 * 64


cdef inline Gauge make_gauge(
    const Metric* metric, double limit, Py_ssize_t leaf_size, char** scratch
) noexcept nogil:
    cdef Py_ssize_t size = 8 * round_up(metric.dims, MOST_LANES)
    cdef double* origin = <double*>memset(carve(scratch, size), 0, size)
    return Gauge(metric, limit, origin, <double*>carve(scratch, size * round_up(leaf_size, STRIP)))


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
        least[0] = minimum(near, period - far)
        # Half a period is the farthest that two points can be.
        greatest[0] = minimum(minimum(far, period - near), period * splat(0.5))


cdef inline void sum_gaps(const Gauge* gauge, Py_ssize_t count, double* sums) noexcept nogil:
    cdef Points gaps = Points(gauge.gaps, False, count, gauge.metric.dims, 1, count, NULL)
    cdef Block block = Block(gauge.origin, 1, 0, count, gauge.limit, False)
    gauge.metric.block(NULL, gauge.metric, &gaps, &block, sums)


cdef inline void bound_children(
    const Gauge* gauge, const Leaf* leaf, const Branches* tree, Py_ssize_t branch, double* bounds
) noexcept nogil:
    """Write the least sum to each child of a branch, and then the greatest to each: one strip."""
    cdef Py_ssize_t axis, part, dims = gauge.metric.dims
    cdef const double* lower = tree.boxes + branch * box_values(dims) + FANOUT
    cdef lanes least, greatest
    for axis in range(dims):
        for part in range(FANOUT // LANES):
            find_gaps(
                gauge.metric, leaf, axis, load(lower + axis * FANOUT + part * LANES),
                load(lower + (dims + axis) * FANOUT + part * LANES), &least, &greatest,
            )
            store(gauge.gaps + axis * STRIP + part * LANES, least)
            store(gauge.gaps + axis * STRIP + FANOUT + part * LANES, greatest)
    sum_gaps(gauge, STRIP, bounds)
    for part in range(FANOUT // LANES):
        greatest = load(bounds + FANOUT + part * LANES)
        store(bounds + FANOUT + part * LANES, sum_above(<General*>NULL, gauge.metric, greatest))


cdef inline void store_point_gaps(
    const Gauge* gauge, const Leaf* leaf, const coordinate* data, Py_ssize_t axis_step,
    Py_ssize_t count,
) noexcept nogil:
    cdef Metric metric = gauge.metric[0]
    cdef double* gaps = gauge.gaps
    cdef Py_ssize_t axis, part
    cdef lanes values, least, greatest
    for axis in range(metric.dims):
        for part in range(vectors_in(count)):
            values = read(data + axis * axis_step + part * LANES)
            find_gaps(&metric, leaf, axis, values, values, &least, &greatest)
            store(gaps + axis * count + part * LANES, least)


cdef inline void bound_points(
    const Gauge* gauge, const Leaf* leaf, const Points* points, const Leaf* run, double* bounds
) noexcept nogil:
    """Write the least sum to each point of another leaf, in whole strips."""
    cdef Py_ssize_t count = round_up(run.count, STRIP)
    if points.single:
        store_point_gaps(gauge, leaf, <float*>points.data + run.start, points.axis_step, count)
    else:
        store_point_gaps(gauge, leaf, <double*>points.data + run.start, points.axis_step, count)
    sum_gaps(gauge, count, bounds)
