"""Memory beside its limits, read from the resident size so that no allocator is missed."""

import re
import sys
from pathlib import Path

import cases
import pytest

import vicinal
from vicinal.harness.memory import resident_bytes

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the peak is read from /proc")

# The resident size moves in huge pages, a few of which may be partly used.
GRAIN = 4 * 2**20

TREE_CASES = (
    "uniform 2-D, 1M, k=1",
    "uniform 3-D float32, 1M, k=10",
    "lidar_autzen, k=1",
    "clusters 3-D, 500k, k=10",
    "uniform 8-D, 200k, k=10",
)
SCREEN_CASES = (
    "Gaussian 32-D, 100k, k=10",
    "Gaussian 128-D, 100k, k=10",
    "Fashion-MNIST 784-D, k=10",
)


def growth_during(action):
    """What `action` returns, and the bytes that the process gained: in the end, and at the peak."""
    before = resident_bytes()
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    result = action()
    peak = 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    return result, resident_bytes() - before, peak - before


@pytest.mark.parametrize(
    ("case", "structure"),
    [(case, structure) for case in TREE_CASES for structure in ("KDTree", "EliasGrid")]
    + [(case, "BruteForce") for case in SCREEN_CASES]
    + [
        pytest.param(case, "build_index", marks=pytest.mark.large)
        for case in cases.FEW_DIMENSIONS_LARGE | cases.MANY_DIMENSIONS_LARGE
    ],
)
def test_limits(record, case, structure):
    job, build = cases.job(case), getattr(vicinal, structure)
    points, queries = job.points, job.queries
    build(points[:2000]).query(queries[:1000], job.k)  # loads code and BLAS's buffers

    index, held, build_peak = growth_during(lambda: build(points))
    _, prepared, _ = growth_during(lambda: index.query(queries, job.k) and None)
    answer, _, query_peak = growth_during(lambda: index.query(queries, job.k))

    copies = 2.5 if isinstance(index, vicinal.BruteForce) else 1.5  # a screen may add one
    answer_bytes = sum(array.nbytes for array in answer)
    figures = {
        "held": (held + prepared, copies * points.nbytes + 16 * len(points)),
        "peak of the build": (build_peak, 2 * held),
        # Any limit that is a sum, and not a product, of the two sizes makes the point.
        "peak of a query": (query_peak, points.nbytes + 4 * (queries.nbytes + answer_bytes)),
    }
    for group, (used, limit) in figures.items():
        record(
            max(used, 1), {"limit": limit}, group, f"{case}, {structure}", target=1, unit="bytes"
        )
    assert {group for group, (used, limit) in figures.items() if used > limit + GRAIN} == set()
