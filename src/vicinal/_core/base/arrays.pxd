"""Raw views of NumPy arrays. Whoever keeps a view also keeps a reference to its array.

A view may outlive its buffer only because NumPy does nothing on release; pass no other exporter.
"""

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer

from vicinal._core.base.lanes cimport coordinate


cdef struct Points:
    # Coordinate j of point i is data[i * point_step + j * axis_step].
    void* data
    bint single
    Py_ssize_t count
    Py_ssize_t dims
    Py_ssize_t point_step
    Py_ssize_t axis_step
    # Ids are doubles so that one set of vector primitives serves ids and distances.
    double* ids


cdef inline void* address(object array) except? NULL:
    """The start of a contiguous array, or NULL for None. Ten times cheaper than a memoryview."""
    cdef Py_buffer view
    if array is None:
        return NULL
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS)
    cdef void* start = view.buf
    PyBuffer_Release(&view)
    return start


cdef inline int view_points(Points* points, object array, object ids) except -1:
    """View a 2-D float32 or float64 array of any strides."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
    points.data = view.buf
    points.single = view.itemsize == sizeof(float)
    points.count = view.shape[0]
    points.dims = view.shape[1]
    points.point_step = view.strides[0] // view.itemsize
    points.axis_step = view.strides[1] // view.itemsize
    PyBuffer_Release(&view)
    points.ids = <double*>address(ids)
    return 0


cdef inline void* element(const Points* points, Py_ssize_t point, Py_ssize_t axis) noexcept nogil:
    cdef Py_ssize_t offset = point * points.point_step + axis * points.axis_step
    return <char*>points.data + offset * (4 if points.single else 8)


cdef inline double value(const Points* points, Py_ssize_t point, Py_ssize_t axis) noexcept nogil:
    cdef Py_ssize_t offset = point * points.point_step + axis * points.axis_step
    if points.single:
        return (<float*>points.data)[offset]
    return (<double*>points.data)[offset]


cdef inline double largest_coordinate() noexcept nogil:
    """Up to here no difference of two coordinates overflows."""
    return 2.0 ** 1022


cdef inline bint values_in_range(const coordinate* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, bad = 0
    cdef int bad_singles = 0
    for i in range(count):
        if coordinate is float:
            bad_singles |= values[i] - values[i] != 0
        else:
            bad |= not abs(values[i]) <= largest_coordinate()
    return not (bad or bad_singles)


cdef inline bint rows_in_range(
    const Points* rows, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    if rows.single:
        return values_in_range(<float*>element(rows, start, 0), (stop - start) * rows.dims)
    return values_in_range(<double*>element(rows, start, 0), (stop - start) * rows.dims)
