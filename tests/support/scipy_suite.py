"""Run SciPy's own k-d tree tests on vicinal.spatial: `python tests/support/scipy_suite.py`."""

import sys

from peer_suite import run_suite

from vicinal.spatial import KDTree, cKDTree

REPLACEMENTS = {"scipy.spatial.KDTree": KDTree, "scipy.spatial.cKDTree": cKDTree}
EXPLANATIONS = {
    "test_kdtree_weights": "calls SciPy's private _build_weights",
    "test_ckdtree_parallel": "expects an error when os.cpu_count is patched to return None",
    "test_kdtree_box_upper_bounds": "expects an error for points outside the box; they wrap",
    "test_immutable": "expects attributes such as `n` to be read-only",
    "test_kdtree_attributes": "expects `data` to be the caller's array; a tree owns its data",
}

if __name__ == "__main__":
    modules = ["scipy.spatial.tests.test_kdtree"]
    sys.exit(run_suite(modules, REPLACEMENTS, EXPLANATIONS, sys.argv[1:]))
