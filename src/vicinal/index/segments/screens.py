"""Building the integer screens that stand in front of Euclidean brute force."""

import math
import sys
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vicinal._common.memory import aligned_empty
from vicinal._common.sampling import sample_rows
from vicinal._common.threads import run
from vicinal._common.validation import Floats
from vicinal._core.brute import clusters, encoding, screen
from vicinal._core.search.structure import Structure
from vicinal.index.metrics import Metric, Vector, padded
from vicinal.index.query.bare import nearest_rows, with_slack

CENTRE_SAMPLE = 127
GROUP_SAMPLE = 1024
MOST_GROUPS = 64


@dataclass(frozen=True)
class Screening:
    structure: Structure
    screens: tuple[screen.Screen, ...]

    @property
    def pairs(self) -> int:
        return sum(part.pairs for part in self.screens)

    @property
    def survivors(self) -> int:
        return sum(part.survivors for part in self.screens)

    @property
    def false_survivors(self) -> int:
        return sum(part.false_survivors for part in self.screens)

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self.screens)


def screen_whole(
    points: Floats, ids: Vector, metric: Metric, in_bytes: bool, workers: int | None
) -> Screening:
    whole = _encode(points, ids, None, metric, in_bytes, workers)
    return Screening(whole, (whole,))


def screen_groups(points: Floats, ids: Vector, metric: Metric, workers: int | None) -> Screening:
    """A screen for the points nearest to each of some widely spread centres."""
    euclidean = metric.replace(name="euclidean", gives_sums=False)
    centres = _spread_rows(sample_rows(points, GROUP_SAMPLE), euclidean, len(points) // 256)
    distances, homes = nearest_rows(centres, euclidean, points, 1, workers)
    order = np.argsort(homes.ravel().astype(np.uint8), kind="stable").astype(np.int32)
    sizes = np.bincount(homes.ravel(), minlength=len(centres))
    members = [rows for rows in np.split(order, sizes.cumsum()[:-1]) if len(rows)]
    screens = tuple(_encode(points, ids, rows, metric, False, workers) for rows in members)
    radii = np.array([distances[rows].max() for rows in members])
    return Screening(
        clusters.Clusters(points, screens, with_slack(centres[sizes > 0]), radii), screens
    )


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
