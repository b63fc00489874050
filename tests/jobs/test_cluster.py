"""`predict --ray` and `t5 clean --ray` on a real Ray cluster that keeps to this machine."""

import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from prompttrans.cli.main import main
from prompttrans.errors import InputError

pytest.importorskip("ray")

EXAMPLES = Path(__file__).parents[1] / "cases" / "examples-plain.csv"


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)
    return found


@pytest.fixture
def cluster():
    # Not under tmp_path, which is too long for the name of a socket.
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as home:
        # Without this file, Ray asks cloud metadata services where it runs, even with usage stats off.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        env = os.environ | {
            "HOME": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Despite its name: loopback only, on any system.
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(),
            "RAY_TMPDIR": home,
            "OMP_NUM_THREADS": "1",
        }
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        start = "start --head --block --include-dashboard=false --num-cpus=1 --object-store-memory=100000000"
        log = Path(home, "head.log")
        with log.open("w") as output:
            command = [sys.executable, "-u", "-m", "ray.scripts.scripts", *start.split(), f"--port={port}"]
            head = psutil.Popen(command, env=env, stdout=output, stderr=output)
        try:
            wait_for(lambda: "runtime started" in log.read_text() or head.poll() is not None)
            assert head.poll() is None, log.read_text()
            yield head, f"127.0.0.1:{port}", env
        finally:
            for process in [*head.children(recursive=True), head] if head.poll() is None else []:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            head.wait()


def holder_of(path, head):
    """The cluster's process that has the file open."""
    for process in head.children(recursive=True):
        with suppress(psutil.Error):
            if any(file.path == str(path) for file in process.open_files()):
                return process
    return None


def test_a_killed_worker_and_a_bad_file_cost_nothing_else(tmp_path, cluster, tiny_model_dir):
    head, address, env = cluster
    (inputs := tmp_path / "in").mkdir()
    for name, count in {"a.txt": 2000, "b.txt": 20}.items():
        (inputs / name).write_text("".join(f"Where is parcel {n} of {name}?\n" for n in range(count)))
    predict = ["predict", inputs, "--examples", EXAMPLES, "--model", tiny_model_dir, "--output-format", "csv"]
    with pytest.raises(SystemExit, match=r"^0$"):
        main([*map(str, predict), "-o", str(tmp_path / "local")])
    (inputs / "c.jsonl").write_text("{broken")

    command = [sys.executable, "-m", "prompttrans.cli.main", *predict, "-o", "ray", "--ray", address]
    with subprocess.Popen(command, cwd=tmp_path, env=env, stderr=subprocess.PIPE, text=True) as driver:
        try:
            journal = tmp_path.resolve() / "ray" / "a.csv.partial" / "journal.sqlite"
            worker = wait_for(lambda: driver.poll() or holder_of(journal, head))
            assert driver.poll() is None, driver.stderr.read()
            # The draft has rows in it once a chunk is done.
            wait_for(lambda: any(draft.stat().st_size for draft in journal.parent.glob("drafts/.*")))
            worker.kill()
            messages = driver.communicate(timeout=120)[1]
        finally:
            driver.kill()

    assert driver.returncode == 2
    assert "1 of 3 files failed" in messages and "c.jsonl, line 1" in messages
    for name in ("a.csv", "b.csv"):
        assert (tmp_path / "ray" / name).read_bytes() == (tmp_path / "local" / name).read_bytes()


def test_cleaning_gives_what_one_machine_does(tmp_path, cluster):
    _, address, env = cluster
    text = "It was quiet on day {0}. The boats were in. Nobody went out.\nThanks for reading all this."
    (tmp_path / "in").mkdir()
    for day in range(2):
        page = {"url": f"http://a.org/{day}", "text": text.format(day)}
        (tmp_path / "in" / f"{day}.jsonl").write_text(json.dumps(page))
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["t5", "clean", str(tmp_path / "in"), "-o", str(tmp_path / "local"), "--workers", "1"])

    command = [
        sys.executable,
        "-m",
        "prompttrans.cli.main",
        "t5",
        "clean",
        "in",
        "-o",
        "ray",
        "--ray",
        address,
    ]
    subprocess.run(command, cwd=tmp_path, env=env, timeout=240, check=True)
    for name in ("c4-00000.jsonl", "c4-00001.jsonl", "report.json"):
        assert (tmp_path / "ray" / name).read_bytes() == (tmp_path / "local" / name).read_bytes() != b""


def test_an_address_with_no_cluster_is_refused():
    from prompttrans.jobs.cluster import connected

    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with (
            pytest.raises(InputError, match="Cannot reach Ray"),
            connected(f"127.0.0.1:{deaf.getsockname()[1]}"),
        ):
            pass
