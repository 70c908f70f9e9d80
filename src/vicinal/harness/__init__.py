"""Race nearest-neighbour structures, ours and other libraries', on one array."""

from vicinal.harness.comparison import compare
from vicinal.harness.report import Report
from vicinal.harness.result import Result

__all__ = ["Report", "Result", "compare"]
