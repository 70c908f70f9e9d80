"""Replacing a file all at once, while keeping who may use it."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from vicinal.index.storage.files import copy_access, may_write, replace_file

_ANY_WRITER = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


@contextmanager
def replacing(path: str) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` once it is whole and on the disk."""
    target = os.path.realpath(path)
    folder, name = os.path.split(target)
    old = os.stat(target) if os.path.exists(target) else None
    if old is not None:
        if not stat.S_ISREG(old.st_mode):
            raise ValueError(f"path must name a regular file; {path!r} is a folder, pipe or device")
        # Renaming asks only for the right to change the folder, so the file's is checked here.
        if not (old.st_mode & _ANY_WRITER and may_write(target)):
            raise PermissionError(errno.EACCES, "The file is read-only", path)
    # The new file is at no moment open to more readers than the old one.
    mode = 0o666 if old is None else 0o600
    partial = os.path.join(folder, f"{name[:48]}.{os.urandom(6).hex()}.partial")
    try:
        with open(partial, "xb", opener=lambda file, flags: os.open(file, flags, mode)) as file:
            if old is not None:
                copy_access(target, old, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        (os.replace if old is None else replace_file)(partial, target)
    except OSError as error:
        if error.filename == partial:
            error.filename = path
        raise
    finally:
        with suppress(FileNotFoundError):
            os.unlink(partial)
    # Windows and some file systems cannot sync a folder. The save has succeeded in any case.
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
