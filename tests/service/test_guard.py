import io
import logging
import re
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import httpx2
import pytest

from prompttrans import PromptTrans
from prompttrans.service.settings import MAX_BODY_BYTES, MAX_ROWS

KEY = "0123456789abcdef"


def test_foreign_hosts_and_origins_are_refused(serve):
    client = serve(allowed_hosts=("labels.example",))
    own = f"http://127.0.0.1:{client.base_url.port}"
    hosts = {
        "localhost:1": 200,
        "[::1]": 200,
        "Labels.example": 200,
        "other.example": 400,
        "localhost.example": 400,
        "[": 400,
    }
    origins = {own: 200, "http://other.example": 403, "http://127.0.0.1:1": 403, "null": 403}
    for header, cases in {"Host": hosts, "Origin": origins}.items():
        assert {
            value: client.get("/v1/tasks", headers={header: value}).status_code for value in cases
        } == cases


def test_the_key_guards_everything_that_holds_data(serve):
    client = serve(api_key=KEY)
    spec = client.get("/openapi.json").json()
    guarded = [
        (method, path) for path, item in spec["paths"].items() for method in item if path != "/healthz"
    ]
    for headers in ({}, {"Authorization": f"Bearer {KEY}x"}, {"Authorization": b"Bearer \xe9"}):
        assert {client.request(*route, headers=headers).status_code for route in guarded} == {401}
    assert all(spec["paths"][path][method]["security"] for method, path in guarded)
    assert client.get("/v1/tasks", headers={"Authorization": f"Bearer {KEY}"}).status_code == 200
    assert client.get("/").status_code == client.get("/healthz").status_code == 200


def test_a_large_body_is_refused_whether_or_not_it_states_its_length(client):
    large = b" " * (MAX_BODY_BYTES + 1)
    for content in (large, iter([large])):
        answer = client.post("/v1/tasks", content=content, headers={"Content-Type": "application/json"})
        assert (answer.status_code, "8 MB" in answer.json()["detail"]) == (413, True)


def test_bad_requests_name_their_cause(client, body, task_url):
    answers = {
        "at most 1000": client.post(f"{task_url}/predict", json={"texts": ["a"] * (MAX_ROWS + 1)}),
        "at most 5000": client.post("/v1/tasks", json={"examples": body["examples"] * 1251}),
        "body.model": client.post("/v1/tasks", json=body | {"model": "small"}),
        "body.texts.0": client.post(f"{task_url}/predict", json={"texts": [None]}),
        "Content-Type": client.post("/v1/tasks", content=b"{}"),
    }
    for cause, answer in answers.items():
        assert answer.status_code == 422
        assert cause in answer.json()["detail"]


@pytest.fixture
def stall(monkeypatch):
    """Batches stop at the model until `release` is set."""
    reached, release, sizes, predict_many = Event(), Event(), [], PromptTrans.predict_many

    def stalled(model, requests, **options):
        sizes.append(len(requests))
        reached.set()
        release.wait(30)
        return predict_many(model, requests, **options)

    monkeypatch.setattr(PromptTrans, "predict_many", stalled)
    yield reached, release, sizes
    release.set()


def test_a_full_queue_answers_at_once(serve, body, stall):
    client, (reached, release, _) = serve(max_requests=1), stall
    url = f"/v1/tasks/{client.post('/v1/tasks', json=body).json()['id']}/predict"
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(client.post, url, json={"texts": ["card"]})
        reached.wait(30)
        refused, health = client.post(url, json={"texts": ["card"]}), client.get("/healthz")
        release.set()
    assert (refused.status_code, refused.headers["Retry-After"], health.status_code) == (429, "1", 200)
    assert waiting.result().status_code == client.post(url, json={"texts": ["card"]}).status_code == 200


def test_the_rows_of_a_client_that_left_are_dropped(client, task_url, stall):
    _, release, sizes = stall
    with pytest.raises(httpx2.ReadTimeout):
        client.post(
            f"{task_url}/predict", json={"texts": ["card"] * 500}, timeout=httpx2.Timeout(30, read=0.2)
        )
    assert any("prompttrans_open_requests 0.0" in client.get("/metrics").text for _ in range(1000))
    release.set()
    client.post(f"{task_url}/predict", json={"texts": ["card"]})
    assert sum(sizes) <= 64 + 1


def test_no_user_text_is_logged(client, monkeypatch):
    def fail(model, requests, **options):
        raise RuntimeError(requests[0][1])

    log = io.StringIO()  # Not caplog, which also hears loggers that do not propagate.
    monkeypatch.setattr(logging.getLogger("prompttrans"), "handlers", [logging.StreamHandler(log)])
    labels = ["Secret", "secret ", "other"]
    made = client.post("/v1/tasks", json={"examples": [{"text": "a b", "label": label} for label in labels]})
    assert "one class" in " ".join(made.json()["messages"])
    client.post("/v1/sheets?name=secret.csv", content="id,secret\n1,a secret of mine\n").raise_for_status()
    monkeypatch.setattr(PromptTrans, "predict_many", fail)
    failed = client.post(f"/v1/tasks/{made.json()['id']}/predict", json={"texts": ["secret"]})
    assert failed.status_code == 500
    assert "RuntimeError" in log.getvalue()
    assert "secret" not in (log.getvalue() + failed.text).lower()


@pytest.mark.parametrize("path", ["/", "/docs"])
def test_pages_load_nothing_from_elsewhere(client, path):
    page = client.get(path)
    assert "default-src 'self'" in page.headers["Content-Security-Policy"]
    links = re.findall(r'(?:src|href)="([^"#]+)"', page.text)
    assert links
    assert all(re.match("/[^/]", link) and client.get(link).status_code == 200 for link in links)
