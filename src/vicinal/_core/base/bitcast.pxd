"""Doubles as integers. From 0 to inf both rise together, and a step of 2**52 doubles the value."""

from libc.stdint cimport int64_t
from libc.string cimport memcpy


cdef inline int64_t to_bits(double number) noexcept nogil:
    cdef int64_t pattern = 0
    memcpy(&pattern, &number, 8)
    return pattern


cdef inline double from_bits(int64_t pattern) noexcept nogil:
    cdef double number = 0
    memcpy(&number, &pattern, 8)
    return number
