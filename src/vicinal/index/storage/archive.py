"""The container: an uncompressed zip of .npy arrays and a JSON header, each with a checksum."""

import errno
import io
import json
import os
import struct
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from tokenize import TokenError
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy
from numpy.typing import DTypeLike, NDArray

from vicinal._common.memory import aligned_empty
from vicinal.index.storage.files import map_file
from vicinal.index.storage.replacing import replacing

FilePath = str | os.PathLike[str]

HEADER = "index.json"
# Arrays start on a cache line, so that a mapped file is searched as fast as memory.
ALIGNMENT = 64
# Small enough to be still in cache when it is copied after its checksum.
BLOCK_BYTES = 1 << 18
NPY_HEADER_BYTES = 1024
# A member's local header, down to the lengths of the name and the extra fields that follow it.
LOCAL_HEADER = struct.Struct("<26xHH")
ZIP64_FIELD_BYTES = 20
# The extra field that Android's zipalign uses for padding: tag, length, alignment.
PADDING_FIELD = struct.Struct("<HHH")
PADDING_TAG = 0xD935
# What zipfile, json and NumPy raise for bytes that make no sense.
_NONSENSE = (
    *(zipfile.BadZipFile, struct.error, TokenError, SyntaxError, EOFError),
    *(ValueError, TypeError, LookupError, OverflowError, RuntimeError),
)


def write_archive(path: FilePath, header: dict[str, Any], arrays: Mapping[str, Any]) -> None:
    with replacing(os.fsdecode(path)) as file, zipfile.ZipFile(file, "w") as archive:
        checksums = {}
        for name, array in arrays.items():
            member = _aligned_member(f"{name}.npy", file.tell())
            with archive.open(member, "w", force_zip64=True) as stream:
                npy.write_array_header_1_0(stream, npy.header_data_from_array_1_0(array))
                for block in _blocks(array.reshape(-1).view(np.uint8)):
                    stream.write(block.data)
            checksums[name] = member.CRC
        text = json.dumps(header | {"arrays": checksums}, indent=1)
        archive.writestr(zipfile.ZipInfo(HEADER), text)


@contextmanager
def read_archive(path: FilePath, mapped: bool) -> Iterator[Archive]:
    """Open a file, and give any fault found in it meanwhile one type of error."""
    path = os.fsdecode(path)
    with open(path, "rb") as file:
        try:
            yield Archive(file, mapped)
        except (*_NONSENSE, OSError) as error:
            # A damaged offset makes a seek invalid; other system errors are not the file's fault.
            if isinstance(error, OSError) and error.errno != errno.EINVAL:
                raise
            cause = str(error)
            if not isinstance(error, Refusal):
                cause = f"it is damaged, or not a vicinal index ({type(error).__name__}: {error})"
            raise ValueError(f"cannot load {path!r}: {cause}") from None


class Refusal(ValueError):
    """A file that is whole, but not for this version to read."""


class Record:
    """A header and named arrays, held in memory."""

    def __init__(self, header: dict[str, Any], arrays: Mapping[str, NDArray[Any]]) -> None:
        self.header: dict[str, Any] = header | {"arrays": arrays}

    def __contains__(self, name: str) -> bool:
        return name in self.header["arrays"]

    def array(self, name: str, *dtypes: DTypeLike) -> NDArray[Any]:
        """An aligned array of one of these types, which is read-only if it is mapped."""
        array = self._fetch(name)
        if array.dtype not in dtypes:
            raise ValueError(f"{name} has the wrong type")
        # NumPy's own flag calls any array of structs aligned.
        return array.copy() if array.ctypes.data % 8 else array

    def _fetch(self, name: str) -> NDArray[Any]:
        return np.asarray(self.header["arrays"][name])


class Archive(Record):
    """A record in a file. Each array is checked against its checksum as it is read."""

    def __init__(self, file: BinaryIO, mapped: bool) -> None:
        self._zip = zipfile.ZipFile(file)
        self._size = os.fstat(file.fileno()).st_size
        self._map = map_file(file) if mapped else None
        self.header = json.loads(self._zip.read(self._member(HEADER)))

    def _fetch(self, name: str) -> NDArray[Any]:
        member = self._member(f"{name}.npy")
        if self.header["arrays"][name] != member.CRC:
            raise ValueError(f"{member.filename} is not the array that was saved")
        content = self._content(member)
        start = io.BytesIO(content[:NPY_HEADER_BYTES].tobytes())
        npy.read_magic(start)
        shape, fortran_order, dtype = npy.read_array_header_1_0(start)
        if fortran_order or dtype.hasobject:
            raise ValueError(f"{member.filename} has the wrong type or order")
        return content[start.tell() :].view(dtype).reshape(shape)

    def _member(self, name: str) -> zipfile.ZipInfo:
        member = self._zip.getinfo(name)
        if member.compress_type != zipfile.ZIP_STORED:
            raise ValueError(f"{name} is compressed")
        if not member.file_size == member.compress_size <= self._size:
            raise ValueError(f"{name} has an impossible size")
        return member

    def _content(self, member: zipfile.ZipInfo) -> NDArray[np.uint8]:
        """Read a member to its end, at which zipfile compares the checksum."""
        with self._zip.open(member) as stream:
            if self._map is None:
                content = aligned_empty(member.file_size, np.uint8)
                for block in _blocks(content):
                    block.data[:] = stream.read(len(block))
                return content
            while stream.read(BLOCK_BYTES):
                pass
        lengths = LOCAL_HEADER.unpack_from(self._map, member.header_offset)
        offset = member.header_offset + LOCAL_HEADER.size + sum(lengths)
        return np.frombuffer(self._map, np.uint8, member.file_size, offset)


def _aligned_member(name: str, offset: int) -> zipfile.ZipInfo:
    member = zipfile.ZipInfo(name)
    offset += LOCAL_HEADER.size + len(name) + PADDING_FIELD.size + ZIP64_FIELD_BYTES
    padding = -offset % ALIGNMENT
    member.extra = PADDING_FIELD.pack(PADDING_TAG, 2 + padding, ALIGNMENT) + bytes(padding)
    return member


def _blocks(content: NDArray[np.uint8]) -> Iterator[NDArray[np.uint8]]:
    return (content[start : start + BLOCK_BYTES] for start in range(0, len(content), BLOCK_BYTES))
