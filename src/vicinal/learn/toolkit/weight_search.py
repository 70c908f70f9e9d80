"""Judging feature weights by the kNN rule's own error, and searching for better ones."""

import math

import numpy as np
from numpy.typing import NDArray

from vicinal._common.progress import progress_bar
from vicinal.index import build_index
from vicinal.learn.toolkit.relevance import keep_largest
from vicinal.learn.toolkit.targets import Target
from vicinal.learn.voting import elect_by_pairs

# Later rounds would fit the sample's noise.
_MAX_ROUNDS = 4


class WeightSearch:
    """Coordinate descent on the leave-one-out error of a sample of standardised rows."""

    def __init__(
        self, Z: NDArray, target: Target, rows: NDArray, k: int, workers: int | None, progress: bool
    ) -> None:
        self._Z, self._codes = Z[rows], target.codes[rows]
        self._ranks = None if target.ranks is None else target.ranks[rows]
        self._k = min(k, len(rows) - 1)
        self._workers, self._progress = workers, progress

    def is_harmful(self, weights: NDArray) -> bool:
        """Say whether these weights give clearly more errors than equal ones do."""
        equal = np.ones(len(weights))
        return is_clearly_positive(self._errors(weights)[0] - self._errors(equal)[0])

    def run(self, starts: list[NDArray], n_kept: int) -> NDArray:
        """Return weights of at most 1, searched from the best of `starts`, on `n_kept` features."""
        weights = min(starts, key=self._loss)
        is_selecting = n_kept < len(weights)
        if is_selecting:
            # Forward selection avoids redundant features, but misses those that work in pairs.
            subsets = self._eliminate(weights, n_kept), self._select_forward(n_kept)
            weights = min(subsets, key=self._loss)
        weights = self._tune(weights, can_switch=not is_selecting)
        return weights / weights.max()

    def _tune(self, weights: NDArray, *, can_switch: bool) -> NDArray:
        """Halve or double one weight at a time; with `can_switch`, also turn it off or on."""
        loss = self._loss(weights)
        for _ in range(_MAX_ROUNDS):
            loss_before_round = loss
            with progress_bar(len(weights), self._progress) as bar:
                for feature in range(len(weights)):
                    for value in _moves(weights, feature, can_switch):
                        trial = _replaced(weights, feature, value)
                        if (trial_loss := self._loss(trial)) < loss:
                            weights, loss = trial, trial_loss
                    bar.update(1)
            if loss == loss_before_round:
                break
        return weights

    def _eliminate(self, weights: NDArray, n_kept: int) -> NDArray:
        """Keep the half of the features that would be missed most, until `n_kept` are left."""
        weights = weights.copy()
        while len(used := np.flatnonzero(weights)) > n_kept:
            # Disagreement with single neighbours is a less noisy measure than errors.
            losses = np.array([self._loss(_replaced(weights, one, 0))[1] for one in used.tolist()])
            weights[used[~keep_largest(losses, max(n_kept, (len(used) + 1) // 2))]] = 0
        return weights

    def _select_forward(self, n_kept: int) -> NDArray:
        weights = np.zeros(self._Z.shape[1])
        with progress_bar(n_kept, self._progress) as bar:
            for _ in range(n_kept):
                unused = np.flatnonzero(weights == 0).tolist()
                weights = min([_replaced(weights, one, 1) for one in unused], key=self._loss)
                bar.update(1)
        return weights

    def _loss(self, weights: NDArray) -> tuple[float, float]:
        """Return the total error and, to break ties, the total disagreement with neighbours."""
        if not weights.any():
            return math.inf, math.inf
        errors, disagreements = self._errors(weights)
        return errors.sum(), disagreements.sum()

    def _errors(self, weights: NDArray) -> tuple[NDArray, NDArray]:
        """Return how wrong each row's prediction is, and how wrong each of its neighbours is."""
        used = weights > 0
        index = build_index(self._Z[:, used] * weights[used], workers=self._workers)
        ids = index.query_self(self._k)[1]
        if self._ranks is not None:
            differences = self._ranks.take(ids) - self._ranks[:, None]
            return differences.mean(axis=1) ** 2, differences**2
        neighbours = self._codes.take(ids)
        is_wrong = elect_by_pairs(neighbours, "smallest") != self._codes
        return is_wrong.astype(np.float64), neighbours != self._codes[:, None]


def is_clearly_positive(differences: NDArray) -> bool:
    """Say whether the mean is more than three standard errors above 0."""
    return bool(differences.sum() > 3 * math.sqrt(np.square(differences).sum()))


def _moves(weights: NDArray, feature: int, can_switch: bool) -> list[float]:
    weight = weights[feature]
    if weight > 0:
        return [0.0, weight / 2, weight * 2] if can_switch else [weight / 2, weight * 2]
    return [weights[weights > 0].mean()] if can_switch else []


def _replaced(weights: NDArray, feature: int, value: float) -> NDArray:
    changed = weights.copy()
    changed[feature] = value
    return changed
