"""Searching a k-d tree. Sorted queries go in packets.

Others take a first limit in their own cells, and then open what it reaches.
"""

from libc.stdint cimport int32_t, uint64_t

from vicinal._core.base.arrays cimport structs, view_stored
from vicinal._core.base.scratch cimport Scratch, take
from vicinal._core.metric.compiled cimport CompiledMetric
from vicinal._core.search.batch cimport (
    BATCH_SIZE,
    MOST_PACKED_AXES,
    Batch,
    can_pack,
    kernels_of,
    suits_packets,
)
from vicinal._core.search.boxes cimport Branches, Node, view_branches
from vicinal._core.search.collector cimport is_empty, points_needed
from vicinal._core.search.extent cimport Extent, find_extent
from vicinal._core.search.seeding cimport SAMPLE_UNIT, lay_out_seeding, seed_limits
from vicinal._core.search.structure cimport Structure
from vicinal._core.tree.sweep cimport lay_out_sweep, sweep


def uses_packets(CompiledMetric compiled not None, Py_ssize_t k):
    """Whether sorted queries for the k nearest go in packets."""
    return can_pack(&compiled.metric, k)


cdef inline int32_t* lay_out_slots(Scratch* scratch, Py_ssize_t queries) noexcept nogil:
    return <int32_t*>take(scratch, queries, sizeof(int32_t))


cdef class Tree(Structure):
    cdef const Node* nodes
    cdef Branches branches
    cdef Py_ssize_t leaf_size

    def __init__(self, points, ids, nodes, boxes, children, Py_ssize_t leaf_size):
        self.arrays = points, ids, nodes, boxes, children
        view_stored(&self.points, points, ids)
        self.nodes = <Node*>structs(nodes, 1, sizeof(Node))
        self.branches = view_branches(boxes, children, self.points.dims)
        self.leaf_size = leaf_size
        # Slow queries gain less from a batch, and small batches share out better among threads.
        self.batch_size = BATCH_SIZE if self.points.dims <= MOST_PACKED_AXES else BATCH_SIZE // 2

    cdef void reserve(self, Scratch* scratch, Py_ssize_t queries) noexcept nogil:
        lay_out_slots(scratch, queries)
        lay_out_seeding(scratch, queries)
        lay_out_sweep(scratch, queries)

    cdef inline Py_ssize_t sample_size(self, Py_ssize_t k) noexcept nogil:
        """A whole leaf at least, so that a query on or near a point starts from that point."""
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
        """Find where a sample starts: the query's own cell, and some of that cell's sibling."""
        cdef Py_ssize_t i, slot, still_moving, moving = batch.count
        cdef Py_ssize_t sample = self.sample_size(k)
        cdef Py_ssize_t width = batch.width, last_start = self.points.count - sample
        cdef int32_t at, goes_on, cell_size = max(sample, self.leaf_size)
        cdef int32_t* nearby = batch.nearby
        cdef Scratch scratch = batch.scratch
        cdef int32_t* slots = lay_out_slots(&scratch, batch.count)
        cdef const Node* nodes = self.nodes
        cdef const Node* node
        cdef const double* queries = batch.queries
        at = self.shared_node(batch, cell_size)
        for slot in range(batch.count):
            nearby[slot] = at
            slots[slot] = slot
        # The queries step down together, without branching on where they go.
        while moving:
            still_moving = 0
            for i in range(moving):
                slot = slots[i]
                at = nearby[slot]
                node = nodes + at
                goes_on = (cell_size - node.count) >> 31
                nearby[slot] = at + (goes_on & (
                    node.left - at + (queries[slot * width + node.axis] >= node.split)
                ))
                slots[still_moving] = slot
                still_moving -= goes_on
            moving = still_moving
        for slot in range(batch.count):
            node = nodes + nearby[slot]
            nearby[slot] = max(0, min(
                node.start + (~nearby[slot] & 1) * (node.count - sample), last_start
            ))

    cdef inline void seed(self, Batch* batch) noexcept nogil:
        cdef Py_ssize_t slot, unseeded = 0
        cdef Py_ssize_t k = points_needed(batch.collectors)
        for slot in range(batch.count if k else 0):
            unseeded += is_empty(batch.collectors + slot)
        if unseeded and self.sample_size(k) >= k:
            self.locate(batch, k)
            seed_limits(batch, &self.points, self.sample_size(k), k)

    cdef void search(self, Batch* batch) noexcept nogil:
        cdef uint64_t everyone = (<uint64_t>1 << batch.count) - 1
        if suits_packets(batch):
            kernels_of(batch.metric).packet(NULL, batch, &self.points, &self.branches, everyone)
        else:
            self.seed(batch)
            sweep(batch, &self.points, &self.branches)
