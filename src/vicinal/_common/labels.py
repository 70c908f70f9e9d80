"""The labels of frames and Series, so that columns are matched by name and faults named by it.

Frames of pandas, polars and pyarrow are known by their attributes, so none is imported.
"""

from typing import Any

import numpy as np

Names = tuple[str, ...]


def is_row(value: Any) -> bool:
    """Whether an element of a list or Series is itself a row of numbers."""
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0


def _is_series(values: Any) -> bool:
    return hasattr(values, "iloc") and values.ndim == 1


def _column_labels(values: Any) -> Any:
    if type(values) is np.ndarray:
        return None
    if _is_series(values):
        holds_rows = values.dtype.kind == "O" and len(values) and is_row(values.iloc[0])
        return None if holds_rows else values.index
    if hasattr(values, "column_names"):  # In pyarrow, `columns` holds the values.
        return values.column_names
    return getattr(values, "columns", None)


def column_names(values: Any) -> Names | None:
    """A frame's column labels as text, or None. A Series of numbers counts as one row."""
    labels = _column_labels(values)
    if labels is None:
        return None
    return tuple(map(str, labels.tolist() if hasattr(labels, "tolist") else labels))


def columns_of(values: Any) -> list[Any]:
    """Each column of a frame, still in its own type. Anything else has none."""
    if _is_series(values) or _column_labels(values) is None:
        return []
    if hasattr(values, "iloc"):
        return [column for _, column in values.items()]
    return values.get_columns() if hasattr(values, "get_columns") else values.columns


def in_column_order(values: Any, names: Names | None, name: str) -> Any:
    """Return a frame, a Series or a list of Series with its labels in the order of `names`.

    Values without labels go by position. So do labels that differ from `names` without
    contradicting them, such as ("lat", "lng") for ("lat", "lon"). `name` is the argument's.
    """
    if names is None:
        return values
    if isinstance(values, list | tuple) and values and _is_series(values[0]):
        return [in_column_order(row, names, name) for row in values]
    given = column_names(values)
    if given is None or given == names or len(given) != len(names):
        return values
    positions = {label: position for position, label in enumerate(given)}
    is_permutation = len(positions) == len(given) and positions.keys() == set(names)
    if is_permutation and not _are_default(given):
        if not hasattr(values, "iloc"):
            return values.select(list(names))
        order = [positions[label] for label in names]
        return values.iloc[order] if _is_series(values) else values.iloc[:, order]
    if is_permutation or _contradict(given, names):
        raise ValueError(
            f"{name} has the labels {_listed(given)}, but the points' columns are "
            f"{_listed(names)}; give it the same labels, or pass an array to go by position"
        )
    return values


def matrix_in_column_order(matrix: Any, names: Names | None, name: str) -> Any:
    """`in_column_order` for both axes of a matrix of features by features."""
    columns = column_names(matrix)
    if columns is None or matrix.shape != (len(columns), len(columns)):
        return matrix
    names = names or columns
    ordered = in_column_order(matrix, names, name)
    rows = column_names(matrix.T) if hasattr(matrix, "iloc") else None
    if rows and (set(rows) == set(columns) or not _are_default(rows)):
        return in_column_order(ordered.T, names, name).T
    if column_names(ordered) == columns:
        return ordered
    # Rows without labels are in the order of the columns, and so move with them.
    return np.asarray(ordered)[[columns.index(label) for label in names]]


def _are_default(labels: Names) -> bool:
    """Whether these are the numbers that pandas gives to columns that have no names."""
    return all(label == str(position) for position, label in enumerate(labels))


def _contradict(given: Names, names: Names) -> bool:
    """Whether a column is known under its name, but in another position."""
    if _are_default(given) or _are_default(names):
        return False
    known = {label.casefold() for label in names}
    pairs = zip(map(str.casefold, given), map(str.casefold, names), strict=True)
    return any(label != expected and label in known for label, expected in pairs)


def _listed(labels: Names, most: int = 12) -> str:
    return "[" + ", ".join(map(repr, labels[:most])) + (", ...]" if len(labels) > most else "]")


def place(index: tuple[int, ...], source: Any = None) -> str:
    """Say where a fault lies, as the end of a sentence, with any labels that `source` has."""
    if not index:
        return ""
    label = ""
    if hasattr(source, "iloc"):
        (row_label,) = source.index[index[0] : index[0] + 1].tolist()
        label = "" if repr(row_label) == str(index[0]) else f" (labelled {row_label!r})"
    if len(index) == 1:
        return f" at position {index[0]}{label}"
    labels = _column_labels(source)
    column = index[-1] if labels is None else list(labels)[index[-1]]
    return f" in row {index[0] if len(index) == 2 else index[:-1]}{label}, column {column!r}"
