"""Searching a k-d tree: find each query's home, take a first limit there, open what it reaches."""

from libc.stdint cimport int32_t

from vicinal._core.base.arrays cimport address, view_points
from vicinal._core.tree.boxes cimport Node
from vicinal._core.search.extent cimport Extent, find_extent
from vicinal._core.base.lanes cimport MOST_LANES
from vicinal._core.search.seeding cimport SAMPLE_UNIT, seed_limits, seeding_bytes
from vicinal._core.search.structure cimport NEAREST, Batch, Branches, Structure
from vicinal._core.tree.traversal cimport sweep, sweep_bytes, view_branches

cdef enum:
    # Enough independent queries to hide latency, and few enough that their candidates stay in L1.
    BATCH_SIZE = 32


cdef class Tree(Structure):
    cdef const Node* nodes
    cdef Branches branches
    cdef Py_ssize_t leaf_size

    def __init__(self, points, ids, nodes, boxes, children, Py_ssize_t leaf_size):
        self.arrays = points, ids, nodes, boxes, children
        view_points(&self.points, points, ids)
        self.nodes = <Node*>address(nodes)
        self.branches = view_branches(boxes, children)
        self.leaf_size = leaf_size
        # Slow queries gain less from a batch, and small batches share out better among threads.
        self.batch_size = BATCH_SIZE if self.points.dims <= MOST_LANES else BATCH_SIZE // 2

    cdef Py_ssize_t scratch_bytes(self, Py_ssize_t queries) noexcept nogil:
        return max(sweep_bytes(queries), seeding_bytes(queries))

    cdef inline Py_ssize_t sample_size(self, Py_ssize_t k) noexcept nogil:
        return min(max(self.leaf_size, 3 * k + SAMPLE_UNIT - 1), self.points.count) & -SAMPLE_UNIT

    cdef inline Py_ssize_t shared_node(self, const Batch* batch, Py_ssize_t size) noexcept nogil:
        """The deepest node, above those of `size` points, that holds all the queries."""
        cdef Extent extent
        cdef Py_ssize_t at = 0
        cdef const Node* node = self.nodes
        if not find_extent(batch, &extent):
            return 0
        while node.count > size:
            if (extent.lower[node.axis] >= node.split) != (extent.upper[node.axis] >= node.split):
                break
            at = node.left + (extent.lower[node.axis] >= node.split)
            node = self.nodes + at
        return at

    cdef void locate(self, Batch* batch, Py_ssize_t k) noexcept nogil:
        """A home starts a sample made of the query's own cell and some of that cell's sibling."""
        cdef Py_ssize_t i, slot, still_moving, moving = batch.count
        cdef Py_ssize_t sample = self.sample_size(k)
        cdef Py_ssize_t width = batch.width, last_home = self.points.count - sample
        cdef int32_t at, goes_on, cell_size = max(sample, self.leaf_size)
        cdef int32_t* homes = batch.homes
        cdef int32_t* slots = <int32_t*>batch.scratch
        cdef const Node* nodes = self.nodes
        cdef const Node* node
        cdef const double* queries = batch.queries
        at = self.shared_node(batch, cell_size)
        for slot in range(batch.count):
            homes[slot] = at
            slots[slot] = slot
        # The queries step down together, without branching on where they go.
        while moving:
            still_moving = 0
            for i in range(moving):
                slot = slots[i]
                at = homes[slot]
                node = nodes + at
                goes_on = (cell_size - node.count) >> 31
                homes[slot] = at + (goes_on & (
                    node.left - at + (queries[slot * width + node.axis] >= node.split)
                ))
                slots[still_moving] = slot
                still_moving -= goes_on
            moving = still_moving
        for slot in range(batch.count):
            node = nodes + homes[slot]
            homes[slot] = max(0, min(
                node.start + (~homes[slot] & 1) * (node.count - sample), last_home
            ))

    cdef void search(self, Batch* batch) noexcept nogil:
        cdef Py_ssize_t slot, unseeded = 0
        cdef Py_ssize_t k = batch.collectors.k + batch.collectors.rules.skips
        if batch.collectors.rules.goal == NEAREST:
            for slot in range(batch.count):
                unseeded += batch.collectors[slot].count == 0
        if unseeded and self.sample_size(k) >= k:
            if not batch.located:
                self.locate(batch, k)
            seed_limits(batch, &self.points, self.sample_size(k), k)
        sweep(batch, &self.points, &self.branches)
