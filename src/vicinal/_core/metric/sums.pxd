"""The one definition of distance, for every index.

A metric is a one-axis term, a rule that combines terms, and a root. Term j goes to strand j % 8.
Each strand combines its terms in rising j, and the strands are then combined in rising order,
all in float64 without fused multiply-add. Up to 8 axes that is the plain left-to-right sum.

Every step is monotonic, rounding included. So the same steps applied to the gaps between a query
and a box give a sum that no point in the box can be under, and a partial sum never exceeds
the whole: pruning needs no margin.

A p that is not a small whole number needs `pow`, which is slow and need not be monotonic. Vectors
then hold a cheap bound from below on each term, and `exact_sum` replaces sums within the limit.
A RESCALED metric works in the same way, with the largest gap as its bound.
"""

from libc.float cimport DBL_MAX, DBL_MIN
from libc.math cimport INFINITY, fabs, ilogb, ldexp, nextafter, pow, sqrt

from vicinal._core.base.lanes cimport (
    LANES,
    MOST_LANES,
    absolute,
    at_most,
    bits,
    coordinate,
    first_lanes,
    inlined,
    lanes,
    load,
    lowest,
    lowest_bit,
    population,
    read,
    splat,
    store,
    where,
)
from vicinal._core.metric.compiled cimport (
    EUCLIDEAN,
    REAL_POWER,
    RESCALED,
    STRANDS,
    Metric,
    distance_of,
)
from vicinal._core.metric.powers cimport flagged_power
from vicinal._core.metric.terms cimport (
    NEAREST_CORNER,
    General,
    Kind,
    Shape,
    Weighted,
    axis_gap,
    combine,
    dims_of,
    has_rough_terms,
    periodic_gap,
    takes_largest,
    term,
    whole_power,
)

cdef enum:
    # Comparing a partial sum with the limit pays only with at least this many axes to skip.
    AXES_BETWEEN_CHECKS = 128
    MOST_VECTORS = 8

cdef struct Columns:
    Py_ssize_t vectors
    Py_ssize_t axis_step
    Shape shape
    Py_ssize_t to_upper  # from a box's lower end on an axis to its upper end

cdef struct Box:
    # One box, or with `to_upper` of 0 one point.
    const void* lower
    bint is_float32
    Py_ssize_t axis_step
    Py_ssize_t to_upper

cdef inline inlined column_terms(
    Kind* kind, const Metric* metric, const double* query, const Columns* columns,
    const coordinate* lower, Py_ssize_t axis, lanes* sums, bint starts,
) noexcept nogil:
    """Start the sums with one axis's terms, or combine those into them."""
    cdef Py_ssize_t part
    cdef lanes terms
    lower += axis * columns.axis_step
    for part in range(columns.vectors):
        terms = term(kind, metric, axis_gap(
            kind, metric, axis, splat(query[axis]), read(lower + part * LANES),
            read(lower + columns.to_upper + part * LANES), columns.shape,
        ))
        sums[part] = terms if starts else combine(kind, metric, sums[part], terms)


cdef inline inlined column_sums(
    Kind* kind, const Metric* metric, const double* query, const Columns* columns,
    const coordinate* lower, double limit, lanes* sums,
) noexcept nogil:
    """Sums to points or boxes stored axis by axis, abandoned once all are past the limit."""
    cdef lanes strand[MOST_VECTORS]
    cdef Py_ssize_t first, axis, part, dims = dims_of(kind, metric)
    cdef unsigned within
    if dims <= STRANDS:
        column_terms(kind, metric, query, columns, lower, 0, sums, True)
        for axis in range(1, STRANDS):
            if axis >= dims:
                break
            column_terms(kind, metric, query, columns, lower, axis, sums, False)
        return
    for part in range(columns.vectors):
        sums[part] = splat(0)
    for first in range(STRANDS):
        column_terms(kind, metric, query, columns, lower, first, strand, True)
        axis = first + STRANDS
        while axis < dims:
            column_terms(kind, metric, query, columns, lower, axis, strand, False)
            axis += STRANDS
        for part in range(columns.vectors):
            sums[part] = combine(kind, metric, sums[part], strand[part])
        if dims >= AXES_BETWEEN_CHECKS:
            within = 0
            for part in range(columns.vectors):
                within |= bits(at_most(sums[part], splat(limit)))
            if not within:
                return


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
            break
    if has_rough_terms(kind, metric) and result <= limit:
        return exact_sum(metric, query, Box(row, coordinate is float, 1, 0))
    return result


cdef inline lanes row_terms(
    Kind* kind, const Metric* metric, const double* query, const coordinate* row, Py_ssize_t axis
) noexcept nogil:
    cdef lanes gap = load(query + axis) - read(row + axis)
    if Kind is General:
        if metric.periods != NULL:
            gap = periodic_gap(absolute(gap), absolute(gap), load(metric.periods + axis))
        if metric.weights != NULL:
            gap = gap * load(metric.weights + axis)
    elif Kind is Weighted:
        gap = gap * load(metric.weights + axis)
    return term(kind, metric, gap)


cdef inline double negated_product(
    const double* query, const coordinate* row, Py_ssize_t dims
) noexcept nogil:
    """Minus the inner product, whose terms are added in the usual order. It is never -0."""
    cdef lanes strands[STRANDS]
    cdef double values[STRANDS]
    cdef Py_ssize_t part, axis = 0
    cdef double sum = 0
    for part in range(STRANDS // LANES):
        strands[part] = splat(0)
    while axis < dims:
        for part in range(STRANDS // LANES):
            strands[part] = strands[part] + where(
                first_lanes(dims - axis), load(query + axis) * read(row + axis), splat(0)
            )
            axis += LANES
    for part in range(STRANDS // LANES):
        store(values + part * LANES, strands[part])
    for part in range(STRANDS):
        sum += values[part]
    return 0 - sum


cdef inline double differing_bits(
    const double* query, const coordinate* row, Py_ssize_t dims
) noexcept nogil:
    cdef Py_ssize_t axis, count = 0
    for axis in range(dims):
        count += population(<int>query[axis] ^ <int>row[axis])
    return count


cdef inline double gap_to(
    const Metric* metric, const double* query, Box box, Py_ssize_t axis
) noexcept nogil:
    cdef Py_ssize_t at = axis * box.axis_step
    cdef const float* floats = <float*>box.lower
    cdef const double* doubles = <double*>box.lower
    cdef double lower = floats[at] if box.is_float32 else doubles[at]
    cdef double upper = floats[at + box.to_upper] if box.is_float32 else doubles[at + box.to_upper]
    return fabs(lowest(axis_gap(
        <General*>NULL, metric, axis, splat(query[axis]), splat(lower), splat(upper), NEAREST_CORNER
    )))


cdef inline double power_sum(
    const Metric* metric, const double* query, Box box, double unit
) noexcept nogil:
    """The sum of the gaps' powers, one axis at a time, with the gaps measured in `unit`."""
    cdef Py_ssize_t first, axis
    cdef double gap, strand, sum = 0
    for first in range(min(metric.dims, <Py_ssize_t>STRANDS)):
        strand, axis = 0, first
        while axis < metric.dims:
            gap = gap_to(metric, query, box, axis) / unit
            if metric.norm == REAL_POWER:
                strand += flagged_power(gap, metric.p)
            else:
                strand += lowest(whole_power(splat(gap), metric.p))
            axis += STRANDS
        sum += strand
    return sum


cdef inline double rescaled_distance(
    const Metric* metric, const double* query, Box box
) noexcept nogil:
    """The usual distance if the sum is in range. If not, work in units of the largest gap."""
    cdef double sum = power_sum(metric, query, box, 1), unit = 0, distance
    cdef Py_ssize_t axis
    if DBL_MIN <= sum < INFINITY:
        return distance_of(metric, sum)
    for axis in range(metric.dims):
        unit = max(unit, gap_to(metric, query, box, axis))
    if unit == 0 or unit == INFINITY:
        return unit
    if metric.norm == EUCLIDEAN:
        unit = ldexp(1, ilogb(unit))  # A power of two changes no digit.
        distance = unit * sqrt(power_sum(metric, query, box, unit))
    else:
        distance = unit * pow(power_sum(metric, query, box, unit), 1 / metric.p)
    # Rounding must not let this pair pass one whose sum is in range.
    if sum < DBL_MIN:
        return min(distance, nextafter(distance_of(metric, DBL_MIN), 0))
    return max(distance, nextafter(distance_of(metric, DBL_MAX), INFINITY))


cdef inline double exact_sum(const Metric* metric, const double* query, Box box) noexcept nogil:
    """The true sum to the nearest point of a box, under a metric that has rough terms."""
    if metric.norm == RESCALED:
        return rescaled_distance(metric.original, query, box)
    return power_sum(metric, query, box, 1)


cdef inline lanes made_exact(
    Kind* kind, const Metric* metric, const double* query, const coordinate* points,
    Py_ssize_t axis_step, double limit, lanes sums,
) noexcept nogil:
    """A vector of `column_sums` to points, in which those within the limit are the true sums."""
    cdef double values[MOST_LANES]
    cdef Py_ssize_t lane
    cdef unsigned doubtful
    if not has_rough_terms(kind, metric):
        return sums
    doubtful = bits(at_most(sums, splat(limit)))
    store(values, sums)
    while doubtful:
        lane = lowest_bit(doubtful)
        doubtful &= doubtful - 1
        values[lane] = exact_sum(
            metric, query, Box(points + lane, coordinate is float, axis_step, 0)
        )
    return load(values)
