"""A replacement for ``pykdtree.kdtree.KDTree``."""

from functools import cached_property
from math import inf, nextafter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vicinal._common.drop_in import DropIn
from vicinal._common.validation import as_floats, as_size, as_table, check_width
from vicinal.index import build_index

__all__ = ["KDTree"]


def _as_rows(values: Any, name: str) -> NDArray:
    if np.ma.isMaskedArray(values):
        values = np.where(np.ma.getmaskarray(values), np.nan, values.data)
    rows = as_floats(values, name, rounds=True)
    return as_table(rows[:, None] if rows.ndim == 1 else rows, name)


class KDTree(metaclass=DropIn):
    """Exact Euclidean search with the interface of pykdtree.

    Parameters
    ----------
    data_pts : array_like of shape (n, ndim)
        The points, which are copied. A row with NaN, inf or a masked entry is never found.
    leafsize : int
        Has no effect.

    Attributes
    ----------
    data, data_pts : ndarray of shape (n * ndim,)
        The points, flat and read-only: float32 if they came so, and otherwise float64.
    n, ndim, leafsize : int

    Examples
    --------
    >>> import numpy as np
    >>> from vicinal.pykdtree import KDTree
    >>> KDTree(np.array([[0, 0], [3, 4]])).query(np.array([[3, 3]]))
    (array([1.]), array([1], dtype=uint32))
    """

    def __init__(self, data_pts: ArrayLike, leafsize: int = 16) -> None:
        points = _as_rows(data_pts, "data_pts")
        if not len(points):
            raise ValueError("data_pts must hold at least one point")
        if as_size(leafsize, "leafsize") < 1:
            raise ValueError(f"leafsize must be at least 1; got {leafsize!r}")
        (self.n, self.ndim), self.leafsize = points.shape, leafsize
        # Two underscores keep these names clear of those that subclasses use.
        self.__dtype = "f4" if getattr(data_pts, "dtype", None) == np.float32 else "f8"
        self.__index = build_index(points, nan_policy="omit")

    @cached_property
    def data(self) -> NDArray:
        points = np.full((self.n, self.ndim), np.nan, self.__dtype)
        points[self.__index.ids()] = self.__index.points()
        points.flags.writeable = False
        return points.ravel()

    @property
    def data_pts(self) -> NDArray:
        return self.data

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "data"}

    def query(
        self,
        query_pts: ArrayLike,
        k: int = 1,
        eps: float = 0,
        distance_upper_bound: float | None = None,
        sqr_dists: bool = False,
        mask: ArrayLike | None = None,
    ) -> tuple[NDArray, NDArray]:
        """Find the nearest points to each query, with ties to the lowest id.

        Parameters
        ----------
        query_pts : array_like of shape (n_queries, ndim)
            One with NaN, inf or a masked entry finds nothing.
        k : int
        eps : float
            Above 0, each distance may be up to ``1 + eps`` times the true one.
        distance_upper_bound : float, optional
            Only points strictly nearer than this are returned.
        sqr_dists : bool
            Return the squares of the distances.
        mask : array_like of n booleans, optional
            True leaves a point out.

        Returns
        -------
        distances, ids : ndarray of shape (n_queries, k), or (n_queries,) for ``k=1``
            Of the points' type, and uint32. Under a finite bound, a missing neighbour has distance
            inf and id `n`. Otherwise its squared distance and id are the largest of their types.
        """
        queries = _as_rows(query_pts, "query_pts")
        check_width(queries.shape, self.ndim, "query_pts")
        bound = inf if distance_upper_bound is None else distance_upper_bound
        bound = as_size(bound, "distance_upper_bound")
        index, limit = (
            (self.__index.with_sums(), bound * bound) if sqr_dists else (self.__index, bound)
        )
        distances, ids = index.query(
            queries,
            k,
            max_distance=nextafter(limit, 0) if limit < inf else inf,
            mask=None if mask is None else ~np.asarray(mask, bool).ravel(),
            eps=eps,
        )
        if bound == 0:
            distances[:], ids[:] = inf, self.n
        distances = distances.astype(self.__dtype, copy=False)
        ids = ids.astype(np.uint32 if self.n < 2**32 - 1 else np.uint64)
        if bound == inf and (ids[:, -1] == self.n).any():
            missing, largest = ids == self.n, np.finfo(self.__dtype).max
            distances[missing] = largest if sqr_dists else np.sqrt(largest)
            ids[missing] = np.iinfo(ids.dtype).max
        return (distances[:, 0], ids[:, 0]) if k == 1 else (distances, ids)
