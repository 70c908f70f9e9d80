"""One stage of the screen's test, for some queries and one block. It only ever rules points out.

Let u and v be the images of a query and a point, less their group's centre, cut to the columns up
to the end of this stage. Let u' and v' be their coded forms (quantising.pxd). At each stage the
query has a step s, the point has the step f t, and D is the exact integer dot product of their
codes. Only t belongs to the point: the factor f is its group's.

With e_q and e_x the errors of u' and v', the triangle inequality says that a point within r of the
query has |u' - v'| <= R + e_x, where R = r + e_q. With E the largest e_x / t of any point,

    |u'|^2 + |v'|^2 - 2 t sum(s f D) <= R^2 + 2 R E t + e_x^2,

which the tile evaluates in float32 as

    (sum(2 s f D) + 2 R E) t + (e_x^2 - |v'|^2) >= |u'|^2 - R^2.
         slope      lift            offset             floor

The first bracket is carried from stage to stage, so a stage's `lift` is only what it adds.

There are under 32 roundings. Each loses at most 2^-24 of a sum of these terms, and
2 t sum(|s f D|) <= |u'|^2 + |v'|^2. So shrinking both squares, and growing R, E and e_x, by 2^-18
covers them, and the rounding of the exact sum too.
"""

from libc.stdint cimport int32_t

from vicinal._core.base.lanes cimport (
    FLOAT_LANES,
    HAS_BYTE_DOT,
    LANES,
    add_byte_dots,
    add_short_dots,
    at_least_bits,
    floats,
    inlined,
    larger_floats,
    load_floats,
    load_words,
    multiply_add,
    splat_float,
    splat_word,
    store_floats,
    to_floats,
    words,
)
from vicinal._core.screen.blocks cimport BLOCK

cdef enum:
    # A tile of dot products fills the registers: 32 with AVX-512, otherwise 16.
    TILE_VECTORS = 2 + 2 * (LANES // 8)
    TILE_QUERIES = 6
    TILE_POINTS = TILE_VECTORS * FLOAT_LANES


cdef struct Terms:
    # One query's side of the inequality at one stage. The words of its code follow in memory.
    float slope
    float lift
    float floor
    int32_t bias  # takes out of D the BYTE_OFFSET that each of a point's bytes has gained


cdef struct Entry:
    # A query that is still alive in a block.
    char* query   # where its `Terms` for all stages are
    float* sums   # for each point, the first bracket; after the last stage, the left-hand side


cdef struct Panel:
    # One stage of one block.
    const int32_t* codes
    Py_ssize_t words
    const float* steps
    Py_ssize_t terms_at  # in bytes from an entry's `query`


cdef struct Output:
    Entry* entries
    float* sums


cdef inline inlined run_tile(
    Panel panel, bint in_bytes, bint is_first, bint is_last, const Entry* entries,
    Py_ssize_t queries, Output* output,
) noexcept nogil:
    cdef words dots[TILE_QUERIES][TILE_VECTORS]
    cdef words points[TILE_VECTORS]
    cdef const Terms* terms[TILE_QUERIES]
    cdef unsigned passed[TILE_QUERIES]
    cdef words query
    cdef floats slope, lift, bracket, side, best
    cdef Py_ssize_t i, j, word, part, lane
    cdef const int32_t* codes
    cdef const float* offsets = <const float*>panel.codes + panel.words * BLOCK
    cdef float* sums = output.sums
    for i in range(queries):
        terms[i], passed[i] = <const Terms*>(entries[i].query + panel.terms_at), 0
    for part in range(BLOCK // TILE_POINTS):
        for i in range(queries):
            for j in range(TILE_VECTORS):
                dots[i][j] = splat_word(terms[i].bias)
        codes, word = panel.codes + part * TILE_POINTS, 0
        while True:
            for j in range(TILE_VECTORS):
                points[j] = load_words(codes + j * FLOAT_LANES)
            for i in range(queries):
                query = splat_word((<const int32_t*>(terms[i] + 1))[word])
                for j in range(TILE_VECTORS):
                    if in_bytes:
                        dots[i][j] = add_byte_dots(dots[i][j], points[j], query)
                    else:
                        dots[i][j] = add_short_dots(dots[i][j], points[j], query)
            codes += BLOCK
            word += 1
            if word == panel.words:
                break
        for i in range(queries):
            slope, lift = splat_float(terms[i].slope), splat_float(terms[i].lift)
            for j in range(TILE_VECTORS):
                lane = part * TILE_POINTS + j * FLOAT_LANES
                bracket = lift
                if not is_first:
                    bracket = bracket + load_floats(entries[i].sums + lane)
                bracket = multiply_add(to_floats(dots[i][j]), slope, bracket)
                side = multiply_add(
                    bracket, load_floats(panel.steps + lane), load_floats(offsets + lane)
                )
                store_floats(sums + i * BLOCK + lane, side if is_last else bracket)
                best = larger_floats(best, side) if j else side
            passed[i] |= at_least_bits(best, splat_float(terms[i].floor))
    cdef Entry* kept = output.entries
    for i in range(queries):
        kept[0] = Entry(<char*>terms[i] - panel.terms_at, sums + i * BLOCK)
        kept += passed[i] != 0
    # The room of a tile in which all failed is used again, while it is in the cache.
    output.sums += queries * BLOCK if kept != output.entries else 0
    output.entries = kept


cdef inline inlined run_tiles(
    Panel panel, bint in_bytes, bint is_first, bint is_last, const Entry* entries,
    Py_ssize_t count, Output* output,
) noexcept nogil:
    cdef const Entry* end = entries + count
    while end - entries >= TILE_QUERIES:
        run_tile(panel, in_bytes, is_first, is_last, entries, TILE_QUERIES, output)
        entries += TILE_QUERIES
    while end - entries >= 2:
        run_tile(panel, in_bytes, is_first, is_last, entries, 2, output)
        entries += 2
    if entries < end:
        run_tile(panel, in_bytes, is_first, is_last, entries, 1, output)


cdef inline inlined run_specialised(
    Panel panel, bint in_bytes, bint is_first, bint is_last, const Entry* entries,
    Py_ssize_t count, Output* output,
) noexcept nogil:
    if is_first and is_last:
        run_tiles(panel, in_bytes, True, True, entries, count, output)
    elif is_first:
        run_tiles(panel, in_bytes, True, False, entries, count, output)
    elif is_last:
        run_tiles(panel, in_bytes, False, True, entries, count, output)
    else:
        run_tiles(panel, in_bytes, False, False, entries, count, output)


cdef inline Py_ssize_t run_stage(
    Panel panel, bint in_bytes, bint is_first, bint is_last, const Entry* entries,
    Py_ssize_t count, Output output,
) noexcept nogil:
    """List in `output` the queries for which some point passes, and return how many they are."""
    cdef Entry* start = output.entries
    if HAS_BYTE_DOT and in_bytes:
        run_specialised(panel, True, is_first, is_last, entries, count, &output)
    else:
        run_specialised(panel, False, is_first, is_last, entries, count, &output)
    return output.entries - start


cdef inline unsigned long long points_passed(const float* sides, float floor) noexcept nogil:
    """A bit for each point of a block, after the last stage."""
    cdef unsigned long long mask = 0, part_mask
    cdef Py_ssize_t part
    for part in range(BLOCK // FLOAT_LANES):
        part_mask = at_least_bits(load_floats(sides + part * FLOAT_LANES), splat_float(floor))
        mask |= part_mask << part * FLOAT_LANES
    return mask
