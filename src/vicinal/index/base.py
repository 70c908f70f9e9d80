"""What every index can do, and the checks of its arguments."""

import copy
import math
import threading
from collections.abc import Callable, Mapping, Set
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Never, Self, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vicinal._common import forks
from vicinal._common.labels import Names, column_names
from vicinal._common.memory import Integers
from vicinal._common.missing import check_nan_policy, with_nan_for_missing
from vicinal._common.progress import progress_bar
from vicinal._common.validation import (
    Floats,
    Vector,
    as_bytes,
    as_edges,
    as_ids,
    as_labelled_table,
    as_mask,
    as_narrow_table,
    as_selection,
    as_size,
    as_weights,
    check_k,
    check_table,
    check_width,
    check_workers,
)
from vicinal._core.base.job import DefaultRounding
from vicinal.index.hits import Hits
from vicinal.index.metrics import Metric, check_p, make_metric
from vicinal.index.other_libraries import advice_on, refuse_keywords
from vicinal.index.query import answers
from vicinal.index.query.pairs import Pairs
from vicinal.index.query.plan import open_shortcut
from vicinal.index.query.request import Request, as_points_of, as_queries, check_request
from vicinal.index.segments.brute import BruteSegment
from vicinal.index.segments.compact import CompactRows
from vicinal.index.segments.segment import Segment
from vicinal.index.segments.snapshot import Snapshot
from vicinal.index.storage import (
    FilePath,
    Record,
    from_record,
    save_snapshot,
    to_record,
)

NanPolicy = Literal["raise", "omit"]


def check_points(
    X: ArrayLike, nan_policy: NanPolicy, metric: str, *options: Any
) -> tuple[NDArray[Any], Metric]:
    """The table and the metric of a new index. `options` are as for `make_metric`."""
    omits, word_bytes, names = check_nan_policy(nan_policy), 1, None
    points: NDArray[Any]
    if isinstance(metric, str) and metric == "packed_hamming":
        points = as_bytes(X, "X")
        check_table(np.shape(X), "X")
        word_bytes, names = points.shape[1] // np.shape(X)[1], column_names(X)
    elif (narrow := as_narrow_table(X)) is not None:
        points = narrow
    else:
        points, names = as_labelled_table(with_nan_for_missing(X, "X") if omits else X, "X", omits)
    arguments: tuple[Any, ...] = *options, names, word_bytes
    checked = make_metric(points.shape[1] // word_bytes, metric, *arguments)
    return points, checked.replace(omits_missing=True) if omits else checked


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
        "mahalanobis", "haversine" (latitude and longitude in radians), "inner_product" (the
        distance is minus the product) or "packed_hamming" (differing bits between integers).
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
    nan_policy : {"raise", "omit"}
        With "omit", a row that has NaN, inf or a masked entry uses up its id and is not stored, and
        such a query finds no neighbours.

    Examples
    --------
    >>> import vicinal
    >>> index = vicinal.KDTree([[0, 0], [3, 4], [6, 8]])
    >>> index.query([[0, 0]], k=2)
    (array([[0., 5.]]), array([[0, 1]]))
    """

    _kind: ClassVar[type[Segment]]
    _class_of_kind: ClassVar[dict[type[Segment], type[Index]]] = {}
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
        nan_policy: NanPolicy = "raise",
        **unknown: Never,
    ) -> None:
        if unknown:
            refuse_keywords(type(self).__name__, unknown)
        if type(self) is Index:
            raise TypeError(
                "Index is a base class; use build_index, KDTree, EliasGrid or BruteForce"
            )
        with DefaultRounding():
            points, checked = check_points(
                X, nan_policy, metric, p, metric_params, feature_weights, boxsize
            )
            self._build(points, checked, check_workers(workers), adapts=False)

    def _build(self, points: Floats, metric: Metric, workers: int | None, adapts: bool) -> None:
        self._hold(Snapshot(self._kind_for(metric), metric, adapts).added(points, workers), workers)

    def _kind_for(self, metric: Metric) -> type[Segment]:
        return self._kind if metric.family.has_boxes else BruteSegment

    def _hold(self, snapshot: Snapshot, workers: int | None) -> None:
        self._snapshot, self._workers, self._locks = snapshot, workers, {}

    @property
    def _updating(self) -> threading.Lock:
        """A lock for each process, since a fork may come while another thread holds it."""
        locks, generation = self._locks, forks.generation
        return locks.get(generation) or locks.setdefault(generation, threading.Lock())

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

    def points(self, ids: ArrayLike | None = None) -> Floats:
        """A copy of the stored points in order of id, or of those with these ids.

        They are wrapped into a periodic box, and for cosine, Mahalanobis and haversine they are
        the transformed coordinates. Ids of shape ``s`` give points of shape ``(*s, d)``.

        Examples
        --------
        >>> import vicinal
        >>> index = vicinal.KDTree([[0, 0], [3, 4], [6, 8]])
        >>> index.points(index.query([5, 7], k=2)[1])
        array([[6., 8.],
               [3., 4.]])
        """
        snapshot = self._snapshot
        if ids is None:
            points = snapshot.in_id_order()[1]
        else:
            checked = as_ids(ids)
            shape = checked.shape if isinstance(ids, Set) else np.shape(ids)
            points = snapshot.points_of(checked).reshape(*shape, snapshot.metric.dims)
        word = snapshot.metric.word
        return points if word is None else points.astype(np.uint8).view(word)

    def subset(self, selection: ArrayLike) -> Self:
        """An index of some of the points under the same ids, for many queries under one filter.

        Parameters
        ----------
        selection : array-like of bool or int
            A mask with one value per id, as for `query`; or ids, all of which must be in use.

        Examples
        --------
        >>> import vicinal
        >>> vicinal.KDTree([[0], [5], [9]]).subset([0, 2]).query([6])
        (array([3.]), array([2]))
        """
        snapshot, chosen = self._snapshot, as_selection(selection)
        with DefaultRounding():
            if chosen.dtype == np.bool_:
                mask = as_mask(chosen, snapshot.next_id)
                subset = snapshot.rebuilt(snapshot.kind, mask, self._workers)
            else:
                subset = snapshot.with_only(as_ids(chosen), self._workers)
        return self._copy_holding(subset)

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
        changed = snapshot.under(snapshot.metric.replace(**changes))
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
        shortcut = self._snapshot.shortcut or open_shortcut(self._snapshot)
        if shortcut and (found := shortcut.query(Q, k, max_distance, mask, eps, workers, progress)):
            return found
        if Q is None:
            raise TypeError("Q must be an array; to query the stored points, use query_self")
        answer = partial(answers.nearest, k=check_k(k))
        return self._ask(answer, Q, max_distance, "max_distance", mask, eps, workers, progress)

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
        answer = partial(answers.nearest, k=check_k(k))
        return self._ask(answer, None, max_distance, "max_distance", mask, eps, workers, progress)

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
        by_id, shortcut = order == "id", self._snapshot.shortcut or open_shortcut(self._snapshot)
        if shortcut and (found := shortcut.hits(Q, r, by_id, mask, eps, workers, progress)):
            return Hits(*found)
        answer = partial(answers.hits, in_id_order=by_id)
        return self._ask(answer, Q, r, "r", mask, eps, workers, progress)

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
        shortcut = self._snapshot.shortcut or open_shortcut(self._snapshot)
        if shortcut and (counts := shortcut.count(Q, r, mask, eps, workers, progress)) is not None:
            return counts
        return self._ask(answers.count, Q, r, "r", mask, eps, workers, progress)

    @overload
    def query_pairs(
        self, r: float, *, return_offsets: Literal[False] = False, **options: Any
    ) -> Integers: ...

    @overload
    def query_pairs(
        self, r: float, *, return_offsets: Literal[True], **options: Any
    ) -> tuple[Integers, Vector]: ...

    def query_pairs(
        self,
        r: float,
        *,
        return_offsets: bool = False,
        mask: ArrayLike | None = None,
        eps: float = 0.0,
        workers: int | None = None,
        progress: bool = False,
        **unknown: Never,
    ) -> Integers | tuple[Integers, Vector]:
        """Find every pair of stored points within r, as sorted rows (i, j) with i < j.

        With a mask, both must be allowed. `return_offsets` adds a second result, of shape
        (n_pairs, d): ``x[j] - x[i]``, taken to the nearest image in a periodic box.

        Examples
        --------
        >>> import vicinal
        >>> vicinal.KDTree([[0], [5], [1]]).query_pairs(1)
        array([[0, 2]])
        >>> vicinal.KDTree([[0], [5], [9]], boxsize=10).query_pairs(1, return_offsets=True)
        (array([[0, 2]]), array([[-1.]]))
        """
        if unknown:
            refuse_keywords("query_pairs", unknown)
        snapshot, _ = self._snapshot, as_size(eps, "eps")
        r = as_size(r, "r", snapshot.metric.is_signed)
        allowed = as_mask(mask, snapshot.next_id)
        pairs = Pairs(snapshot, self._workers_for(workers), progress)
        with DefaultRounding():
            return pairs.with_offsets(r, allowed) if return_offsets else pairs.within(r, allowed)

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
        snapshot, workers = self._snapshot, self._workers_for(workers)
        radii = as_edges(edges, snapshot.metric.is_signed)
        with DefaultRounding():
            queries = (None, (), None) if Q is None else as_queries(Q, snapshot.metric, workers)
        points, shape, is_whole = queries
        if weights is not None:
            weights = as_weights(weights, "weights", (snapshot.next_id,))
        if query_weights is not None:
            if Q is None:
                raise ValueError("query_weights needs Q; weights serves both ends of a stored pair")
            query_weights = as_weights(query_weights, "query_weights", shape).ravel()
        if points is not None and is_whole is not None:
            points = points[is_whole]
            query_weights = None if query_weights is None else np.compress(is_whole, query_weights)
        with DefaultRounding():
            return Pairs(snapshot, workers, progress).binned(points, radii, weights, query_weights)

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
            shortcut = snapshot.tail and (snapshot.shortcut or open_shortcut(snapshot))
            if shortcut and (after := shortcut.after_adding(X)):
                tail, shortcut, ids = after
                self._snapshot = snapshot.with_tail(tail, shortcut, len(ids))
                return ids
            self._snapshot = grown = self._added(snapshot, X)
        return np.arange(snapshot.next_id, grown.next_id)

    def remove(self, ids: ArrayLike) -> None:
        """Remove points by id. If any id is not in the index, nothing is removed."""
        checked = as_ids(ids)
        with self._updating, DefaultRounding():
            self._snapshot = self._snapshot.without(checked, self._workers)

    def save(self, path: FilePath) -> None:
        """Write the index to a file, which `vicinal.load` reads; see there for an example.

        An existing file is replaced all at once: if the save fails, it stays as it was.
        """
        save_snapshot(self._compacted(), path)

    def _workers_for(self, workers: int | None) -> int | None:
        return self._workers if workers is None else check_workers(workers)

    def _added(self, snapshot: Snapshot, X: ArrayLike) -> Snapshot:
        metric = snapshot.metric
        with DefaultRounding():
            points = as_narrow_table(X) if metric.word is None else None
            if points is None:
                points = as_points_of(X, "X", metric)
                check_table(points.shape, "X")
            else:
                check_width(points.shape, metric.n_features, "X")
            if metric.feature_names is None and (names := column_names(X)):
                snapshot = replace(snapshot, metric=metric.replace(feature_names=names))
            return snapshot.added(points, self._workers)

    def _ask[Answer](
        self,
        answer: Callable[[Request], Answer],
        Q: ArrayLike | None,
        radii: ArrayLike,
        radii_name: str,
        mask: ArrayLike | None,
        eps: float,
        workers: int | None,
        progress: bool,
    ) -> Answer:
        """Check a query, answer it, and keep any faster route that was built on the way."""
        snapshot, workers = self._snapshot, self._workers_for(workers)
        with DefaultRounding():
            request = check_request(snapshot, Q, radii, radii_name, mask, eps, workers)
            with progress_bar(len(request.queries), progress) as request.bar:
                found = answer(request)
        self._swap(snapshot, request.snapshot)
        return found

    def _compacted(self) -> Snapshot:
        """One segment, of the kind that the class names."""
        snapshot = self._snapshot
        with DefaultRounding():
            compact = snapshot.rebuilt(self._kind_for(snapshot.metric), None, self._workers)
        return self._swap(snapshot, compact) if compact.kind is snapshot.kind else compact

    def _swap(self, old: Snapshot, equivalent: Snapshot) -> Snapshot:
        """Keep a faster form of a snapshot, unless an update has come or is under way."""
        if equivalent is not old and not (lock := self._updating).locked():
            with lock:
                if self._snapshot is old:
                    self._snapshot = equivalent
        return equivalent


def rows_as_given(index: Index) -> NDArray[Any] | None:
    """A read-only view of the rows of a new index, if it holds them just as they were given."""
    (segment,) = index._snapshot.segments
    if not isinstance(segment.points, CompactRows):
        return None
    rows = segment.points.stored.view()
    rows.flags.writeable = False
    return rows
