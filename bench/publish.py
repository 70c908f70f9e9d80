"""Run the benchmarks, and write the published tables and plots into docs/.

Arguments that are not listed below go to pytest, such as --large or -k chooser.
"""

import argparse
import subprocess
import sys
from dataclasses import replace
from importlib.metadata import distributions
from operator import attrgetter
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
    "pynndescent",
    "hnswlib",
    "dbscan",
    "small_gicp",
    "vesin",
    "numba-kdtree",
}
# The subjects that race peers. The others compare vicinal with itself, and are for its developers.
SECTIONS = {
    "few dimensions": "Up to 12 dimensions",
    "many dimensions": "From 16 dimensions",
    "graphs": "Data with structure in many dimensions",
    "embeddings": "Embeddings",
    "cliffs": "Unscaled tables, filters and updates",
    "awkward": "Calls that suit a peer",
    "radius": "Radius queries",
    "spatial": "SciPy's interface",
    "estimators": "scikit-learn's estimators",
    "whole jobs": "Whole jobs",
    "patch": "Other libraries, under `patch()`",
    "toolkit": "The toolkit",
    "editing": "Editing and condensing",
    "selection": "Choosing k",
    "dask": "Dask",
}
OWN_BASELINES = {
    "from 200k",
    "itself, undisturbed",
    "limit",
    "n squared",
    "our Euclidean",
    "the rows as queries",
    "the search alone",
    "two classes",
}
# These groups are also shown case by case.
HEADLINES = {
    ("few dimensions", "query, one thread"),
    ("many dimensions", "build and query, one thread"),
    ("graphs", "against approximate graphs, one thread"),
    ("embeddings", "build and query"),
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
        f"# Benchmark results: {vicinal.simd_level()}",
        "Written by `python bench/publish.py`. A ratio is the best peer's cost over ours, so above "
        "1x we lead; [Performance](performance.md) gives the method and the causes.",
        f"Machine: {machine}. Peers: {peers}.",
    ]


def summary_table(groups):
    rows = []
    for (_, name), group in groups.items():
        mean, worst = ratios.mean_and_worst(group)
        found = ratios.against(mean, None), ratios.against(worst.value, None)
        rows.append([name, str(len(group)), *found])
    return table(["Work", "Cases", "Geometric mean", "Worst"], rows)


def case_table(found, label):
    rows = [[label(ratio), *replace(ratio, target=None).cells()[1:-1]] for ratio in found]
    return table(["Case", "vicinal", "Against", "Its cost", "Ratio"], rows)


def publish(found, page):
    folder = page.parent
    folder.mkdir(parents=True, exist_ok=True)
    blocks = preamble()
    raced = [ratio for ratio in found if ratio.subject in SECTIONS]
    raced = [ratio for ratio in raced if ratio.best_peer.split(" (")[0] not in OWN_BASELINES]
    for subject, title in SECTIONS.items():
        if groups := ratios.by_group(ratio for ratio in raced if ratio.subject == subject):
            blocks += [f"## {title}", summary_table(groups)]
        for key in sorted(HEADLINES & groups.keys()):
            blocks += [f"### {key[1].capitalize()}", case_table(groups[key], attrgetter("case"))]
    losses = sorted((ratio for ratio in raced if ratio.value < 1), key=attrgetter("value"))
    blocks += [
        "## Losses",
        "Every case above in which a peer was faster. [Performance](performance.md) lists others.",
        case_table(losses, lambda ratio: f"{ratio.group}: {ratio.case}"),
    ]
    for file, (title, draw) in FIGURES.items():
        if figure := draw(found):
            figure.savefig(folder / file, dpi=100)
            blocks += [f"## {title}", f"![{title}]({file})"]
    page.write_text("\n\n".join(blocks) + "\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--saved", action="store_true", help="publish the last results again")
    parser.add_argument("--ratios", type=Path, default=ratios.DEFAULT_FILE, help="their file")
    page = BENCH.parent / "docs" / "benchmarks.md"
    parser.add_argument("--out", type=Path, default=page, help="the page; plots go beside it")
    options, for_pytest = parser.parse_known_args()
    if not options.saved:
        options.ratios.unlink(missing_ok=True)
        command = [sys.executable, "-m", "pytest", BENCH, f"--ratios={options.ratios}", *for_pytest]
        if subprocess.call(command):
            sys.exit("Nothing was published, since the run failed; --saved publishes what passed.")
    publish(ratios.load(options.ratios), options.out)


if __name__ == "__main__":
    main()
