"""The compiled core, loaded at the highest SIMD level that the CPU and VICINAL_SIMD allow."""

import os
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from vicinal._core.cpu import supported_levels

LEVELS = ("baseline", "avx2", "avx512", "avx512vnni")


def _choose_level() -> str:
    cap = os.environ.get("VICINAL_SIMD", "").strip().lower() or LEVELS[-1]
    if cap not in LEVELS:
        raise ValueError(f"VICINAL_SIMD must be one of {', '.join(LEVELS)}; got {cap!r}")
    return supported_levels()[: LEVELS.index(cap) + 1][-1]


_LEVEL = _choose_level()


def simd_level() -> str:
    """Name the instruction set in use: "baseline", "avx2", "avx512" or "avx512vnni".

    The environment variable ``VICINAL_SIMD``, read at import, caps it. Answers never depend on it.

    Examples
    --------
    >>> import vicinal
    >>> vicinal.simd_level() in ("baseline", "avx2", "avx512", "avx512vnni")
    True
    """
    return _LEVEL


def _load(name: str) -> ModuleType:
    # Only the screen has a use for VNNI.
    level = _LEVEL if name == "screen" else _LEVEL.removesuffix("vnni")
    return import_module(f"vicinal._core.{name}_{level}")


if TYPE_CHECKING:
    from vicinal._core import (
        bounding,
        brute,
        clusters,
        encoding,
        gathering,
        grid,
        kdtree,
        kernels,
        screen,
        search,
        splitting,
        transforms,
    )
else:
    bounding = _load("bounding")
    brute = _load("brute")
    clusters = _load("clusters")
    encoding = _load("encoding")
    gathering = _load("gathering")
    grid = _load("grid")
    kdtree = _load("kdtree")
    kernels = _load("kernels")
    screen = _load("screen")
    search = _load("search")
    splitting = _load("splitting")
    transforms = _load("transforms")

__all__ = [
    "LEVELS",
    "bounding",
    "brute",
    "clusters",
    "encoding",
    "gathering",
    "grid",
    "kdtree",
    "kernels",
    "screen",
    "search",
    "simd_level",
    "splitting",
    "transforms",
]
