"""What classifiers and regressors share: fitting targets, and answering queries in chunks."""

from collections.abc import Callable, Iterator, Sequence
from numbers import Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import MultiOutputMixin
from sklearn.utils.metaestimators import available_if

from vicinal._common.blocks import row_slices
from vicinal.learn.backends.search import CACHED_ENTRIES, Nearest
from vicinal.learn.estimator import unfitted_on_failure
from vicinal.learn.inputs import Samples, check_targets
from vicinal.learn.neighbors.base import (
    POSITIVE_INTEGER,
    KNeighborsMixin,
    NeighborsBase,
)
from vicinal.learn.rules import choose_k
from vicinal.learn.sklearn_private import Interval, StrOptions
from vicinal.learn.voting import Weights, weigh


class Predictor(MultiOutputMixin, NeighborsBase):
    """Holds a target for each training row. Subclasses say in what form."""

    _parameter_constraints: ClassVar[dict[str, list]] = NeighborsBase._parameter_constraints | {
        "n_neighbors": [POSITIVE_INTEGER, StrOptions({"sqrt"})],
        "k1": [Interval(Real, 0, None, closed="neither")],
        "weights": [StrOptions({"uniform", "distance"}), callable, None],
        "feature_weights": ["array-like", None],
    }
    weights: Weights

    @unfitted_on_failure
    def fit(self, X: Any, y: Any) -> Self:
        """Index the rows of X, and remember their targets.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        """
        X, columns = self._start_fit(X)
        self._fit_targets(check_targets(y, X.shape[0]))
        self._fit_search(X, columns)
        return self

    @property
    def _is_weighted(self) -> bool:
        return self.weights not in ("uniform", None)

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


class KNeighborsPredictor(Predictor, KNeighborsMixin):
    """Predicts from the k nearest training rows, for several k from one search."""

    k1: float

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
        Q: Samples | None,
        ks: Sequence[int],
        width: int,
        advance: Callable[[int], Any] | None = None,
    ) -> list[NDArray]:
        """Return, for each k, the rows that `answer` gives for the queries' k nearest.

        `width` is how many numbers `answer` holds for a query. `advance` is told of queries done.
        """
        results: list[NDArray] = []
        for rows, (distances, ids) in self._blocks(Q, self._check_k(max(ks), Q), width):
            for place, k in enumerate(ks):
                weights = weigh(self.weights, distances[:, :k])
                if weights is not None and not weights.sum(axis=1).all():
                    raise ValueError("`weights` gives the neighbours of a query a total of zero")
                own_rows = rows if Q is None else None
                part = answer(Block(ids[:, :k], distances[:, :k], weights, own_rows))
                if rows.start == 0:
                    results.append(np.empty((self._count_queries(Q), *part.shape[1:]), part.dtype))
                results[place][rows] = part
            if advance:
                advance(len(ids))
        return results

    def _blocks(self, Q: Samples | None, k: int, width: int) -> Iterator[tuple[slice, Nearest]]:
        """Search in large chunks, and yield them in pieces that fit the cache."""
        if callable(self.weights):
            # It may depend on all the distances, as when it takes their mean for a bandwidth.
            yield slice(0, self._count_queries(Q)), self._search.nearest(Q, k, self._workers)
            return
        start = 0
        for distances, ids in self._search.nearest_in_chunks(Q, k, self._workers):
            for rows in row_slices(len(ids), CACHED_ENTRIES // max(k, width)):
                yield slice(start + rows.start, start + rows.stop), (distances[rows], ids[rows])
            start += len(ids)
