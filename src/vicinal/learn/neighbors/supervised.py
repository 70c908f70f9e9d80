"""What classifiers and regressors share: fitting targets, and answering queries in chunks."""

from collections.abc import Callable, Iterator, Sequence
from numbers import Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.metaestimators import available_if

from vicinal._common.blocks import row_slices
from vicinal._common.caller import warn
from vicinal.learn.backends.search import CACHED_ENTRIES, Nearest
from vicinal.learn.estimator import unfitted_on_failure
from vicinal.learn.inputs import check_targets
from vicinal.learn.neighbors.base import (
    POSITIVE_INTEGER,
    KNeighborsMixin,
    NeighborsBase,
)
from vicinal.learn.rules import choose_k
from vicinal.learn.sklearn_private import Interval, StrOptions
from vicinal.learn.voting import Weights, weigh

NO_ROWS = np.empty(0, np.intp)


class Predictor(NeighborsBase):
    """Holds a target for each training row. Subclasses say in what form."""

    _parameter_constraints: ClassVar[dict[str, list]] = NeighborsBase._parameter_constraints | {
        "n_neighbors": [POSITIVE_INTEGER, StrOptions({"sqrt"})],
        "k1": [Interval(Real, 0, None, closed="neither")],
        "weights": [StrOptions({"uniform", "distance"}), callable, None],
        "feature_weights": ["array-like", None],
    }
    weights: Weights

    def fit(self, X: Any, y: Any) -> Self:
        """Index the rows of X, and remember their targets.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        """
        return self._fit(X, y)

    @unfitted_on_failure
    def _fit(self, X: Any, y: Any = None) -> Self:
        X, columns = self._start_fit(X)
        self._fit_targets(check_targets(y, X.shape[0]))
        self._fit_search(X, columns)
        return self

    @property
    def _is_weighted(self) -> bool:
        return self.weights not in ("uniform", None)

    @property
    def _divides_by_distances(self) -> bool:
        return self.weights == "distance"

    def _fit_targets(self, y: NDArray) -> None:
        raise NotImplementedError

    def _check_outputs(self, y: NDArray, n_outputs: int) -> None:
        if y[0].size != n_outputs:
            raise ValueError(f"y has {y[0].size} outputs, but the earlier rows have {n_outputs}")


def if_rows_can_be_added(method: Callable) -> Any:
    return available_if(lambda estimator: estimator.metric != "precomputed")(method)


class Block(NamedTuple):
    """The neighbours of a few queries, as arrays of shape (queries, k)."""

    ids: NDArray
    distances: NDArray
    weights: NDArray | None
    own_rows: slice | None  # the queries' place among the training rows, if they are left out
    unweighted: NDArray  # the queries whose neighbours have no usable weights


class KNeighborsPredictor(Predictor, KNeighborsMixin):
    """Predicts from the k nearest training rows, for several k from one search."""

    # What a query gets when its neighbours cannot vote, in the words of the warning.
    _fallback: ClassVar[str]
    k1 = 1.0

    @property
    def k_(self) -> int:
        self._check_fitted()
        return self._default_k()

    def _default_k(self) -> int:
        return choose_k(self.n_neighbors, self.k1, self.n_samples_fit_, self._count_classes())

    def _count_classes(self) -> int | None:
        """The number of classes that the square-root rule should allow for."""
        return None

    def _answer(
        self,
        answer: Callable[[Block], NDArray],
        X: Any,
        ks: Sequence[int],
        width: int,
        advance: Callable[[int], Any] | None = None,
    ) -> list[NDArray]:
        """Return, for each k, the rows that `answer` gives for the k nearest to each row of X.

        `width` is how many numbers `answer` holds for a query. `advance` is told of queries done.
        """
        # A weight function may depend on all the distances, as when their mean is a bandwidth.
        at_once = callable(self.weights)
        n_queries, chunks = self._nearest_in_chunks(X, max(ks), at_once=at_once)
        step = n_queries if at_once else CACHED_ENTRIES // max(*ks, width)
        results: list[NDArray] = []
        unweighted: list[int] = []
        for rows, (distances, ids) in _cut(chunks, step):
            for place, k in enumerate(ks):
                block = self._block(distances[:, :k], ids[:, :k], rows, is_own=X is None)
                unweighted += (rows.start + block.unweighted[:1]).tolist()
                part = answer(block)
                if rows.start == 0:
                    results.append(np.empty((n_queries, *part.shape[1:]), part.dtype))
                results[place][rows] = part
            if advance:
                advance(len(ids))
        if unweighted:
            warn(
                f"some rows of X, such as row {unweighted[0]}, have no neighbour with a defined "
                f"distance and a weight, and get {self._fallback}"
            )
        return results

    def _block(self, distances: NDArray, ids: NDArray, rows: slice, *, is_own: bool) -> Block:
        weights, unweighted = weigh(self.weights, distances), NO_ROWS
        if weights is not None:
            unweighted = np.flatnonzero(~(abs(weights.sum(axis=1)) > 0))
            if len(unweighted):
                self._check_weights(weights, rows.start)
                weights[unweighted] = 1  # Their answers are replaced, so any weights will do.
        return Block(ids, distances, weights, rows if is_own else None, unweighted)

    def _check_weights(self, weights: NDArray, first_row: int) -> None:
        """Refuse any weights that this kind of estimator has no answer for."""


def _cut(chunks: Iterator[Nearest], step: int) -> Iterator[tuple[slice, Nearest]]:
    """Yield the chunks in pieces of `step` queries, each with its place among all the queries."""
    start = 0
    for distances, ids in chunks:
        for rows in row_slices(len(ids), step):
            yield slice(start + rows.start, start + rows.stop), (distances[rows], ids[rows])
        start += len(ids)
