"""Fixtures that time us beside peers, and the closing table of ratios."""

import contextlib
import dataclasses
import functools
import os
from pathlib import Path

# These could hold the peers in this process to slow kernels. OpenBLAS reads them as it loads.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)

import pytest
import ratios
from outcome import Outcome
from threadpoolctl import threadpool_limits

import vicinal
from vicinal._common.cores import count_workers
from vicinal.harness.arena import Arena
from vicinal.harness.blas import blas_kernel
from vicinal.harness.clock import best_of, seconds_of, wait_until_idle

# Seconds of repeats for each contestant of `race`.
BUDGET = 0.6

HELD_TO_AVX2 = {
    "VICINAL_SIMD": "avx2",
    "FAISS_SIMD_LEVEL": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}

RATIOS = pytest.StashKey[list]()


def pytest_addoption(parser):
    group = parser.getgroup("vicinal")
    group.addoption(
        "--ratios", type=Path, default=ratios.DEFAULT_FILE, help="the JSON file to update"
    )
    group.addoption("--large", action="store_true", help="also run the cases of 10M points")
    group.addoption(
        "--patience",
        type=float,
        default=1,
        help="multiply the time that contests may spend on repeats and on slow contestants",
    )
    group.addoption(
        "--shrink", type=int, default=1, help="divide the contests' sizes, for a quick trial"
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "large: runs only with --large")
    config.stash[RATIOS] = []
    # The closing table holds the same times; pytest-benchmark's is for comparing saved runs.
    config.option.benchmark_quiet = not config.option.benchmark_compare


def pytest_runtest_setup(item):
    if item.get_closest_marker("large") and not item.config.option.large:
        pytest.skip("needs --large")


@pytest.fixture
def one_thread(monkeypatch):
    """Hold vicinal, and the OpenMP and BLAS libraries loaded so far, to one thread."""
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    with threadpool_limits(1):
        yield


@pytest.fixture
def record(request, benchmark):
    """Add a case to the closing table; the keywords are the fields of `ratios.Ratio`.

    The group defaults to the test's name, and the case to its parameters.
    """
    name = request.node.originalname.removeprefix("test_").replace("_", " ")

    def add(ours, peers, group=name, case=benchmark.param or name, **fields):
        subject = request.path.stem.removeprefix("test_").replace("_", " ")
        if request.config.option.shrink > 1:  # a trial must not pass for the real case
            subject += f" at 1/{request.config.option.shrink} size"
        ratio = ratios.Ratio(subject, group, case, ours, peers, **fields)
        request.config.stash[RATIOS].append(ratio)
        ratios.save(ratio, request.config.option.ratios)  # at once, in case the run is cut short
        if ratio.unit == "seconds":
            benchmark.group, benchmark.name = f"{subject}: {group}", case
            benchmark.fullname = "::".join(ratio.key)
            # pytest-benchmark has no public way to take a time that was measured elsewhere.
            benchmark._make_stats(iterations=1).update(ours)
        return ratio

    yield add
    benchmark._mode = "recorded"


@pytest.fixture
def time_of():
    """The best time of a callable, which is repeated less if it is far behind the `leader`."""

    def best_time(action, leader=float("inf")):
        wait_until_idle()
        return best_of(functools.partial(seconds_of, action), BUDGET, leader)

    return best_time


@pytest.fixture
def race(record, time_of):
    """Time the callable `ours` beside a dict of named callables, in this process.

    `scale` maps the name of a peer that does only a sample of the job to the factor that
    makes its time whole. Other keywords (`case`, `group`, `note`) go to `record`.
    """

    for name in vicinal.__all__:
        getattr(vicinal, name)  # or the first timing would include an import

    def run(ours, peers, target=None, scale=None, **fields):
        our_time = time_of(ours)
        times = {}
        for name, action in peers.items():
            factor = (scale or {}).get(name, 1)
            leader = min(times.values(), default=float("inf"))
            label = name if factor == 1 else f"{name} (sampled)"
            times[label] = factor * time_of(action, leader / factor)
        return record(our_time, times, target=target, blas_kernel=blas_kernel(), **fields)

    return run


@pytest.fixture(scope="session")
def contest(pytestconfig):
    """Race contestants on a job, each in its own process, and give an `Outcome`.

    `workers` is 1, or -1 for all cores. Processes are kept, since some take seconds to import.
    """
    options = pytestconfig.option
    with contextlib.ExitStack() as stack:

        @functools.cache
        def arena(threads, avx2):
            return stack.enter_context(Arena(threads, HELD_TO_AVX2 if avx2 else {}))

        def run(job, contestants, patience, workers=1, avx2=False):
            if options.shrink > 1:
                job = _shrunk(job, options.shrink)
            if avx2:
                contestants = [each for each in contestants if not each.environment]
            racing = arena(count_workers(workers), avx2)
            return Outcome(racing.race(job, contestants, patience * options.patience))

        yield run


def _shrunk(job, factor):
    points = job.points[: max(len(job.points) // factor, 2 * job.k, 100)]
    queries = None if job.queries is None else job.queries[: max(job.n_queries // factor, 10)]
    return dataclasses.replace(job, points=points, queries=queries)


def pytest_terminal_summary(terminalreporter, config):
    found = config.stash[RATIOS]
    if not found:
        return
    terminalreporter.section("best peer / vicinal")
    for (subject, name), group in ratios.by_group(found).items():
        terminalreporter.line(f"\n{subject}: {name}", bold=True)
        rows = [ratio.cells() for ratio in group]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            terminalreporter.line(
                "  " + "  ".join(map(str.ljust, row, widths, strict=True)).rstrip()
            )
        if len(group) > 1:
            terminalreporter.line(f"  {ratios.summary(group)}")
    terminalreporter.line(f"\nwritten to {config.option.ratios}")
