"""Density, Bayes error, prototypes, boxes and weighting, beside scikit-learn's nearest thing."""

from functools import partial

import pytest
from labelled import table
from sklearn.feature_selection import SequentialFeatureSelector, f_classif, mutual_info_classif
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid, NearestNeighbors
from sklearn.preprocessing import StandardScaler

import vicinal

small_and_large = pytest.mark.parametrize("name", ["vowel", "magic", "skin"])


def by_threads(action):
    return {f"scikit-learn, n_jobs={n_jobs}": partial(action, n_jobs) for n_jobs in (1, -1)}


def classifying(classifier, X, y):
    return lambda: classifier.fit(X, y).predict(X[::10])


@small_and_large
def test_density(race, name):
    X, _ = table(name)
    Q = X[:: 1 + len(X) // 5000]
    model = vicinal.KNeighborsDensity()
    k = model.fit(X).k_
    race(
        lambda: model.fit(X).score_samples(Q),
        by_threads(lambda n_jobs: NearestNeighbors(n_jobs=n_jobs).fit(X).kneighbors(Q, k)),
        note="the peer only searches",
    )


@small_and_large
def test_bayes_error(race, name):
    X, y = table(name)
    race(
        lambda: vicinal.bayes_error_bounds(X, y),
        by_threads(lambda n_jobs: KNeighborsClassifier(1, n_jobs=n_jobs).fit(X, y).score(None, y)),
        note="the peer's leave-one-out score",
    )


@small_and_large
@pytest.mark.parametrize("n_prototypes", [1, 8])
def test_prototypes(race, n_prototypes, name):
    data = table(name)
    ours = vicinal.NearestPrototypeClassifier(n_prototypes, random_state=0)
    peer = NearestCentroid() if n_prototypes == 1 else KNeighborsClassifier(1)
    race(
        classifying(ours, *data),
        {f"scikit-learn {type(peer).__name__}": classifying(peer, *data)},
        note="" if n_prototypes == 1 else "for scale: the peer learns nothing",
    )


@small_and_large
def test_category_boxes(race, name):
    data = table(name)
    race(
        classifying(vicinal.CategoryBoxClassifier(), *data),
        {"scikit-learn 1-NN": classifying(KNeighborsClassifier(1), *data)},
        note="for scale: the peer learns nothing",
    )


FILTERS = {
    "standardize": StandardScaler().fit,
    "correlation": f_classif,
    "mutual_information": mutual_info_classif,
}


@pytest.mark.parametrize("name", ["vowel", "magic"])
@pytest.mark.parametrize("method", FILTERS)
def test_preset_weights(race, method, name):
    X, y = table(name)
    race(
        lambda: vicinal.FeatureWeighter(method).fit(X, y),
        {"scikit-learn": lambda: FILTERS[method](X, y)},
    )


@pytest.mark.parametrize("name", ["vowel", "magic"])
def test_wrapper_selection(race, name):
    X, y = table(name)
    ours = vicinal.FeatureWeighter("wrapper", n_features_to_select=3, max_samples=None)
    peer = SequentialFeatureSelector(KNeighborsClassifier(), n_features_to_select=3)
    race(
        lambda: ours.fit(X, y),
        {"scikit-learn": lambda: peer.fit(X, y)},
        note="the peer selects, but tunes no weights",
    )
