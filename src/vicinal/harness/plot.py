"""A race as a picture."""

from pathlib import Path

from vicinal.harness.result import Result

try:
    from matplotlib import pyplot
    from matplotlib.axes import Axes
    from matplotlib.backend_bases import FigureCanvasBase
except ImportError as error:
    raise ImportError(
        'plots need matplotlib: run pip install ".[plot]" in the vicinal checkout'
    ) from error


def draw_times(results: list[Result], title: str, ax: Axes | None) -> Axes:
    """One row a contestant, on a logarithmic axis: marks, since a bar there has no true length."""
    if ax is None:
        _, ax = pyplot.subplots(figsize=(8, 1.6 + 0.32 * len(results)), layout="constrained")
    rows = range(len(results))
    for part, marker, size in (("total", "|", 14), ("build", "s", 5), ("query", "o", 5)):
        seconds = [getattr(result, part) for result in results]
        ax.plot(seconds, rows, marker, markersize=size, markeredgewidth=2, label=part)
    ax.set_yticks(rows, [_label(result) for result in results])
    for label, result in zip(ax.get_yticklabels(), results, strict=True):
        label.set_fontweight("bold" if result.ours else "normal")
    ax.set(xscale="log", xlabel="seconds", ylim=(len(results) - 0.5, -0.5))
    ax.set_title(title, fontsize="medium")
    ax.grid(alpha=0.3)
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax


def check_format(path: Path) -> None:
    if path.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise ValueError(f"cannot draw {path}: end its name with a format such as .png or .svg")


def save(ax: Axes, path: Path) -> None:
    """Write the figure that `ax` is on, and close it."""
    pyplot.sca(ax)
    pyplot.savefig(path, dpi=150)
    pyplot.close()


def _label(result: Result) -> str:
    notes = ["sampled"] if result.sample else []
    if result.agreement < 1:
        notes.append(f"{result.agreement:.1%} exact")
    return f"{result.name} ({', '.join(notes)})" if notes else result.name
