"""Replacing a file all at once."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO


@contextmanager
def replacing(path: str) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` once it is whole and on the disk."""
    target = os.path.realpath(path)
    folder, name = os.path.split(target)
    old = os.stat(target) if os.path.exists(target) else None
    if old is not None and not stat.S_ISREG(old.st_mode):
        raise ValueError(f"path must name a regular file; {path!r} is a folder, pipe or device")
    # The new file is at no moment open to more readers than the old one.
    mode = 0o666 if old is None else stat.S_IMODE(old.st_mode)
    partial = os.path.join(folder, f"{name[:48]}.{os.urandom(6).hex()}.partial")
    try:
        with open(partial, "xb", opener=lambda file, flags: os.open(file, flags, mode)) as file:
            if old is not None:
                os.fchmod(file.fileno(), mode)  # The umask may have taken bits away.
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, target)
    except OSError as error:
        if error.filename == partial:
            error.filename = path
        raise
    finally:
        with suppress(FileNotFoundError):
            os.unlink(partial)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
