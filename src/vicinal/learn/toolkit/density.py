"""The k-nearest-neighbour density estimate."""

import math
from numbers import Integral, Real
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import DensityMixin
from sklearn.utils.validation import check_is_fitted

from vicinal._common.labels import column_names, in_column_order
from vicinal.index import build_index
from vicinal.learn.estimator import Estimator, public, unfitted_on_failure
from vicinal.learn.inputs import check_points, workers_for
from vicinal.learn.rules import choose_k
from vicinal.learn.sklearn_private import Interval, StrOptions
from vicinal.learn.toolkit.queries import query_blocks
from vicinal.learn.volume import log_ball_volume


@public
class KNeighborsDensity(DensityMixin, Estimator):
    """Estimate a density as k / (n V), where V is the smallest ball that holds k training rows.

    Parameters
    ----------
    n_neighbors : int or "sqrt", default="sqrt"
        k, or the rule k = round(k1 * sqrt(n)), under which the estimate converges.
    k1 : float, default=1.0
        The factor of the square-root rule.
    p : float, default=2
        The ball is that of the Lp norm: any p >= 1, or inf.
    feature_weights : array-like of shape (n_features,), optional
        Factors on the coordinate differences. They reshape the ball; the density stays in the
        units of `X`. A zero weight drops its feature, giving the density of the others.
    n_jobs : int, optional
        Threads to search with; by default, all cores.

    Attributes
    ----------
    k_ : int
        The number of neighbours in use.
    n_samples_fit_ : int
        The number of training rows, n.

    Examples
    --------
    >>> import numpy as np
    >>> from vicinal import KNeighborsDensity
    >>> model = KNeighborsDensity(n_neighbors=2).fit([[0], [1], [3], [7]])
    >>> np.exp(model.score_samples([[2], [5]])).round(3)
    array([0.25 , 0.125])
    """

    _parameter_constraints: ClassVar[dict] = {
        "n_neighbors": [Interval(Integral, 1, None, closed="left"), StrOptions({"sqrt"})],
        "k1": [Interval(Real, 0, None, closed="neither")],
        "p": [Interval(Real, 1, np.inf, closed="both")],
        "feature_weights": ["array-like", None],
        "n_jobs": [Integral, None],
    }

    def __init__(
        self,
        n_neighbors: int | str = "sqrt",
        k1: float = 1.0,
        p: float = 2,
        feature_weights: ArrayLike | None = None,
        *,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.k1 = k1
        self.p = p
        self.feature_weights = feature_weights
        self.n_jobs = n_jobs

    @unfitted_on_failure
    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Index the training rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            A sample from the density.
        y : None
            Ignored.

        Returns
        -------
        self
        """
        self._validate_params()
        points = check_points(self, X)
        n_samples = len(points)
        k = choose_k(self.n_neighbors, self.k1, n_samples)
        if k > n_samples:
            raise ValueError(f"n_neighbors={k} is more than X has rows: n_samples={n_samples}")
        weights = in_column_order(self.feature_weights, column_names(X), "feature_weights")
        index = build_index(
            points, p=self.p, feature_weights=weights, workers=workers_for(self.n_jobs)
        )
        self._index, self.k_, self.n_samples_fit_ = index, k, n_samples
        return self

    def score_samples(self, X: ArrayLike) -> NDArray[np.float64]:
        """Return log(k / (n V)) at each row: +inf where k training rows coincide with it.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
            Where to estimate the density.

        Returns
        -------
        ndarray of shape (n_queries,)
        """
        check_is_fitted(self)
        blocks = query_blocks(self, X, self.k_)
        # The copy lets each block's other distances be freed.
        radii = np.concatenate([self._index.query(b, self.k_)[0][:, -1].copy() for b in blocks])
        metric = self._index.metric
        log_volumes = log_ball_volume(radii, self.n_features_in_, metric.p, metric.weights)
        return math.log(self.k_ / self.n_samples_fit_) - log_volumes

    def score(self, X: ArrayLike, y: None = None) -> float:
        """Return the sum of `score_samples`.

        The estimate does not integrate to 1, so this is no likelihood to compare values of k by.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
            Where to estimate the density.
        y : None
            Ignored.

        Returns
        -------
        float
        """
        return float(self.score_samples(X).sum())
