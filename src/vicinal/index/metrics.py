"""Metrics: a Minkowski sum, perhaps over transformed coordinates, and its map to a distance."""

import copy
import functools
import math
import sys
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vicinal._core import kernels, transforms
from vicinal._core.measure import Measure
from vicinal.index.threads import run
from vicinal.index.validation import (
    Floats,
    as_floats,
    as_points,
    as_size,
    as_sizes,
    as_weights,
    check_range,
)

Vector = NDArray[np.float64]

_FIXED_P = {
    **dict.fromkeys(("euclidean", "l2", "cosine", "mahalanobis", "haversine"), 2.0),
    **dict.fromkeys(("manhattan", "cityblock", "l1"), 1.0),
    **dict.fromkeys(("chebyshev", "infinity"), math.inf),
    "hamming": 0.0,
}
NATIVE_METRICS = frozenset({"minkowski", "p", *_FIXED_P})
_TRANSFORMING = ("cosine", "mahalanobis", "haversine")
# The core reads per-axis values in whole vectors.
_PADDING = 8
# An angle that was rounded to float32 may lie just past its end.
_ANGLE_SLACK = 1 + 1e-6


def check_p(p: Any) -> float:
    p = as_size(float(p) if type(p) is int else p, "p")
    if 0 < p < 1:
        raise ValueError(f"p must be at least 1, or inf, or 0; got {p}")
    return p


def padded(values: Vector) -> Vector:
    return np.concatenate([values, np.zeros(_PADDING)])


def _as_weights(values: ArrayLike, name: str, n_features: int) -> Vector:
    return as_weights(as_sizes(values, name), name, (n_features,))


def _as_periods(boxsize: ArrayLike, n_features: int) -> Vector:
    """As in SciPy, a side of 0 does not wrap; nor does one of inf."""
    sides = as_sizes(boxsize, "boxsize")
    if sides.shape not in ((), (1,), (n_features,)):
        raise ValueError(f"boxsize must be one number or {n_features}; got shape {sides.shape}")
    return np.where(sides == 0, np.inf, sides) * np.ones(n_features)


def _whitening(params: dict[str, Any], n_features: int) -> Vector:
    """The matrix W for which |(x - y) @ W| is the Mahalanobis distance."""
    names = [name for name in ("V", "VI") if params.get(name) is not None]
    if len(names) != 1:
        raise ValueError("metric 'mahalanobis' needs one of V and VI in metric_params")
    name = f"metric_params[{names[0]!r}]"
    matrix = np.atleast_2d(as_floats(params[names[0]], name))
    matrix = as_points(matrix, name).astype(np.float64)
    if matrix.shape != (n_features, n_features):
        raise ValueError(f"{name} must have shape {(n_features, n_features)}; got {matrix.shape}")
    scale = np.sqrt(np.abs(np.diag(matrix)))
    if (np.abs(matrix - matrix.T) > 1e-4 * np.outer(scale, scale)).any():
        raise ValueError(f"{name} must be symmetric and positive definite; it is not symmetric")
    try:
        factor = np.linalg.cholesky(matrix / 2 + matrix.T / 2)
    except np.linalg.LinAlgError:
        factor = np.zeros_like(matrix)
    # Rounding can let a singular matrix through the factorisation.
    if (np.diag(factor) <= 4e-8 * math.sqrt(n_features) * scale).any():
        raise ValueError(f"{name} must be positive definite; is a feature constant or redundant?")
    return np.ascontiguousarray(factor if names == ["VI"] else np.linalg.inv(factor).T)


def centre_sample(rows: Any) -> Any:
    """The rows, of a NumPy or Dask array, that set a Mahalanobis centre. A sample is its own."""
    return rows[:: max(-(-len(rows) // 64), 1)]


class Metric:
    """A checked metric for points of ``n_features`` coordinates, stored as ``dims`` of them."""

    weights: Vector | None = None
    periods: Vector | None = None
    whitening: Vector | None = None
    centre: Vector | None = None
    gives_sums = False
    weights_depend_on_p = False

    def __init__(
        self,
        n_features: int,
        name: str = "minkowski",
        p: float = 2,
        params: Mapping[str, Any] | None = None,
        feature_weights: ArrayLike | None = None,
        boxsize: ArrayLike | None = None,
    ) -> None:
        if not isinstance(name, str) or name not in NATIVE_METRICS:
            known = ", ".join(sorted(NATIVE_METRICS))
            raise ValueError(f"metric must be one of {known}; got {name!r}")
        self.name = name
        self.n_features = self.dims = n_features
        self.p = _FIXED_P.get(name, check_p(p))
        if feature_weights is not None:
            self.weights = _as_weights(feature_weights, "feature_weights", n_features)
        if boxsize is not None:
            self.periods = _as_periods(boxsize, n_features)
        if params is not None or name == "mahalanobis":
            self._read_params({} if params is None else params)
        if name in _TRANSFORMING and not (feature_weights is None and boxsize is None):
            raise ValueError(f"metric {name!r} takes neither feature_weights nor boxsize")
        if name == "haversine":
            if n_features != 2:
                raise ValueError(
                    f"metric 'haversine' takes 2 columns, latitude and longitude; got {n_features}"
                )
            self.dims = 3
        self._compile()

    def _read_params(self, params: Mapping[str, Any]) -> None:
        if not isinstance(params, Mapping):
            raise TypeError(f"metric_params must be a dict; got {params!r}")
        takes: tuple[str, ...] = ()
        if self.name == "mahalanobis":
            takes = ("V", "VI", "centre")
        elif self.name not in _FIXED_P:
            takes = ("p", "w")
        for key in params:
            if key not in takes:
                raise ValueError(f"metric_params has {key!r}, which {self.name!r} does not take")
        if "p" in params:
            self.p = check_p(params["p"])
        if params.get("w") is not None:
            if self.p == 0:
                raise ValueError("metric_params['w'] needs p of at least 1; got p=0")
            w = _as_weights(params["w"], "metric_params['w']", self.n_features)
            self.weights_depend_on_p = True
            factors = np.where(w > 0, w ** (1 / self.p), 0)
            self.weights = factors if self.weights is None else self.weights * factors
        if self.name == "mahalanobis":
            self.whitening = _whitening(dict(params), self.n_features)
        if params.get("centre") is not None:
            centre = as_floats(params["centre"], "metric_params['centre']").reshape(1, -1)
            if centre.size != self.n_features:
                raise ValueError(f"metric_params['centre'] must have {self.n_features} values")
            self.centre = as_points(centre, "metric_params['centre']")[0].astype(np.float64)

    def _compile(self) -> None:
        root, divisor = "usual", 1.0
        if self.gives_sums:
            root = "divided"
        elif self.name == "haversine":
            root = "arc"
        elif self.name in ("cosine", "hamming"):
            # Between unit vectors, 1 - cos is half the squared distance.
            root, divisor = "divided", 2.0 if self.name == "cosine" else self.n_features
        weights, periods = (v if v is None else padded(v) for v in (self.weights, self.periods))
        if self.p == 0 and weights is not None:
            weights = np.sign(weights)  # A tiny weight could round a difference to 0.
        self.measure = Measure(self.dims, self.p, weights, periods, root, divisor)
        kernels.specialise(self.measure)
        self.changes_space = self.name in _TRANSFORMING
        self.transforms = self.changes_space or self.periods is not None

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "measure"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._compile()

    def replace(self, **changes: Any) -> Self:
        changed = copy.copy(self)
        changed.__setstate__(changes)
        return changed

    def centred_near(self, points: Floats) -> Self:
        """Give Mahalanobis its centre, if it lacks one.

        The centre is rounded to about a thousand standard deviations: near enough to keep the
        digits of data far from the origin, and the same for nearly any subset of that data.
        """
        if self.whitening is None or self.centre is not None or not len(points):
            return self
        check_range(points, "X")
        unit = 2.0 ** np.ceil(np.log2(1024 / np.linalg.norm(self.whitening, axis=1)))
        middle = np.median(centre_sample(points).astype(np.float64), axis=0)
        return self.replace(centre=np.round(middle / unit) * unit + 0.0)

    def transform(
        self, points: Floats, name: str, workers: int | None = 1, out: Floats | None = None
    ) -> Floats:
        """Check the values of C-contiguous rows, and return the coordinates that are compared.

        A metric that changes the space writes them to ``out``, if that is given.
        """
        check_range(points, name)
        if self.periods is not None:
            return self._wrap(points, self.periods)
        if not self.changes_space:
            return points
        result = np.empty((len(points), self.dims)) if out is None else out
        if self.name == "haversine":
            _check_radians(points, name)
            run(transforms.ToSphere(points, result), workers)
        elif self.name == "cosine":
            run(transforms.ToUnitLength(points, result), workers)
            zero = np.isnan(result[:, 0])
            if zero.any():
                raise ValueError(
                    f"{name} has a zero vector in row {zero.argmax()}, which has no cosine distance"
                )
        else:
            assert self.whitening is not None
            centre = np.zeros(self.dims) if self.centre is None else self.centre
            run(transforms.Whiten(points, result, centre, self.whitening), workers)
            check_range(result, f"{name}, once whitened,")
        return result

    @staticmethod
    def _wrap(points: Floats, periods: Vector) -> Floats:
        outside = ((points < 0) | (points >= periods)) & (periods < np.inf)
        if not outside.any():
            return points
        wrapped = np.mod(points, periods, out=points.astype(np.float64), where=outside)
        # A value just below 0 wraps to the side itself.
        wrapped[wrapped == periods] = 0
        return wrapped

    def distances(self, sums: ArrayLike) -> Vector:
        values = np.array(sums, dtype=np.float64, order="C")
        self.measure.sums_to_distances(values)
        return values

    def limits(self, radii: ArrayLike) -> Vector:
        """The largest sum within each radius."""
        values = np.array(radii, dtype=np.float64, order="C")
        self.measure.radii_to_limits(values)
        return values

    def check_radii(self, radii: float | Vector, name: str) -> None:
        """Refuse a radius whose power is subnormal, where rounding would decide the answer."""
        if self.p in (0, 1, math.inf) or self.gives_sums or self.name == "cosine":
            return
        least, normal = math.ulp(0) ** (1 / self.p), sys.float_info.min ** (1 / self.p)
        faults = (radii > least * 0.5 ** (1 / self.p)) & (radii < normal)
        if faults is not False and np.any(faults):
            raise ValueError(
                f"{name} underflows: with p={self.p:g}, its power is below the range of float64, "
                "2e-308 to 2e308. Scale the data up, or use a smaller p"
            )

    def shrinkage(self, eps: float) -> float:
        """The factor on a sum that divides its distance by at most 1 + eps."""
        exponent = 1 if self.p in (0, math.inf) or self.name == "cosine" else self.p
        # Near the antipode an arc grows far faster than its chord, so haversine stays exact.
        return 1.0 if self.name == "haversine" else (1 + eps) ** -exponent


def make_metric(
    n_features: int, name: str, p: float, params: Any, feature_weights: Any, boxsize: Any
) -> Metric:
    """`Metric`, but plain ones are shared: making one takes as long as a tiny build."""
    if (
        params is feature_weights is boxsize is None
        and type(name) is str
        and type(p) in (int, float)
    ):
        return _plain_metric(n_features, name, p)
    return Metric(n_features, name, p, params, feature_weights, boxsize)


_plain_metric = functools.lru_cache(maxsize=64)(Metric)


def _check_radians(points: Floats, name: str) -> None:
    for column, (angle, end) in enumerate((("latitude", np.pi / 2), ("longitude", 2 * np.pi))):
        faults = np.abs(points[:, column]) > end * _ANGLE_SLACK
        if faults.any():
            row = faults.argmax()
            raise ValueError(
                f"{name} has {angle} {points[row, column]} in row {row}; haversine takes "
                "(latitude, longitude) in radians, so convert degrees with np.radians"
            )
