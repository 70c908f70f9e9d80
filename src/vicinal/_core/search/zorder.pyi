from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._core.base.job import Job

class ZOrder(Job):
    def __init__(
        self,
        queries: NDArray[Any],
        weights: NDArray[np.float64] | None,
        entries: NDArray[np.int64],
        order: NDArray[np.int64],
    ) -> None: ...
    def next_pass(self) -> None: ...
