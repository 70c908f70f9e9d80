"""Rough times, in seconds on one core, by which a structure is chosen.

They are fitted to bench/test_chooser.py, and need only be right to about a factor of 2.
"""

import numpy as np

from vicinal._core import simd_level

NANOSECOND = 1e-9
# How much slower the screen is, against the tree, than at the best SIMD level.
SCREEN_SLOWNESS = {
    "avx512vnni": 1,
    "avx2vnni": 1.5,
    "avx512": 2,
    "dotprod": 2,
    "avx2": 2.5,
    "baseline": 3.5,
}[simd_level()]
# Each dimension that the data fills multiplies the points that a tree scans by this.
GROWTH_PER_DIMENSION = 1.8
# A tree this small stays in the second cache, and takes this share of the time a point.
CACHED_VALUES, CACHED_SHARE = 1 << 18, 0.75
# A pass through the Python layer.
CALL = 10e-6
# What a grid loses to a tree on a query that lies among its outliers.
OUTSIDER = 300 * NANOSECOND
# Brute force, for each coordinate of each pair: in a small batch, with no screen, and what each
# finer screen adds.
BATCHED_VALUE = NANOSECOND / 100
UNSCREENED_VALUE = NANOSECOND / 8
PACKED_VALUE = NANOSECOND / 500
SHORTS_OVER_BYTES = NANOSECOND / 256
GROUPS_OVER_SHORTS = NANOSECOND / 128


def screened_query(count: int, dims: int) -> float:
    return (600 + count * (0.02 + 0.002 * dims) * SCREEN_SLOWNESS) * NANOSECOND


def scanned_query(count: int, dims: int) -> float:
    return (300 + count * (0.2 + 0.05 * dims)) * NANOSECOND


def survivor(dims: int) -> float:
    """The exact sum to a point that passed the screen."""
    return (20 + dims / 6) * NANOSECOND


def making_screen(count: int, dims: int) -> float:
    return 200e-6 + count * dims * 0.4 * NANOSECOND


def tree_query(count: int, dims: int, filled: float) -> float:
    """``filled`` is the data's own dimension."""
    leaves = GROWTH_PER_DIMENSION ** (min(filled, 40) - 0.5)
    scanned = 1 / (1 / count + 1 / (max(60, 8 * dims) * leaves))
    cached = CACHED_SHARE if count * dims < CACHED_VALUES else 1
    return cached * scanned * (0.3 + 0.1 * dims) * NANOSECOND


def a_point_in_a_tree(dims: int) -> float:
    return 3 * max(dims, 6) * NANOSECOND


def making_tree(count: int, dims: int) -> float:
    return 10 * CALL + count * a_point_in_a_tree(dims)


def picking_rows(count: int, picked: int, dims: int) -> float:
    """Copying those of an index's points that a mask allows."""
    return 2 * CALL + (2 * count + picked * (4 + 0.3 * dims)) * NANOSECOND


def prices(dims: int) -> np.ndarray:
    """In nanoseconds, for each kind of `Work` in _core/metric/compiled.pxd."""
    return np.array([0.2 + 0.05 * dims, 4 + dims, 20 + dims / 6, 0.002, 0.02])
