"""Up to 12 dimensions: `build_index` against the fastest peer, build and query apart."""

from dataclasses import replace

import cases
import numpy as np
import pytest
from outcome import THREADS, against_peers, on_one_thread_and_all
from synthetic import uniform

from vicinal.harness.contestants import BUILD_INDEX, KD_TREE

PATIENCE = 0.4

# For the worst case and for the geometric mean.
TARGETS = {"query": (3, 6), "build": (2, 4)}
KD_TREE_TARGETS = {"query": (1.3, 2), "build": (1, 1.5)}

KD_TREE_CASES = ("uniform 3-D float32, 1M, k=10", "uniform 8-D, 200k, k=10", "lidar_autzen, k=1")
VARIANT_CASES = ("uniform 3-D, 30k, k=10", "lidar_lonestar, k=8", "magic 10-D, k=5")


def record_parts(record, outcome, case, label, targets=TARGETS, ours=BUILD_INDEX):
    for part, (worst, mean) in targets.items():
        fields = outcome.ratio(part, ours)
        record(**fields, group=f"{part}, {label}", case=case, target=worst, mean_target=mean)


@on_one_thread_and_all
@pytest.mark.parametrize("case", cases.FEW_DIMENSIONS)
def test_default(contest, record, case, workers):
    with_tree = workers == 1 and case in KD_TREE_CASES
    job = cases.job(case)
    contestants = (KD_TREE, *against_peers(job)) if with_tree else against_peers(job)
    outcome = contest(job, contestants, PATIENCE, workers)
    record_parts(record, outcome, case, THREADS[workers])
    if with_tree:
        record_parts(record, outcome, case, "KDTree, one thread", KD_TREE_TARGETS, KD_TREE)


@pytest.mark.large
@on_one_thread_and_all
@pytest.mark.parametrize("case", cases.FEW_DIMENSIONS_LARGE)
def test_large(contest, record, case, workers):
    job = cases.job(case)
    outcome = contest(job, against_peers(job), 15 * PATIENCE, workers)
    record_parts(record, outcome, case, THREADS[workers])


@pytest.mark.parametrize("variant", ["p=1", "p=inf", "weights"])
@pytest.mark.parametrize("case", VARIANT_CASES)
def test_other_distances(contest, record, case, variant):
    job = cases.job(case)
    changes = {
        "p=1": {"p": 1},
        "p=inf": {"p": np.inf},
        "weights": {"weights": np.geomspace(0.5, 3, job.n_features)},
    }
    job = replace(job, **changes[variant])
    outcome = contest(job, against_peers(job), PATIENCE)
    record(
        **outcome.ratio("query"),
        group="query, other distances",
        case=f"{case}, {variant}",
        target=2,
    )


@pytest.mark.parametrize("case", [*VARIANT_CASES, "uniform 3-D, 1M, k=1"])
def test_avx2(contest, record, case):
    job = cases.job(case)
    outcome = contest(job, against_peers(job), PATIENCE, avx2=True)
    record_parts(record, outcome, case, "AVX2", {"query": (2, None), "build": (2, None)})


@on_one_thread_and_all
@pytest.mark.parametrize(("n_queries", "k"), [(10, 1), (100, 5)])
def test_100_points(contest, record, n_queries, k, workers):
    job = cases.drawn(uniform, 100, 3, n_queries, k)
    outcome = contest(job, against_peers(job), PATIENCE, workers)
    case = f"100 points, {n_queries} queries, k={k}, build and query, {THREADS[workers]}"
    record(**outcome.ratio("total"), group="small jobs", case=case, target=1)


@on_one_thread_and_all
@pytest.mark.parametrize(("n", "k"), [(100, 5), (100_000, 1), (100_000, 10)])
def test_10_queries_a_call(contest, record, n, k, workers):
    job = replace(cases.drawn(uniform, n, 3, 2000, k), batch=10)
    case = f"{n:,} points, 200 calls of 10 queries, k={k}, {THREADS[workers]}"
    outcome = contest(job, against_peers(job), PATIENCE, workers)
    record(**outcome.ratio("query"), group="small jobs", case=case, target=1)
