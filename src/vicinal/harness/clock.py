"""Time one callable, repeating it only while repeats are cheap and could matter."""

import time
from collections.abc import Callable

# A contestant this many times behind the leader will not catch up in a luckier run.
CLEARLY_SLOWER = 1.5

# Short runs are the noisiest, so they repeat for at least this many seconds...
_LEAST_SECONDS = 0.03
# ...while longer ones gain little from more rounds than this.
_ENOUGH_ROUNDS = 5


def seconds_of(action: Callable[[], object]) -> float:
    """The wall time of one call, not counting the release of what it returns."""
    start = time.perf_counter()
    result = action()
    seconds = time.perf_counter() - start
    del result
    return seconds


def best_of(run: Callable[[], float], budget: float, first: float | None = None) -> float:
    """The least time that `run` reports, over the rounds that fit in `budget` seconds.

    `first` is the time of a round that the caller has already made.
    """
    best = run() if first is None else first
    deadline = time.perf_counter() + budget - best
    least = time.perf_counter() + _LEAST_SECONDS - best
    rounds = 1
    while (now := time.perf_counter()) + best < deadline and (
        rounds < _ENOUGH_ROUNDS or now < least
    ):
        best = min(best, run())
        rounds += 1
    return best


def wait_until_idle() -> None:
    """Let this process's spinning OpenMP and BLAS threads go to sleep before the next timing."""
    nap = 0.005
    for _ in range(100):
        before = time.process_time()
        time.sleep(nap)
        if time.process_time() - before < nap / 10:
            return


def format_seconds(seconds: float) -> str:
    """Three digits and a unit, such as ``12.3 ms``."""
    for unit, size in (("us", 1e-6), ("ms", 1e-3), ("s", 1.0)):
        if seconds < 999.5 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds / 60:,.0f} min"
