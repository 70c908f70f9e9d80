"""Searches in which dot products rule rows out, and direct differences rank the survivors."""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.index.metrics import centre_sample
from vicinal.learn.blocks import BlockSearch
from vicinal.learn.inputs import Samples, as_points_with_gaps
from vicinal.learn.pairs import Pairs, bound_kth, pairs_up_to
from vicinal.learn.search import CACHED_ENTRIES, row_slices

FLOAT = np.finfo(np.float64)
# Sums and differences of a few norms up to this stay finite.
LARGEST_NORM = FLOAT.max / 8


class Screen(NamedTuple):
    """Estimates of the sums of squared differences, and what their error depends on."""

    sums: NDArray
    norms: NDArray | float  # |q|^2, as a column
    n_terms: int  # the most terms that a row adds to a sum

    def pairs_up_to(self, limits: NDArray) -> Pairs:
        """Keep the pairs whose estimate is within twice its error of their query's limit.

        The estimate and the direct sum d^2 differ by less than c (|q|^2 + |x|^2), where
        c = 4 (n_terms + 4) eps. As |x|^2 <= 2 |q|^2 + 2 d^2, that is within 3 c (|q|^2 + d^2).
        Twice that, with room for the root's rounding, is under 8 c times.
        """
        with np.errstate(over="ignore"):
            error = FLOAT.eps * (self.norms + abs(limits)) + FLOAT.tiny
            return pairs_up_to(self.sums, limits + 32 * (self.n_terms + 4) * error)


class ScreenedSearch(BlockSearch):
    """The estimates may vary with the block, by rounding. The answers do not."""

    @abstractmethod
    def _screen(self, Q: Samples) -> Screen: ...

    @abstractmethod
    def _sums_at(self, distances: NDArray) -> NDArray:
        """Return distances on the scale of the screen."""

    @abstractmethod
    def _measure(self, Q: Samples, rows: NDArray, ids: NDArray) -> NDArray:
        """Return the distances of the given pairs, from direct differences."""

    def _candidates_for_k(self, Q: Samples, k: int) -> Pairs:
        screen = self._screen(Q)
        return self._survivors(Q, screen, bound_kth(screen.sums, k))

    def _candidates_within(self, Q: Samples, radii: NDArray) -> Pairs:
        with np.errstate(over="ignore"):
            limits = self._sums_at(radii)
        return self._survivors(Q, self._screen(Q), limits)

    def _survivors(self, Q: Samples, screen: Screen, limits: NDArray) -> Pairs:
        pairs = screen.pairs_up_to(limits)
        for some in row_slices(len(pairs.ids), self._pairs_at_once(screen)):
            pairs.distances[some] = self._measure(Q, pairs.rows[some], pairs.ids[some])
        return pairs

    def _pairs_at_once(self, screen: Screen) -> int:
        return CACHED_ENTRIES // screen.n_terms


def check_norms(norms: NDArray) -> NDArray:
    if norms.max() > LARGEST_NORM:
        raise ValueError("X is out of range: its distances overflow float64. Scale it down.")
    return norms


def refuse_underflow() -> None:
    raise ValueError("X is out of range: its squares underflow float64. Scale it up.")


def _square_norms(rows: NDArray) -> NDArray:
    with np.errstate(over="ignore"):
        return np.square(rows).sum(axis=1)


class CorrelationSearch(ScreenedSearch):
    """Half the squared distance between centred rows of unit length; NaN for a constant row."""

    _threads_by_default = False  # BLAS has its own

    def _store(self, points: Samples) -> None:
        super()._store(points)
        self._units = _centred_units(points)

    def _screen(self, Q: Samples) -> Screen:
        products = _centred_units(Q) @ self._units.T
        return Screen(np.subtract(1, products, out=products), 1.0, Q.shape[1])

    def _sums_at(self, distances: NDArray) -> NDArray:
        return distances

    def _measure(self, Q: Samples, rows: NDArray, ids: NDArray) -> NDArray:
        differences = _centred_units(Q[rows[0] : rows[-1] + 1])[rows - rows[0]] - self._units[ids]
        return np.minimum(_square_norms(differences) / 2, 2)


def _centred_units(X: NDArray) -> NDArray:
    # Scaling each row by a power of two is exact, and keeps its squares in range.
    X = np.ldexp(X, -np.frexp(abs(X).max(axis=1, keepdims=True))[1])
    X -= X.mean(axis=1, keepdims=True)
    with np.errstate(invalid="ignore"):
        return X / np.sqrt(_square_norms(X))[:, None]


class NanEuclideanSearch(ScreenedSearch):
    """The mean square of the differences that are known stands in for those that are not."""

    _threads_by_default = False  # BLAS has its own

    def prepare(self, X: Samples) -> Samples:
        return as_points_with_gaps(X)

    def _store(self, points: Samples) -> None:
        super()._store(points)
        # Far from the origin, the screen's error would let every row through.
        self._centre = _middle(points)
        self._known, values, _ = self._parts(points)
        self._factors = np.hstack([self._known, values**2, -2 * values])

    def _parts(self, X: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """Return ones where X is known, its centred values with zeros for gaps, and their norms."""
        known = ~np.isnan(X)
        values = np.where(known, X - self._centre, 0)
        with np.errstate(over="ignore"):
            check_norms((norms := _square_norms(values)) * X.shape[1])
        return known.astype(np.float64), values, norms

    def _screen(self, Q: Samples) -> Screen:
        known, values, norms = self._parts(Q)
        means = np.hstack([values**2, known, values]) @ self._factors.T
        with np.errstate(invalid="ignore"):
            means /= known @ self._known.T
        return Screen(means, norms[:, None], self._factors.shape[1])

    def _sums_at(self, distances: NDArray) -> NDArray:
        return distances**2 / self._points.shape[1]

    def _measure(self, Q: Samples, rows: NDArray, ids: NDArray) -> NDArray:
        differences = Q[rows] - self._points[ids]
        gaps = np.isnan(differences)
        differences[gaps] = 0
        sums = _square_norms(differences)
        if differences[sums < FLOAT.tiny].any():
            refuse_underflow()
        with np.errstate(invalid="ignore"):
            return np.sqrt(sums / (Q.shape[1] - gaps.sum(axis=1)) * Q.shape[1])


def _middle(X: NDArray) -> NDArray:
    """Return the median of each column's known values in a sample, or 0 if there are none."""
    ordered = np.sort(centre_sample(X), axis=0)
    n_known = (~np.isnan(ordered)).sum(axis=0)
    return np.nan_to_num(ordered[n_known // 2, np.arange(X.shape[1])])
