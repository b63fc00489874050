"""A run's inputs and options, and where its files lie. Workers read it from the shared disk.

Work files are named by a hash of all that they depend on, so one that exists is finished and current.
"""

import hashlib
import math
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from prompttrans.data.c4.duplicates import MAX_PARTITIONS, Duplicates
from prompttrans.data.c4.lists import BadWords, Domains, read_domains, read_entries
from prompttrans.data.c4.sorted_file import SortedFile

WORK_FOLDER = ".work"
VALIDATION_FOLDER = "validation"

_FORMAT = 1  # Raise it when a rule or a work file changes.
_INPUT_BYTES_A_PARTITION = 2**26


@dataclass(frozen=True)
class Options:
    unfiltered: bool = False
    bad_words: Path | None = None
    domains: Path | None = None
    urls: Path | None = None
    gzip: bool = False


class Source(BaseModel):
    """A file, and what tells that it has changed. Unlike mtime, ctime cannot be set back."""

    path: Path
    size: int
    modified: int
    changed: int

    @classmethod
    def of(cls, path: Path) -> Self:
        status = path.stat()
        return cls(path=path, size=status.st_size, modified=status.st_mtime_ns, changed=status.st_ctime_ns)


class Plan(BaseModel):
    output: Path
    shards: list[Source]
    unfiltered: bool
    bad_words: list[str] | None
    domains: Domains | None
    urls: str | None  # The hash of that list, which may be too long for memory.
    gzip: bool
    release: str

    @classmethod
    def of(cls, inputs: list[Path], output: Path, options: Options) -> Self:
        urls = None
        if options.urls:
            with options.urls.open("rb") as file:
                urls = hashlib.file_digest(file, "sha256").hexdigest()
        return cls(
            output=output,
            shards=list(map(Source.of, inputs)),
            unfiltered=options.unfiltered,
            bad_words=list(read_entries(options.bad_words)) if options.bad_words else None,
            domains=read_domains(options.domains) if options.domains else None,
            urls=urls,
            gzip=options.gzip,
            release=f"{version('prompttrans')}/{_FORMAT}",
        )

    @property
    def work(self) -> Path:
        return self.output / WORK_FOLDER

    @cached_property
    def folder(self) -> Path:
        """For all that depends on the whole corpus."""
        return self.work / f"run-{_digest(self.model_dump_json(exclude={'output'}))}"

    @cached_property
    def shard_folders(self) -> list[Path]:
        """For what depends on one input file alone, and so is kept when others come or go."""
        rules = _digest(self.model_dump_json(include={"unfiltered", "domains", "urls", "release"}))
        return [self.work / f"shard-{_digest(rules + shard.model_dump_json())}" for shard in self.shards]

    @cached_property
    def listed_urls(self) -> SortedFile | None:
        return SortedFile(self.work / f"urls-{_digest(self.release + self.urls)}", 16) if self.urls else None

    @cached_property
    def bad_word_finder(self) -> BadWords | None:
        return BadWords(self.bad_words) if self.bad_words else None

    @cached_property
    def url_duplicates(self) -> Duplicates:
        return Duplicates([folder / "url-hashes" for folder in self.shard_folders], self._losers("url"))

    @cached_property
    def line_duplicates(self) -> Duplicates:
        hashes = [self.folder / f"line-hashes-{shard}" for shard in range(len(self.shards))]
        return Duplicates(hashes, self._losers("line"))

    def outputs(self, shard: int) -> tuple[Path, Path]:
        """The shard's training and validation files."""
        name = f"c4-{shard:05d}.jsonl{'.gz' if self.gzip else ''}"
        return self.output / name, self.output / VALIDATION_FOLDER / name

    def _losers(self, kind: str) -> list[Path]:
        wanted = math.ceil(sum(shard.size for shard in self.shards) / _INPUT_BYTES_A_PARTITION)
        return [self.folder / f"{kind}-losers-{part}" for part in range(min(wanted, MAX_PARTITIONS) or 1)]


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]
