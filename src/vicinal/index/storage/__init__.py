"""Index files. docs/storage.md describes the format."""

from vicinal.index.storage.archive import FilePath
from vicinal.index.storage.record import load_snapshot, save_snapshot

__all__ = ["FilePath", "load_snapshot", "save_snapshot"]
