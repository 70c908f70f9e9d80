"""Bounding each query's k-th estimate in a packet, without sorting what it meets.

A query has somewhat more than k places. Each point's estimate goes to one place, which keeps the
least. The minima then belong to different points, so k points lie within the k-th least of them.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from vicinal._core.base.lanes cimport (
    FLOAT_LANES,
    bits_of_floats,
    floats,
    floats_of,
    floats_of_bits,
    larger_floats,
    leading_zeros,
    lowest_bit,
    lowest_float,
    ones_at_least,
    smaller_floats,
    splat_float,
    splat_word,
    transpose_floats,
    words,
)
from vicinal._core.search.batch cimport PACKET
from vicinal._core.search.estimates cimport PARTS, Queries, Values

cdef enum:
    # Leaves are estimated this many points at a time.
    RUN = 32
    RUN_VECTORS = RUN // FLOAT_LANES
    MOST_PLACES = 2 * RUN
    MOST_VECTORS = MOST_PLACES // FLOAT_LANES
    # Among several vectors, the k-th is found to 1 / 2**HALVINGS of at most OCTAVES doublings.
    HALVINGS = 5
    OCTAVES = 6


cdef struct Run:
    floats values[RUN_VECTORS]


cdef struct Minima:
    Values kth
    floats places[PACKET][MOST_VECTORS]
    int32_t turns[PACKET]
    Py_ssize_t k
    Py_ssize_t vectors  # of places, a power of two


cdef inline void start_minima(Minima* minima, Py_ssize_t k) noexcept nogil:
    cdef Py_ssize_t i, slot, vectors = 1
    # Fewer places are quicker to rank, but leave a loose bound unless k is well below them.
    while 3 * k > 2 * vectors * FLOAT_LANES and vectors < MOST_VECTORS:
        vectors *= 2
    minima.k, minima.vectors = k, vectors
    for i in range(PARTS):
        minima.kth.parts[i] = splat_float(INFINITY)
    for slot in range(PACKET):
        minima.turns[slot] = 0
    for i in range(vectors):
        for slot in range(PACKET):
            minima.places[slot][i] = splat_float(INFINITY)


cdef inline void add_run(
    Minima* minima, Py_ssize_t vectors, Py_ssize_t slot, const Run* run
) noexcept nogil:
    cdef floats* places = minima.places[slot]
    cdef floats least = places[0]
    cdef Py_ssize_t i, at, turn
    if vectors == 1:
        for i in range(RUN_VECTORS):
            least = smaller_floats(least, run.values[i])
        places[0] = least
        return
    # Runs take turns to start halfway, as most are too short to fill the later places.
    turn = minima.turns[slot] = minima.turns[slot] ^ (vectors >> 1)
    for i in range(RUN_VECTORS):
        at = (i & (vectors - 1)) ^ turn
        places[at] = smaller_floats(places[at], run.values[i])


cdef inline float kth_of_vector(const floats* values, Py_ssize_t k) noexcept nogil:
    cdef words surplus = splat_word(-k)
    cdef floats enough
    cdef Py_ssize_t i
    if k == 1:
        return lowest_float(values[0])
    for i in range(FLOAT_LANES):
        surplus = surplus - ones_at_least(values[0], splat_float(floats_of(values)[i]))
    # A value with fewer than k at or below it becomes a NaN, which the minimum passes over.
    enough = floats_of_bits(bits_of_floats(values[0]) | (surplus >> 31))
    return lowest_float(smaller_floats(enough, splat_float(INFINITY)))


cdef inline words holds_k(const Minima* minima, const floats* rows, words bounds) noexcept nogil:
    """-1 in each lane where at least k of the rows are within the bound, and 0 elsewhere."""
    cdef words wanted = splat_word(minima.k - 1)
    for _vector in range(minima.vectors):
        for _place in range(FLOAT_LANES):
            wanted = wanted + ones_at_least(floats_of_bits(bounds), rows[0])
            rows += 1
    return wanted >> 31


cdef inline floats bisect_kth(const Minima* minima, const floats* rows, floats old) noexcept nogil:
    """Improve a bound on each lane's k-th least value, by bisection on its bits."""
    cdef floats row, least = old, most = splat_float(0)
    cdef words high, width, is_lower
    cdef Py_ssize_t i, place
    for i in range(minima.vectors):
        for place in range(FLOAT_LANES):
            row = rows[i * FLOAT_LANES + place]
            least = smaller_floats(least, row)
            row = floats_of_bits(bits_of_floats(row) & ~ones_at_least(row, old))
            most = larger_floats(most, row)
    high = bits_of_floats(most)
    is_lower = holds_k(minima, rows, high)
    width = high - bits_of_floats(larger_floats(least, most * splat_float(1.0 / (1 << OCTAVES))))
    for _ in range(HALVINGS):
        width = width >> 1
        high = high - (width & holds_k(minima, rows, high - width))
    return floats_of_bits((high & is_lower) | (bits_of_floats(old) & ~is_lower))


cdef inline Queries rank_in_lanes(Minima* minima, Queries queries) noexcept nogil:
    """Rank as many queries as there are lanes, and return the others."""
    cdef floats rows[MOST_PLACES]
    cdef floats block[FLOAT_LANES]
    cdef Py_ssize_t slots[FLOAT_LANES]
    cdef floats kth
    cdef Py_ssize_t lane, i
    # Spare lanes repeat the last query.
    cdef Queries last = 0x80000000U >> leading_zeros(queries)
    for lane in range(FLOAT_LANES):
        slots[lane] = lowest_bit(queries | last)
        queries &= queries - 1
        floats_of(&kth)[lane] = floats_of(&minima.kth)[slots[lane]]
    for i in range(minima.vectors):
        for lane in range(FLOAT_LANES):
            block[lane] = minima.places[slots[lane]][i]
        transpose_floats(block)
        for lane in range(FLOAT_LANES):
            rows[i * FLOAT_LANES + lane] = block[lane]
    kth = bisect_kth(minima, rows, kth)
    for lane in range(FLOAT_LANES):
        floats_of(&minima.kth)[slots[lane]] = floats_of(&kth)[lane]
    return queries


cdef inline void rank_minima(Minima* minima, Queries queries) noexcept nogil:
    """Bring `kth` up to date for these queries."""
    cdef Py_ssize_t slot, k = minima.k
    while queries and minima.vectors > 1:
        queries = rank_in_lanes(minima, queries)
    while queries:
        slot = lowest_bit(queries)
        queries &= queries - 1
        floats_of(&minima.kth)[slot] = kth_of_vector(minima.places[slot], k)
