"""The layout of a hierarchy of tight boxes, which both the tree and the grid search.

A branch has up to FANOUT children, each a leaf or another branch, so that one vector operation
bounds them all. `children[branch]` holds their spans. `boxes[branch]` holds rows of FANOUT values:

    least ids | lower ends, a row an axis | upper ends, a row an axis | numbers of points

An unused child is a leaf of no points with an inverted box and an infinite id.
"""

from libc.stdint cimport int32_t

from vicinal._core.base.arrays cimport doubles, int64s
from vicinal._core.search.spans cimport span

cdef enum:
    FANOUT = 8


cdef struct Node:
    # A node of the binary tree from which the branches are made. It finds a query's own cell.
    double split    # coordinates below this lie in the left child
    int32_t axis
    int32_t left    # 0 in a leaf. It is odd, and the right child is the next node.
    int32_t start
    int32_t count


cdef struct Branches:
    const double* boxes
    const span* children
    Py_ssize_t root


cdef inline Py_ssize_t box_values(Py_ssize_t dims) noexcept nogil:
    return (2 * dims + 2) * FANOUT


cdef inline Py_ssize_t sizes_at(Py_ssize_t dims) noexcept nogil:
    """Where a branch's numbers of points start."""
    return box_values(dims) - FANOUT


cdef inline Branches view_branches(boxes, children, Py_ssize_t dims) except *:
    cdef Py_ssize_t count = len(children)
    return Branches(
        doubles(boxes, count * box_values(dims)), int64s(children, count * FANOUT), count - 1
    )
