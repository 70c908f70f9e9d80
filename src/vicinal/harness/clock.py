"""Time one callable, repeating it only while repeats are cheap and could matter."""

import itertools
import time
from collections.abc import Callable

# A contestant this many times behind the leader will not catch up in a luckier run.
CLEARLY_SLOWER = 1.5
# It gets only this share of the time for repeats.
_STRAGGLER_SHARE = 0.2
# A first round can take twenty times as long, on memory that is new to the process. So a second
# is worth more time than the others, and up to COLD_SECONDS whatever the budget.
_SECOND_ROUND_SHARE = 6
COLD_SECONDS = 1.5

# Short runs are the noisiest, so they repeat for at least this many seconds.
_LEAST_SECONDS = 0.03
# Longer ones gain little from more rounds than this.
_ENOUGH_ROUNDS = 5

# A process is idle once it uses under this share of a core during a nap.
_IDLE_SHARE = 0.1
_NAP_SECONDS = 0.005
_MOST_NAPS = 100


def seconds_of(action: Callable[[], object]) -> float:
    """The wall time of one call, not counting the release of what it returns."""
    start = time.perf_counter()
    result = action()
    seconds = time.perf_counter() - start
    del result
    return seconds


def best_of(
    run: Callable[[], float], budget: float, leader: float, first: float | None = None
) -> float:
    """The least time that `run` reports, over the rounds that fit in `budget` seconds.

    `leader` is the time to beat, and `first` that of a round which the caller has already made.
    """
    best = run() if first is None else first
    started = time.perf_counter() - best
    for rounds in itertools.count(1):
        spent = time.perf_counter() - started
        contends = best < CLEARLY_SLOWER * leader
        share = _SECOND_ROUND_SHARE if rounds == 1 else 1 if contends else _STRAGGLER_SHARE
        may_be_cold = rounds == 1 and best < COLD_SECONDS
        if spent + best > budget * share and not may_be_cold:
            break
        if rounds >= _ENOUGH_ROUNDS and spent >= _LEAST_SECONDS:
            break
        best = min(best, run())
    return best


def wait_until_idle() -> None:
    """Let this process's spinning OpenMP and BLAS threads go to sleep before the next timing."""
    for _ in range(_MOST_NAPS):
        before = time.process_time()
        time.sleep(_NAP_SECONDS)
        if time.process_time() - before < _IDLE_SHARE * _NAP_SECONDS:
            return


def format_seconds(seconds: float) -> str:
    """Three digits and a unit, such as ``12.3 ms``."""
    for unit, size in (("us", 1e-6), ("ms", 1e-3), ("s", 1.0)):
        if seconds < 999.5 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds / 60:,.0f} min"
