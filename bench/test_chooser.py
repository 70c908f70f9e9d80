"""`build_index` against the best of the three structures that it chooses from."""

import cases
import pytest
from outcome import STRUCTURES

from vicinal.harness.contestants import BUILD_INDEX

PATIENCE = 1.5

# Below this many points the choice may be a larger share of the build.
CHEAP_CHOICE_FROM = 100_000


@pytest.mark.parametrize("case", cases.FEW_DIMENSIONS | cases.MANY_DIMENSIONS)
def test_choice(contest, record, case):
    job = cases.job(case)
    outcome = contest(job, (BUILD_INDEX, *STRUCTURES), PATIENCE, workers=-1)
    fields = outcome.ratio("total", rivals=STRUCTURES)
    record(**fields, group="build and query", target=1 / 2, mean_target=1 / 1.15)
    if len(job.points) >= CHEAP_CHOICE_FROM:
        structure = outcome[BUILD_INDEX].details["structure"]
        chosen = [each for each in STRUCTURES if each.name == f"vicinal.{structure}"]
        record(**outcome.ratio("build", rivals=chosen), group="cost of choosing", target=1 / 1.05)
