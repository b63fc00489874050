"""`check` and `suggest`, end to end, on a tiny random model."""

import csv
import json
import subprocess
import sys
from html import escape
from pathlib import Path

import pytest

from prompttrans.cli.main import main
from prompttrans.tables import open_table

TOPICS = {"refund": "refund my money", "login": "login password"}
EXAMPLES = [(f"{words} {i}", label) for label, words in TOPICS.items() for i in range(3)]
NEW = [f"my parcel {i}" for i in range(5)]


def write(name, *rows):
    with Path(name).open("a", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)


def read(name):
    with open_table(Path(name)) as table:
        return list(table.rows())


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, tiny_model_dir):
    monkeypatch.chdir(tmp_path)
    write("examples.csv", ("text", "label"), *EXAMPLES)
    write("rows.csv", ("id", "text"), *((f"00{i}", text) for i, text in enumerate([*NEW, EXAMPLES[0][0]])))

    def command(line, code=0):
        with pytest.raises(SystemExit) as exit:
            main([*line.split(), "--model", str(tiny_model_dir)])
        result = capsys.readouterr()
        assert exit.value.code == code, result.err
        return result

    return command


def test_check_reports_the_same_from_examples_and_from_a_task(run):
    write("examples.csv", ("parcel shipping", "shipping"))
    shown = run("check --examples examples.csv").out
    assert "Balanced accuracy: " in shown and "From 6 of 7 examples" in shown and "unmeasured" in shown
    run("compile --examples examples.csv -o a.task")
    assert run("check --task a.task").out == shown
    assert json.loads(run("check --task a.task --json").out)["tested"] == 6


def test_users_text_stays_text(run, monkeypatch):
    monkeypatch.setenv("COLUMNS", "250")
    labels, text = ["<b>$x_$", "[/red]:smile:"], "<script>{{ 1 }}</script> \x1b[2J"
    write("odd.csv", ("text", "label"), *((t, x) for x in labels for t in (text, f"a {x}", f"the {x}")))
    shown = run("check --examples odd.csv --mode classify --report out/r.html").out
    assert all(label in shown for label in labels) and "\x1b" not in shown
    page = Path("out/r.html").read_text("utf-8")
    assert all(escape(raw) in page for raw in (*labels, text))
    assert "<script" not in page and "<b>$" not in page and "http:" not in page and "https:" not in page


@pytest.mark.parametrize(
    ("rows", "mode", "expected"),
    [
        (EXAMPLES[2:4], "classify", "Not measured"),
        (EXAMPLES[1:4], "generate", "Exact match"),
        ([*EXAMPLES, ("refund login", "refund|login")], "multilabel", "Exact match"),
        ([(f"order {i}", f"c{i % 13}") for i in range(26)], "classify", "commonest mistakes"),
    ],
)
def test_every_kind_of_result_is_drawn(run, rows, mode, expected):
    write("more.csv", ("text", "label"), *rows)
    assert expected in run(f"check --examples more.csv --mode {mode} --folds 2 --report r.html").out
    assert expected in Path("r.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("check", "nothing to check"),
        ("check --task a.task --examples examples.csv", "holds its examples"),
        ("check --examples examples.csv --report examples.csv", "would replace"),
        ("check --examples examples.csv --report r.pdf", "r.html"),
        ("suggest rows.csv", "no examples"),
        ("suggest rows.csv --examples examples.csv -o examples.csv", "would replace"),
        ("suggest rows.csv --examples examples.csv --candidates 3", "Cannot suggest 20 rows"),
    ],
)
def test_bad_requests_exit_2(run, line, message):
    assert message in run(line, code=2).err


def test_suggestions_can_be_labelled_and_appended_until_none_is_left(run):
    write("rows.csv", ("009", "=SUM(A1)"))
    for _ in range(2):
        run("suggest rows.csv --examples examples.csv -n 3 -o next.csv")
        rows = read("next.csv")
        assert [(*row, row["label"]) for row in rows] == [("text", "label", "")] * 3
        write("examples.csv", *((row["text"], "shipping") for row in rows))
    assert {row["text"] for row in read("examples.csv")[6:]} == {*NEW, "'=SUM(A1)"}
    assert "Only 0" in run("suggest rows.csv --examples examples.csv").err


def test_suggestions_take_the_examples_columns(run):
    write("own.csv", ("team", "ID", "body", "by"), *((label, "1", text, "Ann") for text, label in EXAMPLES))
    run("suggest rows.csv --examples own.csv --text body --label team -o next.jsonl")
    rows = sorted(read("next.jsonl"), key=lambda row: row["ID"])
    assert list(rows[0].items()) == [("team", None), ("ID", "000"), ("body", NEW[0]), ("by", None)]
    assert len(rows) == 5


def test_a_partly_labelled_sheet_and_a_task_suggest_the_same_rows(run):
    write("sheet.csv", ("text", "label"), *EXAMPLES, *((text, "") for text in NEW))
    run("compile --examples examples.csv -o a.task")
    run("suggest sheet.csv -n 3 -o a.xlsx")
    run("suggest rows.csv --task a.task -n 3 -o b.csv")
    assert [row["text"] for row in read("a.xlsx")] == [row["text"] for row in read("b.csv")]
    assert list(read("b.csv")[0]) == ["id", "text", "label"]


def test_a_plain_install_will_do_and_the_report_names_its_extra(run, tiny_model_dir):
    script = """if True:
        import sys
        sys.modules.update(dict.fromkeys(["sklearn", "scipy", "matplotlib", "pandas"]))
        from prompttrans.cli.main import main
        assert "torch" not in sys.modules
        for command in ("check", "suggest rows.csv", "check --report r.html"):
            try:
                main([*command.split(), "--examples", "examples.csv", "--model", sys.argv[1]])
            except SystemExit as exit:
                print(f"exit {exit.code}", file=sys.stderr)
    """
    err = subprocess.run(
        [sys.executable, "-c", script, tiny_model_dir], capture_output=True, text=True
    ).stderr
    assert [line for line in err.splitlines() if line.startswith("exit")] == ["exit 0", "exit 0", "exit 2"], (
        err
    )
    assert "extra 'report'" in err
