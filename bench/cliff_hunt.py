"""Race random jobs against SciPy, faiss and our own structures, and list those that lose.

    python bench/cliff_hunt.py 0 300

runs the draws with seeds 0 to 299. Times are of build plus query, on one thread. A peer is given
only the rows that a filter leaves, and builds once however our index grew. The exit status is 1 if
a job of over a millisecond is slower than a peer.
"""

import argparse
import math
import statistics
import sys
from time import process_time

import faiss
import numpy as np
from cliff_draws import draw
from scipy.spatial import cKDTree
from threadpoolctl import threadpool_limits

import vicinal

FAISS_METRICS = {2: faiss.METRIC_L2, 1: faiss.METRIC_L1, math.inf: faiss.METRIC_Linf}
STRUCTURES = vicinal.KDTree, vicinal.BruteForce, vicinal.EliasGrid
GROWTH_STEPS = 20
# A rival that takes this many times as long as we do is timed on some of the queries only.
FAR_BEHIND = 3
# We should be within this many times our best structure, on jobs longer than this.
MOST_BEHIND_BEST, SHORTEST_JUDGED = 2.5, 0.005


def ours(build, job):
    """Build, and return the function that queries."""
    if job.change == "grown":
        first, *rest = np.array_split(
            job.X, 50 + np.arange(GROWTH_STEPS) * (len(job.X) // GROWTH_STEPS)
        )
        index = build(first, p=job.p, workers=1)
        for rows in rest:
            index.add(rows)
    else:
        index = build(job.X, p=job.p, workers=1)
    if "removal" in job.change:
        index.remove(np.flatnonzero(~job.wanted))
    mask = job.wanted if "mask" in job.change else None
    return lambda Q: index.query(Q, job.k, mask=mask)


def _rows_left(job):
    return job.X if job.wanted.all() else job.X[job.wanted]


def scipy_tree(job):
    tree = cKDTree(_rows_left(job))
    return lambda Q: tree.query(Q, job.k, p=job.p)


def faiss_flat(job):
    index = faiss.IndexFlat(job.X.shape[1], FAISS_METRICS[job.p])
    index.add(_rows_left(job))
    return lambda Q: index.search(Q, job.k)


def timed(function, *arguments):
    started = process_time()
    return function(*arguments), process_time() - started


def seconds_of(start, job, enough=math.inf):
    """The time to build and query. Once it passes `enough`, the rest is estimated."""
    query, building = timed(start, job)
    count = len(job.Q) if enough == math.inf else min(32, len(job.Q))
    first_time = timed(query, job.Q[:: len(job.Q) // count])[1]
    if count == len(job.Q):
        return building + first_time
    while True:
        some = job.Q[:: len(job.Q) // count]
        seconds = timed(query, some)[1]
        if seconds > enough / 4 or len(some) == len(job.Q):
            break
        count = min(4 * count, len(job.Q))
    estimate = building + seconds * len(job.Q) / len(some)
    # A close race is run again in full, since the samples have prepared the index.
    return estimate if estimate > enough else seconds_of(start, job)


def race(job):
    """Our time, that before our first query, the fastest peer and its time, and our best time."""
    building = min(timed(ours, vicinal.build_index, job)[1] for _ in range(2))
    our_time = min(seconds_of(lambda job: ours(vicinal.build_index, job), job) for _ in range(2))
    peers = {"SciPy": scipy_tree, "faiss": faiss_flat}
    times = {name: seconds_of(peer, job, FAR_BEHIND * our_time) for name, peer in peers.items()}
    best = min(
        seconds_of(lambda job, structure=structure: ours(structure, job), job, our_time)
        for structure in STRUCTURES[: 3 if job.X.shape[1] <= 3 else 2]
    )
    found, expected = ours(vicinal.build_index, job)(job.Q)[0][:8], scipy_tree(job)(job.Q[:8])[0]
    np.testing.assert_allclose(found, expected.reshape(found.shape), rtol=1e-9, err_msg=job.label)
    return our_time, building, *min(times.items(), key=lambda item: item[1]), best


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("first", type=int)
    parser.add_argument("stop", type=int)
    parser.add_argument("--below", type=float, default=1, help="list the ratios below this")
    options = parser.parse_args()
    faiss.cvar.distance_compute_blas_threshold = 0
    ratios, behind, lost_in_building = [], 0, 0
    for seed in range(options.first, options.stop):
        job = draw(seed)
        with threadpool_limits(1):
            our_time, building, peer, peer_time, best = race(job)
        if peer_time < 0.001:
            continue
        ratios.append(peer_time / our_time)
        is_behind = our_time > max(MOST_BEHIND_BEST * best, SHORTEST_JUDGED)
        behind += is_behind
        lost_in_building += ratios[-1] < 1 and building > our_time / 2
        if is_behind or ratios[-1] < options.below:
            found = f"{ratios[-1]:5.2f}x {peer}, {best / our_time:.2f}x our best"
            spent = f"{our_time * 1e3:.1f} ms, {building / our_time:.0%} building"
            print(f"{seed:5} {found}, {spent}: {job.label}", flush=True)
    losses = sum(ratio < 1 for ratio in ratios)
    print(
        f"{len(ratios)} jobs: geometric mean {statistics.geometric_mean(ratios):.1f}x, worst "
        f"{min(ratios):.2f}x, {losses} below 1x ({lost_in_building} mostly in building), "
        f"{behind} over {MOST_BEHIND_BEST}x our best"
    )
    return losses > 0


if __name__ == "__main__":
    sys.exit(main())
