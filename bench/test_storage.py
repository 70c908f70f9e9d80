"""Loading against reading and checksumming the same file; saving against writing it."""

import functools
import os
import zlib

import numpy as np
import pytest

import vicinal

pytestmark = pytest.mark.usefixtures("one_thread")

CASES = {
    "KDTree 2M x 3": (vicinal.KDTree, (2_000_000, 3), np.float64),
    "EliasGrid 2M x 3": (vicinal.EliasGrid, (2_000_000, 3), np.float64),
    "BruteForce 200k x 128": (vicinal.BruteForce, (200_000, 128), np.float32),
}
every_case = pytest.mark.parametrize("case", CASES)


@functools.cache
def build(case):
    cls, shape, dtype = CASES[case]
    return cls(np.random.default_rng(0).random(shape, dtype))


@pytest.fixture
def path(case, tmp_path):
    path = tmp_path / "index.vicinal"
    build(case).save(path)
    yield path
    path.unlink()


@every_case
@pytest.mark.parametrize("mmap", [False, True], ids=["read", "mapped"])
def test_load(race, path, mmap):
    race(
        lambda: vicinal.load(path, mmap=mmap),
        {"read + CRC-32": lambda: zlib.crc32(np.fromfile(path, np.uint8))},
        note="from the page cache",
    )


@every_case
def test_save(race, case, path):
    content = path.read_bytes()

    def write():
        zlib.crc32(content)
        with path.open("wb") as file:
            file.write(content)
            os.fsync(file.fileno())

    race(lambda: build(case).save(path), {"CRC-32 + write + fsync": write})
