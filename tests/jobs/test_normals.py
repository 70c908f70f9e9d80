"""`normals` and the offsets of pairs, against plain NumPy."""

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import vicinal

KINDS = vicinal.KDTree, vicinal.EliasGrid, vicinal.BruteForce


def cloud(count, dims):
    return np.random.default_rng(0).random((count, dims)) * [1, 1, 0.2][:dims]


def nearest_images(offsets, boxsize):
    sides = np.broadcast_to(0 if boxsize is None else boxsize, offsets.shape[-1])
    return offsets - sides * np.round(offsets / np.where(sides, sides, np.inf))


def assert_fits(found, X, k, max_distance=np.inf, **metric):
    X, (normals, eigenvalues) = np.asarray(X, float), found
    for row, ids in enumerate(oracle.query(X, X, k, max_distance=max_distance, **metric)[1]):
        near = nearest_images(X[ids[ids < len(X)]] - X[row], metric.get("boxsize"))
        if len(near) < X.shape[1]:
            assert np.isnan([normals[row], eigenvalues[row]]).all()
            continue
        covariance = np.cov(near.T, bias=True)
        values = np.linalg.eigvalsh(covariance)
        assert abs(eigenvalues[row] - values).max() <= 1e-13 * values[-1]
        assert abs(covariance @ normals[row] - values[0] * normals[row]).max() <= 1e-13 * values[-1]
        assert abs(normals[row] @ normals[row] - 1) < 1e-14


@pytest.mark.parametrize("dims", [2, 3])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("k", "max_distance", "metric"),
    [(3, np.inf, {}), (500, np.inf, {"p": 1}), (16, 0.06, {}), (9, np.inf, {"boxsize": 1})],
)
def test_normals_follow_the_definition_on_every_index(dims, dtype, k, max_distance, metric):
    X = cloud(203, dims).astype(dtype)
    first, *others = (vicinal.normals(kind(X, **metric), k, max_distance) for kind in KINDS)
    assert_fits(first, X, k, max_distance, **metric)
    for other in others:
        assert_array_equal(other, first)


def test_threads_change_nothing():
    X = cloud(20_000, 3)
    assert_array_equal(vicinal.normals(X, workers=1), vicinal.normals(X, workers=3))


def test_far_from_the_origin_and_on_a_lattice():
    for X in cloud(200, 3) + 1e9, np.indices((6, 6, 3)).reshape(3, -1).T:
        assert_fits(vicinal.normals(X, 7), X, 7)


@pytest.mark.parametrize("exponent", [-600, -400, 400, 600])
def test_the_scale_does_not_matter(exponent):
    X = cloud(100, 3)
    normals, eigenvalues = vicinal.normals(X, 8, 0.3)
    scaled = vicinal.normals(np.ldexp(X, exponent), 8, np.ldexp(0.3, exponent))
    assert_allclose(scaled[0], normals, atol=1e-13)
    with np.errstate(over="ignore"):
        assert_allclose(scaled[1], np.ldexp(eigenvalues, 2 * exponent))


def test_the_sign():
    X = cloud(300, 3)
    assert (vicinal.normals(X)[0][:, 2] > 0).all()
    for toward in [0.5, 0.5, 0.1], X[::-1]:
        assert (((toward - X) * vicinal.normals(X, toward=toward)[0]).sum(axis=1) > 0).all()
    assert_array_equal(vicinal.normals(X * [0, 1, 1], toward=[0, 0, 0])[0], [[1, 0, 0]] * 300)


def test_an_updated_index_answers_in_order_of_id():
    X = cloud(300, 3)
    index = vicinal.KDTree(X[:290])
    index.remove([3, 77])
    index.add(X[290:])
    assert_array_equal(vicinal.normals(index), vicinal.normals(X[index.ids()]))


def test_degenerate_neighbourhoods():
    normals, eigenvalues = vicinal.normals(np.ones((9, 3)))
    assert np.isnan(normals).all()
    assert not eigenvalues.any()
    assert np.isnan(vicinal.normals([[1, 2, 3]])).all()
    assert vicinal.normals(np.empty((0, 2)))[0].shape == (0, 2)
    assert_allclose(vicinal.normals(np.outer(range(9), [1, 2, 3]))[0] @ [1, 2, 3], 0, atol=1e-14)


@pytest.mark.parametrize(
    ("X", "arguments", "message"),
    [
        (np.ones((5, 4)), {}, "2 or 3 columns"),
        (np.ones((5, 3)), {"k": 2}, "k must be at least 3"),
        (np.ones((5, 3)), {"max_distance": -1}, "max_distance"),
        (np.ones((5, 3)), {"toward": np.ones((2, 3))}, "toward must have shape"),
        (np.ones((5, 3)), {"toward": [0, 0, np.nan]}, "toward"),
        (vicinal.KDTree(np.ones((5, 3)), metric="cosine"), {}, "own coordinates"),
    ],
)
def test_bad_input(X, arguments, message):
    with pytest.raises(ValueError, match=message):
        vicinal.normals(X, **arguments)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("boxsize", [None, [0.7, 0, 0.2]])
@pytest.mark.parametrize("masked", [False, True])
def test_offsets_of_pairs(kind, boxsize, masked):
    X = cloud(400, 3).astype(np.float32)
    index, mask = kind(X, boxsize=boxsize), X[:, 1] > 0.3 if masked else None
    pairs, offsets = index.query_pairs(0.15, return_offsets=True, mask=mask)
    assert_array_equal(pairs, index.query_pairs(0.15, mask=mask))
    direct = X[pairs[:, 1]].astype(float) - X[pairs[:, 0]]
    assert_allclose(offsets, nearest_images(direct, boxsize), atol=1e-15)
    distances = oracle.root(oracle.sums(X, X, boxsize=boxsize))[*pairs.T]
    assert_array_equal(np.sqrt(np.square(offsets).sum(axis=1)), distances)


def test_offsets_of_no_pairs_and_under_a_transform():
    for X in np.empty((0, 2)), [[0, 0]], [[0, 0], [5, 5]]:
        assert vicinal.KDTree(X).query_pairs(1, return_offsets=True)[1].shape == (0, 2)
    with pytest.raises(ValueError, match="return_offsets needs"):
        vicinal.KDTree([[1, 0]], metric="haversine").query_pairs(1, return_offsets=True)
