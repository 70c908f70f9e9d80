"""Work that any number of threads share, in slices short enough to let Ctrl-C through."""

cimport cython
from libc.float cimport DBL_MIN
from libc.math cimport INFINITY
from libc.stdlib cimport free, malloc

from vicinal._core.base.rounding cimport (
    clear_range_error,
    fenv_t,
    fesetenv,
    has_range_error,
    suspend_rounding,
)
from vicinal._core.base.scratch cimport CACHE_LINE

cdef extern from "Python.h":
    """
    #define raise_if_set() (PyErr_Occurred() ? -1 : 0)
    """
    int PyErr_CheckSignals()
    int raise_if_set() except -1

cdef extern from "<time.h>" nogil:
    enum:
        TIME_UTC
    struct timespec:
        long long tv_sec
        long tv_nsec
    int timespec_get(timespec* time, int base)

# How long a step may go without handling signals.
cdef double LOOK_SECONDS = 0.03


cdef double now() noexcept nogil:
    """The one precise clock in standard C. If it is set back, a slice merely runs for longer."""
    cdef timespec time
    timespec_get(&time, TIME_UTC)
    return time.tv_sec + 1e-9 * time.tv_nsec


cdef bint has_default_rounding() noexcept nogil:
    """Whether this thread rounds to the nearest value, and keeps subnormal numbers."""
    cdef volatile double one = 1, nudge = 2.0 ** -60, subnormal = DBL_MIN
    subnormal = subnormal / 2
    return one + nudge == one - nudge and subnormal != 0


@cython.final
cdef class DefaultRounding:
    """A context that suspends flush-to-zero or directed rounding, which other libraries may set."""

    cdef fenv_t saved
    cdef bint changed

    def __enter__(self):
        self.changed = suspend_rounding(&self.saved)

    def __exit__(self, kind, value, traceback):
        if self.changed:
            fesetenv(&self.saved)


cdef class Job:
    """`total` items, which `step` handles `grain` at a time."""

    cdef void reserve(self, Scratch* scratch) noexcept nogil:
        """Run the layout that `step` will run, so that its size is known."""

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop, Scratch scratch) noexcept nogil:
        """Handle some items. Any number of threads may be here at once."""

    cdef void note_range_error(self) noexcept nogil:
        if has_range_error():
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
        cdef fenv_t saved
        cdef Scratch scratch = Scratch(NULL, 0, 0)
        self.reserve(&scratch)
        cdef char* memory = <char*>malloc(scratch.used + CACHE_LINE)
        if memory == NULL:
            raise MemoryError(f"cannot allocate {scratch.used:,} bytes of working memory")
        scratch = Scratch(memory + (-<size_t>memory & (CACHE_LINE - 1)), 0, scratch.used)
        cdef bint rounding_changed = suspend_rounding(&saved)
        with nogil:
            clear_range_error()
            deadline = now() + seconds if seconds < INFINITY else INFINITY
            while not self.cancelled:
                start = fetch_and_add(&self.cursor, self.grain)
                if start >= self.total:
                    break
                self.step(start, min(start + self.grain, self.total), scratch)
                if start + self.grain >= self.total or (deadline < INFINITY and now() > deadline):
                    break
            self.note_range_error()
        if rounding_changed:
            fesetenv(&saved)
        free(memory)
        raise_if_set()
        if self.cancelled:
            return 0
        return max(self.total - fetch_and_add(&self.cursor, 0), 0)

    def cancel(self):
        self.cancelled = True
