"""`t5 clean` from end to end. Its run on Ray is in jobs/test_cluster.py."""

import gzip
import hashlib
import json
import os
import socket
import sqlite3
import sys
from contextlib import closing
from itertools import count

import pytest

from prompttrans.cli.main import main
from prompttrans.data.c4 import plan, stages

SHARED = "Thank you for reading the harbour newsletter this week."
GERMAN = "Der Hafen war an diesem Morgen still. Die Boote lagen an der Mauer. Niemand wollte hinausfahren."


def md5(text):
    return int(hashlib.md5(text.encode()).hexdigest(), 16)


def story(number):
    return (
        f"The harbour was quiet on the morning of day {number}.\n"
        f"There were {number} boats that were still tied to the wall.\n"
        f"Nobody wanted to go out before the weather of day {number} had changed."
    )


HELD_OUT = next(url for url in (f"a.org/held/{n}" for n in count()) if md5(url) % 1000 == 0)
LOW, HIGH = sorted(["a.org/1", "b.org/2"], key=md5)
FIRST = [
    (f"http://{HIGH}", f"Menu\n{story(1)}\n{SHARED}"),
    (f"https://www.{HELD_OUT}/", story(3)),
    ("http://a.org/long", story(4) + " word" * 38_000),
    ("http://a.org/german", GERMAN),
    ("http://a.org/rude", f"{story(5)}\nOh, DARN the weather in this town."),
]
SECOND = [
    (f"https://{HIGH}/?utm_source=x", f"Menu\n{story(6)}"),
    (f"http://{LOW}", f"{story(2)}\n{SHARED.upper()}\n{SHARED}"),
    ("http://c.org/echo", "The same thing is said again and again here.\n" * 3),
    ("http://c.org/code", f"{story(7)}\nWrite it as {{this}} and then go on."),
    ("http://c.org/short", "Too short."),
]
KEPT = {
    f"http://{HIGH}": story(1),
    "http://a.org/rude": FIRST[4][1],
    f"http://{LOW}": f"{story(2)}\n{SHARED.upper()}",
}


def write_pages(path, pages):
    path.write_text("".join(json.dumps({"url": url, "text": text}) + "\n" for url, text in pages))


def texts_in(folder):
    files = [(gzip.open if p.suffix == ".gz" else open)(p, "rb") for p in sorted(folder.glob("*.jsonl*"))]
    rows = []
    for file in files:
        with file:
            rows += map(json.loads, file)
    assert len(rows) == len({row["url"] for row in rows})
    return {row["url"]: row["text"] for row in rows}


@pytest.fixture
def crawl(tmp_path):
    (folder := tmp_path / "crawl").mkdir()
    write_pages(folder / "1.jsonl", FIRST)
    write_pages(folder / "2.jsonl", SECOND)
    return folder


@pytest.fixture
def out(tmp_path):
    return tmp_path / "clean $HOME; it's"


@pytest.fixture
def clean(crawl, out, capsys):
    def run(*options, status=0, source=crawl):
        with pytest.raises(SystemExit) as ended:
            main(["t5", "clean", *map(str, [source, "-o", out, "--workers", 1, *options])])
        printed = capsys.readouterr()
        assert ended.value.code == status, printed.err
        return printed

    return run


@pytest.fixture
def files_read(monkeypatch):
    names, read_pages = [], stages.read_pages
    monkeypatch.setattr(stages, "read_pages", lambda path: names.append(path.name) or read_pages(path))
    return names


def test_every_page_is_accounted_for(clean, crawl, out, tmp_path, monkeypatch):
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("It went to the network."))
    monkeypatch.setattr(plan, "_INPUT_BYTES_A_PARTITION", 70_000)
    (tmp_path / "words.txt").write_bytes(b"\xef\xbb\xbfDarn\r\nboat\r\n")
    (crawl / "3.jsonl").write_text("{broken\n")
    printed = clean("--bad-words", tmp_path / "words.txt")

    assert texts_in(out) == {url: text for url, text in KEPT.items() if "rude" not in url}
    assert texts_in(out / "validation") == dict(FIRST[1:2])
    assert not list((out / ".work").rglob("*.json[l.]*"))
    report = json.loads((out / "report.json").read_text())
    once = "too_long duplicate_url curly_bracket too_few_sentences too_few_new_sentences not_english bad_word"
    assert {k: n for k, n in report["pages"].items() if n} == dict.fromkeys(once.split(), 1) | {
        "validation": 1,
        "train": 2,
    }
    lines = {"no_end_mark": 1, "too_few_words": 1, "duplicate": 4}
    assert {k: n for k, n in report["lines_dropped"].items() if n} == lines
    assert "pages\tread\t10\n" in printed.out and "records skipped\tdamaged\t1\n" in printed.out
    assert "3.jsonl, line 1: Invalid JSON" in printed.err


def test_variants_leave_nothing_stale(clean, out, tmp_path):
    clean("--unfiltered", "--gzip")
    assert texts_in(out).items() >= {FIRST[0], SECOND[1], SECOND[3]}
    assert not texts_in(out).keys() & {FIRST[2][0], FIRST[3][0], SECOND[0][0]}

    (listed := tmp_path / "list.txt").write_text("b.org\n")
    clean("--domains", listed)
    assert list(texts_in(out)) == ["http://b.org/2"] and not texts_in(out / "validation")
    for url in (LOW, HIGH):
        listed.write_text(f"https://www.{url}/\n")
        clean("--urls", listed)
        assert list(texts_in(out)) == [f"http://{url}"]


def test_only_what_changed_is_redone(clean, crawl, out, files_read):
    first = clean().out
    written = (out / "c4-00000.jsonl").stat().st_mtime_ns
    (out / "c4-00001.jsonl").unlink()
    assert clean().out == first and texts_in(out) == KEPT
    assert (out / "c4-00000.jsonl").stat().st_mtime_ns == written

    write_pages(crawl / "0.jsonl", [(LOW, story(8))])  # Takes that URL, and renumbers the other shards.
    clean()
    assert texts_in(out)[LOW] == story(8) and f"http://{LOW}" not in texts_in(out)

    before = (crawl / "0.jsonl").stat()
    write_pages(crawl / "0.jsonl", [(LOW, story(9))])
    os.utime(crawl / "0.jsonl", ns=(before.st_atime_ns, before.st_mtime_ns))
    (crawl / "1.jsonl").unlink()
    clean()
    assert texts_in(out) == {LOW: story(9), SECOND[0][0]: story(6)}
    assert files_read == ["1.jsonl", "2.jsonl", "0.jsonl", "0.jsonl"]


def test_a_failed_run_resumes(clean, out, files_read, monkeypatch):
    def fail_in_the_second_shard(text):
        if text.startswith(story(2)):
            raise OSError("No space left on device")
        return text != GERMAN

    with monkeypatch.context() as patch:
        patch.setattr(stages, "is_english", fail_in_the_second_shard)
        assert "1 of 2 tasks did not finish. OSError: No space left" in clean(status=2).err
    assert sorted(path.name for path in out.iterdir()) == [".work", "c4-00000.jsonl", "validation"]
    assert "1 of 2 tasks to do" in clean().err
    assert texts_in(out) == KEPT and files_read == ["1.jsonl", "2.jsonl"]


def test_an_input_with_no_pages_leaves_the_earlier_corpus(clean, out, tmp_path):
    clean()
    (wrong := tmp_path / "tickets.jsonl").write_text('{"body": "No page."}\n')
    assert "holds no pages" in clean(status=2, source=wrong).err
    assert texts_in(out) == KEPT and (out / "report.json").exists()


def test_a_linked_folder_is_not_left_out_in_silence(clean, crawl, tmp_path):
    (tmp_path / "more").mkdir()
    (crawl / "more").symlink_to(tmp_path / "more")
    assert "more is a link to a folder" in clean().err


def test_refusals_lose_nothing(clean, crawl, out, tmp_path):
    clean()
    (tmp_path / "empty.txt").touch()
    assert "does not exist" in clean(source=tmp_path / "missing.wet", status=2).err
    assert "name ends in .wet" in clean(source=tmp_path / "empty.txt", status=2).err
    assert "inside the output" in clean(source=out / "c4-00000.jsonl", status=2).err
    assert "is empty" in clean("--urls", tmp_path / "empty.txt", status=2).err
    with closing(sqlite3.connect(out / ".work" / "lock")) as other_run:
        other_run.execute("BEGIN EXCLUSIVE")
        assert "Another run" in clean("--gzip", status=2).err
    assert texts_in(out) == KEPT
    assert "to do" not in clean(source=tmp_path).err  # The output is in that folder, and is not read.


def test_input_with_no_pages_is_an_error(clean, tmp_path):
    (tmp_path / "rows.jsonl").write_text('{"text": "No URL."}\n')
    assert "line 1: url: Field required" in clean(source=tmp_path / "rows.jsonl", status=2).err


def test_two_workers(clean, crawl, out):
    clean("--workers", 2, "--unfiltered")
    assert texts_in(out).items() >= {FIRST[0], SECOND[1]} and SECOND[0][0] not in texts_in(out)


# Runs a job array in turn. Like the real one, it returns at once unless it is told to wait.
SBATCH = """
import os, pathlib, shlex, subprocess, sys
script = pathlib.Path(sys.argv[-1]).read_text()
words = [shlex.split(line)[1:] for line in script.splitlines() if line.startswith("#SBATCH")]
options = dict(word.partition("=")[::2] for [word] in words)
if options["--partition"] != "cpu":
    sys.exit("sbatch: error: invalid partition specified")
print("Submitted batch job 7")
for task in range(int(options["--array"].split("%")[0].split("-")[1]) + 1) if "--wait" in options else []:
    with open(options["--output"].replace("%A_%a", f"7_{task}"), "w") as log:
        env = os.environ | {"SLURM_ARRAY_TASK_ID": str(task), "SLURM_NODELIST": "node"}
        subprocess.run(["bash", sys.argv[-1]], env=env, cwd="/", stdout=log, stderr=log, check=True)
"""


def test_slurm(clean, out, tmp_path, monkeypatch):
    (commands := tmp_path / "bin").mkdir()
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(commands))
        assert "needs the sbatch command" in clean("--slurm", "cpu", status=2).err
    for name, script in {"sbatch": f"#!{sys.executable}{SBATCH}", "scontrol": "#!/bin/sh\necho node"}.items():
        (commands / name).write_text(script)
        (commands / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{commands}:/usr/bin:/bin")

    assert "sbatch ended with status 1" in clean("--slurm", "gpu", status=2).err
    clean("--slurm", "cpu")
    assert texts_in(out) == KEPT
    (out / "c4-00001.jsonl").unlink()
    clean("--slurm", "cpu")
    assert texts_in(out) == KEPT and len(list(out.rglob("7_*.out"))) == 8 + 1
