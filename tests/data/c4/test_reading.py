import gzip
import json
import tracemalloc
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given
from hypothesis import strategies as st

from prompttrans.data.c4.reading import read_pages
from prompttrans.data.c4.records import Damage, Page

TEXTS = [f"Café number {n}\nopens at nine, and shuts when the last ferry has gone." for n in range(3)]
PAGES = [Page(url=f"http://a.org/{n}", text=text) for n, text in enumerate(TEXTS)]


def record(content, url="http://a.org/1", kind="conversion", length=None):
    fields = f"WARC-Type: {kind}\r\nWARC-Target-URI: {url}\r\nContent-Length: {length or len(content)}"
    return f"WARC/1.0\r\n{fields}\r\n\r\n".encode() + content + b"\r\n\r\n"


OK = b"HTTP/1.1 200 OK\r\ncontent-type: text/html"
RECORDS = [record(page.text.encode(), page.url) for page in PAGES]
MEMBERS = [gzip.compress(each, mtime=0) for each in RECORDS]
LINES = [json.dumps(page.model_dump() | {"id": 1}).encode() + b"\n" for page in PAGES]


def read(name, *parts):
    with TemporaryDirectory() as folder:
        Path(folder, name).write_bytes(b"".join(parts))
        found = list(read_pages(Path(folder, name)))
    return [x for x in found if isinstance(x, Page)], [x for x in found if isinstance(x, Damage)]


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("a.wet", [record(b"robots: yes", kind="warcinfo"), *RECORDS]),
        ("a.warc.wet.gz", MEMBERS),
        ("A.WET.GZ", [gzip.compress(b"".join(RECORDS))]),
        ("lf.wet", [each.replace(b"\r\n", b"\n") for each in RECORDS]),
        (
            "crlf.wet",
            [b"\xef\xbb\xbf", *(r.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n") for r in RECORDS)],
        ),
        ("characters.wet", [record(page.text.encode(), page.url, length=len(page.text)) for page in PAGES]),
        ("a.jsonl", LINES),
        ("a.json.gz", [gzip.compress(b"".join(LINES))]),
        ("windows.jsonl", [b"\xef\xbb\xbf", b"".join(LINES).replace(b"\n", b"\r\n\r\n").rstrip()]),
    ],
)
def test_every_form_gives_the_same_pages(name, parts):
    assert read(name, *parts) == (PAGES, [])


def test_a_page_may_quote_a_record():
    [page], damage = read("a.wet", record(b"Like so:\n" + RECORDS[0] + b"See?"))
    assert page.url == "http://a.org/1" and page.text.endswith("See?") and not damage


@pytest.mark.parametrize(
    ("damaged", "problem"),
    [
        (b"\xff\x00 not a record\r\n", "no valid WARC header"),
        (record(b"Some text.", length="ten"), "Content-Length"),
        (record(b"Some text.", length=3), "Content-Length"),
        (record(b"Some text.", length=150), "Content-Length"),
        (record(b"Some text.", length=10**12), "Content-Length"),
        (record(b"Some \xff text."), "cannot be decoded"),
        (record(b"Some text.", url=""), "no WARC-Target-URI"),
        (
            record(
                OK + b"\r\nContent-Encoding: gzip\r\n\r\n<p>Not gzip</p>",
                kind="response",
            ),
            "decoded",
        ),
    ],
)
def test_a_damaged_record_costs_no_other(damaged, problem):
    pages, [damage] = read("a.wet", RECORDS[0], damaged, *RECORDS[1:])
    assert pages == PAGES and damage.place.startswith("record 2") and problem in damage.problem


def test_a_record_may_be_cut_anywhere():
    for cut in range(1, len(RECORDS[1]) - 4):
        pages, damage = read("a.wet", RECORDS[0], RECORDS[1][:cut], RECORDS[2])
        assert (pages, len(damage)) == (PAGES[::2], 1), cut
        pages, damage = read("a.wet", RECORDS[0], RECORDS[1][:cut])
        assert (pages, len(damage)) == (PAGES[:1], 1), cut


@given(st.integers(10, len(MEMBERS[1]) - 10), st.booleans())
def test_a_damaged_gzip_member_costs_no_other(at, is_cut):
    rest = b"" if is_cut else bytes([MEMBERS[1][at] ^ 0xFF]) + MEMBERS[1][at + 1 :]
    pages, [damage] = read("a.wet.gz", MEMBERS[0], MEMBERS[1][:at], rest, MEMBERS[2])
    assert pages == PAGES[::2] and "gzip" in damage.problem


def test_a_download_that_was_cut_short_keeps_its_start():
    pages, [damage] = read("a.jsonl.gz", gzip.compress(b"".join(LINES), compresslevel=0)[:-30])
    assert pages == PAGES[:2] and damage == Damage("line 3", "the gzip data is corrupt or cut short")


def test_an_empty_file_is_reported():
    assert read("a.wet.gz") == ([], [Damage("start", "the file is empty")])


def test_bad_lines_are_named():
    bad = [b"{broken\n", b'{"text": "No URL."}\n', b'{"url": "a", "text": null}\n', b"[]\n", b'"\xff"\n']
    pages, damage = read("a.jsonl", LINES[0], *bad, *LINES[1:])
    assert pages == PAGES and [each.place for each in damage] == [f"line {n}" for n in range(2, 7)]
    assert damage[1].problem == "url: Field required"


def test_an_endless_line_is_not_held():
    members = [gzip.compress(b"x" * 2**20)] * 80 + [gzip.compress(b"\n" + LINES[0])]
    tracemalloc.start()
    try:
        found, peak = read("a.jsonl.gz", *members), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert found == (PAGES[:1], [Damage("line 1", "it is over 16 MB")]) and peak < 60 * 2**20


def test_a_warc_gives_the_visible_text_of_its_html():
    html = "<script>f() { }</script><h1>Café</h1><ul><li>Tea &amp; <b>cake</b>,\nall day.</li></ul>"
    body = gzip.compress(html.encode("cp1252"))
    headers = b"; charset=windows-1252\r\nContent-Encoding: gzip\r\nTransfer-Encoding: chunked"
    responses = [
        OK + b"%b\r\n\r\n%x\r\n%b\r\n0\r\n\r\n" % (headers, len(body), body),
        OK + b"\r\n\r\n" + html.encode(),
        OK.replace(b"\r", b"") + b"\n\n" + html.encode(),
        OK + b"; charset=nonsense\r\n\r\n" + html.encode(),
        b"HTTP/1.1 404 Not Found\r\nContent-Type: text/html\r\n\r\n<p>Gone.</p>",
        b"HTTP/1.1 200 OK\r\nContent-Type: image/png\r\n\r\n\x89PNG",
    ]
    records = [record(response, "<http://a.org/>", "response") for response in responses]
    found = read("a.warc", record(b"GET / HTTP/1.1\r\n\r\n", kind="request"), *records)
    assert found == ([Page(url="http://a.org/", text="Café\nTea & cake, all day.")] * 4, [])
