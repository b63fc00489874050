import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client.parser import text_string_to_metric_families

from prompttrans.fewshot.engine import Engine

TEXTS = ["a refund to the card", "password", "", "parcel shipping order"]


def predicted(client, url, texts=TEXTS, **options):
    answer = client.post(f"{url}/predict", json={"texts": texts, **options}).raise_for_status()
    return [(p["prediction"], p["confidence"], p["note"]) for p in answer.json()["predictions"]]


def expected(task, texts=TEXTS, **options):
    answers = task.predict(texts, **options)
    return [(p.prediction, pytest.approx(p.confidence, abs=1e-3), p.note) for p in answers]


def metric(client, name):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return sum(sample.value for family in families for sample in family.samples if sample.name == name)


@pytest.mark.parametrize("mode", ["classify", "multilabel", "generate"])
def test_answers_are_the_librarys(client, body, pairs, tiny_model, mode):
    id = client.post("/v1/tasks", json=body | {"mode": mode}).json()["id"]
    assert predicted(client, f"/v1/tasks/{id}") == expected(tiny_model.compile(pairs, mode=mode))


def test_a_task_is_listed_read_replaced_and_deleted(client, body, pairs, tiny_model):
    made = client.post("/v1/tasks", json=body | {"name": "tickets"}).json()
    url = f"/v1/tasks/{made['id']}"
    assert "Mode: classify" in made.pop("messages")[0]
    assert client.get("/v1/tasks").json() == {"tasks": [made]}
    assert [(e["text"], e["label"]) for e in client.get(url).json()["examples"]] == sorted(pairs)

    other = [("a parcel", "post"), ("my money", "cash")]
    replaced = client.put(url, json={"examples": [{"text": t, "label": x} for t, x in other]}).json()
    assert (replaced["name"], replaced["labels"]) == ("tickets", ["cash", "post"])
    assert predicted(client, url) == expected(tiny_model.compile(other))

    assert client.delete(url).status_code == 204
    gone = client.get(url), client.delete(url), client.post(f"{url}/predict", json={"texts": ["a"]})
    assert [answer.status_code for answer in gone] == [404] * 3


@pytest.mark.parametrize("text", ["refund my money", "Refund my money "])
def test_an_added_example_relabels_its_text(client, task_url, pairs, tiny_model, text):
    added = client.post(f"{task_url}/examples", json={"examples": [{"text": text, "label": "account"}]})
    assert added.json()["example_count"] == 4
    assert predicted(client, task_url) == expected(tiny_model.compile([(text, "account"), *pairs[1:]]))


def test_examples_added_at_once_are_all_kept(client, task_url):
    def add(number):
        client.post(
            f"{task_url}/examples", json={"examples": [{"text": f"card {number}", "label": "billing"}]}
        )

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(add, range(6)))
    assert client.get(task_url).json()["example_count"] == 10


def test_an_example_outside_the_context_is_all_that_is_computed(client, monkeypatch):
    examples = [{"text": f"order {i}", "label": "ab"[i % 2]} for i in range(61)]
    id = client.post("/v1/tasks", json={"examples": examples[:60]}).json()["id"]
    computed, evidence = [], Engine.evidence
    monkeypatch.setattr(
        Engine, "evidence", lambda e, rows, on: computed.extend(rows) or evidence(e, rows, on)
    )
    client.post(f"/v1/tasks/{id}/examples", json={"examples": examples[60:]}).raise_for_status()
    assert len(computed) == 1


def test_a_refused_revision_changes_nothing(client, task_url):
    before = client.get(task_url).json(), predicted(client, task_url)
    refused = client.put(task_url, json={"examples": [{"text": "a b", "label": "x"}], "mode": "classify"})
    assert refused.status_code == 422
    assert "two classes" in refused.json()["detail"]
    assert (client.get(task_url).json(), predicted(client, task_url)) == before


def test_the_cache_is_bounded_and_rebuilds_on_demand(serve, pairs, tiny_model):
    client = serve(cache_mb=1)
    examples = [*pairs, *((f"order {i}", "billing") for i in range(120))]
    body = {"examples": [{"text": text, "label": label} for text, label in examples]}
    first, *_ = [client.post("/v1/tasks", json=body).json()["id"] for _ in range(5)]
    assert 2**19 < metric(client, "prompttrans_cache_bytes") <= 2**20
    misses = metric(client, "prompttrans_cache_misses_total")
    assert predicted(client, f"/v1/tasks/{first}") == expected(tiny_model.compile(examples))
    assert metric(client, "prompttrans_cache_misses_total") == misses + 1


def test_the_task_file_predicts_the_same(client, task_url, tiny_model, tmp_path):
    (tmp_path / "a.task").write_bytes(client.get(f"{task_url}/file").content)
    assert predicted(client, task_url) == expected(tiny_model.load_task(tmp_path / "a.task"))


def test_the_accuracy_is_estimated(client, task_url):
    report = client.get(f"{task_url}/check").json()
    assert report["interval"][0] <= report["accuracy"] <= report["interval"][1]


def test_half_an_emoji_is_read(client, task_url):
    content, headers = json.dumps({"texts": ["my card \ud83d"]}), {"Content-Type": "application/json"}
    assert client.post(f"{task_url}/predict", content=content, headers=headers).json()["predictions"][0][
        "prediction"
    ]


def test_metrics_name_routes_and_not_ids(client, task_url):
    rows = metric(client, "prompttrans_batch_rows_sum")
    predicted(client, task_url)
    assert metric(client, "prompttrans_batch_rows_sum") == rows + len(TEXTS)
    text = client.get("/metrics").text
    assert 'route="/v1/tasks/{id}/predict"' in text
    assert task_url not in text
