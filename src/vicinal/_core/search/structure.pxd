"""The types that pass between a search, the structures and the kernels.

They refer to each other, so they are declared together. What they do is in collector.pxd,
metric/sums.pxd and metric/compiled.pxd.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t

from vicinal._core.base.arrays cimport Points
from vicinal._core.base.job cimport Watch, should_stop

# A span is a run of stored points to scan for one query of a batch, or a branch to open for it:
#   bits 63-32  the first point, or for a branch the complement of its number (so it is negative)
#   bits 31-16  how many points
#   bits 15-0   the query's slot in the batch
ctypedef int64_t span

cdef enum:
    LONGEST_SPAN = 0xffff
    # Points scanned at a time.
    STRIP = 16

cdef enum Goal:
    NEAREST  # the k best, under a limit that falls as they are found
    LIST     # all within a fixed limit, whose number is known
    COUNT    # the number within a fixed limit

cdef struct Rules:
    # What all the collectors of a batch have in common.
    Goal goal
    const uint8_t* allowed      # by id; NULL allows all
    const uint8_t* removed      # by id - first_removed
    Py_ssize_t first_removed
    Py_ssize_t removed_count
    bint filters                # whether either of those excludes any id
    bint skips                  # whether the scan leaves out each query's own id
    double shrink               # below 1 in approximate searches: reach / limit
    double* spare               # twice the room of the largest collector
    uint8_t* masks

cdef struct Collector:
    # The candidates of one query, unordered. None above (limit, limit_id) can be in the answer.
    double* sums
    double* ids
    Py_ssize_t count
    Py_ssize_t capacity
    double limit
    double limit_id
    double reach                # boxes beyond this stay closed
    Py_ssize_t k
    Py_ssize_t due              # the count at which it pays to lower the limit
    Py_ssize_t checked          # how many candidates have passed the filters
    Py_ssize_t tally
    double own_id               # of a query that is a stored point; otherwise -1
    Rules* rules

cdef struct Batch:
    const Metric* metric
    Py_ssize_t count
    Py_ssize_t width            # doubles from one query to the next; the padding is zero
    double* queries
    Collector* collectors
    int32_t* homes              # for each query, the position of stored points near it
    bint located                # whether `homes` is filled in
    char* scratch
    Watch watch

cdef enum Norm:
    EUCLIDEAN
    MANHATTAN
    CHEBYSHEV
    DIFFERING
    WHOLE_POWER
    REAL_POWER

cdef enum Root:
    DIVIDED
    SQUARE_ROOT
    POWER_ROOT
    ARC

cdef struct Branches:
    # See boxes.pxd.
    const double* boxes
    const span* children
    Py_ssize_t root

cdef struct Frontier:
    span* branches
    Py_ssize_t branch_count
    span* leaves
    Py_ssize_t leaf_count

cdef struct Block:
    # Some queries, padded as in a batch, against a run of points. Their sums fill whole strips.
    const double* queries
    Py_ssize_t query_count
    Py_ssize_t start
    Py_ssize_t count
    double limit                # any sum above this may stand for another above it
    bint exact                  # whether the others must be exact, rather than bounds from below

ctypedef void (*Measurer)(void*, const Metric*, const Points*, const Block*, double*) noexcept nogil
ctypedef void (*Scan)(void*, Batch*, const Points*, const span*, Py_ssize_t) noexcept nogil
ctypedef void (*Sample)(void*, Batch*, const Points*, Py_ssize_t) noexcept nogil
ctypedef double (*Pair)(
    void*, const Metric*, const double*, const Points*, Py_ssize_t, double
) noexcept nogil
ctypedef void (*Bound)(void*, const Metric*, const double*, const double*, double*) noexcept nogil
ctypedef void (*Expand)(
    void*, Batch*, const Branches*, const span*, Py_ssize_t, Frontier*
) noexcept nogil

cdef struct Metric:
    Norm norm
    double p
    double slack                # of the bounds on a real power; see powers.pxd
    Py_ssize_t dims
    const double* weights       # NULL, or one an axis with padding
    const double* periods       # likewise; inf on an axis that does not wrap
    Root root
    double divisor
    # Specialised for this metric in kernels.pyx. The first argument is always NULL.
    Scan scan
    Measurer block
    Sample sample
    Pair pair
    Bound bound_below
    Bound bound_above
    Expand expand


cdef class Structure:
    cdef Points points
    cdef object arrays
    cdef readonly Py_ssize_t batch_size
    cdef Py_ssize_t scratch_bytes(self, Py_ssize_t queries) noexcept nogil
    cdef void locate(self, Batch* batch, Py_ssize_t k) noexcept nogil
    cdef void search(self, Batch* batch) noexcept nogil


cdef inline span make_span(Py_ssize_t start, Py_ssize_t count, Py_ssize_t slot) noexcept nogil:
    return start * 0x100000000LL + (count << 16) + slot


cdef inline Py_ssize_t span_start(span item) noexcept nogil:
    return item >> 32


cdef inline Py_ssize_t span_count(span item) noexcept nogil:
    return (item >> 16) & 0xffff


cdef inline Py_ssize_t span_slot(span item) noexcept nogil:
    return item & 0xffff


cdef inline bint is_stopped(Batch* batch, Py_ssize_t points) noexcept nogil:
    """Report that about this many more points are to be measured."""
    return should_stop(&batch.watch, points * batch.metric.dims)


cdef inline void scan(
    Batch* batch, const Points* points, const span* spans, Py_ssize_t count
) noexcept nogil:
    batch.metric.scan(NULL, batch, points, spans, count)
