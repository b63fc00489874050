"""The manual's examples, run as they are written, and its links."""

import io
import json
import re
import shlex
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
import typer

from prompttrans import PromptTrans
from prompttrans.cli.main import app, main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# The other commands train, serve or need a cluster. Here they are only parsed; their own tests run them.
RUN = ("predict", "compile", "check", "suggest")


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    return [code for language, code in found if language in languages]


COMMANDS = [
    found[1].strip()
    for page in PAGES
    for code in blocks(page, "sh", "")
    for line in code.splitlines()
    if (found := re.search(r"\bprompttrans(?:\.cli\.main)? ([^#&]+)", line))
]


@pytest.fixture
def reader(tmp_path, monkeypatch, base):
    """A folder with the files that the examples name. Returns the variables that they use."""
    monkeypatch.setattr(PromptTrans, "load", lambda *args, **options: base)
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "demo", "demo")
    labelled = (
        pd.read_csv("demo/examples.csv").groupby("label").head(5).query("label in ['billing', 'delivery']")
    )
    rows = pd.read_csv("demo/tickets.csv")[["text"]].head(3)
    Path("exports").mkdir()
    for name in ("tickets.csv", "rows.csv", "exports/may.csv"):
        rows.to_csv(name, index=False)
    rows.to_excel("tickets.xlsx", index=False)
    labelled.to_csv("labelled.csv", index=False)
    pd.concat([labelled, rows]).to_csv("sheet.csv", index=False)
    piped = "\n".join(map(json.dumps, rows.to_dict("records")))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(piped.encode())))
    return {"frame": labelled, "examples": list(zip(labelled["text"], labelled["label"], strict=True))}


@pytest.mark.hub
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_the_python_runs(page, reader):
    exec("\n".join(blocks(page, "python")), reader)


@pytest.mark.hub
@pytest.mark.parametrize("line", [line for line in COMMANDS if line.startswith(RUN) and "--ray" not in line])
def test_the_everyday_commands_run(line, reader, base):
    if "--task" in line:
        base.compile(reader["examples"]).save("tickets.task")
    with pytest.raises(SystemExit, match=r"^0$"):
        main(shlex.split(line))


@pytest.mark.parametrize("line", COMMANDS)
def test_every_command_and_option_exists(line):
    command, words = typer.main.get_command(app), shlex.split(line)
    while hasattr(command, "commands"):
        command = command.commands[words.pop(0)]
    known = {name for parameter in command.params for name in parameter.opts}
    assert {word for word in words if re.match(r"--?\w", word)} <= known


@pytest.mark.parametrize(
    "page", [*PAGES, *ROOT.glob("src/**/README.md")], ids=lambda page: str(page.relative_to(ROOT))
)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
