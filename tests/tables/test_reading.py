import gzip
import io
import json
import os
import threading
import zipfile
from datetime import date, datetime
from pathlib import Path

import openpyxl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from prompttrans.errors import InputError
from prompttrans.tables import Format, ReadOptions, open_table, records
from prompttrans.tables.source import BLOCK

CASES = Path(__file__).parents[1] / "cases"
ROWS = [{"id": "001", "text": "Café, naïve – “late”"}, {"id": "002", "text": "NA"}]
CLEAN = 'id,text\n001,"Café, naïve – “late”"\n002,NA\n'


def read(data, name="rows.csv", **options):
    stream = io.BytesIO(data.encode() if isinstance(data, str) else data)
    with open_table(stream, ReadOptions(**options), name=name) as table:
        return list(table.rows())


def undated(archive):
    """The time in a zip's first header can hold a byte that reads as a line break."""
    return archive[:10] + bytes(4) + archive[14:]


def workbook(fill):
    book, file = openpyxl.Workbook(), io.BytesIO()
    fill(book)
    book.save(file)
    return file.getvalue()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252"])
def test_encodings(encoding):
    assert read(CLEAN.encode(encoding)) == ROWS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-32", "cp932", "gb18030"])
@pytest.mark.parametrize("shift", ["", "a"])
def test_a_file_longer_than_the_encodings_sample(encoding, shift):
    text = "这是我的订单，还没有收到退款。" if encoding == "gb18030" else "荷物がまだ届いていません。"
    data = f"text\n{shift}" + f"{text}\n" * 3000
    assert read(data.encode(encoding))[-1] == {"text": text}


@pytest.mark.parametrize("blocks", [1, 2])
def test_a_first_accent_across_the_edge_of_a_block(blocks):
    text = "a" * (blocks * BLOCK - 1) + "é"
    assert read(text, "rows.txt") == [{"text": text}]


def test_only_a_guessed_encoding_is_announced(caplog):
    caplog.set_level("INFO")
    read(CLEAN), read("text\nplain\n")
    assert not caplog.text
    read(CLEAN.encode("cp1252"))
    assert "Windows-1252" in caplog.text


@pytest.mark.parametrize("text", ["naïve", "Paid 20€", "I don’t know", "£5", "¿Dónde está?", "Où est-il"])
def test_a_lone_accent_in_windows_1252_far_down_the_file(text):
    data = "text\n" + "plain words\n" * 10_000 + text
    assert read(data.encode("cp1252"))[-1] == {"text": text}


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        "id;text\n001;Café, naïve – “late”\n;\n  \n002;NA\n;\n",
        "id\ttext\n001\tCafé, naïve – “late”\n002\tNA\n",
        'id, text\n001, "Café, naïve – “late”"\n002, NA\n',
        'id,text,\n001,"Café, naïve – “late”",\n002,NA,\n',
        "sep=,\n" + CLEAN,
        "Export of March\n\n" + CLEAN,
        "Export of March,\n,\n" + CLEAN,
    ],
)
def test_files_as_people_save_them(saved):
    assert read(saved) == ROWS


def test_the_titled_case_reads_as_the_clean_one():
    titled, clean = (read((CASES / name).read_bytes()) for name in ("rows-titled.csv", "rows.csv"))
    assert [list(row.values()) for row in titled] == [list(row.values()) for row in clean]


def test_the_awkward_case_keeps_every_row_as_typed():
    rows = read((CASES / "rows-awkward.csv").read_bytes())
    assert [row["id"] for row in rows] == ["001", "002", "003", "004", "005", "006"]
    assert rows[2]["text"] == 'I cannot log in.\nIt says "wrong password"; why?'
    assert (rows[1]["text"], rows[5]["text"]) == ("", "null")


def test_a_cell_that_says_text_is_not_the_header():
    assert len(read("id,channel,body\n1,email,a\n2,text,b\n3,text,c\n")) == 3


def test_a_named_column_finds_the_header_under_export_details():
    assert read("From,March\nTo,April\nid,body\n1,a\n", header=("Body",)) == [{"id": "1", "body": "a"}]


def test_punctuation_is_not_a_delimiter():
    assert read('text\n"a, b"\nc;d\n""\n') == [{"text": "a, b"}, {"text": "c;d"}, {"text": ""}]
    assert read("text,label\nWhat?!,a|b|c\nNo; never,a|b|d\n")[1] == {"text": "No; never", "label": "a|b|d"}


def test_unnamed_and_repeated_columns_keep_their_cells():
    assert read(",text,text,\n0,a,b,c\n") == [{"column 1": "0", "text": "a", "text_3": "b", "column 4": "c"}]


def test_quotation_marks_in_an_unquoted_tsv_are_text():
    rows = read('id\ttext\n1\t"Great" film\n2\t"Unclosed\n3\tlast\n', "rows.tsv")
    assert [row["text"] for row in rows] == ['"Great" film', '"Unclosed', "last"]


def test_plain_lines_keep_blank_ones():
    assert read("a, b\r\n\r\nc", "rows.txt") == [{"text": "a, b"}, {"text": ""}, {"text": "c"}]


@pytest.mark.parametrize(
    "saved",
    [
        '{"text": "a"}\n\n{"text": "b"}',
        '\ufeff{"text": "a"}\r\n\ufeff{"text": "b"}\r\n',
        '[\n {\n  "text": "a"\n },\n {\n  "text": "b"\n }\n]\n',
        '["a", "b"]',
        '{"count": 2, "tickets": [{"text": "a"}, {"text": "b"}]}',
    ],
)
def test_json_as_exports_shape_it(saved):
    assert read(saved, "rows.json") == [{"text": "a"}, {"text": "b"}]


def test_a_record_with_a_list_in_it_is_one_row():
    record = {"body": "a", "tags": [{"name": "b"}]}
    assert read(json.dumps(record), "rows.jsonl") == [record]
    assert read(json.dumps(record), "rows.json", header=("body",)) == [record]


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.dictionaries(st.text(), json_values, max_size=3), max_size=4),
    st.sampled_from([None, 1]),
    st.booleans(),
    st.integers(1, 9),
)
def test_json_reads_the_same_wherever_the_window_ends(rows, indent, array, block):
    parts = [json.dumps(part, indent=indent) for part in ([rows] if array else rows)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(records, "BLOCK", block)
        assert read("\n".join(parts), "rows.jsonl") == rows


def test_a_key_that_first_appears_in_the_last_row_is_a_column():
    data = b'{"text": "a"}\n' * 2000 + b'{"text": "b", "late": 1}'
    with open_table(io.BytesIO(data), name="rows.jsonl") as table:
        assert (table.size, dict(table.columns)) == (2001, {"text": str, "late": int})


def test_xlsx_cells_are_read_as_they_are_shown():
    def fill(book):
        book.active.append(["Export"])
        book.active.append([])
        book.active.append(["id", "text", "day", "when", "count"])
        book.active.append([7, "one_x000D_two", date(2024, 3, 1), datetime(2024, 3, 1, 9), 10, "stray"])
        book.active["A4"].number_format = "000"

    expected = {"id": "007", "text": "one\rtwo", "day": date(2024, 3, 1), "when": datetime(2024, 3, 1, 9)}
    assert read(workbook(fill), "rows.xlsx") == [expected | {"count": 10, "column 6": "stray"}]


@pytest.mark.parametrize("inline", [False, True])
def test_xlsx_text_that_looks_like_an_escape(inline):
    with xlsxwriter.Workbook(file := io.BytesIO(), {"constant_memory": inline}) as book:
        book.add_worksheet().write_column(0, 0, ["text", "img_x1200_a.png\rnext"])
    assert read(file.getvalue(), "rows.xlsx") == [{"text": "img_x1200_a.png\rnext"}]


def test_xlsx_sheets():
    def fill(book):
        for title in ("Hidden", "March", "April"):
            sheet = book.create_sheet(title)
            sheet["A1"], sheet["A2"] = "text", title
        book.active = book["March"]
        book["Sheet"]["A1"], book["Hidden"].sheet_state = "A cover", "hidden"

    assert read(workbook(fill), "rows.xlsx") == [{"text": "March"}]
    assert read(workbook(fill), "rows.xlsx", sheet="april") == [{"text": "April"}]
    with pytest.raises(InputError, match=r"no sheet 'May'.*'April'"):
        read(workbook(fill), "rows.xlsx", sheet="May")


def test_xlsx_that_understates_its_size_is_read_whole():
    honest = zipfile.ZipFile(io.BytesIO(workbook(lambda book: [book.active.append([x]) for x in "abc"])))
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as understated:
        for name in honest.namelist():
            understated.writestr(name, honest.read(name).replace(b'ref="A1:A3"', b'ref="A1:A1"'))
    assert read(file.getvalue(), "rows.xlsx") == [{"a": "b"}, {"a": "c"}]


def test_gzip_is_known_by_its_content():
    assert read(gzip.compress(CLEAN.encode()), "") == ROWS


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_named_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[b'{"text": "a"}'], daemon=True).start()
    with open_table(pipe, ReadOptions(Format.JSONL)) as table:
        assert list(table.rows()) == list(table.rows()) == [{"text": "a"}]


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.csv", "", "a.csv is empty"),
        ("a.csv", 'id,text\n1,"two\nlines"\n2,"open\n3,c\n', "a.csv, line 4 is not valid CSV"),
        ("a.csv", "id,text\n1,a\n2,b, c\n3,d\n", "a.csv, line 3 has 3 cells but the header has 2"),
        ("a.csv", '{"text": "a", "id": 1}\n', "looks like JSON"),
        ("a.txt", "é\n".encode() * 50_000 + b"\xff", "a.txt, line 50001 is not valid utf-8"),
        ("a.jsonl", '{"text": "a"}\n{"text": "b\n{"text": "c"}\n', "a.jsonl, line 2: .* not valid JSON"),
        ("a.jsonl", '{"text": "a"}\n{"text": "b"', "a.jsonl, line 2: .* not valid JSON"),
        ("a.json", '[{"text": "a"},\n{"text": "b"}', "a.json, line 2: .* not valid JSON"),
        ("a.json", '[["a"]]', "expecting a row such as"),
        ("a.json", '{"id": {"0": 1, "1": 2}, "text": {"0": "a", "1": "b"}}', "a.json holds columns"),
        ("a.json", '{"text": ["a", "b"]}', "a.json holds columns"),
        ("a.xlsx", CLEAN, "a.xlsx is not a readable xlsx"),
        ("a.parquet", CLEAN, "a.parquet is not readable Parquet"),
        ("a.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)[:-9], "damaged gzip"),
        ("a.csv", undated(workbook(lambda book: None)), "a.csv, line 1 .* extension of its real format"),
        ("a.doc", CLEAN, "does not end in a known format"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_bad_files_are_refused_by_name_and_place(name, data, message):
    with pytest.raises(InputError, match=message):
        read(data, name)


def test_a_file_that_changes_while_it_is_read_is_noticed(tmp_path):
    (path := tmp_path / "rows.txt").write_text("a\n")
    with open_table(path) as table:
        path.write_text("a\nb\n")
        with pytest.raises(InputError, match="changed while"):
            list(table.rows())
