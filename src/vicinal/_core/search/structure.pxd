from vicinal._core.base.arrays cimport Points
from vicinal._core.base.scratch cimport Scratch
from vicinal._core.search.batch cimport Batch


cdef class Structure:
    cdef Points points
    cdef object arrays
    cdef readonly Py_ssize_t batch_size
    cdef void reserve(self, Scratch* scratch, Py_ssize_t queries) noexcept nogil
    cdef void locate(self, Batch* batch, Py_ssize_t k) noexcept nogil
    cdef void search(self, Batch* batch) noexcept nogil
