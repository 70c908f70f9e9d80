"""Allocating results. Their size is checked first, since the system may promise more memory than
it has and kill the process later.
"""

import ctypes
import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Integers = NDArray[np.int64]

# An entry of a result is a distance and an id, or two ids.
ENTRY_BYTES = 16
# Smaller results are not worth comparing with the size of memory.
LARGE_RESULT_BYTES = 1 << 26
# On Linux, containers and batch schedulers limit memory through control groups.
OWN_GROUPS, GROUP_FOLDER = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# The file that holds the limit, by the name of the controller. Version 2 has an empty name.
LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}
CACHE_LINE = 64


def aligned_empty(count: int, dtype: DTypeLike) -> NDArray[Any]:
    """An array that starts on a cache line, if it is large enough for that to matter."""
    if count < 4096:
        return np.empty(count, dtype)
    memory = np.empty(count + CACHE_LINE, dtype)
    start = -memory.ctypes.data % CACHE_LINE // memory.itemsize
    return memory[start : start + count]


def allocate(shape: tuple[int, ...]) -> tuple[NDArray[np.float64], Integers]:
    """Uninitialised arrays of distances and ids."""
    entries = math.prod(shape)
    return _empty(shape, np.float64, entries), _empty(shape, np.int64, entries)


def allocate_pairs(count: int) -> Integers:
    return _empty((count, 2), np.int64, count)


def allocate_offsets(count: int, dims: int) -> NDArray[np.float64]:
    """A vector for each of so many pairs, which are held beside them."""
    return _empty((count, dims), np.float64, count, ENTRY_BYTES + 8 * dims)


def offsets_of(counts: Integers) -> Integers:
    """Where each row of a flat result starts, and where the last ends."""
    offsets = np.zeros(len(counts) + 1, np.int64)
    counts.cumsum(out=offsets[1:])
    return offsets


def ranges(starts: Integers, lengths: Integers) -> Integers:
    """The positions of several runs, one run after another."""
    return np.repeat(starts - offsets_of(lengths)[:-1], lengths) + np.arange(lengths.sum())


def memory_limit() -> int:
    """The most bytes that this process could hold."""
    limits = [_physical_bytes()]
    for file in _limit_files():
        # A group without a limit has no file, or one that says "max".
        with suppress(OSError, ValueError):
            limits.append(int(file.read_text()))
    return min(limits)


def _physical_bytes() -> int:
    if sys.platform == "win32":
        # MEMORYSTATUSEX is eight words long. It starts with its own size, and then the total.
        status = (ctypes.c_uint64 * 8)(64)
        ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
        return status[1]
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def _limit_files() -> Iterator[Path]:
    """The limits of this process's group and of those above it, which all apply."""
    with suppress(OSError):
        for line in OWN_GROUPS.read_text().splitlines():
            _, controller, path = line.split(":", 2)
            if controller in LIMIT_FILES:
                group = Path(path.lstrip("/"))
                for folder in group, *group.parents:
                    yield GROUP_FOLDER / controller / folder / LIMIT_FILES[controller]


def _empty(
    shape: tuple[int, ...], dtype: DTypeLike, entries: int, entry_bytes: int = ENTRY_BYTES
) -> np.ndarray:
    size = entries * entry_bytes
    try:
        if size > LARGE_RESULT_BYTES and size > memory_limit():
            raise MemoryError
        return np.empty(shape, dtype)
    except MemoryError:
        raise MemoryError(
            f"the result has {entries:,} neighbours and needs {size / 2**30:,.1f} GiB; "
            "query fewer rows at a time, lower k or r, or use count_radius"
        ) from None
