"""Exact deduplication across shards, in three steps that each run in parallel and in bounded memory.

Each shard sorts its items' hashes into a file. Each partition, a range of hashes, gathers its share of every
such file and lists the items that lose. Each shard then collects its losers from all the partitions.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby, islice
from pathlib import Path

from prompttrans.data.c4.sorted_file import SortedFile, sort_on_disk

MAX_PARTITIONS = 256  # A partition is a range of first bytes.

# The bytes of each field. Numbers are big-endian, so that records sort as their fields do.
_HASH, _PRIORITY, _SHARD, _ITEM = 16, 8, 4, 6


@dataclass(frozen=True)
class Duplicates:
    """Of the items with one hash, that of the lowest priority wins, and then the earliest."""

    hashes: Sequence[Path]  # a file for each shard
    losers: Sequence[Path]  # a file for each partition

    def write_hashes(self, shard: int, items: Iterable[tuple[bytes, bytes]]) -> None:
        """Take each item's hash and priority. The file holds no shard number, as those may change."""
        _hash_file(self.hashes[shard]).write(
            digest + priority[:_PRIORITY].ljust(_PRIORITY) + item.to_bytes(_ITEM)
            for item, (digest, priority) in enumerate(items)
        )

    def find_losers(self, partition: int) -> None:
        start, stop = (MAX_PARTITIONS * edge // len(self.losers) for edge in (partition, partition + 1))
        records = sort_on_disk(
            record[:-_ITEM] + shard.to_bytes(_SHARD) + record[-_ITEM:]
            for shard, path in enumerate(self.hashes)
            for record in _hash_file(path).between(bytes([start]), bytes([stop - 1]))
        )
        _loser_file(self.losers[partition]).write(
            record[_HASH + _PRIORITY :]
            for _, rivals in groupby(records, lambda record: record[:_HASH])
            for record in islice(rivals, 1, None)
        )

    def wins(self, shard: int) -> Iterator[bool]:
        """Whether each of the shard's items is kept, in order and without end."""
        mine = shard.to_bytes(_SHARD)
        item = 0
        for record in sort_on_disk(chain(*(_loser_file(path).between(mine, mine) for path in self.losers))):
            loser = int.from_bytes(record[_SHARD:])
            yield from (other != loser for other in range(item, loser + 1))
            item = loser + 1
        while True:
            yield True


def _hash_file(path: Path) -> SortedFile:
    return SortedFile(path, _HASH + _PRIORITY + _ITEM)


def _loser_file(path: Path) -> SortedFile:
    return SortedFile(path, _SHARD + _ITEM)
