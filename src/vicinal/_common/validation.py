"""Turning arguments into clean values, or into errors that name the argument and the cause."""

import math
import operator
import sys
from collections.abc import Set
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vicinal._core.base import gathering

Floats = NDArray[np.floating[Any]]

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
EXACT_INTEGERS = 2**53  # float64 holds every integer up to here
_KINDS = {"c": "complex numbers", "S": "text", "U": "text", "T": "text", "M": "dates", "m": "times"}


def _place(index: tuple[int, ...]) -> str:
    """Where in an array a fault lies, as the end of a sentence."""
    if len(index) < 2:
        return f" at position {index[0]}" if index else ""
    row = index[0] if len(index) == 2 else index[:-1]
    return f" in row {row}, column {index[-1]}"


def first_place(faults: NDArray[np.bool_]) -> str:
    return _place(tuple(map(int, np.unravel_index(faults.argmax(), faults.shape))))


def _holds_masked(values: Any) -> bool:
    if isinstance(values, list | tuple):
        nested = (list, tuple, np.ndarray)
        return any(issubclass(kind, nested) for kind in set(map(type, values))) and any(
            map(_holds_masked, values)
        )
    return isinstance(values, np.ma.MaskedArray) and bool(np.ma.is_masked(values))


def refuse_masked(values: Any, name: str) -> None:
    """Refuse masked values, which conversion to a plain array would read as numbers."""
    # Nothing can be masked before numpy.ma is imported.
    if type(values) is np.ndarray or "numpy.ma" not in sys.modules or not _holds_masked(values):
        return
    place = first_place(np.ma.getmaskarray(np.ma.asanyarray(values)))
    raise ValueError(f"{name} has a masked (missing) value{place}; drop or fill it first")


def as_array(values: Any, name: str) -> NDArray[Any]:
    if type(values) is np.ndarray:
        return values
    if hasattr(values, "toarray"):
        raise TypeError(f"{name} is sparse, and an index takes dense data; pass {name}.toarray()")
    refuse_masked(values, name)
    try:
        array = np.asanyarray(values)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from None
    refuse_masked(array, name)
    # pandas turns a missing category into the lowest integer, where elsewhere it gives NaN.
    if array.dtype.kind in "iub" and hasattr(values, "isna"):
        missing = np.asarray(values.isna())
        if missing.any():
            raise ValueError(f"{name} has a missing value{first_place(missing)}; drop or fill it")
    return np.asarray(array)


def _refuse_rounded(name: str, place: str) -> None:
    raise ValueError(
        f"{name} has an integer{place} that float64 would round; subtract an offset first"
    )


def _from_objects(array: NDArray[Any], name: str) -> Floats:
    plain = set(map(type, array.flat)) <= {float, bool}
    for index, value in () if plain else np.ndenumerate(array):
        if isinstance(value, np.timedelta64) or not isinstance(value, Real | Decimal | np.bool_):
            raise TypeError(f"{name} has {value!r}{_place(index)}, which is not a real number")
        if isinstance(value, Integral):
            whole = int(value)
            if whole.bit_length() > 1023 or float(whole) != whole:
                _refuse_rounded(name, _place(index))
    return array.astype(np.float64)


def _is_huge(array: NDArray[Any]) -> bool:
    return array.size > 0 and max(array.max().item(), -array.min().item()) >= EXACT_INTEGERS


def as_floats(values: Any, name: str) -> Floats:
    """A C-contiguous array: float32 for dtypes that float32 holds exactly, otherwise float64."""
    array = as_array(values, name)
    dtype = array.dtype
    if dtype == _FLOAT64 and not isinstance(values, np.ndarray | float) and _is_huge(array):
        # A list or table that mixes integers with floats has just been rounded: look again.
        mixed = values.astype(object) if hasattr(values, "astype") else values
        _from_objects(np.asarray(mixed, dtype=object), name)
    if dtype in (_FLOAT64, _FLOAT32):
        flags = array.flags
        return array if flags.c_contiguous and flags.aligned else array.copy()
    if dtype.kind == "O":
        return np.asarray(_from_objects(array, name), order="C")
    if dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {_KINDS.get(dtype.kind, dtype)}")
    with np.errstate(over="ignore", invalid="ignore"):
        floats: Any = array.astype(
            _FLOAT32 if np.can_cast(dtype, _FLOAT32) else _FLOAT64, order="C"
        )
        if dtype.kind in "iu" and dtype.itemsize == 8 and _is_huge(array):
            rounded = (floats.astype(dtype) != array) | (floats == float(np.iinfo(dtype).max))
            if rounded.any():
                _refuse_rounded(name, first_place(rounded))
    return floats


def check_range(points: Floats, name: str) -> None:
    """Refuse NaN, inf, and values whose differences could overflow, in a 2-D array."""
    if gathering.all_in_range(points):
        return
    faults = ~(np.abs(points) <= np.float64(gathering.LARGEST_COORDINATE))
    value = points.flat[faults.argmax()]
    shown = "NaN" if np.isnan(value) else value
    raise ValueError(
        f"{name} has {shown}{first_place(faults)}; values must be finite, "
        f"in the range ±{gathering.LARGEST_COORDINATE:.1e}"
    )


def as_table(values: ArrayLike, name: str) -> Floats:
    """`as_points`, but for the check of each value."""
    points = as_floats(values, name)
    if points.ndim != 2:
        advice = "; use reshape(1, -1) for one point, or reshape(-1, 1) for one feature"
        advice = advice if points.ndim == 1 else ""
        raise ValueError(f"{name} must be 2-D, of shape (n, d); got shape {points.shape}{advice}")
    if points.shape[1] == 0:
        raise ValueError(f"{name} must have at least one column; got shape {points.shape}")
    return points


def as_points(values: ArrayLike, name: str) -> Floats:
    """A finite, C-contiguous, 2-D array of float32 or float64. It may be the caller's own."""
    points = as_table(values, name)
    check_range(points, name)
    return points


def as_whole(value: Any, name: str) -> int:
    try:
        if not isinstance(value, bool | np.bool_) and not np.ma.is_masked(value):
            return operator.index(value)
    except TypeError:
        pass
    raise TypeError(f"{name} must be an integer; got {value!r}")


def check_k(k: Any) -> int:
    if type(k) is not int:
        k = as_whole(k, "k")
    if k < 1:
        raise ValueError(f"k must be at least 1; got {k}")
    return k


def check_workers(workers: Any) -> int | None:
    if workers is None:
        return None
    if type(workers) is not int:
        workers = as_whole(workers, "workers")
    if workers < 1 and workers != -1:
        raise ValueError(f"workers must be at least 1, or -1 or None for all cores; got {workers}")
    return workers


def as_sizes(values: Any, name: str) -> NDArray[np.float64]:
    """A new array of numbers from 0 to inf."""
    sizes = as_floats(values, name).astype(np.float64)
    faults = ~(sizes >= 0)
    if faults.any():
        value = sizes.flat[faults.argmax()]
        shown = "NaN" if math.isnan(value) else value
        raise ValueError(f"{name} must not be negative or NaN; got {shown}{first_place(faults)}")
    return sizes


def as_size(value: Any, name: str) -> float:
    """One number from 0 to inf."""
    if type(value) is float and value >= 0:
        return value
    size = as_sizes(value, name)
    if size.ndim:
        raise TypeError(f"{name} must be one number; got shape {size.shape}")
    return float(size)


def as_edges(values: ArrayLike) -> NDArray[np.float64]:
    edges = as_sizes(values, "edges")
    if edges.ndim != 1:
        raise ValueError(f"edges must be 1-D; got shape {edges.shape}")
    falls = edges[1:] < edges[:-1]
    if falls.any():
        raise ValueError(f"edges must ascend; they fall after position {falls.argmax()}")
    return edges


def as_weights(values: ArrayLike, name: str, shape: tuple[int, ...]) -> NDArray[np.float64]:
    weights = as_floats(values, name).astype(np.float64, copy=False)
    if weights.shape != shape:
        raise ValueError(f"{name} must have shape {shape}; got {weights.shape}")
    faults = ~np.isfinite(weights)
    if faults.any():
        raise ValueError(f"{name} must be finite; got {weights[faults][0]}{first_place(faults)}")
    return weights


def as_mask(mask: ArrayLike | None, id_count: int) -> NDArray[np.bool_] | None:
    if mask is None:
        return None
    array = as_array(mask, "mask")
    kinds = set(map(type, array.flat)) if array.dtype == object else {array.dtype.type}
    if array.size and not kinds <= {bool, np.bool_}:
        raise TypeError(f"mask must hold booleans, none missing; got dtype {array.dtype}")
    if array.shape != (id_count,):
        raise ValueError(f"mask must have one value per id, shape ({id_count},); got {array.shape}")
    return np.ascontiguousarray(array, dtype=np.bool_)


def as_ids(ids: ArrayLike) -> NDArray[np.integer[Any]]:
    array = as_array(list(ids) if isinstance(ids, Set) else ids, "ids").ravel()
    if not array.size:
        return array.astype(np.int64)
    if array.dtype.kind not in "iu":
        advice = "; np.flatnonzero turns a mask into ids" if array.dtype == np.bool_ else ""
        raise TypeError(f"ids must be integers; got dtype {array.dtype}{advice}")
    return array
