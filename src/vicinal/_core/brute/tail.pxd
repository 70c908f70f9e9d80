cimport cython

from vicinal._core.base.arrays cimport Points
from vicinal._core.search.structure cimport Structure


@cython.final
cdef class Tail(Structure):
    cdef Py_ssize_t capacity
    cdef readonly Py_ssize_t count
    cdef bint is_longest
    cdef Tail with_points(self, const Points* new)
