"""The image of a point: the coordinates in which the screen bounds distances from below.

A row x is centred, weighted, scaled to about unit length and clamped, giving y. Its image is y with
the widest axes swapped to the front, or else y's coordinates along some principal directions.
Those come from a matrix of shorts, times a gain at which the matrix lengthens no vector. So the
matrix need not be orthogonal, and since clamping lengthens nothing either, exact images satisfy

    |image(q) - image(x)| <= unit * distance(q, x).

In memory the columns are padded with zeros, and followed by |y|**2 and the image's error.
"""

from libc.float cimport DBL_EPSILON
from libc.math cimport sqrt
from libc.stdint cimport int32_t, uint8_t

from vicinal._core.base.arrays cimport FLOAT32, Points, doubles, element, int32s, item_bytes
from vicinal._core.base.lanes cimport (
    LANES,
    MOST_LANES,
    add_product,
    add_short_dots,
    coordinate,
    first_lanes,
    inlined,
    lanes,
    load,
    load_words,
    maximum,
    minimum,
    prefetch,
    read,
    round_up,
    splat,
    splat_word,
    store,
    store_words,
    total,
    where,
    words,
)
from vicinal._core.base.scratch cimport CACHE_LINE, Scratch, take, take_doubles
from vicinal._core.metric.rows cimport is_compact, read_row
from vicinal._core.screen.quantising cimport length_of_error, quantise, step_for_shorts
from vicinal._core.screen.row_codes cimport code_row, row_code_bytes

cdef enum:
    # The tree order and the boxes use this many columns.
    LEADING = 16
    # The matrix is stored in bands of this many directions. A band has a row for each two axes.
    BAND = 32
    # The product keeps this many rows by two vectors in registers.
    PRODUCT_ROWS = 4 + 4 * (LANES // 8)
    PRODUCT_COLUMNS = 4 * LANES
    # The hardware fetches the rest of a longer row by itself.
    MOST_FETCHED = 4096


cdef struct Projection:
    Py_ssize_t dims
    Py_ssize_t columns
    Py_ssize_t width       # of an image in memory
    const double* centre
    const double* scales   # zero in the padding
    const int32_t* swaps   # NULL, or the axis with which each leading column is swapped in turn
    const int32_t* matrix  # or NULL
    double gain
    double unit
    bint for_products      # whether the screen bounds inner products; see products.pxd


cdef struct Projecting:
    # Working memory, needed only with a matrix.
    double* placed
    int32_t* shorts
    double* steps


cdef inline int view_projection(Projection* projection, object source) except -1:
    """View the `Projection` of index/segments/projections.py."""
    cdef Py_ssize_t dims = source.dims, columns = dims if source.bands is None else source.columns
    projection[0] = Projection(
        dims, columns, round_up(columns, LEADING if source.bands is None else BAND) + MOST_LANES,
        doubles(source.centre, round_up(dims, MOST_LANES)),
        doubles(source.scales, round_up(dims, MOST_LANES)), int32s(source.swaps, LEADING),
        int32s(source.bands, round_up(columns, BAND) * ((dims + 1) // 2)), source.gain, source.unit,
        source.for_products,
    )
    return 0


cdef inline Py_ssize_t bytes_per_row(const Projection* projection) noexcept nogil:
    """Rows have codes (row_codes.pxd) only where their images drop directions."""
    return row_code_bytes(projection.dims) if projection.columns < projection.dims else 0


cdef inline double error_of(const Projection* projection, const double* image) noexcept nogil:
    """At least the distance to the exact image."""
    return image[projection.width - 1]


cdef inline double dropped_square(const Projection* projection, const double* image) noexcept nogil:
    """Roughly the squared length of the part of y that the image drops."""
    cdef lanes squares = splat(0)
    cdef Py_ssize_t part
    for part in range((projection.width - MOST_LANES) // LANES):
        squares = add_product(squares, load(image + part * LANES), load(image + part * LANES))
    return max(image[projection.width - 2] - total(squares), 0.0)


cdef inline Projecting lay_out_projecting(
    Scratch* scratch, const Projection* projection, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t width = round_up(projection.dims, MOST_LANES) * (projection.matrix != NULL)
    return Projecting(
        take_doubles(scratch, width), <int32_t*>take(scratch, count * width, 2),
        take_doubles(scratch, count),
    )


cdef inline inlined fetch(const void* start, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t line
    for line in range((min(size, <Py_ssize_t>MOST_FETCHED) - 1) // CACHE_LINE + 1):
        prefetch(<const char*>start + line * CACHE_LINE)
    prefetch(<const char*>start + size - 1)


cdef inline inlined fetch_row(const Points* points, Py_ssize_t row) noexcept nogil:
    fetch(element(points, row, 0), points.dims * item_bytes(points))


cdef inline lanes clamp(lanes values, lanes largest) noexcept nogil:
    return minimum(maximum(values, -largest), largest)


cdef inline double place_values(
    const Projection* projection, const coordinate* row, double* y
) noexcept nogil:
    # With coordinates this small, no float32 in the screen overflows.
    cdef lanes values, squares = splat(0), largest = splat(2.0 ** 30)
    cdef Py_ssize_t axis = 0, dims = projection.dims
    cdef const double* centre = projection.centre
    cdef const double* scales = projection.scales
    while axis < round_up(dims, MOST_LANES):
        values = clamp((read(row + axis) - load(centre + axis)) * load(scales + axis), largest)
        if axis + LANES > dims:
            values = where(first_lanes(dims - axis), values, splat(0))
        store(y + axis, values)
        squares = squares + values * values
        axis += LANES
    return total(squares)


cdef inline double place(
    const Projection* projection, const Points* points, Py_ssize_t row, double* y
) noexcept nogil:
    """Write y for one row, and return its squared length. The screen reads rows only here."""
    if is_compact(points):
        read_row(points, row, y)
        return place_values(projection, y, y)
    if points.format == FLOAT32:
        return place_values(projection, <const float*>element(points, row, 0), y)
    return place_values(projection, <const double*>element(points, row, 0), y)


cdef inline inlined multiply(
    const Projection* projection, const Projecting* space, Py_ssize_t first, Py_ssize_t rows,
    Py_ssize_t column, double* images,
) noexcept nogil:
    """Exact, since a row and a direction are each shorter than 2**15.5."""
    cdef words sums[PRODUCT_ROWS][2]
    cdef int32_t products[PRODUCT_ROWS][PRODUCT_COLUMNS]
    cdef Py_ssize_t i, j, word, word_count = (projection.dims + 1) // 2
    cdef Py_ssize_t stride = round_up(projection.dims, MOST_LANES) // 2
    cdef const int32_t* shorts = space.shorts + first * stride
    cdef const int32_t* band = (
        projection.matrix + column // BAND * BAND * word_count + column % BAND
    )
    cdef double step
    cdef double* image
    for i in range(rows):
        sums[i][0] = sums[i][1] = splat_word(0)
    for word in range(word_count):
        for i in range(rows):
            for j in range(2):
                sums[i][j] = add_short_dots(
                    sums[i][j], load_words(band + word * BAND + j * 2 * LANES),
                    splat_word(shorts[i * stride + word]),
                )
    for i in range(rows):
        for j in range(2):
            store_words(products[i] + j * 2 * LANES, sums[i][j])
    for i in range(rows):
        step, image = space.steps[first + i], images + (first + i) * projection.width + column
        for j in range(PRODUCT_COLUMNS):
            image[j] = products[i][j] * step


cdef inline void rotate(
    const Projection* projection, const Projecting* space, Py_ssize_t count, Py_ssize_t columns,
    double* images,
) noexcept nogil:
    cdef Py_ssize_t i, part, whole = count - count % PRODUCT_ROWS
    for part in range(round_up(columns, BAND) // PRODUCT_COLUMNS):
        for i in range(whole // PRODUCT_ROWS):
            multiply(
                projection, space, i * PRODUCT_ROWS, PRODUCT_ROWS, part * PRODUCT_COLUMNS, images
            )
        for i in range(whole, count):
            multiply(projection, space, i, 1, part * PRODUCT_COLUMNS, images)


cdef inline void project(
    const Projection* projection, const Projecting* space, const Points* points,
    const int32_t* rows, Py_ssize_t first, Py_ssize_t count, Py_ssize_t columns, double* images,
    uint8_t* row_codes,
) noexcept nogil:
    """Write at least so many columns of `count` images, and their row codes unless that is NULL.

    The rows are those listed from `rows[first]` on, or if that is NULL, those from `first` on.
    """
    cdef Py_ssize_t i, j, width = round_up(projection.dims, MOST_LANES)
    cdef double* image
    cdef double* y
    cdef double square, error, step
    for i in range(count):
        if rows != NULL and i + 2 < count:
            fetch_row(points, rows[first + i + 2])
        image = images + i * projection.width
        for j in range(1, 1 + 2 * MOST_LANES // LANES):
            store(image + projection.width - j * LANES, splat(0))
        y = image if projection.matrix == NULL else space.placed
        square = place(projection, points, first + i if rows == NULL else rows[first + i], y)
        # Centring and scaling round once each. The floor is far more than underflow can lose.
        error = 2 * DBL_EPSILON * sqrt(square) + 2.0 ** -60
        if projection.matrix != NULL:
            step = step_for_shorts(square)
            error += step * length_of_error(
                quantise(y, NULL, 0, width, False, step, space.shorts + i * width // 2).error
            )
            space.steps[i] = step * projection.gain
        elif projection.swaps != NULL:
            for j in range(LEADING):
                y[j], y[projection.swaps[j]] = y[projection.swaps[j]], y[j]
        if row_codes != NULL and bytes_per_row(projection):
            code_row(y, projection.dims, row_codes + i * bytes_per_row(projection))
        image[projection.width - 2], image[projection.width - 1] = square, error
    if projection.matrix != NULL:
        rotate(projection, space, count, min(columns, projection.columns), images)
