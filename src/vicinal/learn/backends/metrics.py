"""scikit-learn's metric arguments, and the search that serves each."""

import copy
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.neighbors import VALID_METRICS

from vicinal._common.validation import as_sizes
from vicinal.index import BruteForce, EliasGrid, Index, KDTree, build_index
from vicinal.index.metrics import NATIVE_METRICS, factors_of
from vicinal.learn.backends.boolean import BOOLEAN_RATIOS, BooleanSearch
from vicinal.learn.backends.pairwise import FractionalSearch, PairwiseSearch, RatioSearch
from vicinal.learn.backends.precomputed import PrecomputedSearch
from vicinal.learn.backends.screened import CorrelationSearch, NanEuclideanSearch
from vicinal.learn.backends.search import IndexSearch, Search
from vicinal.learn.backends.sparse import SparseCosineSearch, SparseMinkowskiSearch
from vicinal.learn.inputs import Samples

METRIC_NAMES = set().union(*VALID_METRICS.values())
ALGORITHMS: dict[str, Any] = {
    "auto": build_index,
    "kd_tree": KDTree,
    "ball_tree": KDTree,
    "grid": EliasGrid,
    "brute": BruteForce,
}
# Metrics that no index takes, and that have a faster search than `PairwiseSearch`.
OWN_SEARCHES: dict[str, Callable[[NDArray], Search]] = {
    "braycurtis": partial(RatioSearch, canberra=False),
    "canberra": partial(RatioSearch, canberra=True),
    "correlation": CorrelationSearch,
    "nan_euclidean": NanEuclideanSearch,
    **{name: partial(BooleanSearch, name=name) for name in BOOLEAN_RATIOS},
}
NAME_OF_P = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}
P_OF_NAME = {name: p for p, name in NAME_OF_P.items()} | {"seuclidean": 2}
SYNONYMS = {
    "l1": "manhattan",
    "cityblock": "manhattan",
    "l2": "euclidean",
    "infinity": "chebyshev",
    "p": "minkowski",
    "sokalmichener": "rogerstanimoto",
}


def effective_metric(metric: Any, p: float | None, params: dict | None) -> tuple[Any, dict]:
    """Return scikit-learn's `effective_metric_` and `effective_metric_params_`."""
    params = dict(params or {})
    if "p" in params and p is not None:
        warnings.warn(
            "metric_params gives p, so the argument p is not used; set p=None to say so",
            SyntaxWarning,
            stacklevel=4,
        )
    if metric != "minkowski":
        return metric, params
    p, w = params.pop("p", p), params.pop("w", None)
    if p is None:
        raise ValueError('metric="minkowski" needs a value of p')
    if w is None and p in NAME_OF_P:
        return NAME_OF_P[p], params
    return metric, params | {"p": p, "w": w}


@dataclass(frozen=True)
class MetricSpec:
    """A distance. The Minkowski family has one name, and its own `p`, `w` and weights."""

    name: Any
    params: dict[str, Any]
    p: float = 2
    feature_weights: NDArray | None = None

    @classmethod
    def resolve(cls, name: Any, params: dict, feature_weights: Any, n_features: int) -> Self:
        """Take the result of `effective_metric`."""
        params = dict(params)
        weights = _per_feature(feature_weights, "feature_weights", n_features)
        if name == "pyfunc":
            name = _pop_required(params, "func", name)
        if not isinstance(name, str):
            return cls(name, params, feature_weights=weights)
        name = SYNONYMS.get(name, name)
        if name not in P_OF_NAME and name != "minkowski":
            return cls(name, copy.deepcopy(params), feature_weights=weights)

        p = params.pop("p", 2) if name == "minkowski" else P_OF_NAME[name]
        w = _per_feature(params.pop("w", None), 'metric_params["w"]', n_features)
        if name == "seuclidean":
            variances = _per_feature(_pop_required(params, "V", name), "V", n_features)
            if variances is None or not variances.all():
                raise ValueError('metric="seuclidean" needs positive variances V')
            weights = (1 if weights is None else weights) / np.sqrt(variances)
        if params:
            raise TypeError(f"metric_params has {sorted(params)}, which {name!r} does not take")
        return cls("minkowski", {} if w is None else {"w": w}, p, weights)

    @property
    def axis_scales(self) -> NDArray | None:
        """What each coordinate difference is multiplied by, counting both kinds of weight."""
        w = self.params.get("w")
        if w is None:
            return self.feature_weights
        scales = factors_of(w, self.p)
        return scales if self.feature_weights is None else scales * self.feature_weights

    def search(self, X: Samples, algorithm: str, workers: int | None) -> Search:
        """Return the fastest search of X under this metric."""
        if not isinstance(self.name, str):
            self._refuse_weights()
            return PairwiseSearch(X, self.name, self.params)
        if self.name == "precomputed":
            self._refuse_weights()
            return PrecomputedSearch(X, workers)
        return self._sparse_search(X) if issparse(X) else self._dense_search(X, algorithm, workers)

    def _dense_search(self, X: NDArray, algorithm: str, workers: int | None) -> Search:
        if self.name == "minkowski" and 0 < self.p < 1:
            warnings.warn(
                f"p={self.p} breaks the triangle inequality, so every pair of rows is compared",
                stacklevel=5,
            )
            return FractionalSearch(X, self.p, self.axis_scales)
        build = partial(
            ALGORITHMS[algorithm], feature_weights=self.feature_weights, workers=workers
        )
        if self.name in NATIVE_METRICS:
            options = {"metric": self.name, "p": self.p, "metric_params": self.params or None}
            return IndexSearch(partial(build, **options), X)
        if self.name == "sqeuclidean" and not self.params:
            return IndexSearch(partial(_index_of_squares, build), X)
        self._refuse_weights()
        if self.name in OWN_SEARCHES and not self.params:
            return OWN_SEARCHES[self.name](X)
        return PairwiseSearch(X, self.name, self.params)

    def _sparse_search(self, X: Samples) -> Search:
        if self.name == "minkowski" and self.p in (1, 2):
            return SparseMinkowskiSearch(X, self.p, self.axis_scales)
        self._refuse_weights()
        if self.name == "cosine":
            return SparseCosineSearch(X)
        raise ValueError(
            "sparse X takes the euclidean, manhattan, cosine and precomputed metrics, or a "
            "callable. For any other, convert it with X.toarray()."
        )

    def _refuse_weights(self) -> None:
        if self.feature_weights is not None:
            raise ValueError("feature_weights needs a Minkowski metric: p=1 or 2 if X is sparse")


def _index_of_squares(build: Callable[..., Index], X: NDArray) -> Index:
    return build(X).with_sums()


def _per_feature(values: Any, name: str, n_features: int) -> NDArray | None:
    if values is None:
        return None
    factors = as_sizes(values, name)
    if factors.shape != (n_features,) or np.isinf(factors).any():
        raise ValueError(f"{name} must be {n_features} finite numbers, one a feature; got {values}")
    return factors


def _pop_required(params: dict[str, Any], key: str, metric: str) -> Any:
    if key not in params:
        raise ValueError(f'metric="{metric}" needs "{key}" in metric_params')
    return params.pop(key)
