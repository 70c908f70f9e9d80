"""Advice for callers who use an index as if it were SciPy's or scikit-learn's tree."""

from collections.abc import Iterable
from typing import NoReturn

_SELF_TUNED = "an index tunes its own structure, so leave it out"
# What to do instead of each keyword and attribute of theirs.
ADVICE = {
    **dict.fromkeys(("leafsize", "leaf_size", "balanced_tree", "compact_nodes"), _SELF_TUNED),
    **dict.fromkeys(("dualtree", "breadth_first"), _SELF_TUNED),
    **dict.fromkeys(("V", "VI", "w"), "put it in metric_params"),
    **dict.fromkeys(("sort_results", "return_sorted"), "neighbours always come nearest first"),
    **dict.fromkeys(("count_only", "return_length"), "use count_radius"),
    **dict.fromkeys(("query_ball_point", "query_ball_tree"), "use query_radius"),
    **dict.fromkeys(("count_neighbors", "two_point_correlation"), "use count_pairs"),
    "algorithm": "choose among KDTree, EliasGrid and BruteForce, or let build_index choose",
    "copy_data": "the points are always copied",
    "data": "use points()",
    "distance_upper_bound": "use max_distance, which includes its boundary",
    "m": "use n_features",
    "n": "use len(index)",
    "n_jobs": "use workers",
    "n_neighbors": "pass k to query",
    "output_type": "the result is always an array",
    "p": "give p when building, or use with_p(p)",
    "return_distance": "distances and ids are always returned",
    "sparse_distance_matrix": "use query_radius(...).tocsr()",
    "sqr_dists": "use with_sums()",
}


def advice_on(name: str) -> str:
    """The end of a message about an unknown keyword or attribute."""
    if name not in ADVICE:
        return ""
    return (
        f"; {ADVICE[name]}. For SciPy's interface use vicinal.spatial.KDTree, "
        "and for scikit-learn's use vicinal.NearestNeighbors"
    )


def refuse_keywords(function: str, keywords: Iterable[str]) -> NoReturn:
    keyword = next(iter(keywords))
    raise TypeError(
        f"{function}() got an unexpected keyword argument {keyword!r}{advice_on(keyword)}"
    )
