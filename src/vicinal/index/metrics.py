"""Metrics: a Minkowski sum, perhaps over transformed coordinates, and its map to a distance."""

import copy
import functools
import math
import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from vicinal._common.sampling import centre_sample
from vicinal._common.validation import (
    Floats,
    as_floats,
    as_points,
    as_size,
    as_sizes,
    as_weights,
    check_range,
)
from vicinal._core.metric.compiled import CompiledMetric
from vicinal._core.search import kernels
from vicinal._core.search.structure import MOST_LANES
from vicinal.index import spaces
from vicinal.index.spaces import Vector


class Family(NamedTuple):
    """What a metric's name stands for."""

    p: float | None = None  # None if the caller chooses it
    params: tuple[str, ...] = ()
    root: str = "usual"  # as for `CompiledMetric`
    transform: Callable[["Metric", Floats, Floats, str, int | None], None] | None = None
    on_sphere: bool = False
    columns: tuple[str, ...] = ()  # if they have fixed meanings
    extra_dims: int = 0  # that the transform adds


FAMILIES = {
    **dict.fromkeys(("minkowski", "p"), Family(params=("p", "w"))),
    **dict.fromkeys(("euclidean", "l2"), Family(2.0)),
    **dict.fromkeys(("manhattan", "cityblock", "l1"), Family(1.0)),
    **dict.fromkeys(("chebyshev", "infinity"), Family(math.inf)),
    "hamming": Family(0.0, root="mean"),
    # Between unit vectors, 1 - cos is half the squared distance.
    "cosine": Family(2.0, root="half", transform=spaces.to_unit_length, on_sphere=True),
    "mahalanobis": Family(2.0, params=("V", "VI", "centre"), transform=spaces.whiten),
    "haversine": Family(
        2.0,
        root="arc",
        transform=spaces.to_sphere,
        on_sphere=True,
        columns=("latitude", "longitude"),
        extra_dims=1,
    ),
}
NATIVE_METRICS = frozenset(FAMILIES)


def check_p(p: Any) -> float:
    p = as_size(float(p) if type(p) is int else p, "p")
    if 0 < p < 1:
        raise ValueError(f"p must be at least 1, or inf, or 0; got {p}")
    return p


def factors_of(w: Vector, p: float) -> Vector:
    """Weights on the terms, as factors on the differences."""
    return np.where(w > 0, w ** (1 / p), 0)


def padded(values: Vector) -> Vector:
    """The core reads the values of the axes in whole vectors."""
    return np.concatenate([values, np.zeros(MOST_LANES)])


def _as_weights(values: ArrayLike, name: str, n_features: int) -> Vector:
    return as_weights(as_sizes(values, name), name, (n_features,))


def _as_periods(boxsize: ArrayLike, n_features: int) -> Vector:
    """As in SciPy, a side of 0 does not wrap; nor does one of inf."""
    sides = as_sizes(boxsize, "boxsize")
    if sides.shape not in ((), (1,), (n_features,)):
        raise ValueError(f"boxsize must be one number or {n_features}; got shape {sides.shape}")
    return np.where(sides == 0, np.inf, sides) * np.ones(n_features)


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
        self.name, family = name, FAMILIES[name]
        self.n_features, self.dims = n_features, n_features + family.extra_dims
        p = check_p(p)
        self.p = p if family.p is None else family.p
        if feature_weights is not None:
            self.weights = _as_weights(feature_weights, "feature_weights", n_features)
        if boxsize is not None:
            self.periods = _as_periods(boxsize, n_features)
        if params is not None or family.params:
            self._read_params({} if params is None else params)
        if family.transform and not (feature_weights is None and boxsize is None):
            raise ValueError(f"metric {name!r} takes neither feature_weights nor boxsize")
        if family.columns and n_features != len(family.columns):
            columns = f"{len(family.columns)} columns, {' and '.join(family.columns)}"
            raise ValueError(f"metric {name!r} takes {columns}; got {n_features}")
        self._compile()

    @property
    def family(self) -> Family:
        return FAMILIES[self.name]

    def _read_params(self, params: Mapping[str, Any]) -> None:
        if not isinstance(params, Mapping):
            raise TypeError(f"metric_params must be a dict; got {params!r}")
        for key in params:
            if key not in self.family.params:
                raise ValueError(f"metric_params has {key!r}, which {self.name!r} does not take")
        if "p" in params:
            self.p = check_p(params["p"])
        if params.get("w") is not None:
            if self.p == 0:
                raise ValueError("metric_params['w'] needs p of at least 1; got p=0")
            w = _as_weights(params["w"], "metric_params['w']", self.n_features)
            self.weights_depend_on_p = True
            factors = factors_of(w, self.p)
            self.weights = factors if self.weights is None else self.weights * factors
        if "V" in self.family.params:
            self.whitening = spaces.whitening_from(dict(params), self.n_features)
        if params.get("centre") is not None:
            centre = as_floats(params["centre"], "metric_params['centre']").reshape(1, -1)
            if centre.size != self.n_features:
                raise ValueError(f"metric_params['centre'] must have {self.n_features} values")
            self.centre = as_points(centre, "metric_params['centre']")[0].astype(np.float64)

    def _compile(self) -> None:
        self.root = "sum" if self.gives_sums else self.family.root
        weights, periods = (v if v is None else padded(v) for v in (self.weights, self.periods))
        if self.p == 0 and weights is not None:
            weights = np.sign(weights)  # A tiny weight could round a difference to 0.
        self.compiled = CompiledMetric(self.dims, self.p, weights, periods, self.root)
        kernels.specialise(self.compiled)
        self.changes_space = self.family.transform is not None
        self.transforms = self.changes_space or self.periods is not None

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "compiled"}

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
            return spaces.wrap(points, self.periods)
        transform = self.family.transform
        if transform is None:
            return points
        result = np.empty((len(points), self.dims)) if out is None else out
        transform(self, points, result, name, workers)
        return result

    def distances(self, sums: ArrayLike) -> Vector:
        values = np.array(sums, dtype=np.float64, order="C")
        self.compiled.sums_to_distances(values)
        return values

    def limits(self, radii: ArrayLike) -> Vector:
        """The largest sum within each radius."""
        values = np.array(radii, dtype=np.float64, order="C")
        self.compiled.radii_to_limits(values)
        return values

    def check_radii(self, radii: float | Vector, name: str) -> None:
        """Refuse a radius whose power is subnormal, where rounding would decide the answer."""
        if self.p in (0, 1, math.inf) or self.root not in ("usual", "arc"):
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
        exponent = self.p if self.root == "usual" and 0 < self.p < math.inf else 1
        # Near the antipode an arc grows far faster than its chord, so it stays exact.
        return 1.0 if self.root == "arc" else (1 + eps) ** -exponent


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
