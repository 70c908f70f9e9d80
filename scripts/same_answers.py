"""Compare two systems: ``same_answers.py write FOLDER`` on one, and ``check FOLDER`` on the other.

The questions travel with the answers, since NumPy's random numbers depend on the C library too.
The tests' support and index folders must be on PYTHONPATH.
"""

import math
import pickle
import sys
from pathlib import Path

import numpy as np
from driver import STRUCTURES, ask, assert_same
from test_one_answer import scenarios

import vicinal


def write(folder: Path) -> None:
    cases = []
    for number, (name, scenario) in enumerate(scenarios()):
        index = STRUCTURES[number % len(STRUCTURES)](scenario.X, **scenario.metric)
        index.save(folder / f"{number}.vicinal")
        cases.append((name, scenario, ask(index, scenario)))
    (folder / "cases.pickle").write_bytes(pickle.dumps(cases))


def check(folder: Path) -> None:
    cases = pickle.loads((folder / "cases.pickle").read_bytes())
    inexact = 0
    for number, (name, scenario, expected) in enumerate(cases):
        indexes = [structure(scenario.X, **scenario.metric) for structure in STRUCTURES]
        indexes.append(vicinal.load(folder / f"{number}.vicinal", mmap=True))
        uses_libm = (
            scenario.metric.get("p", 2) not in (0, 1, 2, math.inf)
            or scenario.metric.get("metric") == "haversine"
        )
        inexact += uses_libm
        for index in indexes:
            if uses_libm:
                distances, _ = index.query(scenario.Q, scenario.k, mask=scenario.mask)
                np.testing.assert_allclose(distances, expected["query"][0], 1e-13, err_msg=name)
            else:
                for question, answer in ask(index, scenario).items():
                    assert_same(answer, expected[question], f"{name}: {question}")
    print(
        f"{vicinal.simd_level()}: {len(cases) - inexact} cases agree bit for bit, and "
        f"{inexact} that use powers or sines agree to 13 digits"
    )


if __name__ == "__main__":
    {"write": write, "check": check}[sys.argv[1]](Path(sys.argv[2]))
