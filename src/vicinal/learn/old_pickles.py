"""Opening the pickles of vicinal 0.1.0, which name private modules and types that have gone.

Pickle imports `vicinal.learn` on its way to any of those modules, and so finds these stand-ins.
`upgrade` then turns what they hold into the record that estimator.py describes.
"""

import sys
from functools import partial
from types import ModuleType
from typing import Any

from joblib import effective_n_jobs

# What pickles name in each module under `vicinal.learn`.
PUBLIC_NAMES = {
    "boxes": ["CategoryBoxClassifier"],
    "classification": ["KNeighborsClassifier"],
    "condensing": ["HartCondenser", "RitterCondenser"],
    "density": ["KNeighborsDensity"],
    "editing": ["InteriorPruner", "WilsonEditor"],
    "graphs": [
        "KNeighborsTransformer",
        "RadiusNeighborsTransformer",
        "kneighbors_graph",
        "radius_neighbors_graph",
    ],
    "bayes": ["bayes_error_bounds"],
    "outliers": ["LocalOutlierFactor"],
    "prototypes": ["NearestPrototypeClassifier"],
    "radius": ["RadiusNeighborsClassifier", "RadiusNeighborsRegressor"],
    "regression": ["KNeighborsRegressor"],
    "selection": ["KNeighborsClassifierCV", "KNeighborsRegressorCV"],
    "unsupervised": ["NearestNeighbors"],
    "weighting": ["FeatureWeighter"],
}
PRIVATE_NAMES = {
    "boolean": ["BooleanSearch"],
    "box_set": ["BoxSet", "_Arrays"],
    "metrics": ["MetricSpec", "_index_of_squares"],
    "pairwise": ["FractionalSearch", "PairwiseSearch", "RatioSearch"],
    "precomputed": ["PrecomputedSearch"],
    "screened": ["CorrelationSearch", "NanEuclideanSearch"],
    "search": ["IndexSearch"],
    "sparse": ["SparseCosineSearch", "SparseMinkowskiSearch"],
}


class _Retired:
    """Stands in for any private type, and holds whatever pickle gives it."""

    arguments: tuple

    def __new__(cls, *arguments: Any) -> _Retired:
        retired = super().__new__(cls)
        retired.arguments = arguments
        return retired


def add_old_modules() -> None:
    for module in PUBLIC_NAMES | PRIVATE_NAMES:
        stand_in = ModuleType(f"vicinal.learn.{module}")
        vars(stand_in)["__getattr__"] = partial(_find, module)
        sys.modules.setdefault(stand_in.__name__, stand_in)


def _find(module: str, name: str) -> Any:
    if name in PUBLIC_NAMES.get(module, ()):
        return getattr(sys.modules["vicinal"], name)
    if name in PRIVATE_NAMES.get(module, ()):
        return _Retired
    raise AttributeError(f"module 'vicinal.learn.{module}' has no attribute {name!r}")


def upgrade(state: dict[str, Any]) -> None:
    """Turn the attributes of an estimator from 0.1.0 into version 1 of the record."""
    state.pop("_log_volume", None)
    state.pop("_few", None)
    if "n_features_to_select" in state:
        state["target"] = "auto"
    metric = state.pop("_metric", None)
    if "_search" in state:
        workers = effective_n_jobs(state["n_jobs"]) if state["n_jobs"] else None
        state["_search"] = _search_record(state["_search"], metric, state["algorithm"], workers)
        rows = state["_search"]["rows"]
        state["n_samples_fit_"] = rows.shape[0] if hasattr(rows, "shape") else len(rows)
    if "_outputs" in state:
        state["_outputs"] = [
            {"classes": labels.classes, "codes": labels.codes.values}
            for labels in state["_outputs"]
        ]
    if "_targets" in state:
        state["_targets"] = state["_targets"].values
    if "_boxes" in state:
        boxes, names = state["_boxes"], ("corners", "sizes", "codes", "levels")
        state["_boxes"] = dict(zip(names, boxes._arrays.arguments, strict=True), state=boxes._state)


def _search_record(search: Any, metric: Any, algorithm: str, workers: int | None) -> dict[str, Any]:
    if hasattr(search, "index"):
        rows = search.index if search._rows is None else search._rows.values
    else:
        rows = search._points
    fields = {name: getattr(metric, name) for name in ("name", "params", "p", "feature_weights")}
    return {"metric": fields, "algorithm": algorithm, "workers": workers, "rows": rows}
