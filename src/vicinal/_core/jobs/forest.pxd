"""A union-find over ids that threads share without a lock. A root is the lowest id of its set.

A parent is never above its child and only ever moves towards the root, so a stale read is still an
ancestor, and the sets come out the same in any order.
"""

from libc.stdint cimport int32_t

cdef extern from * nogil:
    enum:
        RELAXED "__ATOMIC_RELAXED"
    int32_t read_shared "__atomic_load_n"(const int32_t* source, int order)
    void write_shared "__atomic_store_n"(int32_t* target, int32_t value, int order)
    bint replace_if "__sync_bool_compare_and_swap"(int32_t* target, int32_t old, int32_t new)


cdef inline int32_t find_root(int32_t* parents, int32_t id) noexcept nogil:
    cdef int32_t above, parent = read_shared(parents + id, RELAXED)
    while True:
        above = read_shared(parents + parent, RELAXED)
        if above == parent:
            return parent
        write_shared(parents + id, above, RELAXED)
        id, parent = parent, above


cdef inline void unite(int32_t* parents, int32_t a, int32_t b) noexcept nogil:
    while True:
        a, b = find_root(parents, a), find_root(parents, b)
        if a == b or replace_if(parents + max(a, b), max(a, b), min(a, b)):
            return
