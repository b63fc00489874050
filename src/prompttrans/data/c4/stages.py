"""The pipeline's stages. All the tasks of one must end before the next starts."""

import gzip
import traceback
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from functools import lru_cache
from itertools import compress
from pathlib import Path
from typing import Any, BinaryIO, ClassVar, cast

from datatrove.pipeline.base import PipelineStep
from loguru import logger
from pydantic import BaseModel
from pydantic_core import to_json

from prompttrans.data.c4.counts import Counts, LineDrop, Outcome
from prompttrans.data.c4.language import is_english
from prompttrans.data.c4.lists import in_domains
from prompttrans.data.c4.plan import Plan
from prompttrans.data.c4.reading import read_pages
from prompttrans.data.c4.records import Damage, Page
from prompttrans.data.c4.rules import MAX_PAGE_LENGTH, clean_lines
from prompttrans.data.c4.sentences import has_enough_sentences
from prompttrans.data.c4.urls import is_validation, md5, url_hash
from prompttrans.storage import atomic_path

# datatrove prints a screenful for each task. Every worker imports this module before it runs one.
logger.disable("datatrove")


class Stage(PipelineStep):  # type: ignore[misc]
    """A datatrove step whose ranks are shards or partitions, and which hands on files."""

    type = "C4"
    name: ClassVar[str]

    def __init__(self, plan_file: Path) -> None:
        super().__init__()
        self.plan_file = plan_file  # Not the plan itself: a step is copied for every task.

    @property
    def plan(self) -> Plan:
        return _read_plan(self.plan_file)

    @abstractmethod
    def finished(self) -> list[bool]:
        """For each task, whether its results are there."""

    @abstractmethod
    def work(self, rank: int) -> None: ...

    def error_file(self, rank: int) -> Path:
        return self.plan.folder / f"error-{type(self).__name__}-{rank}.log"

    def run(self, data: Any, rank: int = 0, world_size: int = 1) -> None:
        try:
            self.work(rank)
        except Exception:
            # The disk is the one way back that all executors have.
            self.error_file(rank).write_text(traceback.format_exc(), "utf-8")
            raise


@lru_cache(maxsize=1)
def _read_plan(path: Path) -> Plan:
    return Plan.model_validate_json(path.read_bytes())


class _Candidate(BaseModel):
    """A page after the line rules. Their verdict counts only if the page turns out to be its URL's first."""

    url: str
    lines: list[str] | Outcome
    dropped: dict[LineDrop, int]


class ApplyRules(Stage):
    name = "Reading and applying the line rules"

    def finished(self) -> list[bool]:
        shards = zip(self.plan.shard_folders, self.plan.url_duplicates.hashes, strict=True)
        return [all(map(Path.exists, (at / "pages", hashes, at / "counts"))) for at, hashes in shards]

    def work(self, rank: int) -> None:
        folder, counts = self.plan.shard_folders[rank], Counts()
        with atomic_path(folder / "pages") as draft, draft.open("wb") as file:

            def url_hashes() -> Iterator[tuple[bytes, bytes]]:
                for page in self._wanted_pages(rank, counts):
                    dropped: Counter[LineDrop] = Counter()
                    lines = [page.text] if self.plan.unfiltered else clean_lines(page.text, dropped)
                    file.write(to_json({"url": page.url, "lines": lines, "dropped": dropped}) + b"\n")
                    yield url_hash(page.url), b""

            self.plan.url_duplicates.write_hashes(rank, url_hashes())
        write_counts(counts, folder / "counts")

    def _wanted_pages(self, shard: int, counts: Counts) -> Iterator[Page]:
        plan = self.plan
        for page in read_pages(plan.shards[shard].path):
            if isinstance(page, Damage):
                counts.add_damage(f"{plan.shards[shard].path}, {page.place}: {page.problem}")
            elif len(page.text) > MAX_PAGE_LENGTH:
                counts.pages[Outcome.TOO_LONG] += 1
            elif plan.domains is not None and not in_domains(page.url, plan.domains):
                counts.pages[Outcome.UNLISTED_DOMAIN] += 1
            elif plan.listed_urls and url_hash(page.url) not in plan.listed_urls:
                counts.pages[Outcome.UNLISTED_URL] += 1
            else:
                yield page


class FindDuplicateUrls(Stage):
    name = "Finding duplicate URLs"

    def finished(self) -> list[bool]:
        return [path.exists() for path in self.plan.url_duplicates.losers]

    def work(self, rank: int) -> None:
        self.plan.url_duplicates.find_losers(rank)


class HashLines(Stage):
    name = "Hashing lines"

    def finished(self) -> list[bool]:
        return [path.exists() for path in self.plan.line_duplicates.hashes]

    def work(self, rank: int) -> None:
        def line_hashes() -> Iterator[tuple[bytes, bytes]]:
            for url, lines in _survivors(self.plan, rank, Counts()):
                priority = url_hash(url)
                yield from ((md5(line.strip().lower()), priority) for line in lines)

        self.plan.line_duplicates.write_hashes(rank, line_hashes())


class FindDuplicateLines(Stage):
    name = "Finding duplicate lines"

    def finished(self) -> list[bool]:
        return [path.exists() for path in self.plan.line_duplicates.losers]

    def work(self, rank: int) -> None:
        self.plan.line_duplicates.find_losers(rank)


class WritePages(Stage):
    name = "Checking the language and writing"

    def finished(self) -> list[bool]:
        return [
            all(path.exists() for path in (self.counts_file(shard), *self.plan.outputs(shard)))
            for shard in range(len(self.plan.shards))
        ]

    def counts_file(self, shard: int) -> Path:
        return self.plan.folder / f"counts-{shard}"

    def work(self, rank: int) -> None:
        plan = self.plan
        counts = read_counts(plan.shard_folders[rank] / "counts")
        # Drafts lie in the work folder under no name of text, where nothing trains on half a file.
        drafts = {split: plan.folder / f"{split}-{rank}" for split in (Outcome.TRAIN, Outcome.VALIDATION)}
        with ExitStack() as stack:
            files = {split: self._open(draft, stack) for split, draft in drafts.items()}
            for url, text in self._new_texts(rank, counts):
                outcome = self._judge(url, text)
                counts.pages[outcome] += 1
                if outcome in files:
                    files[outcome].write(to_json({"url": url, "text": text}) + b"\n")
        for draft, output in zip(drafts.values(), plan.outputs(rank), strict=True):
            draft.replace(output)
        write_counts(counts, self.counts_file(rank))

    def _open(self, path: Path, stack: ExitStack) -> BinaryIO:
        file = stack.enter_context(stack.enter_context(atomic_path(path)).open("wb"))
        if not self.plan.gzip:
            return file
        # With no name or time in it, the same pages give the same bytes.
        return cast(BinaryIO, stack.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0)))

    def _new_texts(self, shard: int, counts: Counts) -> Iterator[tuple[str, str]]:
        pages = _survivors(self.plan, shard, counts)
        if self.plan.unfiltered:
            yield from ((url, text) for url, [text] in pages)
            return
        wins = self.plan.line_duplicates.wins(shard)
        for url, lines in pages:
            new = list(compress(lines, wins))
            counts.lines_dropped[LineDrop.DUPLICATE] += len(lines) - len(new)
            if has_enough_sentences(new):
                yield url, "\n".join(new).strip()
            else:
                counts.pages[Outcome.TOO_FEW_NEW_SENTENCES] += 1

    def _judge(self, url: str, text: str) -> Outcome:
        if not is_english(text):
            return Outcome.NOT_ENGLISH
        if self.plan.bad_word_finder and self.plan.bad_word_finder.found_in(text):
            return Outcome.BAD_WORD
        return Outcome.VALIDATION if is_validation(url) else Outcome.TRAIN


def _survivors(plan: Plan, shard: int, counts: Counts) -> Iterator[tuple[str, list[str]]]:
    """The URL and lines of each page that is its URL's first and passed the line rules."""
    with (plan.shard_folders[shard] / "pages").open("rb") as file:
        for record, is_first in zip(file, plan.url_duplicates.wins(shard), strict=False):
            if not is_first:
                counts.pages[Outcome.DUPLICATE_URL] += 1
                continue
            page = _Candidate.model_validate_json(record)
            counts.lines_dropped.update(page.dropped)
            if isinstance(page.lines, Outcome):
                counts.pages[page.lines] += 1
            else:
                yield page.url, page.lines


def read_counts(path: Path) -> Counts:
    return Counts.model_validate_json(path.read_bytes())


def write_counts(counts: Counts, path: Path) -> None:
    with atomic_path(path) as draft:
        draft.write_text(counts.model_dump_json(indent=2), "utf-8")
