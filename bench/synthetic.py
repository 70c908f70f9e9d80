"""Seeded synthetic data. Rows are independent draws, so any split gives points and queries."""

import numpy as np


def uniform(n, d):
    return np.random.default_rng(1).random((n, d))


def gaussian(n, d):
    return np.random.default_rng(2).standard_normal((n, d), dtype=np.float32)


def clusters(n, d, count=200):
    """Clusters whose populations and radii both span orders of magnitude."""
    rng = np.random.default_rng(3)
    shares = 1 / np.arange(1, count + 1) ** 1.2
    member = rng.choice(count, n, p=shares / shares.sum())
    centres, radii = rng.random((count, d)), 10 ** rng.uniform(-5, -1.5, (count, 1))
    return centres[member] + radii[member] * rng.standard_normal((n, d))


def towns(n, count=300):
    """A map of round towns, whose populations follow Zipf's law."""
    rng = np.random.default_rng(10)
    shares = 1 / np.arange(1, count + 1)
    member = rng.choice(count, n, p=shares / shares.sum())
    centres, radii = rng.random((count, 2)), 0.02 * np.sqrt(shares)[:, None]
    return centres[member] + radii[member] * rng.standard_normal((n, 2))


def integer_table(n, d):
    """Small skewed counts, so that most rows repeat."""
    return np.random.default_rng(4).poisson(2.0, (n, d)).astype(np.float64)


def unit_length(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def curved_surface(n, d, intrinsic=4):
    """A smooth surface of few dimensions that winds through many, with a little noise."""
    rng = np.random.default_rng(5)
    phases = rng.random((n, intrinsic)) @ rng.normal(0, 3, (intrinsic, d)) + rng.uniform(0, 6, d)
    return (np.sin(phases) + rng.normal(0, 0.01, (n, d))).astype(np.float32)


def correlated_table(n, d):
    """Whole-number readings driven by a few hidden factors, as from a bank of sensors."""
    rng = np.random.default_rng(6)
    signal = rng.standard_normal((n, 6)) @ rng.normal(0, 8, (6, d))
    return np.round(80 + signal + rng.normal(0, 4, (n, d)))
