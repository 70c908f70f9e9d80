"""Run an installed library's own tests under `vicinal.patch()`.

    python tests/support/peer_suite.py SUITE [--unpatched] [pytest options, such as --tb=short]

peer_suites.py lists the suites. The status is 0 if some pass and every failure is explained.
"""

import argparse
import os
import socket
import sys
from collections import Counter
from fnmatch import fnmatchcase
from functools import wraps

import pytest
from peer_suites import SUITES

import vicinal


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


def skip_for_network(*args, **kwargs):
    pytest.skip("needs the network")


def run_suite(modules, explanations, pytest_args):
    """Run the test `modules`, print a summary and return an exit status."""
    socket.getaddrinfo = socket.socket.connect = skip_for_network
    pytest.raises = without_match(pytest.raises)
    pytest.warns = without_match(pytest.warns)

    outcomes = Outcomes()
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    options = ["-c", os.devnull, "-p", "no:cacheprovider", "-q", "-rN", "--tb=no"]
    options += [
        "--disable-warnings",
        "--import-mode=append",
        "-m",
        "not remote_data and not network",
    ]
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
    return int(bool(unexplained) or not n_passed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("--unpatched", action="store_true", help="see what fails without vicinal")
    arguments, pytest_args = parser.parse_known_args()
    if not arguments.unpatched:
        vicinal.patch()
    suite = SUITES[arguments.suite]
    sys.exit(run_suite(suite.modules, suite.explanations, [*suite.options, *pytest_args]))
