"""Inner products, packed bits, and rows that brute force keeps as they were given."""

import pickle

import numpy as np
import oracle
import pytest
from driver import STRUCTURES, Scenario, ask, assert_same
from point_sets import KINDS

import vicinal

R = np.random.default_rng
each_maker = pytest.mark.parametrize("make", [*STRUCTURES, vicinal.build_index])


def negated_products(X, Q):
    X, Q, total = X.astype(float), Q.astype(float), np.zeros((len(Q), len(X)))
    for first in range(min(8, X.shape[1])):
        strand = np.zeros_like(total)
        for axis in range(first, X.shape[1], 8):
            strand += Q[:, axis, None] * X[:, axis]
        total += strand
    return 0 - total


def differing_bits(X, Q):
    return np.bitwise_count((Q[:, None] ^ X).view(f"u{X.itemsize}")).sum(axis=2) * 1.0


def check_table(index, table, Q, k, mask=None):
    """Every kind of query agrees with a table of the distances from Q to each id."""
    table = np.where(np.isin(np.arange(table.shape[1]), index.ids()), table, np.inf)
    table = table if mask is None else np.where(mask, table, np.inf)
    order = table.argsort(axis=1, kind="stable")
    ranked = np.take_along_axis(table, order, 1)
    assert_same(index.query(Q, k, mask=mask), (ranked[:, :k], order[:, :k]))
    assert_same(index.query(Q[0], k, mask=mask), (ranked[0, :k], order[0, :k]))
    radii = ranked[:, k // 2]
    within = ranked <= radii[:, None]
    hits = index.query_radius(Q, radii, mask=mask)
    assert_same((hits.distances, hits.ids), (ranked[within], order[within]))
    assert_same(index.count_radius(Q, radii, mask=mask), within.sum(axis=1))
    found = index.query(Q, k, max_distance=radii, mask=mask)[1]
    assert_same(found, np.where(within, order, table.shape[1])[:, :k])


def check_own_points(index, table):
    others = table + np.diag(np.full(len(table), np.inf))
    assert_same(index.query_self(3)[1], others.argsort(axis=1, kind="stable")[:, :3])
    edges, weights = np.quantile(table, [0.01, 0.03], method="lower"), np.arange(len(table)) % 5.0
    assert_same(index.count_radius(None, edges[0]), (others <= edges[0]).sum(axis=1))
    pairs = np.argwhere(np.triu(table <= edges[1], 1))
    assert_same(index.query_pairs(edges[1]), pairs)
    bins = edges.searchsorted(table[*pairs.T])
    assert_same(index.count_pairs(edges), np.bincount(bins, minlength=2))
    totals = np.bincount(bins, weights[pairs].prod(axis=1), 2)
    assert_same(index.count_pairs(edges, weights=weights), totals)


@pytest.mark.parametrize(("d", "k"), [(3, 1), (13, 40), (70, 5)])
@pytest.mark.parametrize("kind", KINDS)
def test_inner_products_on_hostile_data(kind, d, k):
    rows = KINDS[kind](R(d), (2700, d))
    X, Q = np.split(rows / max(np.abs(rows).max() / 1e140, 1), [2500])
    Q[::3] *= R(0).choice([0, -1, 1e-30, -1e-6, 1e3], (len(Q[::3]), 1))
    check_table(vicinal.build_index(X, metric="inner_product"), negated_products(X, Q), Q, k)


@pytest.mark.parametrize("outlier", [1, 1e4, 1e12])
def test_the_screen_rules_out_products_however_long_one_row_is(outlier):
    X, Q = np.split(R(0).standard_normal((5300, 48)) * R(1).lognormal(size=(5300, 1)), [5000])
    X[77] *= outlier
    index = vicinal.BruteForce(X, metric="inner_product")
    check_table(index, negated_products(X, Q), Q, 5)
    assert 0 < index.survival < 0.05


@each_maker
@pytest.mark.parametrize("dtype", ["f8", "f2", "i1"])
def test_inner_products_with_masks_updates_and_storage(make, dtype):
    X, Q = np.split(R(0).integers(-3, 4, (1100, 9)).astype(dtype), [1000])
    index = make(X[:300], metric="inner_product")
    check_own_points(index, negated_products(X[:300], X[:300]))
    index.add(X[300:999]), index.add(X[999:]), index.remove(np.arange(0, 1000, 13))
    for each in index, pickle.loads(pickle.dumps(index)):
        for mask in None, R(1).random(1000) < 0.5, R(1).random(1000) < 0.03:
            check_table(each, negated_products(X, Q), Q, 6, mask)


def test_what_has_no_meaning_for_inner_products_is_refused():
    index = vicinal.KDTree([[1, 2]], metric="inner_product")
    for call, cause in [
        (lambda: index.query([1, 1], eps=0.1), "eps has no meaning"),
        (lambda: index.with_p(1), "inner_product"),
        (lambda: index.cells(), "no cells"),
        (lambda: index.query(np.array([1e200, 1])), "beyond the range"),
        (lambda: vicinal.build_index([[1]], metric="inner_product", boxsize=2), "boxsize"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()


@each_maker
@pytest.mark.parametrize(
    ("dtype", "width"), [("u1", 1), ("u1", 33), ("u2", 3), ("u8", 1), ("i8", 5)]
)
def test_packed_bits(make, dtype, width):
    size = np.dtype(dtype).itemsize * width
    X, Q = np.split(R(size).integers(0, 256, (3150, size), np.uint8).view(dtype), [3000])
    index = make(X[:300], metric="packed_hamming")
    check_own_points(index, differing_bits(X[:300], X[:300]))
    index.add(X[300:2999]), index.add(X[2999:]), index.remove([4, 5])
    for each in index, pickle.loads(pickle.dumps(index)):
        for mask in None, R(1).random(3000) < 0.3:
            check_table(each, differing_bits(X, Q), Q, 7, mask)
        assert each.nbytes < 3000 * (2.1 * size + 10) + 256 * size
    assert_same(index.points([0, 7]), X[[0, 7]].view(dtype.replace("i", "u")))


def test_packed_bits_as_python_integers_and_as_the_wrong_thing():
    index = vicinal.build_index([[2**64 - 1], [5]], metric="packed_hamming")
    assert_same(index.query([4], 2), (np.array([1.0, 63.0]), np.array([1, 0])))
    small = vicinal.build_index(np.uint8([[255, 1]]), metric="packed_hamming")
    assert small.query([254, 0])[0] == 2
    with pytest.raises(ValueError, match="position 1 that does not fit"):
        small.query([1, 256])
    with pytest.raises(ValueError, match="2 columns"):
        small.query(np.uint16([1]))
    for wrong in np.ones(2), np.ones(2, bool):
        with pytest.raises(TypeError, match="packbits"):
            small.query(wrong)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan", "hamming"])
@pytest.mark.parametrize("dtype", ["f4", "f2", "i1", "u1", "?"])
@pytest.mark.parametrize(("n", "d"), [(250, 5), (2600, 37)])
def test_compact_rows_answer_as_float64_does(metric, dtype, n, d):
    rows = R(0).standard_normal((n + 150, d)).cumsum(axis=1) * R(1).choice([1e-5, 9], (n + 150, d))
    rows = (rows > 1 if dtype == "?" else np.abs(rows) if dtype == "u1" else rows).astype(dtype)
    rows[:, d // 2] = 1
    X, Q = np.split(rows, [n])
    index = vicinal.BruteForce(X[:-60], metric=metric)
    index.add(X[-60:-1]), index.add(X[-1:])
    index = pickle.loads(pickle.dumps(index))
    assert index.nbytes < X.nbytes + 8 * n + 600
    scenario = Scenario(X, Q, 4, mask=R(2).random(n) < 0.5 if dtype == "f2" else None)
    wide = vicinal.KDTree(X.astype(float), metric=metric)
    expected = ask(wide, scenario)
    for question, answer in ask(index, scenario).items():
        assert_same(answer, expected[question], question)
    assert_same(index.query_self(2), wide.query_self(2))
    assert_same(index.subset([3, 9]).query(Q), wide.subset([3, 9]).query(Q))
    np.testing.assert_array_equal(index.points(), wide.points())


def test_every_float16_is_read_exactly():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    X = halves[np.isfinite(halves)].reshape(-1, 32)
    Q = R(0).standard_normal((2, 32)) * [[0], [1e-6]]
    assert_same(vicinal.BruteForce(X, p=1).query(Q, len(X)), oracle.query(X, Q, len(X), p=1))


@each_maker
@pytest.mark.parametrize(
    ("value", "cause"), [(np.inf, "inf in row 4000, column 0"), (0, "row 4000")]
)
def test_bad_compact_rows_are_named(make, value, cause):
    X = np.ones((5000, 20), np.float16)
    X[4000] = value
    with pytest.raises(ValueError, match=cause):
        make(X, metric="cosine")
    with pytest.raises(ValueError, match=cause):
        make(X[:9], metric="cosine").add(X)


@each_maker
def test_rows_of_mixed_types_are_not_rounded(make):
    parts = np.uint8([[200] * 9]), np.int8([[-7] * 9]), np.float16([[0.1] * 9]), [[0.1] * 9]
    index = make(parts[0])
    for count, rows in enumerate(parts[1:], 2):
        index.add(rows)
        np.testing.assert_array_equal(index.points(), np.vstack(parts[:count], dtype=float))


@each_maker
def test_a_point_on_the_edge_of_a_periodic_box_widens_nothing(make):
    assert make(np.float32([[0.25], [1]]), boxsize=1).points().dtype == np.float32
    assert make(np.float32([[-1e-9]]), boxsize=1).points() == 1 + np.float64(np.float32(-1e-9))
