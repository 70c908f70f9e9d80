"""A stable, branch-free partition, shared by the tree's builder and by selection."""

from libc.stdint cimport uint8_t

from vicinal._core.lanes cimport (
    LANES,
    compress,
    coordinate,
    count_bits,
    first_bits,
    lanes,
    read,
    write,
    write_some,
)


cdef inline void partition(
    coordinate* values, Py_ssize_t count, const uint8_t* masks, coordinate* spare
) noexcept nogil:
    """Move to the front the values whose bit is set; masks[i] covers the i-th vector.

    Nothing past `count` is written, since it may belong to another thread.
    """
    cdef Py_ssize_t i, front = 0, back = 0, whole = <size_t>count // LANES
    cdef unsigned mask, valid = first_bits(count - whole * LANES)
    cdef lanes vector
    for i in range(whole):
        mask = masks[i]
        vector = read(values + i * LANES)
        write(values + front, compress(mask, vector))
        write(spare + back, compress(mask ^ first_bits(LANES), vector))
        front += count_bits(mask)
        back += LANES - count_bits(mask)
    mask = masks[whole] & valid
    vector = read(values + whole * LANES)
    write_some(values + front, compress(mask, vector), count_bits(mask))
    write(spare + back, compress(mask ^ valid, vector))
    front += count_bits(mask)

    values += front
    back = count - front
    i = 0
    while i + LANES < back:
        write(values + i, read(spare + i))
        i += LANES
    write_some(values + i, read(spare + i), back - i)
