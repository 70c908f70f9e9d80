"""Reading scikit-learn's metric arguments."""

import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.neighbors import VALID_METRICS

from vicinal._common.caller import warn
from vicinal._common.labels import Names, in_column_order, matrix_in_column_order
from vicinal._common.validation import as_floats, as_sizes
from vicinal.index import factors_of, minkowski_power

METRIC_NAMES = {"inner_product", "packed_hamming"}.union(*VALID_METRICS.values())
# scikit-learn reports these powers by name.
EFFECTIVE_NAMES = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}


def effective_metric(metric: Any, p: float | None, params: dict | None) -> tuple[Any, dict]:
    """Return scikit-learn's `effective_metric_` and `effective_metric_params_`."""
    params = dict(params or {})
    if "p" in params and p is not None:
        warn(
            "metric_params gives p, so the argument p is not used; set p=None to say so",
            SyntaxWarning,
        )
    if metric != "minkowski":
        return metric, params
    p, w = params.pop("p", p), params.pop("w", None)
    if p is None:
        raise ValueError('metric="minkowski" needs a value of p')
    if w is None and p in EFFECTIVE_NAMES:
        return EFFECTIVE_NAMES[p], params
    return metric, params | {"p": p, "w": w}


@dataclass(frozen=True)
class MetricSpec:
    """A distance. Every member of the Minkowski family is named "minkowski" here."""

    name: Any
    params: dict[str, Any]
    p: float = 2
    feature_weights: NDArray | None = None

    @classmethod
    def resolve(
        cls, name: Any, params: dict, feature_weights: Any, n_features: int, columns: Names | None
    ) -> Self:
        """Check the result of `effective_metric`, and match labelled values to the columns."""

        def per_feature(values: Any, argument: str) -> NDArray | None:
            values = in_column_order(values, columns, argument)
            return None if values is None else _as_factors(values, argument, n_features)

        params = dict(params)
        weights = per_feature(feature_weights, "feature_weights")
        if name == "pyfunc":
            name = _pop_required(params, "func", name)
        if not isinstance(name, str):
            return cls(name, params, feature_weights=weights)
        p = 2.0 if name == "seuclidean" else minkowski_power(name, params.get("p", 2))
        if p is None:
            return cls(name, _copy_in_column_order(params, columns), feature_weights=weights)

        w = per_feature(params.pop("w", None), 'metric_params["w"]')
        if name == "seuclidean":
            variances = per_feature(_pop_required(params, "V", name), 'metric_params["V"]')
            if variances is None or not variances.all():
                raise ValueError('metric="seuclidean" needs positive variances V')
            weights = (1 if weights is None else weights) / np.sqrt(variances)
        if unused := sorted(key for key, value in params.items() if key != "p" or value != p):
            warn(f"metric_params has {unused}, which {name!r} does not use")
        if 0 < p < 1:
            warn(f"p={p} breaks the triangle inequality, so every pair of rows is compared")
        return cls("minkowski", {} if w is None else {"w": w}, p, weights)

    @property
    def axis_scales(self) -> NDArray | None:
        """What each coordinate difference is multiplied by, counting both kinds of weight."""
        w = self.params.get("w")
        if w is None:
            return self.feature_weights
        scales = factors_of(w, self.p)
        return scales if self.feature_weights is None else scales * self.feature_weights


def _as_factors(values: Any, argument: str, n_features: int) -> NDArray:
    factors = as_sizes(values, argument)
    if factors.shape != (n_features,) or np.isinf(factors).any():
        raise ValueError(
            f"{argument} must be {n_features} finite numbers, one per feature; got {values}"
        )
    return factors


def _copy_in_column_order(params: dict[str, Any], columns: Names | None) -> dict[str, Any]:
    copies = copy.deepcopy(params)
    for key in params.keys() & {"w", "V", "VI"}:
        if params[key] is not None:
            argument = f'metric_params["{key}"]'
            align = in_column_order if key == "w" else matrix_in_column_order
            copies[key] = as_floats(align(copies[key], columns, argument), argument)
    inverse = copies.get("VI")
    if inverse is not None and inverse.shape == inverse.T.shape:
        copies.pop("V", None)  # Given both, scikit-learn uses VI.
        # Only the symmetric part of VI affects a distance.
        copies["VI"] = inverse / 2 + inverse.T / 2
    return copies


def _pop_required(params: dict[str, Any], key: str, metric: str) -> Any:
    if key not in params:
        raise ValueError(f'metric="{metric}" needs "{key}" in metric_params')
    return params.pop(key)
