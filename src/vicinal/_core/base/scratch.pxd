"""A thread's working memory, handed out from the front.

Each layout is one function that calls `take`. It runs first on an empty `Scratch`, which only adds
up the sizes, and then on real memory. So a size and a layout cannot drift apart.
"""

from libc.stdlib cimport abort

cdef extern from * nogil:
    """
    #ifdef __SANITIZE_ADDRESS__
    #include <sanitizer/asan_interface.h>
    #define GUARD_BYTES 64
    #else
    #define GUARD_BYTES 0
    #define ASAN_POISON_MEMORY_REGION(start, size)
    #define ASAN_UNPOISON_MEMORY_REGION(start, size)
    #endif
    """
    # Under AddressSanitizer, a forbidden gap follows each array.
    enum:
        GUARD_BYTES
    void forbid "ASAN_POISON_MEMORY_REGION"(void* start, size_t size)
    void permit "ASAN_UNPOISON_MEMORY_REGION"(void* start, size_t size)

cdef enum:
    CACHE_LINE = 64


cdef struct Scratch:
    char* start  # NULL while sizes are being added up
    Py_ssize_t used
    Py_ssize_t size


cdef inline void* take(Scratch* scratch, Py_ssize_t count, Py_ssize_t item_size) noexcept nogil:
    """Take room for an array, which starts on a cache line."""
    cdef Py_ssize_t offset = scratch.used, size = count * item_size
    scratch.used += (size + GUARD_BYTES + CACHE_LINE - 1) & -CACHE_LINE
    if scratch.start == NULL:
        return NULL
    if scratch.used > scratch.size:
        abort()  # A step took what its job did not reserve.
    permit(scratch.start + offset, size)
    forbid(scratch.start + offset + size, scratch.used - offset - size)
    return scratch.start + offset


cdef inline double* take_doubles(Scratch* scratch, Py_ssize_t count) noexcept nogil:
    return <double*>take(scratch, count, sizeof(double))
