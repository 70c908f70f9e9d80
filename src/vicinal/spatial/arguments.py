"""SciPy's arguments, converted as SciPy converts them. An index is stricter about several."""

import math
from typing import Any

import numpy as np

from vicinal._common.validation import (
    Floats,
    as_features,
    as_floats,
    as_size,
    as_weights,
    check_range,
    first_place,
)


def _numbers(values: Any, name: str) -> Floats:
    if values is None:  # NumPy would read it as NaN.
        raise TypeError(f"{name} must be a number; got None")
    return as_floats(values, name, rounds=True)


def number(value: Any, name: str) -> float:
    """One number, which may be negative or NaN."""
    if type(value) is float:
        return value
    array = _numbers(value, name)
    if array.ndim:
        raise TypeError(f"{name} must be one number; got shape {array.shape}")
    return float(array)


def exponent(p: Any) -> float:
    p = as_size(p, "p")
    if p < 1:
        raise ValueError(f"p must be from 1 to inf, or above 0 in a search by radius; got {p}")
    return p


def is_fractional(p: Any) -> bool:
    return 0 < as_size(p, "p") < 1


def tolerance(eps: Any) -> float:
    """In SciPy, any `eps` that is not above 0 gives an exact search."""
    eps = number(eps, "eps")
    return eps if eps > 0 else 0.0


def search_options(eps: Any, workers: Any) -> dict[str, Any]:
    return {"eps": tolerance(eps), "workers": 1 if workers is True else workers}


def leaf_size(leafsize: Any) -> int:
    if not 1 <= as_size(leafsize, "leafsize") < np.inf:
        raise ValueError(f"leafsize must be at least 1, and finite; got {leafsize!r}")
    return int(leafsize)


def queries(x: Any, n_features: int) -> Floats:
    """Checked queries of shape (..., n_features). As in SciPy, columns go by position."""
    points = as_features([x] if np.isscalar(x) else x, "x", n_features, None, rounds=True)
    check_range(points.reshape(-1, n_features), "x")
    return points


def plain_shape(x: Any) -> tuple[int, ...] | None:
    """The shape of the queries without their last axis, or None if only converting them tells."""
    if type(x) is np.ndarray:
        return None if x.dtype.hasobject else x.shape[:-1]
    is_one_point = type(x) in (list, tuple) and len(x) > 0 and isinstance(x[0], (float, int))
    return () if is_one_point else None


def neighbor_columns(k: Any) -> tuple[int, np.ndarray | None]:
    """How many neighbours to find, and which columns to keep (None for all)."""
    ranks = as_floats(np.nan if k is None else k, "k")
    if ranks.ndim > 1 or ranks.size == 0 or not ((ranks >= 1) & (ranks < np.inf)).all():
        raise ValueError(f"k must be a number from 1 up, or a list of them; got {k!r}")
    # SciPy rounds a lone k up, and those in a list down.
    if not ranks.ndim:
        return math.ceil(ranks), None
    return int(ranks.max()), ranks.astype(np.intp) - 1


def radius_per_query(r: Any, shape: tuple[int, ...]) -> np.ndarray:
    radii = _numbers(r, "r")
    try:
        return np.broadcast_to(radii, shape) if radii.ndim else radii
    except ValueError:
        raise ValueError(
            f"r has shape {radii.shape}, which does not broadcast to the queries' shape {shape}"
        ) from None


def bin_edges(r: Any, must_ascend: bool) -> np.ndarray:
    radii = _numbers(r, "r")
    if radii.ndim > 1:
        raise ValueError(f"r must be a number or a 1-D array; got shape {radii.shape}")
    if np.isnan(radii).any():
        raise ValueError(f"r has NaN{first_place(np.isnan(radii), r)}")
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
