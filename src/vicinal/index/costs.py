"""What work costs, in nanoseconds on one core. Routes are chosen by these and by no clock.

`python bench/calibrate.py` measures them. They need only be right to about a factor of 2.
"""

from functools import lru_cache
from typing import NamedTuple

from vicinal._core import simd_level
from vicinal._core.screen.screen import HAS_BYTES

# How many times slower the screen's dot products are than at the best SIMD level.
SCREEN_SLOWNESS = {
    "avx512vnni": 1,
    "avx2vnni": 1.5,
    "avx512": 2,
    "dotprod": 2,
    "avx2": 2.5,
    "baseline": 3.5,
}[simd_level()]
CODE_BYTES = 1 if HAS_BYTES else 2
# A pass through the Python layer that builds something, however small.
CALL = 50_000
# Brute force reads each point from memory once for this many queries.
LARGEST_BATCH = 64


class Prices(NamedTuple):
    """Of each kind of `Work` that a search counts; see _core/metric/compiled.pxd."""

    point_scanned: float
    branch_opened: float
    row_measured: float
    byte_compared: float
    byte_fetched: float


@lru_cache(maxsize=64)
def prices(dims: int) -> Prices:
    branch = 20 + 6 * dims
    return Prices(0.15 + 0.05 * dims, branch, 25 + dims / 4, 0.0025 * SCREEN_SLOWNESS, 0.012)


def copying(count: int, dims: int) -> float:
    """Moving points from one segment to another, which is all that brute force needs."""
    return CALL + count * (2 + 0.6 * dims)


def testing_mask(count: int, allowed: int) -> float:
    """Finding where the points that a mask allows are stored."""
    return count / 16 + min(3 * count, 50 * allowed)


def skipping(count: int) -> float:
    """Passing over rows that a mask forbids, in brute force without a screen."""
    return count / 2


def building_tree(count: int, dims: int) -> float:
    return 2 * CALL + count * 4 * max(dims, 4)


def making_screen(count: int, dims: int) -> float:
    return 4 * CALL + count * (6 + 0.5 * dims)


def making_ordered_screen(count: int, dims: int) -> float:
    return 30 * CALL + 5000 * dims + count * (150 + 1.5 * dims)


def trying_ordered_screen(count: int, dims: int) -> float:
    """It pays only if the queries are look-ups, which about half the time they are not."""
    return 2 * making_ordered_screen(count, dims)


def making_staged_screen(count: int, dims: int) -> float:
    """Finding the directions, and rotating the points onto them."""
    return making_ordered_screen(count, dims) + (count / 200 + 300) * dims * min(dims, 160)


def tree_query(dims: int, k: int) -> float:
    """At its best, when it scans little more than its answer."""
    return (64 + 4 * k) * prices(dims).point_scanned


def scanned_query(count: int, dims: int, k: int, batch: int) -> float:
    """One of a batch, in brute force without a screen."""
    price = prices(dims)
    return 300 + 20 * k + count * (price.point_scanned + 8 * dims * price.byte_fetched / batch)


def screened_query(count: int, dims: int, k: int, batch: int, code_bytes: float) -> float:
    """One of a batch, when the screen lets little more than its answer through."""
    price = prices(dims)
    per_byte = price.byte_compared + price.byte_fetched / batch
    return 600 + 2 * k * price.row_measured + count * (code_bytes + 8) * per_byte


def staged_query(count: int, dims: int, k: int, batch: int) -> float:
    """With as much structure as real data tends to have, which spares most of the codes."""
    code_bytes = min(dims, 64 + dims / 16) * CODE_BYTES
    return 200 + 10 * dims + screened_query(count // 10, dims, k, batch, code_bytes)


def ordered_query(count: int, dims: int, k: int, batch: int) -> float:
    """A look-up or a tiny radius needs only the boxes and one group of points.

    More neighbours are assumed to need them all, so this is tried only once other screens fail.
    """
    searched = min(count, 1024) if k <= 1 else 1.1 * count
    return count / 256 + screened_query(int(searched), dims, k, batch, dims * CODE_BYTES)


def mutual_query(count: int, dims: int, k: int) -> float:
    """One stored point's share, when each pair is tested once: half the codes, but a sample too."""
    tests = screened_query(int(0.57 * count), dims, k, LARGEST_BATCH, dims * CODE_BYTES)
    return tests + 3000 + 10 * dims + k * (100 + 3 * k)
