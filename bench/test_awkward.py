"""Queries that suit a peer, or that the chosen structure does not suit, on one thread."""

import cases
import faiss
import numpy as np
import pytest
from pykdtree.kdtree import KDTree as PyKDTree
from synthetic import gaussian, uniform

import vicinal
from vicinal.harness.contestants import BUILD_INDEX, peers_for
from vicinal.harness.job import Job

pytestmark = pytest.mark.usefixtures("one_thread")

PATIENCE = 1.5


def record_both(contest, record, job, group):
    outcome = contest(job, (BUILD_INDEX, *peers_for(job)), PATIENCE)
    record(**outcome.ratio("query"), group=f"{group}, query", target=2)
    record(**outcome.ratio("total"), group=f"{group}, build and query", target=2)


@pytest.mark.parametrize("k", [1, 10], ids="k={}".format)
@pytest.mark.parametrize("n_queries", [5000, 200_000], ids="{:,} queries".format)
@pytest.mark.parametrize("side", [1.5, 9], ids="{} times as wide".format)
def test_queries_around_a_cube(contest, record, side, n_queries, k):
    job = cases.drawn(uniform, 200_000, 3, n_queries, k)
    wider = Job(job.points, (job.queries - 0.5) * side + 0.5, k)
    record_both(contest, record, wider, "queries around a cube")


@pytest.mark.parametrize("noise", [0, 0.02], ids="noise {}".format)
@pytest.mark.parametrize("d", [10, 32, 96], ids="{}-D".format)
def test_looking_up_stored_rows(contest, record, d, noise):
    points = gaussian(50_000, d).astype(np.float64)
    queries = np.random.default_rng(1).normal(points[::2], noise)
    record_both(contest, record, Job(points, queries, 1), "looking up stored rows")


@pytest.mark.parametrize("allowed", ["half", "one in 1,000", "one side"])
def test_masks(race, allowed):
    job, draws = cases.drawn(uniform, 200_000, 3, 30_000, 4), uniform(200_000, 1).ravel()
    mask = {"half": draws < 0.5, "one in 1,000": draws < 0.001, "one side": job.points[:, 0] < 0.5}
    mask = mask[allowed]
    index, tree = vicinal.build_index(job.points), PyKDTree(job.points)
    peers = {
        "pykdtree's mask": lambda: tree.query(job.queries[::20], 4, mask=~mask),
        "a new pykdtree": lambda: PyKDTree(job.points[mask]).query(job.queries, 4),
    }
    race(lambda: index.query(job.queries, 4, mask=mask), peers, 2, {"pykdtree's mask": 20})


@pytest.mark.parametrize("share", [0.5, 0.02])
def test_masks_in_96_dimensions(race, share):
    job = cases.drawn(gaussian, 50_000, 96, 2000, 10)
    index, mask = vicinal.build_index(job.points), uniform(50_000, 1).ravel() < share
    faiss.cvar.distance_compute_blas_threshold = 0
    peers = {"faiss on those rows": lambda: faiss.knn(job.queries, job.points[mask], 10)}
    race(lambda: index.query(job.queries, 10, mask=mask), peers, target=2)


def test_hamming_on_256_bits(race):
    points, queries = np.split(uniform(51_000, 256) < 0.5, [50_000])
    index, packed = vicinal.build_index(points, metric="hamming"), faiss.IndexBinaryFlat(256)
    packed.add(np.packbits(points, axis=1))
    peers = {"faiss on packed bits": lambda: packed.search(np.packbits(queries, axis=1), 10)}
    race(lambda: index.query(queries, 10), peers, target=2)
