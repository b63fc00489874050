"""Run a job in this process, so that it can be stopped at any moment and run again."""

import shutil
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from prompttrans.errors import InputError
from prompttrans.jobs.job import Job
from prompttrans.jobs.journal import Journal
from prompttrans.jobs.labelling import Labelling, OnProgress, Task
from prompttrans.tables import write_stream, write_table

_JOURNAL = "journal.sqlite"
_DRAFTS = "drafts"


def run(labelling: Labelling, task: Task, advance: OnProgress = lambda rows: None) -> None:
    """Write the job's output. Its progress stays on disk until `clean_up`, so a rerun computes nothing."""
    job = labelling.job
    settings = f"{task.fingerprint} {job.answers}"
    with _workspace(job) as folder, closing(Journal(folder / _JOURNAL, settings)) as journal:
        rows = labelling.rows(task, journal, advance)
        if job.output is None:
            write_stream(sys.stdout.buffer, labelling.layout, rows, job.format)
            return
        # The output is written anew on every run, here, so that even a killed one leaves no litter elsewhere.
        shutil.rmtree(folder / _DRAFTS, ignore_errors=True)
        draft = folder / _DRAFTS / job.output.name
        draft.parent.mkdir()
        write_table(draft, labelling.layout, rows, job.format)
        if job.output.exists():
            shutil.copymode(job.output, draft)
        draft.replace(job.output.resolve())


def clean_up(job: Job) -> None:
    if job.output:
        folder = progress_folder(job.output)
        shutil.rmtree(folder / _DRAFTS, ignore_errors=True)
        (folder / _JOURNAL).unlink(missing_ok=True)
        with suppress(OSError):  # Whatever else is in it is not ours.
            folder.rmdir()


def progress_folder(output: Path) -> Path:
    output = output.resolve()
    return output.with_name(f"{output.name}.partial")


@contextmanager
def _workspace(job: Job) -> Iterator[Path]:
    """A folder for the job's progress. Failures to write there become messages."""
    if job.output is None:
        try:
            with TemporaryDirectory(prefix="prompttrans-") as scratch:
                yield Path(scratch)
        except BrokenPipeError:  # The reader, such as `head`, has seen enough.
            raise
        except (OSError, sqlite3.OperationalError) as error:
            raise InputError(f"Cannot write the output: {error}. Check that the disk has room.") from error
        return
    folder = progress_folder(job.output)
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)  # It holds answers, and the output may be private.
        yield folder
    except (OSError, sqlite3.DatabaseError) as error:
        code = getattr(error, "sqlite_errorname", "")
        if code == "SQLITE_BUSY":
            raise InputError(
                f"Another job is writing {job.output}. Wait for it, or choose another -o."
            ) from error
        if code in ("SQLITE_NOTADB", "SQLITE_CORRUPT"):
            raise InputError(
                f"The progress saved in {folder} is damaged. Delete it to start again."
            ) from error
        raise InputError(
            f"Cannot write {job.output}: {error}. Check that the disk has room and that no program has the "
            "file open. The finished rows are kept, and the same command goes on from them."
        ) from error
