"""Hypothesis chooses the shape, dtype, layout, values, metric, k and mask."""

import numpy as np
import oracle
from driver import EFFORT, STRUCTURES, Scenario, assert_same, check
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from point_sets import KINDS

seeded = settings(
    max_examples=100 * EFFORT,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)

LAYOUTS = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "reversed": lambda rows: rows[::-1, ::-1],
    "strided": lambda rows: np.repeat(rows, 2, axis=1)[:, ::2],
    "swapped bytes": lambda rows: rows.astype(rows.dtype.newbyteorder()),
    "broadcast": lambda rows: np.broadcast_to(rows[:1], rows.shape),
}
powers = st.sampled_from([2, 1, np.inf, 0, 3, 2.5])


def values_of(dtype):
    """Values whose cubed differences neither overflow nor vanish."""
    if dtype.kind == "f":
        width = 8 * dtype.itemsize
        sizes = st.floats(2.0**-10, 2.0 ** (width // 2), width=width)
        return st.integers(-3, 3) | sizes | sizes.map(lambda size: -size)
    if dtype.itemsize == 8:
        return st.integers(-(2**53), 2**53)
    return None


@st.composite
def tables(draw, most_rows, d):
    dtype = np.dtype(draw(st.sampled_from(list("dfebBhHiIq?"))))
    shape = draw(st.integers(1, most_rows)), d
    rows = draw(arrays(dtype, shape, elements=values_of(dtype)))
    return LAYOUTS[draw(st.sampled_from(list(LAYOUTS)))](rows)


@st.composite
def scenarios(draw, X, Q):
    d = X.shape[1]
    options = {
        "feature_weights": arrays(float, d, elements=st.sampled_from([1, 0, 0.1, 3, 1e4])),
        "boxsize": arrays(float, d, elements=st.sampled_from([1, 0, 0.3, 4, 1e3])),
    }
    metric = draw(st.fixed_dictionaries({"p": powers}, optional=options))
    mask = draw(st.none() | arrays(bool, len(X)))
    return Scenario(X, Q, draw(st.integers(1, len(X) + 2)), metric, mask)


@seeded
@given(st.data(), st.integers(1, 10))
def test_any_table_is_searched_as_the_oracle_would(data, d):
    check(data.draw(scenarios(data.draw(tables(90, d)), data.draw(tables(20, d)))))


@seeded
@given(st.data(), st.sampled_from(list(KINDS)), st.integers(1, 12), st.integers(0, 2**32))
def test_points_and_queries_of_different_kinds(data, kind, d, seed):
    rng = np.random.default_rng(seed)
    X = KINDS[kind](rng, (rng.integers(1, 80) ** 2 // 8 + 1, d))
    Q = KINDS[data.draw(st.sampled_from(list(KINDS)))](rng, (rng.integers(1, 25), d))
    check(data.draw(scenarios(X, Q)))


@seeded
@given(
    st.sampled_from(["gaussian", "lattice", "outliers"]),
    st.sampled_from([1, 3, 20]),
    st.sampled_from([1, 2, np.inf]),
    st.integers(-960, 960) | st.integers(-545, -490) | st.integers(470, 520),
)
def test_any_scale_is_answered_exactly_or_refused_by_its_range(kind, d, p, exponent):
    """Scaling by a power of two is exact, so the right answer is known where sums cannot be."""
    X, Q = np.split(KINDS[kind](np.random.default_rng(d), (630, d)), [600])
    distances, ids = oracle.query(X, Q, 4, p=p)
    for structure in STRUCTURES:
        try:
            found = structure(np.ldexp(X, exponent), p=p).query(np.ldexp(Q, exponent), 4)
        except ValueError as error:
            refusal = str(error)
        else:
            assert_same(found[1], ids)
            np.testing.assert_allclose(found[0], np.ldexp(distances, exponent), rtol=1e-14)
            continue
        assert "range" in refusal
        assert p == 2
        assert abs(exponent) > 450
