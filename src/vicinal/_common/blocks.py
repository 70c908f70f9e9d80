"""Cutting a long pass into blocks, which fit the cache and let Ctrl-C through."""

from collections.abc import Iterator

BLOCK_VALUES = 1 << 16


def row_slices(n_rows: int, step: int) -> Iterator[slice]:
    step = max(1, step)
    return (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))


def blocks_of(n_rows: int, n_columns: int = 1) -> Iterator[slice]:
    return row_slices(n_rows, BLOCK_VALUES // n_columns)
