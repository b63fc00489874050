import io
from datetime import UTC, date, datetime
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from prompttrans.tables import Format, Layout, as_text, open_table, write_stream, write_table
from prompttrans.tables.formulas import defused

LAYOUT = Layout({"id": str, "text": str, "note": str}, note="note")
TABLES = [format for format in Format if format is not Format.TXT]


def written(rows, format, layout=LAYOUT):
    file = io.BytesIO()
    write_stream(file, layout, rows, format)
    return io.BytesIO(file.getvalue())


def converted(file, name, format):
    with open_table(file, name=name) as table:
        return written(table.rows(), format, Layout(table.columns))


def round_trip(rows, format):
    with open_table(written(rows, format), name=f"out.{format}") as table:
        return list(table.rows())


@pytest.mark.parametrize("format", TABLES)
@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.lists(st.text(st.sampled_from(list(" \t\r\n,;|\"'\\=-+@<>&a0(é荷😀\x1b"))), min_size=1, max_size=5))
@example(["007", "NA", "null", "1e5", "TRUE", "2024-03-01", " padded ", "<r>x</r>", "http://a.example"])
def test_cells_come_back_as_typed(format, texts):
    rows = round_trip([{"id": "001", "text": text, "note": ""} for text in texts], format)
    expected = map(defused, texts) if format in (Format.CSV, Format.TSV) else texts
    assert [(row["id"], as_text(row.get("text"))) for row in rows] == [("001", text) for text in expected]


@pytest.mark.parametrize(
    "cell",
    [
        "=SUM(1,2) where",
        "=A1",
        "\t=1+1",
        "+SUM(A1)",
        "-SUM (1)",
        "@SUM(1)",
        "-2+3",
        "+A1",
        "-cmd|' /C calc'!A0",
    ],
)
def test_a_formula_in_csv_gets_an_apostrophe_and_a_note(cell):
    [row] = round_trip([{"id": "1", "text": cell, "note": "unsure"}], Format.CSV)
    assert row["text"] == f"'{cell}"
    assert row["note"] == "unsure; formula: an apostrophe was put before text"


@pytest.mark.parametrize(
    "cell",
    [
        "-1",
        "+1.5",
        "-1e-05",
        "-1,5",
        "-5%",
        "@name hello",
        "- a bullet (short)",
        "+44 20 7946 0958",
        "-",
        "a=b",
    ],
)
def test_other_cells_stay(cell):
    assert defused(cell) == cell


def test_a_formula_in_the_header_is_defused():
    assert written([], Format.CSV, Layout({"=1+1": str})).read() == b"'=1+1\r\n"


def test_xlsx_types_text_as_text_and_keeps_what_excel_would_round():
    row = {"=a": "=1+1", "b": "{=A1}", "c": 12345678901234567, "d": 0.5, "e": date(2024, 3, 1), "f": True}
    header, cells = openpyxl.load_workbook(written([row], Format.XLSX, Layout(dict.fromkeys(row)))).active
    assert [cell.data_type for cell in header + cells] == [*"ssssss", *"sssndb"]
    assert [cell.value for cell in cells[:3]] == ["=1+1", "{=A1}", "12345678901234567"]


def test_xlsx_says_when_it_cannot_hold_a_cell():
    [row] = round_trip([{"id": "1", "text": "a" * 40_000, "note": ""}], Format.XLSX)
    assert len(row["text"]) == 32_767
    assert row["note"].startswith("cut: xlsx")


def test_jsonl_is_exact():
    data = (
        b'{"n": 1.10, "big": 123456789012345678901234567890, "fine": 0.12345678901234567890123}\n'
        b'{"text": "=1+1 \\ud83d", "nested": {"a": [null, true]}}\n'
    )
    assert converted(io.BytesIO(data), "in.jsonl", Format.JSONL).read() == data


def typed_parquet():
    table = pa.table(
        {
            "small": pa.array([1, None], pa.int8()),
            "money": pa.array([Decimal("1.10"), None], pa.decimal128(9, 2)),
            "when": pa.array([datetime(2024, 3, 1, tzinfo=UTC), None], pa.timestamp("ns", "Europe/Paris")),
            "tags": [["a"], []],
            "raw": [b"\xff", None],
            "kind": pa.array(["=a", "b"]).dictionary_encode(),
            "nothing": pa.nulls(2),
        }
    )
    pq.write_table(table, file := io.BytesIO())
    return io.BytesIO(file.getvalue())


def test_parquet_is_exact():
    assert pq.read_table(converted(typed_parquet(), "in.parquet", Format.PARQUET)) == pq.read_table(
        typed_parquet()
    )


@pytest.mark.parametrize("format", [Format.CSV, Format.JSONL, Format.XLSX])
def test_parquet_types_have_a_spelling_in_every_format(format):
    with open_table(converted(typed_parquet(), "in.parquet", format), name=f"out.{format}") as table:
        row = next(table.rows())
    spelled = [as_text(row[name]) for name in ("small", "when", "tags", "raw")]
    assert spelled == ["1", "2024-03-01T01:00:00+01:00", '["a"]', "/w=="]


def test_parquet_columns_get_one_type_from_all_rows():
    data = b'{"a": 1, "b": 1, "c": 1}\n' * 9000 + b'{"a": 2, "b": 0.5, "c": "x", "d": [1]}'
    table = pq.read_table(converted(io.BytesIO(data), "in.jsonl", Format.PARQUET))
    assert table.schema.types == [pa.int64(), pa.float64(), pa.string(), pa.string()]
    assert table.to_pylist()[-1] == {"a": 2, "b": 0.5, "c": "x", "d": "[1]"}


def test_parquet_rounds_no_long_integer():
    data = b'{"ids": 9007199254740993, "mixed": 9007199254740993}\n{"ids": 1, "mixed": 0.5}'
    table = pq.read_table(converted(io.BytesIO(data), "in.jsonl", Format.PARQUET))
    assert table.to_pydict() == {"ids": [9007199254740993, 1], "mixed": ["9007199254740993", "0.5"]}


def test_plain_lines_hold_one_column_a_line():
    rows = [{"id": "1", "text": "two\nlines"}, {"id": "2", "text": ""}]
    assert written(rows, Format.TXT, Layout(LAYOUT.columns, line="text")).read() == b"two lines\n\n"


@pytest.mark.parametrize("format", TABLES)
def test_gzip(tmp_path, format):
    rows = [{"id": "1", "text": "a", "note": "b"}]
    write_table(path := tmp_path / f"out.{format}.gz", LAYOUT, rows)
    assert path.read_bytes()[:2] == b"\x1f\x8b"
    with open_table(path) as table:
        assert list(table.rows()) == rows


@pytest.mark.parametrize("format", Format)
def test_a_failed_write_leaves_the_old_file(tmp_path, format):
    def rows():
        yield {"id": "1"}
        raise KeyboardInterrupt

    (path := tmp_path / f"out.{format}").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_table(path, LAYOUT, rows())
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
