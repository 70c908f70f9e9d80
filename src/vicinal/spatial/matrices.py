"""A flat result as any of the matrices that SciPy's `sparse_distance_matrix` returns."""

from typing import Any

import numpy as np
from scipy.sparse import coo_array, coo_matrix, dok_array, dok_matrix

from vicinal._core.pairs.containers import entry_dict
from vicinal.index import Hits

MATRIX_TYPES = ("dok_matrix", "coo_matrix", "dok_array", "coo_array", "dict", "ndarray")
ENTRY_DTYPE = np.dtype([("i", np.intp), ("j", np.intp), ("v", np.float64)], align=True)


def distance_matrix(hits: Hits, output_type: str) -> Any:
    """Rows in id order, as one of `MATRIX_TYPES`. Distances of zero are kept as entries."""
    shape, is_array = (len(hits), hits.n_ids), output_type.endswith("_array")
    if output_type == "dict":
        # A memoryview yields Python floats, where the array yields NumPy's.
        return entry_dict(hits.offsets, hits.ids, hits.n_ids, hits.distances.data)
    if output_type.startswith("dok"):
        dok = (dok_array if is_array else dok_matrix)(shape)
        # SciPy's own conversion sets this too; every public way checks the entries one by one.
        dok._dict = entry_dict(hits.offsets, hits.ids, hits.n_ids, hits.distances)
        return dok
    rows = np.arange(shape[0]).repeat(hits.offsets[1:] - hits.offsets[:-1])
    if output_type == "ndarray":
        entries = np.empty(len(rows), ENTRY_DTYPE)
        entries["i"], entries["j"], entries["v"] = rows, hits.ids, hits.distances
        return entries
    coo = (coo_array if is_array else coo_matrix)((hits.distances, (rows, hits.ids)), shape)
    coo.has_canonical_format = True  # Spares every conversion a sort.
    return coo
