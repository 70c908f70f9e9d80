import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgba_array
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import vicinal
from vicinal import plot

R = np.random.default_rng
EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
X = R(0).random((60, 2)) * [1, 3]
CODES = R(1).integers(3, size=60)
Y = np.array(["a", "b", "c"])[CODES]


@pytest.fixture(autouse=True)
def _no_windows():
    plt.switch_backend("Agg")
    yield
    plt.close("all")


def pixels(ax):
    """Return the centre of each pixel of the image on `ax`, and its value."""
    (image,) = ax.images
    assert image.origin == "lower"
    values = np.asarray(image.get_array())
    left, right, bottom, top = image.get_extent()
    rows, columns = (np.indices(values.shape[:2]).reshape(2, -1) + 0.5) / len(values)
    centres = np.c_[left + columns * (right - left), bottom + rows * (top - bottom)]
    return centres, values.reshape(len(centres), -1).squeeze()


def colours(codes):
    return to_rgba_array([f"C{code}" for code in codes])[:, :3]


def test_decision_regions_show_the_class_and_its_posterior():
    model = vicinal.KNeighborsClassifier().fit(X, Y)
    _, ax = plt.subplots()
    assert plot.decision_regions(model, X, Y, resolution=30, ax=ax) is ax
    centres, rgba = pixels(ax)
    posteriors = model.predict_proba(centres)
    assert_allclose(rgba[:, :3], colours(posteriors.argmax(axis=1)))
    assert np.corrcoef(rgba[:, 3], posteriors.max(axis=1))[0, 1] == pytest.approx(1)

    scatters, labels = ax.get_legend_handles_labels()
    assert labels == ["a", "b", "c"]
    assert_array_equal(scatters[1].get_offsets(), X[CODES == 1])


def test_a_class_keeps_its_colour_when_another_was_not_fitted():
    model = vicinal.NearestPrototypeClassifier().fit(X[CODES == 2], Y[CODES == 2])
    _, rgba = pixels(plot.decision_regions(model, X, Y, resolution=5))
    assert_allclose(rgba[:, :3], colours([2] * 25))


@pytest.mark.filterwarnings("error")
def test_data_frames_name_the_axes():
    frame = pd.DataFrame(X, columns=["width", "height"])
    ax = plot.decision_regions(vicinal.KNeighborsClassifier().fit(frame, Y), frame, resolution=5)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("width", "height")


def test_density_in_one_and_two_dimensions():
    model = vicinal.KNeighborsDensity()
    centres, values = pixels(plot.density(model.fit(X), X, resolution=20))
    assert_allclose(values, np.exp(model.score_samples(centres)))

    ax = plot.density(model.fit(X[:, :1]), X[:, :1], log=True)
    ticks, values = ax.lines[0].get_data()
    assert_allclose(values, model.score_samples(ticks[:, None]))


@pytest.mark.parametrize("sites", [X, X + 1.7e9, X[:, [0, 0]], X[:1], np.round(2 * X)])
def test_voronoi_cells_hold_the_places_nearest_to_their_site(sites):
    ax = plot.voronoi(sites, Y[: len(sites)])
    cells = ax.collections[0]
    places = R(2).uniform(*np.transpose([ax.get_xlim(), ax.get_ylim()]), (500, 2))
    inside = np.array([path.contains_points(places) for path in cells.get_paths()])
    assert_array_equal(inside.sum(axis=0), 1)
    nearest = cdist(places, sites).argmin(axis=1)
    codes = np.unique(Y[: len(sites)], return_inverse=True)[1]
    assert_allclose(cells.get_facecolor()[inside.argmax(axis=0), :3], colours(codes[nearest]))


@pytest.mark.parametrize("structure", [vicinal.KDTree, vicinal.EliasGrid])
def test_partition_tiles_the_bounding_box(structure):
    points = R(0).normal(size=(2000, 2))
    cells = plot.partition(structure(points), points).collections[0].get_paths()
    places = R(1).uniform(points.min(axis=0), points.max(axis=0), (300, 2))
    assert len(cells) > 8
    assert_array_equal(sum(path.contains_points(places) for path in cells), 1)


def textbook_cells(index, points_per_cell):
    return plot.partition(index, points_per_cell=points_per_cell).collections[0].get_paths()


@pytest.mark.parametrize("points_per_cell", [1, 4])
def test_a_textbook_tree_has_small_leaves_that_tile_the_box(points_per_cell):
    points = R(0).normal(size=(30, 2))
    cells = textbook_cells(vicinal.KDTree(points), points_per_cell)
    counts = [path.contains_points(points).sum() for path in cells]
    assert (sum(counts), max(counts)) == (30, points_per_cell)
    assert min(counts) >= points_per_cell / 2
    places = R(1).uniform(points.min(axis=0), points.max(axis=0), (300, 2))
    assert_array_equal(sum(path.contains_points(places) for path in cells), 1)


def test_a_textbook_tree_keeps_equal_points_together():
    assert len(textbook_cells(vicinal.KDTree([[0, 0]] * 5 + [[0, 1], [0, 2]]), 1)) == 3


def test_a_textbook_grid_has_equal_cells():
    cells = textbook_cells(vicinal.EliasGrid([[0, 0], [10, 100]] * 16), 2)
    assert_allclose([path.get_extents().size for path in cells], [[11 / 4, 110 / 4]] * 16)


def test_partition_matches_columns_by_name():
    frame = pd.DataFrame({"a": [0, 1, 2], "b": [10, 30, 20]})
    ax = plot.partition(vicinal.KDTree(frame), frame[["b", "a"]])
    assert_array_equal(ax.collections[-1].get_offsets(), frame)
    assert ax.get_xlabel() == "a"


def test_k_selection():
    search = vicinal.KNeighborsClassifierCV(k1s=[2, 0.5, 1], cv=3).fit(X, Y)
    curve, chosen = plot.k_selection(search).lines
    assert_array_equal(curve.get_xdata(), [0.5, 1, 2])
    errors = dict(zip(curve.get_xdata(), curve.get_ydata(), strict=True))
    assert_allclose([errors[2], errors[0.5], errors[1]], 1 - search.cv_results_["mean_test_score"])
    assert chosen.get_xdata()[0] == search.k1_

    search = vicinal.KNeighborsRegressorCV(k1s=[0.5, 1]).fit(X, X[:, 0])
    ax = plot.k_selection(search)
    assert_allclose(ax.lines[0].get_ydata(), search.cv_results_["mean_test_score"])


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plot.voronoi(np.zeros((4, 3))), "X must have 2 features"),
        (lambda: plot.voronoi(np.zeros((0, 2))), "no points"),
        (lambda: plot.voronoi(X, Y[:5]), "y must have shape"),
        (lambda: plot.partition(vicinal.KDTree(np.eye(3))), "index must have 2 features"),
        (lambda: plot.partition(vicinal.BruteForce(X)), "KDTree or an EliasGrid"),
        (lambda: plot.partition(vicinal.KDTree(X), points_per_cell=0), "points_per_cell"),
        (lambda: plot.decision_regions(None, X, resolution=1), "resolution"),
        (lambda: plot.k_selection(vicinal.KNeighborsClassifierCV()), "fitted"),
    ],
)
def test_bad_input(draw, message):
    with pytest.raises((TypeError, ValueError), match=message):
        draw()


@pytest.mark.parametrize("script", sorted(EXAMPLES.glob("plot_*.py")), ids=lambda path: path.stem)
def test_examples_save_a_figure(script, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setattr(sys, "argv", [script.name, str(tmp_path / "figure.png")])
    runpy.run_path(str(script))
    assert all(ax.has_data() for ax in plt.gcf().axes)
    assert plt.imread(tmp_path / "figure.png").std() > 0.05
