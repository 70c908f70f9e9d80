from libc.stdint cimport int64_t, uint8_t, uint64_t

from vicinal._core.base.arrays cimport Points
from vicinal._core.base.job cimport Job
from vicinal._core.base.scratch cimport Scratch
from vicinal._core.metric.compiled cimport CompiledMetric
from vicinal._core.search.answers cimport Answers, Repeat
from vicinal._core.search.batch cimport Batch
from vicinal._core.search.collector cimport Rules

cdef enum:
    MOST_STRUCTURES = 64


cdef struct Workspace:
    Batch batch
    Rules rules
    Py_ssize_t* rows     # of each query's results
    uint64_t* entries    # of the order, for those of the step's queries that are searched
    Repeat* repeats      # the others
    Py_ssize_t repeat_count
    uint8_t* is_new
    double* candidates   # which the collectors share out


cdef class Consumer:
    cdef void consume(self, const Batch* batch, const Py_ssize_t* rows) noexcept nogil


cdef class Search(Job):
    cdef tuple owners
    cdef void* structures[MOST_STRUCTURES]
    cdef Py_ssize_t structure_count
    cdef CompiledMetric compiled
    cdef Points queries
    cdef Rules rules
    cdef Answers answers
    cdef Consumer consumer
    cdef readonly Py_ssize_t batch_size
    cdef Py_ssize_t room, k
    cdef double limit
    cdef const double* limits
    cdef bint rows_are_ids, is_sorted
    cdef const uint64_t* order
    cdef double allowance, allowance_per_query
    cdef uint8_t* finished_steps
    cdef readonly Py_ssize_t cost
    cdef readonly bint over_budget

    cdef int start(self, tuple structures, CompiledMetric compiled, Points queries) except -1
    cdef int fill_rows(
        self, Py_ssize_t k, Py_ssize_t columns, distances, ids, int64_t missing_id
    ) except -1
    cdef void fill_counts(self, int64_t* counts) noexcept
    cdef int fill_list(
        self, offsets, Py_ssize_t longest, distances, ids, bint in_id_order
    ) except -1
    cdef void size_batches(self, Py_ssize_t k) noexcept
    cdef void lay_out(self, Scratch* scratch, Workspace* space) noexcept nogil
    cdef void charge(self, double cost) noexcept nogil
    cdef Py_ssize_t pick(self, Workspace* space, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    cdef void load_batch(self, Workspace* space, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
