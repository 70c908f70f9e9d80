"""SciPy's k-d tree interface over an index."""

from functools import cached_property
from math import inf, nextafter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree as SciPyKDTree
from scipy.spatial import cKDTree as SciPycKDTree

from vicinal._common.validation import as_floats, as_points, as_size
from vicinal._core.pairs.containers import id_lists, pair_set
from vicinal.index import Index, build_index
from vicinal.spatial import arguments, matrices


class cKDTree:
    """Exact neighbour search with the interface of ``scipy.spatial.cKDTree``.

    Parameters
    ----------
    data : array_like of shape (n, m)
        The points. They are always copied.
    leafsize, compact_nodes, balanced_tree
        Searches tune themselves; these only shape `tree`, `indices` and `size`.
    copy_data : bool
        Has no effect.
    boxsize : float or array_like of shape (m,), optional
        The period of each axis, or 0 for an axis that has none. Points outside the box wrap.

    Attributes
    ----------
    data : ndarray of shape (n, m)
        The points, as a read-only float64 array.
    n, m : int
        The number of points, and of coordinates.
    mins, maxes : ndarray of shape (m,)
        The corners of the points' bounding box.
    leafsize, boxsize
        As given, with one period for each axis.
    tree, indices, size
        The root node, point order and node count of the tree that SciPy builds from the same
        arguments, for code that walks it. SciPy builds it on first access; no search uses it.

    Examples
    --------
    >>> from vicinal.spatial import cKDTree
    >>> cKDTree([[0, 0], [3, 4], [9, 9]]).query([3, 3])
    (1.0, 1)
    """

    _scipy_class: Any = SciPycKDTree
    _lone_id: Any = int

    def __init__(
        self,
        data: ArrayLike,
        leafsize: int = 16,
        compact_nodes: bool = True,
        copy_data: bool = False,
        balanced_tree: bool = True,
        boxsize: ArrayLike | None = None,
    ) -> None:
        points = as_points(data, "data")
        self.n, self.m = points.shape
        self.leafsize = arguments.leaf_size(leafsize)
        self._node_options = {"compact_nodes": compact_nodes, "balanced_tree": balanced_tree}
        self._index = build_index(points, boxsize=boxsize)
        self._latest_index = self._index  # Under the latest p, for a loop of single queries.
        self.boxsize: Any = None if boxsize is None else np.full(self.m, boxsize, np.float64)

    def __repr__(self) -> str:
        return f"<vicinal.spatial.{type(self).__name__} of {self.n} points in {self.m} dimensions>"

    @cached_property
    def data(self) -> np.ndarray:
        data = np.asarray(self._index.points(), np.float64)
        data.flags.writeable = False
        return data

    @cached_property
    def mins(self) -> np.ndarray:
        return self.data.min(axis=0) if self.n else np.zeros(self.m)

    @cached_property
    def maxes(self) -> np.ndarray:
        return self.data.max(axis=0) if self.n else np.zeros(self.m)

    @property
    def tree(self) -> Any:
        return self._scipy_tree.tree

    @property
    def indices(self) -> np.ndarray:
        return self._scipy_tree.indices

    @property
    def size(self) -> int:
        return self._scipy_tree.size

    @cached_property
    def _scipy_tree(self) -> Any:
        return self._scipy_class(self.data, self.leafsize, **self._node_options)

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k not in ("data", "_scipy_tree")}

    def query(
        self,
        x: Any,
        k: int | ArrayLike = 1,
        eps: float = 0.0,
        p: float = 2.0,
        distance_upper_bound: float = inf,
        workers: int | None = 1,
    ) -> tuple[Any, Any]:
        """Find the nearest points to each query.

        Parameters
        ----------
        x : array_like of shape (..., m)
            The queries.
        k : int or sequence of int
            How many neighbours, or which ones, counted from 1.
        eps : float
            Above 0, each distance may be up to ``1 + eps`` times the true one.
        p : float
            The Minkowski exponent, from 1 to inf.
        distance_upper_bound : float
            Only points strictly nearer than this are returned.
        workers : int
            The number of threads; -1 for every core.

        Returns
        -------
        distances, ids : ndarray of shape (..., k)
            Nearest first, and equally near points by id. For ``k=1`` the last axis is dropped.
            A missing neighbour has distance inf and id `n`.

        Examples
        --------
        >>> from vicinal.spatial import KDTree
        >>> KDTree([[0.0], [1.0], [5.0]]).query([[0.75]], k=3, distance_upper_bound=2)
        (array([[0.25, 0.75,  inf]]), array([[1, 0, 3]]))
        """
        columns = None
        if type(k) is not int:
            k, columns = arguments.neighbor_columns(k)
        bound = distance_upper_bound
        if bound != inf:
            bound = nextafter(as_size(bound, "distance_upper_bound"), 0)

        if self.m == 1 and np.isscalar(x):
            x = [x]
        index = self._index if p == 2 else self._index_for(p)
        try:
            distances, ids = index.query(x, k, max_distance=bound, eps=eps, workers=workers)
        except (TypeError, ValueError):
            arguments.check_queries(x, self.m)
            raise

        if distance_upper_bound == 0:
            distances[...], ids[...] = inf, self.n
        if columns is not None:
            return distances.take(columns, axis=-1), ids.take(columns, axis=-1)
        if k > 1:
            return distances, ids
        if ids.ndim == 1:
            return distances.item(), self._lone_id(ids.item())
        return distances[..., 0], ids[..., 0]

    def query_ball_point(
        self,
        x: Any,
        r: ArrayLike,
        p: float = 2.0,
        eps: float = 0.0,
        workers: int | None = 1,
        return_sorted: bool | None = None,
        return_length: bool = False,
    ) -> Any:
        """Find the points within a distance of each query.

        Parameters
        ----------
        x : array_like of shape (..., m)
            The queries.
        r : float or array_like
            The radius, or radii that broadcast to ``x.shape[:-1]``. The boundary is included.
        p, workers
            As in `query`.
        eps : float
            Has no effect: the answer is exact.
        return_sorted : bool, optional
            Has no effect: ids always ascend.
        return_length : bool
            Count the points instead of listing them.

        Returns
        -------
        list of int, or ndarray of shape ``x.shape[:-1]``
            The ids for a lone query; otherwise an array of such lists, or of counts.

        Examples
        --------
        >>> from vicinal.spatial import KDTree
        >>> KDTree([[0.0], [1.0], [5.0]]).query_ball_point([0.75], r=1)
        [0, 1]
        """
        index = self._index if p == 2 else self._index_for(p)
        if not (x.ndim == 1 if type(x) is np.ndarray else arguments.is_listed_point(x)):
            x = np.atleast_1d(as_floats(x, "x"))
        shape = x.shape[:-1] if type(x) is np.ndarray else ()
        if not isinstance(r, (float, int)):
            r = arguments.radius_per_query(r, shape)
        try:
            if return_length:
                return index.count_radius(x, r, eps=eps, workers=workers)[()]
            hits = index.query_radius(x, r, eps=eps, workers=workers, order="id")
        except (TypeError, ValueError):
            arguments.check_queries(x, self.m)
            raise
        if not shape:
            return hits.ids.tolist()
        lists = id_lists(hits.offsets, hits.ids, hits.n_ids)
        return np.fromiter(lists, object, len(lists)).reshape(shape)

    def query_ball_tree(
        self, other: "cKDTree", r: float, p: float = 2.0, eps: float = 0.0
    ) -> list[list[int]]:
        """For each of this tree's points, find those of another tree within a distance.

        Parameters
        ----------
        other : cKDTree
            The points to search, under this tree's `boxsize`.
        r, p, eps
            As in `query_ball_point`.

        Returns
        -------
        list of list of int
            Item i holds the ascending ids in `other` of the points near ``self.data[i]``.

        Examples
        --------
        >>> from vicinal.spatial import KDTree
        >>> KDTree([[0], [9]]).query_ball_tree(KDTree([[8], [1], [10]]), r=1)
        [[1], [0, 2]]
        """
        hits = self._index_of(other, p).query_radius(self.data, r, eps=eps, order="id")
        return id_lists(hits.offsets, hits.ids, hits.n_ids)

    def query_pairs(
        self, r: float, p: float = 2.0, eps: float = 0.0, output_type: str = "set"
    ) -> Any:
        """Find the pairs of this tree's points that lie within a distance of each other.

        Parameters
        ----------
        r, p
            As in `query_ball_point`.
        eps : float
            Widens the radius to ``r * (1 + eps)``.
        output_type : {"set", "ndarray"}
            The array is several times faster to make.

        Returns
        -------
        set of (i, j), or sorted ndarray of shape (n_pairs, 2)
            Each pair once, with i < j.

        Examples
        --------
        >>> from vicinal.spatial import KDTree
        >>> KDTree([[0], [9], [1]]).query_pairs(r=1)
        {(0, 2)}
        """
        arguments.check_output_type(output_type, ("set", "ndarray"))
        # SciPy's pair search keeps such pairs, and programs use that as a rounding tolerance.
        widened = as_size(r, "r") * (1 + as_size(eps, "eps"))
        pairs = self._index_for(p).query_pairs(widened)
        return pairs if output_type == "ndarray" else pair_set(pairs, self.n)

    def count_neighbors(
        self,
        other: "cKDTree",
        r: ArrayLike,
        p: float = 2.0,
        weights: Any = None,
        cumulative: bool = True,
    ) -> Any:
        """Count the pairs, one point from each tree, that lie within each distance.

        Parameters
        ----------
        other : cKDTree
            May be this tree; each point then pairs with itself too.
        r : float or array_like of shape (n_radii,)
            The radii. The boundary is included.
        p : float
            As in `query`.
        weights : tuple or array_like, optional
            A weight for each point of ``(self, other)``, either of which may be None; or one
            array, if `other` is this tree. A pair counts as the product of its weights.
        cumulative : bool
            If False, `r` must ascend, and each count leaves out the pairs of the radius before.

        Returns
        -------
        scalar or ndarray of shape (n_radii,)
            Integers, or floats where there are weights.

        Examples
        --------
        >>> from vicinal.spatial import KDTree
        >>> KDTree([[0], [9]]).count_neighbors(KDTree([[1], [7]]), r=[1, 2, 7])
        array([1, 2, 3])
        """
        index = self._index_of(other, p)
        radii = arguments.bin_edges(r, must_ascend=not cumulative)
        own_weights, other_weights = arguments.pair_weights(weights, self, other)
        order = np.argsort(radii, axis=None, kind="stable")
        edges = radii.ravel()[order]
        if other is self and own_weights is other_weights:
            # Each pair counts from both ends, and each point with itself.
            counts = 2 * index.count_pairs(edges, weights=own_weights)
            counts[:1] += self.n if own_weights is None else own_weights @ own_weights
        else:
            counts = index.count_pairs(
                edges, self.data, weights=other_weights, query_weights=own_weights
            )
        if cumulative:
            counts[order] = np.cumsum(counts)
        if radii.ndim:
            return counts
        return counts[0] if counts.dtype == np.float64 else int(counts[0])

    def sparse_distance_matrix(
        self, other: "cKDTree", max_distance: float, p: float = 2.0, output_type: str = "dok_matrix"
    ) -> Any:
        """Find the distances, up to a limit, from this tree's points to another's.

        Parameters
        ----------
        other : cKDTree
            The points of the columns.
        max_distance : float
            The largest distance to keep.
        p : float
            As in `query`.
        output_type : {"dok_matrix", "coo_matrix", "dok_array", "coo_array", "dict", "ndarray"}
            The "coo" types and "ndarray" (fields i, j and v) are many times faster to make.

        Returns
        -------
        sparse matrix, sparse array, dict or ndarray
            Entries in order of (i, j). A distance of zero is a stored entry.

        Examples
        --------
        >>> from vicinal.spatial import KDTree
        >>> KDTree([[0], [9]]).sparse_distance_matrix(KDTree([[0], [7]]), 2, output_type="dict")
        {(0, 0): 0.0, (1, 1): 2.0}
        """
        arguments.check_output_type(output_type, matrices.MATRIX_TYPES)
        r = as_size(max_distance, "max_distance")
        hits = self._index_of(other, p).query_radius(self.data, r, order="id")
        return matrices.distance_matrix(hits, output_type)

    def _index_for(self, p: float) -> Index:
        p = arguments.exponent(p)
        index = self._index if p == 2 else self._latest_index
        if index.metric.p != p:
            index = self._latest_index = self._index.with_p(p)
        return index

    def _index_of(self, other: "cKDTree", p: float) -> Index:
        """The index of another tree's points, in this tree's box."""
        if not isinstance(other, cKDTree | SciPycKDTree):
            raise TypeError(f"other must be a KDTree or cKDTree, not {type(other).__name__}")
        if other.m != self.m:
            raise ValueError(f"other has {other.m} dimensions, but this tree has {self.m}")
        shares_box = other.boxsize is self.boxsize or np.array_equal(other.boxsize, self.boxsize)
        if not (isinstance(other, cKDTree) and shares_box):
            other = cKDTree(other.data, boxsize=self.boxsize)
        return other._index_for(p)


class KDTree(cKDTree):
    """Exact neighbour search with the interface of ``scipy.spatial.KDTree``.

    The same as `cKDTree`, but for the default `leafsize`, the classes of the nodes under `tree`,
    and a lone query's id, which is a NumPy integer.

    Examples
    --------
    >>> from vicinal.spatial import KDTree
    >>> KDTree([[0, 0], [3, 4], [9, 9]]).query([[3, 3], [9, 7]])
    (array([1., 2.]), array([1, 2]))
    """

    node, leafnode, innernode = SciPyKDTree.node, SciPyKDTree.leafnode, SciPyKDTree.innernode
    _scipy_class = SciPyKDTree
    _lone_id = np.intp

    def __init__(
        self,
        data: ArrayLike,
        leafsize: int = 10,
        compact_nodes: bool = True,
        copy_data: bool = False,
        balanced_tree: bool = True,
        boxsize: ArrayLike | None = None,
    ) -> None:
        super().__init__(data, leafsize, compact_nodes, copy_data, balanced_tree, boxsize)
