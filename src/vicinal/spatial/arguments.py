"""Checks of the arguments that SciPy's interface has and an index has not."""

from typing import Any

import numpy as np

from vicinal._common.validation import as_floats, as_size, as_sizes, as_weights, check_range


def exponent(p: Any) -> float:
    p = as_size(float(p) if type(p) is int else p, "p")
    if p < 1:
        raise ValueError(f"p must be from 1 to inf; got {p}")
    return p


def leaf_size(leafsize: Any) -> int:
    if not 1 <= as_size(leafsize, "leafsize") < np.inf:
        raise ValueError(f"leafsize must be at least 1, and finite; got {leafsize!r}")
    return int(leafsize)


def check_queries(x: Any, n_axes: int) -> None:
    """Raise what an index raises for bad queries, under the name that they have here."""
    try:
        queries = as_floats(x, "x")
        if queries.shape[-1:] != (n_axes,):
            raise ValueError(f"x must have {n_axes} columns like data; got shape {queries.shape}")
        check_range(queries.reshape(-1, n_axes), "x")
    except (TypeError, ValueError) as error:
        raise error from None


def is_listed_point(x: Any) -> bool:
    return type(x) in (list, tuple) and len(x) > 0 and isinstance(x[0], (float, int))


def neighbor_columns(k: Any) -> tuple[int, np.ndarray | None]:
    """How many neighbours to find, and which columns to keep (None for all)."""
    ranks = as_floats(np.nan if k is None else k, "k")
    whole = np.isfinite(ranks) & (ranks == np.floor(ranks)) & (ranks >= 1)
    if ranks.ndim > 1 or ranks.size == 0 or not whole.all():
        raise ValueError(f"k must be a whole number from 1 up, or a list of them; got {k!r}")
    return int(ranks.max()), ranks.astype(np.intp) - 1 if ranks.ndim else None


def radius_per_query(r: Any, shape: tuple[int, ...]) -> np.ndarray:
    radii = as_sizes(r, "r")
    try:
        return np.broadcast_to(radii, shape) if radii.ndim else radii
    except ValueError:
        raise ValueError(
            f"r has shape {radii.shape}, which does not broadcast to the queries' shape {shape}"
        ) from None


def bin_edges(r: Any, must_ascend: bool) -> np.ndarray:
    radii = as_sizes(r, "r")
    if radii.ndim > 1:
        raise ValueError(f"r must be a number or a 1-D array; got shape {radii.shape}")
    if must_ascend and radii.ndim and (radii[1:] < radii[:-1]).any():
        raise ValueError("r holds the edges of bins when cumulative=False, so it must ascend")
    return radii


def pair_weights(weights: Any, tree: Any, other: Any) -> tuple[Any, Any]:
    """The weights of each tree's points: an array, or None for all ones."""
    if not isinstance(weights, tuple):
        if weights is not None and other is not tree:
            raise ValueError("two different trees need a tuple of weights, one item for each")
        weights = (weights, weights)
    if len(weights) != 2:
        raise ValueError(f"a tuple of weights needs one item for each tree; got {len(weights)}")
    own, others = (
        None if values is None else as_weights(values, "weights", (owner.n,))
        for values, owner in zip(weights, (tree, other), strict=True)
    )
    return own, own if weights[0] is weights[1] and tree.n == other.n else others


def check_output_type(output_type: str, choices: tuple[str, ...]) -> None:
    if output_type not in choices:
        raise ValueError(f"output_type must be one of {choices}; got {output_type!r}")
