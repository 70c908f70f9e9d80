"""Choosing from a sample the lattice of the screen for p = 1 and inf; see _core/brute/gaps.pyx.

The choice affects only speed. Whatever the sample misses, the screen's bounds hold.
"""

import math
import sys
from typing import NamedTuple

import numpy as np

from vicinal._common.sampling import sample_rows
from vicinal._common.validation import Floats, Vector
from vicinal.index.metrics import Metric, padded
from vicinal.index.segments.projections import safe_scales

SAMPLE = 512
# On each axis, this many rows of the sample may lie beyond each end, so outliers widen no step.
OUTLIERS = 1
# The lattice reaches this share beyond the rest, where the sample's rows are too few to show tails.
SPARE = 0.2
STEPS = 255
# Within this factor of 1, what underflows in placing a row is far less than a step.
MOST_STEPS_PER_UNIT = 2.0**900


class Lattice(NamedTuple):
    corner: Vector
    scales: Vector
    steps_per_unit: float
    takes_largest: bool


def lattice_for(points: Floats, metric: Metric) -> Lattice:
    halves = np.sort(sample_rows(points, SAMPLE).T.astype(np.float64, order="C") / 2)
    lower, upper = halves[:, OUTLIERS], halves[:, -1 - OUTLIERS]
    weights = np.ones(metric.dims) if metric.weights is None else metric.weights
    with np.errstate(all="ignore"):
        side = 2 * (1 + SPARE) * ((upper - lower) * weights).max()
        steps = float(np.clip(STEPS / side, 1 / MOST_STEPS_PER_UNIT, MOST_STEPS_PER_UNIT))
        scales = safe_scales(2 * steps * weights)
        corner = lower / 2 + upper / 2 - np.nan_to_num(STEPS / 2 / scales, posinf=0)
    half_range = sys.float_info.max / 2
    corner = np.clip(corner, -half_range, half_range)
    return Lattice(padded(corner), padded(scales), steps, metric.p == math.inf)
