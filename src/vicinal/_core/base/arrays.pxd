"""Raw views of NumPy arrays, whose type and length are checked on the way in.

Whoever keeps a view also keeps a reference to its array. A view may outlive its buffer only
because NumPy does nothing on release, so pass no other exporter.
"""

from cpython.buffer cimport (
    PyBUF_C_CONTIGUOUS,
    PyBUF_FORMAT,
    PyBUF_STRIDES,
    PyBuffer_Release,
    PyObject_CheckBuffer,
    PyObject_GetBuffer,
)
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport strchr

from vicinal._core.base.lanes cimport SLACK, coordinate

cdef enum:
    FLOAT64 = 0
    FLOAT32 = 1
    # Only brute force's rows, and queries, may have the other formats. metric/rows.pxd reads them.
    FLOAT16 = 2
    INT8 = 3
    UINT8 = 4
    # This is added to a format if each row stands for its multiple of unit length.
    NORMALISED = 8


cdef struct Points:
    # Coordinate j of point i is data[i * point_step + j * axis_step].
    void* data
    int format
    Py_ssize_t count
    Py_ssize_t dims
    Py_ssize_t point_step
    Py_ssize_t axis_step
    # Ids are doubles so that one set of vector primitives serves ids and distances.
    double* ids


cdef inline const char* type_among(const Py_buffer* view, const char* codes) noexcept:
    """Find the items' type among these codes of the `struct` module, or return NULL."""
    return strchr(codes, view.format[view.format[0] in b"=<"])


cdef inline void* items(
    object array, Py_ssize_t length, const char* codes, Py_ssize_t item_size
) except? NULL:
    """The start of a contiguous array of at least `length` items, or NULL for None.

    This is several times cheaper than a memoryview.
    """
    cdef Py_buffer view
    if array is None:
        return NULL
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT)
    cdef void* start = view.buf
    cdef bint fits = type_among(&view, codes) != NULL and view.itemsize == item_size
    fits &= view.len >= length * item_size
    PyBuffer_Release(&view)
    if not fits:
        raise TypeError("the core was given an array of the wrong type or length")
    return start


cdef inline double* doubles(object array, Py_ssize_t length) except? NULL:
    return <double*>items(array, length, "d", sizeof(double))


cdef inline int64_t* int64s(object array, Py_ssize_t length) except? NULL:
    return <int64_t*>items(array, length, "lq", sizeof(int64_t))


cdef inline int32_t* int32s(object array, Py_ssize_t length) except? NULL:
    return <int32_t*>items(array, length, "il", sizeof(int32_t))


cdef inline uint8_t* uint8s(object array, Py_ssize_t length) except? NULL:
    return <uint8_t*>items(array, length, "B?", sizeof(uint8_t))


cdef inline void* structs(object array, Py_ssize_t length, Py_ssize_t item_size) except? NULL:
    return items(array, length, "T", item_size)


cdef inline int view_table(Points* points, object array, object ids, const char* codes) except -1:
    """View a 2-D array of any strides. `codes` lists the formats allowed, in their order."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES | PyBUF_FORMAT)
    cdef const char* code = type_among(&view, codes) if view.ndim == 2 else NULL
    if code != NULL:
        points[0] = Points(
            view.buf, code - codes, view.shape[0], view.shape[1],
            view.strides[0] // view.itemsize, view.strides[1] // view.itemsize, NULL,
        )
    PyBuffer_Release(&view)
    if code == NULL:
        raise TypeError("the core was given points that are not a 2-D array of floats")
    points.ids = doubles(ids, points.count)
    return 0


cdef inline int view_points(Points* points, object array, object ids) except -1:
    return view_table(points, array, ids, "df")


cdef inline object view_any(Points* points, object rows, object ids):
    """View floats, or the `CompactRows` of index/segments/compact.py. Return the array viewed."""
    if PyObject_CheckBuffer(rows):
        view_points(points, rows, ids)
        return rows
    view_table(points, rows.stored, ids, "dfebB")
    if points.axis_step != 1 and points.dims > 1:
        raise TypeError("the core was given compact rows that are not contiguous")
    points.format += NORMALISED if rows.normalises else 0
    return rows.stored


cdef inline int view_stored(Points* points, object array, object ids) except -1:
    """View points that are read in whole vectors, so that SLACK values must follow them."""
    view_points(points, array, ids)
    return require_slacks(points, array, ids)


cdef inline int view_stored_rows(Points* points, object rows, object ids) except -1:
    """`view_stored`, for any format."""
    return require_slacks(points, view_any(points, rows, ids), ids)


cdef inline int require_slacks(const Points* points, object array, object ids) except -1:
    require_slack(array, element(points, points.count - 1, points.dims - 1))
    if ids is not None:
        require_slack(ids, points.ids + points.count - 1)
    return 0


cdef inline int require_slack(object array, const void* last_item) except -1:
    cdef Py_buffer view
    cdef Py_ssize_t needed = (1 + SLACK) * <Py_ssize_t>array.itemsize
    PyObject_GetBuffer(array if array.base is None else array.base, &view, PyBUF_STRIDES)
    cdef Py_ssize_t left = <char*>view.buf + view.len - <char*>last_item
    PyBuffer_Release(&view)
    if left < needed:
        raise TypeError("the core was given stored points with no slack after them")
    return 0


cdef inline Py_ssize_t item_bytes(const Points* points) noexcept nogil:
    # Each hexadecimal digit is the size of one format.
    return 0x11248 >> 4 * (points.format & ~NORMALISED) & 15


cdef inline void* element(const Points* points, Py_ssize_t point, Py_ssize_t axis) noexcept nogil:
    cdef Py_ssize_t offset = point * points.point_step + axis * points.axis_step
    return <char*>points.data + offset * item_bytes(points)


cdef inline double value(const Points* points, Py_ssize_t point, Py_ssize_t axis) noexcept nogil:
    cdef Py_ssize_t offset = point * points.point_step + axis * points.axis_step
    if points.format == FLOAT32:
        return (<float*>points.data)[offset]
    return (<double*>points.data)[offset]


cdef inline bint are_finite(const coordinate* values, Py_ssize_t count) noexcept nogil:
    # A flag as wide as the values lets the compiler vectorise the loop.
    cdef Py_ssize_t i, bad_doubles = 0
    cdef int bad_floats = 0
    for i in range(count):
        if coordinate is float:
            bad_floats |= values[i] - values[i] != 0
        else:
            bad_doubles |= values[i] - values[i] != 0
    return not (bad_doubles or bad_floats)
