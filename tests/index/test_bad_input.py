"""Bad input gets an error that names the argument, the cause and the row, and harms nothing."""

from decimal import Decimal

import numpy as np
import oracle
import pandas as pd
import pytest
import scipy.sparse
from driver import STRUCTURES, assert_same

import vicinal

GOOD = np.random.default_rng(0).random((40, 2))
REFUSAL = (ValueError, TypeError)

pytestmark = pytest.mark.parametrize("structure", [*STRUCTURES, vicinal.build_index])


def spoilt(value, dtype=float, row=7, rows=GOOD):
    rows = rows.astype(dtype)
    rows[row, 1] = value
    return rows


def masked(dtype=float):
    return np.ma.array(GOOD.astype(dtype), mask=spoilt(1, bool, rows=0 * GOOD))


class HoldsMasked:
    """Like a netCDF variable, which becomes a masked array when NumPy asks for its values."""

    def __array__(self, dtype=None, copy=None):
        return masked()


BAD_TABLES = {
    "NaN": (spoilt(np.nan), "NaN.*row 7"),
    "inf": (spoilt(np.inf), "inf.*row 7"),
    "-inf in float32": (spoilt(-np.inf, "f4"), "inf.*row 7"),
    "NaN in float16": (spoilt(np.nan, "f2"), "NaN.*row 7"),
    "NaN in Fortran order": (np.asfortranarray(spoilt(np.nan)), "row 7"),
    "NaN in the last place": (spoilt(np.nan, row=-1), "row 39"),
    "masked": (masked(), "mask.*row 7"),
    "masked integers": (masked(int), "mask.*row 7"),
    "list of masked rows": (list(masked()), "mask.*row 7"),
    "masked constant in a list": ([[0.0, 1.0], [2.0, np.ma.masked]], "mask"),
    "masked behind __array__": (HoldsMasked(), "mask.*row 7"),
    "None": (spoilt(None, object), "None.*row 7"),
    "None in a list": (spoilt(None, object).tolist(), "None.*row 7"),
    "pandas NA": (pd.DataFrame(spoilt(np.nan)).astype("Float64"), "row 7"),
    "pandas integer NA": (pd.DataFrame(spoilt(np.nan).round()).astype("Int64"), "row 7"),
    "pandas boolean NA": (pd.DataFrame(spoilt(np.nan).round()).astype("boolean"), "row 7"),
    "missing category": (pd.DataFrame(spoilt(np.nan).round()).astype("category"), "row 7"),
    "missing integer category": (
        pd.DataFrame({"a": pd.Categorical([1, None]), "b": pd.Categorical([1, 2])}),
        "row 1",
    ),
    "NaT": (np.array([["NaT", "2020"]], "M8[s]"), "dates"),
    "NaT among times": (np.array([["NaT", 1]], "m8[s]"), "times"),
    "complex": (GOOD + 0j, "complex"),
    "complex object": (spoilt(1j, object), "row 7"),
    "text": (GOOD.astype(str), "text"),
    "text object": (spoilt("1.5", object), "row 7"),
    "ragged": ([[1, 2], [3]], "rectangular.*row 1 has length 1"),
    "missing embedding": (pd.Series([GOOD[0], GOOD[1], None]), "row 2"),
    "sparse": (scipy.sparse.csr_array(GOOD), "sparse"),
    "rounded int64": (spoilt(2**53 + 1, np.int64), "row 7.*offset"),
    "largest int64": (spoilt(2**63 - 1, np.int64), "row 7.*offset"),
    "largest uint64": (spoilt(2**64 - 1, np.uint64), "row 7.*offset"),
    "rounded integer among floats": ([[0.5, 2**53 + 1]], "offset"),
    "rounded column beside floats": (pd.DataFrame({"a": [0.5], "b": [2**60 + 1]}), "offset"),
    "rounded in a list of arrays": (
        [np.ones(2), np.array([0, 2**53 + 1])],
        "row 1.*offset",
    ),
    "rounded decimal": ([[0.5, Decimal(2**53 + 1)]], "offset"),
    "column of arrays beside another": (pd.DataFrame({"a": list(GOOD), "b": 1}), "column alone"),
    "integer beyond float64": ([[0, 10**400]], "row 0"),
}
if np.finfo(np.longdouble).nmant > 52:
    BAD_TABLES["rounded long double"] = spoilt(np.longdouble(2**53) + 1, "g"), "row 7.*offset"


@pytest.mark.filterwarnings("ignore:.*(converting a masked element|invalid value .* cast)")
@pytest.mark.parametrize(("table", "cause"), BAD_TABLES.values(), ids=BAD_TABLES)
def test_a_bad_table_is_refused_wherever_it_is_given(structure, table, cause):
    index = structure(GOOD)
    for name, call in (
        ("X", structure),
        ("X", index.add),
        ("Q", index.query),
        ("Q", lambda Q: index.query_radius(Q, 1)),
        ("Q", lambda Q: index.count_radius(Q, 1)),
    ):
        with pytest.raises(REFUSAL, match=f"^{name} .*{cause}"):
            call(table)
    assert_same(index.query_self(2), oracle.query(GOOD, None, 2))


@pytest.mark.parametrize("row", [0, 70_001, 99_999])
@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("metric", [{}, {"boxsize": 1}, {"metric": "cosine"}], ids=str)
def test_one_bad_value_is_found_among_many(structure, row, value, metric):
    rows = spoilt(value, row=row, rows=np.random.default_rng(0).random((100_000, 2)))
    with pytest.raises(ValueError, match=f"row {row},"):
        structure(rows, **metric)
    with pytest.raises(ValueError, match=f"row {row},"):
        structure(GOOD, **metric).query(rows)


@pytest.mark.parametrize("X", [GOOD[0], GOOD[None], GOOD[:, :0], 1.0, [], None, "text", {}])
def test_points_of_the_wrong_shape(structure, X):
    with pytest.raises(REFUSAL, match=r"^X "):
        structure(X)


@pytest.mark.parametrize("Q", [GOOD[:, :1], np.zeros((2, 3)), np.zeros((0, 3)), [1], 1.0, None])
def test_queries_of_the_wrong_width(structure, Q):
    with pytest.raises(REFUSAL, match=r"^Q "):
        structure(GOOD).query(Q)


def mahalanobis(**params):
    return {"metric": "mahalanobis", "metric_params": params}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        *(({"p": p}, "^p ") for p in (np.nan, 0.5, -1, "2", None, [1, 2], 2j, np.ma.masked)),
        *(({"workers": workers}, "^workers ") for workers in (0, -2, 1.5, "all")),
        *(({"metric": metric}, "^metric ") for metric in ("nonsense", None, len)),
        *(
            ({name: values}, f"^{name} ")
            for name in ("feature_weights", "boxsize")
            for values in ([1, np.nan], [1, -1], [1, 1, 1], [1, None], masked()[7], "ab")
        ),
        ({"feature_weights": [1, np.inf]}, "^feature_weights "),
        ({"metric_params": {"w": [1, -1]}}, "'w'"),
        ({"metric_params": {"typo": 1}}, "typo"),
        ({"metric": "cosine", "boxsize": 1}, "boxsize"),
        (mahalanobis(), "VI"),
        (mahalanobis(V=np.eye(3)), "shape"),
        (mahalanobis(V=[[1, np.nan], [0, 1]]), "NaN"),
        (mahalanobis(V=[[1, 2], [2, 1]]), "positive definite"),
        (mahalanobis(V=[[1, 0], [0, 0]]), "positive definite.*pinv"),
        (mahalanobis(VI=[[1, 2], [2, 1]]), "semi-definite"),
        (mahalanobis(VI=[[0, 1], [1, 0]]), "semi-definite"),
        (mahalanobis(VI=[[1e6, 0], [0, -1e-3]]), "semi-definite"),
        ({"p": 10**400}, "^p .*beyond the range of float64"),
        (mahalanobis(V=np.cov(GOOD[:, 0], 3 * GOOD[:, 0])), "positive definite"),
        (mahalanobis(V=[[1, 0.5], [0, 1]]), "symmetric"),
    ],
)
def test_bad_options_of_an_index(structure, options, cause):
    with pytest.raises(REFUSAL, match=cause):
        structure(GOOD, **options)


BAD_SIZES = (-1, -1e-300, np.nan, "1", None, 1j, [1, 2], np.ma.masked, masked()[:, 1])
BAD_OPTIONS = {
    "k": (0, -1, 1.5, 2.0, [0], [1], "1", None, True, np.nan, np.ma.masked),
    "max_distance": BAD_SIZES,
    "r": BAD_SIZES,
    "eps": BAD_SIZES,
    "workers": (0, -2, 1.5),
    "mask": (
        np.ones(39, bool),
        np.ones((40, 1), bool),
        np.arange(40),
        np.full(40, np.nan),
        [True] * 39 + [None],
        masked(bool)[:, 1],
        pd.array([True] * 39 + [None], "boolean"),
        True,
    ),
}


@pytest.mark.parametrize("name", BAD_OPTIONS)
def test_bad_options_of_a_query(structure, name):
    index = structure(GOOD)
    nearest = [lambda **options: index.query(GOOD, **options), index.query_self]
    within = [
        lambda r=1, **options: index.query_radius(GOOD, r, **options),
        lambda r=1, **options: index.count_radius(None, r, **options),
        lambda r=1, **options: index.query_pairs(r, **options),
    ]
    for call in {"k": nearest, "max_distance": nearest, "r": within}.get(name, nearest + within):
        for value in BAD_OPTIONS[name]:
            with pytest.raises(REFUSAL, match=f"^{name} "):
                call(**{name: value})


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"edges": 1}, "edges must be 1-D"),
        ({"edges": [1, 3, 2]}, "edges must ascend.*position 1"),
        ({"edges": [1, np.nan]}, "edges .*NaN at position 1"),
        ({"weights": np.ones(39)}, r"weights must have shape \(40,\)"),
        ({"weights": spoilt(np.inf)[:, 1]}, "weights .*inf at position 7"),
        ({"query_weights": np.ones(40)}, "query_weights needs Q"),
        ({"Q": GOOD[:3], "query_weights": np.ones(40)}, r"query_weights must have shape \(3,\)"),
        ({"Q": spoilt(np.nan)}, "Q .*row 7"),
    ],
)
def test_bad_arguments_of_count_pairs(structure, options, cause):
    with pytest.raises(ValueError, match=cause):
        structure(GOOD).count_pairs(**{"edges": [1]} | options)


def test_a_bad_radius_among_many_is_placed(structure):
    with pytest.raises(ValueError, match=r"NaN.* 7"):
        structure(GOOD).query_radius(GOOD, spoilt(np.nan)[:, 1])


@pytest.mark.parametrize("k", [10**12, 2**63, 10**30])
def test_an_absurd_k_is_refused_at_once(structure, k):
    with pytest.raises((MemoryError, ValueError), match=r"\bk\b"):
        structure(GOOD).query(GOOD, k)


@pytest.mark.parametrize(
    ("metric", "row", "cause"),
    [
        ("cosine", [0, -0.0], "zero vector in row 40"),
        ("haversine", [48.9, 2.4], "row 40.*radians"),
        ("haversine", [-0.2, -78.5], "row 40.*radians"),
        ("haversine", [2.5, 0.3], "row 40.*radians"),
    ],
)
def test_a_row_that_the_metric_cannot_measure(structure, metric, row, cause):
    rows, index = np.vstack([GOOD, row]), structure(GOOD, metric=metric)
    for call in (lambda X: structure(X, metric=metric), index.add, index.query):
        with pytest.raises(ValueError, match=cause):
            call(rows)


def test_haversine_takes_two_columns(structure):
    with pytest.raises(ValueError, match="2 columns"):
        structure(np.zeros((3, 3)), metric="haversine")
