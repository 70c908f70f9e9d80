"""Searches for the index layer's own use, with no check of the arguments or the answer's range."""

import math

import numpy as np
from numpy.typing import NDArray

from vicinal._common.threads import run
from vicinal._common.validation import Floats
from vicinal._core.brute import slabs
from vicinal._core.search import search
from vicinal._core.search.structure import SLACK, Structure
from vicinal.index.metrics import Metric, Vector


def nearest(
    structure: Structure, metric: Metric, queries: Floats, k: int, workers: int | None = 1
) -> tuple[Vector, NDArray[np.int64]]:
    distances, ids = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)
    job = search.Search((structure,), metric.compiled, queries, math.inf)
    job.nearest(k, distances, ids, 0)
    run(job, workers)
    return distances, ids


def nearest_rows(
    rows: Floats, metric: Metric, queries: Floats, k: int, workers: int | None = 1
) -> tuple[Vector, NDArray[np.int64]]:
    """`nearest` among a few rows, numbered from 0."""
    structure = slabs.Slabs(with_slack(rows), np.arange(len(rows) + SLACK, dtype=np.float64))
    return nearest(structure, metric, queries, k, workers)


def with_slack(rows: Floats) -> Floats:
    return np.append(rows, np.zeros(SLACK, rows.dtype))[:-SLACK].reshape(rows.shape)
