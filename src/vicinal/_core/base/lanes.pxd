"""Vectors of LANES doubles: 8 with AVX-512, 4 with AVX2, otherwise 2.

Cython takes the vector types for scalars, so +, -, *, /, & and | apply lane by lane.
"""

from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t

cdef enum:
    MOST_LANES = 8
    # Spare elements after any array that is read or written in whole vectors.
    SLACK = 32

ctypedef fused coordinate:
    float
    double

cdef extern from "lanes.h" nogil:
    enum:
        LANES
        FLOAT_LANES  # twice as many
        HAS_BYTE_DOT
        HAS_BYTE_LOOK_UP
        BYTE_OFFSET  # 128 where the instruction takes one side unsigned

    # As a return type: void, and always inlined, so that constant arguments fold away.
    ctypedef void inlined

    ctypedef double lanes
    ctypedef unsigned test      # one truth value a lane
    ctypedef int64_t counters   # one integer a lane

    lanes splat(double x)
    lanes lane_numbers()
    lanes load(const void* source)
    lanes load_single(const float* source)
    void store(void* target, lanes v)
    void store_single(float* target, lanes v)
    void store_int8(int8_t* target, lanes v)
    void store_int16(int16_t* target, lanes v)
    void store_int32(int32_t* target, lanes v)
    # These touch the first `count` lanes alone; count may be any number.
    lanes load_some(const double* source, Py_ssize_t count)    # the rest are 0
    void store_some(void* target, lanes v, Py_ssize_t count)
    void store_some_single(float* target, lanes v, Py_ssize_t count)

    lanes absolute(lanes v)
    lanes minimum(lanes a, lanes b)           # b, if either is NaN
    lanes maximum(lanes a, lanes b)           # likewise
    lanes square_root(lanes v)
    lanes with_bits(lanes v, int64_t bits)    # bitwise or
    lanes with_bits_of(lanes a, lanes b)      # bitwise or
    lanes keeping_bits(lanes v, int64_t bits)  # bitwise and
    lanes shifted_left(lanes v, int count)    # the bits of each lane
    lanes shifted_right(lanes v, int count)   # likewise, filling with zeros
    lanes to_integers(lanes v)                # whole numbers from 0 to below 2**52, as int64 bits
    double lowest(lanes v)
    double highest(lanes v)
    double total(lanes v)                     # in no fixed order

    test less(lanes a, lanes b)
    test at_most(lanes a, lanes b)
    test equal(lanes a, lanes b)
    test either(test a, test b)
    test both(test a, test b)
    test first_lanes(Py_ssize_t count)
    lanes where(test condition, lanes a, lanes b)
    counters no_counts()
    counters count_where(counters counts, test condition)
    void store_counts(int64_t* target, counters counts)

    # Masks hold one bit a lane.
    unsigned bits(test condition)
    test from_mask(unsigned mask)
    unsigned sign_bits(lanes v)
    unsigned first_bits(Py_ssize_t count)
    int count_bits(unsigned mask)
    lanes compress(unsigned keep, lanes v)    # the kept lanes first, then anything

    # Vectors of FLOAT_LANES 32-bit values.
    ctypedef int32_t words
    ctypedef float floats
    words splat_word(int32_t x)
    floats splat_float(float x)
    words load_words(const void* source)
    void store_words(void* target, words v)
    floats load_floats(const float* source)
    void store_floats(float* target, floats v)
    floats larger_floats(floats a, floats b)
    floats smaller_floats(floats a, floats b)  # b, if either is NaN
    floats absolute_floats(floats v)
    floats root_floats(floats v)
    float lowest_float(floats v)
    words ones_at_least(floats a, floats b)    # -1 where a >= b, and 0 elsewhere
    words bits_of_floats(floats v)
    floats floats_of_bits(words v)
    void transpose_floats(floats* rows)        # as many as each has lanes
    floats to_floats(words v)
    floats multiply_add(floats a, floats b, floats c)
    lanes add_product(lanes sum, lanes a, lanes b)  # fused at some levels, so only for bounds
    unsigned at_least_bits(floats a, floats b)
    # Each byte is a place from 0 to 15.
    words look_up_bytes(const uint8_t* table, words places)  # only if HAS_BYTE_LOOK_UP
    # Each word of the sum gains the dot product of the values packed in that word of a and b.
    # The words of b are all equal. The bytes of a have gained BYTE_OFFSET.
    words add_byte_dots(words sum, words a, words b)  # only if HAS_BYTE_DOT
    words add_short_dots(words sum, words a, words b)

    # These take each lane as 8 unsigned bytes. They add to the bits of a sum, as to an integer.
    lanes splat_bytes(const void* source)
    lanes add_byte_gaps(lanes sum, lanes a, lanes b)      # all 8 absolute differences
    lanes larger_byte_gaps(lanes most, lanes a, lanes b)  # byte by byte
    lanes add_largest_byte(lanes sum, lanes v)

    void prefetch "__builtin_prefetch"(const void* address)
    int population "__builtin_popcount"(unsigned mask)
    int leading_zeros "__builtin_clz"(unsigned mask)
    int lowest_bit "__builtin_ctzll"(unsigned long long mask)


cdef inline lanes read(const coordinate* source) noexcept nogil:
    if coordinate is float:
        return load_single(source)
    else:
        return load(source)


cdef inline void write(coordinate* target, lanes v) noexcept nogil:
    if coordinate is float:
        store_single(target, v)
    else:
        store(target, v)


cdef inline void write_some(coordinate* target, lanes v, Py_ssize_t count) noexcept nogil:
    if coordinate is float:
        store_some_single(target, v, count)
    else:
        store_some(target, v, count)


cdef inline float* floats_of(const void* vectors) noexcept nogil:
    return <float*>vectors


cdef inline Py_ssize_t vectors_in(Py_ssize_t count) noexcept nogil:
    return <size_t>(count + LANES - 1) // LANES


cdef inline Py_ssize_t round_up(Py_ssize_t count, Py_ssize_t unit) noexcept nogil:
    return (count + unit - 1) // unit * unit
