"""The three structures as public classes, and loading one from a file."""

import math

import numpy as np

from vicinal._common.validation import Vector, check_workers
from vicinal._core.screen.screen import Screen
from vicinal.index.base import Index
from vicinal.index.segments.brute import BruteSegment
from vicinal.index.segments.grid import GridSegment
from vicinal.index.segments.tree import TreeSegment
from vicinal.index.storage import FilePath, load_snapshot


class _Partition(Index):
    def cells(self) -> tuple[Vector, Vector]:
        """The cells that tile the points' box, as lower and upper corners of shape (cells, d)."""
        if not self.metric.family.has_boxes:
            raise ValueError(
                f"metric {self.metric.name!r} is searched by brute force, with no cells"
            )
        segments = self._compacted().segments
        if not segments:
            return np.empty((0, self.metric.dims)), np.empty((0, self.metric.dims))
        assert isinstance(segments[0], TreeSegment | GridSegment)
        return segments[0].cells()


class KDTree(_Partition):
    """A k-d tree: axis-aligned splits down to small leaves. See `Index` for the parameters.

    It is the fastest structure for uneven data that fills few dimensions, however many columns
    it has.
    """

    _kind = TreeSegment


class EliasGrid(_Partition):
    """Equal cells on up to three axes, visited outward. See `Index` for the parameters.

    It is the fastest structure for evenly spread data in up to three dimensions.
    """

    _kind = GridSegment


class BruteForce(Index):
    """Every point against every query, with partial distances. See `Index` for the parameters.

    It is the fastest structure in many dimensions. Euclidean searches first rule out nearly all
    points with integer arithmetic, by a bound that covers its own error.
    """

    _kind = BruteSegment

    @property
    def survival(self) -> float:
        """The share of pairs that integer arithmetic did not rule out; NaN before it is used."""
        segments = [
            segment for segment in self._snapshot.segments if isinstance(segment, BruteSegment)
        ]
        cached = [made.structure for segment in segments if (made := segment.screened)]
        used = [structure for structure in cached if isinstance(structure, Screen)]
        pairs = sum(screening.pairs for screening in used)
        return sum(screening.survivors for screening in used) / pairs if pairs else math.nan


def load(path: FilePath, mmap: bool = False, *, workers: int | None = None) -> Index:
    """Read an index that `Index.save` wrote. Nothing is unpickled, and the whole file is checked.

    Parameters
    ----------
    path : str or path-like
    mmap : bool
        Map the file read-only instead of copying it, so that processes share one copy. The index
        can still be updated and saved. No other program may write into the file meanwhile.
    workers : int, optional
        As for `Index`. It is not saved.

    Raises
    ------
    ValueError
        If the file is damaged, is not an index, or needs a newer vicinal.

    Examples
    --------
    >>> import pathlib, tempfile, vicinal
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "points.vicinal")
    ...     vicinal.KDTree([[0], [5]]).save(path)
    ...     vicinal.load(path).query([4])
    (array([1.]), array([1]))
    """
    workers = check_workers(workers)
    snapshot = load_snapshot(path, mmap, workers)
    return Index._class_of_kind[snapshot.kind]._holding(snapshot, workers)
