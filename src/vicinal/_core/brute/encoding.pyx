"""Coding the stored points into the panels that a screen reads; tile.pxd has their layout."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from vicinal._core.base.arrays cimport Points, doubles, int32s, view_stored
from vicinal._core.base.job cimport Job
from vicinal._core.base.lanes cimport BYTE_OFFSET
from vicinal._core.base.scratch cimport Scratch, take, take_doubles
from vicinal._core.brute.quantising cimport Code, Frame, choose_step, make_frame, place, quantise
from vicinal._core.brute.tile cimport PANEL, code_words, margin

PANEL_POINTS = PANEL

cdef enum:
    # Points that pass through each stage together, so that their long waits overlap.
    GROUP = 8


cdef struct Workspace:
    double* placed
    int32_t* packed


def panel_words(Py_ssize_t dims, bint in_bytes):
    return (code_words(dims, in_bytes) + 2) * PANEL


cdef class Encode(Job):
    """Fill in the panels, and each panel's largest error. `finish` then completes the offsets."""

    cdef tuple owners
    cdef Points points
    cdef Frame frame
    cdef int32_t* panels
    cdef double* errors
    cdef const int32_t* rows
    cdef Py_ssize_t words, count

    def __init__(self, points, rows, centre, scales, bint in_bytes, panels, errors):
        """`rows` lists the points to code; None means all."""
        self.owners = points, rows, centre, scales, panels, errors
        view_stored(&self.points, points, None)
        self.count = len(points if rows is None else rows)
        self.rows = int32s(rows, self.count)
        self.frame = make_frame(self.points.dims, centre, scales, in_bytes)
        self.words = code_words(self.points.dims, in_bytes)
        self.panels = int32s(panels, len(errors) * (self.words + 2) * PANEL)
        self.errors = doubles(errors, len(errors))
        self.total = len(errors)
        self.grain = max(512 // self.points.dims, 1)

    cdef inline Workspace lay_out(self, Scratch* scratch) noexcept nogil:
        cdef Py_ssize_t values = GROUP * self.frame.width
        return Workspace(take_doubles(scratch, values), <int32_t*>take(scratch, values, 2))

    cdef void reserve(self, Scratch* scratch) noexcept nogil:
        self.lay_out(scratch)

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop, Scratch scratch) noexcept nogil:
        cdef Py_ssize_t number, group
        for number in range(start, stop):
            self.errors[number] = 0
            for group in range(PANEL // GROUP):
                self.code_group(number, group * GROUP, scratch)

    cdef inline void code_group(
        self, Py_ssize_t number, Py_ssize_t first, Scratch scratch
    ) noexcept nogil:
        cdef Frame frame = self.frame
        cdef Workspace space = self.lay_out(&scratch)
        cdef double* placed = space.placed
        cdef int32_t* packed = space.packed
        cdef int32_t* panel = self.panels + number * (self.words + 2) * PANEL + first
        cdef float* steps = <float*>(panel + self.words * PANEL)
        cdef Py_ssize_t i, row, word, packed_step = frame.width // 2
        cdef double error = self.errors[number]
        cdef Code code
        for i in range(GROUP):
            row = min(number * PANEL + first + i, self.count - 1)
            if self.rows != NULL:
                row = self.rows[row]
            if self.points.is_float32:
                place(&frame, <float*>self.points.data + row * frame.dims, placed + i * frame.width)
            else:
                place(
                    &frame, <double*>self.points.data + row * frame.dims, placed + i * frame.width
                )
            steps[i] = choose_step(&frame, placed + i * frame.width)
        for i in range(GROUP):
            code = quantise(&frame, placed + i * frame.width, steps[i], packed + i * packed_step)
            error = max(error, code.error)
            steps[PANEL + i] = -code.square * (1 - margin()) if code.step else INFINITY
        self.errors[number] = error
        cdef int32_t shift = <int32_t>(0x01010101U * BYTE_OFFSET) if frame.in_bytes else 0
        for word in range(self.words):
            for i in range(GROUP):
                panel[word * PANEL + i] = packed[i * packed_step + word] ^ shift

    def finish(self):
        """Return e, the largest error."""
        cdef Py_ssize_t number, i
        cdef double error = 0
        cdef float* steps
        for number in range(self.total):
            error = max(error, self.errors[number] * (1 + margin()))
        for number in range(self.total):
            steps = <float*>(self.panels + (number * (self.words + 2) + self.words) * PANEL)
            for i in range(PANEL):
                steps[PANEL + i] += (error * steps[i]) * (error * steps[i])
        return error
