"""Answers are the same, bit for bit, at every SIMD level, worker count, batch size and k."""

import hashlib
import json

import numpy as np
import pytest
from driver import (
    EFFORT,
    STRUCTURES,
    Scenario,
    arrays_of,
    ask,
    assert_same,
    each_structure,
    random_scenario,
)
from point_sets import KINDS
from processes import run_capped_at

import vicinal
from vicinal._core import available_levels


def scenarios():
    for seed in range(250 * EFFORT):
        yield f"seed {seed}", random_scenario(seed)
    rng = np.random.default_rng(0)
    for kind, make in KINDS.items():
        rows = make(rng, (4500, 13))
        yield f"screened {kind}", Scenario(rows[:4200], rows[4200:], 4)
    rows = rng.random((1100, 150)) < 0.4
    yield "bits", Scenario(rows[:1001], rows[1001:], 4, {"p": 0})
    for metric, d in (("cosine", 3), ("cosine", 50), ("haversine", 2), ("mahalanobis", 11)):
        rows = rng.uniform(-1.5, 1.5, (900, d))
        params = {"V": np.eye(d) + 0.5} if metric == "mahalanobis" else None
        options = {"metric": metric, "metric_params": params}
        yield f"{metric} {d}", Scenario(rows[:700], rows[700:], 4, options)


def digests():
    found = {}
    for name, scenario in scenarios():
        for structure in STRUCTURES:
            answers = ask(structure(scenario.X, **scenario.metric), scenario).values()
            content = b"".join(array.tobytes() for each in answers for array in arrays_of(each))
            found[f"{name}, {structure.__name__}"] = hashlib.sha256(content).hexdigest()
    return found


@pytest.fixture(scope="module")
def our_digests():
    return digests()


@pytest.mark.parametrize("level", available_levels())
def test_every_other_simd_level_gives_the_same_bits(level, our_digests):
    if level == vicinal.simd_level():
        pytest.skip("this process runs at that level")
    process = run_capped_at(level, __file__)
    assert process.returncode == 0, process.stderr
    level_used, theirs = json.loads(process.stdout)
    assert level_used == level
    assert [name for name in our_digests if theirs[name] != our_digests[name]] == []


def test_an_unknown_simd_level_is_refused():
    assert "VICINAL_SIMD must be" in run_capped_at("sse9", "-c", "import vicinal").stderr


@each_structure
@pytest.mark.parametrize(("kind", "d"), [("tenths", 3), ("tight_clusters", 2), ("lattice", 20)])
def test_workers_change_nothing(structure, kind, d):
    n = 60_000 if d < 10 and structure is not vicinal.BruteForce else 3000
    rows = KINDS[kind](np.random.default_rng(d), (n + 2500, d))
    scenario = Scenario(rows[:n], rows[n:], 6)
    expected = ask(structure(scenario.X, workers=1), scenario)
    for workers in (2, 7):
        for question, answer in ask(structure(scenario.X, workers=workers), scenario).items():
            assert_same(answer, expected[question], f"{workers} workers: {question}")


@each_structure
@pytest.mark.parametrize(
    ("d", "metric"),
    [
        (3, {}),
        (40, {}),
        (40, {"metric": "cosine"}),
        (9, {"metric": "mahalanobis", "metric_params": {"V": np.eye(9) + 0.3}}),
    ],
)
def test_batch_size_and_order_change_nothing(structure, d, metric):
    rng = np.random.default_rng(d)
    X, Q = np.split(KINDS["tenths"](rng, (2300, d)), [2000])
    expected = structure(X, **metric).query(Q, 5)
    for size in (1, 7, 64):
        index = structure(X, **metric)
        parts = [index.query(Q[start : start + size], 5) for start in range(0, len(Q), size)]
        assert_same(tuple(map(np.concatenate, zip(*parts, strict=True))), expected)
    order = rng.permutation(len(Q))
    assert_same(index.query(Q[order], 5), tuple(array[order] for array in expected))


@each_structure
@pytest.mark.parametrize("d", [2, 3, 20])
def test_the_answer_for_k_is_a_prefix_of_the_answer_for_more(structure, d):
    X, Q = np.split(KINDS["tenths"](np.random.default_rng(d), (1540, d)), [1500])
    index = structure(X)
    distances, ids = index.query(Q, 1501)
    for k in [*range(1, 70), 127, 128, 129, 255, 256, 257, 1499, 1500]:
        assert_same(index.query(Q, k), (distances[:, :k], ids[:, :k]), f"k = {k}")


if __name__ == "__main__":
    print(json.dumps([vicinal.simd_level(), digests()]))
