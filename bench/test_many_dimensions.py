"""From 16 dimensions: build plus query of `build_index` against the fastest peer."""

from dataclasses import replace

import cases
import numpy as np
import pytest
from outcome import THREADS, against_peers, on_one_thread_and_all

import vicinal
from vicinal.harness.contestants import (
    BUILD_INDEX,
    FAISS_FLAT,
    FAISS_FLAT_SKYLAKE,
    FAISS_SKYLAKE,
)

PATIENCE = 4
TARGETS = {"target": 2.5, "mean_target": 5}

VARIANT_CASES = ("letter 16-D, k=5", "Gaussian 32-D, 100k, k=10", "wordllama 256-D, k=10")


def first_queries(case, count, **changes):
    job = cases.job(case)
    return replace(job, queries=job.queries[:count], **changes)


@on_one_thread_and_all
@pytest.mark.parametrize(
    "case",
    [
        *cases.MANY_DIMENSIONS,
        *(pytest.param(case, marks=pytest.mark.large) for case in cases.MANY_DIMENSIONS_LARGE),
    ],
)
def test_default(contest, record, case, workers):
    job = cases.job(case)
    outcome = contest(job, against_peers(job), PATIENCE, workers)
    group = f"build and query, {THREADS[workers]}"
    record(**outcome.ratio("total"), group=group, case=case, **TARGETS)


@pytest.mark.parametrize("case", VARIANT_CASES)
def test_avx2(contest, record, case):
    job = cases.job(case)
    outcome = contest(job, against_peers(job), PATIENCE, avx2=True)
    record(**outcome.ratio("total"), group="build and query, all held to AVX2", target=1)


@pytest.mark.parametrize("batch", [1, 10, 100])
@pytest.mark.parametrize("case", VARIANT_CASES)
def test_small_batches(contest, record, case, batch):
    job = first_queries(case, max(30, 4 * batch), batch=batch)
    outcome = contest(job, (BUILD_INDEX, FAISS_FLAT, FAISS_FLAT_SKYLAKE, FAISS_SKYLAKE), PATIENCE)
    label = f"{case}, {job.n_queries // batch} calls of {batch}"
    record(**outcome.ratio("query"), group="small batches on a built index", case=label, target=2)


@pytest.mark.parametrize("case", VARIANT_CASES)
def test_one_call_on_fresh_data(contest, record, case):
    """faiss's flat index copies the data, as we must, and prepares nothing."""
    outcome = contest(
        first_queries(case, 10), (BUILD_INDEX, FAISS_FLAT, FAISS_FLAT_SKYLAKE), PATIENCE
    )
    record(**outcome.ratio("total"), group="build and 10 queries", target=1)


@pytest.mark.parametrize("p", [1, np.inf], ids=["p=1", "p=inf"])
@pytest.mark.parametrize("case", VARIANT_CASES)
def test_other_distances(contest, record, case, p):
    job = first_queries(case, 500, p=p)
    outcome = contest(job, against_peers(job), PATIENCE / 2)
    record(
        **outcome.ratio("total"),
        group="build and query, other distances",
        case=f"{case}, p={p}",
        target=3,
    )


@pytest.mark.parametrize("case", [*VARIANT_CASES, "table 5,000 x 36, k=5"])
def test_classifier_beside_its_search(race, case):
    job = cases.job(case)
    labels = np.random.default_rng(0).integers(0, 10, len(job.points))
    race(
        lambda: vicinal.KNeighborsClassifier(job.k).fit(job.points, labels).predict(job.queries),
        {"the search alone": lambda: vicinal.build_index(job.points).query(job.queries, job.k)},
        target=1 / 1.15,
    )
