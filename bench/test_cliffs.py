"""Tables, filters and updates on which a wrong route is many times slower. Build plus query."""

import datasets
import faiss
import flannrust
import numpy as np
import pytest
from scipy.spatial import cKDTree

import vicinal
from vicinal import spatial

pytestmark = pytest.mark.usefixtures("one_thread")

R = np.random.default_rng
TARGETS = {"group": "build and query", "target": 1, "mean_target": 2}


def timestamped(n, d):
    X = R(0).standard_normal((n, d))
    X[:, 0] = 60 * np.arange(n)
    return X, X[::10] + 0.1


def walk():
    X = R(0).standard_normal((500_000, 12)).cumsum(axis=0)
    return X, X[::10] + 0.1


def census():
    rng, n = R(0), 440_000
    columns = (
        rng.lognormal(10.5, 0.7, n).round(),
        rng.integers(18, 90, n),
        rng.poisson(2, (12, n)).T,
    )
    return np.split(np.column_stack(columns), [400_000])


def sentinels():
    X, Q = np.split(R(0).standard_normal((1_020_000, 3)), [1_000_000])
    Q[:, 0] = -9999
    return X, Q


TABLES = {
    "200k x 12 with a timestamp": lambda: timestamped(200_000, 12),
    "100k x 64 with a timestamp": lambda: timestamped(100_000, 64),
    "random walk, 500k x 12": walk,
    "unscaled income, age and counts, 400k x 14": census,
    "1M x 3, queries at x = -9999": sentinels,
}


@pytest.mark.parametrize("case", TABLES)
def test_tables(race, case):
    X, Q = TABLES[case]()
    peers = {"SciPy": lambda: cKDTree(X).query(Q, 5)}
    race(lambda: vicinal.build_index(X).query(Q, 5), peers, **TARGETS)


def test_another_p(race):
    X, Q = np.split(R(0).random((55_000, 2)) @ R(1).standard_normal((2, 40)), [50_000])
    peers = {"SciPy": lambda: cKDTree(X).query(Q, 5, p=np.inf)}
    case = "a plane in 40-D, 50k, cKDTree asked under p=inf"
    race(lambda: spatial.cKDTree(X).query(Q, 5, p=np.inf), peers, case=case, **TARGETS)


def test_a_tenth_of_the_queries_among_masked_points(race):
    X, Q = np.split(R(0).random((1_100_000, 2)), [1_000_000])
    Q[:, 0] = Q[:, 0] / 2 + 0.5 * (R(1).random(len(Q)) < 0.1)
    mask = X[:, 0] < 0.5
    peers = {"SciPy on those rows": lambda: cKDTree(X[mask]).query(Q, 5)}
    case = "1M x 2, a tenth of the queries among masked points"
    race(lambda: vicinal.build_index(X).query(Q, 5, mask=mask), peers, case=case, **TARGETS)


def test_a_removed_region(race):
    X, Q = np.split(R(0).random((1_200_000, 2)), [1_000_000])

    def ours():
        index = vicinal.build_index(X)
        index.remove(np.flatnonzero(X[:, 0] > 0.8))
        index.query(Q, 5)

    peers = {"SciPy on the rest": lambda: cKDTree(X[X[:, 0] <= 0.8]).query(Q, 5)}
    race(ours, peers, case="1M x 2, one side removed", **TARGETS)


@pytest.mark.parametrize("n_masks", [1, 50], ids=["one mask", "a new mask each call"])
def test_one_query_under_a_selective_mask(race, n_masks, request):
    X, Q = np.split(R(0).permutation(datasets.points("wordllama", dtype=np.float32)), [31_000])
    masks = R(1).random((n_masks, len(X))) < 0.005

    def ours():
        index = vicinal.build_index(X)
        for i, q in enumerate(Q):
            index.query(q, 10, mask=masks[i % n_masks])

    def theirs():
        index, bitmaps = (
            faiss.IndexFlatL2(X.shape[1]),
            np.packbits(masks, axis=1, bitorder="little"),
        )
        index.add(X)
        for i, q in enumerate(Q):
            selector = faiss.IDSelectorBitmap(bitmaps[i % n_masks])
            index.search(q[None], 10, params=faiss.SearchParameters(sel=selector))

    case = f"wordllama, 0.5% allowed, one query a call, {request.node.callspec.id}"
    race(ours, {"faiss with a bitmap": theirs}, case=case, **TARGETS)


def test_adding_and_asking_in_turn(race):
    X, Q = R(0).random((2, 20_000, 1, 3))

    def ours():
        index = vicinal.build_index(X[0])
        for x, q in zip(X, Q, strict=True):
            index.add(x)
            index.query(q)

    def theirs():
        tree = flannrust.DynamicKDTree(3, dtype="float64")
        for x, q in zip(X, Q, strict=True):
            tree.add_points(x)
            tree.query(q)

    race(
        ours,
        {"flannrust": theirs},
        1 / 1.5,
        group="updates",
        case="add a point and ask, 20,000 times",
    )


def test_removing_one_id_at_a_time(race):
    def remove_from(n):
        index, ids = vicinal.KDTree(R(0).random((n, 3))), iter(R(1).permutation(n))
        return lambda: [index.remove([next(ids)]) for _ in range(10)]

    case = "remove one id from 2M points"
    race(
        remove_from(2_000_000), {"from 200k": remove_from(200_000)}, 0.8, group="updates", case=case
    )


def test_ordinary_queries_after_far_ones(race):
    X, Q = np.split(R(0).standard_normal((52_000, 128)), [50_000])
    index, undisturbed = vicinal.BruteForce(X), vicinal.BruteForce(X)
    index.query(Q, 5), undisturbed.query(Q, 5)
    for q in Q[:10]:
        index.query(q + 1000, 5)
    case = "50k x 128, after ten queries that lay 1,000 away"
    peers = {"itself, undisturbed": lambda: undisturbed.query(Q, 5)}
    race(lambda: index.query(Q, 5), peers, 0.9, group="recovery", case=case)
