from vicinal._core.base.arrays cimport Points
from vicinal._core.base.job cimport Job


cdef class Transform(Job):
    cdef tuple owners
    cdef Points source
    cdef double* target
    cdef Py_ssize_t target_dims(self) noexcept
    cdef void apply(
        self, const Points* source, Py_ssize_t start, Py_ssize_t stop, double* target
    ) noexcept nogil
