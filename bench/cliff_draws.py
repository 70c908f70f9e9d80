"""Random jobs for the cliff hunt. Each seed draws data, a size, queries, a filter and updates."""

from dataclasses import dataclass

import datasets
import numpy as np
from sklearn.datasets import load_sample_image

# No draw holds more coordinates than this, or needs more for brute force to read.
MOST_VALUES, MOST_PAIR_VALUES = 6e6, 3e10


def _mixed_scales(rng, n, d):
    return rng.standard_normal((n, d)) * 10 ** rng.uniform(-2, 5, d)


def _timestamped(rng, n, d):
    rows = rng.standard_normal((n, d))
    rows[:, 0] = 1.7e9 + rng.choice([1, 60]) * np.arange(n)
    return rows


def _flat(rng, n, d):
    """A line, a plane or a few more dimensions, tilted among the rest."""
    filled = rng.integers(1, 6)
    return rng.random((n, filled)) @ rng.standard_normal((filled, d))


def _duplicates(rng, n, d):
    distinct = rng.standard_normal((rng.choice([3, 100, n // 10]), d))
    return distinct[rng.integers(len(distinct), size=n)]


def _sentinels(rng, n, d):
    return np.where(rng.random((n, d)) < rng.choice([0.001, 0.05]), -9999, rng.random((n, d)))


def _one_hot(rng, n, d):
    rows, width = rng.lognormal(size=(n, d)), min(d // 2 + 1, 8)
    for start in range(d // 4, d - width + 1, width):
        rows[:, start : start + width] = np.eye(width)[rng.zipf(1.7, n) % width]
    return rows


def _clusters(rng, n, d):
    count = rng.choice([5, 50, 2000])
    member, radii = rng.integers(count, size=n), 10 ** rng.uniform(-5, -1, (count, 1))
    return rng.random((count, d))[member] + radii[member] * rng.standard_normal((n, d))


def _real(name, part="X"):
    def make(rng, n, d):
        rows = datasets.points(name, part)
        return rows[rng.integers(max(len(rows) - n, 1)) :][:n]

    return make


def _patches(rng, n, d):
    side, image = max(round((d / 3) ** 0.5), 1), load_sample_image("china.jpg")
    patches = np.lib.stride_tricks.sliding_window_view(image, (side, side), (0, 1))
    return patches[: n // patches.shape[1] + 1].reshape(-1, 3 * side**2)[:n].astype(float)


DATA = {
    "uniform": lambda rng, n, d: rng.random((n, d)),
    "Gaussian": lambda rng, n, d: rng.standard_normal((n, d)),
    "heavy tails": lambda rng, n, d: rng.standard_cauchy((n, d)),
    "walk": lambda rng, n, d: rng.standard_normal((n, d)).cumsum(axis=0),
    "small integers": lambda rng, n, d: rng.poisson(rng.uniform(0.05, 3, d), (n, d)) * 1.0,
    "mixed scales": _mixed_scales,
    "timestamped": _timestamped,
    "flat": _flat,
    "duplicates": _duplicates,
    "sentinels": _sentinels,
    "one-hot": _one_hot,
    "clusters": _clusters,
    "patches": _patches,
    "magic": _real("magic"),
    "letter": _real("letter", "X_train"),
    "skin": _real("skin"),
    "lidar": _real("lidar_lonestar"),
}
PLACES = ("held out",) * 3 + ("stored", "jittered", "in the box", "shifted", "a few far")
FILTERS = ("none",) * 5 + ("random mask", "side mask", "random removal", "side removal", "grown")


@dataclass
class Draw:
    label: str
    X: np.ndarray
    Q: np.ndarray
    k: int
    p: float
    change: str
    wanted: np.ndarray  # the rows that the mask allows or the removal leaves


def _queries(rng, place, X, held_out):
    stored, spread = X[rng.integers(len(X), size=len(held_out))], X.std(axis=0)
    if place == "stored":
        return stored
    if place == "jittered":
        return stored + 0.01 * spread * rng.standard_normal(stored.shape)
    if place == "in the box":
        return rng.uniform(X.min(axis=0), X.max(axis=0), stored.shape)
    if place == "shifted":
        return held_out + spread * rng.choice([0.3, 3]) * rng.standard_normal(X.shape[1])
    if place == "a few far":
        held_out[rng.random(len(held_out)) < 0.05, rng.integers(X.shape[1])] = -9999
    return held_out


def draw(seed):
    rng = np.random.default_rng(seed)
    kind, place, change = (str(rng.choice(list(names))) for names in (DATA, PLACES, FILTERS))
    d = int(rng.choice([1, 2, 2, 3, 3, 4, 6, 8, 10, 12, 16, 24, 32, 64, 128]))
    n, m = int(min(10 ** rng.uniform(3.6, 5.7), MOST_VALUES / d)), int(10 ** rng.uniform(2, 4.7))
    rows = DATA[kind](rng, n + min(m, n), d)
    is_query = rng.random(len(rows)) < min(
        m / len(rows), 0.5, MOST_PAIR_VALUES / rows.size / len(rows)
    )
    X = rows[~is_query]
    Q = _queries(rng, place, X, rows[is_query])
    k, p = int(rng.choice([1, 1, 5, 10, 30, 100])), float(rng.choice([2, 2, 2, 2, 1, np.inf]))
    share = rng.choice([0.01, 0.1, 0.5, 0.8]) if "mask" in change else rng.choice([0.5, 0.8, 0.95])
    wanted = np.ones(len(X), bool)
    if change.startswith(("random", "side")):
        order = rng.permutation(len(X)) if "random" in change else X[:, 0].argsort(kind="stable")
        wanted[order[max(int(share * len(X)), k) :]] = False
        change += f", {share:.0%} left"
    size = f"{len(X):,} x {X.shape[1]}, {len(Q):,} queries {place}"
    return Draw(f"{kind} {size}, k={k}, p={p:g}, {change}", X, Q, k, p, change, wanted)
