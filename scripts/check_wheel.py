"""Check that the installed wheel holds every SIMD level, and selects the best that can run.

NumPy, which detects the CPU's features for itself, is the judge of that.
"""

import platform
from importlib.metadata import files

from numpy._core._multiarray_umath import __cpu_features__ as cpu_has

import vicinal
from vicinal._core import LEVELS

modules = {
    file.name.partition(".")[0] for file in files("vicinal") if file.suffix in (".so", ".pyd")
}
level = vicinal.simd_level()
if platform.machine() in ("x86_64", "AMD64"):
    vectorised = [name.removesuffix("_baseline") for name in modules if name.endswith("_baseline")]
    wanted = {f"{name}_{each}" for name in vectorised for each in ("avx2", "avx512")}
    wanted |= {f"screen_{each}" for each in LEVELS if each != "dotprod"}
    assert wanted <= modules, f"missing: {sorted(wanted - modules)}"
    best = "avx512" if cpu_has["AVX512_SKX"] else "avx2" if cpu_has["AVX2"] else "baseline"
    assert LEVELS[level] == best, level
    assert (level == "avx512vnni") == cpu_has["AVX512VNNI"], level
else:
    assert (level == "dotprod") == cpu_has["ASIMDDP"], level
print(f"{platform.system()} {platform.machine()}: the wheel selects {level}")
