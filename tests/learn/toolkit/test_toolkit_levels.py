"""The toolkit's compiled loops give the same bits at every SIMD level."""

import hashlib

import numpy as np
import pytest
from processes import run_capped_at

import vicinal
from vicinal._core import LEVELS, available_levels


def digest():
    y = np.arange(1500) % 3
    X = np.random.default_rng(0).lognormal(y[:, None] / 5, size=(1500, 13))
    boxes = vicinal.CategoryBoxClassifier().fit(X, y)
    results = [
        boxes.boxes_,
        boxes.predict(X + 1),
        vicinal.HartCondenser().fit(X, y).sample_indices_,
        vicinal.RitterCondenser(p=3).fit(X[:500], y[:500]).sample_indices_,
    ]
    return [hashlib.sha256(result.tobytes()).hexdigest() for result in results]


@pytest.mark.parametrize("level", sorted({LEVELS[level] for level in available_levels()}))
def test_other_levels_give_the_same_bits(level):
    if level == LEVELS[vicinal.simd_level()]:
        pytest.skip("this process runs at that level")
    process = run_capped_at(level, __file__)
    assert process.stdout.split() == [level, *digest()], process.stderr


if __name__ == "__main__":
    print(vicinal.simd_level(), *digest())
