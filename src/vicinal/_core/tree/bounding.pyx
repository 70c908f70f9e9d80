"""Turning the binary tree into wide branches with tight boxes; boxes.pxd has the layout."""

from libc.math cimport INFINITY

from vicinal._core.base.arrays cimport FLOAT32, Points, doubles, int64s, structs, view_stored
from vicinal._core.base.job cimport Job
from vicinal._core.base.lanes cimport (
    LANES,
    coordinate,
    first_lanes,
    highest,
    lanes,
    lowest,
    maximum,
    minimum,
    read,
    splat,
    where,
)
from vicinal._core.base.scratch cimport Scratch
from vicinal._core.search.boxes cimport FANOUT, Node, box_values, sizes_at
from vicinal._core.search.spans cimport make_span, span, span_count, span_start

BRANCH_WIDTH = FANOUT

cdef enum:
    # Vectors read between tests of the loop's end, which would mispredict once a leaf and axis.
    UNROLL = 4


cdef struct Group:
    # Siblings that have no branch yet, and how many branches lie between them and their leaves.
    span members[FANOUT]
    Py_ssize_t count
    Py_ssize_t height


cdef struct Output:
    span* children
    Py_ssize_t count


cdef inline void close(Group* group, Output* output) noexcept nogil:
    """Write the group as a branch, which becomes its one member."""
    cdef Py_ssize_t i
    for i in range(FANOUT):
        output.children[output.count * FANOUT + i] = group.members[i] if i < group.count else 0
    group.members[0] = make_span(~output.count, 0, 0)
    group.count = 1
    output.count += 1


cdef inline void lift(Group* group, Output* output) noexcept nogil:
    if group.count > 1:
        close(group, output)
    group.height += 1


cdef void group_leaves(
    const Node* nodes, const Node* node, Group* group, Output* output
) noexcept nogil:
    """Group from the leaves up, which fills branches better than cutting every third level."""
    cdef Group right
    cdef Py_ssize_t i
    if node.left == 0:
        group.members[0] = make_span(node.start, node.count, 0)
        group.count = 1
        group.height = 0
        return
    group_leaves(nodes, nodes + node.left, group, output)
    group_leaves(nodes, nodes + node.left + 1, &right, output)
    while group.height != right.height:
        lift(group if group.height < right.height else &right, output)
    if group.count + right.count > FANOUT:
        lift(group, output)
        lift(&right, output)
    for i in range(right.count):
        group.members[group.count + i] = right.members[i]
    group.count += right.count


def values_per_branch(Py_ssize_t dims):
    return box_values(dims)


def make_branches(nodes, children):
    """Fill in rows of `children`, at most one a leaf, and return how many. The last is the root."""
    cdef Output output = Output(int64s(children, (len(nodes) + 1) // 2 * FANOUT), 0)
    cdef const Node* root = <Node*>structs(nodes, 1, sizeof(Node))
    cdef Group group
    with nogil:
        group_leaves(root, root, &group, &output)
        close(&group, &output)
    return output.count


cdef inline void find_ends(
    const coordinate* values, Py_ssize_t count, double* lower, double* upper
) noexcept nogil:
    cdef lanes least = splat(INFINITY), most = splat(-INFINITY), vector
    cdef Py_ssize_t i = 0
    if count < LANES:
        least = where(first_lanes(count), read(values), least)
        most = where(first_lanes(count), read(values), most)
        i = count
    while i < count:
        for _ in range(UNROLL):
            vector = read(values + min(i, count - LANES))
            least = minimum(least, vector)
            most = maximum(most, vector)
            i += LANES
    lower[0] = lowest(least)
    upper[0] = highest(most)


cdef class Bound(Job):
    """Compute the leaves' boxes, on any threads; after `next_pass` the branches', on one."""

    cdef tuple owners
    cdef Points points
    cdef const span* children
    cdef double* boxes
    cdef bint leaves_done

    def __init__(self, points, ids, children, boxes):
        self.owners = points, ids, children, boxes
        view_stored(&self.points, points, ids)
        self.children = int64s(children, len(children) * FANOUT)
        self.boxes = doubles(boxes, len(children) * box_values(self.points.dims))
        self.total = len(children)
        self.grain = 32

    def next_pass(self):
        self.leaves_done = True
        self.cursor = 0

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop, Scratch scratch) noexcept nogil:
        cdef Py_ssize_t i
        cdef span child
        cdef double* box
        for i in range(start * FANOUT, stop * FANOUT):
            child = self.children[i]
            box = self.boxes + i // FANOUT * box_values(self.points.dims) + i % FANOUT
            if self.leaves_done != (child < 0):
                continue
            if child < 0:
                self.bound_branch(
                    self.boxes + ~span_start(child) * box_values(self.points.dims), box
                )
            elif self.points.format == FLOAT32:
                self.bound_leaf(<float*>self.points.data, child, box)
            else:
                self.bound_leaf(<double*>self.points.data, child, box)

    cdef inline void bound_leaf(
        self, const coordinate* data, span leaf, double* box
    ) noexcept nogil:
        cdef Py_ssize_t axis, dims = self.points.dims
        cdef double unused
        box[sizes_at(dims)] = span_count(leaf)
        find_ends(self.points.ids + span_start(leaf), span_count(leaf), box, &unused)
        for axis in range(dims):
            find_ends(
                data + axis * self.points.axis_step + span_start(leaf), span_count(leaf),
                box + (1 + axis) * FANOUT, box + (1 + dims + axis) * FANOUT,
            )

    cdef inline void bound_branch(self, const double* inner, double* box) noexcept nogil:
        cdef Py_ssize_t row, i, dims = self.points.dims
        cdef double end
        for row in range(2 * dims + 2):
            end = inner[row * FANOUT]
            for i in range(1, FANOUT):
                if row <= dims:
                    end = min(end, inner[row * FANOUT + i])
                elif row <= 2 * dims:
                    end = max(end, inner[row * FANOUT + i])
                else:
                    end += inner[row * FANOUT + i]
            box[row * FANOUT] = end
