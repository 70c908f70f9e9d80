"""Category boxes: incremental learning in the manner of fuzzy ARTMAP."""

from numbers import Integral, Real
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from vicinal._common.progress import progress_bar
from vicinal.learn.estimator import Estimator, StoredForm, public, unfitted_on_failure
from vicinal.learn.inputs import check_labels, check_points, workers_for
from vicinal.learn.labels import Labels
from vicinal.learn.sklearn_private import Interval
from vicinal.learn.toolkit.box_set import BoxSet, check_sizes
from vicinal.learn.toolkit.queries import query_blocks


@public
class CategoryBoxClassifier(ClassifierMixin, Estimator):
    """Cover each class with axis-aligned boxes, learning one row at a time.

    A point takes the label of the smallest box that holds it or, outside them all, of the nearest
    box. As in ART, a box's size is the sum of its sides and distances are city-block ones, so the
    nearest box is the one that would grow least. Ties go to the smaller box, then to the older.

    A training row that a box of its own class already holds and wins changes nothing. Otherwise
    the first box of its class, in the order above, that can grow to hold the row does so. It must
    stay within the size limit and, if the row was misclassified, stay smaller than the winning box
    would be if that held the row. If no box can, the row becomes a new box of size zero.

    Parameters
    ----------
    vigilance : float in [0, 1], default=0.9
        The size limit is ``1 - vigilance`` times the extent of the rows seen so far, so 1 keeps
        every distinct row as a point and lower values give fewer, larger boxes. The extent is the
        size of the box around those rows or, if outliers make that the larger, five times their
        typical (geometric mean) distance from the first row.
    n_jobs : int, optional
        Threads to predict with; by default, all cores.
    progress : bool, default=False
        Show a progress bar while learning.

    Attributes
    ----------
    boxes_ : ndarray of shape (n_boxes, 2, n_features)
        The lower and the upper corner of each box, oldest first.
    box_labels_ : ndarray of shape (n_boxes,)
        The class of each box.
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.

    Examples
    --------
    >>> from vicinal import CategoryBoxClassifier
    >>> model = CategoryBoxClassifier(vigilance=0.5)
    >>> model = model.fit([[0, 0], [9, 9], [1, 2], [8, 7]], ["a", "b", "a", "b"])
    >>> model.boxes_.tolist()
    [[[0.0, 0.0], [1.0, 2.0]], [[8.0, 7.0], [9.0, 9.0]]]
    >>> model.partial_fit([[1, 1]], ["c"]).predict([[1, 1], [0, 1], [6, 6]]).tolist()
    ['c', 'a', 'b']
    """

    _parameter_constraints: ClassVar[dict] = {
        "vigilance": [Interval(Real, 0, 1, closed="both")],
        "n_jobs": [Integral, None],
        "progress": ["boolean"],
    }

    _stored_forms: ClassVar[dict] = {"_boxes": StoredForm(BoxSet.to_record, BoxSet.from_record)}

    def __init__(
        self, vigilance: float = 0.9, *, n_jobs: int | None = None, progress: bool = False
    ) -> None:
        self.vigilance = vigilance
        self.n_jobs = n_jobs
        self.progress = progress

    @unfitted_on_failure
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Forget all boxes, then learn the rows in order.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training rows.
        y : array-like of shape (n_samples,)
            Their class labels.

        Returns
        -------
        self
        """
        self._validate_params()
        points = check_sizes(check_points(self, X))
        self.classes_, codes = check_labels(y, len(points))
        self._boxes = BoxSet(self.n_features_in_)
        return self._learn(points, codes)

    def partial_fit(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Learn more rows. However the rows are split into calls, the boxes are those of `fit`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training rows.
        y : array-like of shape (n_samples,)
            Their class labels, which may be new.
        classes : array-like, optional
            Labels to list in `classes_` before any row has them.

        Returns
        -------
        self
        """
        self._validate_params()
        is_first = not self.__sklearn_is_fitted__()
        points = check_sizes(check_points(self, X, reset=is_first))
        labels, codes = check_labels(y, len(points))
        declared = labels if classes is None else check_labels(classes, np.size(classes))[0]
        if is_first:
            self.classes_, self._boxes = labels, BoxSet(self.n_features_in_)
        if not {*labels.tolist(), *declared.tolist()} <= set(self.classes_.tolist()):
            merged = Labels.encode(self.classes_).including(labels).including(declared).classes
            self._boxes.recode(np.searchsorted(merged, self.classes_))
            self.classes_ = merged
        return self._learn(points, np.searchsorted(self.classes_, labels)[codes])

    def predict(self, X: ArrayLike) -> NDArray:
        """Return the label of the smallest box around each row, or else of the nearest box.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
            Rows to classify.

        Returns
        -------
        ndarray of shape (n_queries,)
        """
        blocks, workers = query_blocks(self, X), workers_for(self.n_jobs)
        codes = [self._boxes.classify(check_sizes(block), workers) for block in blocks]
        return self.classes_[np.concatenate(codes)]

    @property
    def boxes_(self) -> NDArray[np.float64]:
        check_is_fitted(self)
        return self._boxes.corners.copy()

    @property
    def box_labels_(self) -> NDArray:
        return self.classes_[self._boxes.codes]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "classes_")

    def _learn(self, X: NDArray, codes: NDArray) -> Self:
        with progress_bar(len(X), self.progress) as bar:
            self._boxes.learn(X, codes, self.vigilance, bar)
        return self
