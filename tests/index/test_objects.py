"""Indexes, metrics and hits behave as Python objects should."""

import copy
import pickle
import pickletools
from importlib.metadata import version

import numpy as np
import pytest
from driver import assert_same

import vicinal

X = np.random.default_rng(0).random((30, 2))


class Labelled(vicinal.KDTree):
    __slots__ = ("unit",)

    def __init__(self, X, labels):
        super().__init__(X)
        self.labels, self.unit, self.itself = labels, "km", self


@pytest.mark.parametrize(
    ("duplicate", "is_deep"),
    [
        (lambda index: pickle.loads(pickle.dumps(index)), True),
        (copy.deepcopy, True),
        (copy.copy, False),
        (lambda index: index.with_p(1), False),
        (Labelled.with_sums, False),
    ],
)
def test_a_subclass_keeps_its_attributes(duplicate, is_deep):
    index = Labelled(X, ["a", "b"])
    other = duplicate(index)
    assert (type(other), other.labels, other.unit) == (Labelled, ["a", "b"], "km")
    assert (other.labels is not index.labels) == (other.itself is other) == is_deep
    other.add(X)
    assert (len(index), len(other)) == (30, 60)


def test_pickles_name_only_the_public_module():
    stored = [vicinal.KDTree(X), vicinal.BruteForce(X).query_radius(X, 1), vicinal.build_index]
    texts = {text for _, text, _ in pickletools.genops(pickle.dumps(stored)) if type(text) is str}
    assert "vicinal" in texts
    assert not any(text.startswith("vicinal.") for text in texts)


def test_a_metric_cannot_be_changed():
    weights = np.array([1.0, 2.0])
    index = vicinal.KDTree(X, feature_weights=weights, boxsize=1)
    whitened = vicinal.KDTree(X, metric="mahalanobis", metric_params={"V": np.eye(2)}).metric
    with pytest.raises(AttributeError, match="'p'"):
        index.metric.p = 1
    unpickled = pickle.loads(pickle.dumps(index.metric))
    for array in index.metric.weights, unpickled.periods, whitened.whitening, whitened.centre:
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 5
    weights[0] = 9
    assert index.metric.weights.tolist() == [1, 2]


@pytest.mark.parametrize(
    "queries", [slice(2), slice(None, None, -3), slice(0), [4, -1, 4], [], X[:, 0] < 0.5]
)
def test_hits_of_some_queries(queries):
    index = vicinal.KDTree(X)
    found, expected = index.query_radius(X, 0.3)[queries], index.query_radius(X[queries], 0.3)
    for name in "offsets", "ids", "distances":
        assert_same(getattr(found, name), getattr(expected, name))
    assert found.tocsr().shape == (len(X[queries]), 30)


def test_hits_of_one_query():
    hits = vicinal.KDTree(X).query_radius(X, 0)
    assert [ids.tolist() for _, ids in hits] == [[row] for row in range(30)]
    assert hits[np.int64(-1)][1].tolist() == [29]
    with pytest.raises(IndexError, match="no query 30"):
        hits[30]
    with pytest.raises(TypeError, match="slice"):
        hits[0, 1]


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (lambda _: vicinal.KDTree(X, leafsize=10), "KDTree.*'leafsize'.*vicinal.spatial.KDTree"),
        (lambda _: vicinal.build_index(X, leaf_size=10), "'leaf_size'.*leave it out"),
        (lambda index: index.query(X, distance_upper_bound=1), "use max_distance"),
        (lambda index: index.query(X, p=1), "with_p"),
        (lambda index: index.query(X, typo=1), "query.*'typo'$"),
        (lambda index: index.query_radius(X, 1, count_only=True), "use count_radius"),
        (lambda index: index.count_radius(X, 1, n_jobs=2), "use workers"),
        (lambda index: index.query_pairs(1, output_type="set"), "always an array"),
        (lambda index: index.query_ball_point(X, 1), "no attribute.*use query_radius"),
    ],
)
def test_another_librarys_names_get_advice(call, advice):
    with pytest.raises((TypeError, AttributeError), match=advice):
        call(vicinal.KDTree(X))


def test_the_version_is_the_installed_one():
    assert vicinal.__version__ == version("vicinal")
