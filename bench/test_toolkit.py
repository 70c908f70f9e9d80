"""Density, Bayes error, prototypes, boxes and weighting, beside scikit-learn's nearest thing."""

from functools import partial

import numpy as np
import pytest
from labelled import table
from sklearn.cluster import KMeans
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
def test_class_means(race, name):
    data = table(name)
    race(
        classifying(vicinal.NearestPrototypeClassifier(), *data),
        {"scikit-learn NearestCentroid": classifying(NearestCentroid(), *data)},
    )


@small_and_large
def test_k_means_prototypes(race, name):
    X, y = table(name)
    classes, k = np.unique(y), 8

    def peer():
        centres = [KMeans(k, random_state=0).fit(X[y == c]).cluster_centers_ for c in classes]
        return KNeighborsClassifier(1).fit(np.vstack(centres), classes.repeat(k)).predict(X[::10])

    race(
        classifying(vicinal.NearestPrototypeClassifier(k, random_state=0), X, y),
        {"scikit-learn KMeans and 1-NN": peer},
    )


@small_and_large
def test_category_boxes(race, name):
    data = table(name)
    race(
        classifying(vicinal.CategoryBoxClassifier(), *data),
        {"scikit-learn 1-NN": classifying(KNeighborsClassifier(1), *data)},
        note="for scale: we classify every row to learn it, and the peer only a tenth",
    )


@small_and_large
def test_category_box_prediction(race, name):
    X, y = table(name)
    X, y, Q = X[::2], y[::2], X[1::2][:20_000]
    ours = vicinal.CategoryBoxClassifier().fit(X, y)
    peer = KNeighborsClassifier(1).fit(X, y)
    race(
        lambda: ours.predict(Q),
        by_threads(lambda n_jobs: peer.set_params(n_jobs=n_jobs).predict(Q)),
        note="the peer is 1-NN on all the rows",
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
