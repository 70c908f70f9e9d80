"""Selecting and sorting candidates by (sum, id), with few branches.

Heaps and insertion mispredict about once a candidate; counting and partitioning do not.
"""

from libc.math cimport INFINITY, NAN
from libc.stdint cimport int64_t, uint8_t, uint64_t

from vicinal._core.base.bitcast cimport to_bits
from vicinal._core.base.lanes cimport (
    LANES,
    bits,
    both,
    count_bits,
    count_where,
    counters,
    either,
    equal,
    first_bits,
    first_lanes,
    inlined,
    keeping_bits,
    lane_numbers,
    lanes,
    less,
    load,
    lowest,
    minimum,
    no_counts,
    sign_bits,
    splat,
    store,
    store_counts,
    test,
    to_integers,
    where,
    with_bits_of,
)
from vicinal._core.base.partition cimport partition

cdef enum:
    # Ranking compares all pairs, which beats partitioning up to about four vectors.
    MOST_RANKED = 32
    # Candidates between tests of a loop's end, which would mispredict for each query.
    GROUP = 4


cdef inline test comes_before(lanes sum, lanes id, lanes other_sum, lanes other_id) noexcept nogil:
    return either(less(sum, other_sum), both(equal(sum, other_sum), less(id, other_id)))


cdef inline inlined count_ranks(
    const double* sums, const double* ids, Py_ssize_t count, int64_t* ranks,
    Py_ssize_t vectors, bint with_ids,
) noexcept nogil:
    """Count the predecessors of each candidate, for `vectors` vectors of them at a time."""
    cdef counters counts[4]
    cdef Py_ssize_t group, i, part, at, start = 0
    while start < count:
        for part in range(vectors):
            counts[part] = no_counts()
        for group in range(<size_t>(count + GROUP - 1) // GROUP):
            for i in range(GROUP):
                for part in range(vectors):
                    at = start + part * LANES
                    counts[part] = count_where(counts[part], comes_before(
                        splat(sums[group * GROUP + i]), splat(ids[group * GROUP + i]),
                        load(sums + at), load(ids + at),
                    ) if with_ids else less(splat(sums[group * GROUP + i]), load(sums + at)))
        for part in range(vectors):
            store_counts(ranks + start + part * LANES, counts[part])
        start += vectors * LANES


cdef inline Py_ssize_t move_to_ranks(
    const double* old_sums, const double* old_ids, const int64_t* ranks, Py_ssize_t count,
    double* sums, double* ids,
) noexcept nogil:
    """Return the total of the ranks. It goes backwards, as the padding has rank 0."""
    cdef Py_ssize_t rank, total = 0, at = (count + GROUP - 1) & -GROUP
    while at:
        for _ in range(GROUP):
            at -= 1
            rank = ranks[at]
            total += rank
            sums[rank], ids[rank] = old_sums[at], old_ids[at]
    return total


cdef inline bint pack_keys(
    const double* sums, const double* ids, Py_ssize_t count, Py_ssize_t vectors, double* keys
) noexcept nogil:
    """Put each id in the low half of its sum, if there is room in all.

    Tables of small integers, where ties are the rule, then need one comparison instead of three.
    """
    cdef lanes id_bits
    cdef Py_ssize_t i
    cdef unsigned unfit = 0
    if to_bits(sums[0]) & 0xffffffffU:
        return False
    for i in range(vectors):
        id_bits = keeping_bits(to_integers(load(ids + i * LANES)), 0xffffffffU)
        store(keys + i * LANES, with_bits_of(load(sums + i * LANES), id_bits))
        # An id would make a negative sum lower, and so reverse the order of ties.
        unfit |= first_bits(count - i * LANES) & (sign_bits(load(sums + i * LANES)) | ~bits(both(
            less(load(ids + i * LANES), splat(2.0 ** 32)),
            equal(load(sums + i * LANES), keeping_bits(load(sums + i * LANES), -0x100000000LL)),
        )))
    return not unfit


cdef inline inlined rank_sort_within(
    double* sums, double* ids, Py_ssize_t count, Py_ssize_t vectors
) noexcept nogil:
    cdef double old_sums[MOST_RANKED]
    cdef double old_ids[MOST_RANKED]
    cdef double packed[MOST_RANKED]
    cdef int64_t ranks[MOST_RANKED]
    cdef Py_ssize_t i
    cdef lanes places = lane_numbers()
    # Padding is NaN, which comes neither before nor after anything.
    for i in range(vectors):
        store(old_sums + i * LANES, where(
            less(places + splat(i * LANES), splat(count)), load(sums + i * LANES), splat(NAN)
        ))
        store(old_ids + i * LANES, load(ids + i * LANES))
    cdef const double* keys = old_sums
    if pack_keys(old_sums, old_ids, count, vectors, packed):
        keys = packed
    count_ranks(keys, keys, count, ranks, min(vectors, 4), False)
    # Equal keys share a rank, which lowers the total.
    if 2 * move_to_ranks(old_sums, old_ids, ranks, count, sums, ids) != count * (count - 1):
        count_ranks(old_sums, old_ids, count, ranks, min(vectors, 2), True)
        move_to_ranks(old_sums, old_ids, ranks, count, sums, ids)


cdef inline void rank_sort(double* sums, double* ids, Py_ssize_t count) noexcept nogil:
    if count <= 8:
        rank_sort_within(sums, ids, count, 8 // LANES)
    elif count <= 16:
        rank_sort_within(sums, ids, count, 16 // LANES)
    else:
        rank_sort_within(sums, ids, count, MOST_RANKED // LANES)


cdef inline void keep_best(double* sums, double* ids, Py_ssize_t count) noexcept nogil:
    """Overwrite the first candidate with the best. The vector after the last is overwritten."""
    cdef lanes best = splat(INFINITY), best_id = best
    cdef Py_ssize_t i = 0
    while i < count:
        best = minimum(best, where(first_lanes(count - i), load(sums + i), best))
        i += LANES
    cdef double best_sum = lowest(best)
    i = 0
    while i < count:
        best_id = minimum(best_id, where(
            first_lanes(count - i) & equal(load(sums + i), splat(best_sum)), load(ids + i), best_id
        ))
        i += LANES
    store(sums, splat(best_sum))
    store(ids, splat(lowest(best_id)))


cdef inline bint precedes(
    const double* sums, const double* ids, Py_ssize_t a, Py_ssize_t b
) noexcept nogil:
    return (sums[a] < sums[b]) | ((sums[a] == sums[b]) & (ids[a] < ids[b]))


cdef inline Py_ssize_t choose_pivot(
    const double* sums, const double* ids, Py_ssize_t count
) noexcept nogil:
    """The median of three, from a hashed place in each third so that no pattern defeats it."""
    cdef Py_ssize_t third = <size_t>count // 3
    cdef Py_ssize_t a = ((<uint64_t>count * 0x9E3779B1U) & 0xffffffffU) * third >> 32
    cdef Py_ssize_t b = a + third, c = b + third
    cdef bint a_before_b = precedes(sums, ids, a, b)
    cdef bint b_is_median = a_before_b == precedes(sums, ids, b, c)
    cdef bint c_is_median = (a_before_b == precedes(sums, ids, a, c)) & (not b_is_median)
    return a + third * (b_is_median + 2 * c_is_median)


cdef inline void order_ranks(
    double* sums, double* ids, Py_ssize_t count, Py_ssize_t first, Py_ssize_t stop,
    double* spare, uint8_t* masks,
) noexcept nogil:
    """Put the candidates of rank first to stop - 1 in their places, and better ones before them."""
    cdef Py_ssize_t i, pivot, front
    cdef lanes pivot_sum, pivot_id
    cdef unsigned mask
    while count > min(MOST_RANKED, 6 * LANES):
        pivot = choose_pivot(sums, ids, count)
        pivot_sum = splat(sums[pivot])
        pivot_id = splat(ids[pivot])
        front = 0
        for i in range(<size_t>count // LANES + 1):
            mask = first_bits(count - i * LANES) & bits(comes_before(
                load(sums + i * LANES), load(ids + i * LANES), pivot_sum, pivot_id
            ))
            masks[i] = mask
            front += count_bits(mask)
        partition(sums, ids, True, count, masks, spare, spare + count + LANES)
        if front >= stop:
            count = front
            continue
        if first < front:
            order_ranks(sums, ids, front, first, front, spare, masks)
        sums += front
        ids += front
        count -= front
        first = max(first - front, 0)
        stop -= front
    rank_sort(sums, ids, count)
