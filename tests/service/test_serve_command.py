import re
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing

import httpx2
import pytest

from prompttrans.cli.main import main
from prompttrans.service.store import FILE_NAME, SCHEMA_VERSION, Store


@pytest.fixture
def refusal(tmp_path, capsys, monkeypatch):
    """What the command says as it exits. The model does not exist, so no server can start."""
    monkeypatch.delenv("PROMPTTRANS_API_KEY", raising=False)

    def run(*options):
        with pytest.raises(SystemExit, match="2"):
            main(["serve", "--model", "absent", "--store", str(tmp_path), "--port", "0", *options])
        return capsys.readouterr().err

    return run


def test_what_was_acknowledged_survives_kill_9(serve, tiny_model_dir, tmp_path, body):
    options = ["--model", tiny_model_dir, "--precision", "fp32", "--port", "0", "--store", tmp_path / "store"]
    command = [sys.executable, "-m", "prompttrans.cli.main", "serve", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = next(
                found[0] for line in process.stderr if (found := re.search(r"http://127.0.0.1:\d+", line))
            )
            with httpx2.Client(base_url=url, timeout=30, trust_env=False) as first:
                sheet = first.post("/v1/sheets?name=secret.txt", content="a card\na login\n").json()["id"]
                first.patch(f"/v1/sheets/{sheet}", json={"labels": [[1, "secret"]]})
                task = first.post("/v1/tasks", json=body).json()["id"]
        finally:
            process.kill()
        assert process.stderr.read() == ""

    second = serve()
    assert second.get(f"/v1/sheets/{sheet}").json()["labels"] == {"1": "secret"}
    assert second.post(f"/v1/tasks/{task}/predict", json={"texts": ["card"]}).json()["predictions"][0][
        "prediction"
    ]


def test_letting_others_in_needs_a_good_key(refusal):
    assert "PROMPTTRANS_API_KEY" in refusal("--host", "0.0.0.0")
    assert "PROMPTTRANS_API_KEY" in refusal("--allow-host", "labels.example")
    assert "PROMPTTRANS_API_KEY" in refusal("--allow-host", "2001:db8::1")
    assert "16 or more" in refusal("--api-key", "short")


@pytest.mark.parametrize("name", ["labels.example:8000", "https://labels.example", "*"])
def test_a_host_name_that_no_request_could_have_is_refused(refusal, name):
    assert "bare" in refusal("--allow-host", name)


def test_a_port_in_use_is_refused(refusal):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Change --port" in refusal("--port", str(taken.getsockname()[1]))


def test_a_store_in_use_is_refused(refusal, tmp_path):
    with closing(Store(tmp_path)):
        assert "Another server" in refusal()


def test_a_newer_store_is_refused_untouched(refusal, tmp_path):
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as database:
        database.execute(f"PRAGMA user_version = {SCHEMA_VERSION + 1}")
    before = (tmp_path / FILE_NAME).read_bytes()
    assert "newer prompttrans" in refusal()
    assert (tmp_path / FILE_NAME).read_bytes() == before


def test_a_damaged_store_is_refused(refusal, tmp_path):
    (tmp_path / FILE_NAME).write_text("not a database, and long enough to tell")
    assert "Cannot open the store" in refusal()
