"""Classification by a vote of the k nearest rows, and what all our classifiers share."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn import neighbors
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags

from vicinal._common.caller import warn
from vicinal.learn.estimator import StoredForm, public, unfitted_on_failure
from vicinal.learn.inputs import check_targets
from vicinal.learn.labels import Labels, encode_labels
from vicinal.learn.neighbors.docstrings import document
from vicinal.learn.neighbors.priors import apply_priors, check_priors, prior_shares
from vicinal.learn.neighbors.private_names import FittedAttribute
from vicinal.learn.neighbors.supervised import (
    Block,
    KNeighborsPredictor,
    Predictor,
    if_rows_can_be_added,
)
from vicinal.learn.sklearn_private import StrOptions
from vicinal.learn.volume import log_ball_volume
from vicinal.learn.voting import (
    CLASSES_PER_VOTE,
    Weights,
    count_support,
    count_votes,
    elect,
    elect_by_pairs,
    elect_by_support,
    prefers_pairs,
)


class Classifier(Predictor, ClassifierMixin, MultiOutputMixin, BaseEstimator):
    """Holds the labels of each output."""

    _stored_forms: ClassVar[dict[str, StoredForm]] = Predictor._stored_forms | {
        "_outputs": StoredForm(
            lambda outputs: [labels.to_record() for labels in outputs],
            lambda records: [Labels.from_codes(**record) for record in records],
        )
    }
    _outputs: list[Labels]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Return the share of the rows of X for which every output is predicted right."""
        return accuracy(y, self.predict(X), sample_weight)

    def _fit_targets(self, y: NDArray) -> None:
        self._set_outputs(_encode_outputs(y))

    def _set_outputs(self, outputs: list[Labels]) -> None:
        self._outputs = outputs
        self.outputs_2d_ = len(outputs) > 1
        self.classes_ = self._per_output([labels.classes for labels in outputs])

    def _get_codes(self) -> NDArray:
        return self._join_outputs([labels.codes.values for labels in self._outputs]).astype(np.intp)

    def _set_codes(self, codes: ArrayLike) -> None:
        classes = self.classes_ if self.outputs_2d_ else [self.classes_]
        columns = np.array(codes, np.intp).reshape(self.n_samples_fit_, -1).T
        self._set_outputs(
            list(map(Labels.from_codes, map(np.asarray, classes), columns, strict=True))
        )

    _y = FittedAttribute(_get_codes, _set_codes)

    @property
    def _width(self) -> int:
        """The number of classes, over all outputs."""
        return sum(len(labels.classes) for labels in self._outputs)

    def _per_output(self, values: list[NDArray]) -> Any:
        return values if self.outputs_2d_ else values[0]

    def _split_by_output(self, table: NDArray) -> Any:
        """Undo the side-by-side stacking of each output's (queries, classes) array."""
        ends = np.cumsum([len(labels.classes) for labels in self._outputs])
        return self._per_output(np.hsplit(table, ends[:-1]))

    def _join_outputs(self, columns: list[NDArray]) -> NDArray:
        return np.column_stack(columns) if self.outputs_2d_ else columns[0]


def accuracy(y: Any, predicted: NDArray, sample_weight: ArrayLike | None = None) -> float:
    """Return `accuracy_score`, without its slow inspection of labels that are plainly valid."""
    is_alike = type(y) is np.ndarray and y.dtype.kind == predicted.dtype.kind in "biuU"
    if is_alike and y.shape == predicted.shape and sample_weight is None:
        return share_right(y, predicted)
    return accuracy_score(y, predicted, sample_weight=sample_weight)


def share_right(y: NDArray, predicted: NDArray) -> float:
    is_right = predicted.reshape(y.shape) == y
    return float(is_right.reshape(len(y), -1).all(axis=1).mean())


def _encode_outputs(y: NDArray) -> list[Labels]:
    if y.shape[1:] == (1,):
        # scikit-learn's estimator checks, and filters that users write, match these first words.
        warn(
            "A column-vector y was passed when a 1d array was expected; it is read as y.ravel()",
            DataConversionWarning,
        )
    return [Labels.encode(column) for column in y.reshape(len(y), -1).T]


class KNeighborsVote(Classifier, KNeighborsPredictor):
    """Predicts by a vote of the k nearest rows, however k is chosen."""

    _parameter_constraints: ClassVar[dict[str, list]] = Predictor._parameter_constraints | {
        "tie_break": [StrOptions({"smallest", "nearest"})],
        "class_prior": [StrOptions({"uniform"}), Mapping, "array-like", None],
    }
    _fallback = "the prior probabilities"
    # A subclass that calls scikit-learn's constructor by name leaves these unset.
    tie_break = "smallest"
    class_prior: Any = None

    def _set_outputs(self, outputs: list[Labels]) -> None:
        self._priors = [check_priors(self.class_prior, labels.classes) for labels in outputs]
        super()._set_outputs(outputs)

    def _count_classes(self) -> int:
        return max(int(np.count_nonzero(labels.sizes)) for labels in self._outputs)

    def predict(self, X: Any) -> NDArray:
        """Return the class that wins the vote for each row of X.

        With X=None, each training row is classified by the others.
        """
        return self._predict_each(X, [self.k_])[0]

    def predict_proba(self, X: Any) -> Any:
        """Return each class's share of the vote, k_i / k, in the order of `classes_`.

        The shape is (n_queries, n_classes); several outputs give a list of such arrays.
        """
        return self._predict_proba_each(X, [self.k_])[0]

    def class_log_likelihood(self, X: Any) -> Any:
        """Estimate log p(x | class) as log(k_i / (N_i V)), in the shape of `predict_proba`.

        V is the volume of the ball that reaches the k-th neighbour, so the metric must be of the
        Minkowski family. A class with no row in the ball gets -inf; if V is 0 the others get inf.
        """
        self._check_fitted()
        if self._search.metric.name != "minkowski":
            raise ValueError(f"the volume of a ball is not known for metric={self.metric!r}")
        return self._split_by_output(
            self._answer(self._log_likelihoods, X, [self.k_], self._width)[0]
        )

    def _predict_each(
        self, X: Any, ks: Sequence[int], advance: Callable | None = None
    ) -> list[NDArray]:
        width = min(self._width, CLASSES_PER_VOTE * max(ks))
        return self._answer(self._winners, X, ks, width, advance)

    def _predict_proba_each(
        self, X: Any, ks: Sequence[int], advance: Callable | None = None
    ) -> list[Any]:
        tables = self._answer(self._shares, X, ks, self._width, advance)
        return [self._split_by_output(table) for table in tables]

    def _check_weights(self, weights: NDArray, first_row: int) -> None:
        has_weight = weights.any(axis=1)
        if not has_weight.all():
            raise ValueError(
                f"`weights` gives zero to every neighbour of row {first_row + has_weight.argmin()} "
                "of X, so it has no class; use a function that falls off more slowly"
            )

    def _winners(self, block: Block) -> NDArray:
        columns = []
        for labels, priors in zip(self._outputs, self._priors, strict=True):
            winners = _elect(block, labels, priors, self.tie_break)
            if len(block.unweighted):
                winners[block.unweighted] = prior_shares(labels, priors).argmax()
            columns.append(labels.classes.take(winners))
        return self._join_outputs(columns)

    def _shares(self, block: Block) -> NDArray:
        tables = []
        for labels, priors in zip(self._outputs, self._priors, strict=True):
            votes = _votes(block, labels.codes.values.take(block.ids), labels, priors)
            are_counts = votes.dtype.kind == "i"
            shares = votes / (block.ids.shape[1] if are_counts else votes.sum(1)[:, None])
            if len(block.unweighted):
                shares[block.unweighted] = prior_shares(labels, priors)
            tables.append(shares)
        return self._join_outputs(tables)

    def _log_likelihoods(self, block: Block) -> NDArray:
        metric, radii = self._search.metric, block.distances[:, -1:]
        log_volumes = log_ball_volume(radii, self.n_features_in_, metric.p, metric.axis_scales)
        tables = []
        for labels in self._outputs:
            counts = count_votes(labels.codes.values.take(block.ids), len(labels.classes))
            with np.errstate(divide="ignore", invalid="ignore"):
                logs = np.log(counts / _class_sizes(block, labels)) - log_volumes
            tables.append(np.where(counts > 0, logs, -np.inf))
        return self._join_outputs(tables)


def _elect(block: Block, labels: Labels, priors: NDArray | None, tie_break: str) -> NDArray:
    codes = labels.codes.values.take(block.ids)
    k, n_classes = codes.shape[1], len(labels.classes)
    if block.weights is None and priors is None and prefers_pairs(k, n_classes):
        return elect_by_pairs(codes, tie_break)
    if n_classes <= CLASSES_PER_VOTE * k:
        return elect(_votes(block, codes, labels, priors), codes, tie_break)
    support = count_support(codes, n_classes, block.weights)
    if priors is not None:
        sizes = labels.sizes.take(codes)
        if block.own_rows is not None:
            sizes -= codes == labels.codes.values[block.own_rows, None]
        support = apply_priors(support, priors.take(codes), sizes)
    return elect_by_support(support, codes, tie_break)


def _votes(block: Block, codes: NDArray, labels: Labels, priors: NDArray | None) -> NDArray:
    votes = count_votes(codes, len(labels.classes), block.weights)
    return votes if priors is None else apply_priors(votes, priors, _class_sizes(block, labels))


def _class_sizes(block: Block, labels: Labels) -> NDArray:
    """Count the rows of each class, without the query if it is a training row left out."""
    if block.own_rows is None:
        return labels.sizes
    own_codes = labels.codes.values[block.own_rows, None]
    return labels.sizes - count_votes(own_codes, len(labels.classes))


def _check_classes(classes: Any) -> NDArray:
    try:
        return encode_labels(check_targets(classes, len(classes)).ravel())[0]
    except ValueError as error:
        raise ValueError(f"classes must be labels such as y holds, got {classes!r}") from error


@public
@document
class KNeighborsClassifier(KNeighborsVote, neighbors.KNeighborsClassifier):
    """Classify by a vote of the k nearest training rows.

    With two classes the square-root rule takes an odd k, so that the vote cannot tie.

    Parameters
    ----------
    %(k)s
    %(weights)s
    %(vote)s
    %(feature_weights)s
    %(search)s

    Attributes
    ----------
    k_ : int
        The number of neighbours in use.
    %(classes)s
    %(fitted)s

    Examples
    --------
    >>> from vicinal import KNeighborsClassifier
    >>> model = KNeighborsClassifier(4).fit([[0], [1], [2], [6], [7]], list("aaabb"))
    >>> model.predict([[1.5]])
    array(['a'], dtype='<U1')
    >>> model.predict_proba([[1.5]])
    array([[0.75, 0.25]])
    """

    def __init__(
        self,
        n_neighbors: int | str = 5,
        *,
        k1: float = 1.0,
        weights: Weights = "uniform",
        tie_break: str = "smallest",
        class_prior: Any = None,
        feature_weights: ArrayLike | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict | None = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(algorithm, leaf_size, metric, p, metric_params, n_jobs)
        self.n_neighbors = n_neighbors
        self.k1 = k1
        self.weights = weights
        self.tie_break = tie_break
        self.class_prior = class_prior
        self.feature_weights = feature_weights

    @if_rows_can_be_added
    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Add training rows. The result is that of `fit` on all the rows so far.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            A label not seen before joins `classes_`.
        classes : array-like, or one for each output, optional
            Labels to put in `classes_` now, so that `predict_proba` keeps its columns when
            their rows arrive.
        """
        if not self.__sklearn_is_fitted__():
            return self._fit_first_batch(X, y, classes)
        X = self._check_samples(X, reset=False)
        y = check_targets(y, X.shape[0])
        self._check_outputs(y, len(self._outputs))
        more = self._with_classes(_encode_outputs(y), y, classes)
        outputs = [old.extended(new) for old, new in zip(self._outputs, more, strict=True)]
        search = self._search.extended(X)
        self._set_outputs(outputs)
        self._set_search(search)
        return self

    @unfitted_on_failure
    def _fit_first_batch(self, X: Any, y: Any, classes: Any) -> Self:
        X, columns = self._start_fit(X)
        y = check_targets(y, X.shape[0])
        self._set_outputs(self._with_classes(_encode_outputs(y), y, classes))
        self._fit_search(X, columns)
        return self

    def _with_classes(self, outputs: list[Labels], y: NDArray, classes: Any) -> list[Labels]:
        if classes is None:
            return outputs
        declared = classes if len(outputs) > 1 else [classes]
        self._check_outputs(y, len(declared))
        return [
            labels.including(_check_classes(more))
            for labels, more in zip(outputs, declared, strict=True)
        ]
