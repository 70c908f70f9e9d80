"""A distance that float64 can hold is returned, even where its sum of powers cannot be held."""

import ctypes
import ctypes.util
import platform
from decimal import Decimal

import numpy as np
import oracle
import pytest
from driver import STRUCTURES, Scenario, ask, assert_same, each_structure

import vicinal

R = np.random.default_rng


@each_structure
@pytest.mark.parametrize(
    ("unit", "options"),
    [
        (100, {"p": 400}),
        (0.01, {"p": 400}),
        (100, {"p": 1e9}),
        (1e200, {}),
        (1e-200, {}),
        (1e-160, {}),
        (1e-320, {}),
        (1e120, {"p": 3}),
        (1e-120, {"p": 3}),
        (8e307, {"p": 1}),
        (1, {"feature_weights": [1e200]}),
        (1, {"feature_weights": [1e-200]}),
        (1e-200, {"feature_weights": [1e-110], "p": 1}),
        (8e307, {}),
        (1e-200, {"p": 2.5}),
        (1e200, {"boxsize": 1e202}),
        (1e200, {"metric": "mahalanobis", "metric_params": {"V": [[1]]}}),
        (1e-200, {"metric": "mahalanobis", "metric_params": {"V": [[1]]}}),
    ],
)
def test_overflow_and_underflow_give_the_right_answer(structure, unit, options):
    step = unit * options.get("feature_weights", [1])[0]
    query, r = [1.9 * unit], 0.5 * step
    index = structure(np.arange(3.0)[:, None] * unit, **options)
    distances, ids = index.query(query, 2)
    assert ids.tolist() == [2, 1]
    np.testing.assert_allclose(distances, [0.1 * step, 0.9 * step], rtol=1e-9, atol=1e-323)
    assert index.query_self()[1].ravel().tolist() == [1, 0, 1]
    assert index.query(query, 2, max_distance=r)[1].tolist() == [2, 3]
    assert index.query_radius(query, r).ids.tolist() == [2]
    assert index.count_radius(query, r) == 1
    assert index.query_pairs(3 * r).tolist() == [[0, 1], [1, 2]]
    assert index.count_pairs([r, 3 * r, 4.2 * r]).tolist() == [0, 2, 1]
    assert index.count_radius(query, 0) == 0
    assert index.query_pairs(0).size == index.count_pairs([0]) == 0


def true_distances(X, q, p):
    """Decimal arithmetic has no range to leave."""
    power = Decimal(p)
    sums = (
        sum(abs(Decimal(a) - Decimal(b)) ** power for a, b in zip(x, q, strict=True)) for x in X
    )
    return np.array([float(total ** (1 / power)) for total in sums])


def of_all_sizes(seed, n, d):
    """Rows like a confident classifier's probabilities, with some copies and some huge values."""
    rng = R(seed)
    rows = rng.uniform(1, 2, (n, d)) * 10.0 ** rng.choice([-310, -250, -160, -3, 200], (n, 1))
    rows[:, 0] = rng.integers(2, size=n)
    rows[::7] = rows[3]
    return rows


@each_structure
@pytest.mark.parametrize(("p", "d"), [(2, 2), (2, 11), (3, 3), (2.5, 3)])
def test_distances_of_every_size_in_one_row(structure, p, d):
    X, Q = np.split(of_all_sizes(d, 126, d), [120])
    index = structure(X, p=p)
    distances, ids = index.query(Q, 120)
    for q, found, order in zip(Q, distances, ids, strict=True):
        assert sorted(order) == list(range(120))
        np.testing.assert_allclose(found, true_distances(X[order], q, p), rtol=1e-12, atol=1e-323)
        assert (np.diff(found) >= 0).all()
    for k in (1, 5, 40, 100):
        assert_same(index.query(Q, k), (distances[:, :k], ids[:, :k]))
        radii = distances[:, k]
        within = distances <= radii[:, None]
        assert_same(index.count_radius(Q, radii), within.sum(axis=1))
        hits = index.query_radius(Q, radii)
        assert_same(hits.distances, distances[within])
        assert_same(np.sort(hits[0][1]), index.query_radius(Q, radii, order="id")[0][1])
        assert_same(index.query(Q, 120, max_distance=radii)[1], np.where(within, ids, 120))


@pytest.mark.parametrize("seed", range(6))
def test_every_structure_gives_one_answer(seed):
    X, Q = np.split(of_all_sizes(seed, 330, [2, 3, 12][seed % 3]), [290])
    scenario = Scenario(X, Q, 9, mask=R(seed).random(290) < 0.8 if seed % 2 else None)
    expected, *others = (ask(structure(X), scenario) for structure in STRUCTURES)
    for answers in others:
        for question, answer in answers.items():
            assert_same(answer, expected[question], question)


@each_structure
@pytest.mark.parametrize("scale", [2.0**-700, 2.0**700])
def test_scaling_by_a_power_of_two_scales_the_distances_exactly(structure, scale):
    X, Q = np.split(R(0).random((3100, 3)), [3000])
    distances, ids = oracle.query(X, Q, 4)
    assert_same(structure(X * scale).query(Q * scale, 4), (distances * scale, ids))


@each_structure
@pytest.mark.parametrize("d", [2, 20])
def test_the_largest_floats_as_sentinels(structure, d):
    X, Q = np.split(R(0).random((6300, d)), [6000])
    X[5, 0], X[6, 0], Q[0, 0] = np.nan_to_num([np.inf, -np.inf, np.inf])
    distances, ids = structure(X).query(Q, 2)
    mask = ~np.isin(np.arange(6000), [5, 6])
    clean = np.where(mask[:, None], X, 0)
    assert_same((distances[1:20], ids[1:20]), oracle.query(clean, Q[1:20], 2, mask=mask))
    assert (ids[0, 0], distances[0, 1]) == (5, Q[0, 0])
    with pytest.raises(ValueError, match="row 5, column 0 beyond"):
        structure(X, feature_weights=np.arange(d))


def test_tiny_angles():
    index = vicinal.KDTree([[2e-200, 0], [1e-200, 0], [1, 1]], metric="haversine")
    assert_same(index.query([0, 0], 2), (np.array([1e-200, 2e-200]), np.array([1, 0])))


@pytest.mark.skipif(
    platform.platform().count("x86_64-with-glibc") == 0, reason="sets glibc's fenv_t"
)
@pytest.mark.parametrize("bits", [0x8040, 0x2000, 0x4000], ids=["flush to zero", "down", "up"])
@pytest.mark.parametrize(
    ("scale", "options"),
    [(1, {}), (1, {"p": 2.5}), (1e-310, {}), (1, {"metric": "cosine"}), (3, {"boxsize": 0.7})],
    ids=str,
)
def test_another_librarys_floating_point_state_changes_nothing(bits, scale, options):
    X, Q = np.split(scale * R(0).random((3000, 3)), [2900])
    r = float(vicinal.KDTree(X, **options).query(Q[0], 3)[0][-1])

    def answers():
        index = vicinal.build_index(X[:-1], **options)
        index.add(X[-1:])
        small = index.query(Q[0], 3, max_distance=r)
        return small, index.query_self(3), index.query_radius(Q, r), index.query_pairs(r)

    libm, state = ctypes.CDLL(ctypes.util.find_library("m")), (ctypes.c_uint32 * 8)()
    expected = answers()
    libm.fegetenv(state)
    usual = state[7]  # the SSE control register
    try:
        state[7] = usual | bits
        libm.fesetenv(state)
        found = answers()
        libm.fegetenv(state)
        assert state[7] & bits == bits
    finally:
        state[7] = usual
        libm.fesetenv(state)
    for ours, theirs in zip(found, expected, strict=True):
        assert_same(ours, theirs)
