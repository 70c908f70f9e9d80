"""Fuzz `load` with saved files whose header and arrays are changed, and whose checksums agree.

Such a file may describe a valid index of other points, so the test is that whatever loads
answers as an index built afresh from its points. scripts/sanitize.sh runs this at length.
"""

from collections import Counter

import numpy as np
import pytest
from driver import EFFORT, assert_same, each_structure
from test_storage import contents, forge, tampered

import vicinal

WORDS = ["kdtree", "grid", "brute", "cosine", "haversine", "mahalanobis", "hamming", "inf", "nan"]
ODD_VALUES = [*WORDS, "0", "1", "3.5", 0, 1, -1, 2**31, 2**53, 2**64, 0.5, True, None, [], {}]


def altered(value, rng):
    if isinstance(value, list) and value and rng.random() < 0.8:
        return [altered(item, rng) if rng.random() < 0.5 else item for item in value]
    if type(value) is int and rng.random() < 0.7:
        return int(rng.choice([value - 1, value + 1, value // 2, value * 2, value + 8]))
    return ODD_VALUES[rng.integers(len(ODD_VALUES))]


def mutated(header, arrays, rng):
    header, arrays = dict(header), dict(arrays)
    for _ in range(rng.integers(1, 4)):
        if rng.random() < 0.4:
            key = rng.choice(list(header))
            header[key] = altered(header[key], rng)
            continue
        name = rng.choice(list(arrays))
        if arrays[name].size and arrays[name].nbytes % 8 == 0:
            arrays[name] = tampered(arrays[name], rng)
    return header, arrays


def answers(index, Q):
    """Every kind of search, before and after an update, with ids as places among those in use."""
    found = []
    for _ in range(2):
        hits = index.query_radius(Q, 0.25)
        found.append(index.count_radius(Q, 0.25))
        for distances, ids in (index.query(Q, 3), index.query_self(), (hits.distances, hits.ids)):
            found += [distances, np.searchsorted(index.ids(), ids)]
        index.add(Q)
        index.remove(index.ids()[:2])
    return tuple(found)


def rebuilt(index):
    metric = index.metric
    fresh = vicinal.BruteForce(
        index.points(), p=metric.p, feature_weights=metric.weights, boxsize=metric.periods
    )
    return fresh.with_sums() if metric.gives_sums else fresh


@each_structure
@pytest.mark.parametrize(
    ("d", "dtype", "metric"),
    [
        (2, np.float32, {}),
        (3, np.float64, {"p": 1, "feature_weights": [1, 2, 3], "boxsize": 1}),
        (20, np.float64, {}),
        (2, np.float64, {"metric": "mahalanobis", "metric_params": {"V": [[2, 1], [1, 3]]}}),
    ],
)
def test_a_mutated_file_is_refused_or_answers_for_its_points(structure, d, dtype, metric, tmp_path):
    rng, path, outcomes = np.random.default_rng(d), tmp_path / "index.vicinal", Counter()
    structure(rng.random((400, d)).astype(dtype), **metric).save(path)
    original = contents(path)
    for case in range(60 * EFFORT):
        path.unlink()
        path = tmp_path / f"{case}.vicinal"  # Windows keeps the name of a file while it is mapped.
        forge(path, *mutated(*original, rng))
        try:
            index = vicinal.load(path, mmap=case % 2 == 1)
        except ValueError:
            outcomes["refused"] += 1
            continue
        if index.n_features > 100:  # An empty index may claim any width.
            continue
        Q = rng.random((12, index.n_features))
        fresh = rebuilt(index) if index.metric.name == "minkowski" else None
        try:
            found = answers(index, Q)
        except ValueError as error:
            if "range" not in str(error):
                raise
            continue
        if fresh is not None:
            assert_same(found, answers(fresh, Q), f"case {case}")
        outcomes["answered"] += 1
    assert min(outcomes["refused"], outcomes["answered"]) >= 5
