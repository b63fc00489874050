"""The pages of a WARC or WET file.

warcio and FastWARC give up on a file at its first damaged record, so records are told apart here.
"""

import io
import re
from collections.abc import Iterator
from itertools import count

from fastwarc.warc import ArchiveIterator
from resiliparse.extract.html2text import extract_plain_text
from resiliparse.parse.encoding import bytes_to_str, map_encoding_to_html5

from prompttrans.data.c4.gzip_members import GAP
from prompttrans.data.c4.lookahead import MAX_RECORD, Lookahead
from prompttrans.data.c4.records import Damage, Page, damage_in

_START = re.compile(rb"WARC/1\.\d\r?\n")
_HEADER = re.compile(_START.pattern + rb"((?:[\w-]+:.*\n|[ \t].*\n)+)\r?\n")
_FIELD = re.compile(r"^([\w-]+):(.*)", re.MULTILINE)
_BOUNDARY = re.compile(rb"[\r\n]*\Z|[\r\n]+(?:%b|%b)" % (_START.pattern, re.escape(GAP)))
_BLANK_LINE_AT_END = (b"\n\n", b"\n\r\n")
_NOT_BLANK = re.compile(rb"\S")
_HEADER_SIZES = 2**10, 2**16  # usual, and largest
_HTML = "text/html", "application/xhtml+xml"


def read_warc(stream: Lookahead) -> Iterator[Page | Damage]:
    for number in count(1):
        stream.take_until(_NOT_BLANK)
        if not stream.peek(0, 1):
            return
        if found := _read_record(stream, f"record {number}"):
            yield found


def _read_record(stream: Lookahead, place: str) -> Page | Damage | None:
    header = next(filter(None, (_HEADER.match(stream.peek(0, size)) for size in _HEADER_SIZES)), None)
    if not header or _START.search(header[1]):  # The latter was cut short, and runs into the next.
        skipped = stream.take(1) + (stream.take_until(_START) or b"")
        return damage_in(skipped, place, "it has no valid WARC header")
    lines = stream.take(header.end()).decode(errors="replace")
    fields = {name.lower(): value.strip() for name, value in _FIELD.findall(lines)}
    kind, url = fields.get("warc-type"), fields.get("warc-target-uri", "").strip("<>")
    place += f" ({url})" if url else ""
    declared = fields.get("content-length", "")
    length = int(declared) if re.fullmatch("[0-9]{1,18}", declared) else -1

    if 0 <= length <= MAX_RECORD and _ends_at(stream, length):
        content = stream.take(length)
    elif (found := stream.take_until(_START)) is None:
        is_page = kind in ("conversion", "response")
        return Damage(place, f"it is over {MAX_RECORD >> 20} MB") if is_page else None
    elif _is_whole(found, length):
        content = found
    else:
        return damage_in(found, place, "its content does not match its Content-Length")

    if kind not in ("conversion", "response"):
        return None if kind else Damage(place, "it has no WARC-Type")
    if not url:
        return Damage(place, "it has no WARC-Target-URI")
    try:
        text = content.decode() if kind == "conversion" else _response_text(content)
    except (OSError, ValueError) as error:
        return Damage(place, f"it cannot be decoded ({error})")
    if text is None:
        return None
    return Page(url=url, text="\n".join(filter(None, map(str.strip, text.split("\n")))))


def _ends_at(stream: Lookahead, length: int) -> bool:
    following = stream.peek(length, length + 64)
    content = stream.peek(0, length)
    if len(content) < length or GAP in content:
        return False
    # If what follows is no record, the damage is its own, unless this length has run into it.
    return bool(_BOUNDARY.match(following)) or (
        following.startswith(b"\r\n\r\n") and not _START.search(content)
    )


def _is_whole(content: bytes, length: int) -> bool:
    """Whether the length is off only by a change of line ends, or by counting characters for bytes."""
    plain = content.replace(b"\r\n", b"\n")
    fewest, most = len(plain.decode(errors="replace").rstrip()) - 1, len(plain) + plain.count(b"\n")
    return content.endswith(_BLANK_LINE_AT_END) and GAP not in content and max(fewest, 0) <= length <= most


def _response_text(response: bytes) -> str | None:
    """The visible text of a successful HTTP response in HTML. Other responses are not pages."""
    if not response.startswith(b"HTTP/"):
        return None
    header = (
        b"WARC/1.1\r\nWARC-Type: response\r\nContent-Type: application/http\r\nContent-Length: %d\r\n\r\n"
    )
    whole = io.BytesIO(header % len(response) + response)
    record = next(ArchiveIterator(whole, auto_decode="all", quirks_mode=True))
    if record.http_headers.status_code is None:
        raise ValueError("no HTTP status")
    if record.http_headers.status_code != 200 or (record.http_content_type or "").lower() not in _HTML:
        return None
    encoding = map_encoding_to_html5(record.http_charset or "utf-8") or "utf-8"
    html = bytes_to_str(record.reader.read(MAX_RECORD), encoding)
    return extract_plain_text(html, list_bullets=False, alt_texts=False)
