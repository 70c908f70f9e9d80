"""The screens that can stand in front of brute force: what each costs, and how it is made."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from vicinal._common.blocks import blocks_of
from vicinal._common.memory import aligned_empty
from vicinal._common.threads import run
from vicinal._core.brute import gaps, packing
from vicinal._core.screen import screen
from vicinal._core.search.structure import Structure
from vicinal.index import costs
from vicinal.index.metrics import Metric
from vicinal.index.segments.blocks import Blocks, flat_blocks, ordered_blocks
from vicinal.index.segments.compact import given_rows
from vicinal.index.segments.lattice import lattice_for
from vicinal.index.segments.projections import Survey, plain_projection
from vicinal.index.segments.segment import Segment

FEWEST_SCREENED_POINTS, FEWEST_ORDERED_POINTS = 512, 2048
# Past this a dot product of byte codes could overflow.
MOST_SCREENED_DIMS = 1 << 15


class Screened(NamedTuple):
    """A screen that has been made for a segment."""

    structure: Structure
    nbytes: int


class Screen(NamedTuple):
    """A way to rule out pairs cheaply. Costs are as in costs.py."""

    name: str
    setup: Callable[[int, int], float]  # for so many points and dimensions
    query: Callable[[int, int, int, int], float]  # at best; also given k and the batch's size
    make: Callable[[Segment, Metric, int | None], Screened | None]
    suits_any_values: bool = True  # If not, `make` may give None.


def screens_for(count: int, metric: Metric) -> tuple[Screen, ...]:
    """Those that give right answers for so many points under this metric."""
    if count < FEWEST_SCREENED_POINTS or metric.periods is not None or metric.rescales:
        return ()
    if metric.p == 2 and metric.dims <= MOST_SCREENED_DIMS:
        flat = (BYTES, SHORTS) if screen.HAS_BYTES else (SHORTS,)
        return (
            (*flat, STAGED, ORDERED)
            if count >= FEWEST_ORDERED_POINTS and not metric.is_signed
            else flat
        )
    bits = metric.dims if metric.word is None else 8 * metric.dims
    by_gaps = {1: (SUMMED_GAPS,), math.inf: (LARGEST_GAP,)}.get(metric.p, ())
    if metric.p < math.inf and metric.weights is None and bits <= packing.MOST_BITS:
        return (BITS if metric.word is None else PACKED, *by_gaps)
    return by_gaps


def _code_on_lattice(segment: Segment, metric: Metric, workers: int | None) -> Screened:
    lattice, count = lattice_for(segment.points, metric), segment.count
    levels = aligned_empty(count + -count % gaps.BLOCK_POINTS, np.float64)
    blocks = aligned_empty(len(levels) * (metric.dims + -metric.dims % 8), np.uint8)
    run(gaps.CodeRows(segment.points, lattice, blocks, levels), workers)
    structure = gaps.GapScreen(
        segment.points, segment.ids, lattice, blocks, levels, segment.structure
    )
    return Screened(structure, blocks.nbytes + levels.nbytes)


def _pack_bits(segment: Segment, metric: Metric, workers: int | None) -> Screened | None:
    """Count differing bits if the rows are packed or all 0 or 1."""
    rows, size = given_rows(segment.points, metric), packing.BLOCK_POINTS
    assert rows is not None
    width = -(-metric.dims // 8) if metric.word is None else metric.dims
    shape = -(-segment.count // size), width, size
    blocks = aligned_empty(math.prod(shape), np.uint8).reshape(shape)
    for some in blocks_of(len(blocks), size * metric.dims):
        codes = rows[some.start * size : some.stop * size]
        if metric.word is None:
            if ((is_one := codes == 1) != codes).any():
                return None
            codes = np.packbits(is_one, axis=1, bitorder="little")
        if len(codes) % size:
            codes = np.pad(codes, ((0, -len(codes) % size), (0, 0)))
        blocks[some] = codes.reshape(-1, size, width).transpose(0, 2, 1)
    packed = packing.Bits(segment.points, segment.ids, blocks, segment.structure)
    return Screened(packed, blocks.nbytes)


def _make_flat(segment: Segment, metric: Metric, workers: int | None, in_bytes: bool) -> Screened:
    """One stage, with the points in the order in which they are stored."""
    projection = plain_projection(segment.points, metric)
    return screened(segment, flat_blocks(segment.points, projection, workers, in_bytes))


def _make_staged(segment: Segment, metric: Metric, workers: int | None) -> Screened:
    """Whatever a sample of the points suggests. Without structure, that is a flat screen."""
    survey = Survey(segment.points, metric)
    if survey.has_structure:
        blocks = ordered_blocks(segment.points, segment.ids, survey.best_projection(), workers)
    else:
        blocks = flat_blocks(segment.points, survey.plain, workers)
    return screened(segment, blocks)


def _make_ordered(segment: Segment, metric: Metric, workers: int | None) -> Screened:
    """Tree order with no rotation, for near neighbours that a sample of the points cannot show."""
    projection = Survey(segment.points, metric).widest_first()
    return screened(segment, ordered_blocks(segment.points, segment.ids, projection, workers))


def screened(segment: Segment, blocks: Blocks) -> Screened:
    structure = screen.Screen(segment.points, segment.ids, blocks, segment.structure)
    return Screened(structure, blocks.nbytes)


def _coded(bytes_per_axis: float) -> Callable[[int, int, int, int], float]:
    return lambda n, d, k, batch: costs.screened_query(n, d, k, batch, bytes_per_axis * d)


BYTES = Screen("bytes", costs.making_screen, _coded(1), partial(_make_flat, in_bytes=True))
SHORTS = Screen("shorts", costs.making_screen, _coded(2), partial(_make_flat, in_bytes=False))
STAGED = Screen("staged", costs.making_staged_screen, costs.staged_query, _make_staged)
ORDERED = Screen("ordered", costs.trying_ordered_screen, costs.ordered_query, _make_ordered)
SUMMED_GAPS = Screen("summed gaps", costs.making_screen, _coded(1), _code_on_lattice)
LARGEST_GAP = Screen("largest gap", costs.making_screen, _coded(2), _code_on_lattice)
BITS = Screen("bits", costs.making_screen, _coded(0.25), _pack_bits, suits_any_values=False)
PACKED = Screen("packed", costs.making_screen, _coded(2), _pack_bits)
