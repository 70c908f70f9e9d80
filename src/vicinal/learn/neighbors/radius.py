"""Classification and regression from the training rows within a radius."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from sklearn import neighbors

from vicinal._common.caller import warn
from vicinal._common.memory import offsets_of
from vicinal.index import Hits
from vicinal.learn.backends.search import CHUNK_ENTRIES, hits_without_self
from vicinal.learn.estimator import public
from vicinal.learn.inputs import Samples
from vicinal.learn.labels import Labels
from vicinal.learn.neighbors.base import RadiusNeighborsMixin
from vicinal.learn.neighbors.classification import Classifier
from vicinal.learn.neighbors.docstrings import document
from vicinal.learn.neighbors.priors import prior_shares
from vicinal.learn.neighbors.regression import Regressor
from vicinal.learn.neighbors.supervised import Predictor
from vicinal.learn.voting import Weights, count_votes_within, elect_within, weigh

# The first chunk of a radius search shows how many neighbours to expect. Later chunks are sized
# by that, but grow by no more than this factor, in case the first was not typical.
FIRST_RADIUS_CHUNK = 2048
RADIUS_CHUNK_GROWTH = 16


class Votes(NamedTuple):
    """The neighbours of a chunk of queries, in CSR form."""

    codes: NDArray
    weights: NDArray
    offsets: NDArray
    totals: NDArray  # each query's total weight
    outliers: NDArray  # the queries that have no votes


class RadiusPredictor(Predictor, RadiusNeighborsMixin):
    """Predicts from the training rows within a radius."""

    def _weighted_neighbors(self, X: Any, width: int) -> Iterator[tuple[NDArray, NDArray, NDArray]]:
        """Yield CSR (weights, ids, offsets) for successive queries.

        `width` is how many numbers the caller holds for a query.
        """
        for hits in self._hits_in_chunks(X, width):
            weights = weigh(self.weights, hits.distances, hits.offsets)
            yield np.ones(len(hits.ids)) if weights is None else weights, hits.ids, hits.offsets

    def _total_weights(self, weights: NDArray, offsets: NDArray) -> NDArray:
        """Return the sum of each query's weights, with NaN in place of zero."""
        totals = np.diff(offsets).astype(np.float64)
        if self._is_weighted:
            totals[totals > 0] = np.add.reduceat(weights, offsets[:-1][totals > 0])
        return np.where(totals == 0, np.nan, totals)

    def _hits_in_chunks(self, X: Any, width: int) -> Iterator[Hits]:
        # As in scikit-learn, a subclass that overrides `radius_neighbors` changes the predictions.
        if self._overrides(RadiusNeighborsMixin.radius_neighbors):
            distances, ids = self.radius_neighbors(X)
            offsets = offsets_of(np.array([len(row) for row in ids]))
            yield Hits(offsets, np.concatenate(ids), np.concatenate(distances), self.n_samples_fit_)
            return
        if callable(self.weights):
            yield self._hits(X, None, "id")
            return
        Q: Samples = self._search.points if X is None else self._check_queries(X)
        radius = self._check_radius(None, Q)
        start, n_rows = 0, FIRST_RADIUS_CHUNK
        while start < Q.shape[0]:
            n_rows = max(1, min(n_rows, CHUNK_ENTRIES // width))
            hits = self._search.within(Q[start : start + n_rows], radius, "id", self._workers)
            yield hits_without_self(hits, start) if X is None else hits
            start += n_rows
            n_rows = min(
                RADIUS_CHUNK_GROWTH * n_rows, n_rows * CHUNK_ENTRIES // (len(hits.ids) + 1)
            )


@public
@document
class RadiusNeighborsClassifier(Classifier, RadiusPredictor, neighbors.RadiusNeighborsClassifier):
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
        self._check_fitted()
        return self._join_outputs(self._answer(_winners, X, 1))

    def predict_proba(self, X: Any) -> Any:
        """Return each class's share of the vote, in the order of `classes_`.

        The shape is (n_queries, n_classes); several outputs give a list of such arrays. A row
        with no neighbour has 1 for the outlier label, or all zeros if that is not a class.
        """
        self._check_fitted()
        return self._per_output(self._answer(_shares, X, self._width))

    def _answer(self, answer: Callable[[Votes, Labels, Any], NDArray], X: Any, width: int) -> list:
        """Return, for each output, the rows of `answer(votes, labels, outlier_label)`."""
        outlier_labels = self.outlier_label_ or [None] * len(self._outputs)
        parts: list[list[NDArray]] = [[] for _ in self._outputs]
        start = 0
        for weights, ids, offsets in self._weighted_neighbors(X, width):
            totals = self._total_weights(weights, offsets)
            outliers = np.flatnonzero(np.isnan(totals))
            for labels, label, answers in zip(self._outputs, outlier_labels, parts, strict=True):
                if len(outliers):
                    self._check_outliers(
                        labels, label, start + outliers, np.diff(offsets)[outliers]
                    )
                votes = Votes(labels.codes.values.take(ids), weights, offsets, totals, outliers)
                answers.append(answer(votes, labels, label))
            start += len(totals)
        return [np.concatenate(answers) for answers in parts]

    def _check_outliers(self, labels: Labels, label: Any, rows: NDArray, counts: NDArray) -> None:
        """`rows` are the queries that have no votes, and `counts` their numbers of neighbours."""
        if label is None and not counts.all():
            raise ValueError(
                f"row {rows[counts.argmin()]} of X has no neighbour within radius={self.radius}. "
                "Widen the radius, or set outlier_label."
            )
        if label is None:
            warn(
                f"some rows of X, such as row {rows[0]}, have no neighbour with a weight, and get "
                "the prior probabilities"
            )
        elif not (labels.classes == label).any():
            warn(f"outlier_label={label!r} is not a class, so outliers have probability 0 for all")


def _winners(votes: Votes, labels: Labels, label: Any) -> NDArray:
    classes = labels.classes
    predictions = classes.take(
        elect_within(votes.codes, len(classes), votes.weights, votes.offsets)
    )
    if label is None:
        label = classes[labels.sizes.argmax()]
    else:
        # A text label may be longer than any class.
        predictions = predictions.astype(np.append(classes, [label]).dtype)
    predictions[votes.outliers] = label
    return predictions


def _shares(votes: Votes, labels: Labels, label: Any) -> NDArray:
    shares = count_votes_within(votes.codes, len(labels.classes), votes.weights, votes.offsets)
    shares /= votes.totals[:, None]
    shares[votes.outliers] = prior_shares(labels) if label is None else labels.classes == label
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
    return {kind, np.append(classes, [label]).dtype.kind} in ({kind}, {"u", "i"})


@public
@document
class RadiusNeighborsRegressor(Regressor, RadiusPredictor, neighbors.RadiusNeighborsRegressor):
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

    def predict(self, X: Any) -> NDArray:
        """Return the neighbours' mean target for each row of X.

        With X=None, each training row is predicted from the others.
        """
        self._check_fitted()
        targets = self._targets.values
        parts = []
        for weights, ids, offsets in self._weighted_neighbors(X, self._n_outputs):
            graph = csr_array((weights, ids, offsets), shape=(len(offsets) - 1, len(targets)))
            parts.append(((graph @ targets).T / self._total_weights(weights, offsets)).T)
        predictions = np.concatenate(parts)
        if np.isnan(predictions).any():
            warn(
                f"some rows of X have no neighbour within radius={self.radius}, or none with a "
                "weight, and get NaN"
            )
        return self._like_targets(predictions)
