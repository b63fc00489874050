"""The commands, end to end, on a tiny random model: its answers mean nothing, but must be consistent."""

import csv
import io
import json
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from prompttrans.cli.main import main
from prompttrans.fewshot.resemblance import STRANGE

CASES = Path(__file__).parents[1] / "cases"
LABELS = {"refund", "login", "shipping"}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, tiny_model_dir):
    shutil.copytree(CASES, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)

    def command(line, *more, code=0, model=True):
        with pytest.raises(SystemExit) as exit:
            main([*line.split(), *more, *(["--model", str(tiny_model_dir)] if model else [])])
        out, err = capsys.readouterr()
        assert exit.value.code == code, err
        return SimpleNamespace(out=out, err=err, rows=list(csv.DictReader(io.StringIO(out, newline=""))))

    return command


def answers(result):
    return [(row["prediction"], row["confidence"]) for row in result.rows]


def test_csv_goes_to_standard_output_and_messages_do_not(run):
    result = run("predict rows.csv --examples examples-plain.csv")
    assert list(result.rows[0]) == ["id", "text", "prediction", "confidence", "note"]
    assert [row["id"] for row in result.rows] == ["001", "002", "003"]
    assert all(label in LABELS and 0 <= float(confidence) <= 1 for label, confidence in answers(result))
    assert "Wrote 3 rows" in result.err


def test_the_same_rows_however_they_come(run, monkeypatch):
    expected = answers(run("predict rows.csv --examples examples-plain.csv"))
    assert answers(run("predict rows-titled.csv --examples examples-plain.csv")) == expected
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(Path("rows.csv").read_bytes())))
    assert answers(run("predict - --examples examples-plain.csv")) == expected
    Path("body.csv").write_text(Path("rows.csv").read_text().replace("id,text", "id,body"))
    assert answers(run("predict body.csv --examples examples-plain.csv --text body")) == expected


@pytest.mark.parametrize(
    ("case", "labels"),
    [
        ("missing-words", {"None", "NA", "null"}),
        ("numeric", {"007", "10", "2"}),
        ("unspellable", {"退款", "登录", "👍"}),
    ],
)
def test_labels_come_back_as_typed(run, case, labels):
    run(f"predict rows.csv --examples examples-{case}.csv --top-k 3 -o out.jsonl")
    row = json.loads(Path("out.jsonl").read_text().splitlines()[0])
    assert {row["prediction"], row["runner_up_1"], row["runner_up_2"]} == labels


def test_awkward_rows(run):
    with Path("rows-awkward.csv").open("a") as file:
        file.write("007," + "late parcel " * 90_000)
    run("predict rows-awkward.csv --examples examples-plain.csv -o out.csv")
    rows = {row["id"]: row for row in csv.DictReader(io.StringIO(Path("out.csv").read_text()))}
    assert [id for id, row in rows.items() if row["prediction"] not in LABELS] == ["002", "004"]
    assert [id for id, row in rows.items() if row["note"] not in ("", STRANGE)] == [
        "002",
        "004",
        "005",
        "007",
    ]
    assert rows["005"]["text"].startswith("'=SUM")
    assert "cut" in rows["007"]["note"] and len(rows["007"]["text"]) == 1_080_000


def test_a_compiled_task_remembers_its_model_and_columns(run):
    Path("two.csv").write_text(
        "subject,body,team\nLate,No parcel,a\nSlow,Not here,a\nKey,No login,b\nHi,Locked,b\n"
    )
    task = "--examples two.csv --text subject --text body --label team --mode classify"
    run(f"compile {task} -o tasks/two.task")
    assert answers(run("predict two.csv --task tasks/two.task", model=False)) == answers(
        run(f"predict two.csv {task}")
    )
    assert "no column 'subject'" in run("predict rows.csv --task tasks/two.task", code=2).err


def test_one_partly_labelled_sheet(run):
    texts = [row["text"] for row in csv.DictReader(Path("rows.csv").read_text().splitlines())]
    Path("sheet.csv").write_text(Path("examples-plain.csv").read_text() + "".join(f"{t},\n" for t in texts))
    result = run("predict sheet.csv")
    assert all(row["prediction"] == row["label"] for row in result.rows[:12])
    assert answers(result)[12:] == answers(run("predict rows.csv --examples examples-plain.csv"))


def test_options_reach_the_task(run):
    predict = "predict rows.csv --examples examples-plain.csv"
    unsure = run(f"{predict} --min-confidence 1 --explain").rows
    assert all(not row["prediction"] and "unsure" in row["note"] and row["evidence"] for row in unsure)
    skewed = run(predict, "--class-shares", "refund=0.000001, login=0.999998, shipping=0.000001").rows
    assert {row["prediction"] for row in skewed} == {"login"}


def test_several_files(run):
    run("predict rows.csv rows-titled.csv --examples examples-plain.csv -o out --output-format json")
    sizes = {file.name: len(json.loads(file.read_text())) for file in Path("out").iterdir()}
    assert sizes == {"rows.json": 3, "rows-titled.json": 3}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("predict none.csv --examples examples-plain.csv", "Cannot read none.csv"),
        ("predict rows.csv --examples none.csv", "Cannot read none.csv"),
        ("predict rows.csv --examples examples-one-class.csv", "two classes"),
        ("predict rows.csv --examples examples-plain.csv --text [/red]:smile:", "no column '[/red]:smile:'"),
        ("predict rows.csv --examples examples-plain.csv --class-shares refund", "Write it as"),
        ("predict rows.csv --examples examples-plain.csv --encoding klingon", "not an encoding"),
        ("predict rows.csv --examples examples-plain.csv --mode generate --top-k 2", "--top-k ranks labels"),
        ("predict rows.csv --examples examples-plain.csv --ray auto", "not streams"),
        ("predict rows.csv --examples examples-plain.csv -o examples-plain.csv", "would replace the input"),
        (f"predict rows.csv --examples examples-plain.csv -o {'a' * 300}.csv", "Check the path"),
        ("predict rows.csv", "Pass --examples"),
        ("predict examples-plain.csv", "nothing to predict"),
        ("predict rows.csv --task rows.csv", "rows.csv"),
        ("predict rows.csv --task rows.csv --mode classify", "Leave out"),
        ("compile --examples examples-plain.csv -o examples-plain.csv", "would replace the input"),
    ],
)
def test_bad_input_exits_2_before_the_model_loads(run, line, message):
    result = run(line, "--model", "never-loaded", model=False, code=2)
    assert message in result.err
    assert not result.out


def test_a_bad_first_file_does_not_keep_the_rest_from_ray(run, monkeypatch):
    sent = []
    monkeypatch.setattr("prompttrans.cli.predict._run_on_ray", lambda jobs, *_: sent.extend(jobs))
    Path("empty.csv").touch()
    run("predict empty.csv rows.csv --examples examples-plain.csv -o out --ray auto")
    assert [job.input.name for job in sent] == ["empty.csv", "rows.csv"]


def test_a_missing_extra_is_named(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert ".[parquet]" in run("predict rows.csv --examples examples-plain.csv -o out.parquet", code=2).err


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "prompttrans.cli.main", "predict", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "numpy", "pyarrow", "openpyxl", "ray", "huggingface_hub"}
