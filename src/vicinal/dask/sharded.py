"""The sharded index: building it, and the steps of each search."""

import math
from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
import numpy as np
from distributed import Client, futures_of
lazy import pandas as pd  # Only a Dask frame needs it.

from vicinal._common.labels import Names, column_names, in_column_order
from vicinal._common.sampling import centre_sample
from vicinal._common.validation import as_features, as_points, as_sizes, check_k, check_width
from vicinal.dask import merging
from vicinal.dask.keys import Keys
from vicinal.dask.routing import Router
from vicinal.dask.scheduling import GRAPH_BYTES, Later, Now, describe_shard, keep_searches_at_shards
from vicinal.dask.shard import Shard
from vicinal.index import build_index
from vicinal.index.hits import join_hits


class ShardedIndex:
    """An index of a Dask array: one shard for each chunk of rows, built and kept on the workers.

    Ids are row numbers of the whole array, and answers equal a single index's, bit for bit.
    The shards are freed when this object and the lazy results made from it are.

    Parameters
    ----------
    X : dask.array.Array or dask.dataframe.DataFrame of shape (n, d)
        The points. Searches skip the most where each chunk covers a small region.
    client : distributed.Client, optional
        By default Dask's current scheduler is used, which may be its local threads.
    **options
        The keywords of `vicinal.build_index`, such as `metric`, `p` and `boxsize`. It takes
        neither "packed_hamming" nor `nan_policy="omit"`.

    Examples
    --------
    >>> import dask.array as da
    >>> from vicinal.dask import ShardedIndex
    >>> index = ShardedIndex(da.arange(10, chunks=5)[:, None])
    >>> index.query([[4.75]], k=2)
    (array([[0.25, 0.75]]), array([[5, 4]]))
    """

    def __init__(self, X: da.Array, *, client: Client | None = None, **options: Any) -> None:
        if not dask.is_dask_collection(X):
            raise TypeError(
                f"X must be a Dask array, not {type(X).__name__}; use dask.array.from_array, "
                "or vicinal.build_index for data that fits in one process"
            )
        names, X = column_names(X), _as_dask_array(X, "X")
        if X.ndim != 2:
            raise ValueError(f"X must be 2-D, of shape (n, d); got shape {X.shape}")
        if options.get("metric") == "packed_hamming" or options.get("nan_policy") == "omit":
            raise ValueError(
                "ShardedIndex takes neither metric='packed_hamming' nor nan_policy='omit'; "
                "unpack the bits for metric='hamming', or drop the rows with missing values"
            )
        X = _in_known_rows(X, client)
        self._count, self.n_features = X.shape
        metric = build_index(_no_rows(self.n_features, names), **options).metric
        if metric.name == "mahalanobis" and metric.centre is None and self._count:
            sample = as_points(centre_sample(X).compute(scheduler=client), "a sample of X")
            metric = metric.centred_near(sample)
        self.metric, self._keys = metric, Keys(metric)

        workers = options.get("workers")
        build, starts = dask.delayed(Shard), np.cumsum([0, *X.chunks[0]]).tolist()
        chunks = zip(X.to_delayed().ravel(), starts, X.chunks[0], strict=False)
        shards = [build(chunk, start, metric, workers) for chunk, start, size in chunks if size]
        self._shards = list(dask.persist(*shards, scheduler=client))
        futures = futures_of(self._shards)
        self._client = futures[0].client if futures else None
        if self._client is not None:
            keep_searches_at_shards(self._client)
        described = dask.compute(*map(dask.delayed(describe_shard), self._shards), scheduler=client)
        first_ids = sorted(set(starts) - {self._count})
        boxes = np.reshape([box for box, _ in described], (-1, 2, metric.dims))
        self._router = Router(boxes, first_ids, self._keys, all(safe for _, safe in described))

    def __len__(self) -> int:
        return self._count

    def __repr__(self) -> str:
        size = f"{len(self):,} points, {self.n_features} features"
        return f"<ShardedIndex: {size}, {len(self._shards)} shards>"

    def query(self, Q: Any, k: int = 1, *, max_distance: Any = math.inf) -> tuple[Any, Any]:
        """Find the k nearest points to each query.

        Each query goes to the nearest shards, then to those that its k-th distance reaches.

        Parameters
        ----------
        Q : array-like or dask.array.Array, of shape (..., d)
        k : int
        max_distance : float, or an array with one value per query
            Points beyond this are not returned; those at it are.

        Returns
        -------
        distances, ids : arrays of float64 and int64, of shape (..., k)
            As `vicinal.Index.query` returns them; lazy Dask arrays if `Q` is one.
        """
        k = check_k(k)
        kept = max(min(k, len(self)), 1)

        def search(runner: Now | Later, *batch: Any) -> Any:
            first = runner.step(self._router.to_nearest, kept, *batch)
            best = runner.step(merging.merge_nearest, first, runner.ask(first, Shard.nearest), kept)
            rest = runner.step(self._router.to_the_rest, first, best)
            best = runner.step(merging.merge_nearest, rest, runner.ask(rest, Shard.nearest), kept)
            return runner.step(merging.unpack_nearest, rest, best, self._keys, k, len(self))

        parts, sizes, shape = self._in_batches(search, Q, max_distance, "max_distance")
        distances = _joined([part[0] for part in parts], sizes, shape, (k,), np.float64)
        return distances, _joined([part[1] for part in parts], sizes, shape, (k,), np.int64)

    def query_radius(self, Q: Any, r: Any) -> Any:
        """Find every point within a radius of each query, the boundary included.

        Parameters
        ----------
        Q : array-like or dask.array.Array, of shape (..., d)
        r : float, or an array with one radius per query

        Returns
        -------
        vicinal.Hits
            Each row nearest first. If `Q` is a Dask array, a `dask.delayed` that computes to them.

        Examples
        --------
        >>> import dask.array as da
        >>> from vicinal.dask import ShardedIndex
        >>> ShardedIndex(da.arange(10, chunks=5)[:, None]).query_radius([[5]], 1).ids
        array([5, 4, 6])
        """

        def search(runner: Now | Later, *batch: Any) -> Any:
            round_ = runner.step(self._router.to_all_within, *batch)
            answers = runner.ask(round_, Shard.within)
            return runner.step(merging.merge_hits, round_, answers, self._keys, len(self))

        parts, _, _ = self._in_batches(search, Q, r, "r")
        is_lazy = dask.is_dask_collection(Q)
        return (dask.delayed(join_hits) if is_lazy else join_hits)(*parts)

    def count_radius(self, Q: Any, r: Any) -> Any:
        """Count the points that `query_radius` would find, as an array of shape ``Q.shape[:-1]``.

        The result is a lazy Dask array if `Q` is one.
        """

        def search(runner: Now | Later, *batch: Any) -> Any:
            round_ = runner.step(self._router.to_all_within, *batch)
            return runner.step(merging.merge_counts, round_, runner.ask(round_, Shard.count))

        return _joined(*self._in_batches(search, Q, r, "r"), (), np.int64)

    def _in_batches(
        self, search: Callable[..., Any], Q: Any, radii: Any, radii_name: str
    ) -> tuple[list[Any], tuple[int, ...], tuple[int, ...]]:
        """Each batch's result, the batches' sizes, and the shape of the queries without d."""
        is_lazy = dask.is_dask_collection(Q)
        if is_lazy:
            Q = _as_dask_array(in_column_order(Q, self.metric.feature_names, "Q"), "Q")
            check_width(Q.shape, self.n_features, "Q")
        else:
            Q = as_features(Q, "Q", self.n_features, self.metric.feature_names)
        if not (is_lazy and dask.is_dask_collection(radii)):
            radii = as_sizes(radii, radii_name, self.metric.is_signed)
        shape = Q.shape[:-1]
        if radii.shape not in ((), shape):
            raise ValueError(
                f"{radii_name} must be one number, or have shape {shape}; got {radii.shape}"
            )
        if Q.ndim != 2:
            Q = Q.reshape(-1, self.n_features)

        runner = Later(self._shards) if is_lazy else Now(self._shards, self._client)
        sizes = Q.chunks[0] if is_lazy else _batch_sizes(Q)
        batch_radii = _split(radii.ravel(), sizes, is_lazy) if radii.ndim else [radii] * len(sizes)
        batches = zip(_split(Q, sizes, is_lazy), batch_radii, _batch_names(sizes), strict=True)
        return [search(runner, *batch, radii_name) for batch in batches], sizes, shape


def _as_dask_array(values: Any, name: str) -> da.Array:
    if names := column_names(values):
        # Dask's own conversion would round large integers beside floats, unnoticed.
        meta = np.empty((0, len(names)))
        return values.map_partitions(as_points, f"a partition of {name}", meta=meta)
    return da.asanyarray(values)


def _no_rows(n_features: int, names: Names | None) -> Any:
    """An empty table with the columns of X, on which to check the options."""
    if names is None:
        return np.empty((0, n_features))
    return pd.DataFrame(columns=names, dtype=float)


def _in_known_rows(X: da.Array, client: Client | None) -> da.Array:
    """The array in chunks of whole rows, of known sizes."""
    X = X.rechunk({1: -1})
    if not math.isnan(X.shape[0]):
        return X
    sizes = dask.compute(*map(dask.delayed(len), X.to_delayed().ravel()), scheduler=client)
    return da.Array(X.dask, X.name, (sizes, X.shape[1:]), meta=X)


def _batch_sizes(Q: np.ndarray) -> tuple[int, ...]:
    size = max(GRAPH_BYTES // (Q.shape[1] * Q.itemsize + 8), 1)
    return tuple(min(size, len(Q) - start) for start in range(0, len(Q) or 1, size))


def _batch_names(sizes: tuple[int, ...]) -> list[str]:
    """What an error calls each batch, whose rows it counts from 0."""
    if len(sizes) == 1:
        return ["Q"]
    if math.isnan(sum(sizes)):
        return [f"Q.blocks[{number}]" for number in range(len(sizes))]
    stops = np.cumsum(sizes)
    return [f"Q[{stop - size}:{stop}]" for size, stop in zip(sizes, stops, strict=True)]


def _split(array: Any, sizes: tuple[int, ...], is_lazy: bool) -> list[Any]:
    if not is_lazy:
        return np.split(array, np.cumsum(sizes[:-1], dtype=int))
    return list(da.asanyarray(array).rechunk((sizes, *array.shape[1:])).to_delayed().ravel())


def _joined(
    parts: list[Any],
    sizes: tuple[int, ...],
    shape: tuple[int, ...],
    tail: tuple[int, ...],
    dtype: Any,
) -> Any:
    """The batches' results as one NumPy or Dask array of shape ``shape + tail``."""
    if dask.is_dask_collection(parts[0]):
        parts = [da.from_delayed(p, (n, *tail), dtype) for p, n in zip(parts, sizes, strict=True)]
    whole = parts[0] if len(parts) == 1 else np.concatenate(parts)
    return whole if len(shape) == 1 else whole.reshape(shape + tail)
