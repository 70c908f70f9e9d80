"""Which ids are removed, in a form that takes one more without being copied."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

LAST_VERSION = 2**31 - 1


class Removals:
    """`removed_in[id - first]` is the number of the update that removed an id, or 0.

    Later versions write into the same array, and each version ignores the numbers above its own.
    """

    __slots__ = ("_turn", "first", "removed_in", "version")

    def __init__(
        self,
        removed_in: NDArray[np.int32],
        first: int,
        version: int,
        turn: list[None] | None = None,
    ) -> None:
        self.removed_in, self.first, self.version = removed_in, first, version
        # Only one successor may write into the array: the one that pops this.
        self._turn = [None] if turn is None else turn

    @staticmethod
    def none(near: int) -> Removals:
        return Removals(np.zeros(1, np.int32), near, 0)

    def for_core(self) -> tuple[NDArray[np.int32], int, int]:
        return self.removed_in, self.first, self.version

    def has(self, ids: NDArray[Any]) -> NDArray[np.bool_]:
        places = ids.astype(np.int64) - self.first
        versions = self.removed_in.take(places, mode="clip")
        is_covered = (places >= 0) & (places < len(self.removed_in))
        return is_covered & (versions > 0) & (versions <= self.version)

    def plus(self, ids: NDArray[np.int64]) -> Removals:
        """These ids too, which ascend."""
        old, first, stop = self.removed_in, self.first, self.first + len(self.removed_in)
        if first <= ids[0] and ids[-1] < stop and self.version < LAST_VERSION and self._take_turn():
            old[ids - first] = self.version + 1
            return Removals(old, first, self.version + 1)
        # The array at least doubles when it grows, so that it is seldom copied.
        if ids[0] < first:
            first = max(min(int(ids[0]), first - len(old)), 0)
        if ids[-1] >= stop:
            stop = max(int(ids[-1]) + 1, stop + len(old))
        new = np.zeros(stop - first, np.int32)
        new[self.first - first :][: len(old)] = (old > 0) & (old <= self.version)
        new[ids - first] = 1
        return Removals(new, first, 1)

    def since(self, first: int) -> Removals:
        """Forget the ids below `first`, so that a sliding window's memory stays bounded."""
        first = max(first, self.first)
        return Removals(self.removed_in[first - self.first :], first, self.version, self._turn)

    def _take_turn(self) -> bool:
        try:
            self._turn.pop()
        except IndexError:
            return False
        return True
