"""Real data for the benchmarks. A benchmark whose data is absent is skipped."""

import functools
import gzip
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_sample_image

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")


@functools.cache
def load(name):
    """The arrays of a data set, as stored. `fashion_mnist` is Debian's dataset-fashion-mnist."""
    if name == "fashion_mnist":
        return _load_fashion_mnist()
    path = SHARED_DATA / f"{name}.npz"
    if not path.exists():
        pytest.skip(f"{path.name} is not in ../shared/data")
    with np.load(path) as arrays:
        return dict(arrays)


def points(name, part="X", dtype=np.float64):
    """One array of a data set in its true units, such as `points("usps", "X_test")`."""
    arrays = load(name)
    values = arrays[part].astype(dtype)
    if "scale" in arrays:
        values = values * arrays["scale"] + arrays["offset"]
    if "divisor" in arrays:
        values = values / arrays["divisor"]
    return np.ascontiguousarray(values, dtype)


def photograph(name):
    """One of the two that scikit-learn ships, "china" or "flower": rows, columns and colours."""
    return load_sample_image(f"{name}.jpg").astype(np.float64)


def _load_fashion_mnist():
    if not FASHION_MNIST.exists():
        pytest.skip("Debian's package dataset-fashion-mnist is not installed")

    def read(file, header_bytes):
        content = gzip.decompress((FASHION_MNIST / f"{file}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header_bytes)

    arrays = {}
    for part, prefix in (("train", "train"), ("test", "t10k")):
        arrays[f"X_{part}"] = read(f"{prefix}-images-idx3", 16).reshape(-1, 28 * 28)
        arrays[f"y_{part}"] = read(f"{prefix}-labels-idx1", 8)
    return arrays
