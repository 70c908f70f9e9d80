"""Which of OpenBLAS's kernels a peer runs. That alone can change its speed fourfold."""

from pathlib import Path

from threadpoolctl import threadpool_info

# These override OpenBLAS's own choices, so a contestant does not inherit them.
OPENBLAS_OVERRIDES = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


def blas_kernel() -> str:
    """The kernel of each OpenBLAS in this process, but for NumPy's copy, which no peer calls."""
    kernels = {
        library["architecture"]
        for library in threadpool_info()
        if library["internal_api"] == "openblas"
        and Path(library["filepath"]).parent.name != "numpy.libs"
    }
    return ", ".join(sorted(filter(None, kernels)))
