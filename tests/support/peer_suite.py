"""Run another library's own tests, from its installed wheel, with our classes patched in.

The patches last as long as the process, so call `run_suite` from a script of its own.
"""

import os
from collections import Counter
from fnmatch import fnmatchcase
from functools import wraps
from importlib import import_module

import pytest

REQUIRED_SHARE = 0.9


class Outcomes:
    """A pytest plugin that records how each test ended."""

    def __init__(self):
        self.passed = set()
        self.failed = set()

    def pytest_runtest_logreport(self, report):
        name = report.nodeid.partition("::")[2]
        if report.failed:
            self.failed.add(name)
        elif report.passed and report.when == "call":
            self.passed.add(name)


def without_match(expect):
    """Make `pytest.raises` or `pytest.warns` check the type alone: our wording is our own."""

    @wraps(expect)
    def expect_type(*args, match=None, **kwargs):
        return expect(*args, **kwargs)

    return expect_type


def explain(name, explanations):
    """Return the reason of the first pattern that matches a test, with or without parameters."""
    for pattern, reason in explanations.items():
        literal_brackets = pattern.replace("[", "[[]")
        if any(fnmatchcase(form, literal_brackets) for form in (name, name.partition("[")[0])):
            return reason
    return None


def run_suite(modules, replacements, explanations, pytest_args=()):
    """Run the test `modules`, print a summary and return an exit status.

    `replacements` maps dotted names to the objects that take their place. `explanations` maps
    test names (`*` is a wildcard) to the reason why they may fail. The status is 0 if over 90%
    of the tests pass and every failure is explained.
    """
    for dotted_name, replacement in replacements.items():
        module, _, name = dotted_name.rpartition(".")
        setattr(import_module(module), name, replacement)
    pytest.raises = without_match(pytest.raises)
    pytest.warns = without_match(pytest.warns)

    outcomes = Outcomes()
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    options = ["-c", os.devnull, "-p", "no:cacheprovider", "-q", "-rN", "--tb=no", "-W", "ignore"]
    status = pytest.main([*options, *pytest_args, "--pyargs", *modules], plugins=[outcomes])
    if status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
        return int(status)

    n_passed = len(outcomes.passed - outcomes.failed)
    n_run = n_passed + len(outcomes.failed)
    print(f"\n{n_passed} of {n_run} pass ({n_passed / n_run:.1%})")
    reasons = {name: explain(name, explanations) for name in sorted(outcomes.failed)}
    for reason, count in Counter(filter(None, reasons.values())).most_common():
        print(f"{count:5}  {reason}")
    unexplained = [name for name, reason in reasons.items() if reason is None]
    for name in unexplained:
        print(f"UNEXPLAINED  {name}")
    return int(bool(unexplained) or n_passed <= REQUIRED_SHARE * n_run)
