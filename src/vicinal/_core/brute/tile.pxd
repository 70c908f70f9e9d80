"""The screen's test, for a tile of queries by points. It only ever rules points out.

With q', x' the coded query and point (quantising.pxd), s their steps and D the exact integer dot
product of their codes, the triangle inequality gives |q - x| >= |q' - x'| - e_q - e s_x, where e
is the largest error of any point in steps. So a point within r of the query satisfies

    |q'|^2 + |x'|^2 - 2 s_q s_x D <= (R + e s_x)^2,  where R = r + e_q,

which the tile evaluates in float32 as

    (2 s_q D + 2 R e) s_x + ((e s_x)^2 - |x'|^2) >= |q'|^2 - R^2.
     slope    lift          offset                  floor

Its dozen roundings each lose at most 2^-24 of a term, and 2 s_q s_x |D| <= |q'|^2 + |x'|^2. So
shrinking both squares, and growing R and e, by 2^-20 covers them, and the rounding of the float64
sum too.
"""

from libc.stdint cimport int32_t, uint16_t

from vicinal._core.base.lanes cimport (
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

cdef enum:
    # A tile of dot products fills the registers: 32 with AVX-512, otherwise 16.
    TILE_VECTORS = 2 + 2 * (LANES // 8)
    TILE_QUERIES = 6
    WORD_LANES = 2 * LANES
    # A panel holds the points of one tile, as rows of PANEL 32-bit values:
    #   first words of the codes | second words | ... | steps | offsets
    PANEL = TILE_VECTORS * WORD_LANES


cdef struct Probe:
    # One query's side of the inequality.
    float slope
    float lift
    float floor
    int32_t bias  # takes out of D the BYTE_OFFSET that each of a point's bytes has gained
    double square
    double error
    double limit  # the sum that `lift` and `floor` stand for


cdef union Passed:
    # A bit for each point of a panel, 16 bits to a vector.
    uint16_t parts[4]
    unsigned long long whole


cdef inline double margin() noexcept nogil:
    return 2.0 ** -20


cdef inline Py_ssize_t code_words(Py_ssize_t dims, bint in_bytes) noexcept nogil:
    return (dims + 3) // 4 if in_bytes else (dims + 1) // 2


cdef inline inlined run_tile(
    const int32_t* panel, Py_ssize_t word_count, bint in_bytes, const int32_t* codes,
    const Probe* probes, Py_ssize_t queries, bint tests, Passed* passed, float* best,
) noexcept nogil:
    """Mark the pairs that pass, or else raise `best` to each lane's left-hand side.

    `codes` holds the queries word by word, TILE_QUERIES to a row.
    """
    cdef words dots[TILE_QUERIES][TILE_VECTORS]
    cdef words points[TILE_VECTORS]
    cdef words query
    cdef floats side
    cdef Py_ssize_t i, j
    cdef const int32_t* end = panel + word_count * PANEL
    for i in range(queries):
        for j in range(TILE_VECTORS):
            dots[i][j] = splat_word(probes[i].bias)
    while True:
        for j in range(TILE_VECTORS):
            points[j] = load_words(panel + j * WORD_LANES)
        for i in range(queries):
            query = splat_word(codes[i])
            for j in range(TILE_VECTORS):
                if in_bytes:
                    dots[i][j] = add_byte_dots(dots[i][j], points[j], query)
                else:
                    dots[i][j] = add_short_dots(dots[i][j], points[j], query)
        panel += PANEL
        codes += TILE_QUERIES
        if panel == end:
            break
    cdef const float* steps = <const float*>end
    for i in range(queries):
        for j in range(TILE_VECTORS):
            side = multiply_add(
                multiply_add(
                    to_floats(dots[i][j]), splat_float(probes[i].slope), splat_float(probes[i].lift)
                ),
                load_floats(steps + j * WORD_LANES), load_floats(steps + PANEL + j * WORD_LANES),
            )
            if tests:
                passed[i].parts[j] = at_least_bits(side, splat_float(probes[i].floor))
            else:
                store_floats(best + i * PANEL + j * WORD_LANES, larger_floats(
                    side, load_floats(best + i * PANEL + j * WORD_LANES)
                ))
