"""The record of an index: its points, ids and metric, in a form that no tuning changes."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._common.blocks import blocks_of
from vicinal._common.validation import NARROW_TYPES, Floats
from vicinal.index.metrics import Metric, make_metric
from vicinal.index.segments.brute import BruteSegment
from vicinal.index.segments.compact import CompactRows, check_given, stays_compact
from vicinal.index.segments.grid import GridSegment
from vicinal.index.segments.segment import Arrays, Segment
from vicinal.index.segments.snapshot import MOST_POINTS, Snapshot
from vicinal.index.segments.tree import TreeSegment
from vicinal.index.storage import cache
from vicinal.index.storage.archive import FilePath, Record, Refusal, read_archive, write_archive

FORMAT = "vicinal index"
# Raise this only if an earlier vicinal would misread the record. Every version stays readable,
# and a record is marked with the earliest that can hold it.
VERSION = 2

STRUCTURES: dict[str, type[Segment]] = {
    "kdtree": TreeSegment,
    "grid": GridSegment,
    "brute": BruteSegment,
}
METRIC_ARRAYS = ("weights", "periods", "whitening", "centre")
# Ids are held in float64, and `add` needs room above the last.
MOST_IDS = 2**52


def save_snapshot(snapshot: Snapshot, path: FilePath) -> None:
    write_archive(path, *to_record(snapshot))


def to_record(snapshot: Snapshot) -> tuple[dict[str, Any], Arrays]:
    """The header and arrays of a compact snapshot."""
    metric = snapshot.metric
    header: dict[str, Any] = {
        "format": FORMAT,
        "version": 1 if metric.family.has_boxes else 2,
        "structure": next(name for name, kind in STRUCTURES.items() if kind is snapshot.kind),
        "adapts": snapshot.adapts,
        "count": snapshot.count,
        "next_id": snapshot.next_id,
        "n_features": metric.n_features,
        "metric": metric.name,
        "p": repr(metric.p),  # JSON has no inf.
        "gives_sums": metric.gives_sums,
        "omits_missing": metric.omits_missing,
        "weights_depend_on_p": metric.weights_depend_on_p,
    }
    if metric.word is not None:
        header["word_bytes"] = metric.word.itemsize
    if metric.feature_names is not None:
        header["feature_names"] = list(metric.feature_names)
    arrays = {name: getattr(metric, name) for name in METRIC_ARRAYS}
    if snapshot.count:
        (segment,) = snapshot.segments
        rows = segment.points
        if isinstance(rows, CompactRows):
            header["version"], header["as_given"], rows = 2, True, rows.stored
        header["steps"] = [stride // rows.itemsize for stride in rows.strides]
        header["layout"] = cache.LAYOUT
        arrays |= {"points": segment.arrays["store"], "ids": segment.arrays["ids"]}
        arrays |= cache.arrays_of(segment)
    return header, {name: array for name, array in arrays.items() if array is not None}


def load_snapshot(path: FilePath, mapped: bool, workers: int | None) -> Snapshot:
    with read_archive(path, mapped) as archive:
        return from_record(archive, workers)


def from_record(archive: Record, workers: int | None) -> Snapshot:
    header = archive.header
    _require(header["format"] == FORMAT, "the header is of another format")
    version = _whole(header["version"], "version", least=1)
    if version > VERSION:
        raise Refusal(
            f"it has format version {version}, and this vicinal reads up to {VERSION}; "
            "use a newer vicinal"
        )
    kind, metric = STRUCTURES[header["structure"]], _read_metric(archive)
    count = _whole(header["count"], "count", most=MOST_POINTS)
    next_id = _whole(header["next_id"], "next_id", least=count)
    adapts = header.get("adapts") is True
    _require(kind is BruteSegment or metric.family.has_boxes, "the metric needs brute force")
    if not count:
        return Snapshot(kind, metric, adapts, next_id=next_id)

    as_given = header.get("as_given") is True
    store = archive.array("points", np.float32, np.float64, *(NARROW_TYPES if as_given else ()))
    ids, points = archive.array("ids", float), _view_points(store, count, header["steps"], metric)
    _check_ids(ids, count, next_id)
    if as_given:
        _require(kind is BruteSegment and stays_compact(store.dtype, metric), "as_given is wrong")
        check_given(np.ascontiguousarray(points), metric, "points")
    else:
        _check_points(store, points, metric)
    _require(metric.word is None or store.dtype == np.uint8, "packed bits are not bytes")
    segment = None
    if header["layout"] == cache.LAYOUT:
        segment = cache.restore(kind, archive, {"store": store, "ids": ids}, points, workers)
    if segment is None:
        build = kind.build_new if as_given else kind.build
        segment = build(np.ascontiguousarray(points), ids[:count], metric, workers)
    elif as_given:
        segment = BruteSegment(segment.arrays, metric.dims, metric.changes_space)
    return replace(Snapshot.holding(segment, metric, next_id), adapts=adapts)


def _require(holds: Any, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


def _whole(value: Any, name: str, least: int = 0, most: int = MOST_IDS) -> int:
    _require(type(value) is int and least <= value <= most, f"{name} is {value!r}")
    return value


def _read_metric(archive: Record) -> Metric:
    header = archive.header
    name, n_features = header["metric"], _whole(header["n_features"], "n_features", 1, MOST_POINTS)
    found = {}
    for key in METRIC_ARRAYS:
        if key in archive:
            found[key] = np.array(archive.array(key, float))
            shape = (n_features,) * (2 if key == "whitening" else 1)
            _require(found[key].shape == shape, f"{key} has the wrong shape")
    weights, periods = found.pop("weights", None), found.pop("periods", None)
    _require(all(np.isfinite(array).all() for array in found.values()), "the metric is not finite")
    if name == "mahalanobis":
        _require("whitening" in found, "the metric has no whitening")
        _require("centre" in found or not header["count"], "the metric has no centre")
        metric = make_metric(n_features, "euclidean").replace(name=name, **found)
    else:
        size = header.get("word_bytes", 1)
        _require(
            size == 1 or (size in (2, 4, 8) and name == "packed_hamming"), "word_bytes is wrong"
        )
        metric = make_metric(
            n_features, name, float(header["p"]), None, weights, periods, None, int(size)
        )
    names = header.get("feature_names")
    if names is not None:
        names = tuple(names)
        _require(list(map(type, names)) == [str] * len(names), "feature_names is not text")
        _require(len(names) == n_features, "feature_names has the wrong length")
    return metric.replace(
        feature_names=names,
        gives_sums=bool(header["gives_sums"]),
        omits_missing=bool(header.get("omits_missing")),
        weights_depend_on_p=bool(header.get("weights_depend_on_p")),
    )


def _view_points(store: Floats, count: int, steps: list[Any], metric: Metric) -> Floats:
    point_step, axis_step = (_whole(step, "a step", least=1) for step in steps)
    _require(store.ndim == 1 and len(store) >= count * metric.dims, "points is too short")
    # NumPy refuses strides that leave the buffer.
    strides = point_step * store.itemsize, axis_step * store.itemsize
    return np.ndarray((count, metric.dims), store.dtype, store, 0, strides)


def _check_points(store: Floats, points: Floats, metric: Metric) -> None:
    metric.check(store[None], "points")
    if metric.periods is not None:
        inside = (points.min(axis=0) >= 0) & (points.max(axis=0) < metric.periods)
        _require((inside | (metric.periods == np.inf)).all(), "a point is outside the box")


def _check_ids(ids: NDArray[np.float64], count: int, next_id: int) -> None:
    _require(ids.ndim == 1 and len(ids) >= count, "ids is too short")
    ids = ids[:count]
    first, last = ids.min(), ids.max()
    _require(first >= 0 and last < next_id, "an id is out of range")
    if last - first > ids.nbytes:
        distinct = np.unique(ids)
        _require(len(distinct) == count and not (distinct % 1).any(), "ids repeat or are not whole")
        return
    seen = np.zeros(int(last - first) + 2, bool)
    # Block by block, so that a mapped file larger than memory needs little of it.
    for rows in blocks_of(count):
        block = ids[rows]
        whole = block.astype(np.int64)
        _require((whole == block).all(), "ids are not whole")
        seen[whole - int(first)] = True
    _require(np.count_nonzero(seen) == count, "ids repeat")
