"""The comparison harness: its policy on a simulated clock, and whole races in real processes."""

import json
import math
import os
import platform
import signal
import subprocess
import sys
import time
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest

from vicinal.__main__ import main
from vicinal.harness import Report, Result, clock, compare, comparison, contestants, worker
from vicinal.harness.agreement import agreements
from vicinal.harness.arena import Arena
from vicinal.harness.contestants import Contestant
from vicinal.harness.job import Job
from vicinal.harness.measure import measure
from vicinal.harness.result import Lead

RNG = np.random.default_rng(0)
POINTS, QUERIES = RNG.random((300, 16)), RNG.random((50, 16))
JOB = Job(POINTS, QUERIES, 3)
OURS = {"vicinal.KDTree", "vicinal.EliasGrid", "vicinal.BruteForce"}
HASTE = 0.05  # a patience that leaves no time for repeats


def ranking(queries, points=POINTS):
    return np.linalg.norm(queries[:, None] - points, axis=2).argsort(axis=1)


@pytest.mark.parametrize("n_queries", [1, 7, 9, 64, 1001])
def test_samples_are_nested_and_end_with_every_row(n_queries):
    job = Job(POINTS, np.zeros((n_queries, 16)), 1)
    whole = job.sample_rows(n_queries)
    assert sorted(whole) == list(range(n_queries))
    for count in range(1, n_queries):
        assert np.array_equal(job.sample_rows(count), whole[:count])


def test_a_sample_is_spread_over_the_queries():
    rows = Job(POINTS, np.zeros((8000, 16)), 1).sample_rows(32)
    assert np.bincount(rows // 1000).tolist() == [4] * 8


@pytest.mark.parametrize("scale", [1, 1e200, 1e-200])
def test_agreement_counts_the_rows_with_a_wrong_repeated_or_invalid_id(scale):
    ranked = ranking(QUERIES[JOB.sample_rows(50)])
    exact, flawed = ranked[:, :3], ranked[:, :3].copy()
    flawed[0, 2], flawed[1, 2], flawed[2, 2], flawed[3, 0] = ranked[0, 3], ranked[1, 0], -1, 300
    job = Job(POINTS * scale, QUERIES * scale, 3)
    answers = [flawed, exact, exact[:, ::-1], flawed[:8]]
    assert agreements(job, answers) == [46 / 50, 1, 1, 4 / 8]


def test_agreement_allows_ties_in_any_order_and_ignores_the_point_itself():
    job = Job(np.array([[0.0], [1], [2]]), None, 1)
    answers = [[[1], [0], [1]], [[0, 1], [1, 2], [2, 1]], [[0], [1], [2]]]
    assert agreements(job, [np.array(ids) for ids in answers]) == [1, 1, 0]


class Simulation:
    """A contestant whose calls only advance a clock, by the given seconds."""

    def __init__(self, monkeypatch, a_query, a_call=0.0, first_call=0.0, module="numpy"):
        self.now, self.calls = 0.0, []
        self.costs = a_query, a_call, first_call
        self.contestant = Contestant("simulated", module, lambda job, threads: self.methods())
        monkeypatch.setattr(time, "perf_counter", lambda: self.now)

    def methods(self):
        a_query, a_call, first_call = self.costs

        def build(points):
            self.now += 0.01
            return [first_call]

        def search(index, queries, k):
            self.calls.append(len(queries))
            self.now += a_query * len(queries) + a_call + (index.pop() if index else 0)
            return np.zeros((len(queries), k), int)

        return build, search

    def measure(self, lead=Lead(), batch=None, patience=10):  # noqa: B008
        job = Job(POINTS[:, :1], np.zeros((100_000, 1)), 1, batch=batch)
        return measure(self.contestant, job, 1, lead, patience)[0]


def test_a_contestant_that_would_take_minutes_is_estimated_from_a_sample(monkeypatch):
    slow = Simulation(monkeypatch, a_query=0.003, a_call=0.5)
    result = slow.measure()
    assert result.sample == slow.calls[-1] < 100_000
    assert result.query == pytest.approx(300.5)  # the cost of a call is counted once
    assert slow.now < 15


def test_only_a_contestant_in_reach_of_the_lead_answers_every_query(monkeypatch):
    assert Simulation(monkeypatch, 5e-5).measure(Lead(0.01, 4, 4.01)).sample is None
    straggler = Simulation(monkeypatch, 5e-5)
    result = straggler.measure(Lead(0.01, 1, 1.01))
    assert result.sample is not None
    assert result.query == pytest.approx(5)
    assert straggler.now < 1.5


@pytest.mark.parametrize(
    ("times", "rounds"),
    [([0.3] + [0.1] * 9, 5), ([0.3] * 10, 2), ([3.5] * 10, 1)],
    ids=["slow only when cold", "clearly slower", "too long to repeat"],
)
def test_repeats_go_to_those_that_could_win(monkeypatch, times, rounds):
    made = []
    monkeypatch.setattr(time, "perf_counter", lambda: sum(made))

    def run():
        made.append(times[len(made)])
        return made[-1]

    assert clock.best_of(run, budget=1, leader=0.1) == min(times)
    assert len(made) == rounds


def test_cold_memory_is_not_charged_however_short_the_patience(monkeypatch):
    simulation = Simulation(monkeypatch, a_query=1e-4, module="vicinal")

    def cold_at_first(call):
        delays = [0.4]

        def delayed(*arguments):
            simulation.now += delays.pop() if delays else 0
            return call(*arguments)

        return delayed

    calls = tuple(map(cold_at_first, simulation.methods()))
    simulation.methods = lambda: calls
    result = simulation.measure(patience=0.3)
    assert (result.build, result.query) == pytest.approx((0.01, 10))


def test_work_that_we_put_off_counts_in_every_round(monkeypatch):
    lazy = Simulation(monkeypatch, a_query=1e-6, first_call=0.2, module="vicinal")
    assert lazy.measure().query == pytest.approx(0.3)
    assert lazy.calls.count(100_000) > 1


def test_batches_go_to_an_index_in_use(monkeypatch):
    lazy = Simulation(monkeypatch, a_query=1e-6, a_call=1e-4, first_call=0.2, module="vicinal")
    assert lazy.measure(batch=100).query == pytest.approx(0.2)
    assert set(lazy.calls) == {100}


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(2.5e-6, "2.5 us"), (9.996e-4, "1 ms"), (0.01234, "12.3 ms"), (75, "75 s"), (7200, "120 min")],
)
def test_seconds_are_shown_with_a_unit(seconds, text):
    assert clock.format_seconds(seconds) == text


def stub(action, job, threads):
    """Builds by calling `action`, and answers by NumPy."""
    return lambda points: (points, action()), lambda index, queries, k: ranking(queries)[:, :k]


def stubs(**actions):
    return [Contestant(name, "numpy", partial(stub, action)) for name, action in actions.items()]


def test_memory_is_what_the_index_holds_and_a_failure_spoils_no_other_result():
    entrants = stubs(
        crashes=partial(signal.raise_signal, signal.SIGTERM),
        raises=partial(int, "text"),
        holds=partial(np.ones, 5_000_000),
    )
    absent = Contestant("absent", "no_such_module", print)
    with Arena(1) as arena:
        crashed, raised, held = arena.race(JOB, [absent, *entrants], HASTE)
    assert crashed.error.startswith(("crashed (Terminated", "exited with status 3"))
    assert raised.error.startswith("ValueError: invalid literal")
    assert held.agreement == 1
    assert held.memory == pytest.approx(40e6, rel=0.1)


def test_a_contestant_that_hangs_is_stopped(monkeypatch):
    monkeypatch.setattr(worker, "_LEAST_TIME_LIMIT", 0.3)
    with Arena(1) as arena:
        (result,) = arena.race(JOB, stubs(hangs=partial(time.sleep, 600)), patience=0.001)
    assert result.error == "stopped after 300 ms"


def test_every_installed_contestant_is_called_rightly():
    everyone = [each for each in vars(contestants).values() if isinstance(each, Contestant)]
    jobs = [
        Job(POINTS.astype(np.float32), QUERIES, 1),
        replace(JOB, queries=None),
        replace(JOB, p=1, weights=np.arange(1.0, 17)),
        replace(JOB, p=math.inf, batch=7),
        replace(JOB, metric="cosine"),
        Job(POINTS[:, :2], None, 3, metric="haversine"),
    ]
    with Arena(1) as arena:
        for job in jobs:
            results = arena.race(job, everyone, HASTE)
            assert {result.name for result in results} >= {*OURS, "SciPy", "scikit-learn brute"}
            assert [result for result in results if result.agreement != 1] == []


@pytest.mark.parametrize(
    ("dims", "tree", "brute"),
    [(7, True, False), (8, True, True), (32, True, True), (33, False, True)],
)
def test_trees_and_brute_force_both_race_where_either_could_win(dims, tree, brute):
    peers = contestants.peers_for(Job(np.zeros((9, dims)), None, 1, p=1))
    assert (contestants.SCIPY in peers, contestants.FAISS in peers) == (tree, brute)


def test_a_peer_inherits_no_blas_kernel_and_reports_the_one_that_ran(monkeypatch):
    def kernel(**variables):
        with Arena(1, variables) as arena:
            return arena.race(JOB, [contestants.SKLEARN_BRUTE], HASTE)[0].details["blas_kernel"]

    if platform.machine() not in ("x86_64", "AMD64") or sys.platform == "darwin":
        pytest.skip("SciPy has no OpenBLAS for x86 here")
    monkeypatch.setenv("OPENBLAS_CORETYPE", "Nehalem")
    assert kernel(OPENBLAS_CORETYPE="Nehalem") == "Nehalem" != kernel()


def report_of(*results):
    return Report(JOB, 2, list(results))


def test_the_advice_passes_over_wrong_answers_and_marks_samples():
    report = report_of(
        Result("broken", error="crashed"),
        Result("SciPy", 1.0, 5.0, 2_500_000, 1.0, sample=32),
        Result("vicinal.KDTree", 2.0, 0.5, 0, 1.0),
        Result("vicinal.EliasGrid", 1.0, 1.0, 0, 1.0),
        Result("faiss", 0.0, 0.1, 0, 0.75),
    )
    lines = [" ".join(line.split()) for line in str(report).splitlines()]
    assert report.best.name == "vicinal.EliasGrid"
    assert lines[3:] == [
        "faiss 0 us 100 ms 100 ms < 1 MB 75.0%",
        "vicinal.EliasGrid 1 s 1 s 2 s < 1 MB 100.0%",
        "vicinal.KDTree 2 s 500 ms 2.5 s < 1 MB 100.0%",
        "SciPy 1 s ~5 s ~6 s 2.5 MB 100.0%",
        "~ estimated from a sample of the queries",
        "broken failed: crashed",
        "",
        "Use vicinal.EliasGrid: the fastest exact search to build and query.",
        "It is 3.0x as fast as SciPy.",
        "To build once and query often, use vicinal.KDTree: its queries are 2.0x as fast.",
    ]
    assert json.loads(json.dumps(report.to_dict(), allow_nan=False))["best"] == report.best.name


def test_a_peer_that_wins_is_recommended():
    report = report_of(Result("vicinal.KDTree", 1, 1, 0, 1.0), Result("SciPy", 1, 0.5, 0, 1.0))
    assert str(report).splitlines()[-1].startswith("Use SciPy")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"k": 0}, "k must"),
        ({"k": 1.5}, "k must"),
        ({"k": 300}, "at least 301 rows"),
        ({"p": 0.5}, "p must"),
        ({"p": math.nan}, "p must"),
        ({"metric": "jaccard"}, "metric must"),
        ({"metric": "haversine"}, "latitude"),
        ({"patience": 0}, "patience"),
        ({"workers": 0}, "workers"),
        ({"queries": QUERIES[:, :3]}, "3 columns"),
        ({"queries": QUERIES[:0]}, "no rows"),
        ({"queries": QUERIES * np.inf}, "queries"),
        ({"queries": np.ma.masked_greater(QUERIES, 0.5)}, "mask"),
    ],
)
def test_bad_arguments_are_refused_before_any_race(arguments, message):
    with pytest.raises(ValueError, match=message):
        compare(POINTS, **arguments)


def test_a_script_needs_no_main_guard_and_is_left_no_process(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import psutil, vicinal\n"
        "print('started')\n"
        "report = vicinal.harness.compare([[i, i % 7] for i in range(99)], 2, peers=False)\n"
        "print([result.agreement for result in report.results])\n"
        "print(psutil.Process().children())\n"
    )
    output = subprocess.check_output([sys.executable, script], text=True)
    assert output.splitlines() == ["started", "[1.0, 1.0, 1.0]", "[]"]


def test_the_command_prints_a_table_and_writes_json_and_a_plot(tmp_path, monkeypatch):
    pytest.importorskip("matplotlib")
    np.save(tmp_path / "X.npy", np.asfortranarray(POINTS * 99).astype(np.uint8))
    np.save(tmp_path / "Q.npy", QUERIES * 99)
    arguments = "compare X.npy -k 4 --queries Q.npy --json out.json --plot out.png --no-peers"
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    command = [sys.executable, "-m", "vicinal", *arguments.split()]
    output = subprocess.check_output(command, cwd=tmp_path, text=True)
    saved = json.loads((tmp_path / "out.json").read_text(), parse_constant=pytest.fail)
    assert (saved["n_points"], saved["n_queries"], saved["k"]) == (300, 50, 4)
    assert {result["name"]: result["agreement"] for result in saved["results"]} == dict.fromkeys(
        OURS, 1
    )
    assert f"Use {saved['best']}" in output
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing.npy", "missing.npy"),
        (".", "directory|denied"),
        ("empty.npy", "not a .npy or .npz file"),
        ("text.npy", "not a .npy or .npz file"),
        ("cut.npy", "not a .npy or .npz file"),
        ("header.npy", "not a .npy or .npz file"),
        ("archive.npz", "archive.npz:NAME; the file holds ['X', 'y']"),
        ("archive.npz:Z", "the file holds"),
        ("objects.npy", "not a .npy or .npz file"),
        ("words.npy", "X"),
        ("flat.npy", "X"),
        ("nan.npy", "row 1"),
        ("good.npy --queries missing.npy", "missing.npy"),
        ("good.npy -k 0", "k must"),
        ("good.npy --json nowhere/out.json", "cannot write"),
        ("good.npy --plot out.text", "format|matplotlib"),
    ],
)
def test_a_bad_file_gets_one_line_and_a_failing_status(
    tmp_path, monkeypatch, capsys, arguments, message
):
    monkeypatch.chdir(tmp_path)
    arrays = {"good": POINTS, "flat": POINTS[0], "nan": [[0], [np.nan]], "words": [["a"], ["b"]]}
    for name, array in (arrays | {"objects": [[None]]}).items():
        np.save(name, array)
    np.savez("archive", X=POINTS, y=POINTS[:, 0])
    good = (tmp_path / "good.npy").read_bytes()
    damaged = {"empty": b"", "text": b"1,2\n3,4\n", "cut": good[:999]}
    for name, content in (damaged | {"header": good.replace(b"}", b"(", 1)}).items():
        (tmp_path / f"{name}.npy").write_bytes(content)

    assert main(["compare", *arguments.split()]) == 1
    output, error = capsys.readouterr()
    assert not output
    assert error.count("\n") == 1
    assert any(part in error for part in message.split("|"))


@pytest.mark.parametrize("file", ["one.npz", "two.npz:X"])
def test_the_command_takes_an_archive_and_a_metric(tmp_path, monkeypatch, capsys, file):
    monkeypatch.chdir(tmp_path)
    np.savez("one", POINTS)
    np.savez_compressed("two", Q=QUERIES, X=POINTS)
    assert main(f"compare {file} --queries two.npz:Q --metric cosine --no-peers".split()) == 0
    output = capsys.readouterr().out
    assert output.startswith("300 x 16 float64, 50 queries, k = 5, cosine,")
    assert output.count("100.0%") == len(OURS)


def test_the_advice_for_a_csv_file_converts_it(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.savetxt("table.csv", POINTS, delimiter=",")
    assert main(["compare", "table.csv"]) == 1
    exec(capsys.readouterr().err.split('"')[1])
    assert np.array_equal(np.load("points.npy"), POINTS)


def test_queries_go_by_column_name():
    X = pd.DataFrame({"a": [0, 1], "b": [2, 3]})
    assert comparison._checked_job(X, 1, X[["b", "a"]], 2, "l2").queries.tolist() == [
        [0, 2],
        [1, 3],
    ]
