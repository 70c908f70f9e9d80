"""The screen's last test, for one pair: byte codes of the whole of y (projection.pxd).

Where the images drop directions, many pairs pass every stage. This test sees all the axes, and reads
a quarter or an eighth of what the exact sum would. A row's code is its bytes, each plus 128, with a
`RowCode` at the end of their last cache line.
"""

from libc.stdint cimport int8_t, int32_t, uint8_t
from libc.string cimport memset

from vicinal._core.base.lanes cimport round_up
from vicinal._core.base.scratch cimport CACHE_LINE
from vicinal._core.brute.quantising cimport Code, choose_step, length_of_error, margin, quantise


cdef struct RowCode:
    float step
    float square  # |y'|**2
    float error   # at least |y - y'|
    int32_t sum   # of the bytes, as signed


cdef inline Py_ssize_t row_code_bytes(Py_ssize_t dims) noexcept nogil:
    return round_up(dims + sizeof(RowCode), CACHE_LINE)


cdef inline RowCode* header_of(const uint8_t* codes, Py_ssize_t size) noexcept nogil:
    return <RowCode*>(codes + size) - 1


cdef inline void code_row(const double* y, Py_ssize_t dims, uint8_t* codes) noexcept nogil:
    cdef double step = <float>choose_step(y, NULL, 0, dims, True)
    cdef Code code = quantise(y, NULL, 0, dims, True, step, codes)
    cdef Py_ssize_t i
    for i in range(dims):
        codes[i] ^= 128
    header_of(codes, row_code_bytes(dims))[0] = RowCode(
        step, code.square * step * step * (1 - margin()),
        length_of_error(code.error) * step * (1 + margin()), <int32_t>code.sum,
    )


cdef inline RowCode make_signed(uint8_t* codes, Py_ssize_t dims) noexcept nogil:
    """Turn a query's code into signed bytes and zeros, since x86 multiplies unsigned by signed."""
    cdef RowCode header = header_of(codes, row_code_bytes(dims))[0]
    cdef Py_ssize_t i
    for i in range(dims):
        codes[i] ^= 128
    memset(codes + dims, 0, row_code_bytes(dims) - dims)
    return header


cdef inline bint may_reach(
    const uint8_t* query, const RowCode* q, const uint8_t* point, Py_ssize_t size, double reach
) noexcept nogil:
    """By the triangle inequality, a point within reach has |q' - x'| <= reach + e_q + e_x.

    The margins on the squares and the errors cover their rounding to float32, and all that follows.
    """
    cdef const RowCode* x = header_of(point, size)
    cdef int32_t dot = -128 * q.sum
    cdef Py_ssize_t i
    for i in range(size & -CACHE_LINE):
        dot += point[i] * <int8_t>query[i]
    reach = reach + q.error + x.error
    return <double>q.square + x.square - 2.0 * q.step * x.step * dot <= reach * reach
