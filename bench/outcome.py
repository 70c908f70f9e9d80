"""From the results of one contest to the fields of a ratio."""

import pytest

from vicinal.harness.contestants import (
    BRUTE_FORCE,
    BRUTE_PEERS,
    BUILD_INDEX,
    ELIAS_GRID,
    KD_TREE,
    peers_for,
)

STRUCTURES = (KD_TREE, ELIAS_GRID, BRUTE_FORCE)
THREADS = {1: "one thread", -1: "all cores"}

on_one_thread_and_all = pytest.mark.parametrize("workers", THREADS, ids=["one_thread", "all_cores"])


def against_peers(job):
    """`build_index`, and every peer that could be the fastest on the job."""
    return BUILD_INDEX, *peers_for(job)


class Outcome:
    """Results by contestant. Ours must all have finished, with exact answers."""

    def __init__(self, results):
        for result in results:
            assert not result.ours or result.agreement == 1, result
        self.failures = [result.name for result in results if result.error]
        self.results = {result.name: result for result in results if not result.error}

    def __getitem__(self, contestant):
        return self.results[contestant.name]

    def ratio(self, part, ours=BUILD_INDEX, rivals=None):
        """Keywords for `record`: the "build", "query" or "total" of `ours` and of its rivals.

        The rivals default to every peer. A peer counts even where its answers are wrong.
        """
        mine = self[ours]
        if rivals is None:
            others = [result for result in self.results.values() if not result.ours]
            if part == "build":  # Brute force has nothing to build.
                brutes = {peer.name for peer in BRUTE_PEERS}
                others = [result for result in others if result.name not in brutes]
        else:
            others = [self[rival] for rival in rivals]
        if not others:
            pytest.skip("no peer for this case is installed")
        best = min(others, key=lambda result: getattr(result, part))
        notes = [mine.details["structure"]]
        if part != "build":
            if 0 < mine.details.get("survival", 0) < 1:
                notes.append(f"{100 * mine.details['survival']:.2g}% pass the screen")
            notes += [f"{each.name} sampled" for each in (mine, best) if each.sample]
            if best.agreement < 1:
                notes.append(f"peer {best.agreement:.1%} exact")
        if kernel := best.details.get("blas_kernel", ""):
            notes.append(f"peer on {kernel} kernels")
        notes += [f"{name} failed" for name in self.failures]
        return {
            "ours": getattr(mine, part),
            "peers": {result.name: getattr(result, part) for result in others},
            "blas_kernel": kernel,
            "note": "; ".join(notes),
        }
