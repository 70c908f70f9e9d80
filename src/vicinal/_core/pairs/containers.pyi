from collections.abc import Iterable
from typing import Any

from numpy.typing import NDArray

def id_lists(offsets: NDArray[Any], ids: NDArray[Any], n_ids: int) -> list[list[int]]: ...
def pair_set(pairs: NDArray[Any], n_ids: int) -> set[tuple[int, int]]: ...
def entry_dict(
    offsets: NDArray[Any], ids: NDArray[Any], n_ids: int, values: Iterable[Any]
) -> dict[tuple[int, int], Any]: ...
