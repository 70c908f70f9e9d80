"""scikit-learn's `KDTree` and `BallTree` over an index.

Whatever an index does not answer goes to scikit-learn's own tree, which is built on first use. That
covers other metrics, kernel density, the nodes, and any arguments that an index refuses.
"""

import copyreg
from contextlib import suppress
from functools import cached_property
from operator import attrgetter
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn import neighbors
from sklearn.utils import check_array

from vicinal._common.drop_in import DropIn
from vicinal.index import Index, build_index, minkowski_power
from vicinal.learn.backends.search import split_rows

REFUSALS = TypeError, ValueError


def _from_sklearn(name: str) -> Any:
    return property(attrgetter(f"_Tree__sklearn_tree.{name}"))


def _as_rows(X: Any) -> NDArray:
    is_plain = type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind == "f"
    return X if is_plain and X.itemsize <= 8 else check_array(X, dtype=np.float64)


def _build(rows: NDArray, metric: Any, params: dict[str, Any]) -> Index | None:
    """Return an index under this metric, or None if there is none."""
    params, options = dict(params), dict[str, Any]()
    if metric == "seuclidean" and params.keys() == {"V"}:
        with np.errstate(all="ignore"):  # The index refuses what comes of a bad variance.
            options = {"feature_weights": np.asarray(params["V"], float) ** -0.5}
    elif metric in ("haversine", "mahalanobis"):
        options = {"metric": metric, "metric_params": params or None}
    elif (p := minkowski_power(metric, params.pop("p", 2))) and params.keys() <= {"w"}:
        options = {"p": p, "metric_params": None if params.get("w") is None else params}
    return build_index(rows, **options) if options else None


class Tree(metaclass=DropIn):
    """What the two trees share. Two underscores keep names clear of those that subclasses use."""

    _sklearn_class: ClassVar[Any]

    def __init__(
        self,
        data: ArrayLike,
        leaf_size: int = 40,
        metric: Any = "minkowski",
        sample_weight: ArrayLike | None = None,
        **kwargs: Any,
    ) -> None:
        rows = _as_rows(data)
        weights = None if sample_weight is None else np.array(sample_weight, np.float64)
        arguments = {"leaf_size": leaf_size, "metric": metric, "sample_weight": weights, **kwargs}
        index = None
        with suppress(*REFUSALS):
            if leaf_size >= 1 and metric in self._sklearn_class.valid_metrics:
                index = _build(rows, metric, kwargs)
        holds_rows = index is not None and metric not in ("haversine", "mahalanobis")
        kept = None if holds_rows else np.array(rows, np.float64, order="C")
        self.__hold(index, kept, arguments)
        if index is None:
            _ = self.__sklearn_tree  # It raises now if the arguments are bad.

    def __hold(self, index: Any, rows: NDArray | None, arguments: dict[str, Any]) -> None:
        self.__index = index
        self.__rows, self.__arguments = rows, arguments
        for cache in "data", "_Tree__sklearn_tree":
            vars(self).pop(cache, None)
        # Should scikit-learn's compiled methods be called on this object, they find one point of
        # the wrong width, and refuse.
        width = self.__index.n_features if rows is None else rows.shape[1]
        self._sklearn_class.__init__(self, np.zeros((1, width + 1)))

    @cached_property
    def data(self) -> NDArray:
        data = np.asarray(self.__index.points() if self.__rows is None else self.__rows, np.float64)
        data.flags.writeable = False
        return data

    @cached_property
    def __sklearn_tree(self) -> Any:
        return self._sklearn_class(self.data, **self.__arguments)

    @property
    def sample_weight(self) -> NDArray | None:
        return self.__arguments["sample_weight"]

    sum_weight = _from_sklearn("sum_weight")
    idx_array = _from_sklearn("idx_array")
    node_data = _from_sklearn("node_data")
    node_bounds = _from_sklearn("node_bounds")

    def get_arrays(self) -> tuple[NDArray, ...]:
        return self.__sklearn_tree.get_arrays()

    def get_tree_stats(self) -> tuple[int, int, int]:
        return self.__sklearn_tree.get_tree_stats()

    def get_n_calls(self) -> int:
        return self.__sklearn_tree.get_n_calls()

    def reset_n_calls(self) -> None:
        self.__sklearn_tree.reset_n_calls()

    def kernel_density(self, *args: Any, **kwargs: Any) -> NDArray:
        """As in scikit-learn, which computes it."""
        return self.__sklearn_tree.kernel_density(*args, **kwargs)

    def __reduce__(self) -> tuple:
        return copyreg.__newobj__, (type(self),), self.__getstate__()  # type: ignore[attr-defined]

    def __getstate__(self) -> dict[str, Any]:
        attributes = {
            key: value
            for key, value in vars(self).items()
            if key != "data" and not key.startswith("_Tree__")
        }
        state = {"index": self.__index, "rows": self.__rows, "arguments": self.__arguments}
        return state | {"attributes": attributes}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__hold(state["index"], state["rows"], state["arguments"])
        vars(self).update(state["attributes"])

    def query(
        self,
        X: ArrayLike,
        k: int = 1,
        return_distance: bool = True,
        dualtree: bool = False,
        breadth_first: bool = False,
        sort_results: bool = True,
    ) -> Any:
        """Return the distances and rows of the k nearest points, each of shape (n_queries, k).

        They always come nearest first, with ties to the lowest row. `dualtree` and `breadth_first`
        have no effect on an index.
        """
        if self.__index is not None:
            with suppress(*REFUSALS):
                if k <= len(self.__index):
                    distances, ids = self.__index.query(_as_rows(X), k)
                    return (distances, ids) if return_distance else ids
        options = return_distance, dualtree, breadth_first, sort_results
        return self.__sklearn_tree.query(X, k, *options)

    def query_radius(
        self,
        X: ArrayLike,
        r: ArrayLike,
        return_distance: bool = False,
        count_only: bool = False,
        sort_results: bool = False,
    ) -> Any:
        """Return an array that holds, for each query, the rows within r, boundary included.

        `return_distance` gives (rows, distances), and `count_only` their numbers. From an index
        they come in row order; `sort_results` puts the nearest first.
        """
        is_consistent = not count_only if return_distance else not sort_results
        if self.__index is not None and is_consistent:
            with suppress(*REFUSALS):
                Q, given = _as_rows(X), np.asarray(r, np.float64)
                radii = given.item() if given.size == 1 else given
                if count_only:
                    return self.__index.count_radius(Q, radii)
                hits = self.__index.query_radius(
                    Q, radii, order="distance" if sort_results else "id"
                )
                ids = split_rows(hits.ids, hits.offsets)
                return (ids, split_rows(hits.distances, hits.offsets)) if return_distance else ids
        return self.__sklearn_tree.query_radius(X, r, return_distance, count_only, sort_results)

    def two_point_correlation(self, X: ArrayLike, r: ArrayLike, dualtree: bool = False) -> NDArray:
        """Count the pairs of a query and a point that lie within each radius, from the least up."""
        if self.__index is not None:
            with suppress(*REFUSALS):
                return self.__index.count_pairs(np.sort(np.atleast_1d(r)), _as_rows(X)).cumsum()
        return self.__sklearn_tree.two_point_correlation(X, r, dualtree)


class KDTree(Tree, neighbors.KDTree):
    """Exact neighbour search with the arguments and methods of ``sklearn.neighbors.KDTree``.

    Examples
    --------
    >>> from vicinal.neighbors import KDTree
    >>> KDTree([[0], [1], [5]]).query([[4]], k=2)
    (array([[1., 3.]]), array([[2, 1]]))
    """

    _sklearn_class = neighbors.KDTree


class BallTree(Tree, neighbors.BallTree):
    """Exact neighbour search with the arguments and methods of ``sklearn.neighbors.BallTree``.

    An index serves the Minkowski family, "seuclidean", "mahalanobis" and "haversine". Under other
    metrics scikit-learn's own tree does the search.

    Examples
    --------
    >>> from vicinal.neighbors import BallTree
    >>> BallTree([[0, 0], [0, 1]], metric="haversine").query_radius([[0, 0.9]], 0.2)
    array([array([1])], dtype=object)
    """

    _sklearn_class = neighbors.BallTree


# Pickles name a class by its module. The public name lets the code move.
KDTree.__module__ = BallTree.__module__ = "vicinal.neighbors"
