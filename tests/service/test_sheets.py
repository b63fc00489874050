import csv
import io

import pytest

from prompttrans import tables
from prompttrans.cli.main import main
from prompttrans.service import sheet_files

PARTLY_LABELLED = """id,text,label,note
001,refund my money,Billing,a
002,the card is not my card,billing ,
003,my login password,account,
004,=1+1,,
005,,,
006,"a parcel,
and my card",,
"""


def upload(client, content=PARTLY_LABELLED, name="rows.csv"):
    sheet = client.post("/v1/sheets", params={"name": name}, content=content).raise_for_status().json()
    return f"/v1/sheets/{sheet['id']}"


def read(content, name):
    with tables.open_table(io.BytesIO(content), name=name) as table:
        return list(table.rows())


@pytest.mark.parametrize("format", ["csv", "jsonl", "xlsx"])
def test_the_download_is_what_the_command_writes(client, tiny_model_dir, tmp_path, format):
    source, output = tmp_path / "rows.csv", tmp_path / f"out.{format}"
    source.write_text(PARTLY_LABELLED)
    with pytest.raises(SystemExit, match="0"):
        main(
            ["predict", str(source), "-o", str(output), "--model", str(tiny_model_dir), "--precision", "fp32"]
        )
    url = upload(client)
    client.patch(url, json={"labels_from": "label"}).raise_for_status()
    downloaded = client.get(f"{url}/result", params={"format": format}).content
    assert read(downloaded, output.name) == read(output.read_bytes(), output.name)


def test_an_awkward_export_is_read_as_the_command_reads_it(client, cases):
    plain, titled = (
        upload(client, (cases / name).read_bytes(), name) for name in ("rows.csv", "rows-titled.csv")
    )
    assert client.get(f"{titled}/rows").json() == client.get(f"{plain}/rows").json()


def test_the_task_follows_the_labels(client):
    url = upload(client)
    task = url.replace("sheets", "tasks")

    def predict():
        return client.post(f"{url}/predict", json={"rows": [5]})

    client.patch(url, json={"labels": [[0, "a"]]})
    assert "two classes" in predict().json()["detail"]
    client.patch(url, json={"labels": [[1, "b"]]})
    assert predict().json()["predictions"][0]["probabilities"].keys() == {"a", "b"}
    assert client.get(f"{url}/rows").json()["predictions"][5] == predict().json()["predictions"][0]

    assert client.patch(url, json={"labels": [[1, "c"], [2, " A"]]}).json()["labels"] == {
        "0": "a",
        "1": "c",
        "2": "a",
    }
    assert predict().json()["predictions"][0]["probabilities"].keys() == {"a", "c"}
    assert client.get(task).json()["example_count"] == 3
    assert client.delete(task).status_code == 422

    client.patch(url, json={"labels": [[1, ""]]})
    assert predict().status_code == 422
    assert client.get("/v1/tasks").json() == {"tasks": []}


def test_a_label_given_on_the_page_wins_over_the_files(client):
    url = upload(client)
    client.patch(url, json={"labels": [[2, "other"]]})
    client.patch(url, json={"labels_from": "label"})
    rows = list(csv.DictReader(io.StringIO(client.get(f"{url}/result").text)))
    assert (rows[2]["label"], rows[2]["prediction"]) == ("account", "other")


def test_deleting_leaves_no_text_on_the_disk(client, tmp_path):
    url = upload(client)
    client.patch(url, json={"labels_from": "label"})
    assert client.delete(url).status_code == 204
    assert client.get(url).status_code == client.get(url.replace("sheets", "tasks")).status_code == 404
    assert not any(b"refund my money" in file.read_bytes() for file in (tmp_path / "store").iterdir())


def test_bad_files_and_changes_are_refused_and_store_nothing(client, monkeypatch):
    url = upload(client)
    before = client.get(url).json()
    monkeypatch.setattr(sheet_files, "MAX_SHEET_ROWS", 2)
    answers = {
        "known format": client.post("/v1/sheets?name=a.pdf", content="a"),
        "no rows": client.post("/v1/sheets?name=a.csv", content="text\n"),
        "line 2": client.post("/v1/sheets?name=a.jsonl", content='{"text": "a"}\n{"text": }\n'),
        "Rename": client.post("/v1/sheets?name=a.jsonl", content=r'{"\ud83d": "a"}'),
        "limit": client.post("/v1/sheets?name=a.txt", content="a\nb\nc\n"),
        "no row 6": client.patch(url, json={"labels": [[0, "a"], [6, "b"]]}),
        "no column": client.patch(url, json={"text_columns": ["body"]}),
    }
    for cause, answer in answers.items():
        assert answer.status_code == 422
        assert cause in answer.json()["detail"]
    assert client.get(url).json() == before
    assert len(client.get("/v1/sheets").json()["sheets"]) == 1


def test_corrections_to_a_large_task_keep_its_context(client, tiny_model, tmp_path):
    url = upload(client, "text\n" + "".join(f"order {number}\n" for number in range(61)))

    def task_after(labels):
        client.patch(url, json={"labels": labels}).raise_for_status()
        (tmp_path / "a.task").write_bytes(client.get(f"{url.replace('sheets', 'tasks')}/file").content)
        return tiny_model.load_task(tmp_path / "a.task")

    first = task_after([[row, "ab"[row % 2]] for row in range(32)])
    grown = task_after([[row, "ab"[row % 2]] for row in range(32, 60)])
    blocks = grown.solver.prompt.blocks
    assert (
        blocks == first.solver.prompt.blocks != tiny_model.compile(grown.spec.examples).solver.prompt.blocks
    )
    rebuilt = tiny_model.compile(grown.spec).predict(["order 60"])[0]
    assert grown.predict(["order 60"])[0].confidence == pytest.approx(rebuilt.confidence, abs=1e-3)

    relabelled = task_after([[int(blocks[0][0].split()[1]), "a" if blocks[0][1] == "b" else "b"]])
    assert set(relabelled.solver.prompt.blocks) <= set(relabelled.spec.examples)
