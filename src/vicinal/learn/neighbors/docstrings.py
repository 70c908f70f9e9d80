"""The entries that several estimators' docstrings share."""

from inspect import cleandoc

# Indented as they would be in a docstring.
ENTRIES = {
    "search": """algorithm : {"auto", "kd_tree", "grid", "brute", "ball_tree"}, default="auto"
        The search structure. It changes the speed, never the result. "ball_tree" is "kd_tree".
    leaf_size : int, default=30
        Accepted as in scikit-learn, and unused: each structure sizes its own leaves.
    metric : str, callable or DistanceMetric, default="minkowski"
        Any metric that scikit-learn's neighbours take, "precomputed" included.
    p : float, default=2
        The Minkowski power, from 0 (the number of coordinates that differ) to inf.
    metric_params : dict, optional
        Further arguments of the metric, such as "w", "V" or "VI".
    n_jobs : int, optional
        The number of threads. The default is that of `joblib.parallel_config`, or else all.""",
    "k": """n_neighbors : int or "sqrt", default=5
        "sqrt" takes k = round(k1 * sqrt(n_samples)), kept within 1..n_samples.
    k1 : float, default=1.0
        The factor in the square-root rule.""",
    "weights": """weights : {"uniform", "distance"} or callable, default="uniform"
        "distance" weighs a neighbour by 1 / distance. A callable maps distances to weights.""",
    "feature_weights": """feature_weights : array-like of shape (n_features,), optional
        Multiplies coordinate differences: the Euclidean distance is sqrt(sum((w * d)**2)).""",
    "vote": """tie_break : {"smallest", "nearest"}, default="smallest"
        A tied vote goes to the smallest label, or to the tied class with the nearest member.
    class_prior : "uniform", dict or array-like of shape (n_classes,), optional
        Positive priors, by label or in the order of `classes_`. The posterior is then
        proportional to prior_i * k_i / N_i, where class i has N_i training rows.""",
    "selection": """k1s : array-like of float, optional
        The candidates. The default is up to 16 in geometric steps, from the one that gives k = 1
        to 2, no two of which give the same k.
    n_neighbors : array-like of int, optional
        Candidates for k itself, in place of `k1s`.
    cv : int, splitter or iterable of (train, test), optional
        The default is leave-one-out, which scores the pooled predictions.
    scoring : str or callable, optional
        Any scorer of scikit-learn. The default is that of `score`.
    progress : bool, default=False
        Show a bar while fitting.""",
    "graph": """mode : {"connectivity", "distance"}, default="connectivity"
        Store ones, or the distances.
    metric, p, metric_params, n_jobs
        As in `NearestNeighbors`.
    include_self : bool or "auto", default=False
        Whether a row may be its own neighbour. "auto" allows it for "connectivity" alone.""",
    "selected": """k1_ : float
        The candidate with the best mean score; the first, if several tie.
    k_ : int
        The number of neighbours that it gives for all the training rows.
    best_params_ : dict
        ``{"n_neighbors": k_}``, with which the plain estimator is the same model.
    best_index_ : int
    best_score_ : float
    cv_results_ : dict of ndarrays, with an entry for each candidate
        "param_k1", "k" (also as "param_n_neighbors"), "split0_test_score" and so on,
        "mean_test_score", "std_test_score" and "rank_test_score".""",
    "classes": """classes_ : ndarray of shape (n_classes,), or a list of them for several outputs
    outputs_2d_ : bool
        Whether there are several outputs.""",
    "fitted": """effective_metric_ : str or callable
        The metric, with Minkowski's p = 1, 2 and inf under their own names.
    effective_metric_params_ : dict
    n_samples_fit_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Present if X had column names.""",
}


def document[Documented](subject: Documented) -> Documented:
    """Fill the `%(name)s` placeholders in a docstring."""
    if subject.__doc__:  # `python -OO` strips docstrings.
        entries = {name: entry.replace("\n    ", "\n") for name, entry in ENTRIES.items()}
        subject.__doc__ = cleandoc(subject.__doc__) % entries
    return subject
