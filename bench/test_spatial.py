"""vicinal.spatial against scipy.spatial, through the same calls, on one thread."""

import numpy as np
import pytest
import scipy.spatial
from balls import Ball, clouds, densities
from pykdtree.kdtree import KDTree as PyKDTree

import vicinal
from vicinal.spatial import cKDTree

pytestmark = pytest.mark.usefixtures("one_thread")


@pytest.fixture
def race_scipy(race):
    """Race a function of a tree on each of the point sets."""

    def run(call, *point_sets, **fields):
        ours = [cKDTree(points) for points in point_sets]
        theirs = [scipy.spatial.cKDTree(points) for points in point_sets]
        # Memory that the process has never touched can cost more than a large result does.
        call(*ours), call(*theirs)
        race(lambda: call(*ours), {"scipy": lambda: call(*theirs)}, target=3, **fields)

    return run


@clouds
@densities
def test_query_ball_point(race_scipy, cloud, hits):
    ball = Ball.around(cloud, hits)
    race_scipy(lambda tree: tree.query_ball_point(ball.queries, ball.r), ball.points)


@densities
def test_query_ball_point_lengths(race_scipy, hits):
    ball = Ball.around("uniform", hits)
    race_scipy(
        lambda tree: tree.query_ball_point(ball.queries, ball.r, return_length=True), ball.points
    )


@densities
def test_query_ball_tree(race_scipy, hits):
    ball = Ball.around("uniform", hits)
    race_scipy(lambda a, b: a.query_ball_tree(b, ball.r), ball.queries, ball.points)


@pytest.mark.parametrize(
    ("output_type", "hits"),
    [("ndarray", 5), ("ndarray", 100), ("ndarray", 2000), ("set", 5), ("set", 100)],
)
def test_query_pairs(race_scipy, output_type, hits):
    ball = Ball.among("uniform", hits)
    race_scipy(lambda tree: tree.query_pairs(ball.r, output_type=output_type), ball.points)


@pytest.mark.parametrize("hits", [5, 500], ids="{} hits".format)
@pytest.mark.parametrize("kind", ["one radius", "20 bins", "20 weighted bins"])
def test_count_neighbors(race_scipy, kind, hits):
    ball = Ball.among("uniform", hits)
    r = ball.r if kind == "one radius" else np.linspace(0, ball.r, 20)
    weights = np.random.default_rng(0).random(len(ball.points)) if "weighted" in kind else None
    race_scipy(lambda tree: tree.count_neighbors(tree, r, 2, weights, False), ball.points)


@pytest.mark.parametrize("output_type", ["coo_matrix", "dok_matrix", "dict"])
def test_sparse_distance_matrix(race_scipy, output_type):
    ball = Ball.among("uniform", 25)
    race_scipy(lambda tree: tree.sparse_distance_matrix(tree, ball.r, 2, output_type), ball.points)


@pytest.mark.parametrize("return_length", [False, True], ids=["ids", "length"])
@pytest.mark.parametrize("hits", [5, 100], ids="{} hits".format)
def test_one_ball_a_call(race_scipy, hits, return_length):
    points, queries, r = Ball.around("lidar_autzen", hits)
    rows = list(queries[:3000])
    race_scipy(
        lambda tree: [tree.query_ball_point(row, r, return_length=return_length) for row in rows],
        points,
    )


@pytest.mark.parametrize("p", [1.5, 3])
def test_other_powers(race_scipy, p):
    ball = Ball.around("uniform", 100)
    race_scipy(lambda tree: tree.query(ball.queries, 8, p=p), ball.points)


def test_periodic_box(race):
    points, queries, _ = Ball.around("uniform", 5)
    ours, theirs = (cls(points, boxsize=1) for cls in (cKDTree, scipy.spatial.cKDTree))
    race(lambda: ours.query(queries, 8), {"scipy": lambda: theirs.query(queries, 8)}, target=3)


@pytest.mark.parametrize("n", [50, 1000], ids="{} points".format)
@pytest.mark.parametrize("method", ["query_ball_tree", "query_pairs", "count_neighbors"])
def test_small_trees(race_scipy, method, n):
    points, r = np.random.default_rng(0).random((n, 2)), (2 / n) ** 0.5

    def calls(tree):
        arguments = (r,) if method == "query_pairs" else (tree, r)
        return [getattr(tree, method)(*arguments) for _ in range(20)]

    race_scipy(calls, points)


@pytest.mark.parametrize("k", [1, 10])
@pytest.mark.parametrize("build", [vicinal.build_index, cKDTree], ids=["native", "cKDTree"])
def test_one_query_a_call(race, build, k):
    rng = np.random.default_rng(0)
    points, queries = rng.random((100_000, 3)), list(rng.random((5_000, 1, 3)))

    def loop(tree):
        return lambda: [tree.query(query, k) for query in queries]

    race(loop(build(points)), {"pykdtree": loop(PyKDTree(points))}, target=1)
