"""Classification by the nearest of a few prototypes."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils import check_random_state

from vicinal._common.labels import column_names, in_column_order
from vicinal._common.validation import as_points
from vicinal.index import build_index
from vicinal.learn.estimator import Estimator, public, unfitted_on_failure
from vicinal.learn.inputs import check_labels, check_points, workers_for
from vicinal.learn.sklearn_private import Interval
from vicinal.learn.toolkit.centres import class_centres
from vicinal.learn.toolkit.queries import query_blocks


@public
class NearestPrototypeClassifier(ClassifierMixin, Estimator):
    """Give each point the class of its nearest prototype. A tie goes to the first.

    Parameters
    ----------
    n_prototypes : int, default=1
        Prototypes for each class: its mean if 1, or else its k-means centres. A class with no more
        distinct rows than this keeps those rows.
    prototypes : array-like of shape (n_given, n_features), optional
        Prototypes that are known beforehand. `fit` then learns nothing from the rows.
    prototype_labels : array-like of shape (n_given,), optional
        The class of each given prototype; by default, the sorted classes of `y`, one each.
    p : float, default=2
        The Lp distance to classify by. Means and k-means centres are Euclidean whatever it is.
    random_state : int, RandomState or None, default=None
        Seeds k-means.
    n_jobs : int, optional
        Threads to search with; by default, all cores.

    Attributes
    ----------
    prototypes_ : ndarray of shape (n_kept, n_features)
        The prototypes.
    prototype_labels_ : ndarray of shape (n_kept,)
        The class of each.
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.

    Examples
    --------
    >>> from vicinal import NearestPrototypeClassifier
    >>> model = NearestPrototypeClassifier().fit([[0], [2], [8], [10]], ["a", "a", "b", "b"])
    >>> model.prototypes_.tolist(), model.predict([[4], [6]]).tolist()
    ([[1.0], [9.0]], ['a', 'b'])
    """

    _parameter_constraints: ClassVar[dict] = {
        "n_prototypes": [Interval(Integral, 1, None, closed="left")],
        "prototypes": ["array-like", None],
        "prototype_labels": ["array-like", None],
        "p": [Interval(Real, 0, np.inf, closed="both")],
        "random_state": ["random_state"],
        "n_jobs": [Integral, None],
    }

    def __init__(
        self,
        n_prototypes: int = 1,
        *,
        prototypes: ArrayLike | None = None,
        prototype_labels: ArrayLike | None = None,
        p: float = 2,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_prototypes = n_prototypes
        self.prototypes = prototypes
        self.prototype_labels = prototype_labels
        self.p = p
        self.random_state = random_state
        self.n_jobs = n_jobs

    @unfitted_on_failure
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Find the prototypes of each class, or check those that were given.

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
        points = check_points(self, X)
        classes, codes = check_labels(y, len(points))
        if self.prototypes is not None:
            given = in_column_order(self.prototypes, column_names(X), "prototypes")
            prototypes, labels = self._check_given(given, classes)
        elif self.prototype_labels is not None:
            raise ValueError("prototype_labels was given without prototypes")
        else:
            random = check_random_state(self.random_state)
            prototypes, owners = class_centres(points, codes, self.n_prototypes, random)
            labels = classes[owners]
        self._index = build_index(prototypes, p=self.p, workers=workers_for(self.n_jobs))
        self.prototypes_, self.prototype_labels_ = prototypes, labels
        self.classes_ = np.unique(labels)
        return self

    def predict(self, X: ArrayLike) -> NDArray:
        """Return the class of the prototype that is nearest to each row.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
            Rows to classify.

        Returns
        -------
        ndarray of shape (n_queries,)
        """
        nearest = [self._index.query(block)[1][:, 0] for block in query_blocks(self, X)]
        return self.prototype_labels_.take(np.concatenate(nearest))

    def _check_given(self, prototypes: ArrayLike, classes: NDArray) -> tuple[NDArray, NDArray]:
        prototypes = as_points(prototypes, "prototypes").astype(np.float64)
        given: Any = classes if self.prototype_labels is None else self.prototype_labels
        if prototypes.shape != (len(given), self.n_features_in_):
            raise ValueError(
                f"prototypes must have shape {len(given), self.n_features_in_}, a row for each of "
                f"prototype_labels or else for each class of y, got {prototypes.shape}"
            )
        known, codes = check_labels(given, len(prototypes))
        if unknown := set(classes.tolist()) - set(known.tolist()):
            raise ValueError(f"prototype_labels lacks these classes of y: {sorted(unknown)}")
        return prototypes, known[codes]
