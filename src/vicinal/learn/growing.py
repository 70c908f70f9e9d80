"""An array that takes more rows in amortised constant time per row."""

import numpy as np
from numpy.typing import NDArray


class GrowingArray:
    """`values`, with room to spare behind them. Extending leaves the original as it was."""

    def __init__(self, values: NDArray, buffer: NDArray | None = None) -> None:
        self.values = values
        self._buffer = buffer

    def extended(self, rows: NDArray) -> GrowingArray:
        # The spare room passes to the result, so two arrays never write to the same rows.
        buffer, self._buffer = self._buffer, None
        start, stop = len(self.values), len(self.values) + len(rows)
        dtype = np.result_type(self.values, rows)
        if buffer is None or len(buffer) < stop or buffer.dtype != dtype:
            buffer = np.empty((2 * stop, *self.values.shape[1:]), dtype)
            buffer[:start] = self.values
        buffer[start:stop] = rows
        return GrowingArray(buffer[:stop], buffer)
