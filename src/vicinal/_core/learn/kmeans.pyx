"""k-means within each of several groups of rows: greedy k-means++ seeds, then Lloyd's rounds.

`Cluster` does all of it, and `Assign` does a round's first half for new rows.

Centres are stored axis by axis, in tiles of TILE, so that a vector holds one coordinate of several
centres. Every sum runs in the order of the rows or of the axes, whatever the number of lanes.

A row's margin is at most its distance to the second nearest centre less that to its own. By the
triangle inequality a round lowers it by no more than the move of its own centre plus the longest
move of another. Only rows whose margin runs out are measured again (Hamerly, 2010).
"""

from libc.float cimport DBL_EPSILON, DBL_MIN
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memset

from vicinal._core.base.arrays cimport Points, address, value, view_points
from vicinal._core.base.job cimport Job, Watch, carve, should_stop
from vicinal._core.base.lanes cimport (
    LANES,
    MOST_LANES,
    bits,
    equal,
    from_mask,
    lanes,
    load,
    lowest,
    lowest_bit,
    minimum,
    round_up,
    splat,
    store,
    where,
)

cdef enum:
    # Also the number of candidates for each seed, since a tile costs the same however full it is.
    TILE = MOST_LANES
    # Rows measured together, so that their sums do not wait for one another.
    BUNCH = 4
    MOST_ROUNDS = 300
    # Enough to repay laying out the centres for each step of `Assign`.
    ROWS_PER_STEP = 256

CANDIDATES = TILE

# Rounds end when the squared moves add up to this share of the seeds' mean squared error an axis.
cdef double TOLERANCE = 1e-3


cdef struct Group:
    const double* points
    const int64_t* rows
    Py_ssize_t count
    Py_ssize_t dims
    Py_ssize_t k
    Watch watch
    # An entry for each centre
    double* seeds      # rows of `dims`
    double* offsets    # likewise: the sum of its rows, each less the seed to keep the digits
    double* tiles
    double* sizes
    double* moves
    # An entry for each row
    double* margins    # while seeding, the squared distance to the nearest seed
    int64_t* owners
    int64_t* doubtful
    double* squares    # while seeding TILE for each row, and later all the tiles for a bunch


cdef inline const double* row_of(const Group* group, Py_ssize_t i) noexcept nogil:
    return group.points + group.rows[i] * group.dims


cdef inline double* centre_of(const Group* group, Py_ssize_t centre) noexcept nogil:
    """Its first coordinate; the others follow TILE apart."""
    return group.tiles + (centre - centre % TILE) * group.dims + centre % TILE


cdef inline void place(Group* group, Py_ssize_t centre, const double* row) noexcept nogil:
    cdef Py_ssize_t axis
    for axis in range(group.dims):
        centre_of(group, centre)[axis * TILE] = row[axis]


cdef inline void place_all(Group* group, const double* centres) noexcept nogil:
    """The spare centres of the last tile are infinitely far away."""
    cdef Py_ssize_t i
    for i in range(round_up(group.k, TILE) * group.dims):
        group.tiles[i] = INFINITY
    for i in range(group.k):
        place(group, i, centres + i * group.dims)


cdef inline void measure(
    const Group* group, const int64_t* members, Py_ssize_t count, Py_ssize_t width, double* squares
) noexcept nogil:
    """Give a bunch's squared distances to the first `width` centres. Its last row fills it up."""
    cdef const double* rows[BUNCH]
    cdef lanes sums[BUNCH]
    cdef lanes gap
    cdef const double* centres
    cdef Py_ssize_t i, part, axis
    for i in range(BUNCH):
        rows[i] = row_of(group, members[min(i, count - 1)])
    for part in range(width // LANES):
        centres = centre_of(group, part * LANES)
        for i in range(BUNCH):
            sums[i] = splat(0)
        for axis in range(group.dims):
            for i in range(BUNCH):
                gap = load(centres + axis * TILE) - splat(rows[i][axis])
                sums[i] = sums[i] + gap * gap
        for i in range(BUNCH):
            store(squares + i * width + part * LANES, sums[i])


cdef inline void draw_candidates(Group* group, const double* draws, double error) noexcept nogil:
    """Fill the first tile with rows, by chances in proportion to their squared errors."""
    cdef Py_ssize_t candidate, i = 0
    cdef double passed = group.margins[0]
    for candidate in range(TILE):
        while passed <= draws[candidate] * error and passed < error and i + 1 < group.count:
            i += 1
            passed += group.margins[i]
        place(group, candidate, row_of(group, i))


cdef inline double add_seed(Group* group, Py_ssize_t seed) noexcept nogil:
    """Take the candidate that leaves the least squared error, and return that error."""
    cdef lanes sums[TILE]
    cdef double errors[TILE]
    cdef Py_ssize_t i, part, axis, best = 0
    for part in range(TILE // LANES):
        sums[part] = splat(0)
    for i in range(group.count):
        if i % BUNCH == 0:
            if should_stop(&group.watch, BUNCH * TILE * group.dims):
                return 0
            measure(group, group.doubtful + i, group.count - i, TILE, group.squares + i * TILE)
        for part in range(TILE // LANES):
            sums[part] = sums[part] + minimum(
                load(group.squares + i * TILE + part * LANES), splat(group.margins[i])
            )
    for part in range(TILE // LANES):
        store(errors + part * LANES, sums[part])
    for i in range(TILE):
        if errors[i] < errors[best]:
            best = i
    for i in range(group.count):
        group.margins[i] = min(group.margins[i], group.squares[i * TILE + best])
    for axis in range(group.dims):
        group.seeds[seed * group.dims + axis] = centre_of(group, best)[axis * TILE]
    return errors[best]


cdef inline double choose_seeds(Group* group, const double* draws) noexcept nogil:
    """Return the seeds' squared error. If that is 0, lower k to the number of distinct rows."""
    cdef Py_ssize_t i, seed
    cdef double error = 0
    for i in range(group.count):
        group.margins[i], group.doubtful[i] = INFINITY, i
    for i in range(TILE):
        # The best of several would always be central, which is a poor start for a few centres.
        place(group, i, row_of(group, <Py_ssize_t>(draws[0] * group.count)))
    for seed in range(group.k):
        if seed:
            draw_candidates(group, draws + seed * TILE, error)
        error = add_seed(group, seed)
        if error == 0:
            group.k = seed + 1
            break
    return error


cdef inline double take_least(double* values, Py_ssize_t width, Py_ssize_t* place) noexcept nogil:
    """Return the first of the least values, say where it was, and leave infinity there."""
    cdef lanes least = load(values)
    cdef Py_ssize_t at = 0, part
    for part in range(1, width // LANES):
        least = minimum(least, load(values + part * LANES))
    cdef double result = lowest(least)
    while at + LANES < width and not bits(equal(load(values + at), splat(result))):
        at += LANES
    cdef unsigned found = bits(equal(load(values + at), splat(result)))
    store(values + at, where(from_mask(found & -found), splat(INFINITY), load(values + at)))
    place[0] = at + lowest_bit(found | 1 << LANES)  # NaN is found nowhere
    return result


cdef inline void weigh(Group* group, Py_ssize_t i, Py_ssize_t centre, double sign) noexcept nogil:
    """Add a row to a centre's totals, or take it from them."""
    cdef const double* row = row_of(group, i)
    cdef Py_ssize_t axis, at = centre * group.dims
    group.sizes[centre] += sign
    for axis in range(group.dims):
        group.offsets[at + axis] += sign * (row[axis] - group.seeds[at + axis])


cdef inline void assign(Group* group, Py_ssize_t n_doubtful) noexcept nogil:
    """Give each doubtful row to its nearest centre."""
    cdef Py_ssize_t at, i, owner, second, width = round_up(group.k, TILE)
    cdef double* squares
    cdef double distance
    for at in range(n_doubtful):
        if at % BUNCH == 0:
            if should_stop(&group.watch, BUNCH * width * group.dims):
                return
            measure(group, group.doubtful + at, n_doubtful - at, width, group.squares)
        i, squares = group.doubtful[at], group.squares + at % BUNCH * width
        distance = sqrt(take_least(squares, width, &owner))
        group.margins[i] = sqrt(take_least(squares, width, &second)) - distance
        if owner != group.owners[i]:
            if group.owners[i] >= 0:
                weigh(group, i, group.owners[i], -1)
            weigh(group, i, owner, 1)
            group.owners[i] = owner


cdef inline double move_centres(Group* group) noexcept nogil:
    """Move each centre that has rows to their mean, and return the sum of the squared moves."""
    cdef Py_ssize_t centre, axis, at
    cdef double mean, square, total = 0
    cdef double* coordinate
    for centre in range(group.k):
        square = 0
        for axis in range(group.dims if group.sizes[centre] else 0):
            at, coordinate = centre * group.dims + axis, centre_of(group, centre) + axis * TILE
            mean = group.seeds[at] + group.offsets[at] / group.sizes[centre]
            square += (mean - coordinate[0]) * (mean - coordinate[0])
            coordinate[0] = mean
        group.moves[centre] = sqrt(square)
        total += square
    return total


cdef inline Py_ssize_t list_doubtful(Group* group) noexcept nogil:
    """Lower the margins by the moves, which are spoilt, and count the rows left with none."""
    cdef Py_ssize_t i, count = 0
    cdef double longest = 0, second = 0
    for i in range(group.k):
        longest, second = max(longest, group.moves[i]), max(second, min(longest, group.moves[i]))
    for i in range(group.k):
        group.moves[i] += second if group.moves[i] == longest else longest
    for i in range(group.count):
        group.margins[i] -= group.moves[group.owners[i]]
        group.doubtful[count] = i
        count += group.margins[i] <= 0
    return count


cdef inline void refine(Group* group, double error) noexcept nogil:
    """Replace the seeds by the centres that Lloyd's rounds lead to."""
    cdef Py_ssize_t i, axis, n_doubtful = group.count
    place_all(group, group.seeds)
    memset(group.sizes, 0, sizeof(double) * group.k)
    memset(group.offsets, 0, sizeof(double) * group.k * group.dims)
    for i in range(group.count):
        group.owners[i] = -1
    for _ in range(MOST_ROUNDS):
        assign(group, n_doubtful)
        if should_stop(&group.watch, group.count):
            return
        if move_centres(group) <= TOLERANCE * error / (group.count * group.dims):
            break
        n_doubtful = list_doubtful(group)
    for i in range(group.k):
        for axis in range(group.dims):
            group.seeds[i * group.dims + axis] = centre_of(group, i)[axis * TILE]


cdef class Cluster(Job):
    """Fill in the `centres` of each group, of shape (groups, k, dims), and their `counts`.

    Group g is the float64 `points` numbered rows[starts[g]:starts[g + 1]], whose squared errors
    must not overflow. `draws` holds CANDIDATES numbers in [0, 1) for each centre, ascending for
    every centre but the first.
    """

    cdef tuple owners
    cdef const double* points
    cdef const int64_t* rows
    cdef const int64_t* starts
    cdef const double* draws
    cdef double* centres
    cdef int64_t* counts
    cdef Py_ssize_t k, dims

    def __init__(self, points, rows, starts, draws, centres, counts):
        self.owners = points, rows, starts, draws, centres, counts
        self.points, self.draws = <double*>address(points), <double*>address(draws)
        self.rows, self.starts = <int64_t*>address(rows), <int64_t*>address(starts)
        self.centres, self.counts = <double*>address(centres), <int64_t*>address(counts)
        self.total, self.k, self.dims = centres.shape
        self.grain = 1
        cdef Py_ssize_t largest = (starts[1:] - starts[:-1]).max()
        # Padded by a tile, so that each array can start on a cache line.
        self.scratch_bytes = sizeof(double) * (
            (self.k + 2 * TILE) * (2 * self.dims + 2 + BUNCH) + (largest + TILE) * (3 + TILE)
        )

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
        cdef Group group
        group.points, group.dims, group.k = self.points, self.dims, self.k
        group.rows = self.rows + self.starts[start]
        group.count = self.starts[stop] - self.starts[start]
        group.watch = Watch(<void*>self, 0, 0, False)
        group.seeds = self.centres + start * self.k * self.dims
        group.offsets = <double*>carve(&scratch, 8 * self.k * self.dims)
        group.tiles = <double*>carve(&scratch, 8 * round_up(self.k, TILE) * self.dims)
        group.sizes = <double*>carve(&scratch, 8 * self.k)
        group.moves = <double*>carve(&scratch, 8 * self.k)
        group.margins = <double*>carve(&scratch, 8 * group.count)
        group.owners = <int64_t*>carve(&scratch, 8 * group.count)
        group.doubtful = <int64_t*>carve(&scratch, 8 * group.count)
        group.squares = <double*>scratch
        cdef double error = choose_seeds(&group, self.draws + start * self.k * TILE)
        if error > 0:
            refine(&group, error)
        self.counts[start] = group.k


cdef class Assign(Job):
    """Write the number of each point's nearest centre; -1 if in any doubt, as for a NaN or an inf.

    The sums are those of metric/sums.pxd in another order, so a lead of 4 * dims roundings is safe.
    """

    cdef tuple owners
    cdef Points points
    cdef const double* centres
    cdef int64_t* nearest
    cdef Py_ssize_t k

    def __init__(self, points, centres, nearest):
        self.owners = points, centres, nearest
        view_points(&self.points, points, None)
        self.centres, self.nearest = <double*>address(centres), <int64_t*>address(nearest)
        self.k, self.total, self.grain = len(centres), len(points), ROWS_PER_STEP
        self.scratch_bytes = sizeof(double) * (self.k + 2 * TILE) * (self.points.dims + 2 * BUNCH)

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
        cdef Points points = self.points
        cdef Py_ssize_t i, axis, count, owner, second, width = round_up(self.k, TILE)
        cdef int64_t bunch[BUNCH]
        cdef double beaten, lead = 1 + 4 * points.dims * DBL_EPSILON
        cdef double* rows = <double*>carve(&scratch, 8 * BUNCH * points.dims)
        cdef double* squares = <double*>carve(&scratch, 8 * BUNCH * width)
        cdef Group group
        group.points, group.rows, group.dims, group.k = rows, bunch, points.dims, self.k
        group.tiles = <double*>scratch
        place_all(&group, self.centres)
        for i in range(BUNCH):
            bunch[i] = i
        while start < stop:
            count = min(stop - start, <Py_ssize_t>BUNCH)
            for i in range(count):
                for axis in range(points.dims):
                    rows[i * points.dims + axis] = value(&points, start + i, axis)
            measure(&group, bunch, count, width, squares)
            for i in range(count):
                beaten = take_least(squares + i * width, width, &owner) * lead + DBL_MIN
                if not take_least(squares + i * width, width, &second) > beaten:
                    owner = -1
                self.nearest[start + i] = owner
            start += count
