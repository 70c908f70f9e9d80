"""Recognising, without a call to Python, arguments that need no conversion and no complaint."""

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport INFINITY, fabs

from vicinal._core.base.arrays cimport UINT8, Points, value
from vicinal._core.metric.compiled cimport Metric, largest_coordinate

cdef enum:
    MOST_LISTED_DIMS = 32


cdef inline bint read_number(object number, double* result) except -1:
    """A float of Python's or NumPy's, or an int that float64 holds."""
    if isinstance(number, float) or (type(number) is int and -(1 << 53) < number < 1 << 53):
        result[0] = number
        return True
    return False


cdef inline bint read_listed(Points* points, object numbers, double* room) except -1:
    """View a list or tuple of numbers as one point, copied to `room`."""
    cdef Py_ssize_t axis, dims = len(numbers)
    if dims > MOST_LISTED_DIMS:
        return False
    for axis in range(dims):
        if not read_number(numbers[axis], room + axis):
            return False
    points[0] = Points(room, False, 1, dims, dims, 1, NULL)
    return True


cdef inline int view_rows(Points* points, object array) except -1:
    """View an array of floats as rows; return 1 or 2 for its axes, or 0 if it is not rows."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
    cdef int ndim = view.ndim if view.ndim <= 2 else 0
    if ndim and (<size_t>view.buf | view.strides[0] | view.strides[ndim - 1]) % view.itemsize == 0:
        points[0] = Points(
            view.buf, view.itemsize == sizeof(float), view.shape[0] if ndim == 2 else 1,
            view.shape[ndim - 1], view.strides[0] // view.itemsize,
            view.strides[ndim - 1] // view.itemsize, NULL,
        )
    else:
        ndim = 0
    PyBuffer_Release(&view)
    return ndim


cdef inline int view_bytes(Points* points, object words) except -1:
    """Like `view_rows`, for the bytes of an array of integers."""
    cdef Py_buffer view
    PyObject_GetBuffer(words, &view, PyBUF_STRIDES)
    cdef int ndim = view.ndim if view.ndim <= 2 else 0
    if ndim and view.strides[ndim - 1] == view.itemsize:
        points[0] = Points(
            view.buf, UINT8, view.shape[0] if ndim == 2 else 1,
            view.shape[ndim - 1] * view.itemsize, view.strides[0], 1, NULL,
        )
    else:
        ndim = 0
    PyBuffer_Release(&view)
    return ndim


cdef inline bint are_ready(const Points* points, const Metric* metric) noexcept:
    """Whether all the values are in range, and inside any periodic box."""
    cdef Py_ssize_t row, axis
    cdef double x, largest = largest_coordinate(metric)
    cdef bint ready = True
    for row in range(points.count):
        for axis in range(points.dims):
            x = value(points, row, axis)
            ready &= fabs(x) <= largest
            if metric.periods != NULL and metric.periods[axis] < INFINITY:
                ready &= 0 <= x < metric.periods[axis]
    return ready


cdef inline bint are_plain_options(mask, eps, workers, progress) except -1:
    return (
        mask is None and progress is False and (type(eps) is float or type(eps) is int) and not eps
        and (workers is None or type(workers) is int and (workers > 0 or workers == -1))
    )
