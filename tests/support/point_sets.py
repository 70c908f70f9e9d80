"""Kinds of data, each a function from a generator and a shape (n, d) to float64 rows.

A new kind added here is searched by every index, at every SIMD level and by the property tests.
"""

import numpy as np


def uniform(rng, shape):
    return rng.random(shape)


def gaussian(rng, shape):
    return rng.standard_normal(shape)


def lattice(rng, shape):
    """Many exact ties, and points on every cell boundary."""
    return rng.integers(0, 4, shape) / rng.choice([1, 2])


def tenths(rng, shape):
    """Distances that are tied on paper, and that only the order of the sum tells apart."""
    return rng.integers(-5, 6, shape) * 0.1


def duplicates(rng, shape):
    distinct = rng.standard_normal((rng.integers(2, 20), shape[1]))
    return distinct[np.minimum(rng.geometric(0.4, shape[0]), len(distinct)) - 1]


def identical(rng, shape):
    return np.full(shape, rng.choice([0.0, -0.0, 0.1, -7e5]))


def near_duplicates(rng, shape):
    """Rows a few units in the last place apart."""
    return duplicates(rng, shape) * (1 + rng.integers(0, 3, shape) * 2.0**-52)


def far_from_the_origin(rng, shape):
    return rng.choice([1e3, 1e8, -1.7e9, 1e15]) + rng.random(shape)


def tight_clusters(rng, shape):
    member = rng.integers(0, 6, shape[0])
    centres, radii = 1e4 * rng.standard_normal((6, shape[1])), 10 ** rng.uniform(-7, 0, (6, 1))
    return centres[member] + radii[member] * rng.standard_normal(shape)


def heavy_tails(rng, shape):
    return rng.standard_cauchy(shape)


def rows_of_every_size(rng, shape):
    return rng.standard_normal(shape) * 10 ** rng.uniform(-8, 8, (shape[0], 1))


def one_huge_column(rng, shape):
    rows = rng.standard_normal(shape)
    rows[:, rng.integers(shape[1])] += 1e9 * rng.integers(0, 3, shape[0])
    return rows


def constant_columns(rng, shape):
    return np.where(rng.random(shape[1]) < 0.6, 3.3, rng.random(shape))


def outliers(rng, shape):
    rows = rng.random(shape)
    rows[rng.integers(shape[0], size=3)] *= [[1e12], [-1e6], [300]]
    return rows


def tiny(rng, shape):
    return 1e-30 * rng.standard_normal(shape)


def huge(rng, shape):
    """Beyond float32."""
    return 1e45 * rng.standard_normal(shape)


def sparse_bits(rng, shape):
    return (rng.random(shape) < 0.05).astype(float)


def low_rank(rng, shape):
    return rng.standard_normal((shape[0], 2)) @ rng.standard_normal((2, shape[1]))


def sorted_line(rng, shape):
    return np.arange(shape[0])[:, None] * rng.integers(1, 4, shape[1]).astype(float)


def halving(rng, shape):
    """Each split at a mean or midpoint peels off only a few of these."""
    return 2.0 ** -rng.integers(0, 100, (shape[0], 1)) * rng.integers(1, 3, shape)


def sphere(rng, shape):
    """Nearly equidistant from a query at the origin, which the last row is."""
    rows = rng.standard_normal(shape)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    rows[-1] = 0
    return rows


def halfway_between_integers(rng, shape):
    """Rounding to any grid of whole numbers errs as far as it can, and all the same way."""
    rows = rng.integers(-3, 4, shape) + rng.choice([0.499, 0.501], (shape[0], 1))
    rows[:, 0] = rng.choice([-127, 127], shape[0])
    return rows


KINDS = {name: make for name, make in globals().items() if callable(make)}
