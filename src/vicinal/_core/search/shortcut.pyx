"""The short path for small calls, whose time would otherwise go on checks and plans in Python."""

import numpy

cimport cython
from libc.float cimport DBL_MIN
from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from vicinal._core.base.arrays cimport Points, int64s
from vicinal._core.base.job cimport has_default_rounding
from vicinal._core.brute.tail cimport Tail
from vicinal._core.metric.compiled cimport CompiledMetric
from vicinal._core.search.collector cimport Filter, view_filter
from vicinal._core.search.search cimport Search
from vicinal._core.search.shortcut_arguments cimport (
    MOST_LISTED_DIMS,
    are_plain_options,
    are_ready,
    read_listed,
    read_number,
    view_bytes,
    view_rows,
)

cdef enum:
    MOST_NEIGHBOURS = 128
    MOST_HITS = 1 << 16
    MOST_ADDED = 256

cdef object empty = numpy.empty, ndarray = numpy.ndarray
cdef tuple FLOATS = (numpy.dtype("f8"), numpy.dtype("f4"))
cdef object INT64 = numpy.dtype("i8")


cdef class Meter:
    """The work of the calls since their route was last reviewed."""

    cdef public double cost, allowance  # in nanoseconds
    cdef public Py_ssize_t queries
    # A call with more queries than this needs a plan, since it may repay threads.
    cdef public Py_ssize_t most_queries


@cython.final
cdef class Shortcut:
    """Answers a small, plain query on the present route, while the meter's allowance lasts.

    For any other call, bad ones included, it returns None, and the general path takes over.
    """

    cdef tuple structures
    cdef CompiledMetric compiled
    cdef Meter meter
    cdef object removals, word
    cdef Filter filter
    cdef Py_ssize_t size
    cdef int64_t missing_id

    def __init__(
        self, tuple structures, CompiledMetric compiled not None, Py_ssize_t size,
        int64_t missing_id, removals, Meter meter not None, word,
    ):
        """`word` is the dtype of packed codes, and otherwise None."""
        self.word = word
        self.structures, self.compiled, self.meter = structures, compiled, meter
        self.size, self.missing_id = size, missing_id
        self.removals, self.filter = removals, view_filter(None, 0, removals)

    def after_adding(self, X):
        """The new tail, shortcut and ids, or None unless the tail takes X as it is."""
        cdef Points new
        last = self.structures[len(self.structures) - 1]
        if not (
            type(last) is Tail and type(X) is ndarray and X.dtype in FLOATS
            and view_rows(&new, X) == 2 and 0 < new.count <= MOST_ADDED
            and new.dims == self.compiled.metric.dims
            and are_ready(&new, &self.compiled.metric) and has_default_rounding()
        ):
            return None
        cdef Tail tail = (<Tail>last).with_points(&new)
        if tail is None:
            return None
        cdef Shortcut after = Shortcut.__new__(Shortcut)
        after.structures = self.structures[:-1] + (tail,)
        after.compiled, after.meter = self.compiled, self.meter
        after.removals, after.filter = self.removals, self.filter
        after.size, after.missing_id = self.size + new.count, self.missing_id + new.count
        # This takes a third of the time of `numpy.arange`.
        ids = empty(new.count, INT64)
        cdef int64_t* next_id = int64s(ids, new.count)
        for row in range(new.count):
            next_id[row] = self.missing_id + row
        return tail, after, ids

    cdef Search start(self, Q, radius, double* room, int* ndim):
        """A job on the queries, which may be copied to `room`. `ndim` is set to that of Q."""
        cdef Points queries
        cdef double distance
        ndim[0] = 0
        if self.word is not None:
            if type(Q) is ndarray and Q.dtype == self.word:
                ndim[0] = view_bytes(&queries, Q)
        elif type(Q) is list or type(Q) is tuple:
            ndim[0] = read_listed(&queries, Q, room)
        elif type(Q) is ndarray:
            dtype = Q.dtype
            if dtype in FLOATS:
                ndim[0] = view_rows(&queries, Q)
            elif Q.ndim == 1 and dtype.kind in "iu" and len(Q) <= MOST_LISTED_DIMS:
                ndim[0] = read_listed(&queries, Q.tolist(), room)
        if not (
            ndim[0] and queries.dims == self.compiled.metric.dims
            and 0 < queries.count <= self.meter.most_queries
            and self.meter.cost < self.meter.allowance
            and read_number(radius, &distance) and distance >= 0
            and (self.word is not None or are_ready(&queries, &self.compiled.metric))
            and (distance == INFINITY or has_default_rounding())
        ):
            return None
        cdef Search job = Search.__new__(Search)
        job.start(self.structures, self.compiled, queries)
        job.rules.filter, job.rules.filters = self.filter, self.removals is not None
        job.allowance = self.meter.allowance
        job.limit = INFINITY if distance == INFINITY else self.compiled.limit(distance)
        return None if job.limit < DBL_MIN and distance else job

    cdef bint run(self, Search job) except -1:
        """Return whether the job's answer stands."""
        job.cost = 0
        job.work(INFINITY)
        self.meter.cost += job.cost
        self.meter.queries += job.total
        return not (job.over_budget or job.range_error)

    def query(self, Q, k, max_distance, mask, eps, workers, progress):
        cdef double room[MOST_LISTED_DIMS]
        cdef int ndim
        if not (
            type(k) is int and 0 < k <= MOST_NEIGHBOURS
            and are_plain_options(mask, eps, workers, progress)
        ):
            return None
        cdef Search job = self.start(Q, max_distance, room, &ndim)
        if job is None:
            return None
        shape = (job.total, k) if ndim == 2 else k
        distances, ids = empty(shape), empty(shape, INT64)
        job.fill_rows(min(<Py_ssize_t>k, self.size), k, distances, ids, self.missing_id)
        return (distances, ids) if self.run(job) else None

    def count(self, Q, r, mask, eps, workers, progress):
        cdef double room[MOST_LISTED_DIMS]
        cdef int ndim
        if not are_plain_options(mask, eps, workers, progress):
            return None
        cdef Search job = self.start(Q, r, room, &ndim)
        if job is None:
            return None
        counts = empty(job.total if ndim == 2 else (), INT64)
        job.fill_counts(int64s(counts, job.total))
        return counts if self.run(job) else None

    def hits(self, Q, r, bint in_id_order, mask, eps, workers, progress):
        """The arguments of `Hits`."""
        cdef double room[MOST_LISTED_DIMS]
        cdef int ndim
        cdef Py_ssize_t row, longest = 0
        if not are_plain_options(mask, eps, workers, progress):
            return None
        cdef Search job = self.start(Q, r, room, &ndim)
        if job is None:
            return None
        offsets = empty(job.total + 1, INT64)
        cdef int64_t* ends = int64s(offsets, job.total + 1)
        ends[0] = 0
        job.fill_counts(ends + 1)
        if not self.run(job):
            return None
        for row in range(job.total):
            longest = max(longest, ends[row + 1])
            ends[row + 1] += ends[row]
        if ends[job.total] > MOST_HITS:
            return None
        ids, distances = empty(ends[job.total], INT64), empty(ends[job.total])
        if longest:
            job.fill_list(offsets, longest, distances, ids, in_id_order)
            if not self.run(job):
                return None
        return offsets, ids, distances, self.missing_id
