"""The benchmarks' findings: one ratio a case, their summary by group, and their file."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path

from vicinal.harness.clock import format_seconds

DEFAULT_FILE = Path(__file__).resolve().parents[1] / ".benchmarks" / "ratios.json"


@dataclass
class Ratio:
    """Our cost on one case beside each peer's. Above 1, we lead them all."""

    subject: str
    group: str
    case: str
    ours: float
    peers: dict[str, float]
    target: float | None = None  # for this case, and so for the worst of the group
    mean_target: float | None = None  # for the geometric mean of the group
    unit: str = "seconds"  # or "bytes"
    note: str = ""
    blas_kernel: str = ""  # of the OpenBLAS in the best peer's process
    details: dict = field(default_factory=dict)  # whatever a plot needs

    @property
    def best_peer(self):
        return min(self.peers, key=self.peers.get)

    @property
    def value(self):
        return self.peers[self.best_peer] / self.ours

    @property
    def key(self):
        return self.subject, self.group, self.case

    def cells(self):
        """The case, our cost, the best peer, its cost, the ratio and the note."""
        show = format_seconds if self.unit == "seconds" else lambda size: f"{size / 1e6:.1f} MB"
        costs = show(self.ours), self.best_peer, show(self.peers[self.best_peer])
        return [self.case, *costs, against(self.value, self.target), self.note]


def against(ratio, target):
    """A ratio in words, with its target if it misses it."""
    text = f"{ratio:.2f}x" if ratio < 10 else f"{ratio:,.1f}x"
    return f"{text} (below {target:.3g}x)" if target and ratio < target else text


def by_group(ratios):
    """The ratios under each (subject, group), in order of first appearance."""
    groups = {}
    for ratio in ratios:
        groups.setdefault((ratio.subject, ratio.group), []).append(ratio)
    return groups


def mean_and_worst(group):
    """The geometric mean of a group, and its worst case."""
    mean = statistics.geometric_mean(ratio.value for ratio in group)
    return mean, min(group, key=lambda ratio: ratio.value)


def summary(group):
    mean, worst = mean_and_worst(group)
    return (
        f"geometric mean {against(mean, worst.mean_target)}, "
        f"worst {against(worst.value, worst.target)}: {worst.case}"
    )


def load(path):
    return [Ratio(**case) for case in json.loads(path.read_text())["cases"]]


def save(new, path):
    """Add a ratio to the file, in place of any earlier one for its case."""
    earlier = load(path) if path.exists() else []
    merged = {ratio.key: ratio for ratio in [*earlier, new]}.values()
    groups = []
    for (subject, name), group in by_group(merged).items():
        mean, worst = mean_and_worst(group)
        groups.append({"subject": subject, "group": name, "mean": mean, "worst": worst.value})
    path.parent.mkdir(parents=True, exist_ok=True)
    content = {"groups": groups, "cases": [asdict(ratio) for ratio in merged]}
    path.write_text(json.dumps(content, indent=1))
