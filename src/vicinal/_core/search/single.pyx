"""One query at a time for compiled callers, with no GIL, no plan and no state between calls.

vicinal/api/__init__.pxd describes the three functions, and must agree with them and their errors.
"""

cimport cython
from libc.float cimport DBL_MIN
from libc.math cimport INFINITY, fabs, fmod, isfinite
from libc.stdint cimport int64_t, uint8_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from vicinal._core.base.arrays cimport FLOAT64, Points, doubles
from vicinal._core.base.job cimport Job, Watch, watch_for
from vicinal._core.base.lanes cimport SLACK
from vicinal._core.base.rounding cimport (
    clear_range_error,
    fenv_t,
    fesetenv,
    has_range_error,
    suspend_rounding,
)
from vicinal._core.base.scratch cimport CACHE_LINE, Scratch, take, take_doubles
from vicinal._core.metric.compiled cimport NEGATED_PRODUCT, CompiledMetric, Metric, distance_of
from vicinal._core.metric.limits cimport largest_sum
from vicinal._core.metric.transforms cimport Transform
from vicinal._core.search.answers cimport Answers, rank_neighbours, write_row
from vicinal._core.search.batch cimport Batch, lay_out_batch
from vicinal._core.search.collector cimport (
    COUNT,
    LIST,
    NEAREST,
    Collector,
    Goal,
    Rules,
    capacity_for,
    drop_excluded,
    settle,
    start_collecting,
    view_filter,
)
from vicinal._core.search.search cimport MOST_STRUCTURES
from vicinal._core.search.structure cimport Structure

cdef enum:
    BAD_QUERY = -1
    BAD_ARGUMENT = -2
    NO_MEMORY = -3


cdef struct Route:
    const Metric* metric  # NULL if the route is never needed
    void* structures[MOST_STRUCTURES]
    Py_ssize_t structure_count


cdef struct Call:
    Goal goal
    Py_ssize_t k
    double radius
    Rules rules
    Batch batch
    double* candidates


@cython.final
cdef class Searcher(Job):
    """It is a job only so that the structures have somewhere to report their work."""

    cdef list owners
    cdef Route plain, rescaled
    cdef Transform transform
    cdef Rules rules
    cdef const double* bounds
    cdef Py_ssize_t n_features, size, structure_bytes
    cdef int64_t missing_id
    cdef double smallest  # the distance of the smallest sum that keeps all its digits

    def __init__(
        self, tuple structures, CompiledMetric compiled, Py_ssize_t size, int64_t missing_id,
        removals, Transform transform, bounds,
    ):
        """No value of a query may exceed its column's bound in size."""
        self.owners, self.transform = [removals, bounds], transform
        self.size, self.missing_id = size, missing_id
        self.n_features, self.bounds = len(bounds), doubles(bounds, len(bounds))
        self.rules.filter = view_filter(None, 0, removals)
        self.rules.filters, self.rules.shrink = removals is not None, 1
        self.smallest = distance_of(&compiled.metric, DBL_MIN)
        self.set_route(&self.plain, structures, compiled)

    def mend_with(self, tuple structures, CompiledMetric rescaled):
        """Give the route for sums that leave the range, as in index/query/float_range.py."""
        self.set_route(&self.rescaled, structures, rescaled)

    def addresses(self):
        """Of this object, and of `nearest`, `within` and `count`."""
        return <size_t><void*>self, <size_t>&nearest, <size_t>&within, <size_t>&count

    cdef set_route(self, Route* route, tuple structures, CompiledMetric compiled):
        cdef Scratch scratch
        self.owners += structures, compiled
        route.metric, route.structure_count = &compiled.metric, len(structures)
        if len(structures) > MOST_STRUCTURES:
            raise ValueError(f"a search takes at most {MOST_STRUCTURES} structures")
        for i, structure in enumerate(structures):
            route.structures[i], scratch = <void*>structure, Scratch(NULL, 0, 0)
            (<Structure?>structure).reserve(&scratch, 1)
            self.structure_bytes = max(self.structure_bytes, scratch.used)

    cdef void look(self, Watch* watch) noexcept nogil:
        watch.effort = 0

    cdef inline void lay_out(self, Scratch* scratch, Call* call) noexcept nogil:
        cdef Py_ssize_t room = capacity_for(call.k) + SLACK
        call.candidates = take_doubles(scratch, 2 * room)
        call.rules.spare = take_doubles(scratch, 2 * room)
        call.rules.masks = <uint8_t*>take(scratch, room, 1)
        lay_out_batch(&call.batch, scratch, self.plain.metric, 1)

    cdef Py_ssize_t answer(
        self, const double* query, Goal goal, Py_ssize_t k, double radius, double* distances,
        int64_t* ids,
    ) noexcept nogil:
        cdef Call call
        cdef fenv_t saved
        cdef Scratch scratch = Scratch(NULL, 0, 0)
        cdef Py_ssize_t found = BAD_QUERY
        if k < 1 or not radius >= (-INFINITY if self.plain.metric.norm == NEGATED_PRODUCT else 0):
            return BAD_ARGUMENT
        call.goal, call.k, call.radius = goal, max(min(k, self.size), 1), radius
        call.rules = self.rules
        self.lay_out(&scratch, &call)
        cdef Py_ssize_t size = scratch.used + self.structure_bytes
        cdef char* memory = <char*>malloc(size + CACHE_LINE)
        if memory == NULL:
            return NO_MEMORY
        scratch = Scratch(memory + (-<size_t>memory & (CACHE_LINE - 1)), 0, size)
        self.lay_out(&scratch, &call)
        cdef bint rounding_changed = suspend_rounding(&saved)
        if self.load_query(&call.batch, query):
            found = self.search_and_write(&call, k, distances, ids)
        if rounding_changed:
            fesetenv(&saved)
        free(memory)
        return found

    cdef inline bint load_query(self, Batch* batch, const double* query) noexcept nogil:
        cdef const double* periods = self.plain.metric.periods
        cdef double* own = batch.queries
        cdef Points source = Points(<void*>query, FLOAT64, 1, self.n_features, 0, 1, NULL)
        cdef Py_ssize_t axis
        for axis in range(self.n_features):
            if not fabs(query[axis]) <= self.bounds[axis]:
                return False
        memset(own, 0, batch.width * sizeof(double))
        if self.transform is None:
            memcpy(own, query, self.n_features * sizeof(double))
        else:
            self.transform.apply(&source, 0, 1, own)
        for axis in range(batch.metric.dims):
            if not isfinite(own[axis]):
                return False
            if periods != NULL and periods[axis] < INFINITY and not 0 <= own[axis] < periods[axis]:
                own[axis] = wrapped(own[axis], periods[axis])
        return True

    cdef inline Py_ssize_t search_and_write(
        self, Call* call, Py_ssize_t room, double* distances, int64_t* ids
    ) noexcept nogil:
        cdef Collector* collector = call.batch.collectors
        cdef Py_ssize_t i, found = self.search(call, &self.plain), written = 0
        cdef bint in_doubt = has_range_error() or 0 < call.radius < self.smallest
        if call.goal != COUNT:
            write(call, room, distances, ids, self.missing_id)
            written = found
        if not in_doubt or self.rescaled.metric == NULL:
            return found
        found = self.search(call, &self.rescaled)
        for i in range(min(written, found)):
            if self.smallest < distances[i] < INFINITY:
                collector.sums[i], collector.ids[i] = distances[i], ids[i]
        if call.goal != COUNT:
            write(call, room, distances, ids, self.missing_id)
        return found

    cdef Py_ssize_t search(self, Call* call, const Route* route) noexcept nogil:
        cdef Batch* batch = &call.batch
        cdef Collector* collector = batch.collectors
        cdef Py_ssize_t i
        cdef double limit = call.radius
        if limit < INFINITY:
            limit = largest_sum(route.metric, limit)
        clear_range_error()
        batch.metric, batch.count, batch.is_sorted = route.metric, 1, False
        batch.watch, call.rules.goal = watch_for(self), call.goal
        collector.rules, collector.own_id = &call.rules, -1
        collector.sums = call.candidates
        collector.ids = call.candidates + capacity_for(call.k) + SLACK
        start_collecting(collector, call.k, limit)
        for i in range(route.structure_count):
            if i:
                settle(collector)
            (<Structure>route.structures[i]).search(batch)
        if call.goal == COUNT:
            drop_excluded(collector)
            return collector.counted + collector.count
        rank_neighbours(batch)
        return collector.count


cdef inline double wrapped(double x, double period) noexcept nogil:
    """As in index/transforms.py, a value just below 0 must not wrap to the side itself."""
    x = fmod(x, period)
    x += period if x < 0 else 0
    return x if x < period else 0


cdef inline void write(
    const Call* call, Py_ssize_t room, double* distances, int64_t* ids, int64_t missing_id
) noexcept nogil:
    cdef Answers answers
    cdef const Collector* collector = call.batch.collectors
    answers.distances, answers.ids, answers.missing_id = distances, ids, missing_id
    write_row(
        &answers, call.batch.metric, collector, 0, room if call.goal == NEAREST else collector.count
    )


cdef Py_ssize_t nearest(
    void* searcher, const double* query, Py_ssize_t k, double radius, double* distances,
    int64_t* ids,
) noexcept nogil:
    return (<Searcher>searcher).answer(query, NEAREST, k, radius, distances, ids)


cdef Py_ssize_t within(
    void* searcher, const double* query, Py_ssize_t room, double radius, double* distances,
    int64_t* ids,
) noexcept nogil:
    cdef Py_ssize_t found = 0
    if room:
        found = (<Searcher>searcher).answer(query, LIST, room, radius, distances, ids)
    return count(searcher, query, radius) if found == room >= 0 else found


cdef Py_ssize_t count(void* searcher, const double* query, double radius) noexcept nogil:
    return (<Searcher>searcher).answer(query, COUNT, 1, radius, NULL, NULL)
