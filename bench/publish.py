"""Run the benchmarks, and write the published tables and plots into docs/.

Arguments that are not listed below go to pytest, such as --large or -k chooser.
"""

import argparse
import subprocess
import sys
from importlib.metadata import distributions
from pathlib import Path

import figures
import ratios
from cpuinfo import get_cpu_info

import vicinal
from vicinal._common.cores import count_workers

BENCH = Path(__file__).resolve().parent
PEER_PACKAGES = {
    "scipy",
    "scikit-learn",
    "scikit-learn-intelex",
    "pykdtree",
    "flannrust",
    "napf",
    "faiss-cpu",
    "imbalanced-learn",
}
FIGURES = {
    "scaling.png": ("Time against n, d and k", figures.time_against_size),
    "winners.png": ("Which structure wins where", figures.winners),
    "graphs.png": ("An exact neighbour graph: time against n", figures.graph_time_against_size),
}


def table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def preamble():
    versions = {package.name: package.version for package in distributions()}
    peers = ", ".join(f"{name} {versions[name]}" for name in sorted(PEER_PACKAGES & set(versions)))
    machine = f"{get_cpu_info()['brand_raw']}, {count_workers(-1)} cores, {vicinal.simd_level()}"
    return [
        "# Benchmark results",
        "Written by `python bench/publish.py`. A ratio is the best peer's cost over ours, so above "
        "1x we lead; [compare.md](compare.md#the-benchmarks) gives the method.",
        f"Machine: {machine}. Peers: {peers}.",
    ]


def summary_table(groups):
    rows = []
    for (subject, name), group in groups.items():
        mean, worst = ratios.mean_and_worst(group)
        found = ratios.against(mean, worst.mean_target), ratios.against(worst.value, worst.target)
        rows.append([f"{subject}: {name}", str(len(group)), *found, worst.case])
    return table(["Group", "Cases", "Geometric mean", "Worst", "Worst case"], rows)


def publish(found, folder):
    folder.mkdir(parents=True, exist_ok=True)
    groups = ratios.by_group(found)
    blocks = [*preamble(), "## Summary", summary_table(groups)]
    for file, (title, draw) in FIGURES.items():
        if figure := draw(found):
            figure.savefig(folder / file, dpi=100)
            blocks += [f"## {title}", f"![{title}]({file})"]
    headings = ["Case", "vicinal", "Best peer", "Its cost", "Ratio", "Notes"]
    for (subject, name), group in groups.items():
        if not group[0].details:  # the others are in the plots
            rows = [ratio.cells() for ratio in group]
            blocks += [f"## {subject.capitalize()}: {name}", table(headings, rows)]
    (folder / "benchmarks.md").write_text("\n\n".join(blocks) + "\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--saved", action="store_true", help="publish the last results again")
    parser.add_argument("--ratios", type=Path, default=ratios.DEFAULT_FILE, help="their file")
    parser.add_argument("--out", type=Path, default=BENCH.parent / "docs", help="where to write")
    options, for_pytest = parser.parse_known_args()
    if not options.saved:
        options.ratios.unlink(missing_ok=True)
        command = [sys.executable, "-m", "pytest", BENCH, f"--ratios={options.ratios}", *for_pytest]
        if subprocess.call(command):
            sys.exit("Nothing was published, since the run failed; --saved publishes what passed.")
    publish(ratios.load(options.ratios), options.out)


if __name__ == "__main__":
    main()
