import csv
import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from prompttrans.fewshot.task_file import read_header

MARKUP = "<img src=x onerror=alert(1)> my card"
TEXTS = [MARKUP, *(f"{word} my order {i}" for i in range(13) for word in ("refund", "login", "parcel"))]
OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("There is no chromium on PATH.")
    expect.set_options(timeout=20_000)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=path, args=OFFLINE) as chromium,
    ):
        yield chromium


@pytest.fixture
def page(browser):
    """A page on which any script error or breach of the content policy fails the test."""
    errors = []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error.message))
        page.on("console", lambda message: "Content Security" in message.text and errors.append(message.text))
        yield page
    assert errors == []


def start_labelling(page):
    content = "id,message\n" + "".join(f"{i:03},{text}\n" for i, text in enumerate(TEXTS))
    page.set_input_files(
        "[type=file]", {"name": "rows.csv", "mimeType": "text/csv", "buffer": content.encode()}
    )
    expect(page.get_by_role("checkbox", name="message")).to_be_checked()
    for name in ("billing", "<b>account</b>"):
        page.get_by_label("New class").fill(name)
        page.keyboard.press("Enter")
    page.get_by_role("button", name="Start labelling").click()
    expect(page.locator(".current .text")).to_have_text(MARKUP)


def download(page, button, folder):
    with page.expect_download() as started:
        page.get_by_role("button", name=button).click()
    started.value.save_as(path := folder / started.value.suggested_filename)
    return path


def test_from_upload_to_download(page, client, tiny_model, tmp_path):
    page.goto(str(client.base_url))
    start_labelling(page)
    labelled, status = page.locator("[data-list=labelled] span"), page.get_by_role("status")
    for key in "1122":
        page.keyboard.press(key)
    expect(status).to_have_text("Up to date")
    expect(page.locator(".accuracy strong")).to_contain_text("%")
    assert page.locator("main img, main b").count() == 0
    confidences = [int(text.strip("%")) for text in page.locator(".row .sure").all_inner_texts()]
    assert len(confidences) == 9
    assert confidences == sorted(confidences)

    # Accept a prediction, take a label back, and correct a row to a new class.
    for key in ("Enter", "1", "u"):
        page.keyboard.press(key)
    expect(labelled).to_have_text("5")
    corrected = page.locator(".current .text").inner_text()
    page.keyboard.type("cshipping\n")
    page.reload()
    expect(labelled).to_have_text("6")

    with download(page, "Labelled file", tmp_path).open(newline="") as file:
        rows = list(csv.DictReader(file))
    task_file = download(page, "Task for the command line", tmp_path)
    assert [(row["id"], row["message"]) for row in rows] == [
        (f"{i:03}", text) for i, text in enumerate(TEXTS)
    ]
    given = {(row["message"], row["prediction"]) for row in rows if row["note"].startswith("given")}
    assert {(MARKUP, "billing"), (corrected, "shipping")} < given == set(read_header(task_file).spec.examples)
    rest = [row for row in rows if not row["note"]]
    offline = tiny_model.load_task(task_file).predict([row["message"] for row in rest])
    assert [row["prediction"] for row in rest] == [answer.prediction for answer in offline]


def test_a_label_that_could_not_be_saved_survives_a_reload(page, client):
    page.goto(str(client.base_url))
    start_labelling(page)
    page.route("**/v1/sheets/*", lambda route: route.abort())
    page.keyboard.press("1")
    expect(page.get_by_role("alert")).to_contain_text("Your labels are kept")
    page.unroute_all()
    with page.expect_response(lambda response: response.request.method == "PATCH"):
        page.reload()
    assert client.get("/v1/sheets").json()["sheets"][0]["label_count"] == 1


def test_a_correction_refreshes_the_visible_rows_first(page, client):
    page.goto(str(client.base_url))
    start_labelling(page)
    page.keyboard.type("12")
    expect(page.get_by_role("status")).to_have_text("Up to date")
    held = []
    page.route("**/predict", lambda route: held.append(route))
    with page.expect_request("**/predict") as asked:
        page.keyboard.press("1")
    visible = page.locator(".rows .text").all_inner_texts()
    assert [TEXTS[row] for row in asked.value.post_data_json["rows"]] == visible


def test_a_class_is_renamed_with_its_labels(page, client):
    page.goto(str(client.base_url))
    start_labelling(page)
    page.keyboard.type("12")
    expect(page.get_by_role("status")).to_have_text("Up to date")
    page.get_by_role("link", name="Edit").click()
    page.get_by_label("Class name").first.fill("money")
    page.get_by_role("button", name="Start labelling").click()
    expect(page.locator(".bar .name")).to_have_text(["money", "<b>account</b>"])
    assert client.get("/v1/tasks").json()["tasks"][0]["labels"] == ["<b>account</b>", "money"]


def test_the_page_asks_for_the_key_and_the_docs_draw(page, serve):
    client = serve(api_key="0123456789abcdef")
    page.goto(str(client.base_url))
    page.get_by_label("API key").fill("0123456789abcdef")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Drop a file here")).to_be_visible()
    page.get_by_role("link", name="API").click()
    expect(page.get_by_text("Create Task")).to_be_visible()
