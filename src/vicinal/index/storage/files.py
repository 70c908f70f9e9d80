"""The calls on files that differ between Windows and other systems."""

import ctypes
import mmap
import os
import shutil
import sys
from contextlib import suppress
from typing import BinaryIO

if sys.platform == "win32":
    import msvcrt
    from ctypes.wintypes import DWORD, HANDLE

    _GENERIC_READ, _SHARE_READ, _SHARE_DELETE = 0x80000000, 1, 4
    _IGNORE_MERGE_ERRORS = 2
    _kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
    _kernel32.ReOpenFile.argtypes = HANDLE, DWORD, DWORD, DWORD
    _kernel32.ReOpenFile.restype = ctypes.c_ssize_t

    def map_file(file: BinaryIO) -> mmap.mmap:
        """A map keeps its file open, and one that Python opened could not be renamed meanwhile."""
        handle = msvcrt.get_osfhandle(file.fileno())
        handle = _kernel32.ReOpenFile(handle, _GENERIC_READ, _SHARE_READ | _SHARE_DELETE, 0)
        if handle == -1:
            raise ctypes.WinError(ctypes.get_last_error())
        with open(msvcrt.open_osfhandle(handle, os.O_RDONLY), "rb") as shared:
            return mmap.mmap(shared.fileno(), 0, access=mmap.ACCESS_READ)

    def may_write(path: str) -> bool:
        return os.access(path, os.W_OK)

    def copy_access(source: str, old: os.stat_result, new: str) -> None:
        """`replace_file` carries the access control list over."""

    def replace_file(new: str, target: str) -> None:
        """A mapped file cannot be overwritten, but it can be moved aside."""
        aside = f"{new}.old"
        if not _kernel32.ReplaceFileW(target, new, aside, _IGNORE_MERGE_ERRORS, None, None):
            error = ctypes.WinError(ctypes.get_last_error())
            error.filename = new
            if os.path.exists(aside) and not os.path.exists(target):
                os.rename(aside, target)
            raise error
        with suppress(OSError):  # Some file systems refuse while it is mapped.
            os.unlink(aside)

else:

    def map_file(file: BinaryIO) -> mmap.mmap:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    def may_write(path: str) -> bool:
        return os.access(path, os.W_OK, effective_ids=True)

    def copy_access(source: str, old: os.stat_result, new: str) -> None:
        """Give a new file the old one's group, permissions and owner, as far as is allowed."""
        with suppress(OSError):
            os.chown(new, -1, old.st_gid)
        if os.stat(new).st_gid == old.st_gid:
            shutil.copystat(source, new)  # This includes access control lists.
        else:
            # The members of a different group get only the rights that everyone had.
            os.chmod(new, old.st_mode & 0o707 | (old.st_mode & 0o007) << 3)
        with suppress(OSError):  # Only root may give a file away.
            os.chown(new, old.st_uid, -1)

    replace_file = os.replace
