"""Telling class labels from a continuous target, even one that is rounded to whole numbers."""

from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata
from sklearn.feature_selection import f_classif
from sklearn.utils.validation import column_or_1d

from vicinal._common.caller import warn
from vicinal.learn.inputs import check_labels, check_targets
from vicinal.learn.toolkit.centres import class_means, standardize

# Up to this many whole numbers are read as classes. If they are a quantity, that does no harm.
FEW_CLASSES = 20
# With fewer rows per value than this, a quantity that is read as classes gives useless results.
_FEW_ROWS_PER_CLASS = 20
# The chance that classes numbered at random are mistaken for a quantity.
_FALSE_ALARMS = 1e-3
_TREND_BINS = 5
_MOST_BINS = 32


class Target(NamedTuple):
    """Each row's class code. For a continuous target, its quantile bin and also its rank."""

    codes: NDArray
    ranks: NDArray | None = None


def read_target(X: NDArray, y: Any, kind: str) -> Target:
    """Check y, and read it as `kind` says: "classes", "continuous" or "auto"."""
    values = column_or_1d(check_targets(y, len(X)), warn=True)
    numbers = _as_numbers(values)
    if kind == "auto" and numbers is not None and not _is_categorical(y):
        has_fractions = numbers.dtype.kind == "f" and (numbers != np.floor(numbers)).any()
        if has_fractions or _is_quantity(X, np.unique(numbers, return_inverse=True)[1]):
            kind = "continuous"
    if kind != "continuous":
        return Target(check_labels(values, len(X))[1])
    if numbers is None:
        raise ValueError(f"target='continuous' needs numbers in y, got dtype {values.dtype}")
    # Equal values share their mean rank, and so their bin.
    ranks = (rankdata(numbers) - 0.5) / len(X)
    n_bins = np.clip(round(len(X) ** (1 / 3)), 2, _MOST_BINS)
    return Target(np.unique(np.floor(ranks * n_bins), return_inverse=True)[1], ranks)


def read_classes(X: NDArray, y: Any) -> NDArray:
    """Return each row's class code, for tools that have no meaning for a continuous target."""
    classes, codes = check_labels(y, len(X))
    may_be_quantity = _as_numbers(classes) is not None and not _is_categorical(y)
    if may_be_quantity and len(X) < _FEW_ROWS_PER_CLASS * len(classes) and _is_quantity(X, codes):
        warn(
            f"y looks like a regression target, but each of its {len(classes)} values is taken as "
            "a class. Bin it first or, if these are classes, pass them as text or categories"
        )
    return codes


def _as_numbers(values: NDArray) -> NDArray | None:
    if values.dtype.kind == "O" and all(isinstance(value, Real | Decimal) for value in values):
        return values.astype(np.float64)
    if values.dtype.kind in "mM":
        return values.astype(np.int64)
    return values if values.dtype.kind in "biuf" else None


def _is_categorical(y: Any) -> bool:
    return str(getattr(y, "dtype", "")) == "category"


def _is_quantity(X: NDArray, codes: NDArray) -> bool:
    """Say whether whole numbers, coded in ascending order, measure something or only name it."""
    n_values = int(codes.max()) + 1
    if n_values <= FEW_CLASSES:
        return False
    if n_values > len(codes) / 2:
        return True
    # Class numbers are arbitrary, whereas rows with close values of a quantity are alike.
    means, _ = standardize(class_means(X, codes))
    if not means.size:
        return False
    with np.errstate(divide="ignore", invalid="ignore"):
        _, p_values = f_classif(means, np.arange(n_values) * _TREND_BINS // n_values)
    return bool((p_values < _FALSE_ALARMS / len(p_values)).any())
