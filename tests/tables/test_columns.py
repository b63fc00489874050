import io
from pathlib import Path

import pytest

from prompttrans.errors import InputError
from prompttrans.tables import examples_in, open_table

CASES = Path(__file__).parents[1] / "cases"


def examples(data, name="labelled.csv", **options):
    with open_table(io.BytesIO(data.encode()), name=name) as table:
        return list(examples_in(table, **options))


@pytest.mark.parametrize(
    ("data", "options"),
    [
        ("id,Text ,LABEL,other\n1,It is late,ship,Not this one\n", {}),
        ("id,message,category\n1,It is late,ship\n", {}),
        ("day,who,message,label\n3 Jan 2024,Ann Lee,It is late,ship\n", {}),
        ("text,label,Body,team\nno,no,It is late,ship\n", {"text": ["body"], "label": "Team"}),
        ("text,label\nIt is late,ship\n", {"preferred_text": ["body"]}),
        ("text,label\nIt is late,ship\nNo label, \n,no text\n", {}),
        ("text,label\nIt is late,ship\n\ufeffText,label\n", {}),
    ],
)
def test_clear_columns(data, options):
    assert examples(data, **options) == [("It is late", "ship")]


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ("subject,body,label\nIt is late,It is very late,a\n", {}, "--text.*'subject', 'body', 'label'"),
        ("text,team,topic\na,b,c\n", {}, "--label.*'team', 'topic'"),
        ("id,text\n1,a\n", {}, "--label"),
        ("text,label\na,b\n", {"text": ["txet"]}, "no column 'txet'. Did you mean 'text'"),
        ("Text,TEXT,label\na,b,c\n", {}, "'Text' or 'TEXT'"),
        ("text,label\na,b\n", {"text": ["label"]}, "cannot be both"),
        ("text,label\n", {}, "holds no examples"),
    ],
)
def test_unclear_columns(data, options, message):
    with pytest.raises(InputError, match=f"labelled.csv.*{message}"):
        examples(data, **options)


def test_several_text_columns_are_joined_by_name():
    data = "Subject,body,label\nLate,No parcel,a\n,Only a body,b\n,,c\n"
    assert examples(data, text=["subject", "body"]) == [
        ("subject: Late body: No parcel", "a"),
        ("body: Only a body", "b"),
    ]


@pytest.mark.parametrize(
    ("case", "labels"), [("missing-words", {"None", "NA", "null"}), ("numeric", {"007", "10", "2"})]
)
def test_labels_stay_as_typed(case, labels):
    assert {label for _, label in examples((CASES / f"examples-{case}.csv").read_text())} == labels


def test_json_labels():
    cells = ["0", "false", "1.50", '["a", "b"]', '{"a": 1}', "null", "NaN"]
    data = "\n".join(f'{{"text": "a", "label": {cell}}}' for cell in cells)
    assert [label for _, label in examples(data, "a.jsonl")] == ["0", "false", "1.50", "a|b", '{"a": 1}']
