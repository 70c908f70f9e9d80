"""The outcome of a race, as a table with advice, as plain data and as a picture."""

import dataclasses
import math
from typing import Any

lazy from matplotlib.axes import Axes

from vicinal import simd_level
from vicinal.harness.clock import format_seconds
from vicinal.harness.job import Job
from vicinal.harness.result import Result
lazy from vicinal.harness.plot import draw_times

_HEADINGS = ("structure", "build", "query", "total", "memory", "exact")

# A lead in query time smaller than this may be noise, and is not worth a second piece of advice.
_NOTABLE_LEAD = 1.2


class Report:
    """What `compare` found. Print it for the table and the advice.

    Attributes
    ----------
    results : list of Result
        By build plus query time, fastest first; any that failed come last.
    setting : dict
        The shape and stored dtype of the data, k, metric, p, threads and the SIMD level.
    """

    def __init__(self, job: Job, threads: int, results: list[Result]) -> None:
        self.results = sorted(results, key=lambda r: math.inf if r.error else r.total)
        self.setting: dict[str, Any] = {
            "n_points": len(job.points),
            "n_features": job.n_features,
            "dtype": job.points.dtype.name,
            "n_queries": job.n_queries,
            "k": job.k,
            "metric": job.metric,
            "p": job.p if math.isfinite(job.p) else "inf",  # JSON has no infinity
            "threads": threads,
            "simd_level": simd_level(),
        }

    @property
    def best(self) -> Result | None:
        """The fastest to build and query, among those that answered every checked query exactly."""
        return next(iter(self._exact()), None)

    def to_dict(self) -> dict[str, Any]:
        """The setting, the results and the name of the best, ready for `json.dump`."""
        results = [
            {"name": r.name, "error": r.error} if r.error else dataclasses.asdict(r)
            for r in self.results
        ]
        return {**self.setting, "best": self.best and self.best.name, "results": results}

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw each contestant's times on `ax`, or on a new figure. Needs matplotlib."""
        return draw_times([r for r in self.results if not r.error], self._title(), ax)

    def __repr__(self) -> str:
        rows = [_HEADINGS, *(_cells(result) for result in self.results if not result.error)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        table = [
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=True)])
            for row in rows
        ]
        notes = [f"{r.name} failed: {r.error}" for r in self.results if r.error]
        if any(result.sample for result in self.results):
            notes.insert(0, "~ estimated from a sample of the queries")
        return "\n".join([self._title(), "", *table, *notes, "", *self._advice()])

    def _exact(self) -> list[Result]:
        return [result for result in self.results if result.agreement == 1]

    def _title(self) -> str:
        metric, p = self.setting["metric"], float(self.setting["p"])
        return (
            "{n_points:,} x {n_features:,} {dtype}, {n_queries:,} queries, "
            "k = {k}, {distance}, threads = {threads}"
        ).format(**self.setting, distance=f"p = {p:g}" if metric == "minkowski" else metric)

    def _advice(self) -> list[str]:
        exact = self._exact()
        if not exact:
            return ["No contestant answered exactly."]
        best = exact[0]
        advice = [f"Use {best.name}: the fastest exact search to build and query."]
        peer = next((result for result in exact if not result.ours), best)
        if peer is not best:
            advice.append(f"It is {peer.total / best.total:.1f}x as fast as {peer.name}.")
        quickest = min(exact, key=lambda result: result.query)
        if best.query > _NOTABLE_LEAD * quickest.query:
            advice.append(
                f"To build once and query often, use {quickest.name}: "
                f"its queries are {best.query / quickest.query:.1f}x as fast."
            )
        return advice


def _cells(result: Result) -> tuple[str, ...]:
    mark = "~" if result.sample else ""
    return (
        result.name,
        format_seconds(result.build),
        mark + format_seconds(result.query),
        mark + format_seconds(result.total),
        f"{result.memory / 1e6:,.1f} MB" if result.memory >= 1e6 else "< 1 MB",
        f"{result.agreement:.1%}",
    )
