"""Each limit, tried at its real size in a process whose memory is capped."""

import gzip
import subprocess
import sys
import zipfile

import pytest

from prompttrans.errors import InputError
from prompttrans.tables import limits, open_table

MB = 2**20
READ_UNDER_A_CAP = """
import resource, sys
from pathlib import Path
from prompttrans.errors import InputError
from prompttrans.tables import open_table

resource.setrlimit(resource.RLIMIT_AS, (400 * 2**20,) * 2)
try:
    with open_table(Path(sys.argv[1])) as table:
        list(table.rows())
except InputError as error:
    print(error)
"""


def repeated(start, filler, megabytes):
    """Gzip members may be joined, so a huge file is quick to make."""
    block = gzip.compress(filler * (MB // len(filler)))
    return lambda path: path.write_bytes(gzip.compress(start) + block * megabytes)


def xlsx_bomb(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("xl/sharedStrings.xml", b"")
        book.filelist[0].file_size = 2000 * MB  # Zip readers never unpack more than is declared.


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("line.csv.gz", repeated(b"text\n", b"a", 40), "line 2 has more than 16,000,000 characters"),
        (
            "cell.csv.gz",
            repeated(b'text\n"', b"a" * 1023 + b"\n", 40),
            "line 2 is not valid CSV (field larger",
        ),
        ("wide.csv.gz", repeated(b"", b"a,", 1), "more than 16,384 columns"),
        ("cell.jsonl.gz", repeated(b'{"text": "', b"a", 40), "more than 16,000,000 characters"),
        ("deep.json.gz", repeated(b'[{"a": ', b"[", 4), "nests more than 100 deep"),
        ("bomb.csv.gz", repeated(b"text\n", b"a\n", 4000), "unpacks to more than"),
        ("bomb.xlsx", xlsx_bomb, "unpacks to more than 256 MB"),
    ],
    ids=lambda value: value if isinstance(value, str) and " " not in value else "",
)
def test_past_a_limit_comes_a_refusal(tmp_path, name, make, message):
    make(tmp_path / name)
    command = [sys.executable, "-c", READ_UNDER_A_CAP, tmp_path / name]
    assert message in subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_the_depth_limit_is_exact(tmp_path):
    def nested(depth):
        (path := tmp_path / "deep.jsonl").write_text('{"a":' * depth + "1" + "}" * depth)
        with open_table(path) as table:
            return table.size

    assert nested(limits.MAX_JSON_DEPTH) == 1
    with pytest.raises(InputError, match="nests more than"):
        nested(limits.MAX_JSON_DEPTH + 1)
