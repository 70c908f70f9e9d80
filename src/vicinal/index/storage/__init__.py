"""Index files and pickles, which hold the same record. docs/storage.md describes it."""

from vicinal.index.storage.archive import FilePath, Record
from vicinal.index.storage.record import from_record, load_snapshot, save_snapshot, to_record

__all__ = ["FilePath", "Record", "from_record", "load_snapshot", "save_snapshot", "to_record"]
