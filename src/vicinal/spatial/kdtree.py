"""SciPy's k-d tree interface over an index."""

from dataclasses import replace
from functools import cached_property
from math import inf, nextafter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree as SciPyKDTree
from scipy.spatial import cKDTree as SciPycKDTree

from vicinal._common.blocks import row_slices
from vicinal._common.drop_in import DropIn
from vicinal._common.memory import allocate, offsets_of
from vicinal._common.validation import as_points
from vicinal._core.pairs.containers import id_lists, pair_set
from vicinal.index import Hits, Index, build_index
from vicinal.spatial import arguments, matrices

# A query for chosen ranks finds about this many neighbours at a time, and drops the others.
NEIGHBOURS_PER_BLOCK = 1 << 20


class cKDTree(metaclass=DropIn):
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
        arguments, for code that walks it. SciPy builds it on first access.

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
        points = as_points(data, "data", rounds=True)
        self.n, self.m = points.shape
        self.leafsize = arguments.leaf_size(leafsize)
        # Two underscores keep these names clear of those that subclasses of SciPy's trees use.
        self.__node_options = {"compact_nodes": compact_nodes, "balanced_tree": balanced_tree}
        self.__index = build_index(points, boxsize=boxsize)
        self.__latest_index = self.__index  # A loop of single queries reuses the index for its p.
        self.boxsize: Any = None if boxsize is None else np.full(self.m, boxsize, np.float64)

    def __repr__(self) -> str:
        return f"<vicinal.spatial.{type(self).__name__} of {self.n} points in {self.m} dimensions>"

    @cached_property
    def data(self) -> np.ndarray:
        data = np.asarray(self.__index.points(), np.float64)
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
        return self.__scipy_tree.tree

    @property
    def indices(self) -> np.ndarray:
        return self.__scipy_tree.indices

    @property
    def size(self) -> int:
        return self.__scipy_tree.size

    @cached_property
    def __scipy_tree(self) -> Any:
        """SciPy's own tree, for its nodes and for powers below 1, which an index does not take."""
        sides = None if self.boxsize is None else np.where(self.boxsize < inf, self.boxsize, 0)
        return self._scipy_class(self.data, self.leafsize, boxsize=sides, **self.__node_options)

    def __getstate__(self) -> dict[str, Any]:
        """The index, the options of the nodes, and all other attributes but the caches."""
        attributes = {
            key: value
            for key, value in vars(self).items()
            if key != "data" and not key.startswith("_cKDTree__")
        }
        return {"index": self.__index, "nodes": self.__node_options, "attributes": attributes}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_latest_index" in state:  # Version 0.1.0 stored its attributes as they were.
            attributes = dict(state)
            del attributes["_latest_index"]
            index, nodes = attributes.pop("_index"), attributes.pop("_node_options")
        else:
            index, nodes, attributes = state["index"], state["nodes"], state["attributes"]
        vars(self).update(attributes)
        self.__index = self.__latest_index = index
        self.__node_options = nodes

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
        bound, finds_nothing = inf, False
        if distance_upper_bound is not inf:
            bound = arguments.number(distance_upper_bound, "distance_upper_bound")
            finds_nothing = not bound > 0
            # An index includes its boundary, and SciPy does not.
            bound = 0.0 if finds_nothing else nextafter(bound, 0) if bound < inf else inf

        index = self.__index if p == 2 else self.__index_for(p)
        found = None
        if columns is None:
            # Most arguments suit the index as they are, and converting takes longer than a search.
            try:  # noqa: SIM105
                found = index.query(x, k, max_distance=bound, eps=eps, workers=workers)
            except TypeError, ValueError:
                pass
        if found is None:
            x, options = arguments.queries(x, self.m), arguments.search_options(eps, workers)
            found = _query_ranks(index, x, k, columns, max_distance=bound, **options)

        distances, ids = found
        if finds_nothing:
            distances[...], ids[...] = inf, self.n
        if k > 1 or columns is not None:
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
            The radius, or radii that broadcast to ``x.shape[:-1]``. The boundary is included,
            and a radius that is negative or NaN finds nothing.
        p : float
            The Minkowski exponent. Below 1, SciPy does the search.
        workers : int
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
        if p != 2 and arguments.is_fractional(p):
            x = arguments.queries(x, self.m)
            return self.__scipy_tree.query_ball_point(x, r, p, 0, workers, True, return_length)
        index = self.__index if p == 2 else self.__index_for(p)
        if isinstance(r, (float, int)) and (shape := arguments.plain_shape(x)) is not None:
            # As in `query`, plain arguments are first tried as they are.
            try:
                if return_length:
                    return index.count_radius(x, r, eps=eps, workers=workers)[()]
                hits = index.query_radius(x, r, eps=eps, workers=workers, order="id")
                return _as_lists(hits, shape)
            except TypeError, ValueError:
                pass

        x, options = arguments.queries(x, self.m), arguments.search_options(eps, workers)
        radii = arguments.radius_per_query(r, x.shape[:-1])
        if return_length:
            counts = index.count_radius(x, np.fmax(radii, 0)[()], **options)
            counts *= radii >= 0
            return counts[()]
        return _as_lists(_within(index, x, radii, **options), x.shape[:-1])

    def query_ball_tree(
        self, other: cKDTree, r: float, p: float = 2.0, eps: float = 0.0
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
        other, r = self.__in_own_box(other), arguments.number(r, "r")
        if arguments.is_fractional(p):
            return other.query_ball_point(self.data, r, p, workers=-1).tolist()
        hits = _within(other.__index_for(p), self.data, np.array(r))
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
        r = arguments.number(r, "r") * (1 + arguments.tolerance(eps))
        if arguments.is_fractional(p):
            return self.__scipy_tree.query_pairs(r, p, 0, output_type)
        index = self.__index_for(p)
        pairs = index.query_pairs(r) if r >= 0 else np.empty((0, 2), np.int64)
        return pairs if output_type == "ndarray" else pair_set(pairs, self.n)

    def count_neighbors(
        self,
        other: cKDTree,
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
        radii = arguments.bin_edges(r, must_ascend=not cumulative)
        other = self.__in_own_box(other)
        own_weights, other_weights = arguments.pair_weights(weights, self, other)
        if arguments.is_fractional(p):
            return self.__scipy_tree.count_neighbors(other.__scipy_tree, r, p, weights, cumulative)
        index = other.__index_for(p)
        order = np.argsort(radii, axis=None, kind="stable")
        edges = radii.ravel()[order]
        edges = edges[edges >= 0]
        counts: np.ndarray
        if other is self and own_weights is other_weights:
            # Each pair counts from both ends, and each point with itself.
            counts = 2 * index.count_pairs(edges, weights=own_weights)
            counts[:1] += self.n if own_weights is None else np.square(own_weights).sum()
        else:
            counts = index.count_pairs(
                edges, self.data, weights=other_weights, query_weights=own_weights
            )
        # No pair lies within a negative radius.
        counts = np.concatenate([np.zeros(radii.size - len(edges), counts.dtype), counts])
        if cumulative:
            counts[order] = np.cumsum(counts)
        if radii.ndim:
            return counts
        return counts[0] if counts.dtype == np.float64 else int(counts[0])

    def sparse_distance_matrix(
        self, other: cKDTree, max_distance: float, p: float = 2.0, output_type: str = "dok_matrix"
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
        other, r = self.__in_own_box(other), arguments.number(max_distance, "max_distance")
        if arguments.is_fractional(p):
            return self.__scipy_tree.sparse_distance_matrix(other.__scipy_tree, r, p, output_type)
        hits = _within(other.__index_for(p), self.data, np.array(r))
        return matrices.distance_matrix(hits, output_type)

    def __index_for(self, p: float) -> Index:
        p = arguments.exponent(p)
        index = self.__index if p == 2 else self.__latest_index
        if index.metric.p != p:
            index = self.__latest_index = self.__index.with_p(p)
        return index

    def __in_own_box(self, other: cKDTree) -> cKDTree:
        """A tree of ours that holds another's points in this tree's box."""
        if not isinstance(other, cKDTree | SciPycKDTree):
            raise TypeError(f"other must be a KDTree or cKDTree, not {type(other).__name__}")
        if other.m != self.m:
            raise ValueError(f"other has {other.m} dimensions, but this tree has {self.m}")
        shares_box = other.boxsize is self.boxsize or np.array_equal(other.boxsize, self.boxsize)
        if shares_box and not isinstance(other, SciPycKDTree):
            return other
        return cKDTree(other.data, boxsize=self.boxsize)


def _query_ranks(
    index: Index, x: np.ndarray, k: int, columns: np.ndarray | None, **options: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Some columns of the k nearest, or with None all, in little more memory than they take."""
    if columns is None:
        return index.query(x, k, **options)
    # Every rank past the number of points is the same missing neighbour.
    k, columns = min(k, len(index) + 1), np.minimum(columns, len(index))
    rows = x.reshape(-1, x.shape[-1])
    distances, ids = allocate((len(rows), len(columns)))
    for block in row_slices(len(rows), NEIGHBOURS_PER_BLOCK // k):
        found = index.query(rows[block], k, **options)
        distances[block], ids[block] = (array.take(columns, axis=1) for array in found)
    shape = (*x.shape[:-1], len(columns))
    return distances.reshape(shape), ids.reshape(shape)


def _as_lists(hits: Hits, shape: tuple[int, ...]) -> Any:
    """A list of ids for a lone query, and otherwise an array of such lists."""
    if not shape:
        return hits.ids.tolist()
    lists = id_lists(hits.offsets, hits.ids, hits.n_ids)
    return np.fromiter(lists, object, len(lists)).reshape(shape)


def _within(index: Index, x: np.ndarray, radii: np.ndarray, **options: Any) -> Hits:
    """Each query's hits in order of id, and none where its radius is negative or NaN."""
    is_valid = radii >= 0
    if is_valid.all():
        return index.query_radius(x, radii if radii.ndim else float(radii), order="id", **options)
    is_valid, radii = (np.broadcast_to(array, x.shape[:-1]) for array in (is_valid, radii))
    hits = index.query_radius(x[is_valid], radii[is_valid], order="id", **options)
    return replace(hits, offsets=hits.offsets[offsets_of(is_valid.ravel().astype(np.int64))])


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
