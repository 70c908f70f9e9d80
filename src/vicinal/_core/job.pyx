"""Work that any number of threads share, in slices short enough to let Ctrl-C through."""

from libc.stdlib cimport free, malloc
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec


cdef double now() noexcept nogil:
    cdef timespec time
    clock_gettime(CLOCK_MONOTONIC, &time)
    return time.tv_sec + 1e-9 * time.tv_nsec


cdef class Job:
    """`total` items, which `step` handles `grain` at a time with `scratch_bytes` of its own."""

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
        pass

    def work(self, double seconds):
        """Take steps for about this long; return how many items no thread has yet taken."""
        cdef Py_ssize_t start
        cdef double deadline
        cdef char* memory = <char*>malloc(self.scratch_bytes + 64)
        if memory == NULL:
            raise MemoryError(f"cannot allocate {self.scratch_bytes:,} bytes of working memory")
        with nogil:
            deadline = now() + seconds
            while True:
                start = fetch_and_add(&self.cursor, self.grain)
                if start >= self.total:
                    break
                self.step(
                    start, min(start + self.grain, self.total), memory + (-<size_t>memory & 63)
                )
                if start + self.grain >= self.total or now() > deadline:
                    break
        free(memory)
        return max(self.total - fetch_and_add(&self.cursor, 0), 0)

    def cancel(self):
        fetch_and_add(&self.cursor, self.total)
