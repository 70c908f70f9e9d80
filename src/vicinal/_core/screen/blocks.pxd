"""How a screen holds its points: in blocks of 64, and the blocks in groups of up to 16.

Only a group's last block may be partly empty. For each stage, a block holds rows of BLOCK 32-bit
values, which tile.pxd explains:

    first words of the codes | second words | ... | offsets

If the points are in tree order, each group is coded about a centre of its own, and each group and
block has a box on the leading columns of the images. Boxes are stored 16 to a set, so a set holds
the blocks of one group, or 16 groups:

    lower ends on the first column | upper ends on it | lower ends on the second | ...
"""

from libc.math cimport fabs
from libc.stdint cimport int32_t, uint8_t

from vicinal._core.base.arrays cimport Points, doubles, int32s, items, uint8s
from vicinal._core.base.lanes cimport (
    FLOAT_LANES,
    MOST_LANES,
    at_least_bits,
    floats,
    larger_floats,
    load_floats,
    lowest_bit,
    multiply_add,
    smaller_floats,
    splat_float,
    store_floats,
)
from vicinal._core.screen.projection cimport LEADING, Projection, bytes_per_row, view_projection
from vicinal._core.screen.quantising cimport codes_per_word, margin

cdef enum:
    BLOCK = 64
    MOST_STAGES = MOST_LANES // 2
    SET = 16
    GROUP = SET * BLOCK
    SET_VECTORS = SET // FLOAT_LANES
    SET_VALUES = 2 * LEADING * SET


cdef struct Stage:
    Py_ssize_t start, stop   # its columns
    Py_ssize_t first_word    # of a whole code
    Py_ssize_t words
    Py_ssize_t block_words
    int32_t* codes


cdef struct Blocks:
    Projection projection
    bint in_bytes
    Py_ssize_t stage_count
    Stage stages[MOST_STAGES]
    float* steps
    Py_ssize_t group_count
    const int32_t* first_points  # of each group, and then the number of points
    const int32_t* first_blocks  # likewise
    # Images, one for each group or one for all. After its columns each holds the factor f for every
    # stage, and then the largest error E for every stage; see tile.pxd.
    double* centres
    uint8_t* row_codes           # only if the projection drops directions; see row_codes.pxd
    const int32_t* rows          # where each point is stored, or NULL for every row in turn
    # The rest are NULL unless the points are in tree order.
    const int32_t* next_equal    # for each row, the next that equals it, or -1; NULL if none does
    float* group_boxes
    float* block_boxes


cdef inline float* singles(object array, Py_ssize_t length) except? NULL:
    return <float*>items(array, length, "f", sizeof(float))


cdef inline Py_ssize_t plan_stages(Blocks* blocks, projection, bint in_bytes) except -1:
    """Fill in all that does not depend on the points, and return the words in a whole block."""
    view_projection(&blocks.projection, projection)
    cdef Py_ssize_t number, block_words = 0, per_word = codes_per_word(in_bytes)
    cdef Stage* stage
    starts = *projection.stage_starts, blocks.projection.columns
    blocks.in_bytes, blocks.stage_count = in_bytes, len(starts) - 1
    if blocks.stage_count > MOST_STAGES:
        raise TypeError("the core was given too many stages")
    for number in range(blocks.stage_count):
        stage = blocks.stages + number
        stage.start, stage.stop = starts[number], starts[number + 1]
        if stage.start % MOST_LANES or stage.start >= stage.stop:
            raise TypeError("the core was given a stage that is not whole vectors")
        stage.first_word = stage.start // per_word
        stage.words = (stage.stop - stage.start + per_word - 1) // per_word
        stage.block_words = (stage.words + 1) * BLOCK
        block_words += stage.block_words
    return block_words


cdef inline int view_blocks(Blocks* blocks, object source, const Points* points) except -1:
    """View the `Blocks` of index/segments/blocks.py."""
    cdef Py_ssize_t groups = len(source.first_points) - 1
    cdef Py_ssize_t block_words = plan_stages(blocks, source.projection, source.in_bytes)
    blocks.group_count = groups
    blocks.first_points = int32s(source.first_points, groups + 1)
    blocks.first_blocks = int32s(source.first_blocks, groups + 1)
    blocks.rows = int32s(source.rows, blocks.first_points[groups])
    blocks.next_equal = int32s(source.next_equal, points.count)
    if blocks.first_points[groups] > points.count or blocks.projection.dims != points.dims:
        raise TypeError("the core was given blocks that were made for other points")
    cdef Py_ssize_t count = blocks.first_blocks[groups]
    cdef int32_t* codes = int32s(source.codes, count * block_words)
    for number in range(blocks.stage_count):
        blocks.stages[number].codes = codes
        codes += count * blocks.stages[number].block_words
    blocks.row_codes = uint8s(
        source.row_codes, blocks.first_points[groups] * bytes_per_row(&blocks.projection)
    )
    blocks.steps = singles(source.steps, count * BLOCK)
    blocks.centres = doubles(
        source.centres, (groups if is_ordered(blocks) else 1) * blocks.projection.width
    )
    blocks.group_boxes = singles(source.group_boxes, set_count(blocks) * SET_VALUES)
    blocks.block_boxes = singles(source.block_boxes, groups * SET_VALUES)
    return 0


cdef inline bint is_ordered(const Blocks* blocks) noexcept nogil:
    return blocks.block_boxes != NULL


cdef inline Py_ssize_t row_of(const Blocks* blocks, Py_ssize_t point) noexcept nogil:
    return point if blocks.rows == NULL else blocks.rows[point]


cdef inline Py_ssize_t set_count(const Blocks* blocks) noexcept nogil:
    return (blocks.group_count + SET - 1) // SET


cdef inline double* centre_of(const Blocks* blocks, Py_ssize_t group) noexcept nogil:
    return blocks.centres + (group * blocks.projection.width if is_ordered(blocks) else 0)


cdef inline Py_ssize_t factors_at(const Blocks* blocks) noexcept nogil:
    return blocks.projection.width - MOST_LANES


cdef inline Py_ssize_t errors_at(const Blocks* blocks) noexcept nogil:
    return factors_at(blocks) + MOST_STAGES


cdef inline void widen(float* box, const double* image, double error) noexcept nogil:
    """Make one box of a set hold the exact image.

    The margin covers the rounding of its ends to float32. A query's coordinate is at most an end
    plus the gap, so this margin and the one on the reach together cover the rounding of that too.
    """
    cdef Py_ssize_t column
    cdef double room
    for column in range(LEADING):
        room = (error + fabs(image[column])) * margin() + error
        box[0] = min(box[0], <float>(image[column] - room))
        box[SET] = max(box[SET], <float>(image[column] + room))
        box += 2 * SET


cdef inline void bound_boxes(
    const float* boxes, const float* leading, float* bounds
) noexcept nogil:
    """The squared distances from an image's leading columns to a set of boxes."""
    cdef floats sums[SET_VECTORS][2]  # Even and odd columns, so that neither sum waits long.
    cdef floats value, gap
    cdef const float* lower
    cdef Py_ssize_t column, part
    for part in range(SET_VECTORS):
        sums[part][0] = sums[part][1] = splat_float(0)
        for column in range(LEADING):
            value = splat_float(leading[column])
            lower = boxes + 2 * SET * column + part * FLOAT_LANES
            gap = value - smaller_floats(
                larger_floats(value, load_floats(lower)), load_floats(lower + SET)
            )
            sums[part][column & 1] = multiply_add(gap, gap, sums[part][column & 1])
        store_floats(bounds + part * FLOAT_LANES, sums[part][0] + sums[part][1])


cdef inline unsigned boxes_within(const float* bounds, float limit) noexcept nogil:
    """A bit for each box of a set."""
    cdef unsigned mask = 0
    cdef Py_ssize_t part
    for part in range(SET_VECTORS):
        mask |= at_least_bits(
            splat_float(limit), load_floats(bounds + part * FLOAT_LANES)
        ) << part * FLOAT_LANES
    return mask


cdef inline Py_ssize_t nearest_box(const float* bounds) noexcept nogil:
    cdef float least = bounds[0]
    cdef Py_ssize_t member
    for member in range(1, SET):
        least = min(least, bounds[member])
    return lowest_bit(boxes_within(bounds, least))
