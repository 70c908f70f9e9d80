"""Searching a k-d tree: find each query's home, take a first limit there, open what it reaches."""

from libc.stdint cimport int32_t

from vicinal._core.arrays cimport address, view_points
from vicinal._core.boxes cimport Node
from vicinal._core.seeding cimport seed_limits, seeding_bytes
from vicinal._core.structure cimport NEAREST, Batch, Branches, Structure, span
from vicinal._core.traversal cimport descend, sweep, sweep_bytes

cdef enum:
    # Enough independent queries to hide latency, and few enough that their candidates stay in L1.
    BATCH_SIZE = 32
    # Beyond this a first limit is too loose to be worth holding fixed.
    MOST_SWEPT_DIMS = 5


cdef class Tree(Structure):
    cdef const Node* nodes
    cdef Branches branches
    cdef Py_ssize_t leaf_size

    def __init__(self, points, ids, nodes, boxes, children, Py_ssize_t leaf_size):
        self.arrays = points, ids, nodes, boxes, children
        view_points(&self.points, points, ids)
        self.nodes = <Node*>address(nodes)
        self.branches = Branches(<double*>address(boxes), <span*>address(children), len(children) - 1)
        self.leaf_size = leaf_size
        self.batch_size = BATCH_SIZE

    cdef Py_ssize_t scratch_bytes(self, Py_ssize_t queries) noexcept nogil:
        return max(sweep_bytes(queries), seeding_bytes(queries))

    cdef inline Py_ssize_t sample_size(self, Py_ssize_t k) noexcept nogil:
        return min(max(self.leaf_size, (3 * k + 15) & ~15), self.points.count)

    cdef void locate(self, Batch* batch, Py_ssize_t k) noexcept nogil:
        """A home starts a sample made of the query's own cell and some of that cell's sibling."""
        cdef Py_ssize_t slot, moving = 1, sample = self.sample_size(k)
        cdef Py_ssize_t cell_size = max(sample, self.leaf_size), width = batch.width
        cdef int32_t* at = batch.homes
        cdef const Node* nodes = self.nodes
        cdef const Node* node
        cdef const double* queries = batch.queries
        cdef int32_t goes_on
        for slot in range(batch.count):
            at[slot] = 0
        # The queries step down together, without branching on where they go.
        while moving:
            moving = 0
            for slot in range(batch.count):
                node = nodes + at[slot]
                goes_on = -<int32_t>(node.count > cell_size)
                at[slot] += goes_on & (
                    node.left - at[slot] + (queries[slot * width + node.axis] >= node.split)
                )
                moving |= goes_on
        for slot in range(batch.count):
            node = nodes + at[slot]
            at[slot] = max(0, min(
                node.start + (~at[slot] & 1) * (node.count - sample), self.points.count - sample
            ))

    cdef void search(self, Batch* batch) noexcept nogil:
        cdef Py_ssize_t slot, unseeded = 0, k = batch.collectors.k
        if batch.collectors.rules.goal == NEAREST:
            for slot in range(batch.count):
                unseeded += batch.collectors[slot].count == 0
            if self.points.dims > MOST_SWEPT_DIMS:
                for slot in range(batch.count):
                    descend(batch, &self.points, &self.branches, self.branches.root, slot)
                return
        if unseeded:
            if not batch.located:
                self.locate(batch, k)
            seed_limits(batch, &self.points, self.sample_size(k))
        sweep(batch, &self.points, &self.branches)
