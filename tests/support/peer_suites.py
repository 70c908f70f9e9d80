"""The tests of other libraries that reach a tree or a neighbours estimator, and why some fail."""

from typing import NamedTuple


class Suite(NamedTuple):
    modules: list[str]
    explanations: dict[str, str]  # From a test's name, in which * is a wildcard, to the reason.
    options: tuple[str, ...] = ()


def modules(package, names):
    return [f"{package}.test_{name}" for name in names.split()]


REFUSAL = "expects a tree to refuse a metric or sparse queries; results never depend on algorithm"
TIE = "expects a tie to go to other than the lowest row"

SUITES = {
    "scipy.spatial": Suite(
        modules("scipy.spatial.tests", "kdtree spherical_voronoi"),
        {
            "test_kdtree_weights": "calls SciPy's private _build_weights",
            "test_ckdtree_parallel": "expects an error when os.cpu_count returns None",
            "test_kdtree_box_upper_bounds": "expects points outside the box to be refused",
            "test_immutable": "expects attributes such as `n` to be read-only",
            "test_kdtree_attributes": "expects `data` to be the caller's array",
        },
    ),
    "scipy.interpolate": Suite(
        modules("scipy.interpolate.tests", "ndgriddata rbfinterp"),
        {},
        ("-k", "ndgriddata or Neighbors20 or NeighborsInf"),
    ),
    "sklearn.neighbors": Suite(
        modules("sklearn.neighbors.tests", "neighbors lof graph neighbors_pipeline"),
        {
            "test_auto_algorithm": "expects the private _fit_method to follow every rule",
            "test_neighbors_minkowski_semimetric_algo_error": REFUSAL,
            "test_predict_sparse_ball_kd_tree": REFUSAL,
            "test_neighbors_metrics": REFUSAL,
            "test_k_and_radius_neighbors_duplicates": TIE,
            "test_neighbors_validate_parameters": "fits three columns under haversine",
            "test_*_brute_backend[*mahalanobis]": "gives a matrix VI that is not positive definite",
            "test_novelty_errors": "compares the wording of a message without pytest.raises",
        },
    ),
    "sklearn.trees": Suite(
        modules("sklearn.neighbors.tests", "neighbors_tree kd_tree ball_tree kde"), {}
    ),
    "sklearn.cluster": Suite(
        modules("sklearn.cluster.tests", "dbscan hdbscan mean_shift optics spectral hierarchical"),
        {"test_hdbscan_algorithms[haversine-*": "gives latitudes beyond the poles"},
    ),
    "sklearn.manifold": Suite(
        modules("sklearn.manifold.tests", "isomap locally_linear spectral_embedding t_sne"),
        {
            "test_tsne_with_different_distance_metrics[barnes_hut-cosine-*": (
                "needs the very bits of float32 cosine distances"
            )
        },
    ),
    "sklearn.others": Suite(
        [
            "sklearn.feature_selection.tests.test_mutual_info",
            "sklearn.impute.tests.test_knn",
            *modules("sklearn.semi_supervised.tests", "label_propagation self_training"),
        ],
        {},
    ),
    "imblearn": Suite(
        ["imblearn.over_sampling", "imblearn.under_sampling", "imblearn.combine"], {}
    ),
    "astropy": Suite(
        [
            "astropy.coordinates.tests.test_matching",
            "astropy.table.tests.test_operations",
        ],
        {},
        ("-k", "test_matching or join_with_join or skycoord or distance"),
    ),
    "libpysal": Suite(
        modules("libpysal.weights.tests", "distance user util"), {"TestKNN::test_reweight": TIE}
    ),
    # Its wheel has no tests. Run this one in the `tests` folder of a checkout of trimesh.
    "trimesh": Suite(
        [
            f"test_{name}.py"
            for name in (
                "graph",
                "grouping",
                "points",
                "proximity",
                "registration",
                "sample",
                "segments",
            )
        ],
        {},
    ),
    "pykdtree": Suite(
        ["pykdtree.test_tree"],
        {
            "test128d_fail": "expects 128 dimensions to be refused",
            "test3d_float32_mismatch2": "expects float64 queries of float32 points to be refused",
            "test_empty_fail": "compares the wording of a message",
        },
    ),
    "pyresample": Suite(modules("pyresample.test", "kd_tree bilinear swath image"), {}),
    "verde": Suite(modules("verde.tests", "utils neighbors distances mask coordinates"), {}),
}
