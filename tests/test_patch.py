"""Under `vicinal.patch()` other libraries use our classes, and programs that worked still do."""

import copy
import importlib
import multiprocessing
import pickle
import sys
import types
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
import scipy.interpolate
import scipy.spatial
import sklearn.cluster
import sklearn.impute
import sklearn.manifold
import sklearn.neighbors
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_selection import mutual_info_classif, mutual_info_regression

import vicinal
from vicinal import patching

X, Q = np.split(np.random.default_rng(0).random((140, 2)), [120])
Y = (X[:, 0] > X[:, 1]).astype(int)

LIBRARY = """
import scipy.spatial
from scipy.spatial import cKDTree
from sklearn import neighbors
from sklearn.neighbors import NearestNeighbors as Search

TREE_LIST = [scipy.spatial.KDTree, cKDTree]
TREE_TUPLE = (scipy.spatial.KDTree, cKDTree)


class Doubled(cKDTree):
    def __init__(self, data):
        cKDTree.__init__(self, 2 * data)

    def query(self, x):
        return cKDTree.query(self, 2 * x)


class Three(neighbors.KNeighborsClassifier):
    def __init__(self):
        neighbors.KNeighborsClassifier.__init__(self, 3)

    def fit(self, X, y):
        return neighbors.KNeighborsClassifier.fit(self, X, y)
"""


@pytest.fixture(autouse=True)
def unpatched_afterwards():
    yield
    vicinal.unpatch()


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Import a new module with the given source."""
    monkeypatch.syspath_prepend(tmp_path)

    def load_source(source=LIBRARY):
        (tmp_path / "some_library.py").write_text(source, encoding="utf-8")
        importlib.invalidate_caches()
        return importlib.import_module("some_library")

    yield load_source
    sys.modules.pop("some_library", None)


def round_trip(value):
    return pickle.loads(pickle.dumps(value))


def everything_patchable():
    """The ids of what every module, and each class that takes part, holds under each name."""
    spaces = patching._namespaces()
    for module in scipy.spatial, vicinal.spatial, vicinal.neighbors:
        classes = [value for value in vars(module).values() if isinstance(value, type)]
        spaces |= {cls: vars(cls) for cls in classes}
    return {
        (owner, name): id(value)
        for owner, space in spaces.items()
        for name, value in list(space.items())
        if callable(value) or isinstance(value, patching._ByOwner)
    }


def test_names_are_replaced_and_reported(load):
    library = load()
    replaced = vicinal.patch().replaced
    assert scipy.spatial.cKDTree is library.cKDTree is vicinal.spatial.cKDTree
    assert sklearn.neighbors.KDTree is vicinal.neighbors.KDTree
    assert library.Search is vicinal.NearestNeighbors
    assert (sklearn.cluster.DBSCAN, sklearn.impute.KNNImputer) == (
        vicinal.DBSCAN,
        vicinal.KNNImputer,
    )
    assert (
        library.TREE_LIST == list(library.TREE_TUPLE) == [vicinal.spatial.KDTree, library.cKDTree]
    )
    assert {"some_library.Search", "scipy.spatial.KDTree"} <= set(replaced)
    assert vicinal.patch().replaced == replaced


def test_unpatch_restores_everything(load):
    library = load()
    vicinal.patch(), vicinal.unpatch()  # This imports all that takes part.
    before, trees = everything_patchable(), library.TREE_TUPLE
    vicinal.patch(), vicinal.patch()
    assert everything_patchable() != before
    vicinal.unpatch(), vicinal.unpatch()
    assert everything_patchable() == before
    assert library.TREE_LIST == list(library.TREE_TUPLE) == list(trees)
    assert not isinstance(sklearn.neighbors.NearestNeighbors(), vicinal.NearestNeighbors)


def test_lazy_imports_follow_the_patch_and_are_not_woken(load, monkeypatch):
    with monkeypatch.context() as hidden:
        # An import from a module that is already loaded would run at once.
        hidden.delitem(sys.modules, "scipy.spatial")
        hidden.delitem(sys.modules, "sklearn.neighbors")
        library = load(
            "lazy from scipy.spatial import KDTree, cKDTree\n"
            "lazy from sklearn.neighbors import BallTree, NearestNeighbors\n"
            "lazy import a_module_that_is_missing\n"
        )
    early = library.cKDTree
    with vicinal.patch():
        assert library.cKDTree is vicinal.spatial.cKDTree
        assert library.KDTree is vicinal.spatial.KDTree
        assert library.NearestNeighbors is vicinal.NearestNeighbors
    assert type(vars(library)["BallTree"]) is types.LazyImportType
    assert library.cKDTree is early
    assert library.KDTree is scipy.spatial.KDTree is not vicinal.spatial.KDTree
    assert library.NearestNeighbors is sklearn.neighbors.NearestNeighbors
    assert library.BallTree is sklearn.neighbors.BallTree


def test_only_the_outermost_block_unpatches():
    def fail_inside():
        with vicinal.patch():
            with vicinal.patch():
                pass
            raise KeyError(scipy.spatial.KDTree.__module__)

    with pytest.raises(KeyError, match="vicinal"):
        fail_inside()
    assert scipy.spatial.KDTree is not vicinal.spatial.KDTree


def test_a_name_that_the_program_changed_is_left_alone(load):
    library = load()
    with vicinal.patch():
        library.Search = None
        del library.cKDTree
    assert library.Search is None
    assert not hasattr(library, "cKDTree")


def test_a_module_imported_under_the_patch_is_restored(load):
    with vicinal.patch():
        library = load()
        assert library.Search is vicinal.NearestNeighbors
    assert library.Search is sklearn.neighbors.NearestNeighbors


def test_a_module_that_asked_for_our_class_keeps_it(load):
    with vicinal.patch():
        library = load("from vicinal import NearestNeighbors")
    assert library.NearestNeighbors is vicinal.NearestNeighbors


@pytest.mark.parametrize("is_defined_patched", [False, True])
def test_subclasses_that_name_their_base_work_on_both_sides(load, is_defined_patched):
    ids = scipy.spatial.KDTree(X).query(Q)[1]
    labels = sklearn.neighbors.KNeighborsClassifier(3).fit(X, Y).predict(Q)
    if is_defined_patched:
        vicinal.patch()
    library = load()
    for switch in vicinal.patch, vicinal.unpatch:
        switch()
        assert_array_equal(library.Doubled(X).query(Q)[1], ids)
        assert_array_equal(round_trip(library.Three().fit(X, Y)).predict(Q), labels)


@pytest.mark.parametrize(
    ("module", "name"),
    [
        (scipy.spatial, "KDTree"),
        (scipy.spatial, "cKDTree"),
        (sklearn.neighbors, "KDTree"),
        (sklearn.neighbors, "BallTree"),
    ],
)
def test_trees_pickle_across_the_patch(module, name):
    theirs = getattr(module, name)(X)
    with vicinal.patch():
        ours, restored = getattr(module, name)(X), round_trip(theirs)
        assert type(restored) is type(theirs) is not type(ours)
        assert isinstance(theirs, getattr(module, name))
        assert issubclass(type(theirs), getattr(module, name))
        stored = pickle.dumps(ours)
    for tree in pickle.loads(stored), copy.deepcopy(ours), restored:
        assert_allclose(tree.query(Q, 2), theirs.query(Q, 2))


def test_a_model_fitted_under_the_patch_outlasts_it():
    earlier = sklearn.manifold.Isomap().fit(X)
    with vicinal.patch():
        model = sklearn.manifold.Isomap().fit(X)
        assert isinstance(earlier.nbrs_, sklearn.neighbors.NearestNeighbors)
        expected = round_trip(earlier).transform(Q)
    assert type(model.nbrs_) is vicinal.NearestNeighbors
    assert_allclose(round_trip(model).transform(Q), expected, atol=1e-9)


def test_trees_from_both_sides_pair_up():
    theirs = scipy.spatial.KDTree(X)
    expected = theirs.count_neighbors(theirs, 0.2)
    with vicinal.patch():
        ours = scipy.spatial.KDTree(X)
        assert theirs.count_neighbors(ours, 0.2) == ours.count_neighbors(theirs, 0.2) == expected


@pytest.mark.parametrize("method", patching.METHODS_OF_TWO_TREES)
def test_scipys_compiled_methods_refuse_our_trees(method):
    theirs = scipy.spatial.cKDTree(X)
    with vicinal.patch(), pytest.raises(TypeError, match="other"):
        getattr(theirs, method)(scipy.spatial.cKDTree(X), 0.2)


@pytest.mark.parametrize(
    "call",
    [
        lambda: scipy.interpolate.griddata(X, Y, Q, method="nearest"),
        lambda: scipy.interpolate.RBFInterpolator(X, Y, neighbors=9)(Q),
        lambda: mutual_info_regression(X, X.sum(axis=1), random_state=0),
        lambda: mutual_info_classif(X, Y, random_state=0),
        lambda: sklearn.cluster.DBSCAN(0.08).fit_predict(X),
        lambda: sklearn.cluster.OPTICS().fit(X).core_distances_,
        lambda: sklearn.neighbors.KernelDensity().fit(X).score_samples(Q),
        lambda: sklearn.neighbors.kneighbors_graph(X, 3, mode="distance").toarray(),
    ],
)
def test_other_libraries_give_the_same_results(call):
    expected = call()
    with vicinal.patch():
        assert_allclose(call(), expected, atol=1e-9)


def test_worker_processes_can_be_patched():
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, initializer=vicinal.patch) as pool:
        assert pool.submit(eval, "__import__('scipy').spatial.KDTree").result() is (
            vicinal.spatial.KDTree
        )
        assert "scipy.spatial.KDTree" in pool.submit(vicinal.patch).result().replaced
