"""The front of every query: load a batch, let each structure offer candidates, write answers."""

import numpy

cimport cython
from libc.float cimport DBL_MIN
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy

from vicinal._core.search.answers cimport Answers, write_answers
from vicinal._core.base.arrays cimport Points, address, element, value, view_points
from vicinal._core.search.collector cimport capacity_for, settle, start_collecting
from vicinal._core.base.job cimport Job, Watch, carve
from vicinal._core.base.lanes cimport (
    LANES,
    MOST_LANES,
    SLACK,
    load_some,
    prefetch,
    round_up,
    splat,
    store,
)
from vicinal._core.metric.compiled cimport CompiledMetric
from vicinal._core.search.shortcut_arguments cimport (
    MOST_LISTED_DIMS,
    are_plain_options,
    are_ready,
    read_listed,
    read_number,
    view_rows,
)
from vicinal._core.search.structure cimport (
    COUNT,
    LIST,
    NEAREST,
    Batch,
    Collector,
    Rules,
    Structure,
)

cdef enum:
    MOST_STRUCTURES = 64
    # Candidates that a batch may hold: with large k, batches shrink to stay in cache.
    BATCH_CANDIDATES = 1 << 17
    # Sorting puts queries in this many bins at most, so that the bins' ends stay in cache.
    MOST_BINS = 1 << 12
    # A count that keeps its hits has the room of a search for this many.
    KEPT_NEIGHBOURS = 96
    MOST_SHORTCUT_NEIGHBOURS = 128
    MOST_SHORTCUT_HITS = 1 << 16

cdef object empty = numpy.empty, ndarray = numpy.ndarray
cdef tuple FLOATS = (numpy.dtype("f8"), numpy.dtype("f4"))
cdef object INT64 = numpy.dtype("i8")


cdef class Search(Job):
    """One pass over the queries. Call `nearest`, `count` or `list` to say what it writes."""

    cdef tuple owners
    cdef void* structures[MOST_STRUCTURES]
    cdef Py_ssize_t structure_count
    cdef CompiledMetric measure
    cdef Points queries
    cdef Rules rules
    cdef readonly Py_ssize_t batch_size
    cdef Py_ssize_t room, k, kept_count
    cdef double limit
    cdef const double* limits
    cdef bint rows_are_ids
    cdef int32_t* homes
    cdef uint64_t* order  # row << 32 | home
    cdef Answers answers

    def __init__(self, tuple structures, CompiledMetric measure, queries, limit):
        cdef Points points
        self.owners = structures, queries, limit
        view_points(&points, queries, None)
        self.start(structures, measure, points)
        if isinstance(limit, float):
            self.limit = limit
        else:
            self.limits = <double*>address(limit)

    cdef int start(self, tuple structures, CompiledMetric measure, Points queries) except -1:
        if not 0 < len(structures) <= MOST_STRUCTURES:
            raise ValueError(f"a search takes 1 to {MOST_STRUCTURES} structures")
        for structure in structures:
            self.structures[self.structure_count] = <void*><Structure?>structure
            self.structure_count += 1
        self.measure = measure
        self.queries = queries
        self.total = queries.count
        self.rules.shrink = 1

    @property
    def is_sorted(self):
        return self.order != NULL

    def skip_own(self, ids, bint rows_are_ids):
        """The queries are stored points with these ids. Answers may be placed by id."""
        self.owners += (ids,)
        self.queries.ids = <double*>address(ids)
        self.rows_are_ids = rows_are_ids

    def filter(self, allowed, removed, Py_ssize_t first_removed):
        self.owners += allowed, removed
        self.rules.allowed = <uint8_t*>address(allowed)
        self.rules.removed = <uint8_t*>address(removed)
        self.rules.first_removed = first_removed
        self.rules.removed_count = 0 if removed is None else len(removed)
        self.rules.filters = True

    def approximate(self, double shrink):
        self.rules.shrink = shrink

    def nearest(self, Py_ssize_t k, distances, ids, int64_t missing_id):
        self.owners += distances, ids
        self.fill_rows(k, ids.shape[ids.ndim - 1], distances, ids, missing_id)

    cdef int fill_rows(
        self, Py_ssize_t k, Py_ssize_t columns, distances, ids, int64_t missing_id
    ) except -1:
        self.rules.goal = NEAREST
        self.answers.distances = <double*>address(distances)
        self.answers.ids = <int64_t*>address(ids)
        self.answers.columns = columns
        self.answers.missing_id = missing_id
        self.plan(k)

    def count(self, counts):
        self.owners += (counts,)
        self.fill_counts(<int64_t*>address(counts))

    cdef void fill_counts(self, int64_t* counts) noexcept:
        self.rules.goal = COUNT
        self.answers.counts = counts
        self.plan(1 if self.answers.kept_at == NULL else KEPT_NEIGHBOURS)

    def keep_while_counting(self, kept_at, distances, ids, bint in_id_order):
        """Spare short rows a second search, at some cost to a count. `list` copies them."""
        self.owners += kept_at, distances, ids
        self.answers.kept_at = <int64_t*>address(kept_at)
        self.answers.kept_count, self.answers.kept_capacity = &self.kept_count, len(ids)
        self.answers.distances = <double*>address(distances)
        self.answers.ids = <int64_t*>address(ids)
        self.answers.in_id_order = in_id_order
        # Under a filter every hit reaches its collector.
        self.rules.filters = True

    def list(self, offsets, Py_ssize_t longest, distances, ids, bint in_id_order):
        self.owners += offsets, distances, ids
        if self.answers.kept_at != NULL:
            self.copy_kept(offsets, distances, ids)
        self.fill_list(offsets, longest, distances, ids, in_id_order)

    cdef int copy_kept(self, offsets, distances, ids) except -1:
        """Copy the kept rows to the result, and leave only the others to search."""
        cdef const int64_t* ends = <int64_t*>address(offsets)
        cdef double* all_distances = <double*>address(distances)
        cdef int64_t* all_ids = <int64_t*>address(ids)
        cdef Py_ssize_t query, row, at, size, left = 0
        order = empty(self.total, INT64)
        self.owners += (order,)
        self.order = <uint64_t*>address(order)
        with nogil:
            for query in range(self.total):
                row = <Py_ssize_t>self.queries.ids[query] if self.rows_are_ids else query
                at, size = self.answers.kept_at[row], 8 * (ends[row + 1] - ends[row])
                if at < 0:
                    self.order[left] = <uint64_t>query << 32
                    left += 1
                else:
                    memcpy(all_distances + ends[row], self.answers.distances + at, size)
                    memcpy(all_ids + ends[row], self.answers.ids + at, size)
        self.total = left

    cdef int fill_list(
        self, offsets, Py_ssize_t longest, distances, ids, bint in_id_order
    ) except -1:
        self.answers.in_id_order = in_id_order
        self.rules.goal = LIST
        self.answers.offsets = <int64_t*>address(offsets)
        self.answers.distances = <double*>address(distances)
        self.answers.ids = <int64_t*>address(ids)
        self.plan(longest)

    cdef void plan(self, Py_ssize_t k) noexcept:
        cdef Py_ssize_t i, largest = room_for(k), extra = 0
        self.cursor = 0
        self.k = k
        # A count takes off the query's own point at the end, so that it may add whole boxes.
        self.rules.skips = self.queries.ids != NULL and (
            self.rules.goal != COUNT or self.rules.filters
        )
        self.batch_size = max(1, min((<Structure>self.structures[0]).batch_size, self.total))
        # Several batches a step spare looks at the clock, where there are plenty to share out.
        self.grain = self.batch_size * (4 if self.total > 256 * self.batch_size else 1)
        self.room = max(largest, min(self.batch_size * largest, <Py_ssize_t>BATCH_CANDIDATES))
        for i in range(self.structure_count):
            extra = max(extra, (<Structure>self.structures[i]).scratch_bytes(self.batch_size))
        self.scratch_bytes = extra + 16 * self.room + 17 * largest + 16 * 64 + self.batch_size * (
            sizeof(Collector) + 12 + 8 * round_up(self.queries.dims, MOST_LANES)
        )

    def locate(self, homes):
        """Make the next pass find the queries' homes in the first structure, for `sort`."""
        self.owners += (homes,)
        self.homes = <int32_t*>address(homes)

    def sort(self, order):
        """Take the queries in order of home from now on, so that neighbours share the cache."""
        self.owners += (order,)
        self.order = <uint64_t*>address(order)
        cdef Py_ssize_t i, shift = 0, size = (<Structure>self.structures[0]).points.count
        cdef uint32_t held, before = 0
        while size >> shift >= MOST_BINS:
            shift += 1
        cdef uint32_t* ends = <uint32_t*>calloc(MOST_BINS, 4)
        if ends == NULL:
            raise MemoryError()
        with nogil:
            for i in range(self.total):
                ends[self.homes[i] >> shift] += 1
            for i in range(MOST_BINS):
                held = ends[i]
                ends[i] = before
                before += held
            for i in range(self.total):
                self.order[ends[self.homes[i] >> shift]] = <uint64_t>i << 32 | self.homes[i]
                ends[self.homes[i] >> shift] += 1
        free(ends)
        self.homes = NULL
        self.cursor = 0

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
        cdef Batch batch
        cdef Rules rules = self.rules
        cdef Py_ssize_t i, slot
        batch.metric = &self.measure.metric
        batch.width = round_up(self.queries.dims, MOST_LANES)
        batch.queries = <double*>carve(&scratch, self.batch_size * batch.width * 8)
        batch.collectors = <Collector*>carve(&scratch, self.batch_size * sizeof(Collector))
        batch.homes = <int32_t*>carve(&scratch, self.batch_size * 4)
        cdef Py_ssize_t* rows = <Py_ssize_t*>carve(&scratch, self.batch_size * 8)
        cdef double* candidates = <double*>carve(&scratch, 16 * self.room)
        rules.spare = <double*>carve(&scratch, 16 * room_for(self.k))
        rules.masks = <uint8_t*>carve(&scratch, room_for(self.k))
        batch.scratch = scratch
        batch.watch = Watch(<void*>self, 0, 0, False)

        if self.homes != NULL:
            while start < stop:
                batch.count = min(stop - start, self.batch_size)
                batch.homes = self.homes + start
                for slot in range(batch.count):
                    rows[slot] = start + slot
                load_queries(&batch, self.queries, rows)
                (<Structure>self.structures[0]).locate(&batch, self.k + rules.skips)
                start += batch.count
            return

        while start < stop:
            self.load_batch(&batch, &rules, candidates, rows, start, stop)
            start += batch.count
            for i in range(self.structure_count):
                batch.located = i == 0 and self.order != NULL
                if i:
                    for slot in range(batch.count):
                        settle(batch.collectors + slot)
                (<Structure>self.structures[i]).search(&batch)
            if batch.watch.stopped:
                return
            write_answers(self.answers, &batch, rows)

    cdef inline void load_batch(
        self, Batch* batch, Rules* rules, double* candidates, Py_ssize_t* rows, Py_ssize_t start,
        Py_ssize_t stop,
    ) noexcept nogil:
        """Take as many queries as there is room for, and note the row of each one's results."""
        cdef Py_ssize_t slot, row, count = min(stop - start, self.batch_size), ahead
        cdef Py_ssize_t k = self.k, room = room_for(k), left = self.room
        cdef Py_ssize_t end, place, columns = self.answers.columns
        cdef Collector* collector
        cdef const uint64_t* order = self.order
        cdef Points queries = self.queries
        for slot in range(count):
            rows[slot] = start + slot
        if order != NULL:
            ahead = min(start + count, self.total - count)
            for slot in range(count):
                prefetch(element(&queries, order[ahead + slot] >> 32, 0))
                batch.homes[slot] = <int32_t>order[start + slot]
                rows[slot] = order[start + slot] >> 32
        batch.count = count
        load_queries(batch, queries, rows)

        for slot in range(count):
            collector = batch.collectors + slot
            row = rows[slot]
            collector.own_id = -1
            if queries.ids != NULL:
                collector.own_id = queries.ids[row]
                if self.rows_are_ids:
                    row = rows[slot] = <Py_ssize_t>collector.own_id
            if rules.goal == LIST:
                k = max(self.answers.offsets[row + 1] - self.answers.offsets[row], 1)
                room = room_for(k)
                place = self.answers.offsets[row]
                prefetch(self.answers.ids + place)
                prefetch(self.answers.distances + place)
            elif rules.goal == NEAREST:
                # Both ends of the row, which is all of it for small k.
                for end in range(2):
                    place = row * columns + end * (columns - 1)
                    prefetch(self.answers.distances + place)
                    prefetch(self.answers.ids + place)
            if room > left:
                batch.count = slot
                break
            collector.rules = rules
            collector.capacity = capacity_for(k)
            collector.sums = candidates
            collector.ids = candidates + room
            candidates += 2 * room
            left -= room
            start_collecting(collector, k, self.limit if self.limits == NULL else self.limits[row])


@cython.final
cdef class Shortcut:
    """Answers a small, plain query on one structure without a return to Python.

    For any other call, bad ones included, it returns None, and the general path takes over.
    """

    cdef tuple structures
    cdef CompiledMetric measure
    cdef Py_ssize_t size, most_at_once, queries_left
    cdef int64_t missing_id

    def __init__(
        self, Structure structure, CompiledMetric measure, int64_t missing_id, Py_ssize_t most_at_once,
        Py_ssize_t most_in_all,
    ):
        """It takes so many queries in a call, and so many in its life."""
        self.structures = (structure,)
        self.measure = measure
        self.size = structure.points.count
        self.missing_id = missing_id
        self.most_at_once, self.queries_left = most_at_once, most_in_all

    cdef Search start(self, Q, radius, double* room, int* ndim):
        """A job on the queries, which may be copied to `room`. `ndim` is set to that of Q."""
        cdef Points queries
        cdef double distance
        ndim[0] = 0
        if type(Q) is list or type(Q) is tuple:
            ndim[0] = read_listed(&queries, Q, room)
        elif type(Q) is ndarray:
            dtype = Q.dtype
            if dtype in FLOATS:
                ndim[0] = view_rows(&queries, Q)
            elif Q.ndim == 1 and dtype.kind in "iu" and len(Q) <= MOST_LISTED_DIMS:
                ndim[0] = read_listed(&queries, Q.tolist(), room)
        if not (
            ndim[0] and queries.dims == self.measure.metric.dims
            and 0 < queries.count <= min(self.most_at_once, self.queries_left)
            and read_number(radius, &distance) and distance >= 0
            and are_ready(&queries, &self.measure.metric)
        ):
            return None
        self.queries_left -= queries.count
        cdef Search job = Search.__new__(Search)
        job.start(self.structures, self.measure, queries)
        job.limit = INFINITY if distance == INFINITY else self.measure.limit(distance)
        return None if job.limit < DBL_MIN and distance else job

    def query(self, Q, k, max_distance, mask, eps, workers, progress):
        cdef double room[MOST_LISTED_DIMS]
        cdef int ndim
        if not (
            type(k) is int and 0 < k <= MOST_SHORTCUT_NEIGHBOURS
            and are_plain_options(mask, eps, workers, progress)
        ):
            return None
        cdef Search job = self.start(Q, max_distance, room, &ndim)
        if job is None:
            return None
        shape = (job.total, k) if ndim == 2 else k
        distances, ids = empty(shape), empty(shape, INT64)
        job.fill_rows(min(<Py_ssize_t>k, self.size), k, distances, ids, self.missing_id)
        job.work(INFINITY)
        return None if job.range_error else (distances, ids)

    def count(self, Q, r, mask, eps, workers, progress):
        cdef double room[MOST_LISTED_DIMS]
        cdef int ndim
        if not are_plain_options(mask, eps, workers, progress):
            return None
        cdef Search job = self.start(Q, r, room, &ndim)
        if job is None:
            return None
        counts = empty(job.total if ndim == 2 else (), INT64)
        job.fill_counts(<int64_t*>address(counts))
        job.work(INFINITY)
        return None if job.range_error else counts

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
        cdef int64_t* ends = <int64_t*>address(offsets)
        ends[0] = 0
        job.fill_counts(ends + 1)
        job.work(INFINITY)
        for row in range(job.total):
            longest = max(longest, ends[row + 1])
            ends[row + 1] += ends[row]
        if ends[job.total] > MOST_SHORTCUT_HITS:
            return None
        ids, distances = empty(ends[job.total], INT64), empty(ends[job.total])
        if longest:
            job.fill_list(offsets, longest, distances, ids, in_id_order)
            job.work(INFINITY)
        return None if job.range_error else (offsets, ids, distances, self.missing_id)


cdef inline void load_queries(Batch* batch, Points queries, const Py_ssize_t* rows) noexcept nogil:
    cdef Py_ssize_t slot, part, axis, width = batch.width
    cdef double* query = batch.queries
    for slot in range(batch.count):
        if queries.axis_step == 1 and not queries.single and width == MOST_LANES:
            for part in range(MOST_LANES // LANES):
                axis = part * LANES
                store(query + axis, load_some(
                    <double*>element(&queries, rows[slot], 0) + axis, queries.dims - axis
                ))
        else:
            for part in range(MOST_LANES // LANES):
                store(query + width - MOST_LANES + part * LANES, splat(0))
            for axis in range(queries.dims):
                query[axis] = value(&queries, rows[slot], axis)
        query += width


cdef inline Py_ssize_t room_for(Py_ssize_t k) noexcept nogil:
    # An odd number of cache lines spreads the collectors over the cache's sets.
    return (capacity_for(k) + SLACK + 7) & -8 | 8
