"""Indexes of any rows of a table, all under one distance."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vicinal._common.labels import Names, in_column_order, matrix_in_column_order
from vicinal.index import NATIVE_METRICS, Index, build_index, make_metric
from vicinal.learn.inputs import workers_for


class IndexBuilder:
    """Call it with some of the `points`. Labelled arguments are matched to their `columns`."""

    def __init__(
        self,
        points: NDArray,
        columns: Names | None,
        n_jobs: int | None,
        metric: str,
        p: float,
        metric_params: dict | None,
        feature_weights: ArrayLike | None,
    ) -> None:
        if metric not in NATIVE_METRICS:
            raise ValueError(f"metric must be one of {sorted(NATIVE_METRICS)}; got {metric!r}")
        self.metric = make_metric(
            points.shape[1], metric, p, metric_params, feature_weights, names=columns
        ).centred_near(points)
        params = {}
        for key, value in (metric_params or {}).items():
            reorder = matrix_in_column_order if key in ("V", "VI") else in_column_order
            params[key] = reorder(value, columns, key)
        if self.metric.centre is not None:
            # Mahalanobis distances round alike only if every index has the same centre.
            params["centre"] = self.metric.centre
        self._options: dict[str, Any] = {
            "metric": metric,
            "p": p,
            "metric_params": params,
            "feature_weights": in_column_order(feature_weights, columns, "feature_weights"),
            "workers": workers_for(n_jobs),
        }

    def __call__(self, rows: NDArray) -> Index:
        return build_index(rows, **self._options)


def with_directions(points: NDArray, metric: str) -> NDArray:
    """Under cosine, give zero rows an axis of their own, which puts them at 1 from other rows."""
    if metric != "cosine" or not (is_zero := ~points.any(axis=1)).any():
        return points
    return np.column_stack([points, is_zero])
