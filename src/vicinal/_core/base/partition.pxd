"""A stable, branch-free partition, shared by the tree's builder and by selection."""

from libc.stdint cimport uint8_t

from vicinal._core.base.lanes cimport (
    LANES,
    compress,
    coordinate,
    count_bits,
    first_bits,
    inlined,
    lanes,
    read,
    write,
    write_some,
)

ctypedef fused companion:
    float
    double


cdef inline inlined split_vector(
    coordinate* values, Py_ssize_t at, unsigned mask, Py_ssize_t front, coordinate* spare,
    Py_ssize_t count,
) noexcept nogil:
    """Send one vector, of which `count` lanes exist, to the front and to the spare array."""
    cdef lanes vector = read(values + at)
    if count == LANES:
        write(values + front, compress(mask, vector))
    else:
        write_some(values + front, compress(mask, vector), count_bits(mask))
    write(spare + at - front, compress(mask ^ first_bits(LANES), vector))


cdef inline inlined partition(
    coordinate* first, companion* second, bint has_second, Py_ssize_t count, const uint8_t* masks,
    double* first_spare, double* second_spare,
) noexcept nogil:
    """In one array or two, move to the front the values whose bit is set; masks[i] is for vector i.

    Nothing past `count` is written, since it may belong to another thread.
    """
    cdef Py_ssize_t i, front = 0, whole = <size_t>count // LANES, rest = <size_t>count % LANES
    cdef unsigned mask
    for i in range(whole):
        mask = masks[i]
        split_vector(first, i * LANES, mask, front, <coordinate*>first_spare, LANES)
        if has_second:
            split_vector(second, i * LANES, mask, front, <companion*>second_spare, LANES)
        front += count_bits(mask)
    mask = masks[whole] & first_bits(rest)
    split_vector(first, whole * LANES, mask, front, <coordinate*>first_spare, rest)
    if has_second:
        split_vector(second, whole * LANES, mask, front, <companion*>second_spare, rest)
    front += count_bits(mask)

    i = 0
    while front + i + LANES < count:
        write(first + front + i, read(<coordinate*>first_spare + i))
        if has_second:
            write(second + front + i, read(<companion*>second_spare + i))
        i += LANES
    write_some(first + front + i, read(<coordinate*>first_spare + i), count - front - i)
    if has_second:
        write_some(second + front + i, read(<companion*>second_spare + i), count - front - i)
