"""The compiled core, loaded at the highest SIMD level that the CPU and VICINAL_SIMD allow."""

import os
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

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


def __getattr__(name: str) -> ModuleType:
    """Make ``from vicinal._core import kdtree`` give the build of it for the level in use."""
    # Only the screen has a use for VNNI.
    level = _LEVEL if name == "screen" else _LEVEL.removesuffix("vnni")
    build = f"{__name__}.{name}_{level}"
    if find_spec(build) is None:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(build)
