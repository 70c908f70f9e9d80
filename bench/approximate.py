"""Approximate neighbour graphs, each timed at its fastest setting that finds enough neighbours."""

import math
from time import perf_counter

import numpy as np

import vicinal

LEAST_RECALL = 0.95
CHECKED_ROWS = 2000


class Truth:
    """The k nearest of some rows, each row counting as one of its own."""

    def __init__(self, X, k):
        self.X, self.k = X, k
        self.rows = np.random.default_rng(0).choice(len(X), CHECKED_ROWS, replace=False)
        self.radii = vicinal.build_index(X).query(X[self.rows], k)[0][:, -1:]

    def is_met_by(self, ids):
        """A point tied with the k-th counts as found."""
        distances = np.linalg.norm(self.X[ids[:, : self.k]] - self.X[self.rows, None], axis=2)
        return np.mean(distances <= self.radii * (1 + 1e-5)) >= LEAST_RECALL


def nn_descent(truth, threads):
    from pynndescent import NNDescent

    def graph(X, k, **options):
        return NNDescent(X, n_neighbors=k, n_jobs=threads, random_state=0, **options)

    graph(truth.X[:3000], truth.k)  # It compiles on first use.
    for spare, trees, rounds in (0, 2, 2), (0, 3, 2), (0, 4, 3), (5, 8, 4), (15, 8, 6):
        started = perf_counter()
        ids, _ = graph(truth.X, truth.k + spare, n_trees=trees, n_iters=rounds).neighbor_graph
        seconds = perf_counter() - started
        if truth.is_met_by(ids[truth.rows]):
            return seconds
    return math.inf


def inverted_file(truth, threads):
    import faiss

    faiss.omp_set_num_threads(threads)
    started = perf_counter()
    index = faiss.index_factory(truth.X.shape[1], f"IVF{2 * math.isqrt(len(truth.X))},Flat")
    index.cp.max_points_per_centroid, index.cp.niter = 40, 5
    index.train(truth.X)
    index.add(truth.X)

    def search(queries, effort):
        index.nprobe = effort
        return index.search(queries, truth.k)[1]

    return perf_counter() - started + _searching(truth, search, (2, 4, 6, 8, 12, 16, 24, 32))


def small_world(truth, threads):
    import hnswlib

    started = perf_counter()
    index = hnswlib.Index("l2", truth.X.shape[1])
    index.init_index(len(truth.X), M=10, ef_construction=40)
    index.add_items(truth.X, num_threads=threads)

    def search(queries, effort):
        index.set_ef(effort)
        return index.knn_query(queries, truth.k, num_threads=threads)[0]

    return perf_counter() - started + _searching(truth, search, (15, 20, 30, 45, 70, 100, 200))


def _searching(truth, search, efforts):
    """The time for all the rows, from that for the rows that are checked."""
    for effort in efforts:
        started = perf_counter()
        ids = search(truth.X[truth.rows], effort)
        seconds = perf_counter() - started
        if truth.is_met_by(ids):
            return seconds * len(truth.X) / len(truth.rows)
    return math.inf


METHODS = {"pynndescent": nn_descent, "faiss IVF": inverted_file, "hnswlib": small_world}
