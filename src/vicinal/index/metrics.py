"""Metrics: a Minkowski sum, perhaps over transformed coordinates, and its map to a distance."""

import dataclasses
import functools
import math
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from vicinal._common.labels import Names, in_column_order
from vicinal._common.sampling import centre_sample
from vicinal._common.validation import (
    Floats,
    Vector,
    as_floats,
    as_size,
    as_sizes,
    as_weights,
    check_range,
    first_place,
)
from vicinal._core.metric.compiled import CompiledMetric
from vicinal._core.search import kernels
from vicinal._core.search.structure import MOST_LANES
from vicinal.index import costs, transforms
from vicinal.index.whitening import whitening_from


class Family(NamedTuple):
    """What a metric's name stands for."""

    p: float | None = None  # This is None if the caller chooses the power.
    params: tuple[str, ...] = ()  # The keys that metric_params may have.
    root: str = "usual"  # How a sum becomes a distance; see `CompiledMetric`.
    transform: Callable[..., None] | None = None
    on_sphere: bool = False  # Whether the transformed points have unit length.
    columns: tuple[str, ...] = ()  # The meanings of the columns, if those are fixed.
    has_boxes: bool = True  # Whether a box bounds it. If not, only brute force can serve it.
    extra_dims: int = 0  # How many coordinates the transform adds.


FAMILIES = {
    **dict.fromkeys(("minkowski", "p"), Family(params=("p", "w"))),
    **dict.fromkeys(("euclidean", "l2"), Family(2.0)),
    **dict.fromkeys(("manhattan", "cityblock", "l1"), Family(1.0)),
    **dict.fromkeys(("chebyshev", "infinity"), Family(math.inf)),
    "hamming": Family(0.0, root="mean"),
    "packed_hamming": Family(0.0, root="bits", has_boxes=False),
    "inner_product": Family(2.0, root="product", has_boxes=False),
    # Between unit vectors, 1 - cos is half the squared distance.
    "cosine": Family(2.0, root="half", transform=transforms.to_unit_length, on_sphere=True),
    "mahalanobis": Family(2.0, params=("V", "VI", "centre"), transform=transforms.whiten),
    "haversine": Family(
        2.0,
        root="arc",
        transform=transforms.to_sphere,
        on_sphere=True,
        columns=("latitude", "longitude"),
        extra_dims=1,
    ),
}
# Those that every structure serves.
NATIVE_METRICS = frozenset(name for name, family in FAMILIES.items() if family.has_boxes)


def minkowski_power(name: str, p: float) -> float | None:
    """The power that a name stands for, or None if it is not one of Minkowski's distances."""
    family = FAMILIES.get(name)
    if family is None or family.transform or family.root != "usual":
        return None
    return p if family.p is None else family.p


def check_p(p: Any) -> float:
    p = as_size(p, "p")
    if 0 < p < 1:
        raise ValueError(f"p must be at least 1, or inf, or 0; got {p}")
    return p


def factors_of(w: Vector, p: float) -> Vector:
    """Turn weights on the terms of a sum into factors on the differences."""
    if p == 2:
        return np.sqrt(w)
    # NumPy's power rounds differently on different CPUs.
    return np.array([math.pow(weight, 1 / p) if weight else 0.0 for weight in w.tolist()])


def padded(values: Vector) -> Vector:
    """Add zeros to one value per axis, since the core reads them in whole vectors."""
    return np.concatenate([values, np.zeros(MOST_LANES)])


@dataclass(frozen=True, eq=False)
class Metric:
    """A metric for points of ``n_features`` coordinates, which are stored as ``dims`` of them.

    `make_metric` makes one from a caller's arguments. Indexes share it, so it never changes.
    """

    n_features: int
    dims: int
    name: str
    p: float
    weights: Vector | None = None  # A factor on each axis's difference.
    periods: Vector | None = None  # The sides of a periodic box, inf where an axis does not wrap.
    whitening: Vector | None = None  # Mahalanobis compares (x - centre) @ whitening.
    centre: Vector | None = None
    gives_sums: bool = False  # Whether distances are sums, before the root.
    weights_depend_on_p: bool = False
    feature_names: Names | None = None  # The columns' labels, if the points came as a frame.
    omits_missing: bool = False  # Whether rows with missing values are left out, not refused.
    rescales: bool = False  # Whether it is the slow twin that serves sums out of range.
    compiled: CompiledMetric = field(init=False, repr=False)

    def __post_init__(self) -> None:
        for array in self.weights, self.periods, self.whitening, self.centre:
            if array is not None:
                array.flags.writeable = False
        weights, periods = (v if v is None else padded(v) for v in (self.weights, self.periods))
        if self.p == 0 and weights is not None:
            weights = np.sign(weights)  # A tiny weight could round a difference to 0.
        prices = np.array(costs.prices(self.dims))
        compiled = CompiledMetric(self.dims, self.p, weights, periods, self.root, prices)
        if self.rescales:
            compiled = compiled.rescaled()
        kernels.specialise(compiled)
        object.__setattr__(self, "compiled", compiled)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "compiled"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({key: state[key] for key in state.keys() & self.__dataclass_fields__})
        self.__post_init__()

    @property
    def family(self) -> Family:
        return FAMILIES[self.name]

    @property
    def root(self) -> str:
        return "sum" if self.gives_sums and self.family.has_boxes else self.family.root

    @property
    def is_signed(self) -> bool:
        """Whether distances, and so radii, can be negative."""
        return self.family.root == "product"

    @property
    def word(self) -> np.dtype[Any] | None:
        """The type of a column of packed bits. Its bytes are the stored coordinates."""
        is_packed = self.family.root == "bits"
        return np.dtype(f"u{self.dims // self.n_features}") if is_packed else None

    @property
    def changes_space(self) -> bool:
        """Whether the stored coordinates mean something other than the caller's."""
        return self.family.transform is not None

    @property
    def transforms(self) -> bool:
        """Whether `transform` does more than check that the values are finite."""
        return self.changes_space or self.compiled.largest_coordinate < sys.float_info.max

    def require_own_coordinates(self, purpose: str) -> None:
        if self.changes_space or not self.family.has_boxes:
            raise ValueError(
                f"{purpose} needs a metric on the points' own coordinates, such as Minkowski's; "
                f"got {self.name!r}"
            )

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    def centred_near(self, points: Floats) -> Self:
        """Give Mahalanobis its centre, if it lacks one.

        The centre is rounded to about a thousand standard deviations: near enough to keep the
        digits of data far from the origin, and the same for nearly any subset of that data.
        """
        if self.whitening is None or self.centre is not None or not len(points):
            return self
        check_range(as_floats(points, "X"), "X")
        # A singular VI can ignore a feature, whose centre then does not matter.
        lengths = np.linalg.norm(self.whitening, axis=1)
        fractions, exponents = np.frexp(1024 / np.where(lengths > 0, lengths, 1))
        unit = np.ldexp(1.0, exponents - (fractions == 0.5))
        middle = np.median(centre_sample(points).astype(np.float64), axis=0)
        return self.replace(centre=np.round(middle / unit) * unit + 0.0)

    def check(self, points: Floats, name: str) -> None:
        """Refuse values that are not finite, or that could make a sum NaN."""
        check_range(points, name)
        largest = self.compiled.largest_coordinate
        if largest == sys.float_info.max or points.dtype != np.float64 or not points.size:
            return
        if max(points.max(), -points.min()) > largest:
            raise ValueError(
                f"{name} has a value{first_place(np.abs(points) > largest)} beyond the range "
                f"±{largest:.1e} that this metric needs; scale the data down"
            )

    def transform(
        self, points: Floats, name: str, workers: int | None = 1, out: Floats | None = None
    ) -> Floats:
        """Check the values of C-contiguous rows, and return the coordinates that are compared.

        A metric that changes the space writes them to ``out``, if that is given.
        """
        self.check(points, name)
        if self.periods is not None:
            return transforms.wrap(points, self.periods)
        transform = self.family.transform
        if transform is None:
            return points
        result = np.empty((len(points), self.dims)) if out is None else out
        if self.whitening is None:
            transform(points, result, name, workers)
        else:
            centre = np.zeros(self.dims) if self.centre is None else self.centre
            transform(points, result, name, workers, centre, self.whitening)
        return result

    def distances(self, sums: ArrayLike) -> Vector:
        """The distance that each sum stands for."""
        values = np.array(sums, dtype=np.float64, order="C")
        self.compiled.sums_to_distances(values)
        return values

    def limits(self, radii: ArrayLike) -> Vector:
        """The largest sum within each radius."""
        values = np.array(radii, dtype=np.float64, order="C")
        self.compiled.radii_to_limits(values)
        return values

    @property
    def can_leave_range(self) -> bool:
        """Whether a sum can overflow or underflow though float64 holds its distance."""
        return 1 < self.p < math.inf and self.root in ("usual", "arc") and not self.rescales

    def shrinkage(self, eps: float) -> float:
        """The factor on a sum that divides its distance by at most 1 + eps."""
        exponent = self.p if self.root == "usual" and 0 < self.p < math.inf else 1
        # Near the antipode an arc grows far faster than its chord, so it stays exact.
        return 1.0 if self.root == "arc" or self.rescales else (1 + eps) ** -exponent


def make_metric(
    n_features: int,
    name: str = "minkowski",
    p: float = 2,
    params: Mapping[str, Any] | None = None,
    feature_weights: ArrayLike | None = None,
    boxsize: ArrayLike | None = None,
    names: Names | None = None,
    word_bytes: int = 1,
) -> Metric:
    """Check the arguments of `Index`. Those that have labels are put in the order of ``names``."""
    if not isinstance(name, str) or name not in FAMILIES:
        raise ValueError(f"metric must be one of {', '.join(sorted(FAMILIES))}; got {name!r}")
    family, p = FAMILIES[name], check_p(p)
    if family.p is not None:
        p = family.p
    if (family.transform or not family.has_boxes) and not (
        feature_weights is None and boxsize is None
    ):
        raise ValueError(f"metric {name!r} takes neither feature_weights nor boxsize")
    if family.columns and n_features != len(family.columns):
        columns = f"{len(family.columns)} columns, {' and '.join(family.columns)}"
        raise ValueError(f"metric {name!r} takes {columns}; got {n_features}")

    fields: dict[str, Any] = {} if names is None else {"feature_names": names}
    if feature_weights is not None:
        fields["weights"] = _as_feature_weights(
            feature_weights, "feature_weights", n_features, names
        )
    if boxsize is not None:
        fields["periods"] = _as_periods(in_column_order(boxsize, names, "boxsize"), n_features)
    params = {} if params is None else _checked_params(params, name)
    if "p" in params:
        p = check_p(params["p"])
    if params.get("w") is not None:
        if p == 0:
            raise ValueError("metric_params['w'] needs p of at least 1; got p=0")
        w = _as_feature_weights(params["w"], "metric_params['w']", n_features, names)
        fields["weights"] = fields.get("weights", 1) * factors_of(w, p)
        fields["weights_depend_on_p"] = True
    if "V" in family.params:
        fields["whitening"] = whitening_from(params, n_features, names)
    if params.get("centre") is not None:
        label = "metric_params['centre']"
        centre = np.ravel(in_column_order(params["centre"], names, label))
        fields["centre"] = as_weights(centre, label, (n_features,)).copy()
    make: Callable[..., Metric] = Metric if fields else _plain_metric
    return make(n_features, n_features * word_bytes + family.extra_dims, name, p, **fields)


# Compiling a metric takes as long as a tiny build, so plain ones are shared.
_plain_metric = functools.lru_cache(maxsize=64)(Metric)


def _checked_params(params: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    if not isinstance(params, Mapping):
        raise TypeError(f"metric_params must be a dict; got {params!r}")
    for key in params:
        if key not in FAMILIES[name].params:
            raise ValueError(f"metric_params has {key!r}, which {name!r} does not take")
    return params


def _as_feature_weights(values: Any, name: str, n_features: int, names: Names | None) -> Vector:
    return as_weights(as_sizes(in_column_order(values, names, name), name), name, (n_features,))


def _as_periods(boxsize: ArrayLike, n_features: int) -> Vector:
    """As in SciPy, a side of 0 does not wrap; nor does one of inf."""
    sides = as_sizes(boxsize, "boxsize")
    if sides.shape not in ((), (1,), (n_features,)):
        raise ValueError(f"boxsize must be one number or {n_features}; got shape {sides.shape}")
    return np.where(sides == 0, np.inf, sides) * np.ones(n_features)
