"""Building the binary tree, by partitioning the stored points themselves, an axis at a time."""

from libc.math cimport INFINITY, nextafter
from libc.stdint cimport int32_t, int64_t, uint8_t

from vicinal._core.base.arrays cimport (
    FLOAT32,
    Points,
    doubles,
    int32s,
    int64s,
    structs,
    uint8s,
    view_stored,
)
from vicinal._core.base.job cimport Job, Watch, fetch_and_add, should_stop, watch_for
from vicinal._core.base.lanes cimport (
    LANES,
    MOST_LANES,
    SLACK,
    bits,
    coordinate,
    count_bits,
    first_bits,
    highest,
    lanes,
    less,
    lowest,
    maximum,
    minimum,
    read,
    splat,
    total,
)
from vicinal._core.base.partition cimport partition
from vicinal._core.base.scratch cimport Scratch
from vicinal._core.search.boxes cimport Node
from vicinal._core.search.selection cimport MOST_RANKED, rank_sort

cdef enum:
    # From here nodes are halved by position, so that no data can make the tree deep.
    DEEPEST_SPLIT = 64
    # A split that leaves under one part in this many on one side is tried again at the median.
    LOPSIDED = 16
    # Threads take this many nodes at a time from the shared array.
    NODES_PER_CLAIM = 64
    SMALL_NODE = 256
    LARGE_NODE = 8192
    # Moving this many points takes long enough to repay a check first.
    LONG_RUN = 1024
    GRID_AXES = 3


cdef struct Spread:
    double least
    double most
    double mean


cdef struct Task:
    Py_ssize_t next_node
    Py_ssize_t last_node
    Py_ssize_t count
    double* spare
    uint8_t* masks
    Watch watch


cdef inline Spread sample_spread(
    const coordinate* values, Py_ssize_t count, Py_ssize_t groups
) noexcept nogil:
    """The spread of `groups` evenly placed runs of 8 values, the same at every SIMD level."""
    cdef lanes vector = read(values), least = vector, most = vector, sum = splat(0)
    cdef Py_ssize_t group, part, step = ((count - MOST_LANES) << 16) // (groups - 1)
    for group in range(groups):
        for part in range(MOST_LANES // LANES):
            vector = read(values + (group * step >> 16) + part * LANES)
            least = minimum(least, vector)
            most = maximum(most, vector)
            sum = sum + vector
    return Spread(lowest(least), highest(most), total(sum) / (groups * MOST_LANES))


cdef inline double sample_median(const coordinate* values, Py_ssize_t count) noexcept nogil:
    cdef double sample[MOST_RANKED]
    cdef double places[MOST_RANKED]
    cdef Py_ssize_t i
    for i in range(MOST_RANKED):
        sample[i] = values[i * count // MOST_RANKED]
        places[i] = i
    rank_sort(sample, places, MOST_RANKED)
    return sample[MOST_RANKED // 2]


cdef inline Py_ssize_t mark_below(
    const coordinate* values, Py_ssize_t count, double split, uint8_t* masks
) noexcept nogil:
    cdef Py_ssize_t i, below = 0, whole = <size_t>count // LANES
    cdef unsigned mask
    for i in range(whole):
        mask = bits(less(read(values + i * LANES), splat(split)))
        masks[i] = mask
        below += count_bits(mask)
    mask = bits(less(read(values + whole * LANES), splat(split)))
    mask &= first_bits(count - whole * LANES)
    masks[whole] = mask
    return below + count_bits(mask)


cdef class Split(Job):
    """Split some nodes: the small ones down to their leaves, the others once.

    A node stays unsplit if `nodes` is full. The caller finds what is left and runs another round.
    """

    cdef tuple owners
    cdef Points points
    cdef Node* nodes
    cdef Py_ssize_t capacity, leaf_size, subtree_size, depth
    cdef readonly Py_ssize_t used
    cdef const int64_t* tasks
    cdef const double* weights
    cdef double* spare
    cdef uint8_t* masks
    cdef const int32_t* cell_starts
    cdef Py_ssize_t cell_strides[GRID_AXES]
    cdef Py_ssize_t cell_count

    def __init__(
        self, points, ids, weights, nodes, Py_ssize_t used, tasks, spare, masks,
        Py_ssize_t leaf_size, Py_ssize_t subtree_size, Py_ssize_t depth,
    ):
        """`tasks` are nodes in order of start. `spare` and `masks` hold n + SLACK values a task."""
        self.owners = points, ids, weights, nodes, tasks, spare, masks
        view_stored(&self.points, points, ids)
        self.weights = doubles(weights, self.points.dims)
        self.nodes = <Node*>structs(nodes, used, sizeof(Node))
        self.capacity = len(nodes)
        self.used = used
        self.tasks = int64s(tasks, len(tasks))
        self.spare = doubles(spare, len(points) + SLACK * len(tasks))
        self.masks = uint8s(masks, len(points) + SLACK * len(tasks))
        self.leaf_size = leaf_size
        self.subtree_size = subtree_size
        self.depth = depth
        self.total = len(tasks)
        self.grain = 1

    def keep_cells(self, cells, starts):
        """The points are in a grid with so many `cells` on each axis: move them only within one."""
        self.owners += (starts,)
        self.cell_count = 1
        for i in reversed(range(GRID_AXES)):
            self.cell_strides[i] = self.cell_count
            self.cell_count *= cells[i]
        self.cell_starts = int32s(starts, self.cell_count + 1)

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop, Scratch scratch) noexcept nogil:
        cdef Node* node = self.nodes + self.tasks[start]
        cdef Py_ssize_t offset = node.start + start * SLACK
        cdef Watch watch = watch_for(self)
        cdef Task task = Task(0, 0, node.count, self.spare + offset, self.masks + offset, watch)
        if self.points.format == FLOAT32:
            self.grow(<float*>self.points.data, &task, node, self.depth)
        else:
            self.grow(<double*>self.points.data, &task, node, self.depth)

    cdef void grow(self, coordinate* data, Task* task, Node* node, Py_ssize_t depth) noexcept nogil:
        cdef Py_ssize_t cut = 0, claim = NODES_PER_CLAIM if node.count <= self.subtree_size else 2
        if task.next_node == task.last_node:
            task.next_node = fetch_and_add(&self.used, claim)
            task.last_node = task.next_node + claim
        if task.next_node + 2 > self.capacity:
            return
        if self.cell_starts != NULL:
            cut = self.cut_between_cells(node)
        if cut == 0 and depth < DEEPEST_SPLIT:
            cut = self.cut_by_value(data + node.start, task, node)
        if cut == 0:
            # Partitions are stable, so equal points are in order of id; queries go to the lowest.
            cut = node.count // 2
            node.split = INFINITY
        cdef Node* left = self.nodes + task.next_node
        node.left = task.next_node
        task.next_node += 2
        left[0] = Node(0, 0, 0, node.start, cut)
        left[1] = Node(0, 0, 0, node.start + cut, node.count - cut)
        if node.count <= self.subtree_size:
            if left[0].count > self.leaf_size:
                self.grow(data, task, left, depth + 1)
            if left[1].count > self.leaf_size:
                self.grow(data, task, left + 1, depth + 1)

    cdef inline Py_ssize_t widest_axis(
        self, const coordinate* data, Py_ssize_t count, Py_ssize_t groups, Spread* widest
    ) noexcept nogil:
        """Return -1 if the sample has no width."""
        cdef Py_ssize_t axis, chosen = -1
        cdef double width, best = 0
        cdef Spread spread
        for axis in range(self.points.dims):
            spread = sample_spread(data + axis * self.points.axis_step, count, groups)
            width = spread.most - spread.least
            if self.weights != NULL:
                width *= self.weights[axis]
            if width > best:
                best = width
                chosen = axis
                widest[0] = spread
        return chosen

    cdef inline Py_ssize_t cut_by_value(
        self, coordinate* data, Task* task, Node* node
    ) noexcept nogil:
        """Partition at the mean of the widest axis; return the left count, or 0 if all equal."""
        cdef Spread spread = Spread(0, 0, 0)
        cdef Py_ssize_t axis, cut, count = node.count, step = self.points.axis_step
        # A poor split of a large node costs more, so its sample is larger.
        if count <= SMALL_NODE:
            axis = self.widest_axis(data, count, 4, &spread)
        else:
            axis = self.widest_axis(data, count, 16 if count <= LARGE_NODE else 128, &spread)
        if axis < 0:
            axis = self.widest_axis(data, count, count // (MOST_LANES - 1) + 2, &spread)
        if axis < 0:
            return 0
        node.axis = axis
        node.split = spread.mean if spread.least < spread.mean <= spread.most else spread.most
        cut = mark_below(data + axis * step, count, node.split, task.masks)
        if min(cut, count - cut) * LOPSIDED < count and count > 4 * self.leaf_size:
            node.split = min(spread.most, max(
                sample_median(data + axis * step, count), nextafter(spread.least, INFINITY)
            ))
            cut = mark_below(data + axis * step, count, node.split, task.masks)
        if cut == 0 or cut == count:
            return 0
        # Scans and sorted tables leave long runs at both ends in place.
        cdef Py_ssize_t first = 0, stop = <size_t>count // LANES + 1
        if count > LONG_RUN:
            while task.masks[first] == first_bits(LANES):
                first += 1
            while stop > first + 1 and task.masks[stop - 1] == 0:
                stop -= 1
        self.move_points(
            data + first * LANES, self.points.ids + node.start + first * LANES,
            min(count, stop * LANES) - first * LANES, task.masks + first, task,
        )
        return cut

    cdef inline void move_points(
        self, coordinate* data, double* ids, Py_ssize_t count, const uint8_t* masks, Task* task
    ) noexcept nogil:
        """Two arrays at a time, which share the work on the masks, if there is room for both."""
        cdef Py_ssize_t axis = 0, dims = self.points.dims, step = self.points.axis_step
        cdef double* second_spare = task.spare + count + MOST_LANES
        cdef bint in_pairs = 2 * count <= task.count
        while axis < dims:
            if count > LONG_RUN and should_stop(&task.watch, count):
                return
            if not in_pairs:
                partition(data, data, False, count, masks, task.spare, NULL)
            elif axis + 1 < dims:
                partition(data, data + step, True, count, masks, task.spare, second_spare)
            else:
                partition(data, ids, True, count, masks, task.spare, second_spare)
                return
            axis += 1 + in_pairs
            data += (1 + in_pairs) * step
        partition(ids, ids, False, count, masks, task.spare, NULL)

    cdef inline Py_ssize_t cell_at(self, Py_ssize_t position) noexcept nogil:
        cdef Py_ssize_t half, cell = 0, count = self.cell_count
        while count > 1:
            half = count // 2
            cell += half if self.cell_starts[cell + half] <= position else 0
            count -= half
        return cell

    cdef inline Py_ssize_t cut_between_cells(self, const Node* node) noexcept nogil:
        """Cut between slabs, else rows, else cells; return 0 inside a single cell."""
        cdef Py_ssize_t i, stride, first = self.cell_at(node.start)
        cdef Py_ssize_t last = self.cell_at(node.start + node.count - 1)
        for i in range(GRID_AXES):
            stride = self.cell_strides[i]
            if first // stride != last // stride:
                return self.cell_starts[
                    (first // stride + last // stride + 1) // 2 * stride
                ] - node.start
        return 0
