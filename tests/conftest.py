import os
from pathlib import Path

import numpy as np
import pytest

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def pytest_configure():
    # Idle threads of OpenMP and OpenBLAS would spin on the cores that other workers need.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")


@pytest.fixture(scope="session")
def real_data():
    """Load a data set by name, or skip the test where the folder is absent."""

    def load(name):
        path = SHARED_DATA / f"{name}.npz"
        if not path.exists():
            pytest.skip(f"{path.name} is not in ../shared/data")
        with np.load(path) as arrays:
            return dict(arrays)

    return load
