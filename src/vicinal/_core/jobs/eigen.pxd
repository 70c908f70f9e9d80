"""The eigenvalues and eigenvectors of many symmetric 3 x 3 matrices, one in each vector lane.

Jacobi's rotations stay accurate where eigenvalues are close, unlike the roots of the cubic. A
rotation changes nothing in a lane that has converged, so no result depends on its neighbours.
"""

from vicinal._core.base.lanes cimport (
    LANES,
    absolute,
    bits,
    lanes,
    less,
    load,
    splat,
    square_root,
    store,
    test,
    vectors_in,
    where,
)

cdef enum:
    # Enough independent vectors to hide the latency of roots and quotients.
    MATRICES = 32
    # Convergence is quadratic, and takes about four.
    MOST_SWEEPS = 16


cdef struct Matrices:
    double diagonal[3][MATRICES]
    double off_diagonal[3][MATRICES]  # entry r couples the two axes other than r
    double vectors[3][3][MATRICES]    # vector, then axis


cdef inline void diagonalise(Matrices* all, Py_ssize_t count) noexcept nogil:
    """No entry may exceed about 1. Whole vectors are read, so pad the matrices with zeros."""
    cdef Py_ssize_t i, j, part, vectors = vectors_in(count)
    cdef bint moved
    for i in range(3):
        for j in range(3):
            for part in range(vectors):
                store(all.vectors[i][j] + part * LANES, splat(i == j))
    for _ in range(MOST_SWEEPS):
        moved = False
        for i in range(3):
            for part in range(vectors):
                moved |= rotate(all, part * LANES, i, (i + 1) % 3, (i + 2) % 3)
        if not moved:
            return


cdef inline bint rotate(
    Matrices* all, Py_ssize_t at, Py_ssize_t p, Py_ssize_t q, Py_ssize_t r
) noexcept nogil:
    """Zero the entry that couples axes p and q, and return whether any lane needed that."""
    cdef lanes coupling = load(all.off_diagonal[r] + at)
    cdef test matters = less(splat(2.0 ** -60), absolute(coupling))
    cdef Py_ssize_t axis
    if not bits(matters):
        return False
    coupling = where(matters, coupling, splat(0))
    cdef lanes first = load(all.diagonal[p] + at), second = load(all.diagonal[q] + at)
    cdef lanes half_gap = where(matters, (second - first) * splat(0.5), splat(1))
    cdef lanes radius = square_root(half_gap * half_gap + coupling * coupling)
    # This is the smaller root, in the form that does not cancel.
    cdef lanes tangent = coupling / (
        half_gap + where(less(half_gap, splat(0)), splat(0) - radius, radius)
    )
    cdef lanes cosine = splat(1) / square_root(splat(1) + tangent * tangent)
    store(all.diagonal[p] + at, first - tangent * coupling)
    store(all.diagonal[q] + at, second + tangent * coupling)
    store(all.off_diagonal[r] + at, where(matters, splat(0), load(all.off_diagonal[r] + at)))
    turn(all.off_diagonal[q] + at, all.off_diagonal[p] + at, cosine, tangent * cosine)
    for axis in range(3):
        turn(all.vectors[p][axis] + at, all.vectors[q][axis] + at, cosine, tangent * cosine)
    return True


cdef inline void turn(double* first, double* second, lanes cosine, lanes sine) noexcept nogil:
    cdef lanes a = load(first), b = load(second)
    store(first, cosine * a - sine * b)
    store(second, sine * a + cosine * b)
