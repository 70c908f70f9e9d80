"""Work that any number of threads share, in slices short enough to let Ctrl-C through."""

from libc.math cimport INFINITY
from libc.stdlib cimport free, malloc
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

cdef extern from "Python.h":
    """
    #define raise_if_set() (PyErr_Occurred() ? -1 : 0)
    """
    int PyErr_CheckSignals()
    int raise_if_set() except -1

cdef extern from "<fenv.h>" nogil:
    enum:
        FE_OVERFLOW
        FE_UNDERFLOW
    int fetestexcept(int flags)
    int feclearexcept(int flags)

# How long a step may go without handling signals.
cdef double LOOK_SECONDS = 0.03


cdef double now() noexcept nogil:
    cdef timespec time
    clock_gettime(CLOCK_MONOTONIC, &time)
    return time.tv_sec + 1e-9 * time.tv_nsec


cdef class Job:
    """`total` items, which `step` handles `grain` at a time with `scratch_bytes` of its own."""

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
        pass

    cdef void note_range_error(self) noexcept nogil:
        if fetestexcept(FE_OVERFLOW | FE_UNDERFLOW):
            self.range_error = True

    cdef void look(self, Watch* watch) noexcept nogil:
        cdef double time = now()
        watch.effort = 0
        if watch.next_look == 0:
            watch.next_look = time + LOOK_SECONDS
        elif time > watch.next_look and not self.cancelled:
            # A signal's handler may clear the flags.
            self.note_range_error()
            with gil:
                # An exception stays set on this thread until `work` raises it.
                if PyErr_CheckSignals():
                    self.cancelled = True
            watch.next_look = now() + LOOK_SECONDS
        watch.stopped = self.cancelled

    cpdef Py_ssize_t work(self, double seconds) except -1:
        """Take steps for about this long; return how many items no thread has yet taken."""
        cdef Py_ssize_t start
        cdef double deadline
        cdef char* memory = <char*>malloc(self.scratch_bytes + 64)
        if memory == NULL:
            raise MemoryError(f"cannot allocate {self.scratch_bytes:,} bytes of working memory")
        with nogil:
            if fetestexcept(FE_OVERFLOW | FE_UNDERFLOW):
                feclearexcept(FE_OVERFLOW | FE_UNDERFLOW)
            deadline = now() + seconds if seconds < INFINITY else INFINITY
            while not self.cancelled:
                start = fetch_and_add(&self.cursor, self.grain)
                if start >= self.total:
                    break
                self.step(
                    start, min(start + self.grain, self.total), memory + (-<size_t>memory & 63)
                )
                if start + self.grain >= self.total or (deadline < INFINITY and now() > deadline):
                    break
            self.note_range_error()
        free(memory)
        raise_if_set()
        if self.cancelled:
            return 0
        return max(self.total - fetch_and_add(&self.cursor, 0), 0)

    def cancel(self):
        self.cancelled = True
