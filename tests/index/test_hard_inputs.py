"""Valid inputs on which other nearest-neighbour libraries go wrong."""

from decimal import Decimal
from fractions import Fraction

import numpy as np
import oracle
import pandas as pd
import pytest
from driver import Scenario, ask, assert_same, check, check_nearest, each_structure

import vicinal

R = np.random.default_rng
A = np.arange(3.0)[:, None]


@each_structure
def test_ties_go_to_the_lowest_id(structure):
    X, Q = R(0).integers(0, 4, (200, 2)), R(1).integers(0, 4, (50, 2)) + 0.5
    expected = np.linalg.norm(Q[:, None] - X, axis=2).argsort(kind="stable")[:, :5]
    assert_same(structure(X).query(Q, 5)[1], expected)


@each_structure
@pytest.mark.parametrize("offset", [1.7e9, -1e15, 2**53 - 3, np.int32(2**31 - 4), np.float32(1e7)])
def test_far_from_the_origin(structure, offset):
    X = (offset + np.arange(4)).astype(type(offset))[:, None]
    np.testing.assert_equal(structure(X).query(X[-1], 2), ([0, 1], [3, 2]))


@each_structure
def test_float32_rows_far_from_the_origin_find_themselves(structure):
    X = (1e3 + R(0).random((300, 16))).astype("f4")
    rows = np.arange(8000) % 300
    assert_same(structure(X).query(X[rows]), (np.zeros((8000, 1)), rows[:, None]))


@each_structure
def test_float64_queries_are_not_rounded_to_float32_data(structure):
    index = structure(np.array([[1], [1 + 2**-23]], "f4"))
    np.testing.assert_equal(index.query([1 + 2**-24 + 2**-40]), ([2**-24 - 2**-40], [1]))


@each_structure
@pytest.mark.parametrize("p", [1, 2, 3, 1.7, 40, np.inf])
def test_a_distance_used_as_a_radius_finds_its_point(structure, p):
    index, Q = structure([[1, 1, 1]], p=p), np.vstack([[0, 0, 0], R(0).normal(0, 3, (500, 3))])
    distances = index.query(Q)[0][:, 0]
    assert (index.count_radius(Q, distances) == 1).all()
    assert not index.count_radius(Q, np.nextafter(distances, 0)).any()
    assert index.query(Q[0], max_distance=distances[0])[1] == 0


@pytest.mark.parametrize(
    "metric", [{}, {"p": 1}, {"p": 3}, {"p": 1.5}, {"feature_weights": [0.01, 9, 0, 1]}], ids=str
)
@pytest.mark.parametrize("d", [1, 2, 3, 4])
@pytest.mark.parametrize("steps", [12, 2**40])
def test_queries_at_any_distance_outside_the_points(metric, d, steps):
    X = R(d).integers(0, steps, (1500, d)) / steps
    beyond = R(0).choice([-1, 0, 1], (40, d)) * np.logspace(-3, 17, 40)[:, None]
    metric = {name: np.resize(value, d) if name != "p" else value for name, value in metric.items()}
    check(Scenario(X, np.where(beyond, beyond + (beyond > 0), X[:40]), 3, metric))


def test_a_real_power_prunes_for_far_queries_and_among_equal_points():
    X, Q = R(0).random((500_000, 2)), R(1).normal(size=(20_000, 2)) * 1e4
    for points in (X, X.round()):
        check_nearest(points, Q, 2, (vicinal.KDTree, vicinal.EliasGrid), n_checked=1, p=1.5)


@each_structure
def test_a_point_out_of_range_harms_no_answer_that_it_is_not_in(structure):
    X = np.vstack([R(0).random((600, 2)), [1e200, -1e200]])
    assert_same(structure(X).query(X[:50], 3), oracle.query(X[:-1], X[:50], 3))


@each_structure
@pytest.mark.parametrize(
    ("d", "n_values", "dtype"), [(3, 1, "f8"), (1, 2, "f4"), (3, 100, "f8"), (20, 3, "f4")]
)
def test_200_000_duplicates(structure, d, n_values, dtype):
    """Quadratic time would be minutes, except for brute force, which gets fewer."""
    n = 3000 if structure is vicinal.BruteForce else 200_000
    value = np.arange(n) % n_values
    distances, ids = structure(R(0).random((n_values, d)).astype(dtype)[value]).query_self(2)
    lowest = value[:, None] + n_values * np.arange(3)
    others = np.sort(np.where(lowest == np.arange(n)[:, None], n, lowest))[:, :2]
    assert_same((distances, ids), (np.zeros((n, 2)), others))


def unaligned(rows):
    copy = np.empty(rows.size * 8 + 1, np.uint8)[1:].view(float).reshape(rows.shape)
    copy[:] = rows
    return copy


def read_only(rows):
    return np.frombuffer(rows.tobytes()).reshape(rows.shape)


def field_of_records(rows):
    records = np.zeros(len(rows), [("flag", "u1"), ("place", "f8", rows.shape[1])])
    records["place"] = rows
    return records["place"]


FORMS = {
    "Fortran": np.asfortranarray,
    "strided": lambda rows: np.repeat(np.repeat(rows, 2, 0), 3, 1)[::2, ::3],
    "negative strides": lambda rows: rows[::-1, ::-1].copy()[::-1, ::-1],
    "unaligned": unaligned,
    "read-only": read_only,
    "field of records": field_of_records,
    **{dtype: lambda rows, dtype=dtype: rows.astype(dtype) for dtype in "?bBhHiIqQefgO"},
    "big-endian": lambda rows: rows.astype(">f8"),
    "big-endian float32": lambda rows: rows.astype(">f4"),
    "lists": np.ndarray.tolist,
    "tuple of rows": tuple,
    "memoryview": memoryview,
    "matrix": lambda rows: rows.view(np.matrix),
    "nothing masked": lambda rows: np.ma.array(rows, mask=False),
    "Decimal": np.frompyfunc(Decimal, 1, 1),
    "Fraction": np.frompyfunc(Fraction, 1, 1),
    "DataFrame": lambda rows: pd.DataFrame(rows, index=np.arange(len(rows))[::-1]),
    "mixed DataFrame": lambda rows: pd.DataFrame(rows).astype({0: bool, 1: "i1", 2: "f4"}),
    "nullable DataFrame": lambda rows: pd.DataFrame(rows).astype({0: "Int64", 1: "boolean"}),
}


@each_structure
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_any_form_of_array_gives_the_clean_answer(structure, form):
    X, Q = np.split(R(0).integers(0, 2, (110, 9)).astype(float), [100])
    expected = oracle.query(X, Q, 4)
    assert_same(structure(form(X)).query(Q, 4), expected)
    assert_same(structure(X).query(form(Q), 4), expected)


@each_structure
def test_any_form_of_option_gives_the_clean_answer(structure):
    X, mask, radii = R(0).random((50, 2)), R(1).random(50) < 0.5, R(2).random(50).astype("f4")
    expected = oracle.query_radius(X, X, radii.astype(float), mask=mask, feature_weights=[1, 2])
    for form in (list, pd.Series, lambda values: np.repeat(values, 2)[::2], np.ma.array):
        index = structure(X, p=np.int8(2), feature_weights=form([1, 2]), workers=np.int64(1))
        assert_same(index.query_radius(X, form(radii), mask=form(mask)), expected)
    assert_same(structure(X).query(X, np.uint8(200)), oracle.query(X, X, 200))


@each_structure
@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4"])
def test_integers_do_not_wrap(structure, dtype):
    ends = np.iinfo(dtype)
    X = np.array([[ends.min], [ends.max]], dtype)
    assert structure(X).query_self()[0].tolist() == [[ends.max - ends.min]] * 2


@each_structure
@pytest.mark.parametrize("shape", [(1, 1), (20, 1), (700, 3), (700, 20)])
@pytest.mark.parametrize("metric", ["weighted", "periodic", "cosine", "mahalanobis"])
def test_the_index_owns_its_data_and_modifies_no_argument(structure, shape, metric):
    X, Q, vector = R(0).normal(size=shape), R(1).normal(size=(20, shape[1])), np.ones(shape[1])
    matrix, mask = np.diag(vector), np.ones(len(X), bool)
    options = {
        "weighted": {"feature_weights": vector},
        "periodic": {"boxsize": vector},
        "cosine": {"metric": "cosine"},
        "mahalanobis": {"metric": "mahalanobis", "metric_params": {"VI": matrix}},
    }[metric]
    arguments = X, Q, vector, matrix, mask
    before = tuple(array.copy() for array in arguments)
    scenario = Scenario(X, Q, 3, mask=mask)
    expected = ask(structure(X, **options), scenario)
    assert_same(arguments, before)

    index = structure(X, **options)
    for array in (X, vector, matrix, index.points(), *index.query_self(2)):
        array[:] = 7
    for question, answer in ask(index, scenario).items():
        assert_same(answer, expected[question], question)


@pytest.mark.parametrize("d", [1, 127, 128, 5000])
def test_any_width(d):
    check_nearest(R(0).random((150, d)), R(1).random((9, d)), 3)


DEGENERATE = {
    "a constant column": lambda rows: rows * [1, 0, 1],
    "a line": lambda rows: rows[:, :1] * [1, 2, -3],
    "one outlier": lambda rows: np.vstack([rows, [1e12, 0, -1e12]]),
    "powers of two": lambda rows: 2.0 ** -np.floor(501 * rows),
    "powers of two on a line": lambda rows: 2.0 ** -np.floor(501 * rows[:, :1]) * [1, 1, 1],
    "a sliver": lambda rows: rows * [1e100, 1e-100, 1],
    "two distant clumps": lambda rows: rows + 1e13 * (rows[:, :1] > 0.5),
    "two adjacent floats": lambda rows: 1 + 2.0**-52 * (rows > 0.999),
}


@pytest.mark.parametrize("shape", DEGENERATE.values(), ids=DEGENERATE)
def test_degenerate_shapes_are_searched_exactly_in_linear_memory(shape):
    X = shape(R(0).random((30_000, 3)))
    Q = np.vstack([X[:40], R(1).normal(size=(20, 3)), 1e15 * R(2).normal(size=(20, 3))])
    check_nearest(X, Q, 3, n_checked=8)
    for structure in (vicinal.KDTree, vicinal.EliasGrid):
        assert structure(X).nbytes <= 1.5 * X.nbytes + 16 * len(X)


@each_structure
@pytest.mark.parametrize("p", [1, np.inf])
def test_a_subnormal_distance_that_needs_no_product_is_answered(structure, p):
    index = structure(np.arange(300.0)[:, None] * 1e-280, p=p)
    np.testing.assert_equal(index.query([-1e-310], max_distance=2e-310), ([1e-310], [0]))


def test_k_of_10_000():
    check(Scenario(R(0).random((35_000, 3)).round(2), R(1).random((3, 3)), 10_000))


@pytest.mark.parametrize("structure", [vicinal.KDTree, vicinal.EliasGrid])
def test_the_pairs_of_a_million_duplicates_are_refused_without_visiting_them(structure):
    with pytest.raises(MemoryError, match="GiB"):
        structure(np.zeros((1_000_000, 2))).query_pairs(1)


@each_structure
def test_a_huge_weight_on_a_constant_column(structure):
    X = 0.01 * R(0).random((2000, 4)) * [1, 1, 0, 1]
    check_nearest(X, X[:20], 2, [structure], feature_weights=[1, 1, 1e308, 1])


@each_structure
def test_a_tiny_weight_hides_no_difference_from_p_0(structure):
    index = structure([[1e-200, 1, 1]], p=0, feature_weights=[1e-200, 1, 0])
    assert index.query([0, 0, 0])[0] == 2


@pytest.mark.parametrize("structure", [vicinal.KDTree, vicinal.EliasGrid])
@pytest.mark.parametrize("p", [1, 2, np.inf])
def test_a_radius_of_zero_is_not_taken_for_an_underflow(structure, p):
    """A count that is in doubt is checked by listing its points, and these would not fit."""
    X = np.zeros((300_000, 3))
    assert (structure(X, p=p, feature_weights=[9, 9, 9]).count_radius(X, 0) == len(X)).all()


def test_steady_rounds_of_adding_and_querying_leave_few_segments():
    """Merges that queries pay for must keep the segments' sizes falling, as adding does."""
    index, Q = vicinal.KDTree(np.empty((0, 1))), R(0).random((5000, 1))
    for rows in R(1).random((300, 500, 1)):
        index.add(rows)
        index.query(Q)
        assert len(index._snapshot.segments) <= 8
