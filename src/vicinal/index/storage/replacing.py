"""Replacing a file all at once, while keeping who may use it."""

import errno
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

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
        if not (old.st_mode & _ANY_WRITER and os.access(target, os.W_OK, effective_ids=True)):
            raise PermissionError(errno.EACCES, "The file is read-only", path)
    # The new file is at no moment open to more readers than the old one.
    mode = 0o666 if old is None else 0o600
    partial = os.path.join(folder, f"{name[:48]}.{os.urandom(6).hex()}.partial")
    try:
        with open(partial, "xb", opener=lambda file, flags: os.open(file, flags, mode)) as file:
            if old is not None:
                _copy_access(target, old, partial)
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
    # Some file systems cannot sync a folder. The save has succeeded by now in any case.
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _copy_access(source: str, old: os.stat_result, new: str) -> None:
    """Give a new file the old one's group, permissions and owner, as far as the system allows."""
    with suppress(OSError):
        os.chown(new, -1, old.st_gid)
    if os.stat(new).st_gid == old.st_gid:
        shutil.copystat(source, new)  # This includes access control lists.
    else:
        # The members of a different group get only the rights that everyone had.
        os.chmod(new, old.st_mode & 0o707 | (old.st_mode & 0o007) << 3)
    with suppress(OSError):  # Only root may give a file away.
        os.chown(new, old.st_uid, -1)
