"""What every estimator of neighbours shares: fitting a search, and scikit-learn's queries of it."""

from collections.abc import Callable, Iterator
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array, csr_matrix, issparse
from sklearn import get_config, neighbors
from sklearn.base import BaseEstimator, clone
from sklearn.metrics import DistanceMetric
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from vicinal._common.labels import Names, column_names
from vicinal._common.validation import as_floats, first_place
from vicinal.index import Hits
from vicinal.learn.backends.choice import fit_search, search_from_record, search_to_record
from vicinal.learn.backends.indexed import ALGORITHMS
from vicinal.learn.backends.metrics import METRIC_NAMES, MetricSpec, effective_metric
from vicinal.learn.backends.precomputed import check_graph_format
from vicinal.learn.backends.search import Nearest, Order, Search, split_rows
from vicinal.learn.estimator import Estimator, StoredForm, unfitted_on_failure
from vicinal.learn.inputs import Samples, check_samples, workers_for
from vicinal.learn.neighbors.private_names import CACHE, FittedAttribute, forget_attributes
from vicinal.learn.neighbors.trees import BallTree, KDTree
from vicinal.learn.sklearn_private import Interval, StrOptions

GRAPH_MODES = ("connectivity", "distance")
POSITIVE_INTEGER = Interval(Integral, 1, None, closed="left")
NON_NEGATIVE = Interval(Real, 0, None, closed="both")
# scikit-learn chooses a tree for at most this many features.
MOST_TREE_FEATURES = 15
TREES: dict[str, Any] = {"kd_tree": KDTree, "ball_tree": BallTree}


class NeighborsBase(Estimator):
    """Holds a `Search` of the training rows."""

    # scikit-learn skips the constraints of parameters that an estimator does not have.
    _parameter_constraints: ClassVar[dict[str, list]] = {
        "n_neighbors": [POSITIVE_INTEGER, None],
        "radius": [NON_NEGATIVE, None],
        "algorithm": [StrOptions(set(ALGORITHMS))],
        "leaf_size": [POSITIVE_INTEGER],
        "metric": [StrOptions(METRIC_NAMES), callable, DistanceMetric],
        "p": [NON_NEGATIVE, None],
        "metric_params": [dict, None],
        "n_jobs": [Integral, None],
    }
    feature_weights: ArrayLike | None = None
    # In scikit-learn every estimator has both.
    n_neighbors: Any = None
    radius: Any = None
    _stored_forms: ClassVar[dict[str, StoredForm]] = {
        "_search": StoredForm(search_to_record, search_from_record)
    }
    _search: Search

    def __init__(
        self,
        algorithm: str,
        leaf_size: int,
        metric: Any,
        p: float | None,
        metric_params: dict | None,
        n_jobs: int | None,
    ) -> None:
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_search")

    def __getstate__(self) -> dict[str, Any]:
        record = super().__getstate__()
        record.pop(CACHE, None)
        return record

    _fit_X = FittedAttribute(
        lambda self: self._search.points,
        lambda self, X: self._fit_search(self._check_samples(X, reset=False), None),
    )

    @FittedAttribute
    def _fit_method(self) -> str:
        """The kind of tree that `_tree` holds, or "brute" for none."""
        wants_tree = self.algorithm in TREES or (
            self.algorithm == "auto" and self.n_features_in_ <= MOST_TREE_FEATURES
        )
        metric = self._search.metric
        if wants_tree and metric.p >= 1 and metric.feature_weights is None:
            is_weighted = "w" in metric.params or self.algorithm == "ball_tree"
            for method in ["ball_tree"] if is_weighted else TREES:
                if self.effective_metric_ in TREES[method].valid_metrics:
                    return "brute" if issparse(self._fit_X) else method
        return "brute"

    @FittedAttribute
    def _tree(self) -> KDTree | BallTree | None:
        """A tree of the training rows, for code that reads scikit-learn's. We do not use it."""
        if self._fit_method == "brute":
            return None
        tree, params = TREES[self._fit_method], self.effective_metric_params_
        return tree(self._fit_X, self.leaf_size, self.effective_metric_, **params)

    def _overrides(self, method: Callable) -> bool:
        return getattr(getattr(self, method.__name__), "__func__", None) is not method

    @property
    def _workers(self) -> int | None:
        return workers_for(self.n_jobs)

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():  # Building the tags takes as long as one query.
            check_is_fitted(self)

    def _check_samples(self, X: Any, *, reset: bool) -> Samples:
        if self.metric == "precomputed":
            check_graph_format(X)
        return check_samples(self, X, reset=reset, allow_nan=self.metric == "nan_euclidean")

    @unfitted_on_failure
    def _fit(self, X: Any, y: Any = None) -> Self:
        self._fit_search(*self._start_fit(X))
        return self

    def _start_fit(self, X: Any) -> tuple[Samples, Names | None]:
        """Check the parameters and X, and return its rows and any labels of its columns."""
        self._check_params()
        if isinstance(X, neighbors.KDTree | neighbors.BallTree):
            X = np.asarray(X.data)
        elif isinstance(X, BaseEstimator):
            check_is_fitted(X)
            X = X._fit_X
        if self.__sklearn_is_fitted__():
            del self._search  # Its memory is freed before the next is built.
        return self._check_samples(X, reset=True), column_names(X)

    def _check_params(self) -> None:
        checked = self
        if self.metric == "inner_product":
            if self._divides_by_distances:
                raise ValueError(
                    'metric="inner_product" gives negative distances, which have no meaning for '
                    'weights="distance" or an outlier factor; use metric="cosine"'
                )
            if isinstance(self.radius, Real):
                checked = clone(self)  # Under this metric a radius may be negative.
                checked.radius = abs(self.radius)
        checked._validate_params()

    @property
    def _divides_by_distances(self) -> bool:
        return False

    def _fit_search(self, X: Samples, columns: Names | None) -> None:
        name, params = effective_metric(self.metric, self.p, self.metric_params)
        metric = MetricSpec.resolve(name, params, self.feature_weights, X.shape[1], columns)
        self._set_search(fit_search(X, metric, self.algorithm, self._workers))
        self.effective_metric_, self.effective_metric_params_ = name, params

    def _set_search(self, search: Search) -> None:
        self._search, self.n_samples_fit_ = search, len(search)
        forget_attributes(self)

    def _check_queries(self, X: Any) -> Samples | None:
        self._check_fitted()
        return None if X is None else self._search.prepare(self._check_samples(X, reset=False))

    def _count_queries(self, Q: Samples | None) -> int:
        return self.n_samples_fit_ if Q is None else Q.shape[0]

    def _graph(self, mode: str, offsets: NDArray, ids: NDArray, distances: NDArray) -> Samples:
        values = distances if mode == "distance" else np.ones(len(ids))
        wants_array = get_config().get("sparse_interface") == "sparray"
        container = csr_array if wants_array else csr_matrix
        return container((values, ids, offsets), shape=(len(offsets) - 1, self.n_samples_fit_))


def check_mode(mode: str) -> None:
    if mode not in GRAPH_MODES:
        raise ValueError(f'mode must be "connectivity" or "distance", got {mode!r}')


class KNeighborsMixin(NeighborsBase):
    """Queries for the k nearest training rows."""

    def _default_k(self) -> int:
        return self.n_neighbors

    def _check_k(self, k: Any, Q: Samples | None) -> int:
        k = self._default_k() if k is None else k
        if isinstance(k, Real) and k < 1:
            raise ValueError(f"n_neighbors must be at least 1, got {k}")
        if not isinstance(k, Integral):
            raise TypeError(f"n_neighbors must be an integer, got {k!r}")
        if int(k) > self.n_samples_fit_ - (Q is None):
            aside = ", and a row is not its own neighbour" if Q is None else ""
            raise ValueError(
                f"n_neighbors={k} is too many: the training data has "
                f"n_samples={self.n_samples_fit_}{aside}"
            )
        return int(k)

    def _nearest_in_chunks(
        self, X: Any, k: int, *, at_once: bool = False, checked: Samples = None
    ) -> tuple[int, Iterator[Nearest]]:
        """Return the number of queries in X, and their neighbours in chunks of bounded size.

        `checked` is the result of `_check_samples`, if the caller already has it.
        """
        # As in scikit-learn, a subclass that overrides `kneighbors` changes the predictions.
        if at_once or self._overrides(KNeighborsMixin.kneighbors):
            distances, ids = self.kneighbors(X, n_neighbors=k)
            return len(ids), iter([(distances, ids)])
        Q = self._check_queries(X) if checked is None else self._search.prepare(checked)
        chunks = self._search.nearest_in_chunks(Q, self._check_k(k, Q), self._workers)
        return self._count_queries(Q), chunks

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Find each query's nearest training rows, nearest first, with ties to the lowest row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), optional
            The queries. The default is every training row, which is then not its own neighbour.
        n_neighbors : int, optional
            How many to find. The default is the estimator's.
        return_distance : bool, default=True

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            Left out if `return_distance` is false.
        rows : ndarray of shape (n_queries, n_neighbors)
        """
        Q = self._check_queries(X)
        distances, ids = self._search.nearest(Q, self._check_k(n_neighbors, Q), self._workers)
        return (distances, ids) if return_distance else ids

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Samples:
        """Return the result of `kneighbors` as a CSR matrix of shape (n_queries, n_samples_fit).

        It holds ones, or with `mode="distance"` the distances, zeros included.
        """
        check_mode(mode)
        distances, ids = self.kneighbors(X, n_neighbors)
        offsets = np.arange(0, ids.size + 1, ids.shape[1])
        return self._graph(mode, offsets, ids.ravel(), distances.ravel())


class RadiusNeighborsMixin(NeighborsBase):
    """Queries for the training rows within a radius."""

    def _check_radius(self, radius: ArrayLike | None, Q: Samples | None) -> NDArray:
        """A negative radius is allowed, since callers subtract a little to leave out the edge."""
        radii = as_floats(self.radius if radius is None else radius, "radius", rounds=True)
        radii = radii.astype(np.float64, copy=False)
        if np.isnan(radii).any():
            raise ValueError(f"radius must not be NaN{first_place(np.isnan(radii), radius)}")
        if radii.shape not in ((), (self._count_queries(Q),)):
            raise ValueError(f"radius must be a number or one per query, got shape {radii.shape}")
        return radii

    def _hits(self, X: Any, radius: ArrayLike | None, order: Order) -> Hits:
        Q = self._check_queries(X)
        return self._search.within(Q, self._check_radius(radius, Q), order, self._workers)

    def radius_neighbors(
        self,
        X: Any = None,
        radius: ArrayLike | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Find the training rows within a radius of each query, boundary included.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), optional
            The queries. The default is every training row, which is then not its own neighbour.
        radius : float or array-like of shape (n_queries,), optional
            The default is the estimator's.
        return_distance : bool, default=True
        sort_results : bool, default=False
            List the nearest first, rather than the lowest row first.

        Returns
        -------
        distances : ndarray of shape (n_queries,), holding arrays
            Left out if `return_distance` is false.
        rows : ndarray of shape (n_queries,), holding arrays
        """
        if sort_results and not return_distance:
            raise ValueError("sort_results=True needs return_distance=True")
        hits = self._hits(X, radius, "distance" if sort_results else "id")
        ids = split_rows(hits.ids, hits.offsets)
        return (split_rows(hits.distances, hits.offsets), ids) if return_distance else ids

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: ArrayLike | None = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Samples:
        """Return the result of `radius_neighbors` as a CSR matrix.

        Its shape is (n_queries, n_samples_fit). It holds ones, or with `mode="distance"` the
        distances, zeros included; only then does `sort_results` apply.
        """
        check_mode(mode)
        hits = self._hits(X, radius, "distance" if sort_results and mode == "distance" else "id")
        return self._graph(mode, hits.offsets, hits.ids, hits.distances)
