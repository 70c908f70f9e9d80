import copy
import io
import json
import mmap
import os
import pickle
import signal
import subprocess
import sys
import zipfile
import zlib
from pathlib import Path

import joblib
import numpy as np
import oracle
import pytest
from driver import assert_same
from numpy.testing import assert_array_equal
from processes import posix_only

import vicinal
from vicinal._core import available_levels
from vicinal.index.storage import cache

R = np.random.default_rng
SAVED_FILES = Path(__file__).parents[1] / "saved"

every_class = pytest.mark.parametrize(
    "cls", [vicinal.KDTree, vicinal.EliasGrid, vicinal.BruteForce]
)
mapped_or_not = pytest.mark.parametrize("mapped", [False, True], ids=["read", "mapped"])

X, Q = R(0).random((700, 2)), R(1).random((25, 2))
METRICS = [
    {},
    {"p": np.inf, "feature_weights": [2, 0.1]},
    {"p": 1.5, "metric_params": {"w": [3, 1]}},
    {"metric": "manhattan", "boxsize": [0.7, 0]},
    {"metric": "hamming"},
    {"metric": "cosine"},
    {"metric": "haversine"},
    {"metric": "mahalanobis", "metric_params": {"V": [[2, 1], [1, 3]]}},
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "index.vicinal"


def answers(index, queries=Q):
    hits = index.query_radius(queries, 0.1)
    return *index.query(queries, 5), hits.offsets, hits.ids, hits.distances, index.ids()


def is_mapped(index):
    owner = index._snapshot.segments[0].arrays["store"]
    while isinstance(owner, np.ndarray):
        owner = owner.base
    return isinstance(getattr(owner, "obj", owner), mmap.mmap)


def contents(path):
    with np.load(path) as members:
        header = json.loads(members["index.json"])
        return header, {name: members[name] for name in header["arrays"]}


def forge(path, header, arrays, compression=zipfile.ZIP_STORED, reseal=True):
    """Write a file as another program might: unaligned, and with checksums that all agree."""
    with zipfile.ZipFile(path, "w", compression) as archive:
        checksums = {}
        for name, array in arrays.items():
            np.save(content := io.BytesIO(), array)
            archive.writestr(f"{name}.npy", content.getvalue())
            checksums[name] = zlib.crc32(content.getvalue())
        archive.writestr(
            "index.json", json.dumps(header | ({"arrays": checksums} if reseal else {}))
        )


@every_class
@mapped_or_not
@pytest.mark.parametrize(
    "options", METRICS, ids=lambda options: " ".join(map(str, options.values()))
)
def test_a_loaded_index_carries_on_as_the_saved_one(cls, mapped, options, path):
    index = cls(X.astype(np.float32), **options)
    index.add(X[:30].astype(np.float32))
    index.remove([3, 729])
    copy.copy(index).save(path)
    saved = path.read_bytes()
    loaded = vicinal.load(path, mmap=mapped)
    assert (repr(loaded), is_mapped(loaded)) == (repr(index), mapped)
    assert_same([*answers(loaded), loaded.points()], [*answers(index), index.points()])
    for each in index, loaded:
        assert each.add(Q[:2]).tolist() == [730, 731]
        each.remove([0])
    assert_same(answers(loaded), answers(index))
    assert path.read_bytes() == saved


@every_class
@pytest.mark.parametrize(
    "points",
    [
        X[:1],
        X[:, :1],
        R(0).random((9, 300)),
        R(0).random((40_000, 3)),
        np.zeros((5000, 3)),
        np.vstack([X, [[1e12, 0]]]),
        2.0 ** -np.arange(500.0)[:, None],
    ],
    ids=["one point", "one axis", "wide", "many", "equal", "outlier", "halving"],
)
def test_every_shape_of_structure_is_mapped_on_cache_lines(cls, points, path):
    """If this fails after tuning, storage/cache.py takes the new structure for a faulty one."""
    cls(points).save(path)
    loaded = vicinal.load(path, mmap=True)
    assert is_mapped(loaded)
    assert loaded._snapshot.segments[0].points.ctypes.data % 64 == 0
    assert_same(loaded.query(points[:9] * 1.5, 3), oracle.query(points, points[:9] * 1.5, 3))


@every_class
@pytest.mark.parametrize("n_removed", [0, 700])
def test_an_empty_index_remembers_its_next_id(cls, n_removed, path):
    index = cls(X[:n_removed], metric="mahalanobis", metric_params={"V": np.eye(2)})
    index.remove(np.arange(n_removed))
    index.save(path)
    loaded = vicinal.load(path, mmap=True)
    assert (type(loaded), len(loaded), loaded.add(Q[:1]).tolist()) == (cls, 0, [n_removed])


def test_views_and_sparse_ids_are_saved(path):
    index = vicinal.KDTree(X).with_p(3).with_sums()
    index.remove(np.arange(1, 699))
    index.save(path)
    assert_same(answers(vicinal.load(path)), answers(index))


def test_removed_points_are_not_in_the_file(path):
    index = vicinal.KDTree(X)
    index.remove([5])
    index.save(path)
    assert X[4, 0].tobytes() in path.read_bytes()
    assert X[5, 0].tobytes() not in path.read_bytes()


@every_class
@mapped_or_not
def test_pickle_and_joblib(cls, mapped, path, tmp_path):
    cls(X, p=1).save(path)
    index = vicinal.load(path, mmap=mapped)
    index.remove(index.add(Q)[:2])
    joblib.dump(index, tmp_path / "index.joblib")
    thawed = joblib.load(tmp_path / "index.joblib", mmap_mode="r" if mapped else None)
    assert is_mapped(thawed) == mapped
    for other in pickle.loads(pickle.dumps(index)), thawed:
        assert_same(answers(other), answers(index))
        other.remove(other.add(X[:5]))
        assert_same(answers(other)[:2], answers(index)[:2])


@mapped_or_not
@pytest.mark.parametrize("name", ["kdtree", "grid", "brute"])
def test_files_of_format_1_still_open(name, mapped):
    """Never rewrite these files: they stand for the ones that users have kept."""
    rows = np.arange(100)
    points, queries = np.column_stack([rows * 37 % 101, rows * 53 % 97]) / 8, 13 * Q
    metric = {"p": 3, "feature_weights": [1, 2], "boxsize": [13, 0]}
    expected = oracle.query(points, queries, 7, mask=rows % 9 > 0, **metric)
    index = vicinal.load(SAVED_FILES / f"{name}-format-1.vicinal", mmap=mapped)
    assert_same(index.query(queries, 7), expected)
    thawed = pickle.loads((SAVED_FILES / f"{name}-format-1.pickle").read_bytes())
    assert_same(thawed.query(queries, 7), expected)


@every_class
def test_a_pickle_of_another_layout_is_rebuilt(cls, monkeypatch):
    state = cls(X).__getstate__()
    state["arrays"] = {name: a for name, a in state["arrays"].items() if "cache" not in name}
    monkeypatch.setattr(cache, "LAYOUT", cache.LAYOUT + 1)
    index = cls.__new__(cls)
    index.__setstate__(state)
    assert_same(index.query(Q, 5), oracle.query(X, Q, 5))


@pytest.mark.skipif("baseline" not in available_levels(), reason="-Dlevel left that level out")
def test_a_file_opens_at_another_simd_level(path, tmp_path):
    vicinal.KDTree(X).save(path)
    script = (
        "import sys, vicinal; index = vicinal.load(sys.argv[1]); "
        "index.query_self(3)[1].tofile(sys.argv[2]); type(index)(index.points()).save(sys.argv[1])"
    )
    command = [sys.executable, "-c", script, path, tmp_path / "ids"]
    subprocess.run(command, env=os.environ | {"VICINAL_SIMD": "baseline"}, check=True)
    expected = oracle.query(X, None, 3)[1]
    assert_array_equal(np.fromfile(tmp_path / "ids", np.int64), expected.ravel())
    assert_array_equal(vicinal.load(path).query_self(3)[1], expected)


def test_the_documented_recipe_reads_the_points(path):
    page = (Path(__file__).parents[2] / "docs" / "storage.md").read_text()
    vicinal.KDTree(X).save(path)
    exec(
        page.split("```python")[-1].split("```")[0].replace('"points.vicinal"', "path"),
        found := {"path": path},
    )
    assert_array_equal(found["points"], X[found["ids"]])
    assert len(found["ids"]) == len(X)


@every_class
@pytest.mark.parametrize("layout", [cache.LAYOUT, cache.LAYOUT + 1])
def test_the_structure_is_rebuilt_from_a_record_laid_out_otherwise(cls, layout, path):
    cls(X).save(path)
    header, arrays = contents(path)
    arrays = arrays if layout == cache.LAYOUT else {}
    arrays |= {"points": X[::-1].ravel(), "ids": np.arange(700.0)[::-1]}
    forge(path, header | {"layout": layout, "steps": [2, 1]}, arrays)
    assert_same(answers(vicinal.load(path, mmap=True)), answers(cls(X)))


def test_saving_over_a_mapped_file_leaves_its_index_whole(path):
    vicinal.KDTree(X).save(path)
    mapped = vicinal.load(path, mmap=True)
    mapped.save(path)
    vicinal.KDTree(Q).save(path)
    assert_same(answers(mapped), answers(vicinal.KDTree(X)))
    assert len(vicinal.load(path)) == len(Q)
    del mapped
    assert list(path.parent.iterdir()) == [path]


@posix_only
@pytest.mark.parametrize("on_limit", ["SIG_IGN", "SIG_DFL"], ids=["full disk", "killed"])
def test_a_save_that_stops_half_way_leaves_the_previous_file(on_limit, path):
    vicinal.KDTree(Q).save(path)
    before = path.read_bytes()
    script = (
        "import resource, signal, sys, numpy, vicinal; index = vicinal.KDTree(numpy.eye(200)); "
        f"signal.signal(signal.SIGXFSZ, signal.{on_limit}); "
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); "
        "resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)); index.save(sys.argv[1])"
    )
    run = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
    assert path.read_bytes() == before
    if on_limit == "SIG_DFL":
        assert run.returncode == -signal.SIGXFSZ
    else:
        assert run.stderr.splitlines()[-1].startswith("OSError")
        assert list(path.parent.iterdir()) == [path]


@posix_only
@pytest.mark.parametrize("mode", [0o600, 0o666], ids=oct)
def test_a_save_keeps_the_files_permissions_and_links(mode, path, tmp_path):
    vicinal.KDTree(Q).save(path)
    path.chmod(mode)
    (link := tmp_path / "link").symlink_to(path)
    vicinal.KDTree(X).save(str(link))
    assert (link.is_symlink(), path.stat().st_mode & 0o777) == (True, mode)
    assert len(vicinal.load(path)) == len(X)


def test_saving_again_under_a_name_beyond_ascii_leaves_one_file(tmp_path):
    path = tmp_path / "näher 近"
    for points in X, Q:
        vicinal.KDTree(points).save(path)
    assert list(tmp_path.iterdir()) == [path]
    assert len(vicinal.load(path, mmap=True)) == len(Q)


def test_a_read_only_file_is_not_replaced(path):
    vicinal.KDTree(Q).save(path)
    path.chmod(0o444)
    with pytest.raises(PermissionError, match=path.name):
        vicinal.KDTree(X).save(path)
    assert len(vicinal.load(path)) == len(Q)


def refuse(*_):
    raise PermissionError


@pytest.mark.skipif(
    os.name != "posix" or os.geteuid() != 0, reason="only root can give a file away"
)
def test_a_save_keeps_the_owner_and_group_or_opens_the_file_to_no_other(path, monkeypatch):
    vicinal.KDTree(Q).save(path)
    os.chown(path, 1234, 5678)
    path.chmod(0o640)
    vicinal.KDTree(X).save(path)
    saved = path.stat()
    assert (saved.st_uid, saved.st_gid, saved.st_mode & 0o777) == (1234, 5678, 0o640)
    monkeypatch.setattr(os, "chown", refuse)
    vicinal.KDTree(X).save(path)
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_save_updates_the_time_of_modification(path):
    vicinal.KDTree(Q).save(path)
    os.utime(path, (0, 0))
    vicinal.KDTree(X).save(path)
    assert path.stat().st_mtime > 0


def test_a_folder_that_cannot_be_synced_does_not_fail_a_save(path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: os.path.isdir(descriptor) and refuse())
    vicinal.KDTree(X).save(path)
    assert len(vicinal.load(path)) == len(X)


def test_bad_paths(path, tmp_path):
    with pytest.raises(FileNotFoundError):
        vicinal.load(path)
    with pytest.raises(FileNotFoundError):
        vicinal.KDTree(Q).save(path / "deeper")
    with pytest.raises(ValueError, match="regular file"):
        vicinal.KDTree(Q).save(tmp_path)


@posix_only
def test_a_pipe_is_not_replaced(path):
    os.mkfifo(path)
    with pytest.raises(ValueError, match="regular file"):
        vicinal.KDTree(Q).save(path)
    assert path.is_fifo()


@mapped_or_not
@pytest.mark.parametrize(
    "write",
    [
        lambda file: None,
        lambda file: np.save(file, X),
        lambda file: np.savez(file, points=X),
        lambda file: pickle.dump(vicinal.KDTree(X), file),
    ],
    ids=["empty", "npy", "npz", "pickle"],
)
def test_foreign_files_are_refused(write, mapped, path):
    with path.open("wb") as file:
        write(file)
    with pytest.raises(ValueError, match=r"index\.vicinal.*not a vicinal index"):
        vicinal.load(path, mmap=mapped)


class Trap:
    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return os.mkdir, (self.marker,)


def test_load_never_unpickles(path, tmp_path):
    vicinal.KDTree(X).save(path)
    header, arrays = contents(path)
    forge(path, header, arrays | {"ids": np.array([Trap(tmp_path / "sprung")])})
    with pytest.raises(ValueError, match="wrong type"):
        vicinal.load(path)
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("version", 3, "version 3.*newer vicinal"),
        ("format", "other", "another format"),
        ("count", 10**6, "next_id"),
        ("count", -1, "count"),
        ("next_id", 699, "next_id"),
        ("n_features", 3, "shape"),
        ("steps", [1, 10**6], "strides"),
        ("metric", "mahalanobis", "whitening"),
        ("p", "0.5", "p must"),
        ("points", np.nan, "NaN"),
        ("points", 1.5, "outside the box"),
        ("ids", 700, "out of range"),
        ("ids", np.nan, "out of range"),
        ("ids", 0.5, "not whole"),
        ("ids", 7, "repeat"),
        ("periods", -1, "negative"),
    ],
)
def test_a_senseless_record_is_refused(name, value, words, path):
    vicinal.BruteForce(X, boxsize=1).save(path)
    header, arrays = contents(path)
    if name in arrays:
        arrays[name][0] = value
    else:
        header[name] = value
    forge(path, header, arrays)
    with pytest.raises(ValueError, match=words):
        vicinal.load(path)


def test_a_file_edited_with_a_zip_tool_is_refused(path):
    vicinal.KDTree(X, feature_weights=[1, 2]).save(path)
    header, arrays = contents(path)
    forge(path, header, arrays | {"points": arrays["points"] + 1}, reseal=False)
    with pytest.raises(ValueError, match="not the array that was saved"):
        vicinal.load(path)
    forge(path, header, {name: a for name, a in arrays.items() if name != "weights"}, reseal=False)
    with pytest.raises(ValueError, match="weights"):
        vicinal.load(path)
    forge(path, header, arrays, zipfile.ZIP_DEFLATED)
    with pytest.raises(ValueError, match="compressed"):
        vicinal.load(path)


def damaged(content, rng):
    place, length = rng.integers(len(content)), rng.integers(1, 40)
    if rng.random() < 0.5:  # The directory and the header are at the end.
        place = len(content) - rng.integers(1, 1400)
    head, tail = content[:place], content[place:]
    return [
        head + bytes([tail[0] ^ 1 << rng.integers(8)]) + tail[1:],
        head + rng.bytes(length) + tail[length:],
        head + bytes(length) + tail[length:],
        head + rng.bytes(length) + tail,
        head + tail[length:],
        head,
    ][rng.integers(6)]


@every_class
@mapped_or_not
def test_damaged_bytes_are_refused_or_harmless(cls, mapped, path):
    index, rng, refusals = cls(X[:150], feature_weights=[1, 2]), R(int(mapped)), []
    index.save(path)
    content, expected = path.read_bytes(), answers(index)
    for _ in range(500):
        loaded = None  # Windows keeps the name of a file while it is mapped.
        path.unlink()
        path.write_bytes(damaged(content, rng))
        try:
            loaded = vicinal.load(path, mmap=mapped)
        except ValueError as error:
            refusals.append(str(error))
        else:
            assert_same(answers(loaded), expected)
    assert len(refusals) > 400
    assert all(refusal.startswith(f"cannot load {str(path)!r}") for refusal in refusals)


def tampered(array, rng):
    array = array.copy()
    words = array.reshape(-1).view([np.int16, np.int32, np.float64][rng.integers(3)])
    place, other = rng.integers(len(words), size=2)
    match rng.integers(6):
        case 0:
            array.reshape(-1).view(np.uint8)[rng.integers(array.nbytes)] ^= 1 << rng.integers(8)
        case 1:
            words[place] = rng.choice(
                [0, 1, -1, 2, 32767, *[np.nan, np.inf] * (words.dtype == float)]
            )
        case 2:
            words[place] = words[other]
        case 3:
            words[[place, other]] = words[[other, place]]
        case 4:
            array = rng.permutation(array.reshape(-1)).reshape(array.shape)
        case 5:
            array = array[: rng.integers(len(array))]
    return array


@pytest.mark.parametrize("cls", [vicinal.KDTree, vicinal.EliasGrid])
def test_a_false_cache_with_true_checksums_still_gives_right_answers(cls, path):
    points, rng = R(2).random((3000, 2)) ** 2, R(3)
    cls(points).save(path)
    header, arrays = contents(path)
    expected = oracle.query(points, points[::10], 2)
    names = [name for name in arrays if name.startswith("cache/")]
    for name in rng.choice(names, 400):
        forge(path, header, arrays | {name: tampered(arrays[name], rng)})
        index = vicinal.load(path)
        assert_same(index.query(points[::10], 2), expected)
        assert index.count_radius([0.5, 0.5], 2) == len(points)


def test_a_cache_too_deep_for_the_stack_is_rebuilt(path):
    vicinal.KDTree(X).save(path)
    header, arrays = contents(path)
    chain = np.zeros((200_000, arrays["cache/children"].shape[1]), np.int64)
    chain[0, 0], chain[1:, 0] = len(X) << 16, ~np.arange(len(chain) - 1) << 32
    forge(path, header, arrays | {"cache/children": chain})
    index = vicinal.load(path)
    assert index.nbytes < chain.nbytes
    assert_same(index.query(Q, 3), oracle.query(X, Q, 3))


def test_a_save_to_a_missing_folder_names_the_path(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\W+points'$"):
        vicinal.KDTree([[0]]).save(tmp_path / "absent" / "points")
