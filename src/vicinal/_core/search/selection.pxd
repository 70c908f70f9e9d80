"""Selecting and sorting candidates by (sum, id), with few branches.

Heaps and insertion mispredict about once a candidate; counting and partitioning do not.
"""

from libc.math cimport INFINITY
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
    keeping_bits,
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
    where,
    with_bits_of,
)
from vicinal._core.base.partition cimport partition

cdef enum:
    # Ranking compares all pairs, which beats partitioning up to about four vectors.
    MOST_RANKED = 32


cdef inline test comes_before(lanes sum, lanes id, lanes other_sum, lanes other_id) noexcept nogil:
    return either(less(sum, other_sum), both(equal(sum, other_sum), less(id, other_id)))


cdef inline void count_ranks(
    const double* sums, const double* ids, Py_ssize_t count, int64_t* ranks,
    Py_ssize_t vectors, bint with_ids,
) noexcept nogil:
    """Count the predecessors of each candidate, for `vectors` vectors of them at a time."""
    cdef counters counts[4]
    cdef Py_ssize_t i, part, at, start = 0
    while start < count:
        for part in range(vectors):
            counts[part] = no_counts()
        for i in range(count):
            for part in range(vectors):
                at = start + part * LANES
                if with_ids:
                    counts[part] = count_where(counts[part], comes_before(
                        splat(sums[i]), splat(ids[i]), load(sums + at), load(ids + at)
                    ))
                else:
                    counts[part] = count_where(counts[part], less(splat(sums[i]), load(sums + at)))
        for part in range(vectors):
            store_counts(ranks + start + part * LANES, counts[part])
        start += vectors * LANES


cdef inline bint pack_keys(
    const double* sums, const double* ids, Py_ssize_t count, double* keys
) noexcept nogil:
    """Put each id in the low half of its sum, if there is room in all.

    Tables of small integers, where ties are the rule, then need one comparison instead of three.
    """
    cdef lanes shifted, whole = splat(2.0 ** 52)
    cdef Py_ssize_t i
    cdef unsigned unfit = 0
    if to_bits(sums[0]) & 0xffffffffU:
        return False
    for i in range(MOST_RANKED // LANES):
        # Adding 2**52 leaves a whole number in the low bits.
        shifted = keeping_bits(load(ids + i * LANES) + whole, 0xffffffffU)
        store(keys + i * LANES, with_bits_of(load(sums + i * LANES), shifted))
        # An id would make a negative sum lower, and so reverse the order of ties.
        unfit |= first_bits(count - i * LANES) & sign_bits(load(sums + i * LANES))
        unfit |= first_bits(count - i * LANES) & ~bits(both(
            less(load(ids + i * LANES), splat(2.0 ** 32)),
            equal(load(sums + i * LANES), keeping_bits(load(sums + i * LANES), -0x100000000LL)),
        ))
    return not unfit


cdef inline void rank_sort(double* sums, double* ids, Py_ssize_t count) noexcept nogil:
    cdef double old_sums[MOST_RANKED]
    cdef double old_ids[MOST_RANKED]
    cdef double packed[MOST_RANKED]
    cdef int64_t ranks[MOST_RANKED]
    cdef Py_ssize_t i, rank_total = 0
    cdef const double* keys = &packed[0] if pack_keys(sums, ids, count, packed) else sums
    for i in range(MOST_RANKED // LANES):
        store(old_sums + i * LANES, load(sums + i * LANES))
        store(old_ids + i * LANES, load(ids + i * LANES))
    if count <= 2 * LANES:
        count_ranks(keys, ids, count, ranks, 2, False)
    else:
        count_ranks(keys, ids, count, ranks, 4, False)
    for i in range(count):
        rank_total += ranks[i]
        sums[ranks[i]] = old_sums[i]
        ids[ranks[i]] = old_ids[i]
    # Equal keys share a rank, which lowers the total.
    if 2 * rank_total != count * (count - 1):
        count_ranks(old_sums, old_ids, count, ranks, 2, True)
        for i in range(count):
            sums[ranks[i]] = old_sums[i]
            ids[ranks[i]] = old_ids[i]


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
