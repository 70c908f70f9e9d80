"""The last few points that were added, which are scanned until there are enough for a structure."""

cimport cython

from vicinal._core.base.arrays cimport FLOAT32, Points, element, value, view_points, view_stored
from vicinal._core.search.batch cimport Batch, scan
from vicinal._core.search.collector cimport refresh_limit
from vicinal._core.search.spans cimport make_span, span
from vicinal._core.search.structure cimport Structure

cdef enum:
    BATCH_SIZE = 32
    # Limits are lowered after this many points, and after twice as many each time from then on.
    FIRST_RUN = 64


@cython.final
cdef class Tail(Structure):
    """The first `count` points of a store by axes. Longer tails share the store with it."""

    def __init__(self, points, ids):
        """Start empty. `ids` already holds the ids that the points will have."""
        self.arrays = points, ids
        view_stored(&self.points, points, ids)
        self.capacity, self.points.count = self.points.count, 0
        self.batch_size, self.is_longest = BATCH_SIZE, True

    def contents(self):
        """The points and their ids."""
        return self.arrays[0][: self.count], self.arrays[1][: self.count]

    def extended(self, rows):
        """A tail that also has these checked rows, or None if this one cannot take them."""
        cdef Points new
        view_points(&new, rows, None)
        return self.with_points(&new)

    cdef Tail with_points(self, const Points* new):
        cdef Py_ssize_t row, axis
        cdef void* place
        if not (
            self.is_longest and self.count + new.count <= self.capacity
            and new.dims == self.points.dims
            and (new.format == FLOAT32 or self.points.format != FLOAT32)
        ):
            return None
        # A copy of the index must not write over these rows.
        self.is_longest = False
        for row in range(new.count):
            for axis in range(new.dims):
                place = element(&self.points, self.count + row, axis)
                if self.points.format == FLOAT32:
                    (<float*>place)[0] = <float>value(new, row, axis)
                else:
                    (<double*>place)[0] = value(new, row, axis)
        cdef Tail longer = Tail.__new__(Tail)
        longer.arrays, longer.points, longer.capacity = self.arrays, self.points, self.capacity
        longer.count = longer.points.count = self.count + new.count
        longer.batch_size, longer.is_longest = BATCH_SIZE, True
        return longer

    cdef void search(self, Batch* batch) noexcept nogil:
        cdef Py_ssize_t slot, start, length
        cdef span run
        for slot in range(batch.count):
            start = 0
            while start < self.count:
                length = min(max(start, <Py_ssize_t>FIRST_RUN), self.count - start)
                run = make_span(start, length, slot)
                scan(batch, &self.points, &run, 1)
                start += length
                if start < self.count:
                    refresh_limit(batch.collectors + slot)
