from pathlib import Path

import numpy as np
import pytest

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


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
