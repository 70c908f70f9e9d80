"""Who can race, and how each is called at its fastest.

To add a library, write a function from a job and a thread count to its build and search calls,
and list it below. What the function itself does, such as importing, is not timed.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from numpy.typing import NDArray

import vicinal
from vicinal.harness.job import Job

# build(points) gives an index; search(index, queries, k) gives the neighbours' row numbers.
Calls = tuple[Callable[[NDArray], Any], Callable[[Any, Any, int], NDArray]]

_PYKDTREE_MAX_FEATURES = 127
_PANORAMA_LEVELS = 16
# Between these dimensions either a tree or brute force may be the fastest peer.
_FEWEST_BRUTE_FEATURES, _MOST_TREE_FEATURES = 8, 32
# Up to this many, a tree is the likelier winner.
FEW_DIMENSIONS = 12


@dataclass(frozen=True)
class Contestant:
    name: str
    module: str
    prepare: Callable[[Job, int], Calls]
    accepts: Callable[[Job], bool] | None = None
    environment: dict[str, str] = field(default_factory=dict)
    # Its cost per query is low only in a large batch, so a small sample would be unfair to it.
    needs_batches: bool = False
    uses_openblas: bool = False

    @property
    def ours(self) -> bool:
        return self.module == "vicinal"

    def can_run(self, job: Job) -> bool:
        return find_spec(self.module) is not None and (not self.accepts or self.accepts(job))


def _vicinal(name: str, job: Job, threads: int) -> Calls:
    # The thread count reaches us as it reaches most peers, through OMP_NUM_THREADS.
    def search(index: vicinal.Index, queries: NDArray | None, k: int) -> NDArray:
        return (index.query_self(k) if queries is None else index.query(queries, k))[1]

    build = partial(getattr(vicinal, name), metric=job.metric, p=job.p, feature_weights=job.weights)
    return build, search


def _scipy(job: Job, threads: int) -> Calls:
    from scipy.spatial import cKDTree

    return (
        partial(cKDTree, balanced_tree=False, compact_nodes=False),
        lambda tree, queries, k: tree.query(queries, k, p=job.p, workers=threads)[1],
    )


def _pykdtree(job: Job, threads: int) -> Calls:
    from pykdtree.kdtree import KDTree

    return KDTree, lambda tree, queries, k: tree.query(queries, k, sqr_dists=True)[1]


def _flannrust(job: Job, threads: int) -> Calls:
    from flannrust import KDTree

    return (
        partial(KDTree, metric=f"l{job.p:g}", threads=threads),
        lambda tree, queries, k: tree.query(queries, k=k, workers=threads)[1],
    )


def _napf(job: Job, threads: int) -> Calls:
    from napf import KDT

    return (
        partial(KDT, metric=int(job.p), nthread=threads),
        lambda tree, queries, k: tree.knn_search(queries, k, threads)[1],
    )


def _estimator(package: str, algorithm: str, job: Job, threads: int) -> Calls:
    estimator = import_module(f"{package}.neighbors").NearestNeighbors
    return (
        lambda points: estimator(algorithm=algorithm, p=job.p, n_jobs=threads).fit(points),
        lambda fitted, queries, k: fitted.kneighbors(queries, k)[1],
    )


def _faiss(job: Job, threads: int) -> Calls:
    import faiss

    faiss.cvar.distance_compute_blas_threshold = 0
    metric = {1: faiss.METRIC_L1, 2: faiss.METRIC_L2, math.inf: faiss.METRIC_Linf}[job.p]
    return (
        lambda points: points.astype("float32", copy=False),
        lambda points, queries, k: faiss.knn(queries, points, k, metric)[1],
    )


def _faiss_index(recipe: str, job: Job, threads: int) -> Calls:
    import faiss

    def build(points: NDArray) -> Any:
        dims = points.shape[1]
        index = faiss.index_factory(dims, recipe.format(d=dims))
        index.train(points)
        index.add(points)
        return index

    return build, lambda index, queries, k: index.search(queries, k)[1]


def _p_in(values: tuple[float, ...], job: Job) -> bool:
    return job.p in values


def _suits_pykdtree(job: Job) -> bool:
    return job.p == 2 and job.n_features <= _PYKDTREE_MAX_FEATURES


def _suits_panorama(job: Job) -> bool:
    return job.p == 2 and _PANORAMA_LEVELS <= job.n_features <= len(job.points)


def _suits_skylake_kernels(peer: Contestant, job: Job) -> bool:
    return job.p == 2 and vicinal.simd_level().startswith("avx512") and peer.can_run(job)


def _on_skylake_kernels(peer: Contestant) -> Contestant:
    """An OpenBLAS that is older than the CPU falls back on slow kernels, unless it is told."""
    return replace(
        peer,
        name=f"{peer.name} SkylakeX",
        accepts=partial(_suits_skylake_kernels, peer),
        environment={"OPENBLAS_CORETYPE": "SkylakeX"},
    )


def _ours(name: str, needs_batches: bool = False) -> Contestant:
    prepare = partial(_vicinal, name)
    return Contestant(f"vicinal.{name}", "vicinal", prepare, needs_batches=needs_batches)


_brute = partial(Contestant, needs_batches=True)
_blas = partial(_brute, uses_openblas=True)

BUILD_INDEX = _ours("build_index", needs_batches=True)
KD_TREE = _ours("KDTree")
ELIAS_GRID = _ours("EliasGrid")
BRUTE_FORCE = _ours("BruteForce", needs_batches=True)

FLANNRUST = Contestant("flannrust", "flannrust", _flannrust, partial(_p_in, (1, 2)))
PYKDTREE = Contestant("pykdtree", "pykdtree", _pykdtree, _suits_pykdtree)
SCIPY = Contestant("SciPy", "scipy", _scipy)
NAPF = Contestant("napf", "napf", _napf, partial(_p_in, (1, 2)))
SKLEARN_TREE = Contestant("scikit-learn tree", "sklearn", partial(_estimator, "sklearn", "kd_tree"))

SKLEARN_BRUTE = _blas("scikit-learn brute", "sklearn", partial(_estimator, "sklearn", "brute"))
SKLEARNEX = _brute("scikit-learn-intelex", "sklearnex", partial(_estimator, "sklearnex", "brute"))
FAISS = _blas("faiss", "faiss", _faiss, partial(_p_in, (1, 2, math.inf)))
FAISS_PANORAMA = _blas(
    "faiss Panorama",
    "faiss",
    partial(_faiss_index, f"PCA{{d}},FlatL2Panorama{_PANORAMA_LEVELS}_1024"),
    _suits_panorama,
)
FAISS_FLAT = _blas("faiss flat", "faiss", partial(_faiss_index, "Flat"), partial(_p_in, (2,)))
FAISS_SKYLAKE = _on_skylake_kernels(FAISS)
FAISS_FLAT_SKYLAKE = _on_skylake_kernels(FAISS_FLAT)

# The usual winner comes first, so that those behind it are soon seen to need no repeats.
TREE_PEERS = (FLANNRUST, PYKDTREE, SCIPY, NAPF)
BRUTE_PEERS = (
    FAISS_SKYLAKE,
    SKLEARNEX,
    FAISS,
    SKLEARN_BRUTE,
    _on_skylake_kernels(SKLEARN_BRUTE),
    _on_skylake_kernels(FAISS_PANORAMA),
    FAISS_PANORAMA,
)


def peers_for(job: Job) -> tuple[Contestant, ...]:
    """Every peer that could be the fastest on this job, the likelier winners first."""
    trees = TREE_PEERS if job.n_features <= _MOST_TREE_FEATURES else ()
    brutes = BRUTE_PEERS if job.n_features >= _FEWEST_BRUTE_FEATURES else ()
    return trees + brutes if job.n_features <= FEW_DIMENSIONS else brutes + trees
