"""Choosing from a sample the coordinates in which a screen works; see _core/screen/projection.pxd.

The choice affects only speed. Whatever the sample misses, the screen's bounds hold.
"""

import math
import sys
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from vicinal._common.memory import aligned_empty
from vicinal._common.sampling import sample_rows
from vicinal._common.validation import Floats
from vicinal._core.screen.encoding import BAND_COLUMNS, BOXED_COLUMNS
from vicinal.index.metrics import Metric, Vector, padded

CENTRE_SAMPLE = 127
# Rows that give the directions in a first look at the data, and as many again that judge them.
SURVEY_SAMPLE = 256
# A tree has about this many splits to spend, and pays if they leave less than this share of pairs.
SPLIT_DIRECTIONS, MOST_LEFT_BY_SPLITS = 8, 0.5
# Testing a pair by its row codes costs about what the stages do for 20.
MOST_LEFT_BY_STAGES = 0.05
# A rotation blurs a point by about 1e-4 of its length. It is used only if neighbours in the sample
# are this share of that length apart, since those among all the points are far nearer.
FINEST_ROTATED = 0.02
# Rows for each direction that is kept.
SAMPLE_PER_DIRECTION = 12
# Up to this many axes, a rotation keeps every direction. Beyond, it keeps a fifth, which leaves
# room for a byte code of each row.
MOST_KEPT_WHOLE, KEPT_FRACTION = 256, 5
# Each stage starts at one of these columns, if enough columns follow.
STAGE_STARTS, NARROWEST_STAGE = (32, 96), 16
# The length of each direction in the matrix.
DIRECTION_LENGTH = 32000


@dataclass(frozen=True)
class Projection:
    dims: int
    centre: Vector
    scales: Vector  # the metric's weights times the unit
    unit: float
    columns: int
    swaps: NDArray[np.int32] | None = None
    bands: NDArray[np.int32] | None = None
    gain: float = 0
    stage_starts: tuple[int, ...] = (0,)
    for_products: bool = False


def safe_scales(scales: Vector) -> Vector:
    """A smaller factor only shortens distances, and a subnormal one may have been rounded up."""
    return np.where(scales < sys.float_info.min, 0, np.minimum(scales, sys.float_info.max))


def plain_projection(points: Floats, metric: Metric) -> Projection:
    """Centre the points, and scale them by the power of two that brings most of them near 1."""
    sample = sample_rows(points, CENTRE_SAMPLE)
    columns = sample.T.astype(np.float64, order="C")
    weights = np.ones(metric.dims) if metric.weights is None else metric.weights
    # The middle half of each column, so that outliers move neither the centre nor the scale.
    middle = np.sort(columns)[:, len(sample) // 4 : len(sample) - len(sample) // 4]
    with np.errstate(all="ignore"):
        centre = np.nan_to_num((middle / middle.shape[1]).sum(axis=1))
        centre *= not metric.is_signed  # Moving the origin would change inner products.
        sizes = np.sort(np.abs((columns - centre[:, None]) * weights[:, None]).max(axis=0))
        typical = float(sizes[len(sizes) // 2] or sizes[-1] or 1)
        unit = 2.0 ** -min(max(math.frexp(typical)[1], -500), 500)
        scales = safe_scales(weights * unit)
    return Projection(
        metric.dims,
        padded(centre),
        padded(scales),
        unit,
        metric.dims,
        for_products=metric.is_signed,
    )


def _placed_sample(points: Floats, plain: Projection, count: int) -> Vector:
    """Some rows in plain coordinates, with the longest cut back so that they do not dominate."""
    centre, scales = plain.centre[: plain.dims], plain.scales[: plain.dims]
    with np.errstate(all="ignore"):
        rows = (sample_rows(points, count) - centre) * scales
        rows[~(np.abs(rows) < 1e6)] = 0
        lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows)) + 1e-30
        rows *= np.minimum(2 * np.sort(lengths)[len(rows) * 9 // 10] / lengths, 1)[:, None]
    return rows - rows.mean(axis=0)


def _principal_directions(sample: Vector, count: int) -> Vector:
    """Orthonormal columns, widest first, by one step of subspace iteration."""
    if count >= sample.shape[1]:
        return np.linalg.eigh(sample.T @ sample)[1][:, ::-1]
    rows = sample.astype(np.float32)
    basis = np.linalg.qr(rows.T @ (rows @ np.resize(rows, (count, rows.shape[1])).T))[0]
    images = rows @ basis
    return basis @ _principal_directions(images.astype(np.float64), count)


def _squared_distances(rows: Vector) -> Vector:
    products = rows @ rows.T
    squares = products.diagonal() + products.diagonal()[:, None] - 2 * products
    np.fill_diagonal(squares, np.inf)
    return squares


class Survey:
    """A first look at some points, which says what tree order and a rotation would gain."""

    def __init__(self, points: Floats, metric: Metric) -> None:
        self.plain = plain_projection(points, metric)
        self._points = points
        sample = _placed_sample(points, self.plain, 2 * SURVEY_SAMPLE)
        self._fitted, self._judged = sample[::2], sample[1::2]
        self._nearest = _squared_distances(self._judged).min(axis=1, keepdims=True)
        leading = _principal_directions(sample[::2], 2 * SPLIT_DIRECTIONS)[:, :SPLIT_DIRECTIONS]
        self.has_structure = self._share_left(leading) < MOST_LEFT_BY_SPLITS

    def _share_left(self, directions: Vector) -> float:
        """Of all pairs, those that seem as near as a nearest neighbour along these directions."""
        return float(np.mean(_squared_distances(self._judged @ directions) <= self._nearest))

    def best_projection(self) -> Projection:
        """A rotation, unless it would blur near points or drop what tells them apart."""
        points, plain = self._points, self.plain
        squared_lengths = np.einsum("ij,ij->i", self._judged, self._judged)
        is_blurred = np.median(self._nearest) <= FINEST_ROTATED**2 * np.median(squared_lengths)
        if self.has_structure and not is_blurred:
            columns = _columns_kept(plain.dims)
            count = max(SAMPLE_PER_DIRECTION * columns, 4 * SURVEY_SAMPLE)
            directions = _principal_directions(_placed_sample(points, plain, count), columns)
            if columns == plain.dims or self._share_left(directions) < MOST_LEFT_BY_STAGES:
                return rotated(plain, directions)
        return self.widest_first()

    def widest_first(self) -> Projection:
        spreads = np.abs(self._fitted).sum(axis=0)
        swaps = np.arange(BOXED_COLUMNS, dtype=np.int32)
        for column in range(min(BOXED_COLUMNS, len(spreads))):
            swaps[column] = widest = column + spreads[column:].argmax()
            spreads[widest] = spreads[column]
        return replace(self.plain, swaps=swaps)


def _columns_kept(dims: int) -> int:
    if dims <= MOST_KEPT_WHOLE:
        return dims
    return min(round(dims / KEPT_FRACTION / BAND_COLUMNS) * BAND_COLUMNS, MOST_KEPT_WHOLE)


def rotated(plain: Projection, directions: Vector) -> Projection:
    """Project onto these columns, which have unit length."""
    dims, columns = directions.shape
    matrix = np.rint(directions * DIRECTION_LENGTH)
    # The product is exact, and the margin is far more than the error of its largest eigenvalue.
    gain = (1 - 1e-9) / math.sqrt(np.linalg.eigvalsh(matrix.T @ matrix)[-1])
    matrix = np.pad(matrix, ((0, dims % 2), (0, -columns % BAND_COLUMNS)))
    bands = aligned_empty(matrix.size // 2, np.int32)
    bands.view(np.int16)[:] = (
        matrix.reshape(len(matrix) // 2, 2, -1, BAND_COLUMNS).transpose(2, 0, 3, 1).ravel()
    )
    starts = (0, *(start for start in STAGE_STARTS if start + NARROWEST_STAGE <= columns))
    return replace(plain, columns=columns, bands=bands, gain=gain, stage_starts=starts)
