"""The published plots, drawn from the details that the benchmarks record."""

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import EngFormatter

# Okabe and Ito's colours, which stay apart for colour-blind readers.
STRUCTURES = {
    "vicinal.KDTree": "#0072b2",
    "vicinal.EliasGrid": "#009e73",
    "vicinal.BruteForce": "#d55e00",
}
PEER_MARKERS = {"flannrust": "^", "pykdtree": "s", "SciPy": "x", "faiss": "d"}
AXIS_NAMES = {"n": "points, n", "d": "dimensions, d", "k": "neighbours, k"}


def time_against_size(ratios):
    """One panel for each of n, d and k; None if no sweep was run."""
    sweeps = _grouped(ratios, "axis")
    if not sweeps:
        return None
    figure = Figure(figsize=(12, 4), layout="constrained")
    panels = figure.subplots(1, len(sweeps), squeeze=False)[0]
    for ax, (axis, sweep) in zip(panels, sweeps.items(), strict=True):
        steps = sorted((ratio.details for ratio in sweep), key=lambda step: step["size"][axis])
        values = [step["size"][axis] for step in steps]
        for name, marker in PEER_MARKERS.items():
            style = {"color": "0.55", "linewidth": 1, "marker": marker, "markersize": 4}
            ax.loglog(values, _times(steps, name), label=name, **style)
        for name, colour in STRUCTURES.items():
            ax.loglog(values, _times(steps, name), "o-", color=colour, markersize=4, label=name)
        fixed = [f"{name} = {value:,}" for name, value in steps[0]["size"].items() if name != axis]
        ax.set(xlabel=AXIS_NAMES[axis], title=", ".join(fixed))
        ax.set_xticks(values, map(EngFormatter(sep="").format_data, values))
        ax.tick_params(axis="x", which="minor", bottom=False, labelbottom=False)
        ax.grid(alpha=0.25)
    panels[0].set_ylabel("seconds")
    figure.suptitle(f"Build and {steps[0]['n_queries']:,} queries, uniform data, one thread")
    figure.legend(*ax.get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure


def winners(ratios):
    """The fastest structure for each n and d; None if the map was not run."""
    maps = _grouped(ratios, "map")
    if not maps:
        return None
    figure = Figure(figsize=(12, 4), layout="constrained")
    panels = figure.subplots(1, len(maps), squeeze=False)[0]
    for ax, (kind, cells) in zip(panels, maps.items(), strict=True):
        sizes, widths = (sorted({cell.details[axis] for cell in cells}) for axis in "nd")
        winner = np.full((len(sizes), len(widths)), np.nan)
        for cell in cells:
            row, column = sizes.index(cell.details["n"]), widths.index(cell.details["d"])
            winner[row, column] = list(STRUCTURES).index(cell.best_peer)
            best, second, _ = sorted(cell.peers.values())
            ax.text(column, row, f"{second / best:.1f}x", color="white", ha="center", va="center")
        colours = ListedColormap(list(STRUCTURES.values()))
        ax.imshow(winner, cmap=colours, vmin=0, vmax=2, origin="lower", aspect="auto")
        ax.set_xticks(range(len(widths)), widths)
        ax.set_yticks(range(len(sizes)), [f"{n:,}" for n in sizes])
        ax.set(title=kind, xlabel=AXIS_NAMES["d"], ylabel=AXIS_NAMES["n"])
    k = cells[0].details["k"]
    figure.suptitle(f"The fastest to build and query (k = {k}), and its lead over the second")
    patches = [Patch(color=colour, label=name) for name, colour in STRUCTURES.items()]
    figure.legend(handles=patches, loc="outside right center", frameon=False)
    return figure


def graph_time_against_size(ratios):
    """The time for an exact neighbour graph; None if test_graphs.py did not measure it."""
    sweeps = _grouped(ratios, "growth")
    if not sweeps:
        return None
    figure = Figure(figsize=(6, 4), layout="constrained")
    ax = figure.subplots()
    for data, sweep in sweeps.items():
        steps = sorted((ratio.details["n"], ratio.ours, *ratio.peers.values()) for ratio in sweep)
        sizes, ours, squared = zip(*steps, strict=True)
        ax.loglog(sizes, ours, "o-", color=STRUCTURES["vicinal.BruteForce"], label=data)
        ax.loglog(sizes, squared, "--", color="0.55", label="growth as n squared")
    ax.set(xlabel=AXIS_NAMES["n"], ylabel="seconds", title="Build and query_self(14), one thread")
    ax.grid(alpha=0.25)
    ax.legend(frameon=False)
    return figure


def _grouped(ratios, key):
    groups = {}
    for ratio in ratios:
        if key in ratio.details:
            groups.setdefault(ratio.details[key], []).append(ratio)
    return groups


def _times(steps, name):
    """A library's time at each step: its best, where it raced in several configurations."""
    return [
        min((time for who, time in step["times"].items() if who.startswith(name)), default=np.nan)
        for step in steps
    ]
