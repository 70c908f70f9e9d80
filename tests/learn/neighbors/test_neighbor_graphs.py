import numpy as np
import pandas as pd
import pytest
from neighbor_definitions import distance_table, nearest, tied_table
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn import neighbors
from sklearn.cluster import DBSCAN
from sklearn.datasets import make_blobs, make_swiss_roll
from sklearn.manifold import TSNE, Isomap, trustworthiness
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

from vicinal import (
    KNeighborsTransformer,
    NearestNeighbors,
    RadiusNeighborsTransformer,
    kneighbors_graph,
    radius_neighbors_graph,
)


@pytest.mark.parametrize("include_self", [False, True, "auto"])
@pytest.mark.parametrize("mode", ["connectivity", "distance"])
def test_graphs_hold_the_neighbours(mode, include_self):
    X, _, _ = tied_table()
    has_self = mode == "connectivity" if include_self == "auto" else include_self
    table = distance_table(X, X if has_self else None)
    distances, ids = nearest(table, 4)
    if has_self:
        crowded_out = np.flatnonzero((ids != np.arange(len(X))[:, None]).all(axis=1))
        ids[crowded_out, -1] = crowded_out
    for source in (X, NearestNeighbors().fit(X)):
        graph = kneighbors_graph(source, 4, mode=mode, include_self=include_self)
        assert_array_equal(graph.indices.reshape(-1, 4), ids)
        assert_array_equal(graph.data.reshape(-1, 4), distances if mode == "distance" else 1)
        graph = radius_neighbors_graph(source, 1, mode=mode, include_self=include_self)
        assert_array_equal(graph.tocoo().coords, np.nonzero(table <= 1))
        assert_array_equal(graph.data, table[table <= 1] if mode == "distance" else 1)
    assert type(graph) is type(neighbors.radius_neighbors_graph(X, 1))


@pytest.mark.parametrize("form", [np.array, csr_array])
def test_a_row_is_its_own_neighbour_among_many_copies(form):
    X = form([[0], [0], [0], [0], [5]])
    for graph in (
        kneighbors_graph(X, 2, include_self=True),
        KNeighborsTransformer(n_neighbors=2, mode="connectivity").fit_transform(X),
    ):
        assert_array_equal(graph.diagonal(), 1)
        assert_array_equal(graph.indices, [0, 1, 0, 1, 0, 2, 0, 3, 4, 0])
    graph = KNeighborsTransformer(n_neighbors=1).fit_transform(X)
    assert_array_equal(graph.indices, [0, 1, 0, 1, 0, 2, 0, 3, 4, 0])
    assert_array_equal(graph.data, [0] * 9 + [5])


@pytest.mark.parametrize("graph", [kneighbors_graph, radius_neighbors_graph])
def test_bad_arguments(graph):
    X = [[0], [1], [5]]
    with pytest.raises(TypeError, match="None"):
        graph(X, None)
    with pytest.raises(ValueError, match="include_self"):
        graph(X, 1, include_self="yes")
    with pytest.raises(ValueError, match="differs"):
        graph(NearestNeighbors(p=1).fit(X), 1)


def test_zero_distances_are_stored():
    graph = radius_neighbors_graph([[0], [0], [5]], 1, mode="distance").tocoo()
    assert_array_equal([graph.row, graph.col, graph.data], [[0, 1], [1, 0], [0, 0]])


@pytest.mark.filterwarnings("error")
def test_a_data_frame_with_itself_included():
    frame = pd.DataFrame({"x": [0, 1, 5]})
    assert_array_equal(kneighbors_graph(frame, 1, include_self=True).toarray(), np.eye(3))


def test_feeds_isomap():
    X, _ = make_swiss_roll(200, random_state=0)
    chain = make_pipeline(
        KNeighborsTransformer(n_neighbors=10), Isomap(n_neighbors=10, metric="precomputed")
    )
    assert_allclose(chain.fit_transform(X), Isomap(n_neighbors=10).fit_transform(X), atol=1e-6)


def test_feeds_tsne():
    X, _ = make_blobs(80, n_features=5, centers=4, random_state=0)
    options = {"perplexity": 5, "init": "random", "random_state": 0, "max_iter": 300}
    chain = make_pipeline(
        KNeighborsTransformer(n_neighbors=16), TSNE(metric="precomputed", **options)
    )
    with threadpool_limits(1):  # on so few rows OpenMP's threads only wait for each other
        assert trustworthiness(X, chain.fit_transform(X)) > 0.9


def test_feeds_dbscan():
    X, _ = make_blobs(300, random_state=0)
    chain = make_pipeline(RadiusNeighborsTransformer(radius=0.4), DBSCAN(0.4, metric="precomputed"))
    expected = DBSCAN(0.4).fit_predict(X)
    assert len(set(expected)) > 3
    assert_array_equal(chain.fit_predict(X), expected)
