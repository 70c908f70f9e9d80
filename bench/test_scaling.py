"""Time against n, d and k, and which structure wins where: the data of the published plots."""

import math

import pytest
from cases import drawn
from outcome import STRUCTURES
from synthetic import clusters, integer_table, uniform

from vicinal.harness.contestants import BUILD_INDEX, peers_for

PATIENCE = 0.6

BASE = {"n": 100_000, "d": 3, "k": 10}
SWEEPS = {
    "n": (100, 1000, 10_000, 100_000, 1_000_000),
    "d": (1, 2, 4, 8, 16, 32, 64, 128),
    "k": (1, 3, 10, 30, 100, 300, 1000),
}
N_QUERIES = 10_000


@pytest.mark.parametrize(("axis", "value"), [(a, v) for a in SWEEPS for v in SWEEPS[a]])
def test_sweep(contest, record, axis, value):
    size = BASE | {axis: value}
    job = drawn(uniform, n_queries=N_QUERIES, **size)
    outcome = contest(job, (BUILD_INDEX, *STRUCTURES, *peers_for(job)), PATIENCE)
    times = {name: result.total for name, result in outcome.results.items()}
    record(
        **outcome.ratio("total"),
        group=f"build and query against {axis}",
        case=f"{axis} = {value:,}",
        details={"axis": axis, "size": size, "n_queries": N_QUERIES, "times": times},
    )


@pytest.mark.parametrize("d", [1, 2, 3, 5, 8, 12, 16, 32])
@pytest.mark.parametrize("n", [100, 1000, 10_000, 100_000, 1_000_000])
@pytest.mark.parametrize("make", [uniform, clusters])
def test_map(contest, record, make, n, d):
    job = drawn(make, n, d, min(n, N_QUERIES), BASE["k"])
    outcome = contest(job, (BUILD_INDEX, *STRUCTURES), PATIENCE / 2)
    record(
        **outcome.ratio("total", rivals=STRUCTURES),
        group=f"build_index beside the best structure, {make.__name__}",
        case=f"n = {n:,}, d = {d}",
        target=1 / 2,
        mean_target=1 / 1.15,
        details={"map": make.__name__, "n": n, "d": d, "k": job.k},
    )


@pytest.mark.large
@pytest.mark.parametrize("make", [uniform, clusters, integer_table])
def test_ten_times_the_size(contest, record, make):
    """Build and query of 10M points, beside what n log n allows from the time of 1M."""
    sizes = 10**6, 10**7
    small, large = (
        contest(drawn(make, n, 3, n // 5, 10), [BUILD_INDEX], 10)[BUILD_INDEX].total for n in sizes
    )
    growth = sizes[1] * math.log(sizes[1]) / (sizes[0] * math.log(sizes[0]))
    record(large, {"n log n": small * growth}, target=1)
