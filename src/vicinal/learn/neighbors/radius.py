"""Classification and regression from the training rows within a radius."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from vicinal.learn.backends.search import CHUNK_ENTRIES
from vicinal.learn.estimator import public
from vicinal.learn.inputs import Samples
from vicinal.learn.labels import Labels
from vicinal.learn.neighbors.base import RadiusNeighborsMixin
from vicinal.learn.neighbors.classification import Classifier
from vicinal.learn.neighbors.docstrings import document
from vicinal.learn.neighbors.regression import Regressor
from vicinal.learn.neighbors.supervised import Predictor
from vicinal.learn.voting import Weights, weigh

# The first chunk of a radius search shows how many neighbours to expect. Later chunks are sized
# by that, but grow by no more than this factor, in case the first was not typical.
FIRST_RADIUS_CHUNK = 2048
RADIUS_CHUNK_GROWTH = 16


class RadiusPredictor(Predictor, RadiusNeighborsMixin):
    """Predicts from the training rows within a radius."""

    def _weighted_neighbors(
        self, Q: Samples | None, width: int
    ) -> Iterator[tuple[NDArray, NDArray, NDArray]]:
        """Yield CSR (weights, ids, offsets) for successive queries, in bounded memory.

        `width` is how many numbers the caller holds for a query.
        """
        radius = self._check_radius(None, Q)
        n_queries, start = self._count_queries(Q), 0
        in_one_go = Q is None or callable(self.weights)
        n_rows = FIRST_RADIUS_CHUNK
        while start < n_queries:
            n_rows = n_queries if in_one_go else max(1, min(n_rows, CHUNK_ENTRIES // width))
            queries = None if Q is None else Q[start : start + n_rows]
            hits = self._search.within(queries, radius, "id", self._workers)
            weights = weigh(self.weights, hits.distances, hits.offsets)
            yield np.ones(len(hits.ids)) if weights is None else weights, hits.ids, hits.offsets
            start += n_rows
            n_rows = min(
                RADIUS_CHUNK_GROWTH * n_rows, n_rows * CHUNK_ENTRIES // (len(hits.ids) + 1)
            )


@public
@document
class RadiusNeighborsClassifier(Classifier, RadiusPredictor):
    """Classify by a vote of the training rows within a radius. Ties go to the smallest label.

    Parameters
    ----------
    radius : float, default=1.0
    %(weights)s
    outlier_label : label, "most_frequent" or a label for each output, optional
        The prediction for a row with no neighbour. By default such a row is an error.
    %(search)s

    Attributes
    ----------
    outlier_label_ : list with a label for each output, or None
    %(classes)s
    %(fitted)s

    Examples
    --------
    >>> from vicinal import RadiusNeighborsClassifier
    >>> model = RadiusNeighborsClassifier(1.5, outlier_label="most_frequent")
    >>> model.fit([[0], [1], [2], [6], [7]], [0, 0, 0, 1, 1]).predict([[6.5], [50]])
    array([1, 0])
    """

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Weights = "uniform",
        outlier_label: Any = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict | None = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(algorithm, leaf_size, metric, p, metric_params, n_jobs)
        self.radius = radius
        self.weights = weights
        self.outlier_label = outlier_label

    def _set_outputs(self, outputs: list[Labels]) -> None:
        self.outlier_label_ = _check_outlier_labels(self.outlier_label, outputs)
        super()._set_outputs(outputs)

    def predict(self, X: Any) -> NDArray:
        """Return the class that wins the vote for each row of X.

        With X=None, each training row is classified by the others.
        """

        def winners(shares: NDArray, classes: NDArray, outliers: NDArray, label: Any) -> NDArray:
            predictions = classes.take(shares.argmax(axis=1))
            if label is not None:
                # A text label may be longer than any class.
                predictions = predictions.astype(np.append(classes, label).dtype)
                predictions[outliers] = label
            return predictions

        return self._join_outputs(self._answer(winners, X))

    def predict_proba(self, X: Any) -> Any:
        """Return each class's share of the vote, in the order of `classes_`.

        The shape is (n_queries, n_classes); several outputs give a list of such arrays. A row
        with no neighbour has 1 for the outlier label, or all zeros if that is not a class.
        """
        return self._per_output(self._answer(lambda shares, *_: shares, X))

    def _answer(self, answer: Callable[[NDArray, NDArray, NDArray, Any], NDArray], X: Any) -> list:
        """Return, for each output, the rows of `answer(shares, classes, outliers, label)`."""
        Q = self._check_queries(X)
        outlier_labels = self.outlier_label_ or [None] * len(self._outputs)
        parts: list[list[NDArray]] = [[] for _ in self._outputs]
        start = 0
        for weights, ids, offsets in self._weighted_neighbors(Q, self._width):
            for labels, label, answers in zip(self._outputs, outlier_labels, parts, strict=True):
                shape = len(offsets) - 1, len(labels.classes)
                codes = labels.codes.values.take(ids)
                # Making it dense adds up the entries that share a class.
                votes = csr_array((weights, codes, offsets), shape).toarray()
                totals = votes.sum(axis=1)
                outliers = np.flatnonzero(totals == 0)
                if len(outliers):
                    votes[outliers] = self._outlier_shares(labels, label, start + outliers[0])
                    totals[outliers] = 1
                answers.append(answer(votes / totals[:, None], labels.classes, outliers, label))
            start += len(offsets) - 1
        return [np.concatenate(answers) for answers in parts]

    def _outlier_shares(self, labels: Labels, label: Any, row: int) -> NDArray:
        if label is None:
            raise ValueError(
                f"row {row} of X has no neighbour within radius={self.radius}. "
                "Widen the radius, or set outlier_label."
            )
        shares = labels.classes == label
        if not shares.any():
            warnings.warn(
                f"outlier_label={label!r} is not a class, so outliers have probability 0 for all",
                stacklevel=4,
            )
        return shares


def _check_outlier_labels(given: Any, outputs: list[Labels]) -> list | None:
    if given is None:
        return None
    if isinstance(given, str) and given == "most_frequent":
        return [labels.classes[labels.sizes.argmax()] for labels in outputs]
    chosen = list(given) if np.ndim(given) else [given] * len(outputs)
    if len(chosen) != len(outputs):
        raise ValueError(f"outlier_label has {len(chosen)} labels for {len(outputs)} outputs")
    for label, labels in zip(chosen, outputs, strict=True):
        if np.ndim(label) or not _is_like(label, labels.classes):
            raise TypeError(
                f"outlier_label must be one label of y's type ({labels.classes.dtype}) for each "
                f"output, got {label!r}"
            )
    return chosen


def _is_like(label: Any, classes: NDArray) -> bool:
    """Say whether `label` can join `classes` without changing their kind."""
    kind = classes.dtype.kind
    if kind == "O":
        return True
    if kind in "US" or isinstance(label, str | bytes):
        return np.asarray(label).dtype.kind == kind
    return {kind, np.append(classes, label).dtype.kind} in ({kind}, {"u", "i"})


@public
@document
class RadiusNeighborsRegressor(Regressor, RadiusPredictor):
    """Predict the mean target of the training rows within a radius, or NaN if there is none.

    Parameters
    ----------
    radius : float, default=1.0
    %(weights)s
    %(search)s

    Attributes
    ----------
    %(fitted)s

    Examples
    --------
    >>> from vicinal import RadiusNeighborsRegressor
    >>> RadiusNeighborsRegressor(1.0).fit([[0], [1], [5]], [10, 20, 90]).predict([[0.4], [4]])
    array([15., 90.])
    """

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Weights = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict | None = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(algorithm, leaf_size, metric, p, metric_params, n_jobs)
        self.radius = radius
        self.weights = weights

    def predict(self, X: Any) -> NDArray[np.float64]:
        """Return the neighbours' mean target for each row of X.

        With X=None, each training row is predicted from the others.
        """
        Q = self._check_queries(X)
        targets = self._targets.values
        parts = []
        for weights, ids, offsets in self._weighted_neighbors(Q, self._n_outputs):
            graph = csr_array((weights, ids, offsets), shape=(len(offsets) - 1, len(targets)))
            totals = graph.sum(axis=1) if self._is_weighted else np.diff(offsets)
            parts.append(((graph @ targets).T / np.where(totals == 0, np.nan, totals)).T)
        predictions = np.concatenate(parts)
        if np.isnan(predictions).any():
            warnings.warn(
                f"some rows of X have no neighbour within radius={self.radius}, and get NaN",
                stacklevel=2,
            )
        return predictions
