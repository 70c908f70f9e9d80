"""The compiled core, loaded at the highest SIMD level that the CPU and VICINAL_SIMD allow."""

import os
import sys
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, spec_from_file_location

from vicinal._core.base.cpu import supported_levels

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
    return [name for name in supported_levels() if find_spec(f"{__name__}.screen.screen_{name}")]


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


class _LevelFinder:
    """Imports a vectorised module NAME from its build for the level in use, the file NAME_LEVEL."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if not name.startswith(f"{__name__}.") or name.rpartition("_")[2] in LEVELS:
            return None
        build = find_spec(f"{name}_{_LEVEL}") or find_spec(f"{name}_{LEVELS[_LEVEL]}")
        return build and spec_from_file_location(name, build.origin)


sys.meta_path.append(_LevelFinder)
