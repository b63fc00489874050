"""Files of sorted records of one width, for joins and deduplication that need not fit in memory."""

import sqlite3
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from prompttrans.storage import atomic_path


def sort_on_disk(records: Iterable[bytes]) -> Iterator[bytes]:
    # A database with no name lives in a temporary file, and SQLite sorts it within its 2 MB of cache.
    with closing(sqlite3.connect("")) as database:
        database.execute("CREATE TABLE records (record BLOB)")
        database.executemany("INSERT INTO records VALUES (?)", zip(records))
        for (record,) in database.execute("SELECT record FROM records ORDER BY record"):
            yield record


@dataclass(frozen=True)
class SortedFile:
    path: Path
    width: int

    def write(self, records: Iterable[bytes]) -> None:
        with atomic_path(self.path) as draft, draft.open("wb") as file:
            file.writelines(sort_on_disk(records))

    def between(self, first: bytes, last: bytes) -> Iterator[bytes]:
        """The records whose start is from `first` to `last`, both included."""
        with self.path.open("rb") as file:

            def record_at(index: int) -> bytes:
                file.seek(index * self.width)
                return file.read(self.width)

            count = self.path.stat().st_size // self.width
            file.seek(bisect_left(range(count), first, key=record_at) * self.width)
            while (record := file.read(self.width)) and record[: len(last)] <= last:
                yield record

    def __contains__(self, record: bytes) -> bool:
        return any(self.between(record, record))
