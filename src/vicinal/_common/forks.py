"""Telling a forked process from its parent, without the system call that `os.getpid` makes."""

import os
import sys

generation = 0


def _count_fork() -> None:
    global generation
    generation += 1


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_count_fork)
