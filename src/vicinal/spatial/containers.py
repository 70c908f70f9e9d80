"""Flat results poured into the Python containers that SciPy returns.

Making Python objects costs more than the search does, so this is tuned too. An array's
`data`, a memoryview, yields Python numbers with no list in between.
"""

from typing import Any

import numpy as np
from scipy.sparse import coo_array, coo_matrix

from vicinal.index import Hits

MATRIX_TYPES = ("dok_matrix", "coo_matrix", "dok_array", "coo_array", "dict", "ndarray")
ENTRY_DTYPE = np.dtype([("i", np.intp), ("j", np.intp), ("v", np.float64)], align=True)
# Below this length, rows are cut faster from one list than from an array.
SHORT_ROW = 12


def id_lists(hits: Hits, n_points: int) -> list[list[int]]:
    """One list of ids for each row."""
    # Making lists sets off the cycle collector, which has nothing to scan while they are empty.
    rows: list[list[int]] = [[] for _ in range(len(hits))]
    ids, offsets = _python_ints(hits.ids, n_points), hits.offsets.tolist()
    spans = zip(rows, offsets, offsets[1:], strict=False)
    if len(ids) < SHORT_ROW * len(rows):
        flat = ids.tolist()
        for row, start, stop in spans:
            row += flat[start:stop]
    else:
        for row, start, stop in spans:
            row += ids[start:stop].tolist()
    return rows


def pair_set(pairs: np.ndarray) -> set[tuple[int, int]]:
    """The rows of an ``(n_pairs, 2)`` array as a set of tuples."""
    return set(zip(pairs[:, 0].data, pairs[:, 1].data, strict=True))


def distance_matrix(hits: Hits, shape: tuple[int, int], output_type: str) -> Any:
    """Rows in id order, as one of `MATRIX_TYPES`. Distances of zero are kept as entries."""
    rows = np.repeat(np.arange(shape[0]), np.diff(hits.offsets))
    if output_type == "ndarray":
        entries = np.empty(len(rows), ENTRY_DTYPE)
        entries["i"], entries["j"], entries["v"] = rows, hits.ids, hits.distances
        return entries
    if output_type == "dict":
        keys = zip(rows.data, hits.ids.data, strict=True)
        return dict(zip(keys, hits.distances.data, strict=True))
    container = coo_array if output_type.endswith("array") else coo_matrix
    matrix = container((hits.distances, (rows, hits.ids)), shape=shape)
    matrix.has_canonical_format = True  # Spares every conversion a sort.
    return matrix.todok() if output_type.startswith("dok") else matrix


def _python_ints(ids: np.ndarray, n_points: int) -> np.ndarray:
    """An object array. Where ids repeat, one Python int serves for each."""
    if ids.size > 2 * n_points:
        return np.arange(n_points, dtype=object).take(ids)
    return ids.astype(object)
