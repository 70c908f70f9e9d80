"""The screen's last test, for one pair: byte codes of the whole of y (projection.pxd).

Where the images drop directions, many pairs pass every stage. This test sees every axis, and reads
a quarter or an eighth of what the exact sum would. A row's code is its bytes, each plus 128, with a
`RowCode` at the end of their last cache line.
"""

from libc.stdint cimport int8_t, int32_t, uint8_t
from libc.string cimport memset

from vicinal._core.base.lanes cimport round_up
from vicinal._core.base.scratch cimport CACHE_LINE
from vicinal._core.screen.quantising cimport Code, choose_step, length_of_error, margin, quantise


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


cdef inline void multiply_codes(
    const uint8_t** queries, const uint8_t** points, Py_ssize_t size, int32_t* dots
) noexcept nogil:
    """The dot products of four pairs, which overlap where one alone would wait for its own sum."""
    cdef int32_t first = 0, second = 0, third = 0, fourth = 0
    cdef Py_ssize_t i
    for i in range(size & -CACHE_LINE):
        first += points[0][i] * <int8_t>queries[0][i]
        second += points[1][i] * <int8_t>queries[1][i]
        third += points[2][i] * <int8_t>queries[2][i]
        fourth += points[3][i] * <int8_t>queries[3][i]
    dots[0], dots[1], dots[2], dots[3] = first, second, third, fourth


cdef inline double coded_square(const RowCode* q, const RowCode* x, double dot) noexcept nogil:
    """At most |q' - x'|**2. The margin on the squares covers their rounding to float32."""
    return <double>q.square + x.square - 2.0 * q.step * x.step * (dot - 128 * q.sum)
