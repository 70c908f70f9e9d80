"""A tiny index before it has a structure, which would take longer to build than a few scans."""

import numpy as np

from vicinal._core import brute, search
from vicinal._core.structure import SLACK
from vicinal.index.metrics import Metric
from vicinal.index.validation import Floats, check_range

MOST_POINTS = 256
# Up to here the scan never reads past the end of a row, so the copy needs no slack.
MOST_DIMS = 8
# Scanning this many pairs takes about as long as a build.
PAIRS_BEFORE_BUILDING = 1 << 15

_IDS = np.arange(MOST_POINTS + SLACK, dtype=np.float64)


class Seedling:
    __slots__ = ("metric", "rows", "shortcut")

    def __init__(self, points: Floats, metric: Metric) -> None:
        check_range(points, "X")
        self.rows, self.metric = points.copy(), metric
        budget = PAIRS_BEFORE_BUILDING // len(points)
        self.shortcut = search.Shortcut(
            brute.Slabs(self.rows, _IDS), metric.measure, len(points), budget, budget
        )


def is_tiny(points: Floats, metric: Metric) -> bool:
    return 0 < len(points) <= MOST_POINTS and metric.dims <= MOST_DIMS and not metric.transforms
