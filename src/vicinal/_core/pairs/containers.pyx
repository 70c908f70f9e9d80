"""Flat arrays of ids poured into Python's containers, which costs more than any search."""

import gc

cimport cython
from cpython.list cimport PyList_New, PyList_SET_ITEM
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF
from libc.stdint cimport int64_t

from vicinal._core.base.arrays cimport int64s

cdef extern from "Python.h":
    int PyErr_CheckSignals() except -1
    void PyObject_GC_UnTrack(void* container)

cdef enum:
    BETWEEN_SIGNAL_CHECKS = 1 << 16


@cython.final
@cython.internal
cdef class Maker:
    """Makes ints and pairs for ids below a bound. Where ids repeat, they share ints.

    Make pairs in a `with` block, which keeps the cycle collector from scanning the growing result
    again and again.
    """

    cdef list numbers
    cdef object first
    cdef int64_t first_id
    cdef Py_ssize_t made
    cdef bint collects

    def __init__(self, Py_ssize_t bound, Py_ssize_t uses):
        self.numbers = list(range(bound)) if bound <= uses else []
        self.first_id = -1

    def __enter__(self):
        self.collects = gc.isenabled()
        gc.disable()

    def __exit__(self, *exception):
        if self.collects:
            gc.enable()

    @cython.boundscheck(False)
    @cython.wraparound(False)
    cdef inline object number(self, int64_t id):
        self.made += 1
        if self.made % BETWEEN_SIGNAL_CHECKS == 0:
            PyErr_CheckSignals()
        return self.numbers[id] if id < len(self.numbers) else id

    cdef inline tuple pair(self, int64_t first_id, int64_t second_id):
        if first_id != self.first_id:
            self.first, self.first_id = self.number(first_id), first_id
        cdef tuple pair = (self.first, self.number(second_id))
        # The collector would do the same, on finding that the tuple holds only ints.
        PyObject_GC_UnTrack(<PyObject*>pair)
        return pair


def id_lists(offsets, ids, Py_ssize_t n_ids):
    """A list of ids for each row of a flat result."""
    cdef const int64_t* ends = int64s(offsets, 1)
    cdef const int64_t* flat = int64s(ids, ends[len(offsets) - 1])
    cdef Maker maker = Maker(n_ids, len(ids))
    cdef Py_ssize_t i, at
    cdef list row
    # Making lists sets off the cycle collector, which has nothing to scan while they are empty.
    cdef list rows = [[] for _ in range(<Py_ssize_t>len(offsets) - 1)]
    PyErr_CheckSignals()  # A collection that is due runs here.
    for i in range(len(rows)):
        row = PyList_New(ends[i + 1] - ends[i])
        for at in range(ends[i], ends[i + 1]):
            number = maker.number(flat[at])
            Py_INCREF(number)
            PyList_SET_ITEM(row, at - ends[i], number)
        (<list>rows[i]).extend(row)
    return rows


def pair_set(pairs, Py_ssize_t n_ids):
    """The rows of an (n, 2) array, as tuples."""
    cdef const int64_t* flat = int64s(pairs, 2 * len(pairs))
    cdef Py_ssize_t i, count = len(pairs)
    cdef Maker maker = Maker(n_ids, count)
    cdef set found = set()
    with maker:
        for i in range(count):
            found.add(maker.pair(flat[2 * i], flat[2 * i + 1]))
    return found


def entry_dict(offsets, ids, Py_ssize_t n_ids, values):
    """Map (row, id) to the next of `values`, for each entry of a flat result."""
    cdef const int64_t* ends = int64s(offsets, 1)
    cdef const int64_t* flat = int64s(ids, ends[len(offsets) - 1])
    cdef Maker maker = Maker(n_ids, len(ids))
    cdef dict entries = {}
    cdef Py_ssize_t row, at
    values = iter(values)
    with maker:
        for row in range(<Py_ssize_t>len(offsets) - 1):
            for at in range(ends[row], ends[row + 1]):
                entries[maker.pair(row, flat[at])] = next(values)
    return entries
