"""Running Python in a process of its own, which can import these helpers."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals, limits or files")


def run_python(*arguments, **variables):
    path = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    environment = os.environ | {"PYTHONPATH": path} | variables
    return subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True
    )


def run_capped_at(level, *arguments):
    return run_python(*arguments, VICINAL_SIMD=level)
