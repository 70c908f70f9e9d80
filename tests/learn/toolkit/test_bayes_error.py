import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import norm
from sklearn.datasets import load_diabetes, load_wine

from vicinal import bayes_error_bounds

R = np.random.default_rng


@pytest.mark.parametrize("n_classes", [2, 3, 5])
@pytest.mark.parametrize("gap", [1.0, 2.0, 4.0])
def test_brackets_the_known_error_of_gaussians(n_classes, gap):
    rng = R(0)
    y = rng.integers(n_classes, size=30_000)
    X = rng.normal(size=(len(y), 2))
    X[:, 0] += gap * y
    # Each of the c - 1 boundaries cuts a tail from the class on either side.
    bayes_error = 2 * (n_classes - 1) / n_classes * norm.cdf(-gap / 2)
    lower, upper = bayes_error_bounds(X, y)
    assert lower < bayes_error < upper < 2 * bayes_error


@pytest.mark.parametrize("levels", [3, 25, 10**9])
@pytest.mark.parametrize("p", [1, 2])
def test_inverts_the_inequality_from_the_leave_one_out_error(levels, p):
    rng = R(1)
    X = rng.integers(levels, size=(400, 2))
    y = np.where(rng.random(400) < 0.2, rng.integers(3, size=400), 3 * X[:, 0] // levels)
    distances = cdist(X, X, "minkowski", p=p) + np.diag(np.full(400, np.inf))
    nearest = distances == distances.min(axis=1, keepdims=True)
    error = ((nearest & (y != y[:, None])).sum(axis=1) / nearest.sum(axis=1)).mean()

    lower, upper = bayes_error_bounds(X, np.array(["a", "b", "c"])[y], p=p)
    assert upper == pytest.approx(error)
    assert lower * (2 - 3 / 2 * lower) == pytest.approx(error)
    assert lower < upper


def test_discrete_data_sorted_by_class():
    X = np.repeat([0, 1, 0, 1], [900, 100, 100, 900])[:, None]
    lower, upper = bayes_error_bounds(X, np.repeat([0, 1], 1000))
    assert (lower, upper) == pytest.approx((0.1, 0.18), abs=1e-3)


def test_extremes():
    line = np.arange(10.0)[:, None]
    assert bayes_error_bounds(line, np.arange(10) % 2) == (0.5, 0.5)
    assert bayes_error_bounds(line, np.zeros(10)) == (0, 0)
    assert bayes_error_bounds([[0], [1], [8], [9]], [0, 0, 1, 1]) == (0, 0)


def test_a_column_in_large_units_does_not_raise_the_bounds():
    X, y = load_wine(return_X_y=True)
    assert bayes_error_bounds(X, y) == bayes_error_bounds(X / X.std(axis=0), y)
    assert bayes_error_bounds(X, y)[1] == 8 / 178
    assert bayes_error_bounds(X, y, metric="euclidean")[1] == 41 / 178


def test_warns_of_a_regression_target():
    with pytest.warns(UserWarning, match="regression target"):
        bayes_error_bounds(*load_diabetes(return_X_y=True))


def test_a_zero_row_under_cosine_is_the_only_error():
    X, y = [[1, 0], [9, 1], [0, 1], [1, 9], [0, 0]], [0, 0, 1, 1, 2]
    assert bayes_error_bounds(X, y, metric="cosine")[1] == 1 / 5


@pytest.mark.parametrize("scale", [2.0**-700, 2.0**700])
def test_tiny_and_huge_units(scale):
    X, y = R(0).integers(30, size=(300, 2)), R(1).random(300) < 0.2
    assert bayes_error_bounds(X * scale, y) == pytest.approx(bayes_error_bounds(X, y), abs=0.02)


def test_feature_weights():
    X, y = [[0, 0], [0, 9], [1, 0], [1, 9]], [0, 0, 1, 1]
    assert bayes_error_bounds(X, y) == (0.5, 0.5)
    assert bayes_error_bounds(X, y, feature_weights=[1, 0.01]) == (0, 0)


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([[0]], [0], "at least 2 rows"),
        ([[0], [1]], [0], "shape"),
        ([[0], [1]], [0.5, 1], "continuous"),
        ([[0], [1]], ["a", None], "missing"),
        ([[0], [np.nan]], [0, 1], "row 1"),
        (np.ma.masked_equal([[0], [1]], 1), [0, 1], "mask"),
    ],
)
def test_bad_input(X, y, message):
    with pytest.raises(ValueError, match=message):
        bayes_error_bounds(X, y)
