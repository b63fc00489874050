import json
import multiprocessing
import os
import signal
import sys
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from prompttrans.errors import InputError
from prompttrans.jobs import labelling
from prompttrans.jobs.answers import AnswerOptions
from prompttrans.jobs.job import Job
from prompttrans.tables import Format

TEXTS = [f"row {number % 700}" for number in range(1000)]  # Three batches: 128, 256 and 316 texts.
needs_fork = pytest.mark.skipif(sys.platform != "linux", reason="forks")


def job_for(folder, texts=TEXTS, output="out.csv"):
    (folder / "in.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    return Job(folder / "in.jsonl", folder / output)


@pytest.fixture(scope="session")
def unbroken(fake_task):
    def output(job, **task):
        reference = replace(job, output=job.output.with_stem("unbroken"))
        fake_task(**task).run(reference)
        return reference.output.read_bytes()

    return output


@pytest.fixture(scope="session")
def interrupt(fake_task):
    def run(job, at_batch=2):
        def stop(number):
            if number == at_batch:
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            fake_task(before_batch=stop).run(job)

    return run


def exit_code_in_child(function):
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    child.join()
    return child.exitcode


@pytest.mark.parametrize("name", [f"out.{format}" for format in Format] + ["out.csv.gz"])
def test_after_ctrl_c_the_file_is_that_of_an_unbroken_run(tmp_path, fake_task, interrupt, name):
    job = job_for(tmp_path, output=name)
    fake_task().run(job)
    unbroken = job.output.read_bytes()
    job.output.write_text("old")
    interrupt(job)
    assert job.output.read_text() == "old"
    assert fake_task().run(job).computed == TEXTS[384:700]
    assert job.output.read_bytes() == unbroken
    assert sorted(tmp_path.iterdir()) == [job.input, job.output]


@needs_fork
def test_after_kill_9(tmp_path, fake_task, unbroken):
    job = job_for(tmp_path)
    doomed = fake_task(before_batch=lambda number: number == 2 and os.kill(os.getpid(), signal.SIGKILL))
    assert exit_code_in_child(lambda: doomed.run(job)) == -signal.SIGKILL
    assert not job.output.exists()
    assert fake_task().run(job).computed == TEXTS[384:700]
    assert sorted(tmp_path.iterdir()) == [job.input, job.output]
    assert job.output.read_bytes() == unbroken(job)


@needs_fork
@pytest.mark.parametrize("output", ["out.csv", "out.xlsx"])
@pytest.mark.parametrize("padding", [0, 500], ids=["in the journal", "in the output"])
def test_after_a_full_disk(tmp_path, fake_task, unbroken, output, padding):
    job = job_for(tmp_path, [text + "." * padding for text in TEXTS], output)

    def fill_the_disk():
        import resource

        resource.setrlimit(resource.RLIMIT_FSIZE, (80_000, 80_000))
        with pytest.raises(InputError, match=r"Cannot write .* The finished rows are kept"):
            fake_task().run(job)

    assert exit_code_in_child(fill_the_disk) == 0
    assert not job.output.exists()
    assert len(fake_task().run(job).computed) < 700
    assert job.output.read_bytes() == unbroken(job)


few_texts = st.lists(st.sampled_from("abcdefghijkl"), max_size=20)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(shared=few_texts, old=few_texts, new=few_texts)
def test_whatever_changed_in_the_input(tmp_path_factory, fake_task, unbroken, shared, old, new):
    folder = tmp_path_factory.mktemp("job")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(labelling, "FIRST_CHUNK_ROWS", 2)
        with patch.context() as unfinished:
            unfinished.setattr("prompttrans.jobs.local.clean_up", lambda job: None)
            fake_task().run(job_for(folder, shared + old))
        job = job_for(folder, shared + new)
        computed = fake_task().run(job).computed
        assert len(computed) == len(set(computed))
        assert job.output.read_bytes() == unbroken(job)


@pytest.mark.parametrize(("fingerprint", "least"), [("second", 0.0), ("first", 0.5)])
def test_a_changed_task_or_option_starts_again(tmp_path, fake_task, interrupt, caplog, fingerprint, least):
    caplog.set_level("INFO")
    interrupt(job := job_for(tmp_path))
    job = replace(job, answers=AnswerOptions(min_confidence=least))
    assert fake_task(fingerprint=fingerprint).run(job).computed == TEXTS[:700]
    assert "have changed" in caplog.text


def test_rows_before_a_broken_line_are_kept(tmp_path, fake_task, unbroken):
    job = job_for(tmp_path)
    job.input.write_text(job.input.read_text().replace('"row 499"}', '"row 499'))
    with pytest.raises(InputError, match=r"in\.jsonl, line 500"):
        fake_task().run(job)
    assert fake_task().run(job_for(tmp_path)).computed == TEXTS[384:700]
    assert job.output.read_bytes() == unbroken(job)


def test_a_second_job_cannot_write_the_same_output(tmp_path, fake_task, unbroken):
    job = job_for(tmp_path, ["a"])

    def start_another(number):
        with pytest.raises(InputError, match="Another job is writing"):
            fake_task().run(job)

    fake_task(before_batch=start_another).run(job)
    assert job.output.read_bytes() == unbroken(job)


def test_damaged_progress_is_named(tmp_path, fake_task, interrupt):
    interrupt(job := job_for(tmp_path))
    (tmp_path / "out.csv.partial" / "journal.sqlite").write_bytes(b"?" * 5000)
    with pytest.raises(InputError, match=r"out\.csv\.partial is damaged"):
        fake_task().run(job)


@pytest.mark.skipif(sys.platform == "win32", reason="has no such modes")
def test_unfinished_answers_are_private(tmp_path, interrupt):
    interrupt(job_for(tmp_path))
    assert (tmp_path / "out.csv.partial").stat().st_mode & 0o077 == 0
