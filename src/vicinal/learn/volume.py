"""The volume of a ball, in logarithms so that hundreds of dimensions do not overflow."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray


def log_ball_volume(
    radius: ArrayLike, n_features: int, p: float, feature_weights: ArrayLike | None = None
) -> NDArray[np.float64]:
    """Return the log volume of {x : ||w * x||_p <= radius} for each radius; -inf for radius 0.

    The unit Lp ball has volume (2 gamma(1 + 1/p))**d / gamma(1 + d/p), and a weight w shrinks
    its axis by 1 / w. A zero weight drops its feature: the volume is that in the other features.
    """
    if not p > 0:
        raise ValueError(f"a ball has a volume only for p > 0, got p={p}")
    weights = np.ones(n_features) if feature_weights is None else np.asarray(feature_weights, float)
    weights = np.abs(weights[weights != 0])
    d = len(weights)
    if d == 0:
        raise ValueError("a ball has no volume when all feature_weights are zero")
    log_unit_ball = d * (math.log(2) + math.lgamma(1 + 1 / p)) - math.lgamma(1 + d / p)
    with np.errstate(divide="ignore"):
        return d * np.log(radius, dtype=np.float64) + (log_unit_ball - np.log(weights).sum())
