"""The screens that can stand in front of brute force: what each costs, and how it is made."""

import math
import sys
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal._common.memory import aligned_empty
from vicinal._common.sampling import sample_rows
from vicinal._common.threads import run
from vicinal._common.validation import Floats
from vicinal._core.brute import clusters, encoding, packing, screen
from vicinal._core.search.structure import Structure
from vicinal.index import costs
from vicinal.index.metrics import Metric, Vector, padded
from vicinal.index.segments.bare import nearest_rows, with_slack
from vicinal.index.segments.segment import Segment

CENTRE_SAMPLE = 127
GROUP_SAMPLE = 1024
MOST_GROUPS = 64


FEWEST_SCREENED_POINTS, FEWEST_GROUPED_POINTS = 512, 4096
# Past this a dot product of byte codes could overflow.
MOST_SCREENED_DIMS = 1 << 15


class Screened(NamedTuple):
    """A screen that has been made for a segment."""

    structure: Structure
    nbytes: int
    parts: tuple[screen.Screen, ...] = ()  # These count the pairs that survive.


class Screen(NamedTuple):
    """A way to rule out pairs cheaply. Costs are as in costs.py."""

    name: str
    setup: Callable[[int, int], float]  # for so many points and dimensions
    query: Callable[[int, int, int, int], float]  # at best; also given k and the batch's size
    make: Callable[[Segment, Metric, int | None], Screened]


def screens_for(count: int, metric: Metric) -> tuple[Screen, ...]:
    """Those that give right answers for so many points under this metric."""
    if count < FEWEST_SCREENED_POINTS or metric.periods is not None or metric.rescales:
        return ()
    if metric.p == 2 and metric.dims <= MOST_SCREENED_DIMS:
        return (BYTES,) * screen.HAS_BYTES + (SHORTS,) + (GROUPS,) * (count > FEWEST_GROUPED_POINTS)
    if metric.p < math.inf and metric.weights is None and metric.dims <= packing.MOST_DIMS:
        return (BITS,)
    return ()


def _pack_bits(segment: Segment, metric: Metric, workers: int | None) -> Screened:
    """Count differing bits if all values are 0 or 1, and otherwise screen nothing."""
    count, dims = segment.points.shape
    shape = -(-count // packing.BLOCK_POINTS), 2 * -(-dims // 8), packing.BLOCK_POINTS
    blocks = aligned_empty(math.prod(shape), np.uint8).reshape(shape)
    blocks[-1] = 0
    packed = packing.Bits(segment.points, segment.ids, blocks, segment.structure)
    run(job := packing.Pack(packed), workers)
    return Screened(packed, blocks.nbytes) if job.is_binary else Screened(segment.structure, 0)


def _screen_whole(
    segment: Segment, metric: Metric, workers: int | None, in_bytes: bool
) -> Screened:
    whole = _encode(segment.points, segment.ids, None, metric, in_bytes, workers)
    return Screened(whole, whole.nbytes, (whole,))


def _screen_groups(segment: Segment, metric: Metric, workers: int | None) -> Screened:
    """A screen for the points nearest to each of some widely spread centres."""
    points, ids = segment.points, segment.ids
    euclidean = metric.replace(name="euclidean", gives_sums=False)
    centres = _spread_rows(sample_rows(points, GROUP_SAMPLE), euclidean, len(points) // 256)
    distances, homes = nearest_rows(centres, euclidean, points, 1, workers)
    order = np.argsort(homes.ravel().astype(np.uint8), kind="stable").astype(np.int32)
    sizes = np.bincount(homes.ravel(), minlength=len(centres))
    members = [rows for rows in np.split(order, sizes.cumsum()[:-1]) if len(rows)]
    screens = tuple(_encode(points, ids, rows, metric, False, workers) for rows in members)
    radii = np.array([distances[rows].max() for rows in members])
    grouped = clusters.Clusters(points, screens, with_slack(centres[sizes > 0]), radii)
    return Screened(grouped, sum(part.nbytes for part in screens), screens)


def _spread_rows(sample: Floats, metric: Metric, most: int) -> Floats:
    """Take again and again the row farthest from those taken, which finds every cluster in turn."""
    taken, gaps = [0], np.full(len(sample), np.inf)
    while len(taken) < min(most, MOST_GROUPS):
        gaps = np.minimum(gaps, nearest_rows(sample[taken[-1:]], metric, sample, 1)[0].ravel())
        taken.append(int(gaps.argmax()))
    return sample[taken]


def _encode(
    points: Floats,
    ids: Vector,
    rows: NDArray[np.int32] | None,
    metric: Metric,
    in_bytes: bool,
    workers: int | None,
) -> screen.Screen:
    count = len(points if rows is None else rows)
    sample = (
        sample_rows(points, CENTRE_SAMPLE)
        if rows is None
        else points[sample_rows(rows, CENTRE_SAMPLE)]
    )
    centre, scales, unit = _frame(sample, metric)
    panel_count = -(-count // encoding.PANEL_POINTS)
    panels = aligned_empty(panel_count * encoding.panel_words(metric.dims, in_bytes), np.int32)
    job = encoding.Encode(points, rows, centre, scales, in_bytes, panels, np.empty(panel_count))
    run(job, workers)
    return screen.Screen(points, ids, rows, centre, scales, unit, in_bytes, panels, job.finish())


def _frame(sample: Floats, metric: Metric) -> tuple[Vector, Vector, float]:
    """A centre, a factor for each axis, and the power of two in those that brings points near 1."""
    columns = sample.T.astype(np.float64, order="C")
    weights = np.ones(metric.dims) if metric.weights is None else metric.weights
    # The middle half of each column, so that outliers move neither the centre nor the scale.
    middle = np.sort(columns)[:, len(sample) // 4 : len(sample) - len(sample) // 4]
    with np.errstate(over="ignore", invalid="ignore", under="ignore"):
        centre = (middle / middle.shape[1]).sum(axis=1)
        sizes = np.sort(np.abs((columns - centre[:, None]) * weights[:, None]).max(axis=0))
        typical = float(sizes[len(sizes) // 2] or sizes[-1] or 1)
        unit = 2.0 ** -min(max(math.frexp(typical)[1], -500), 500)
        # A smaller factor only shortens coded distances, so the screen stays safe.
        return padded(centre), padded(np.minimum(weights * unit, sys.float_info.max)), unit


def _coded(bytes_per_axis: float) -> Callable[[int, int, int, int], float]:
    return lambda n, d, k, batch: costs.screened_query(n, d, k, batch, bytes_per_axis * d)


BYTES = Screen("bytes", costs.making_screen, _coded(1), partial(_screen_whole, in_bytes=True))
SHORTS = Screen("shorts", costs.making_screen, _coded(2), partial(_screen_whole, in_bytes=False))
GROUPS = Screen("groups", lambda n, d: 30 * costs.making_screen(n, d), _coded(2.5), _screen_groups)
BITS = Screen("bits", costs.making_screen, _coded(0.25), _pack_bits)
