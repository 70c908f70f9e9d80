"""Turning arguments into clean values, or into errors that name the argument and the cause."""

import math
import operator
import sys
from collections.abc import Iterable, Set
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vicinal._common.labels import Names, column_names, columns_of, in_column_order, is_row, place
from vicinal._core.base import gathering

Floats = NDArray[np.floating[Any]]
Vector = NDArray[np.float64]

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
# Brute force stores rows of these types as they are.
NARROW_TYPES = tuple(map(np.dtype, (np.float16, np.int8, np.uint8)))
EXACT_INTEGERS = 2**53  # float64 holds every integer up to here
_KINDS = {"c": "complex numbers", "S": "text", "U": "text", "T": "text", "M": "dates", "m": "times"}


def first_place(faults: NDArray[np.bool_], source: Any = None) -> str:
    """Say where the first fault lies, by label if `source` is a frame or Series."""
    return place(tuple(map(int, np.unravel_index(faults.argmax(), faults.shape))), source)


def holds_masked(values: Any) -> bool:
    if isinstance(values, list | tuple):
        nested = (list, tuple, np.ndarray)
        return any(issubclass(kind, nested) for kind in set(map(type, values))) and any(
            map(holds_masked, values)
        )
    return isinstance(values, np.ma.MaskedArray) and bool(np.ma.is_masked(values))


def refuse_masked(values: Any, name: str) -> None:
    """Refuse masked values, which conversion to a plain array would read as numbers."""
    # Nothing can be masked before numpy.ma is imported.
    if type(values) is np.ndarray or "numpy.ma" not in sys.modules or not holds_masked(values):
        return
    where = first_place(np.ma.getmaskarray(np.ma.asanyarray(values)))
    raise ValueError(f"{name} has a masked (missing) value{where}; drop or fill it first")


def _odd_row(values: Any) -> str | None:
    """Name the first row of a list whose length differs from the first's."""
    if not isinstance(values, list | tuple):
        return None
    lengths = [f"has length {len(row)}" if is_row(row) else "is one value" for row in values]
    odd = next((row for row, length in enumerate(lengths) if length != lengths[0]), None)
    return None if odd is None else f"row 0 {lengths[0]}, but row {odd} {lengths[odd]}"


def as_array(values: Any, name: str) -> NDArray[Any]:
    """A plain array of any type, in which nothing that was marked as missing reads as a number."""
    if type(values) is np.ndarray and values.dtype.kind != "O":
        return values
    if hasattr(values, "toarray"):
        raise TypeError(f"{name} is sparse, and an index takes dense data; pass {name}.toarray()")
    refuse_masked(values, name)
    try:
        array = np.asanyarray(values)
    except ValueError as error:
        cause = _odd_row(values) or error
        raise ValueError(f"{name} is not a rectangular array: {cause}") from None
    refuse_masked(array, name)
    if array.dtype.kind == "O" and array.ndim == 1 and len(array) and is_row(array[0]):
        # A frame holds embeddings as a column of arrays.
        return as_array(list(array), name)
    # pandas turns a missing category into the lowest integer, where elsewhere it gives NaN.
    if array.dtype.kind in "iub" and hasattr(values, "isna"):
        missing = np.asarray(values.isna())
        if missing.any():
            where = first_place(missing, values)
            raise ValueError(f"{name} has a missing value{where}; drop or fill it")
    return np.asarray(array)


def as_floats(values: Any, name: str, rounds: bool = False) -> Floats:
    """A C-contiguous array: float32 for dtypes that float32 holds exactly, otherwise float64.

    Numbers that float64 would round are refused, since distinct points could become equal.
    Drop-ins pass `rounds`, which converts them, and dates and numerals too, as their peers do.
    """
    array = as_array(values, name)
    if rounds and array.dtype.kind not in "biuf":
        array = _as_peers_convert(array, values)
    floats = _from_reals(array, name, values)
    if not rounds and floats.dtype == _FLOAT64:
        rounded = _rounded(values, array, floats, name)
        if rounded is not None and rounded.any():
            raise ValueError(
                f"{name} has a number{first_place(rounded, values)} that float64 would round; "
                "subtract an offset first, or convert it to float64 to accept that"
            )
    return floats


def _as_peers_convert(array: NDArray[Any], values: Any) -> NDArray[Any]:
    """Convert what NumPy can without losing meaning. The rest is left to be refused."""
    if array.dtype.kind == "c":
        return array if array.imag.any() else array.real
    if array.dtype.kind == "O" and any(map(np.iscomplexobj, _one_of_each_type(array))):
        return array
    try:
        # A frame converts more than its array does, such as dates with a time zone.
        floats = np.array(values if hasattr(values, "iloc") else array, np.float64)
    except TypeError, ValueError, OverflowError:
        return array
    floats[array != array] = np.nan  # NaT would otherwise be the lowest integer.
    return floats


def _one_of_each_type(objects: NDArray[Any]) -> Iterable[Any]:
    return {type(value): value for value in objects.flat}.values()


def _is_real(value: Any) -> bool:
    return isinstance(value, Real | Decimal | np.bool_) and not isinstance(value, np.timedelta64)


def _from_reals(array: NDArray[Any], name: str, source: Any) -> Floats:
    dtype = array.dtype
    # On Windows and Apple's CPUs a long double equals float64, but the core goes by its code.
    if dtype in (_FLOAT64, _FLOAT32) and dtype.char != "g":
        flags = array.flags
        return array if flags.c_contiguous and flags.aligned else array.copy()
    if dtype.kind not in "biufO":
        raise TypeError(f"{name} must hold real numbers, not {_KINDS.get(dtype.kind, dtype)}")
    if dtype.kind == "O" and not all(map(_is_real, _one_of_each_type(array))):
        index, value = next(item for item in np.ndenumerate(array) if not _is_real(item[1]))
        if is_row(value):
            raise TypeError(f"{name} has an array{place(index, source)}; pass that column alone")
        raise TypeError(f"{name} has {value!r}{place(index, source)}, which is not a real number")
    try:
        with np.errstate(over="ignore", invalid="ignore"):
            return array.astype(_FLOAT32 if np.can_cast(dtype, _FLOAT32) else _FLOAT64, order="C")
    except OverflowError:
        where = first_place(np.asarray(abs(array) > sys.float_info.max), source)
        raise ValueError(
            f"{name} has a number{where} beyond the range of float64, which ends at 1.8e308"
        ) from None


def _is_huge(floats: Floats) -> bool:
    return floats.size > 0 and bool(max(floats.max(), -floats.min()) >= EXACT_INTEGERS)


def _rounded(values: Any, array: NDArray[Any], floats: Floats, name: str) -> Any:
    """Mark the values that changed on their way to `floats`, or return None if none can have."""
    dtype = array.dtype
    if dtype.kind == "f" and dtype.itemsize > 8:
        return (floats != array) & np.isfinite(array)
    if (dtype == _FLOAT64 and isinstance(values, np.ndarray | float)) or not _is_huge(floats):
        return None
    if dtype.kind in "iu":
        with np.errstate(invalid="ignore"):
            return (floats.astype(dtype) != array) | (floats == float(np.iinfo(dtype).max))
    # A frame or list that mixes integers with floats was rounded before it became `array`.
    if columns := columns_of(values):
        rounded = np.zeros(floats.shape, bool)
        for position, column in enumerate(columns):
            own = as_array(column, name)
            changed = _rounded(own, own, _from_reals(own, name, None), name)
            rounded[:, position] = changed is not None and changed
        return rounded
    objects = array if dtype.kind == "O" else np.asarray(values, dtype=object)
    if objects.shape != floats.shape:
        objects = np.array([np.asarray(row, dtype=object) for row in objects])
    huge = np.isfinite(floats) & (abs(floats) >= EXACT_INTEGERS)
    rounded = np.zeros(floats.shape, bool)
    # NumPy's integers would be compared as floats; Python's are compared exactly.
    exact = (int(value) if isinstance(value, Integral) else value for value in objects[huge])
    rounded[huge] = [float(value) != value for value in exact]
    return rounded


def _as_parameters(values: Any, name: str) -> Vector:
    """Radii, weights and the like. Unlike coordinates, they lose nothing by being rounded."""
    return _from_reals(as_array(values, name), name, values).astype(np.float64, copy=False)


def check_range(points: Floats, name: str, source: Any = None) -> None:
    """Refuse NaN and inf in a 2-D array.

    `source` is what the caller gave, whose labels the error then uses.
    """
    if gathering.all_finite(points):
        return
    faults = ~np.isfinite(points)
    value = points.flat[faults.argmax()]
    shown = "NaN" if np.isnan(value) else value
    if getattr(source, "shape", None) == points.shape[1:] and len(points) == 1:
        faults = faults[0]
    raise ValueError(f"{name} has {shown}{first_place(faults, source)}; values must be finite")


def check_table(shape: tuple[int, ...], name: str) -> None:
    if len(shape) != 2:
        advice = "; use reshape(1, -1) for one point, or reshape(-1, 1) for one feature"
        advice = advice if len(shape) == 1 else ""
        raise ValueError(f"{name} must be 2-D, of shape (n, d); got shape {shape}{advice}")
    if shape[1] == 0:
        raise ValueError(f"{name} must have at least one column; got shape {shape}")


def as_table(values: ArrayLike, name: str, rounds: bool = False) -> Floats:
    """Like `as_points`, but the values are not checked."""
    points = as_floats(values, name, rounds)
    check_table(points.shape, name)
    return points


def as_narrow_table(values: Any) -> NDArray[Any] | None:
    """A 2-D array of booleans or of a narrow type, in C order; None for anything else."""
    if type(values) not in (np.ndarray, np.memmap) or values.ndim != 2 or not values.shape[1]:
        return None
    if values.dtype == np.bool_:
        return np.ascontiguousarray(values, np.uint8)
    is_narrow = values.dtype in NARROW_TYPES
    return np.require(np.asarray(values), requirements=["C", "A"]) if is_narrow else None


def as_bytes(values: Any, name: str, word_bytes: int | None = None) -> NDArray[np.uint8]:
    """The bytes of integers that hold packed bits, once they are `word_bytes` wide."""
    words = as_array(values, name)
    if words.dtype.kind in "fO" and isinstance(values, list | tuple):
        # NumPy makes floats of a list that mixes small integers with ones from 2**63 on.
        objects = np.array(values, object)
        if all(isinstance(value, Integral) and 0 <= int(value) < 2**64 for value in objects.flat):
            words = objects.astype(np.uint64)
    if words.dtype.kind not in "iu" or not words.ndim:
        raise TypeError(
            f"{name} must be an array of integers that hold packed bits; got dtype {words.dtype}. "
            "Use np.packbits(bits, axis=1), or metric='hamming' for one value a column"
        )
    if word_bytes not in (None, words.itemsize):
        faults = (words < 0) | (words > 256**word_bytes - 1)
        if faults.any():
            raise ValueError(
                f"{name} has a value{first_place(faults, values)} that does not fit the stored "
                f"codes' unsigned words of {word_bytes} bytes; give {name} the dtype that X had"
            )
    unsigned = np.dtype(f"<u{word_bytes or words.itemsize}")
    return np.ascontiguousarray(words, unsigned).view(np.uint8)


def as_points(values: ArrayLike, name: str, rounds: bool = False) -> Floats:
    """A finite, C-contiguous, 2-D array of float32 or float64. It may be the caller's own."""
    points = as_table(values, name, rounds)
    check_range(points, name, values)
    return points


def as_labelled_table(
    values: ArrayLike, name: str, allows_nan: bool = False
) -> tuple[Floats, Names | None]:
    """`as_table`, and the names of any columns.

    A build checks values as it copies them. Those of a frame are checked here, to name them.
    """
    points, names = as_table(values, name), column_names(values)
    if (names or hasattr(values, "iloc")) and not allows_nan:
        check_range(points, name, values)
    if isinstance(values, list | tuple) and (names := column_names(values[0])):
        points = as_table(in_column_order(values, names, name), name)
    return points, names


def check_width(shape: tuple[int, ...], n_features: int, name: str) -> None:
    if shape[-1:] != (n_features,):
        raise ValueError(
            f"{name} must have {n_features} columns (features) like the stored points; "
            f"got shape {shape}"
        )


def as_features(
    values: Any,
    name: str,
    n_features: int,
    names: Names | None,
    rounds: bool = False,
    allows_nan: bool = False,
) -> Floats:
    """An array of shape (..., n_features) whose columns are those that `names` lists.

    As in `as_labelled_table`, only the values of a frame or Series are checked.
    """
    values = in_column_order(values, names, name)
    points = as_floats(values, name, rounds)
    check_width(points.shape, n_features, name)
    if (
        points is not values
        and not allows_nan
        and (hasattr(values, "iloc") or column_names(values))
    ):
        check_range(points.reshape(-1, n_features), name, values)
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


def as_sizes(values: Any, name: str, signed: bool = False) -> Vector:
    """A new array of numbers from 0, or if `signed` from -inf, to inf."""
    sizes = _as_parameters(values, name).copy()
    faults = np.isnan(sizes) if signed else ~(sizes >= 0)
    if faults.any():
        value = sizes.flat[faults.argmax()]
        shown = "NaN" if math.isnan(value) else value
        where = first_place(faults, values)
        raise ValueError(f"{name} must not be negative or NaN; got {shown}{where}")
    return sizes


def as_size(value: Any, name: str, signed: bool = False) -> float:
    """One number from 0 to inf."""
    if (type(value) is float and value >= 0) or (type(value) is int and 0 <= value < 2**63):
        return float(value)
    size = as_sizes(value, name, signed)
    if size.ndim:
        raise TypeError(f"{name} must be one number; got shape {size.shape}")
    return float(size)


def as_edges(values: ArrayLike, signed: bool) -> Vector:
    edges = as_sizes(values, "edges", signed)
    if edges.ndim != 1:
        raise ValueError(f"edges must be 1-D; got shape {edges.shape}")
    falls = edges[1:] < edges[:-1]
    if falls.any():
        raise ValueError(f"edges must ascend; they fall after position {falls.argmax()}")
    return edges


def as_weights(values: ArrayLike, name: str, shape: tuple[int, ...]) -> Vector:
    weights = _as_parameters(values, name)
    if weights.shape != shape:
        raise ValueError(f"{name} must have shape {shape}; got {weights.shape}")
    faults = ~np.isfinite(weights)
    if faults.any():
        where = first_place(faults, values)
        raise ValueError(f"{name} must be finite; got {weights[faults][0]}{where}")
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


def as_selection(values: ArrayLike) -> NDArray[Any]:
    """Booleans, which are a mask, or else ids."""
    array = as_array(list(values) if isinstance(values, Set) else values, "selection")
    if array.dtype == object and set(map(type, array.flat)) <= {bool, np.bool_}:
        return array.astype(bool)
    if array.size and array.dtype.kind not in "biu":
        raise TypeError(f"selection must be booleans or ids, none missing; got dtype {array.dtype}")
    return array
