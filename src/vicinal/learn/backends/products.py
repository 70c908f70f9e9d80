"""Dense searches in which a matrix product rules rows out, and direct differences rank the rest.

BLAS rounds differently for different blocks of queries. The answers do not depend on that.
"""

import numpy as np
from numpy.typing import NDArray

from vicinal._common.sampling import centre_sample
from vicinal._core.learn import exhaustive
from vicinal.learn.backends.exhaustive import TableSearch, clip_for_estimates
from vicinal.learn.inputs import Samples


class CorrelationSearch(TableSearch):
    """Half the squared distance between centred rows of unit length; NaN for a constant row."""

    def _store(self, points: Samples) -> None:
        super()._store(points)
        self._units = _centred_units(points)

    def _compare(self, Q: Samples) -> exhaustive.Comparison:
        units = _centred_units(Q)
        products = units @ self._units.T
        estimates = np.subtract(1, products, out=products)
        return exhaustive.DenseSquares(
            estimates, units, self._units, np.ones(len(Q)), factor=0.5, squared=False
        )


def _centred_units(X: NDArray) -> NDArray:
    # Scaling each row by a power of two is exact, and keeps its squares in range.
    X = np.ldexp(X, -np.frexp(abs(X).max(axis=1, keepdims=True))[1])
    X -= X.mean(axis=1, keepdims=True)
    with np.errstate(invalid="ignore"):
        X /= np.sqrt(np.square(X).sum(axis=1, keepdims=True))
    return X


class NanEuclideanSearch(TableSearch):
    """The mean square of the differences that are known stands in for those that are not."""

    def _store(self, points: Samples) -> None:
        super()._store(points)
        # Far from the origin, the estimates' error would let every row through.
        self._centre = _middle(points)
        self._known, values, _ = self._parts(points)
        self._factors = np.hstack([self._known, values**2, -2 * values])

    def _parts(self, X: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """Return ones where X is known, its centred values with zeros for gaps, and their norms.

        A norm allows for the worst case, in which one square stands in for all the others.
        """
        known = ~np.isnan(X)
        values = clip_for_estimates(np.where(known, X - self._centre, 0), 2)
        norms = np.square(values).sum(axis=1) * X.shape[1]
        return known.astype(np.float64), values, norms

    def _compare(self, Q: Samples) -> exhaustive.Comparison:
        known, values, norms = self._parts(Q)
        estimates = np.hstack([values**2, known, values]) @ self._factors.T
        with np.errstate(invalid="ignore"):
            estimates /= (known / Q.shape[1]) @ self._known.T
        return exhaustive.DenseSquares(estimates, Q, self._points, norms, factor=1, squared=True)


def _middle(X: NDArray) -> NDArray:
    """Return the median of each column's known values in a sample, or 0 if there are none."""
    ordered = np.sort(centre_sample(X), axis=0)
    n_known = (~np.isnan(ordered)).sum(axis=0)
    return np.nan_to_num(ordered[n_known // 2, np.arange(X.shape[1])])
