"""What every index can do, and the checks of its arguments."""

import copy
import math
import os
import threading
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Never, Self

import numpy as np
from numpy.typing import ArrayLike

from vicinal._common.labels import Names, column_names
from vicinal._common.memory import Integers
from vicinal._common.validation import (
    Floats,
    Vector,
    as_edges,
    as_features,
    as_ids,
    as_labelled_table,
    as_mask,
    as_size,
    as_sizes,
    as_table,
    as_weights,
    check_k,
    check_workers,
)
from vicinal._core.search.shortcut import Shortcut
from vicinal.index.hits import Hits
from vicinal.index.metrics import Metric, check_p, make_metric
from vicinal.index.other_libraries import advice_on, refuse_keywords
from vicinal.index.query import queries
from vicinal.index.query.pairs import Pairs
from vicinal.index.query.searching import Limits, Searching
from vicinal.index.segments.segment import Segment
from vicinal.index.segments.snapshot import Snapshot
from vicinal.index.storage import (
    FilePath,
    Record,
    from_record,
    save_snapshot,
    to_record,
)


class Index:
    """An exact nearest-neighbour index. Make one with `build_index`, or name a subclass.

    Neighbours are ordered by distance, then id. Answers are the same, bit for bit, for every
    subclass, worker count, SIMD level and batch size. Any number of threads may share an index.

    Parameters
    ----------
    X : array-like of shape (n, d)
        The points, which are copied. Row ``i`` gets id ``i``. If they are a frame, then frames
        and Series among the other arguments, and in later calls, are matched by column name.
    metric : str
        "minkowski", "euclidean", "manhattan" ("cityblock"), "chebyshev", "hamming", "cosine",
        "mahalanobis" or "haversine" (latitude and longitude in radians).
    p : float
        The Minkowski power: at least 1, or inf, or 0 for the number of coordinates that differ.
    metric_params : dict, optional
        For Mahalanobis, the covariance "V" or its inverse "VI". For Minkowski, scikit-learn's
        "w", which gives the sum ``sum(w * abs(x - y)**p)``.
    feature_weights : array-like of shape (d,), optional
        Factors on the differences, which give the sum ``sum(abs(w * (x - y))**p)``.
    boxsize : float or array-like of shape (d,), optional
        The sides of a periodic box with a corner at the origin. A side of 0 does not wrap.
    workers : int, optional
        Threads for the build, and the default for queries. -1 and None mean all the cores that
        this process may use; None also obeys ``OMP_NUM_THREADS`` and threadpoolctl.

    Examples
    --------
    >>> import vicinal
    >>> index = vicinal.KDTree([[0, 0], [3, 4], [6, 8]])
    >>> index.query([[0, 0]], k=2)
    (array([[0., 5.]]), array([[0, 1]]))
    """

    _kind: ClassVar[type[Segment]]
    _class_of_kind: ClassVar[dict[type[Segment], type["Index"]]] = {}
    # An index's own attributes are all declared here; `_attributes` relies on that.
    _snapshot: Snapshot
    _workers: int | None
    _locks: dict[int, threading.Lock]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "_kind" in vars(cls):
            Index._class_of_kind.setdefault(cls._kind, cls)

    def __init__(
        self,
        X: ArrayLike,
        *,
        metric: str = "minkowski",
        p: float = 2,
        metric_params: Mapping[str, Any] | None = None,
        feature_weights: ArrayLike | None = None,
        boxsize: ArrayLike | None = None,
        workers: int | None = None,
        **unknown: Never,
    ) -> None:
        if unknown:
            refuse_keywords(type(self).__name__, unknown)
        if type(self) is Index:
            raise TypeError(
                "Index is a base class; use build_index, KDTree, EliasGrid or BruteForce"
            )
        points, names = as_labelled_table(X, "X")
        checked = make_metric(
            points.shape[1], metric, p, metric_params, feature_weights, boxsize, names
        )
        self._build(points, checked, check_workers(workers))

    def _build(self, points: Floats, metric: Metric, workers: int | None) -> None:
        self._hold(Snapshot(self._kind, metric).added(points, workers), workers)

    def _hold(self, snapshot: Snapshot, workers: int | None) -> None:
        self._snapshot, self._workers, self._locks = snapshot, workers, {}

    @property
    def _updating(self) -> threading.Lock:
        """A lock for each process, since a fork may come while another thread holds it."""
        return self._locks.setdefault(os.getpid(), threading.Lock())

    @classmethod
    def _holding(cls, snapshot: Snapshot, workers: int | None) -> Self:
        index = cls.__new__(cls)
        index._hold(snapshot, workers)
        return index

    def _attributes(self) -> dict[str, Any]:
        """What a subclass or a caller has set on this object, which copies and pickles keep."""
        state: Any = object.__getstate__(self)
        attributes = state[0] | state[1] if isinstance(state, tuple) else state
        return {key: value for key, value in attributes.items() if key not in Index.__annotations__}

    def _set_attributes(self, attributes: dict[str, Any]) -> None:
        for key, value in attributes.items():
            object.__setattr__(self, key, value)

    def _copy_holding(self, snapshot: Snapshot) -> Self:
        index = self._holding(snapshot, self._workers)
        index._set_attributes(self._attributes())
        return index

    def __copy__(self) -> Self:
        return self._copy_holding(self._snapshot)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        # A snapshot never changes, so even a deep copy may share it.
        memo[id(self)] = index = self._holding(self._snapshot, self._workers)
        index._set_attributes(copy.deepcopy(self._attributes(), memo))
        return index

    def __getstate__(self) -> dict[str, Any]:
        """The record that a file holds, so that pickles too outlast a change of layout."""
        header, arrays = to_record(self._compacted())
        state = {"header": header, "arrays": arrays, "workers": self._workers}
        return state | {"attributes": self._attributes()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        workers = state["workers"]
        self._hold(from_record(Record(state["header"], state["arrays"]), workers), workers)
        self._set_attributes(state.get("attributes", {}))

    if not TYPE_CHECKING:  # A type checker would take this to mean that every name exists.

        def __getattr__(self, name: str) -> Any:
            try:
                return object.__getattribute__(self, name)
            except AttributeError as error:
                error.args = (f"{error}{advice_on(name)}",)
                raise

    def __len__(self) -> int:
        return self._snapshot.count

    def __repr__(self) -> str:
        metric = self.metric
        name = f"p={metric.p:g}" if metric.family.p is None else metric.name
        notes = [name] + ["weighted"] * (metric.weights is not None)
        notes += ["periodic"] * (metric.periods is not None)
        size = f"{len(self):,} points, {self.n_features} features"
        return f"<{type(self).__name__}: {size}, {', '.join(notes)}>"

    @property
    def n_features(self) -> int:
        """The number of columns of the points and queries."""
        return self._snapshot.metric.n_features

    @property
    def feature_names(self) -> Names | None:
        """The labels of the columns as text, if the points came as a frame; otherwise None."""
        return self._snapshot.metric.feature_names

    @property
    def metric(self) -> Metric:
        """The read-only metric, with its ``name``, ``p``, ``weights`` and ``periods``."""
        return self._snapshot.metric

    @property
    def nbytes(self) -> int:
        """The bytes that the points, ids, structure and any screen take."""
        return sum(segment.nbytes for segment in self._snapshot.segments)

    def ids(self) -> Integers:
        """The ids in use, ascending."""
        return self._snapshot.live_ids()

    def points(self) -> Floats:
        """A copy of the stored points, in order of id.

        They are wrapped into a periodic box, and for cosine, Mahalanobis and haversine they are
        the transformed coordinates.
        """
        return self._snapshot.in_id_order()[1]

    def with_p(self, p: float) -> Self:
        """An index of the same points under another Minkowski power, made without copying."""
        if self.metric.family.p is not None:
            raise ValueError(f"with_p needs metric='minkowski'; this is {self.metric.name!r}")
        if self.metric.weights_depend_on_p:
            raise ValueError(
                "with_p cannot keep the meaning of metric_params['w']; use feature_weights"
            )
        return self._with_metric(p=check_p(p))

    def with_sums(self) -> Self:
        """An index of the same points whose distances and radii are sums, before the root.

        For p=2 these are squared distances. Nothing is copied.
        """
        return self._with_metric(gives_sums=True)

    def _with_metric(self, **changes: Any) -> Self:
        snapshot = self._snapshot
        changed = replace(snapshot, metric=snapshot.metric.replace(**changes))
        return self._copy_holding(changed)

    def query(
        self,
        Q: ArrayLike,
        k: int = 1,
        *,
        max_distance: ArrayLike = math.inf,
        mask: ArrayLike | None = None,
        eps: float = 0.0,
        workers: int | None = None,
        progress: bool = False,
        **unknown: Never,
    ) -> tuple[Vector, Integers]:
        """Find the k nearest points to each query.

        Parameters
        ----------
        Q : array-like of shape (..., d)
        k : int
        max_distance : float, or array-like with one value per query
            Points beyond this are not returned; those at it are.
        mask : array-like of bool, optional
            One value per id; True means that the point may be returned.
        eps : float
            Above 0 the search is approximate: each distance is within 1 + eps of the true one.
        workers : int, optional
            By default, those of the index.
        progress : bool
            Show a progress bar, with tqdm.

        Returns
        -------
        distances, ids : ndarrays of float64 and int64, of shape (..., k)
            Nearest first. A missing neighbour has distance inf and an id one past the largest
            ever given.
        """
        if unknown:
            refuse_keywords("query", unknown)
        shortcut = self._shortcut()
        if shortcut and (found := shortcut.query(Q, k, max_distance, mask, eps, workers, progress)):
            return found
        if Q is None:
            raise TypeError("Q must be an array; to query the stored points, use query_self")
        return self._nearest(Q, k, max_distance, mask, eps, workers, progress)

    def query_self(
        self,
        k: int = 1,
        *,
        max_distance: ArrayLike = math.inf,
        mask: ArrayLike | None = None,
        eps: float = 0.0,
        workers: int | None = None,
        progress: bool = False,
    ) -> tuple[Vector, Integers]:
        """`query` for every stored point, in order of id, leaving out the point itself.

        Examples
        --------
        >>> import vicinal
        >>> vicinal.KDTree([[0], [0], [5]]).query_self()[1].ravel()
        array([1, 0, 0])
        """
        return self._nearest(None, k, max_distance, mask, eps, workers, progress)

    def query_radius(
        self,
        Q: ArrayLike | None,
        r: ArrayLike,
        *,
        order: Literal["distance", "id"] = "distance",
        mask: ArrayLike | None = None,
        eps: float = 0.0,
        workers: int | None = None,
        progress: bool = False,
        **unknown: Never,
    ) -> Hits:
        """Find every point within a radius of each query, the boundary included.

        Parameters
        ----------
        Q : array-like of shape (..., d), or None
            None means every stored point, in order of id, without itself.
        r : float, or array-like with one radius per query
        order : {"distance", "id"}
            The order within each row.
        mask, workers, progress
            As for `query`.
        eps : float
            Accepted as for `query`. The answer is exact for any value.

        Returns
        -------
        Hits
            A row per query, in C order.

        Raises
        ------
        MemoryError
            If the result cannot fit. The message gives its size.
        """
        if unknown:
            refuse_keywords("query_radius", unknown)
        if order not in ("distance", "id"):
            raise ValueError(f"order must be 'distance' or 'id'; got {order!r}")
        by_id, shortcut = order == "id", self._shortcut()
        if shortcut and (found := shortcut.hits(Q, r, by_id, mask, eps, workers, progress)):
            return Hits(*found)
        asked, shape = self._prepare(Q, mask, eps, workers, progress)
        return queries.hits(asked, self._limits(r, "r", shape), by_id)

    def count_radius(
        self,
        Q: ArrayLike | None,
        r: ArrayLike,
        *,
        mask: ArrayLike | None = None,
        eps: float = 0.0,
        workers: int | None = None,
        progress: bool = False,
        **unknown: Never,
    ) -> Integers:
        """Count the points that `query_radius` would find, with shape ``Q.shape[:-1]``."""
        if unknown:
            refuse_keywords("count_radius", unknown)
        shortcut = self._shortcut()
        if shortcut and (counts := shortcut.count(Q, r, mask, eps, workers, progress)) is not None:
            return counts
        asked, shape = self._prepare(Q, mask, eps, workers, progress)
        return queries.count(asked, self._limits(r, "r", shape), r).reshape(shape)

    def query_pairs(
        self,
        r: float,
        *,
        mask: ArrayLike | None = None,
        eps: float = 0.0,
        workers: int | None = None,
        progress: bool = False,
        **unknown: Never,
    ) -> Integers:
        """Find every pair of stored points within r, as sorted rows (i, j) with i < j.

        With a mask, both must be allowed.

        Examples
        --------
        >>> import vicinal
        >>> vicinal.KDTree([[0], [5], [1]]).query_pairs(1)
        array([[0, 2]])
        """
        if unknown:
            refuse_keywords("query_pairs", unknown)
        snapshot, r, _ = self._snapshot, as_size(r, "r"), as_size(eps, "eps")
        allowed = as_mask(mask, snapshot.next_id)
        pairs = Pairs(snapshot, self._workers_for(workers), progress)
        return pairs.within(self._limit(r, "r"), r, allowed)

    def count_pairs(
        self,
        edges: ArrayLike,
        Q: ArrayLike | None = None,
        *,
        weights: ArrayLike | None = None,
        query_weights: ArrayLike | None = None,
        workers: int | None = None,
        progress: bool = False,
    ) -> Integers | Vector:
        """Count pairs of points in bins of distance, without listing them.

        Parameters
        ----------
        edges : array-like of shape (n_bins,)
            Ascending. Bin ``i`` takes the distances above ``edges[i - 1]``, up to ``edges[i]``
            inclusive; the first takes all up to its edge.
        Q : array-like of shape (..., d), optional
            Pair each query with each stored point. By default, the pairs are those of
            `query_pairs`: every two stored points, once.
        weights, query_weights : array-like, optional
            One for each id, and one for each query. A pair counts as the product of its two.
        workers, progress
            As for `query`.

        Returns
        -------
        ndarray of shape (n_bins,)
            Integers, or floats if there are weights.

        Examples
        --------
        >>> import vicinal
        >>> vicinal.KDTree([[0], [5], [1]]).count_pairs([1, 3, 5])
        array([1, 0, 2])
        """
        snapshot, radii, workers = self._snapshot, as_edges(edges), self._workers_for(workers)
        points, shape = (None, ()) if Q is None else self._as_queries(snapshot, Q, workers)
        if weights is not None:
            weights = as_weights(weights, "weights", (snapshot.next_id,))
        if query_weights is not None:
            if Q is None:
                raise ValueError("query_weights needs Q; weights serves both ends of a stored pair")
            query_weights = as_weights(query_weights, "query_weights", shape).ravel()
        self.metric.check_radii(radii, "edges")
        pairs = Pairs(snapshot, workers, progress)
        return pairs.binned(points, self.metric.limits(radii), radii, weights, query_weights)

    def add(self, X: ArrayLike) -> Integers:
        """Add points of shape (n, d), and return their ids. Ids never change and are never reused.

        Examples
        --------
        >>> import vicinal
        >>> index = vicinal.KDTree([[0], [5]])
        >>> index.add([[1], [2]])
        array([2, 3])
        >>> index.remove([0, 2])
        >>> index.query([0])
        (array([2.]), array([3]))
        """
        with self._updating:
            snapshot = self._snapshot
            points = as_table(as_features(X, "X", self.n_features, self.feature_names), "X")
            if self.feature_names is None and (names := column_names(X)):
                snapshot = replace(snapshot, metric=snapshot.metric.replace(feature_names=names))
            ids = np.arange(snapshot.next_id, snapshot.next_id + len(points), dtype=np.int64)
            self._snapshot = snapshot.added(points, self._workers)
        return ids

    def remove(self, ids: ArrayLike) -> None:
        """Remove points by id. If any id is not in the index, nothing is removed."""
        checked = as_ids(ids)
        with self._updating:
            self._snapshot = self._snapshot.without(checked, self._workers)

    def save(self, path: FilePath) -> None:
        """Write the index to a file, which `vicinal.load` reads; see there for an example.

        An existing file is replaced all at once: if the save fails, it stays as it was.
        """
        save_snapshot(self._compacted(), path)

    def _workers_for(self, workers: int | None) -> int | None:
        return self._workers if workers is None else check_workers(workers)

    def _shortcut(self) -> Shortcut | None:
        return self._snapshot.shortcut or self._snapshot.open_shortcut()

    def _as_queries(
        self, snapshot: Snapshot, Q: ArrayLike, workers: int | None
    ) -> tuple[Floats, tuple[int, ...]]:
        """Checked rows in the coordinates that are compared, and the shape of Q without d."""
        points = as_features(Q, "Q", snapshot.metric.n_features, snapshot.metric.feature_names)
        rows = points if points.ndim == 2 else points.reshape(-1, points.shape[-1])
        return snapshot.metric.transform(rows, "Q", workers), points.shape[:-1]

    def _prepare(
        self,
        Q: ArrayLike | None,
        mask: ArrayLike | None,
        eps: float,
        workers: int | None,
        progress: bool,
    ) -> tuple[Searching, tuple[int, ...]]:
        """Check what all queries share; also return the shape of the queries, without d."""
        snapshot, workers = self._snapshot, self._workers_for(workers)
        points, shape = (
            (None, (snapshot.count,)) if Q is None else self._as_queries(snapshot, Q, workers)
        )
        if not snapshot.is_compact:
            snapshot = self._swap(snapshot, snapshot.tidied(math.prod(shape), workers))
        eps, allowed = as_size(eps, "eps"), as_mask(mask, snapshot.next_id)
        return queries.asking(snapshot, points, allowed, eps, workers, progress), shape

    def _compacted(self) -> Snapshot:
        snapshot = self._snapshot
        return self._swap(snapshot, snapshot.compacted(self._workers))

    def _swap(self, old: Snapshot, equivalent: Snapshot) -> Snapshot:
        """Keep a tidier form of a snapshot, unless an update has come or is under way."""
        if equivalent is not old and not (lock := self._updating).locked():
            with lock:
                if self._snapshot is old:
                    self._snapshot = equivalent
        return equivalent

    def _nearest(
        self,
        Q: ArrayLike | None,
        k: int,
        max_distance: ArrayLike,
        mask: ArrayLike | None,
        eps: float,
        workers: int | None,
        progress: bool,
    ) -> tuple[Vector, Integers]:
        k = check_k(k)
        asked, shape = self._prepare(Q, mask, eps, workers, progress)
        return queries.nearest(asked, k, self._limits(max_distance, "max_distance", shape), shape)

    def _limit(self, radius: float, name: str) -> float:
        self.metric.check_radii(radius, name)
        return self.metric.compiled.limit(radius)

    def _limits(self, radii: ArrayLike, name: str, shape: tuple[int, ...]) -> Limits:
        if radii is math.inf:
            return math.inf
        if type(radii) is float:
            return self._limit(as_size(radii, name), name)
        sizes = as_sizes(radii, name)
        if not sizes.ndim:
            return self._limit(float(sizes), name)
        if sizes.shape != shape:
            raise ValueError(f"{name} must be one number, or have shape {shape}; got {sizes.shape}")
        self.metric.check_radii(sizes, name)
        return self.metric.limits(sizes).ravel()
