"""Climbing to the modes of a point cloud, in which each query depends on the one before."""

import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from vicinal.api cimport Searcher, count, import_vicinal, nearest, searcher_of, within

import_vicinal()

cdef enum:
    ROOM = 256


def climb(handle, const double[:, ::1] points, start, double r, int steps):
    """Move to the mean of the points within r, again and again.

    Return the place reached, the id of the point nearest to it, and how many are within r of it.
    """
    cdef const Searcher* searcher = searcher_of(handle)
    cdef double[::1] place = np.array(start, float)
    cdef double distances[ROOM]
    cdef int64_t ids[ROOM]
    cdef Py_ssize_t i, axis, found
    if not len(place) == points.shape[1] == searcher.n_features:
        raise ValueError("start and points must have the columns of the index")
    with nogil:
        for _ in range(steps):
            found = min(within(searcher, &place[0], r, ROOM, distances, ids), <Py_ssize_t>ROOM)
            if found <= 0:
                break
            for axis in range(searcher.n_features):
                place[axis] = 0
                for i in range(found):
                    place[axis] += points[ids[i], axis] / found
        nearest(searcher, &place[0], 1, INFINITY, distances, ids)
        found = count(searcher, &place[0], r)
    if found < 0:
        raise ValueError("start must be finite, and r at least 0")
    return np.asarray(place), ids[0], found
