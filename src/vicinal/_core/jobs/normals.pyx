"""The covariance of each point's neighbourhood, and its direction of least spread.

Moments are taken about the point itself, so that distance from the origin costs no digits. They are
added in the order of the neighbours, which is the same on every route.
"""

from libc.float cimport DBL_MIN
from libc.math cimport INFINITY, NAN
from libc.stdint cimport uint8_t

from vicinal._core.base.arrays cimport FLOAT32, Points, doubles, uint8s, value, view_points
from vicinal._core.base.lanes cimport LANES, coordinate, inlined, round_up
from vicinal._core.jobs.eigen cimport MATRICES, Matrices, diagonalise
from vicinal._core.metric.images cimport nearest_image
from vicinal._core.search.answers cimport Neighbours, neighbours_of
from vicinal._core.search.batch cimport Batch, query_of
from vicinal._core.search.search cimport Consumer

# Offsets whose squares leave the range are multiplied or divided by this.
cdef double RESCALING = 2.0 ** 600


cdef struct Moments:
    double sums[3]
    double squares[3]
    double products[3]  # entry r is of the two axes other than r


cdef inline inlined add_moments(
    const coordinate* points, Py_ssize_t dims, const double* periods, double scale,
    const double* centre, Neighbours near, Moments* moments,
) noexcept nogil:
    cdef Moments total = Moments([0, 0, 0], [0, 0, 0], [0, 0, 0])
    cdef double offset[3]
    cdef const coordinate* point
    cdef Py_ssize_t i, axis
    offset[2] = 0
    for i in range(near.count):
        point = points + <Py_ssize_t>near.ids[i] * dims
        for axis in range(dims):
            offset[axis] = point[axis] - centre[axis]
            if periods != NULL:
                offset[axis] = nearest_image(offset[axis], periods[axis])
            offset[axis] *= scale
        for axis in range(3):
            total.sums[axis] += offset[axis]
            total.squares[axis] += offset[axis] * offset[axis]
            total.products[axis] += offset[(axis + 1) % 3] * offset[(axis + 2) % 3]
    moments[0] = total


cdef class Normals(Consumer):
    """The queries are the points, and their neighbours leave them out. All arrays are by id."""

    cdef tuple owners
    cdef Points points, toward
    cdef double* normals
    cdef double* eigenvalues
    cdef uint8_t* in_doubt

    def __init__(self, points, toward, normals, eigenvalues, in_doubt):
        """`in_doubt` marks the points whose farthest neighbour has a sum that is out of range."""
        self.owners = points, toward, normals, eigenvalues, in_doubt
        view_points(&self.points, points, None)
        if toward is not None:
            view_points(&self.toward, toward, None)
        if not (points.flags.c_contiguous and 2 <= self.points.dims <= 3):
            raise TypeError("the core was given points that are not rows of 2 or 3 values")
        self.normals = doubles(normals, points.size)
        self.eigenvalues = doubles(eigenvalues, points.size)
        self.in_doubt = uint8s(in_doubt, len(points))

    cdef void consume(self, const Batch* batch, const Py_ssize_t* rows) noexcept nogil:
        cdef Matrices matrices
        cdef double units[MATRICES]
        cdef double scales[MATRICES]
        cdef Py_ssize_t i, axis, count, first = 0
        cdef Neighbours near
        while first < batch.count:
            count = min(batch.count - first, <Py_ssize_t>MATRICES)
            for i in range(count):
                near = neighbours_of(batch, first + i)
                if near.count and not DBL_MIN <= near.sums[near.count - 1] < INFINITY:
                    self.in_doubt[rows[first + i]] = True
                units[i] = self.load_covariance(batch, first + i, &matrices, i, scales + i)
            for i in range(count, round_up(count, LANES)):
                for axis in range(3):
                    matrices.diagonal[axis][i] = matrices.off_diagonal[axis][i] = 0
            diagonalise(&matrices, count)
            for i in range(count):
                self.write(
                    &matrices, i, units[i], scales[i], rows[first + i], query_of(batch, first + i)
                )
            first += count

    cdef inline void measure(
        self, const Batch* batch, Py_ssize_t slot, double scale, Moments* moments
    ) noexcept nogil:
        cdef Neighbours near = neighbours_of(batch, slot)
        cdef const double* periods = batch.metric.periods
        cdef const double* centre = query_of(batch, slot)
        cdef Py_ssize_t dims = self.points.dims
        cdef bint is_plain = dims == 3 and periods == NULL and scale == 1
        cdef const float* singles = <float*>self.points.data
        cdef const double* float64s = <double*>self.points.data
        # Constant arguments give the commonest case a loop of its own.
        if self.points.format == FLOAT32 and is_plain:
            add_moments(singles, 3, NULL, 1, centre, near, moments)
        elif is_plain:
            add_moments(float64s, 3, NULL, 1, centre, near, moments)
        elif self.points.format == FLOAT32:
            add_moments(singles, 2 + (dims > 2), periods, scale, centre, near, moments)
        else:
            add_moments(float64s, 2 + (dims > 2), periods, scale, centre, near, moments)

    cdef inline double load_covariance(
        self, const Batch* batch, Py_ssize_t slot, Matrices* matrices, Py_ssize_t lane,
        double* scale,
    ) noexcept nogil:
        """Store it in the unit that is returned, which is NaN if there are too few points."""
        cdef Moments moments
        cdef Py_ssize_t axis, count = neighbours_of(batch, slot).count + 1
        cdef double spread, per_spread, per_point = 1.0 / count
        scale[0] = 1
        for _ in range(2):
            self.measure(batch, slot, scale[0], &moments)
            spread = moments.squares[0] + moments.squares[1] + moments.squares[2]
            if 1e-200 < spread < 1e200 or scale[0] != 1:
                break
            scale[0] = RESCALING if spread < 1 else 1 / RESCALING
        per_spread = 1 / spread if spread else 0
        for axis in range(3):
            matrices.diagonal[axis][lane] = per_spread * (
                moments.squares[axis] - moments.sums[axis] * moments.sums[axis] * per_point
            )
            matrices.off_diagonal[axis][lane] = per_spread * (
                moments.products[axis]
                - moments.sums[(axis + 1) % 3] * moments.sums[(axis + 2) % 3] * per_point
            )
        return spread * per_point if count >= self.points.dims else NAN

    cdef inline void write(
        self, const Matrices* matrices, Py_ssize_t lane, double unit, double scale, Py_ssize_t id,
        const double* point,
    ) noexcept nogil:
        cdef Py_ssize_t axis, dims = self.points.dims
        cdef double* normal = self.normals + id * dims
        cdef double* eigenvalues = self.eigenvalues + id * dims
        cdef double x = matrices.diagonal[0][lane], y = matrices.diagonal[1][lane]
        cdef double z = matrices.diagonal[2][lane] if dims == 3 else INFINITY
        cdef double lower = min(x, y), upper = max(x, y), up = 0, facing = 0
        cdef Py_ssize_t least = 2 if z < lower else y < x
        eigenvalues[0], eigenvalues[1] = min(lower, z), max(lower, min(upper, z))
        if dims == 3:
            eigenvalues[2] = max(upper, z)
        for axis in range(dims):
            eigenvalues[axis] = max(eigenvalues[axis], 0) * unit
            if scale != 1:
                eigenvalues[axis] = eigenvalues[axis] / scale / scale
            normal[axis] = matrices.vectors[least][axis][lane]
            up = normal[axis] if normal[axis] else up
            if self.toward.data != NULL:
                facing += normal[axis] * (value(&self.toward, id, axis) - point[axis])
        # Points that all coincide have no direction. Adding 0 removes the sign of a zero.
        cdef double sign = 1 - 2 * ((facing if facing else up) < 0) if 0 < unit < INFINITY else NAN
        for axis in range(dims):
            normal[axis] = normal[axis] * sign + 0.0
