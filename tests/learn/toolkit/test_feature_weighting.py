import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.special import digamma
from scipy.stats import f_oneway
from sklearn.datasets import load_diabetes
from sklearn.feature_selection import mutual_info_classif
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from vicinal import FeatureWeighter

R = np.random.default_rng
METHODS = ["standardize", "correlation", "mutual_information", "wrapper"]


def noisy_axis(noise, n_noisy=1, seed=0, n=300):
    """Three classes that lie apart on the first axis; noise on the others."""
    rng = R(seed)
    y = rng.integers(3, size=n)
    return np.c_[rng.normal(y, 0.12), rng.normal(0, noise, (n, n_noisy))], y


def exclusive_or(n=400):
    X = R(0).uniform(-1, 1, (n, 6))
    return X, X[:, 1] * X[:, 4] > 0


def accuracy(weighter, noise, n_noisy=1):
    model = make_pipeline(weighter, KNeighborsClassifier()).fit(*noisy_axis(noise, n_noisy))
    return model.score(*noisy_axis(noise, n_noisy, seed=1))


def leave_one_out_error(X, y):
    nearest = np.argsort(cdist(X, X), axis=1)[:, 1:6]
    return np.mean((y[nearest].mean(axis=1) > 0.5) != y)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("noise", [1e-200, 1, 100, 1e9, 1e200])
def test_rescues_the_noisy_axis(method, noise):
    assert accuracy(FeatureWeighter(method), noise) > 0.97


def test_the_noisy_axis_needs_rescuing():
    assert accuracy("passthrough", 1000) < 0.6


@pytest.mark.parametrize("method", METHODS[1:])
def test_beats_standardising_among_many_noisy_axes(method):
    assert accuracy(FeatureWeighter("standardize"), 100, 20) < 0.85
    assert accuracy(FeatureWeighter(method), 100, 20) > 0.97


@pytest.mark.parametrize("method", METHODS)
def test_units_and_class_numbers_do_not_matter(method):
    X, y = noisy_axis(1, 2)
    units = np.array([1e-3, 7, 1e5])
    expected = FeatureWeighter(method).fit(X, y).weights_
    renamed = np.array(["c", "a", "b"])[y]
    weights = FeatureWeighter(method).fit((X + 1000) * units, renamed).weights_
    assert_allclose(weights * units, expected, rtol=1e-6)


def test_standardize():
    X, _ = noisy_axis(50)
    weighter = FeatureWeighter("standardize").fit(X)
    assert_allclose(weighter.weights_, 1 / X.std(axis=0))
    assert_array_equal(weighter.transform(X), X * weighter.weights_)


@pytest.mark.parametrize("shape", [(2, 1), (3, 8), (40, 37), (30_000, 5)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_standardize_far_from_the_origin(shape, dtype):
    offset = 0.001 / np.finfo(dtype).eps
    X = (offset + R(0).normal(size=shape)).astype(dtype)
    deviations = (X - offset).std(axis=0, dtype=np.float64)
    assert_allclose(FeatureWeighter("standardize").fit(X).weights_, 1 / deviations, rtol=1e-10)


@pytest.mark.parametrize("odd_row", [0, -1])
def test_a_long_column_that_is_constant_but_for_rounding(odd_row):
    X = np.full((1_000_000, 1), 0.3)
    X[odd_row] = 0.1 + 0.2
    assert_allclose(FeatureWeighter("standardize").fit(X).weights_, 1 / (X - 0.3).std())


@pytest.mark.parametrize("arrange", [np.array, np.asfortranarray, lambda X: X.repeat(2, 1)[:, ::2]])
@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_values_that_are_not_finite_are_refused_in_any_layout(arrange, value):
    X, _ = noisy_axis(1)
    weighter = FeatureWeighter("standardize").fit(X)
    X[7, 1] = value
    for method in weighter.transform, weighter.fit:
        with pytest.raises(ValueError, match="row 7, column 1"):
            method(arrange(X))


def test_correlation_is_the_correlation_ratio():
    X, y = noisy_axis(50)
    between_over_within = f_oneway(*(X[y == c] for c in range(3))).statistic * 2 / (len(X) - 3)
    ratios = np.sqrt(between_over_within / (1 + between_over_within))
    assert_allclose(FeatureWeighter("correlation").fit(X, y).weights_, ratios / X.std(axis=0))

    pearson = np.corrcoef(X.T, y == 0)[-1, :-1]
    assert_allclose(FeatureWeighter("correlation").fit(X, y == 0).relevances_, abs(pearson))


def test_mutual_information_of_a_deciding_feature_is_the_class_entropy():
    relevances = FeatureWeighter().fit(*noisy_axis(50, n=3000)).relevances_
    assert_allclose(relevances, [np.log(3), 0], atol=0.02)


def test_mutual_information_equals_scikit_learns_without_ties():
    y = R(0).permutation(np.repeat(range(5), [300, 1, 200, 8, 100]))
    X = R(1).normal(y[:, None] * [0, 0.3, 1, 5])
    expected = mutual_info_classif(X, y, random_state=0)
    assert_allclose(FeatureWeighter().fit(X, y).relevances_, expected, atol=1e-12)


def test_mutual_information_in_classes_of_two_or_three_rows():
    y = np.repeat(range(12), [2, 3, 4] * 4)
    x = R(0).normal(y)
    distances, sizes = abs(x - x[:, None]), np.bincount(y)[y]
    radii = np.where(y == y[:, None], distances, 0).max(axis=1, keepdims=True)
    terms = digamma(sizes - 1) - digamma(sizes) - digamma((distances < radii).sum(axis=1))
    assert_allclose(FeatureWeighter().fit(x[:, None], y).relevances_, digamma(36) + terms.mean())


def test_mutual_information_of_tied_values_is_near_that_of_their_table():
    y = np.sort(R(0).integers(2, size=20_000))
    X = R(1).binomial(3, 0.5 + y[:, None] * [0, 0.1, 0.4])
    expected = mutual_info_classif(X, y, discrete_features=True)
    assert_allclose(FeatureWeighter().fit(X, y).relevances_, expected, atol=0.015)


def test_wrapper_finds_features_that_matter_only_together():
    X, y = exclusive_or()
    weighter = FeatureWeighter("wrapper").fit(X, y)
    assert set(np.argsort(weighter.relevances_)[-2:]) == {1, 4}
    assert leave_one_out_error(weighter.transform(X), y) < leave_one_out_error(X, y) / 3
    selected = FeatureWeighter("wrapper", n_features_to_select=2).fit(X, y).weights_
    assert np.flatnonzero(selected).tolist() == [1, 4]


def test_wrapper_selects_no_redundant_feature():
    X = R(0).uniform(-1, 1, (400, 2))
    y = X @ [2, 1] > 0
    weights = FeatureWeighter("wrapper", n_features_to_select=2).fit(X[:, [0, 0, 0, 1]], y).weights_
    assert np.count_nonzero(weights[:3]) == np.count_nonzero(weights[3:]) == 1


@pytest.mark.parametrize("method", METHODS)
def test_selection(method):
    X, y = noisy_axis(100, 4)
    weights = FeatureWeighter(method, n_features_to_select=1).fit(np.roll(X, 2, axis=1), y).weights_
    assert np.flatnonzero(weights).tolist() == [2]


@pytest.mark.parametrize("method", METHODS)
def test_constant_columns_have_no_weight(method):
    X, y = noisy_axis(1)
    expected = FeatureWeighter(method).fit(X, y).weights_
    weights = FeatureWeighter(method).fit(np.c_[np.full(len(X), 0.1), X], y).weights_
    assert_array_equal(weights, [0, *expected])


def test_a_column_too_small_to_scale_up_has_no_weight():
    assert FeatureWeighter("standardize").fit([[0, 0], [1e-315, 1]]).weights_.tolist() == [0, 2]


def test_without_any_relevance_the_columns_are_standardised():
    X, y = [[0, 0], [0, 4], [1, 0], [1, 4]], [0, 1, 1, 0]
    assert_allclose(FeatureWeighter("correlation").fit(X, y).weights_, [2, 0.5])


@pytest.mark.parametrize("n_deciding", [0, 1])
def test_the_default_keeps_features_that_matter_only_together(n_deciding):
    X, y = exclusive_or(1000)
    X, y = X[:, [1, 4, 0]] * [1, 10, 100], y + 2 * n_deciding * (X[:, 0] > 0)
    assert_allclose(FeatureWeighter().fit(X, y).weights_, 1 / X.std(axis=0))


def prices(n=1500):
    """The price grows with the first two columns, and the rest are noise."""
    X = R(0).uniform(-1, 1, (n, 6))
    return X, 1e5 * (3 + X[:, 0] + X[:, 1] + R(1).normal(0, 0.2, n))


@pytest.mark.parametrize("method", METHODS[1:])
@pytest.mark.parametrize("decimals", [2, 0, -3, -4])
def test_prices_are_continuous_however_they_are_rounded(method, decimals):
    X, y = prices()
    relevances = FeatureWeighter(method).fit(X, y.round(decimals)).relevances_
    assert relevances[2:].max() < 0.3 * relevances[:2].min()
    told = FeatureWeighter(method, target="continuous").fit(X, y.round(decimals))
    assert_array_equal(relevances, told.relevances_)


@pytest.mark.parametrize("method", METHODS[1:])
def test_noise_gets_little_weight_on_diabetes(method):
    X, y = load_diabetes(return_X_y=True)
    relevances = FeatureWeighter(method).fit(np.c_[X, R(0).normal(size=(442, 10))], y).relevances_
    assert relevances[10:].mean() < 0.15 * relevances[[2, 8]].min()


@pytest.mark.parametrize("method", METHODS[1:3])
@pytest.mark.parametrize(("n_classes", "size"), [(26, 50), (40, 10), (5000, 2)])
def test_many_numbered_classes_stay_classes(method, n_classes, size):
    y = np.arange(n_classes).repeat(size)
    X = np.c_[R(0).normal(size=(n_classes, 2))[y], np.zeros(len(y))]
    X += R(1).normal(0, 0.02, X.shape)
    relevances = FeatureWeighter(method).fit(X, y).relevances_
    assert_array_equal(relevances, FeatureWeighter(method, target="classes").fit(X, y).relevances_)
    assert relevances[2] < 0.3 * relevances[:2].min()


def test_categories_are_classes_whatever_their_order():
    X, y = prices()
    y = y.round(-4).astype(int)
    expected = FeatureWeighter(target="classes").fit(X, y).weights_
    assert_array_equal(FeatureWeighter().fit(X, pd.Series(y, dtype="category")).weights_, expected)


def test_progress(capsys):
    FeatureWeighter("wrapper", progress=True).fit(*noisy_axis(1))
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "y", "message"),
    [
        ({"method": "pearson"}, [0, 0, 1], "method"),
        ({"n_features_to_select": 2}, [0, 0, 1], "n_features_to_select=2"),
        ({}, None, "requires y"),
        ({"target": "classes"}, [0.1, 0.2, 0.3], "continuous"),
        ({"target": "continuous"}, ["a", "a", "b"], "needs numbers"),
        ({}, [0, 1, 2], "at least 2 rows"),
    ],
)
def test_bad_input(arguments, y, message):
    with pytest.raises(ValueError, match=message):
        FeatureWeighter(**arguments).fit([[0], [1], [2]], y)
