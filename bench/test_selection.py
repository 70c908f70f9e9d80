"""Choosing k: one search a split, beside `GridSearchCV` over scikit-learn's estimators."""

import datasets
import numpy as np
import pytest
from sklearn import neighbors
from sklearn.model_selection import GridSearchCV, cross_val_score

import vicinal

KS = np.arange(1, 32, 2)
N_FOLDS = 5
SAMPLED = slice(2, None, 4)


def table(name):
    return datasets.points(name, "X_train"), datasets.load(name)["y_train"]


@pytest.mark.parametrize(
    ("kind", "name", "target"),
    [("Classifier", "letter", 30), ("Classifier", "vowel", None), ("Regressor", "pendigits", None)],
)
def test_16_values_of_k_in_5_folds(race, kind, name, target):
    X, y = table(name)
    if kind == "Regressor":
        X, y = X[:, 1:].copy(), X[:, 0].copy()
    k1s = KS / np.sqrt(len(X) * (1 - 1 / N_FOLDS))
    ours = getattr(vicinal, f"KNeighbors{kind}CV")(k1s, cv=N_FOLDS)
    plain = getattr(vicinal, f"KNeighbors{kind}")(int(KS[3]))
    assert ours.fit(X, y).cv_results_["mean_test_score"][3] == pytest.approx(
        cross_val_score(plain, X, y, cv=N_FOLDS).mean(), abs=1e-12
    )
    peer = getattr(neighbors, f"KNeighbors{kind}")()
    grid = GridSearchCV(peer, {"n_neighbors": KS[SAMPLED]}, cv=N_FOLDS, refit=False)
    race(
        lambda: ours.fit(X, y),
        {"GridSearchCV": lambda: grid.fit(X, y)},
        target=target,
        scale={"GridSearchCV": len(KS) / len(KS[SAMPLED])},
        case=f"{kind.lower()}, {name}",
    )


@pytest.mark.parametrize("name", ["vowel", "letter"])
def test_leave_one_out(race, name):
    """scikit-learn's fastest way is `score(None, y)`, once for each k."""
    X, y = table(name)
    ours = vicinal.KNeighborsClassifierCV()
    ks = np.unique(ours.fit(X, y).cv_results_["k"])

    def peer():
        return [neighbors.KNeighborsClassifier(k).fit(X, y).score(None, y) for k in ks[SAMPLED]]

    scale = {"scikit-learn": len(ks) / len(ks[SAMPLED])}
    race(lambda: ours.fit(X, y), {"scikit-learn": peer}, scale=scale)
