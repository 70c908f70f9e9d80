"""Coding the stored points into the blocks that a screen reads; blocks.pxd has their layout."""

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t

from vicinal._core.base.arrays cimport Points, doubles, view_stored_rows
from vicinal._core.base.job cimport Job, Watch, should_stop, watch_for
from vicinal._core.base.lanes cimport BYTE_OFFSET, LANES, lanes, load, maximum, minimum, store
from vicinal._core.base.scratch cimport Scratch, take, take_doubles
from vicinal._core.screen.blocks cimport (
    BLOCK,
    MOST_STAGES,
    SET,
    SET_VALUES,
    Blocks,
    Stage,
    centre_of,
    factors_at,
    is_ordered,
    plan_stages,
    view_blocks,
    widen,
)
from vicinal._core.screen.products cimport product_offset
from vicinal._core.screen.projection cimport (
    BAND,
    LEADING,
    Projecting,
    Projection,
    bytes_per_row,
    error_of,
    lay_out_projecting,
    project,
)
from vicinal._core.screen.quantising cimport Code, choose_step, margin, quantise, slip

BLOCK_POINTS, SET_BOXES, BOXED_COLUMNS, BAND_COLUMNS = BLOCK, SET, LEADING, BAND

cdef enum:
    # A group's centre is the median of three medians of three.
    CENTRE_SAMPLE = 9
    # Points that pass through each loop together, so that their long waits overlap.
    RUN = 8


cdef double LEAST_FACTOR = 1.0 / 32


cdef struct Workspace:
    Projecting projecting
    double* images
    int32_t* packed


def sizes(projection, bint in_bytes):
    """The doubles in an image, the words in a block over all stages, and a row code's bytes."""
    cdef Blocks blocks
    block_words = plan_stages(&blocks, projection, in_bytes)
    return blocks.projection.width, block_words, bytes_per_row(&blocks.projection)


cdef inline lanes median(lanes a, lanes b, lanes c) noexcept nogil:
    return maximum(minimum(a, b), minimum(maximum(a, b), c))


cdef class Encode(Job):
    """Fill in the blocks, a group at a time, and each group's largest error at each stage."""

    cdef tuple owners
    cdef Points points
    cdef Blocks blocks
    cdef double* errors

    def __init__(self, points, blocks, errors):
        """The errors start at 0, and the boxes inverted."""
        self.owners = points, blocks, errors
        view_stored_rows(&self.points, points, None)
        view_blocks(&self.blocks, blocks, &self.points)
        self.total, self.grain = self.blocks.group_count, 1
        self.errors = doubles(errors, self.total * MOST_STAGES)

    cdef inline Workspace lay_out(self, Scratch* scratch) noexcept nogil:
        cdef const Projection* projection = &self.blocks.projection
        return Workspace(
            lay_out_projecting(scratch, projection, BLOCK),
            take_doubles(scratch, BLOCK * projection.width),
            <int32_t*>take(scratch, RUN * projection.width, 2),
        )

    cdef void reserve(self, Scratch* scratch) noexcept nogil:
        self.lay_out(scratch)

    cdef void step(self, Py_ssize_t group, Py_ssize_t stop, Scratch scratch) noexcept nogil:
        cdef const Blocks* blocks = &self.blocks
        cdef Workspace space = self.lay_out(&scratch)
        cdef Watch watch = watch_for(self)
        cdef Py_ssize_t block, count, done, together, run, point = blocks.first_points[group]
        if is_ordered(blocks):
            self.find_centre(group, &space)
        for block in range(blocks.first_blocks[group], blocks.first_blocks[group + 1]):
            count = min(blocks.first_points[group + 1] - point, <Py_ssize_t>BLOCK)
            # A few images stay in the first cache, but a matrix is best fetched once for many.
            together, done = BLOCK if is_ordered(blocks) else RUN, 0
            while done < count:
                together = min(together, count - done)
                project(
                    &blocks.projection, &space.projecting, &self.points, blocks.rows, point + done,
                    together, blocks.projection.columns, space.images,
                    blocks.row_codes + (point + done) * bytes_per_row(&blocks.projection),
                )
                for run in range((together + RUN - 1) // RUN):
                    self.code_run(
                        group, block, done + run * RUN, min(together - run * RUN, <Py_ssize_t>RUN),
                        space.images + run * RUN * blocks.projection.width, space.packed,
                    )
                if is_ordered(blocks):
                    self.widen_boxes(group, block, space.images, together)
                done += together
            self.leave_empty(block, count)
            point += count
            if should_stop(&watch, count * self.points.dims):
                return

    cdef inline void find_centre(self, Py_ssize_t group, Workspace* space) noexcept nogil:
        """Any centre is safe. Medians keep a few outliers from making every code coarse."""
        cdef const Blocks* blocks = &self.blocks
        cdef int32_t rows[CENTRE_SAMPLE]
        cdef lanes medians[3]
        cdef const double* three
        cdef double* centre = centre_of(blocks, group)
        cdef Py_ssize_t i, part, width = blocks.projection.width, first = blocks.first_points[group]
        cdef Py_ssize_t count = blocks.first_points[group + 1] - first
        for i in range(CENTRE_SAMPLE):
            rows[i] = blocks.rows[first + (2 * i + 1) * count // (2 * CENTRE_SAMPLE)]
        project(
            &blocks.projection, &space.projecting, &self.points, rows, 0, CENTRE_SAMPLE,
            blocks.projection.columns, space.images, NULL,
        )
        for part in range(width // LANES):
            for i in range(3):
                three = space.images + i * width + part * LANES
                medians[i] = median(load(three), load(three + 3 * width), load(three + 6 * width))
            store(centre + part * LANES, median(medians[0], medians[1], medians[2]))
        self.find_factors(centre, space.images)

    cdef inline void find_factors(self, double* centre, const double* sample) noexcept nogil:
        """Later columns vary less, so they get finer steps. Any factors are safe."""
        cdef const Blocks* blocks = &self.blocks
        cdef double* factors = centre + factors_at(blocks)
        cdef double largest = 0
        cdef Py_ssize_t i, number
        for number in range(blocks.stage_count):
            factors[number] = 0
            for i in range(CENTRE_SAMPLE):
                factors[number] += choose_step(
                    sample + i * blocks.projection.width, centre, blocks.stages[number].start,
                    blocks.stages[number].stop, blocks.in_bytes,
                )
            largest = max(largest, factors[number])
        for number in range(blocks.stage_count):
            factors[number] = min(2 * factors[number] / largest + LEAST_FACTOR, 1.0)

    cdef inline void code_run(
        self, Py_ssize_t group, Py_ssize_t block, Py_ssize_t lane, Py_ssize_t count,
        const double* images, int32_t* packed,
    ) noexcept nogil:
        cdef const Projection* projection = &self.blocks.projection
        cdef const double* centre = centre_of(&self.blocks, group)
        cdef const double* factors = centre + factors_at(&self.blocks)
        cdef const double* image
        cdef bint in_bytes = self.blocks.in_bytes
        cdef int32_t shift = <int32_t>(0x01010101U * BYTE_OFFSET) if in_bytes else 0
        cdef Py_ssize_t i, word, number, stride = projection.width // 2
        cdef float* steps = self.blocks.steps + block * BLOCK + lane
        cdef double squares[RUN]
        cdef double errors[RUN]
        cdef double step, needed, error, largest, square
        cdef Stage stage
        cdef Code code
        cdef int32_t* codes
        cdef float* offsets
        for i in range(count):
            image = images + i * projection.width
            # A step far below the image's own error would make E large for the whole group.
            step = 2 * error_of(projection, image)
            for number in range(self.blocks.stage_count):
                stage = self.blocks.stages[number]
                needed = choose_step(image, centre, stage.start, stage.stop, in_bytes)
                step = max(step, needed / factors[number])
            steps[i] = step
            squares[i] = errors[i] = 0
        for number in range(self.blocks.stage_count):
            stage = self.blocks.stages[number]
            codes = stage.codes + block * stage.block_words + lane
            offsets = <float*>codes + stage.words * BLOCK
            largest = self.errors[group * MOST_STAGES + number]
            for i in range(count):
                image, step = images + i * projection.width, steps[i] * factors[number]
                code = quantise(
                    image, centre, stage.start, stage.stop, in_bytes, step, packed + i * stride,
                )
                squares[i] += code.square * step * step
                errors[i] += code.error * step * step
                error = sqrt(errors[i]) + slip() * steps[i] + error_of(projection, image)
                error *= 1 + margin()
                largest = max(largest, error / steps[i])
                offsets[i] = error * error - squares[i] * (1 - margin())
            self.errors[group * MOST_STAGES + number] = largest
            for i in range(count if projection.for_products else 0):
                # N takes the place of a second stage's error.
                square = images[(i + 1) * projection.width - 2]
                offsets[i], largest = product_offset(square), self.errors[group * MOST_STAGES + 1]
                self.errors[group * MOST_STAGES + 1] = max(largest, sqrt(square) / steps[i])
            for word in range(stage.words):
                for i in range(count):
                    codes[word * BLOCK + i] = packed[i * stride + stage.first_word + word] ^ shift

    cdef inline void widen_boxes(
        self, Py_ssize_t group, Py_ssize_t block, const double* images, Py_ssize_t count
    ) noexcept nogil:
        cdef const Blocks* blocks = &self.blocks
        cdef float* block_box = (
            blocks.block_boxes + group * SET_VALUES + block - blocks.first_blocks[group]
        )
        cdef float* group_box = blocks.group_boxes + group // SET * SET_VALUES + group % SET
        cdef double corners[2][LEADING]
        cdef lanes lower, upper
        cdef double error = 0
        cdef Py_ssize_t i, part, width = blocks.projection.width
        for part in range(LEADING // LANES):
            lower = upper = load(images + part * LANES)
            for i in range(count):
                lower = minimum(lower, load(images + i * width + part * LANES))
                upper = maximum(upper, load(images + i * width + part * LANES))
            store(corners[0] + part * LANES, lower)
            store(corners[1] + part * LANES, upper)
        for i in range(count):
            error = max(error, error_of(&blocks.projection, images + i * width))
        for i in range(2):
            widen(block_box, corners[i], error)
            widen(group_box, corners[i], error)

    cdef inline void leave_empty(self, Py_ssize_t block, Py_ssize_t first) noexcept nogil:
        """Make the lanes from `first` on fail every test."""
        cdef Py_ssize_t number, lane, word
        cdef Stage stage
        cdef int32_t* codes
        for lane in range(first, BLOCK):
            self.blocks.steps[block * BLOCK + lane] = 0
            for number in range(self.blocks.stage_count):
                stage = self.blocks.stages[number]
                codes = stage.codes + block * stage.block_words + lane
                for word in range(stage.block_words // BLOCK):
                    codes[word * BLOCK] = 0
                (<float*>codes)[stage.words * BLOCK] = -INFINITY
