"""The compiled core, loaded at the highest SIMD level that the CPU and VICINAL_SIMD allow."""

import os
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from vicinal._core.cpu import supported_levels

# In rising order, each with the level at which all but the screen runs.
LEVELS = {
    "baseline": "baseline",
    "dotprod": "baseline",
    "avx2": "avx2",
    "avx2vnni": "avx2",
    "avx512": "avx512",
    "avx512vnni": "avx512",
}


def available_levels() -> list[str]:
    """Those that this CPU can run and the compiler could build, in rising order."""
    return [level for level in supported_levels() if find_spec(f"{__name__}.screen_{level}")]


def _choose_level() -> str:
    names = list(LEVELS)
    cap = os.environ.get("VICINAL_SIMD", "").strip().lower() or names[-1]
    if cap not in names:
        raise ValueError(f"VICINAL_SIMD must be one of {', '.join(names)}; got {cap!r}")
    return [level for level in available_levels() if level in names[: names.index(cap) + 1]][-1]


_LEVEL = _choose_level()


def simd_level() -> str:
    """Name the instruction set in use.

    On x86-64 it is "baseline", "avx2", "avx2vnni", "avx512" or "avx512vnni", and on aarch64
    "baseline" or "dotprod". The environment variable ``VICINAL_SIMD``, read at import, caps it.
    Answers never depend on it.

    Examples
    --------
    >>> import vicinal
    >>> vicinal.simd_level().startswith(("baseline", "dotprod", "avx"))
    True
    """
    return _LEVEL


def __getattr__(name: str) -> ModuleType:
    """Make ``from vicinal._core import kdtree`` give the build of it for the level in use."""
    level = _LEVEL if name == "screen" else LEVELS[_LEVEL]
    build = f"{__name__}.{name}_{level}"
    if find_spec(build) is None:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(build)
