"""The front of every query: load a batch, let each structure offer candidates, write answers."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from libc.string cimport memchr

from vicinal._core.base.arrays cimport doubles, element, int64s, uint8s, value, view_any
from vicinal._core.base.job cimport Watch, fetch_and_add, watch_for
from vicinal._core.base.lanes cimport SLACK, prefetch
from vicinal._core.base.scratch cimport take, take_doubles
from vicinal._core.search.answers cimport (
    Answers,
    Repeat,
    copy_answers,
    rank_neighbours,
    write_answers,
)
from vicinal._core.search.batch cimport lay_out_batch, load_queries
from vicinal._core.search.collector cimport (
    COUNT,
    LIST,
    NEAREST,
    Collector,
    capacity_for,
    settle,
    start_collecting,
    view_filter,
)
from vicinal._core.search.structure cimport Structure

cdef enum:
    # Candidates that a batch may hold: with large k, batches shrink to stay in cache.
    BATCH_CANDIDATES = 1 << 17
    # A count that keeps its hits has the room of a search for this many.
    KEPT_NEIGHBOURS = 96


cdef class Consumer:
    """Reduces each query's neighbours while they are in the cache, so that none is stored."""

    cdef void consume(self, const Batch* batch, const Py_ssize_t* rows) noexcept nogil:
        """Read a finished batch with `neighbours_of`. Any number of threads may be here at once."""


cdef class Search(Job):
    """One pass over the queries.

    First say which queries and points take part. Then call `nearest`, `count` or `list` to say what
    the pass writes, and last `set_budget` if it has one.
    """

    def __init__(self, tuple structures, CompiledMetric compiled, queries, limit):
        """`limit` is the greatest sum wanted: one float, or one for each row of results."""
        cdef Points points
        self.owners = structures, queries, limit
        view_any(&points, queries, None)
        self.start(structures, compiled, points)
        if isinstance(limit, float):
            self.limit = limit
        else:
            self.limits = doubles(limit, points.count)

    cdef int start(self, tuple structures, CompiledMetric compiled, Points queries) except -1:
        if not 0 < len(structures) <= MOST_STRUCTURES:
            raise ValueError(f"a search takes 1 to {MOST_STRUCTURES} structures")
        for structure in structures:
            if not (<Structure?>structure).points.dims == queries.dims == compiled.metric.dims:
                raise TypeError("the points, the queries and the metric differ in width")
            self.structures[self.structure_count] = <void*>structure
            self.structure_count += 1
        self.compiled = compiled
        self.queries = queries
        self.total = queries.count
        self.rules.shrink = 1
        self.allowance = INFINITY

    def skip_own(self, ids, bint rows_are_ids):
        """The queries are stored points with these ids. Answers may be placed by id."""
        self.owners += (ids,)
        self.queries.ids = doubles(ids, self.queries.count)
        self.rows_are_ids = rows_are_ids

    def filter(self, allowed, Py_ssize_t id_count, removals):
        """Leave out the ids that a mask forbids or that are removed. Either may be None."""
        self.owners += allowed, removals
        self.rules.filter = view_filter(allowed, id_count, removals)
        self.rules.filters = True

    def approximate(self, double shrink):
        self.rules.shrink = shrink

    def follow(self, order, bint is_sorted):
        """Take only these queries, in this order. ordering.pyx describes the entries."""
        self.owners += (order,)
        self.total, self.is_sorted = len(order), is_sorted
        self.order = <uint64_t*>int64s(order, self.total)

    def nearest(self, Py_ssize_t k, distances, ids, int64_t missing_id):
        self.owners += distances, ids
        self.fill_rows(k, ids.shape[ids.ndim - 1], distances, ids, missing_id)

    cdef int fill_rows(
        self, Py_ssize_t k, Py_ssize_t columns, distances, ids, int64_t missing_id
    ) except -1:
        self.rules.goal = NEAREST
        self.answers.distances = doubles(distances, self.queries.count * columns)
        self.answers.ids = int64s(ids, self.queries.count * columns)
        self.answers.columns = columns
        self.answers.missing_id = missing_id
        self.size_batches(k)

    def feed(self, Py_ssize_t k, Consumer consumer not None):
        """Like `nearest`, but the neighbours go to a consumer."""
        self.consumer = consumer
        self.fill_rows(k, 0, None, None, 0)

    def count(self, counts):
        self.owners += (counts,)
        self.fill_counts(int64s(counts, self.queries.count))

    cdef void fill_counts(self, int64_t* counts) noexcept:
        self.rules.goal = COUNT
        self.answers.counts = counts
        self.size_batches(1 if self.answers.kept_at == NULL else KEPT_NEIGHBOURS)

    def keep_while_counting(self, starts, used, distances, ids, bint in_id_order):
        """Make a count also write short rows of hits, which then need no second search.

        `starts` says where each row went, or is -1. `used` is one number: the room taken so far.
        """
        self.owners += starts, used, distances, ids
        self.answers.kept_at = int64s(starts, self.queries.count)
        self.answers.kept_count, self.answers.kept_capacity = <Py_ssize_t*>int64s(used, 1), len(ids)
        self.answers.distances = doubles(distances, len(ids))
        self.answers.ids = int64s(ids, len(ids))
        self.answers.in_id_order = in_id_order
        # Under a filter every hit reaches its collector.
        self.rules.filters = True

    def list(self, offsets, Py_ssize_t longest, distances, ids, bint in_id_order):
        self.owners += offsets, distances, ids
        self.fill_list(offsets, longest, distances, ids, in_id_order)

    cdef int fill_list(
        self, offsets, Py_ssize_t longest, distances, ids, bint in_id_order
    ) except -1:
        self.answers.in_id_order = in_id_order
        self.rules.goal = LIST
        self.answers.offsets = int64s(offsets, self.queries.count + 1)
        self.answers.distances = doubles(distances, self.answers.offsets[self.queries.count])
        self.answers.ids = int64s(ids, self.answers.offsets[self.queries.count])
        self.size_batches(longest)

    cdef void size_batches(self, Py_ssize_t k) noexcept:
        cdef Py_ssize_t largest = room_for(k)
        self.cursor = 0
        self.k = k
        # A count takes off the query's own point at the end, so that it may add whole boxes.
        self.rules.skips_own = self.queries.ids != NULL and (
            self.rules.goal != COUNT or self.rules.filters
        )
        self.batch_size = max(1, min((<Structure>self.structures[0]).batch_size, self.total))
        # Several batches a step spare looks at the clock, where there are plenty to share out.
        self.grain = self.batch_size * max(1, min(self.total // (64 * self.batch_size), 16))
        self.room = max(largest, min(self.batch_size * largest, <Py_ssize_t>BATCH_CANDIDATES))

    def set_budget(self, double allowance, double per_query, finished_steps):
        """Stop once `cost` passes the allowance plus so much for each query begun.

        `finished_steps` starts as False, and then says which runs of `grain` queries are answered.
        """
        self.owners += (finished_steps,)
        self.allowance, self.allowance_per_query = allowance, per_query
        self.finished_steps = uint8s(finished_steps, (self.total + self.grain - 1) // self.grain)

    @property
    def begun(self):
        return min(self.cursor, self.total)

    cdef void charge(self, double cost) noexcept nogil:
        cost += fetch_and_add(&self.cost, <Py_ssize_t>cost)
        if cost > self.allowance + self.allowance_per_query * min(self.cursor, self.total):
            self.over_budget = self.cancelled = True

    cdef void look(self, Watch* watch) noexcept nogil:
        self.charge(watch.effort)
        Job.look(self, watch)

    cdef void lay_out(self, Scratch* scratch, Workspace* space) noexcept nogil:
        space.rules = self.rules
        space.rows = <Py_ssize_t*>take(scratch, self.batch_size, sizeof(Py_ssize_t))
        space.entries = <uint64_t*>take(scratch, self.grain, sizeof(uint64_t))
        space.repeats = <Repeat*>take(scratch, self.grain, sizeof(Repeat))
        space.is_new = <uint8_t*>take(scratch, self.grain, 1)
        space.candidates = take_doubles(scratch, 2 * self.room)
        space.rules.spare = take_doubles(scratch, 2 * room_for(self.k))
        space.rules.masks = <uint8_t*>take(scratch, room_for(self.k), 1)
        lay_out_batch(&space.batch, scratch, &self.compiled.metric, self.batch_size)

    cdef void reserve(self, Scratch* scratch) noexcept nogil:
        cdef Workspace space
        cdef Scratch own
        cdef Py_ssize_t i
        self.lay_out(scratch, &space)
        # The structures take turns, so they share what follows.
        for i in range(self.structure_count):
            own = space.batch.scratch
            (<Structure>self.structures[i]).reserve(&own, self.batch_size)
            scratch.used = max(scratch.used, own.used)

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop, Scratch scratch) noexcept nogil:
        cdef Workspace space
        cdef Batch* batch = &space.batch
        cdef Py_ssize_t i, slot, count, done = 0
        self.lay_out(&scratch, &space)
        count = self.pick(&space, start, stop)
        batch.watch = watch_for(self)
        while done < count:
            self.load_batch(&space, done, count)
            batch.is_sorted = self.is_sorted or self.queries.ids != NULL
            for i in range(self.structure_count):
                for slot in range(batch.count if i else 0):
                    settle(batch.collectors + slot)
                (<Structure>self.structures[i]).search(batch)
                if batch.watch.stopped:
                    return
            if self.consumer is None:
                write_answers(self.answers, batch, space.rows)
            else:
                rank_neighbours(batch)
                self.consumer.consume(batch, space.rows)
            done += batch.count
        copy_answers(self.answers, self.rules.goal == COUNT, space.repeats, space.repeat_count)
        if self.finished_steps != NULL:
            self.finished_steps[start // self.grain] = True
        self.charge(batch.watch.effort)

    cdef Py_ssize_t pick(self, Workspace* space, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """List the step's entries, and return how many. Sorting has put equal queries together."""
        cdef Points queries = self.queries
        cdef uint64_t* entries = space.entries
        cdef Repeat* repeats = space.repeats
        cdef uint8_t* is_new = space.is_new
        cdef Py_ssize_t i, axis, row, original = 0, count = 0, total = stop - start
        for i in range(total):
            row = start + i
            entries[i] = <uint64_t>row << 32 if self.order == NULL else self.order[row]
            prefetch(element(&queries, entries[i] >> 32, 0))
            prefetch(element(&queries, entries[i] >> 32, queries.dims - 1))
            is_new[i] = i == 0
        space.repeat_count = 0
        if not self.is_sorted or self.limits != NULL or queries.ids != NULL:
            return total
        if self.rules.goal == LIST or self.answers.kept_at != NULL or self.consumer is not None:
            return total
        for axis in range(queries.dims):
            for i in range(1, total):
                is_new[i] |= value(&queries, entries[i] >> 32, axis) != value(
                    &queries, entries[i - 1] >> 32, axis
                )
            if memchr(is_new, False, total) == NULL:
                return total
        for i in range(total):
            row = entries[i] >> 32
            original += (row - original) & -<Py_ssize_t>is_new[i]
            entries[count], repeats[i - count] = entries[i], Repeat(row, original)
            count += is_new[i]
        space.repeat_count = total - count
        return count

    cdef void load_batch(self, Workspace* space, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Take as many queries as there is room for, and note the row of each one's results."""
        cdef Batch* batch = &space.batch
        cdef Rules* rules = &space.rules
        cdef double* candidates = space.candidates
        cdef Py_ssize_t* rows = space.rows
        cdef Py_ssize_t slot, row, count = min(stop - start, self.batch_size)
        cdef Py_ssize_t k = self.k, room = room_for(k), left = self.room
        cdef Py_ssize_t place, columns = self.answers.columns
        cdef Collector* collector = batch.collectors
        cdef Points queries = self.queries
        cdef Answers answers = self.answers
        cdef const uint64_t* entries = space.entries + start
        cdef const double* limits = self.limits
        cdef double limit = self.limit
        cdef int32_t* nearby = batch.nearby
        cdef bint lists = rules.goal == LIST
        for slot in range(count):
            nearby[slot], rows[slot] = <int32_t>entries[slot], entries[slot] >> 32
        batch.count = count
        load_queries(batch, queries, rows)

        for slot in range(count):
            row = rows[slot]
            collector.own_id = -1
            if queries.ids != NULL:
                collector.own_id = queries.ids[row]
                if self.rows_are_ids:
                    row = rows[slot] = <Py_ssize_t>collector.own_id
            place = row * columns
            if lists:
                place = answers.offsets[row]
                k = max(answers.offsets[row + 1] - place, 1)
                room = room_for(k)
            if lists or columns:
                prefetch(answers.distances + place)
                prefetch(answers.ids + place)
            if columns > 1:
                # With both ends, that is all of the row for small k.
                prefetch(answers.distances + place + columns - 1)
                prefetch(answers.ids + place + columns - 1)
            if columns > 8:
                prefetch(answers.distances + place + 8)
                prefetch(answers.ids + place + 8)
            if room > left:
                batch.count = slot
                break
            collector.rules = rules
            collector.sums = candidates
            collector.ids = candidates + room
            candidates += 2 * room
            left -= room
            start_collecting(collector, k, limit if limits == NULL else limits[row])
            collector += 1


cdef inline Py_ssize_t room_for(Py_ssize_t k) noexcept nogil:
    # An odd number of cache lines spreads the collectors over the cache's sets.
    return (capacity_for(k) + SLACK + 7) & -8 | 8
