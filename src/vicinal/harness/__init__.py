"""Race nearest-neighbour structures, ours and other libraries', on one array."""

from vicinal.harness.comparison import compare
from vicinal.harness.measure import Result
from vicinal.harness.report import Report

__all__ = ["Report", "Result", "compare"]
