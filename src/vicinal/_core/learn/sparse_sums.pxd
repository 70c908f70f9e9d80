"""Sums over the stored values of sparse rows."""

from libc.math cimport fabs
from libc.stdint cimport int64_t


cdef struct Compressed:
    # Line i, a row or a column, owns places offsets[i] to offsets[i + 1] of the other two.
    const int64_t* offsets
    const int64_t* indices
    const double* values


cdef struct Columns:
    Compressed sparse
    # A column that many rows fill is also row slots[column] of `dense`; the others have slot -1.
    const int64_t* slots
    const double* dense
    Py_ssize_t length


cdef inline double shared_term(double q, double x, bint manhattan) noexcept nogil:
    """The product, or for Manhattan what turns |q| + |x| into |q - x|. It is 0 if x is."""
    return fabs(q - x) - fabs(q) - fabs(x) if manhattan else q * x


cdef inline void add_shared_terms(
    const Compressed* rows, Py_ssize_t row, const Columns* columns, bint manhattan, double* sums
) noexcept nogil:
    """Add a term to the sum of each training row for each column that it shares with `row`."""
    cdef Compressed sparse = columns.sparse
    cdef Py_ssize_t place, column, i, length = columns.length
    cdef const double* dense
    cdef double q
    for place in range(rows.offsets[row], rows.offsets[row + 1]):
        q, column = rows.values[place], rows.indices[place]
        if columns.slots[column] < 0:
            for i in range(sparse.offsets[column], sparse.offsets[column + 1]):
                sums[sparse.indices[i]] += shared_term(q, sparse.values[i], manhattan)
        else:
            dense = columns.dense + columns.slots[column] * length
            for i in range(length):
                sums[i] += shared_term(q, dense[i], manhattan)


cdef inline double merged_sum(
    const Compressed* queries, Py_ssize_t query, const Compressed* points, Py_ssize_t id,
    const double* weights, double scale, bint manhattan,
) noexcept nogil:
    """Sum the absolute or squared differences of two rows, in column order."""
    cdef Py_ssize_t i = queries.offsets[query], i_stop = queries.offsets[query + 1]
    cdef Py_ssize_t j = points.offsets[id], j_stop = points.offsets[id + 1]
    cdef Py_ssize_t column
    cdef double difference, sum = 0
    while i < i_stop or j < j_stop:
        if j == j_stop or (i < i_stop and queries.indices[i] < points.indices[j]):
            column, difference = queries.indices[i], queries.values[i]
            i += 1
        elif i == i_stop or points.indices[j] < queries.indices[i]:
            column, difference = points.indices[j], points.values[j]
            j += 1
        else:
            column, difference = points.indices[j], queries.values[i] - points.values[j]
            i += 1
            j += 1
        if weights != NULL:
            difference *= weights[column]
        difference *= scale
        sum += fabs(difference) if manhattan else difference * difference
    return sum
