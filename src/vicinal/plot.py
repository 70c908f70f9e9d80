"""Pictures of classifiers, densities and indexes in two dimensions.

Every function draws on `ax` (by default in a new figure) and returns it. A class has the same
colour in every picture: that of its place among the sorted labels.
"""

from collections.abc import Iterator
from itertools import pairwise, product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial import Voronoi

from vicinal._common.labels import column_names, in_column_order
from vicinal._common.validation import as_points, refuse_masked
from vicinal.index import EliasGrid, KDTree

try:
    import matplotlib.pyplot as plt
    from matplotlib.axes import Axes
    from matplotlib.collections import PolyCollection
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        'vicinal.plot needs matplotlib: run pip install ".[plot]" in the source folder'
    ) from error

__all__ = ["decision_regions", "density", "k_selection", "partition", "voronoi"]

_MARGIN = 0.05  # of the data's range, on each side
_REGION_OPACITY = 0.45  # light enough for points of the same colour to stand out
_LINE_COLOUR = "0.25"
# These areas, in square points, are the total for all markers and the least and most for one.
_PLAIN_MARKERS = 1000, 1.5, 20
_CLASS_MARKERS = 6000, 3, 24


def decision_regions(
    classifier: Any,
    X: ArrayLike,
    y: ArrayLike | None = None,
    *,
    shade: bool = True,
    resolution: int = 400,
    ax: Axes | None = None,
) -> Axes:
    """Colour the plane by predicted class, paler where the posterior is lower.

    Parameters
    ----------
    classifier : fitted classifier or pipeline
        Any scikit-learn classifier of two features.
    X : array-like of shape (n_samples, 2)
        Points that set the extent of the picture.
    y : array-like of shape (n_samples,), optional
        Their labels. If given, the points are drawn too, labelled for ``ax.legend()``.
    shade : bool, default=True
        Fade each region with the posterior of its class, if the classifier has `predict_proba`.
    resolution : int, default=400
        Predictions along each axis.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import vicinal
    >>> from sklearn.datasets import make_moons
    >>> X, y = make_moons(200, noise=0.2, random_state=0)
    >>> ax = vicinal.plot.decision_regions(vicinal.KNeighborsClassifier().fit(X, y), X, y)
    """
    points = _as_plane(X)
    labels = None if y is None else _as_labels(y, len(points))
    xs, ys, queries = _mesh(classifier, X, points, resolution)
    predicted = classifier.predict(queries)
    # Editing can drop a class, whose points still need a colour.
    classes = np.union1d(classifier.classes_, classifier.classes_ if labels is None else labels)
    winners = np.searchsorted(classes, predicted).reshape(resolution, resolution)

    image = _class_colours(len(classes))[winners]
    image[..., 3] = _REGION_OPACITY
    if shade and hasattr(classifier, "predict_proba") and len(classifier.classes_) > 1:
        posterior = classifier.predict_proba(queries).max(axis=1).reshape(winners.shape)
        chance = 1 / len(classifier.classes_)
        image[..., 3] *= np.clip((posterior - chance) / (1 - chance), 0, 1)

    ax = _frame(ax, X, points)
    ax.imshow(image, extent=(*ax.get_xlim(), *ax.get_ylim()), origin="lower", aspect="auto")
    if winners.min() < winners.max():
        # Outline each class alone, since contours of the codes would put class 1 between 0 and 2.
        for code in np.unique(winners):
            ax.contour(xs, ys, winners == code, [0.5], colors=_LINE_COLOUR, linewidths=0.6)
    if labels is not None:
        _scatter_classes(ax, points, labels, classes)
    return ax


def density(
    estimator: Any,
    X: ArrayLike,
    *,
    log: bool = False,
    resolution: int = 400,
    ax: Axes | None = None,
) -> Axes:
    """Draw an estimated density: a curve for one feature, an image for two.

    Parameters
    ----------
    estimator : fitted density estimator
        Its `score_samples` returns log densities, as that of `KNeighborsDensity` does.
    X : array-like of shape (n_samples, 1) or (n_samples, 2)
        Points to draw, which also set the extent of the picture.
    log : bool, default=False
        Draw the logarithm, which shows the tails.
    resolution : int, default=400
        Estimates along each axis.
    ax : matplotlib.axes.Axes, optional
        Where to draw. For a colour bar, pass ``ax.images[0]`` to ``Figure.colorbar``.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import numpy as np, vicinal
    >>> X = np.random.default_rng(0).normal(size=(500, 2))
    >>> ax = vicinal.plot.density(vicinal.KNeighborsDensity().fit(X), X)
    """
    points = as_points(X, "X")
    if points.shape[1] != 1:
        points = _as_plane(points)
    *ticks, queries = _mesh(estimator, X, points, resolution)
    values = estimator.score_samples(queries)
    values = values if log else np.exp(values)

    ax = _frame(ax, X, points)
    if points.shape[1] == 1:
        ax.plot(ticks[0], values)
        rug = np.zeros(len(points))
        ax.plot(points[:, 0], rug, "|", color=_LINE_COLOUR, transform=ax.get_xaxis_transform())
        ax.set_ylabel("log density" if log else "density")
    else:
        # Matplotlib would leave an infinite density blank, as if it were the lowest.
        image = np.minimum(values, values[np.isfinite(values)].max()).reshape(resolution, -1)
        extent = (*ax.get_xlim(), *ax.get_ylim())
        ax.imshow(image, cmap="Blues", extent=extent, origin="lower", aspect="auto")
        _scatter(ax, points)
    return ax


def voronoi(X: ArrayLike, y: ArrayLike | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw each point's Euclidean Voronoi cell: with labels, the regions of the 1-NN rule.

    Parameters
    ----------
    X : array-like of shape (n_samples, 2)
        The points. Identical ones share a cell, in the colour of the first.
    y : array-like of shape (n_samples,), optional
        Labels to colour the cells by.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import vicinal
    >>> ax = vicinal.plot.voronoi([[0, 0], [2, 1], [1, 3]], ["a", "b", "a"])
    """
    points = _as_plane(X)
    labels = None if y is None else _as_labels(y, len(points))
    sites, first = np.unique(points, axis=0, return_index=True)
    lower, upper = _extent(points)
    centre, width = (lower + upper) / 2, (upper - lower).max()
    # Four far corners close every cell, and are too far to own any part of the picture.
    corners = 3 * np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])
    diagram = Voronoi(np.vstack([(sites - centre) / width, corners]))
    vertices = diagram.vertices * width + centre
    cells = [vertices[diagram.regions[region]] for region in diagram.point_region[: len(sites)]]

    ax = _frame(ax, X, points)
    ax.set_aspect("equal")
    if labels is None:
        _draw_cells(ax, cells)
        _scatter(ax, points)
    else:
        classes, codes = np.unique(labels, return_inverse=True)
        fills = _class_colours(len(classes))[codes[first]]
        fills[:, 3] = _REGION_OPACITY
        _draw_cells(ax, cells, fills)
        _scatter_classes(ax, points, labels, classes)
    return ax


def partition(
    index: KDTree | EliasGrid,
    X: ArrayLike | None = None,
    *,
    points_per_cell: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the leaves of a k-d tree, or the cells of a grid.

    Parameters
    ----------
    index : KDTree or EliasGrid
        An index of two features.
    X : array-like of shape (n_samples, 2), optional
        Points to draw over the cells.
    points_per_cell : int, optional
        Draw the index's points as a textbook divides them. A tree splits at the median, on each
        axis in turn, until a leaf holds at most this many points or only equal ones. A grid has
        as many rows as columns, and about this many points per cell. By default the index's own
        cells are drawn, which are shaped for speed: dozens of points per leaf, and thin cells.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import numpy as np, vicinal
    >>> X = np.random.default_rng(0).normal(size=(1000, 2))
    >>> ax = vicinal.plot.partition(vicinal.KDTree(X), X)
    >>> ax = vicinal.plot.partition(vicinal.KDTree(X[:30]), X[:30], points_per_cell=2)
    """
    if not isinstance(index, KDTree | EliasGrid):
        raise TypeError(f"index must be a KDTree or an EliasGrid, got {type(index).__name__}")
    lower, upper = index.cells()
    corners = _as_plane(np.vstack([lower, upper]), "index")
    if points_per_cell is not None:
        if not (isinstance(points_per_cell, int | np.integer) and points_per_cell >= 1):
            raise ValueError(f"points_per_cell must be a positive integer, got {points_per_cell!r}")
        divide = _median_cells if isinstance(index, KDTree) else _equal_cells
        stored = index.points().astype(float)
        corners = np.array(_extent(stored))
        lower, upper = np.stack(list(divide(stored, corners, points_per_cell)), axis=1)
    X = in_column_order(X, index.metric.feature_names, "X")
    points = None if X is None else _as_plane(X)
    takes_upper = np.array([[False, False], [True, False], [True, True], [False, True]])

    ax = _frame(ax, X, corners)
    _draw_cells(ax, list(np.where(takes_upper, upper[:, None], lower[:, None])))
    if points is not None:
        _scatter(ax, points, "C0")
    return ax


def k_selection(search: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the validation error against k1, and mark the k1 that was chosen.

    A band shows one standard deviation over the splits. The error is one minus the accuracy; for
    a regressor or another `scoring`, the score itself is drawn.

    Parameters
    ----------
    search : fitted KNeighborsClassifierCV or KNeighborsRegressorCV
        The search to draw.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import vicinal
    >>> from sklearn.datasets import load_iris
    >>> search = vicinal.KNeighborsClassifierCV().fit(*load_iris(return_X_y=True))
    >>> ax = vicinal.plot.k_selection(search)
    """
    if not hasattr(search, "k1_"):
        raise ValueError("search must be a fitted KNeighborsClassifierCV or KNeighborsRegressorCV")
    order = np.argsort(search.cv_results_["param_k1"])
    k1s, values, spread = (
        np.asarray(search.cv_results_[key], dtype=float)[order]
        for key in ("param_k1", "mean_test_score", "std_test_score")
    )
    name = search.scoring if isinstance(search.scoring, str) else "score"
    if hasattr(search, "classes_") and search.scoring in (None, "accuracy"):
        name, values = "error", 1 - values

    ax = plt.subplots()[1] if ax is None else ax
    (curve,) = ax.plot(k1s, values, marker="o", markersize=4)
    ax.fill_between(k1s, values - spread, values + spread, color=curve.get_color(), alpha=0.2, lw=0)
    chosen = f"$k_1$ = {search.k1_:.3g}, k = {search.k_}"
    ax.axvline(search.k1_, color=_LINE_COLOUR, linestyle=":", label=chosen)
    ax.set(xscale="log", xlabel="$k_1$", ylabel=f"validation {name}")
    ax.legend()
    return ax


def _median_cells(points: NDArray, box: NDArray, most: int, axis: int = 0) -> Iterator[NDArray]:
    """The leaves of Bentley's k-d tree. A box is a row of lower bounds over one of upper bounds."""
    spread = np.ptp(points, axis=0)
    if len(points) <= most or not spread.any():
        yield box
        return
    axis = axis if spread[axis] else 1 - axis
    values, counts = np.unique(points[:, axis], return_counts=True)
    # Cut in the gap that is nearest to the median, so that no point lies on a line.
    gap = np.abs(np.cumsum(counts[:-1]) - len(points) / 2).argmin()
    is_left = points[:, axis] <= values[gap]
    left, right = box.copy(), box.copy()
    left[1, axis] = right[0, axis] = values[gap : gap + 2].mean()
    yield from _median_cells(points[is_left], left, most, 1 - axis)
    yield from _median_cells(points[~is_left], right, most, 1 - axis)


def _equal_cells(points: NDArray, box: NDArray, points_per_cell: int) -> Iterator[NDArray]:
    per_side = max(1, round((len(points) / points_per_cell) ** 0.5))
    xs, ys = np.linspace(box[0], box[1], per_side + 1).T
    return (np.column_stack(sides) for sides in product(pairwise(xs), pairwise(ys)))


def _as_plane(X: ArrayLike, name: str = "X") -> NDArray:
    points = as_points(X, name)
    if points.shape[1] != 2:
        raise ValueError(f"{name} must have 2 features to be drawn, got {points.shape[1]}")
    return points


def _as_labels(y: ArrayLike, n_samples: int) -> NDArray:
    refuse_masked(y, "y")
    labels = np.asarray(y)
    if labels.shape != (n_samples,):
        raise ValueError(f"y must have shape ({n_samples},), one label per row, got {labels.shape}")
    return labels


def _extent(points: NDArray) -> tuple[NDArray, NDArray]:
    if len(points) == 0:
        raise ValueError("there are no points to draw")
    lower, upper = points.min(axis=0).astype(float), points.max(axis=0).astype(float)
    margin = np.where(upper > lower, _MARGIN * (upper - lower), 0.5)
    return lower - margin, upper + margin


def _mesh(estimator: Any, X: Any, points: NDArray, resolution: int) -> tuple[Any, ...]:
    """Return the pixel centres along each axis, then all of them as rows for `estimator`."""
    if not (isinstance(resolution, int | np.integer) and resolution >= 2):
        raise ValueError(f"resolution must be an integer of at least 2, got {resolution!r}")
    lower, upper = _extent(points)
    ticks = lower[:, None] + np.outer(upper - lower, (np.arange(resolution) + 0.5) / resolution)
    columns = [axis.ravel() for axis in np.meshgrid(*ticks)]
    if hasattr(X, "columns") and hasattr(estimator, "feature_names_in_"):
        return *ticks, type(X)(dict(zip(X.columns, columns, strict=True)))
    return *ticks, np.column_stack(columns)


def _frame(ax: Axes | None, X: Any, points: NDArray) -> Axes:
    """Fit the axes around `points`, and name them after the columns of a DataFrame `X`."""
    limits = list(zip(*_extent(points), strict=True))
    ax = plt.subplots()[1] if ax is None else ax
    ax.set(**dict(zip(("xlim", "ylim"), limits, strict=False)))
    ax.set(**dict(zip(("xlabel", "ylabel"), column_names(X) or (), strict=False)))
    return ax


def _class_colours(n_classes: int) -> NDArray:
    distinct = plt.colormaps["tab10"]
    if n_classes <= distinct.N:
        return distinct(np.arange(n_classes))
    return plt.colormaps["turbo"](np.linspace(0, 1, n_classes))


def _draw_cells(ax: Axes, cells: list[NDArray], fills: Any = "none") -> None:
    polygons = PolyCollection(cells, facecolors=fills, edgecolors=_LINE_COLOUR, linewidths=0.6)
    ax.add_collection(polygons, autolim=False)


def _marker_area(n_points: int, total: float, least: float, most: float) -> float:
    return np.clip(total / max(n_points, 1), least, most)


def _scatter(ax: Axes, points: NDArray, colour: Any = _LINE_COLOUR) -> None:
    xs, ys = points.T
    ax.scatter(xs, ys, _marker_area(len(points), *_PLAIN_MARKERS), color=colour, linewidths=0)


def _scatter_classes(ax: Axes, points: NDArray, labels: NDArray, classes: NDArray) -> None:
    size = _marker_area(len(points), *_CLASS_MARKERS)
    for label, colour in zip(classes, _class_colours(len(classes)), strict=True):
        xs, ys = points[labels == label].T
        ax.scatter(xs, ys, size, color=colour, ec="white", lw=0.3, label=str(label), zorder=3)
