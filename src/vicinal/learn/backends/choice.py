"""Which search serves a metric, and the record that a pickle holds in place of a search."""

from typing import Any

from scipy.sparse import csr_array, issparse

from vicinal.learn.backends.boolean import BOOLEAN_RATIOS, BooleanSearch
from vicinal.learn.backends.external import ExternalSearch
from vicinal.learn.backends.indexed import (
    CosineSearch,
    IndexSearch,
    PackedSearch,
    TransformedSearch,
)
from vicinal.learn.backends.metrics import MetricSpec
from vicinal.learn.backends.precomputed import PrecomputedSearch
from vicinal.learn.backends.products import CorrelationSearch, NanEuclideanSearch
from vicinal.learn.backends.search import Search
from vicinal.learn.backends.sparse import SparseCosineSearch, SparseMinkowskiSearch
from vicinal.learn.inputs import Samples

# These serve dense rows when there are no `metric_params`.
DENSE_SEARCHES: dict[str, type[Search]] = {
    "correlation": CorrelationSearch,
    "cosine": CosineSearch,
    "hamming": IndexSearch,
    "haversine": TransformedSearch,
    "inner_product": IndexSearch,
    "nan_euclidean": NanEuclideanSearch,
    "packed_hamming": PackedSearch,
    "sqeuclidean": IndexSearch,
    **dict.fromkeys(BOOLEAN_RATIOS, BooleanSearch),
}


def fit_search(X: Samples, metric: MetricSpec, algorithm: str, workers: int | None) -> Search:
    """Return the fastest search of a copy of X under this metric."""
    takes_weights = metric.name == "minkowski" or (
        metric.name == "sqeuclidean" and not metric.params
    )
    if metric.feature_weights is not None and not takes_weights:
        raise ValueError(f"feature_weights needs a Minkowski metric, got {metric.name!r}")
    search = _search_type(metric, issparse(X))(metric, algorithm, workers)
    search.fit(X)
    return search


def _search_type(metric: MetricSpec, is_sparse: bool) -> type[Search]:
    if not isinstance(metric.name, str):
        return ExternalSearch
    if metric.name == "precomputed":
        return PrecomputedSearch
    if is_sparse:
        if metric.name == "minkowski" and metric.p in (1, 2):
            return SparseMinkowskiSearch
        if metric.name == "cosine":
            return SparseCosineSearch
        raise ValueError(
            "sparse X takes the euclidean, manhattan, cosine and precomputed metrics, or a "
            "callable. For any other, convert it with X.toarray()."
        )
    if metric.name == "minkowski":
        return ExternalSearch if 0 < metric.p < 1 else IndexSearch
    if metric.name == "mahalanobis":
        return TransformedSearch
    if metric.params and metric.name in ("inner_product", "packed_hamming"):
        raise ValueError(f"metric={metric.name!r} takes no metric_params")
    return ExternalSearch if metric.params else DENSE_SEARCHES.get(metric.name, ExternalSearch)


def search_to_record(search: Search) -> dict[str, Any]:
    """Keep the rows once, with the arguments from which everything else is made again."""
    rows = search.stored_rows
    if issparse(rows):
        rows = {"csr": (rows.data, rows.indices, rows.indptr), "shape": rows.shape}
    arguments = {"algorithm": search.algorithm, "workers": search.fit_workers}
    return {"metric": dict(vars(search.metric)), **arguments, "rows": rows}


def search_from_record(record: dict[str, Any]) -> Search:
    metric, rows = MetricSpec(**record["metric"]), record["rows"]
    if isinstance(rows, dict):
        rows = csr_array(tuple(rows["csr"]), shape=tuple(rows["shape"]))
        rows.check_format()  # Compiled code trusts the indices.
    search = _search_type(metric, issparse(rows))(metric, record["algorithm"], record["workers"])
    search.restore(rows)
    return search
