"""A mirror of ``sklearn.neighbors``. What vicinal does not speed up is scikit-learn's own."""

from sklearn.neighbors import (
    VALID_METRICS,
    VALID_METRICS_SPARSE,
    KernelDensity,
    NearestCentroid,
    NeighborhoodComponentsAnalysis,
    sort_graph_by_row_values,
)

from vicinal.learn.neighbors.classification import KNeighborsClassifier
from vicinal.learn.neighbors.graphs import (
    KNeighborsTransformer,
    RadiusNeighborsTransformer,
    kneighbors_graph,
    radius_neighbors_graph,
)
from vicinal.learn.neighbors.outliers import LocalOutlierFactor
from vicinal.learn.neighbors.radius import RadiusNeighborsClassifier, RadiusNeighborsRegressor
from vicinal.learn.neighbors.regression import KNeighborsRegressor
from vicinal.learn.neighbors.trees import BallTree, KDTree
from vicinal.learn.neighbors.unsupervised import NearestNeighbors

__all__ = [
    "VALID_METRICS",
    "VALID_METRICS_SPARSE",
    "BallTree",
    "KDTree",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "KernelDensity",
    "LocalOutlierFactor",
    "NearestCentroid",
    "NearestNeighbors",
    "NeighborhoodComponentsAnalysis",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
    "kneighbors_graph",
    "radius_neighbors_graph",
    "sort_graph_by_row_values",
]
