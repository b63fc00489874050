"""Clean web pages as C4 did: plan the run, clear what it makes stale, and run the tasks that are left."""

import logging
import re
import shutil
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from prompttrans.data.c4 import stages
from prompttrans.data.c4.counts import Counts
from prompttrans.data.c4.executors import Executor
from prompttrans.data.c4.lists import read_entries
from prompttrans.data.c4.plan import VALIDATION_FOLDER, Options, Plan
from prompttrans.data.c4.reading import find_inputs
from prompttrans.data.c4.urls import url_hash
from prompttrans.errors import InputError
from prompttrans.storage import atomic_path

log = logging.getLogger(__name__)

REPORT = "report.json"

_OUTPUT_NAME = re.compile(r"c4-\d{5,}\.jsonl(\.gz)?")


def clean(inputs: Sequence[Path], output: Path, options: Options, executor: Executor) -> Counts:
    try:
        output = output.resolve()
        plan = Plan.of(find_inputs(inputs, output), output, options)
        with _lock(plan):
            plan_file = _prepare(plan, options)
            _run(stages.ApplyRules(plan_file), executor)
            _require_pages(plan)
            _run(stages.FindDuplicateUrls(plan_file), executor)
            if not plan.unfiltered:
                _run(stages.HashLines(plan_file), executor)
                _run(stages.FindDuplicateLines(plan_file), executor)
            _clear_output(last := stages.WritePages(plan_file))
            _run(last, executor)
            total = _total(map(last.counts_file, range(len(plan.shards))))
            stages.write_counts(total, output / REPORT)
            return total
    except (OSError, sqlite3.OperationalError) as error:
        raise InputError(f"{error}. Finished work is kept for a rerun.") from error


@contextmanager
def _lock(plan: Plan) -> Iterator[None]:
    """SQLite's lock is portable, dies with its process, and is not inherited by workers that outlive it."""
    plan.work.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(plan.work / "lock", timeout=0)) as database:
        try:
            # A journal would be cleared as a stale work file, which Windows refuses while it is open.
            database.execute("PRAGMA journal_mode = OFF")
            database.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            raise InputError(f"Another run is writing to {plan.output}. Wait for it to end.") from error
        yield


def _prepare(plan: Plan, options: Options) -> Path:
    current = {plan.folder, *plan.shard_folders}
    if options.urls and plan.listed_urls:
        current.add(plan.listed_urls.path)
        if not plan.listed_urls.path.exists():  # Before anything is deleted, as the list may be refused.
            plan.listed_urls.write(map(url_hash, read_entries(options.urls)))

    stale = [path for path in plan.work.glob("*-*") if path not in current]
    if any(path.name.startswith("run-") for path in stale):
        log.info("The inputs or options have changed since the last run; redoing what they affect.")
    # Workers of a run that was killed may live on. With its folder gone, they can publish nothing.
    for path in [*plan.work.glob("*/.*"), *stale]:  # The first are that run's drafts.
        shutil.rmtree(path) if path.is_dir() else path.unlink()

    for folder in [plan.folder, *plan.shard_folders, plan.output / VALIDATION_FOLDER]:
        folder.mkdir(exist_ok=True)
    with atomic_path(plan_file := plan.folder / "plan") as draft:
        draft.write_text(plan.model_dump_json(), "utf-8")
    return plan_file


def _run(stage: stages.Stage, make_executor: Executor) -> None:
    finished = stage.finished()
    if all(finished):
        log.info("%s: already done", stage.name)
        return
    log.info("%s: %d of %d tasks to do", stage.name, finished.count(False), len(finished))
    # datatrove's marks know nothing of changed inputs or lost files, so they are made afresh each time.
    logs = Path(tempfile.mkdtemp(prefix=f"logs-{type(stage).__name__}-", dir=stage.plan.folder))
    executor = make_executor(stage, len(finished), logs)
    for rank, done in enumerate(finished):
        if done:
            executor.mark_rank_as_completed(rank)
        stage.error_file(rank).unlink(missing_ok=True)

    cause = f"Their workers were lost; see {logs}"
    try:
        executor.run()
    except Exception as error:  # Local tasks raise anything, Slurm's raise one thing, and Ray's nothing.
        cause = f"{error}; see {logs}"
    if failed := [rank for rank, done in enumerate(stage.finished()) if not done]:
        if trace := next(filter(Path.exists, map(stage.error_file, failed)), None):
            cause = f"{trace.read_text('utf-8').strip().splitlines()[-1]}; see {trace}"
        raise InputError(
            f"{stage.name}: {len(failed)} of {len(finished)} tasks did not finish. {cause}\n"
            "Finished work is kept for a rerun."
        )


def _require_pages(plan: Plan) -> None:
    total = _total(folder / "counts" for folder in plan.shard_folders)
    if not total.pages.total() and not any(
        (folder / "pages").stat().st_size for folder in plan.shard_folders
    ):
        raise InputError(
            "The input holds no pages. They are the conversion records of WET, the HTML responses of WARC, "
            'or UTF-8 lines such as {"url": "...", "text": "..."}.'
            + "".join(f"\n{d}" for d in total.damage[:3])
        )


def _clear_output(last: stages.WritePages) -> None:
    """As late as can be, so that a run on the wrong input does not cost the corpus of an earlier one."""
    plan = last.plan
    current = {path for shard, done in enumerate(last.finished()) if done for path in plan.outputs(shard)}
    (plan.output / REPORT).unlink(missing_ok=True)
    for path in [*plan.output.glob("c4-*"), *(plan.output / VALIDATION_FOLDER).glob("c4-*")]:
        if _OUTPUT_NAME.fullmatch(path.name) and path not in current:
            path.unlink()


def _total(files: Iterable[Path]) -> Counts:
    total = Counts()
    for file in files:
        total.add(stages.read_counts(file))
    return total
