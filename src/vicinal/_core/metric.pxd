"""The one definition of distance.

A metric is a one-axis term, a rule that combines terms, and a root. Term j goes to strand j % 8.
Each strand combines its terms in rising j, and the strands are then combined in rising order,
all in float64 without fused multiply-add. Up to 8 axes that is the plain left-to-right sum.

Every step is monotonic, rounding included. So the same steps applied to the gaps between a query
and a box give a sum that no point in the box can be under, and a partial sum never exceeds
the whole: pruning needs no margin. Only `pow` makes no such promise; see `box_sums`.
"""

from libc.math cimport pow

from vicinal._core.lanes cimport (
    LANES,
    MOST_LANES,
    absolute,
    at_most,
    bits,
    coordinate,
    first_lanes,
    lanes,
    less,
    load,
    maximum,
    minimum,
    read,
    splat,
    store,
    where,
)
from vicinal._core.structure cimport (
    CHEBYSHEV,
    DIFFERING,
    EUCLIDEAN,
    WHOLE_POWER,
    Metric,
)

cdef enum:
    STRANDS = 8
    # A row is compared with the limit after this many axes, which hides the cost of comparing.
    AXES_BETWEEN_CHECKS = 128

# Tags that select a compiled specialisation. General serves every metric, a little more slowly.
# To C they are all void, so the specialisations of a function share one pointer type.
cdef extern from *:
    """
    typedef void Euclidean2, Euclidean3, Euclidean, Manhattan, Chebyshev, General;
    """
    ctypedef struct Euclidean2:
        pass
    ctypedef struct Euclidean3:
        pass
    ctypedef struct Euclidean:
        pass
    ctypedef struct Manhattan:
        pass
    ctypedef struct Chebyshev:
        pass
    ctypedef struct General:
        pass

ctypedef fused Kind:
    Euclidean2
    Euclidean3
    Euclidean
    Manhattan
    Chebyshev
    General


cdef inline Py_ssize_t dims_of(Kind* kind, const Metric* metric) noexcept nogil:
    if Kind is Euclidean2:
        return 2
    elif Kind is Euclidean3:
        return 3
    else:
        return metric.dims


cdef inline lanes power(const Metric* metric, lanes size) noexcept nogil:
    cdef double values[MOST_LANES]
    cdef lanes product = size
    cdef int i
    if metric.norm == WHOLE_POWER:
        for i in range(<int>metric.p - 1):
            product = product * size
        return product
    store(values, size)
    for i in range(LANES):
        values[i] = pow(values[i], metric.p)
    return load(values)


cdef inline lanes term(Kind* kind, const Metric* metric, lanes difference) noexcept nogil:
    if Kind is Manhattan or Kind is Chebyshev:
        return absolute(difference)
    elif Kind is General:
        if metric.norm == EUCLIDEAN:
            return difference * difference
        if metric.norm == DIFFERING:
            return where(less(splat(0), absolute(difference)), splat(1), splat(0))
        if metric.norm >= WHOLE_POWER:
            return power(metric, absolute(difference))
        return absolute(difference)
    else:
        return difference * difference


cdef inline bint takes_largest(Kind* kind, const Metric* metric) noexcept nogil:
    if Kind is General:
        return metric.norm == CHEBYSHEV
    else:
        return Kind is Chebyshev


cdef inline lanes combine(Kind* kind, const Metric* metric, lanes a, lanes b) noexcept nogil:
    if takes_largest(kind, metric):
        return maximum(a, b)
    return a + b


cdef inline lanes axis_term(
    Kind* kind, const Metric* metric, Py_ssize_t axis, lanes query, lanes lower, lanes upper,
    bint is_box,
) noexcept nogil:
    """The least term between the query and an interval; for a point, both ends are the same."""
    cdef lanes farthest, gap = query - lower
    if is_box:
        gap = query - minimum(maximum(query, lower), upper)
    if Kind is General:
        if metric.periods != NULL:
            farthest = maximum(absolute(query - lower), absolute(query - upper))
            gap = minimum(absolute(gap), splat(metric.periods[axis]) - farthest)
        if metric.weights != NULL:
            gap = gap * splat(metric.weights[axis])
    return term(kind, metric, gap)


cdef inline lanes strand_sums(
    Kind* kind, const Metric* metric, const double* query, const coordinate* lower,
    const coordinate* upper, Py_ssize_t axis_step, bint is_box, Py_ssize_t axis,
) noexcept nogil:
    cdef lanes sums = axis_term(
        kind, metric, axis, splat(query[axis]),
        read(lower + axis * axis_step), read(upper + axis * axis_step), is_box,
    )
    axis += STRANDS
    while axis < dims_of(kind, metric):
        sums = combine(kind, metric, sums, axis_term(
            kind, metric, axis, splat(query[axis]),
            read(lower + axis * axis_step), read(upper + axis * axis_step), is_box,
        ))
        axis += STRANDS
    return sums


cdef inline lanes column_sums(
    Kind* kind, const Metric* metric, const double* query, const coordinate* lower,
    const coordinate* upper, Py_ssize_t axis_step, bint is_box, lanes limit,
) noexcept nogil:
    """Sums to LANES points or boxes stored axis by axis, abandoned once all pass the limit."""
    cdef Py_ssize_t strand, dims = dims_of(kind, metric)
    cdef lanes sums = strand_sums(kind, metric, query, lower, upper, axis_step, is_box, 0)
    for strand in range(1, min(dims, STRANDS)):
        if dims > 8 * STRANDS and not bits(at_most(sums, limit)):
            break
        sums = combine(kind, metric, sums, strand_sums(
            kind, metric, query, lower, upper, axis_step, is_box, strand
        ))
    return sums


cdef inline double row_sum(
    Kind* kind, const Metric* metric, const double* query, const coordinate* row, double limit
) noexcept nogil:
    """The sum to one point stored as a row, a strand to a lane. Abandoned past the limit."""
    cdef lanes strands[STRANDS]
    cdef double values[STRANDS]
    cdef Py_ssize_t part, axis = 0, stop, dims = metric.dims, whole = dims - dims % STRANDS
    cdef double result
    for part in range(STRANDS // LANES):
        strands[part] = splat(0)
    while True:
        stop = min(axis + AXES_BETWEEN_CHECKS, whole)
        while axis < stop:
            for part in range(STRANDS // LANES):
                strands[part] = combine(
                    kind, metric, strands[part], row_terms(kind, metric, query, row, axis)
                )
                axis += LANES
        if axis == whole and whole < dims:
            for part in range(STRANDS // LANES):
                strands[part] = combine(kind, metric, strands[part], where(
                    first_lanes(dims - axis), row_terms(kind, metric, query, row, axis), splat(0)
                ))
                axis += LANES
        for part in range(STRANDS // LANES):
            store(values + part * LANES, strands[part])
        result = values[0]
        for part in range(1, STRANDS):
            if takes_largest(kind, metric):
                result = max(result, values[part])
            else:
                result += values[part]
        if axis >= dims or result > limit:
            return result


cdef inline lanes row_terms(
    Kind* kind, const Metric* metric, const double* query, const coordinate* row, Py_ssize_t axis
) noexcept nogil:
    cdef lanes gap = load(query + axis) - read(row + axis)
    if Kind is General:
        if metric.periods != NULL:
            gap = minimum(absolute(gap), load(metric.periods + axis) - absolute(gap))
        if metric.weights != NULL:
            gap = gap * load(metric.weights + axis)
    return term(kind, metric, gap)
