"""Feature weights that stop noisy axes from ruling the distance."""

from numbers import Integral
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state

from vicinal.learn.estimator import Estimator, public, unfitted_on_failure
from vicinal.learn.inputs import check_points, check_queries, workers_for
from vicinal.learn.sklearn_private import Interval, StrOptions
from vicinal.learn.toolkit.centres import standardize
from vicinal.learn.toolkit.relevance import (
    correlation_ratios,
    keep_largest,
    mutual_information,
)
from vicinal.learn.toolkit.targets import Target, read_target
from vicinal.learn.toolkit.weight_search import WeightSearch

# A relevance below this is only rounding error.
_ROUNDING = 1e-12


@public
class FeatureWeighter(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """Scale each feature by how much it says about the class, or about a continuous target.

    Every weight is the feature's relevance over its standard deviation, so the weighted data does
    not depend on the units of the columns. A constant column has weight 0.

    Parameters
    ----------
    method : str, default="mutual_information"
        What relevance is.

        - "standardize": 1. Needs no labels.
        - "correlation": the correlation ratio, the square root of the share of the feature's
          variance that lies between the classes. For two classes it is Pearson's ``|r|``.
        - "mutual_information": between the feature and the class, in nats. If these weights
          make the kNN rule clearly worse than plain standardising does, as when features matter
          only together, every relevance is 1 instead.
        - "wrapper": whatever a search finds to lower the leave-one-out error of the kNN rule. It
          is the slowest, and the only one that picks out features that matter only together.

        If no feature shows any relevance, all have 1.
    target : {"auto", "classes", "continuous"}, default="auto"
        How to read `y`. "auto" takes it as continuous if it has fractions, or more than 20 whole
        numbers that are mostly distinct or whose order goes with some feature. Text and pandas
        categories are classes. For a continuous target, quantile bins stand in for the classes,
        and the error of the kNN rule is the squared error in the target's rank.
    n_features_to_select : int, optional
        Give all but this many features weight 0. The most relevant are kept: by mutual information
        for "standardize", and by a search for "wrapper".
    n_neighbors : int, default=5
        The k of the kNN rule that judges the weights.
    max_samples : int or None, default=2000
        Weights are judged on a random sample of at most this many rows. None: on all.
    random_state : int, RandomState or None, default=0
        Seeds that sample, and the jitter with which mutual information separates equal values.
    n_jobs : int, optional
        Threads to search with; by default, all cores.
    progress : bool, default=False
        Show a progress bar for each round of the wrapper.

    Attributes
    ----------
    weights_ : ndarray of shape (n_features,)
        The factor of each column. It can also be passed as `feature_weights`.
    relevances_ : ndarray of shape (n_features,)
        The weights of the standardised columns, which can be compared with one another.

    Examples
    --------
    >>> from vicinal import FeatureWeighter
    >>> X = [[0, 100], [0, -100], [1, 100], [1, -100]]
    >>> FeatureWeighter("correlation").fit(X, ["a", "a", "b", "b"]).weights_
    array([2., 0.])
    """

    _parameter_constraints: ClassVar[dict] = {
        "method": [StrOptions({"standardize", "correlation", "mutual_information", "wrapper"})],
        "target": [StrOptions({"auto", "classes", "continuous"})],
        "n_features_to_select": [Interval(Integral, 1, None, closed="left"), None],
        "n_neighbors": [Interval(Integral, 1, None, closed="left")],
        "max_samples": [Interval(Integral, 2, None, closed="left"), None],
        "random_state": ["random_state"],
        "n_jobs": [Integral, None],
        "progress": ["boolean"],
    }

    def __init__(
        self,
        method: str = "mutual_information",
        *,
        target: str = "auto",
        n_features_to_select: int | None = None,
        n_neighbors: int = 5,
        max_samples: int | None = 2000,
        random_state: int | np.random.RandomState | None = 0,
        n_jobs: int | None = None,
        progress: bool = False,
    ) -> None:
        self.method = method
        self.target = target
        self.n_features_to_select = n_features_to_select
        self.n_neighbors = n_neighbors
        self.max_samples = max_samples
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.progress = progress

    @unfitted_on_failure
    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Find the weights.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training rows.
        y : array-like of shape (n_samples,)
            Their class labels or continuous targets. Plain standardising ignores them.

        Returns
        -------
        self
        """
        self._validate_params()
        points = check_points(self, X)
        n_features = points.shape[1]
        if (self.n_features_to_select or 0) > n_features:
            raise ValueError(
                f"n_features_to_select={self.n_features_to_select} is more than X has: "
                f"n_features={n_features}"
            )
        target = read_target(points, y, self.target) if self._needs_labels() else None
        Z, deviations = standardize(points)
        varies = deviations > 0

        self.relevances_, self.weights_ = np.zeros(n_features), np.zeros(n_features)
        if varies.any():
            self.relevances_[varies] = 1 if target is None else self._rate(Z, target)
            self.weights_[varies] = self.relevances_[varies] / deviations[varies]
        return self

    def transform(self, X: ArrayLike) -> NDArray[np.float64]:
        """Multiply each column by its weight.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to weight.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
        """
        return check_queries(self, X) * self.weights_

    def _needs_labels(self) -> bool:
        return self.method != "standardize" or self.n_features_to_select is not None

    def _rate(self, Z: NDArray, target: Target) -> NDArray:
        """Return the relevance of each standardised column."""
        random, equal = check_random_state(self.random_state), np.ones(Z.shape[1])
        n_kept = self.n_features_to_select or Z.shape[1]
        if self.method == "wrapper":
            starts = [correlation_ratios(Z, target), equal]
            return self._search(Z, target, random).run(starts, n_kept)
        if self.method == "correlation":
            scores = correlation_ratios(Z, target)
        else:
            scores = mutual_information(Z, target.codes, random)
        kept = keep_largest(scores, n_kept)
        if self.method == "standardize" or scores.max() <= _ROUNDING:
            return kept * equal
        if self.method == "correlation":
            return kept * scores
        # Taken one at a time, features that matter only together look like noise.
        is_harmful = self._search(Z[:, kept], target, random).is_harmful(scores[kept])
        return kept * (equal if is_harmful else scores)

    def _search(self, Z: NDArray, target: Target, random: np.random.RandomState) -> WeightSearch:
        # Shuffle even if all are used, since distance ties go to the first row and y may be sorted.
        rows = random.permutation(len(Z))[: self.max_samples]
        workers = workers_for(self.n_jobs)
        return WeightSearch(Z, target, rows, self.n_neighbors, workers, self.progress)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self._needs_labels()
        return tags
