"""Brute force that counts differing bits: for packed codes, and for rows of zeros and ones.

One look-up in a table counts a vector of points' differences from one nibble of the query. A block
holds the first byte of each point, then the second, and so on. Its size depends on the level.
"""

from libc.stdint cimport uint8_t, uint16_t, uint64_t

from vicinal._core.base.arrays cimport uint8s, view_stored_rows
from vicinal._core.base.lanes cimport (
    HAS_BYTE_LOOK_UP,
    LANES,
    MOST_LANES,
    at_least_bits,
    bits,
    equal,
    first_bits,
    inlined,
    lanes,
    load,
    load_words,
    look_up_bytes,
    lowest_bit,
    population,
    round_up,
    splat,
    splat_float,
    splat_word,
    to_floats,
    words,
)
from vicinal._core.base.scratch cimport Scratch, take
from vicinal._core.metric.compiled cimport BYTE_COMPARED, BYTE_FETCHED, DIFFERING_BITS, Metric
from vicinal._core.search.batch cimport Batch, query_of, spend
from vicinal._core.search.collector cimport (
    Collector,
    is_empty,
    is_filtered,
    limit_of,
    offer,
    points_needed,
)
from vicinal._core.search.structure cimport Structure

cdef enum:
    WORDS = 2 * LANES
    VECTOR_BYTES = 8 * LANES
    VECTORS = 4
    BLOCK = VECTORS * VECTOR_BYTES
    COUNT_VECTORS = 2 * VECTORS
    # As many as the registers allow share each load of the block.
    QUERIES = LANES // 2
    # The differences in this many nibbles fit in a byte.
    RUN = 32
    # Counts then go to 16 bits, and the top one stays free for comparing them.
    LARGEST_COUNT = 0x7fff
    LOW_NIBBLES = 0x0f0f0f0f
    BOTH_HALVES = 0x10001

BLOCK_POINTS = BLOCK
MOST_BITS = LARGEST_COUNT

cdef uint8_t DIFFERENCES[16][16]
cdef int first, second
for first in range(16):
    for second in range(16):
        DIFFERENCES[first][second] = population(first ^ second)


cdef inline bint split_query(
    const Metric* metric, const double* query, uint8_t* nibbles
) noexcept nogil:
    """Write the query's nibbles, or return False if its values should be 0 or 1 and are not."""
    cdef Py_ssize_t i, part
    cdef unsigned byte, ones, others = 0
    cdef lanes values
    cdef bint is_packed = metric.norm == DIFFERING_BITS
    for i in range(metric.dims if is_packed else (metric.dims + 7) >> 3):
        byte = <int>query[i] if is_packed else 0
        for part in range(0 if is_packed else MOST_LANES // LANES):
            values = load(query + 8 * i + part * LANES)
            ones = bits(equal(values, splat(1)))
            others |= first_bits(LANES) & ~(ones | bits(equal(values, splat(0))))
            byte |= ones << part * LANES
        nibbles[0], nibbles[1] = byte & 15, byte >> 4
        nibbles += 2
    return others == 0


cdef inline words differences(words nibbles, uint8_t query) noexcept nogil:
    if HAS_BYTE_LOOK_UP:
        return look_up_bytes(DIFFERENCES[query], nibbles)
    cdef words differing = nibbles ^ splat_word(query * 0x01010101)
    cdef words in_pairs = differing - (differing >> 1 & 0x05050505)
    return (in_pairs & 0x03030303) + (in_pairs >> 2 & 0x03030303)


cdef inline inlined count_block(
    const uint8_t* block, const uint8_t* queries, Py_ssize_t query_count, Py_ssize_t nibbles,
    words* counts,
) noexcept nogil:
    """For each query and vector of points, 16-bit counts for the even places, then for the odd."""
    cdef words run[QUERIES * VECTORS]
    cdef words low, high
    cdef Py_ssize_t query, i, stop, nibble = 0
    for i in range(query_count * COUNT_VECTORS):
        counts[i] = splat_word(0)
    while nibble < nibbles:
        stop = min(nibble + RUN, nibbles)
        for i in range(query_count * VECTORS):
            run[i] = splat_word(0)
        while nibble < stop:
            for i in range(VECTORS):
                low = load_words(block + i * VECTOR_BYTES)
                high = low >> 4 & LOW_NIBBLES
                low = low & LOW_NIBBLES
                for query in range(query_count):
                    run[query * VECTORS + i] = run[query * VECTORS + i] + (
                        differences(low, queries[query * nibbles + nibble])
                        + differences(high, queries[query * nibbles + nibble + 1])
                    )
            block += BLOCK
            nibble += 2
        for i in range(query_count * VECTORS):
            counts[2 * i] = counts[2 * i] + (run[i] & 0xff00ff)
            counts[2 * i + 1] = counts[2 * i + 1] + (run[i] >> 8 & 0xff00ff)


cdef inline words within(words counts, unsigned limit) noexcept nogil:
    """The top bit of each half says whether that count is within the limit."""
    return splat_word((LARGEST_COUNT + 1 + limit) * BOTH_HALVES) - counts


cdef inline uint64_t words_with_top_bits(words halves) noexcept nogil:
    return at_least_bits(to_floats(halves >> 15 & BOTH_HALVES), splat_float(1))


cdef inline unsigned limit_for(const words* counts, Py_ssize_t k, unsigned most) noexcept nogil:
    """A limit within which k words of a full block have a point, or else `most`."""
    cdef Py_ssize_t part, found
    cdef unsigned middle, least = 0
    while least < most:
        middle, found = (least + most) >> 1, 0
        for part in range(COUNT_VECTORS):
            found += population(words_with_top_bits(within(counts[part], middle)))
        most = middle if found >= k else most
        least = least if found >= k else middle + 1
    return most


cdef class Bits(Structure):
    """Among zeros and ones, any finite p with no weights or periods counts the differing bits."""

    cdef const uint8_t* blocks
    cdef Py_ssize_t nibbles
    cdef Structure general

    def __init__(self, points, ids, blocks, Structure general):
        """`blocks` has shape (blocks, bytes, BLOCK_POINTS). `general` takes other queries.

        There must be enough points to fill the first block.
        """
        self.arrays = points, ids, blocks
        view_stored_rows(&self.points, points, ids)
        self.nibbles = 2 * blocks.shape[1]
        self.blocks = uint8s(blocks, round_up(self.points.count, BLOCK) * self.nibbles // 2)
        self.general = general
        self.batch_size = general.batch_size

    cdef inline uint8_t* lay_out(self, Scratch* scratch, Py_ssize_t queries) noexcept nogil:
        return <uint8_t*>take(scratch, queries, self.nibbles)

    cdef void reserve(self, Scratch* scratch, Py_ssize_t queries) noexcept nogil:
        self.lay_out(scratch, queries)
        self.general.reserve(scratch, queries)

    cdef void search(self, Batch* batch) noexcept nogil:
        cdef Scratch scratch = batch.scratch
        cdef uint8_t* queries = self.lay_out(&scratch, batch.count)
        cdef Py_ssize_t slot, start = 0, nibbles = self.nibbles
        for slot in range(batch.count):
            if not split_query(batch.metric, query_of(batch, slot), queries + slot * nibbles):
                self.general.search(batch)
                return
        while start < self.points.count and not spend(batch, BYTE_FETCHED, BLOCK * nibbles // 2):
            spend(batch, BYTE_COMPARED, batch.count * BLOCK * nibbles)
            self.search_block(batch, queries, start)
            start += BLOCK

    cdef inline void search_block(
        self, Batch* batch, const uint8_t* queries, Py_ssize_t start
    ) noexcept nogil:
        cdef Py_ssize_t i, count, slot = 0, nibbles = self.nibbles
        cdef const uint8_t* block = self.blocks + start * nibbles // 2
        cdef words counts[QUERIES * COUNT_VECTORS]
        while slot < batch.count:
            count = QUERIES if slot + QUERIES <= batch.count else 1
            if count == 1:
                count_block(block, queries + slot * nibbles, 1, nibbles, counts)
            else:
                count_block(block, queries + slot * nibbles, QUERIES, nibbles, counts)
            for i in range(count):
                self.collect(batch.collectors + slot + i, counts + i * COUNT_VECTORS, start)
            slot += count

    cdef inline void collect(
        self, Collector* collector, const words* counts, Py_ssize_t start
    ) noexcept nogil:
        cdef Py_ssize_t part, group, word, half, row
        cdef uint64_t wanted
        cdef words some = splat_word(0)
        cdef unsigned limit = <unsigned>min(max(limit_of(collector), 0), 4.0 * self.nibbles)
        if start == 0 and points_needed(collector) and is_empty(collector):
            if not is_filtered(collector):
                limit = limit_for(counts, points_needed(collector), limit)
        for part in range(COUNT_VECTORS):
            some = some | within(counts[part], limit)
        if not words_with_top_bits(some):
            return
        # The masks of four vectors share one loop, whose end is hard to predict.
        for group in range(COUNT_VECTORS // 4):
            wanted = 0
            for part in range(4):
                some = within(counts[4 * group + part], limit)
                wanted |= words_with_top_bits(some) << part * WORDS
            while wanted:
                word = 4 * group * WORDS + lowest_bit(wanted)
                wanted &= wanted - 1
                part = <size_t>word // WORDS
                row = start + (part >> 1) * VECTOR_BYTES + 4 * (word - part * WORDS) + (part & 1)
                for half in range(2):
                    if row + 2 * half < self.points.count:
                        offer(
                            collector, (<const uint16_t*>counts)[2 * word + half],
                            self.points.ids[row + 2 * half],
                        )
