from vicinal._core.base.scratch cimport Scratch

cdef extern from * nogil:
    Py_ssize_t fetch_and_add "__sync_fetch_and_add"(Py_ssize_t* counter, Py_ssize_t amount)


cdef enum:
    # Some tens of microseconds, beside which reading the clock costs nothing.
    EFFORT_BETWEEN_LOOKS = 1 << 19


cdef struct Watch:
    # Lets a long step notice Ctrl-C. Each thread has its own.
    void* job
    double effort  # since the last look: coordinates read, or in a search their price
    double next_look
    bint stopped


cdef class Job:
    cdef readonly Py_ssize_t total
    cdef public Py_ssize_t grain
    # Some number overflowed or underflowed, though perhaps none that is in an answer.
    cdef readonly bint range_error
    cdef Py_ssize_t cursor
    cdef bint cancelled
    cpdef Py_ssize_t work(self, double seconds) except -1
    cdef void note_range_error(self) noexcept nogil
    cdef void look(self, Watch* watch) noexcept nogil
    cdef void reserve(self, Scratch* scratch) noexcept nogil
    cdef void step(self, Py_ssize_t start, Py_ssize_t stop, Scratch scratch) noexcept nogil


cdef bint has_default_rounding() noexcept nogil


cdef inline Watch watch_for(Job job) noexcept nogil:
    return Watch(<void*>job, 0, 0, False)


cdef inline bint should_stop(Watch* watch, Py_ssize_t effort) noexcept nogil:
    """Whether the job is cancelled. The step may then end at once, leaving any result."""
    watch.effort += effort
    if watch.effort > EFFORT_BETWEEN_LOOKS and not watch.stopped:
        (<Job>watch.job).look(watch)
    return watch.stopped
