"""How many neighbours to use."""

import math
from numbers import Integral, Real


def choose_k(
    n_neighbors: int | str, k1: float, n_samples: int, n_classes: int | None = None
) -> int:
    """Return `n_neighbors` if it is an integer, or apply the square-root rule if it is "sqrt".

    The rule is k = round(k1 * sqrt(n)), kept within 1..n. With exactly two classes k is made
    odd, so that a vote cannot tie.
    """
    if isinstance(n_neighbors, Integral) and n_neighbors >= 1:
        return int(n_neighbors)
    if n_neighbors != "sqrt":
        raise ValueError(f'n_neighbors must be a positive integer or "sqrt", got {n_neighbors!r}')
    if not (isinstance(k1, Real) and 0 < k1 < math.inf):
        raise ValueError(f"k1 must be a positive finite number, got {k1!r}")
    k = max(1, round(min(k1 * math.sqrt(n_samples), n_samples)))
    if n_classes == 2 and k % 2 == 0:
        return k + 1 if k < n_samples else k - 1
    return k
