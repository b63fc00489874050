import csv
import stat
import tracemalloc
from pathlib import Path

import pytest

from prompttrans.errors import InputError
from prompttrans.jobs.answers import AnswerOptions
from prompttrans.jobs.job import Job, jobs_for
from prompttrans.tables import Format


@pytest.fixture
def labelled(tmp_path, fake_task):
    def run(content, task=None, advance=lambda rows: None, **options):
        job = Job(tmp_path / "in.csv", tmp_path / "out.csv", **options)
        job.input.write_text(content)
        (task or fake_task()).run(job, advance)
        return list(csv.DictReader(job.output.read_text().splitlines()))

    return run


def test_repeated_texts_are_computed_once_and_counted_every_time(labelled, fake_task):
    task, steps = fake_task(), []
    rows = labelled("id,text\n" + "".join(f"{n},row {n % 200}\n" for n in range(3000)), task, steps.append)
    assert task.computed == [f"row {n}" for n in range(200)]
    assert [row["id"] for row in rows] == [str(n) for n in range(3000)]
    assert rows[2999]["confidence"] == rows[199]["confidence"]
    assert sum(steps) == 3000


def test_the_users_own_columns_are_kept(labelled):
    [row] = labelled("text,Prediction,note,note_2\n=1+1,mine,also mine,too\n")
    assert list(row) == ["text", "Prediction", "note", "note_2", "prediction_2", "confidence", "note_3"]
    assert list(row.values())[1:5] == ["mine", "also mine", "too", "a"]
    assert row["note_3"].startswith("formula")


def test_runners_up_and_evidence(labelled):
    [row] = labelled("text\nhello\n", answers=AnswerOptions(top_k=9, explain=True))
    assert list(row.items())[4:] == [
        ("runner_up_1", "c"),
        ("runner_up_1_confidence", "0.3"),
        ("runner_up_2", "b"),
        ("runner_up_2_confidence", "0.2"),
        ("evidence", "[a] hello"),
    ]


def test_labelled_rows_keep_their_label(labelled, fake_task):
    rows = labelled("text,label\nx,B\ny,\nx,\n", task := fake_task(), label="label")
    assert [(row["label"], row["prediction"]) for row in rows] == [("B", "b"), ("", "a"), ("", "a")]
    assert task.computed == ["y", "x"]


def test_a_file_with_no_rows_gives_a_header(tmp_path, labelled):
    assert labelled("id,text\n") == []
    assert (tmp_path / "out.csv").read_text() == "id,text,prediction,confidence,note\n"


def test_a_private_output_behind_a_link_stays_so(tmp_path, labelled):
    (target := tmp_path / "private.csv").touch(0o600)
    (tmp_path / "out.csv").symlink_to(target)
    labelled("text\nhello\n")
    assert "hello" in target.read_text()
    assert stat.S_IMODE(target.stat().st_mode) == 0o600


def test_memory_does_not_grow_with_the_rows(tmp_path, fake_task):
    def peak(rows):
        (tmp_path / "in.txt").write_text("".join(f"row {n}\n" for n in range(rows)))
        task = fake_task(before_batch=lambda number: task.batches.clear())
        tracemalloc.start()
        task.run(Job(tmp_path / "in.txt", tmp_path / "out.csv"))
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    # An import, or a rebuilt table of Python's own, can land in any one run.
    assert any(peak(16_000) < 1.2 * min(peak(4_000), peak(4_000)) for _ in range(3))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ["in/a.csv", "in/b.jsonl.gz", "in/notes.md", "in/~$a.xlsx", "other/a.csv", "labelled.csv"]:
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).touch()
    Path("link.csv").symlink_to("in/a.csv")


def outputs(inputs, output, format=None):
    like = Job(Path(), output and Path(output), format)
    jobs = jobs_for(list(map(Path, inputs)), like, protected=[Path("labelled.csv")])
    return [job.output.as_posix() for job in jobs]


def test_several_files_go_to_a_folder(folder):
    assert outputs(["in"], "out") == ["out/a.csv", "out/b.jsonl.gz"]
    assert outputs(["in"], "out", Format.XLSX) == ["out/a.xlsx", "out/b.xlsx"]
    assert outputs(["in/a.csv"], "other") == ["other/a.csv"]


@pytest.mark.parametrize(
    ("inputs", "output", "message"),
    [
        (["in/a.csv"], "other/../in/a.csv", "would replace the input"),
        (["in/a.csv"], "link.csv", "would replace the input"),
        (["in/a.csv"], "labelled.csv", "would replace the input"),
        (["in"], "in", "would replace the input"),
        (["in", "other"], "out", "would both go to"),
        (["in"], "out.csv", "need a folder"),
        (["in"], None, "cannot share standard output"),
        (["in/a.csv"], "out.doc", "known format"),
        (["in/a.csv"], "labelled.csv/out.csv", "not a writable folder"),
        (["missing.csv"], "out.csv", "no such file"),
    ],
)
def test_outputs_that_are_refused(folder, inputs, output, message):
    with pytest.raises(InputError, match=message):
        outputs(inputs, output)
