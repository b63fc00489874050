"""The shipped `base` on the awkward cases that need a real model."""

import csv
from pathlib import Path

import pytest

from prompttrans import PromptTrans
from prompttrans.cli.main import main
from prompttrans.fewshot.resemblance import STRANGE
from prompttrans.fewshot.translator_file import TranslatorFile
from prompttrans.training.metatrain import MetatrainRecipe
from prompttrans.training.recipe import read_recipe

pytestmark = pytest.mark.hub
ROOT = Path(__file__).parents[1]


def read(name):
    with (ROOT / "tests" / "cases" / name).open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))[1:]


ROWS = [text for _, text in read("rows.csv")]


@pytest.fixture(autouse=True)
def load_once(monkeypatch, tmp_path, base):
    monkeypatch.setattr(PromptTrans, "load", lambda *args, **options: base)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("case", ["plain", "missing-words", "numeric", "unspellable", "misleading", "prefix"])
def test_the_examples_decide_whatever_the_labels_are_called(base, case):
    examples = read(f"examples-{case}.csv")
    classes = list(dict.fromkeys(label for _, label in examples))
    assert [(p.prediction, p.note) for p in base.compile(examples).predict(ROWS)] == [
        (c, "") for c in classes
    ]


def test_numbered_classes_are_named_from_their_examples(base):
    examples = read("examples-numeric.csv")
    assert "refund" in base.compile(examples).solver.prompt.names


def test_a_row_from_another_world_is_noted(base):
    [answer] = base.compile(read("examples-plain.csv")).predict(["The Treaty of Utrecht was signed in 1713."])
    assert answer.prediction
    assert answer.note == STRANGE


def test_a_row_is_not_swayed_by_a_long_neighbour(base):
    task = base.compile(read("examples-plain.csv"))
    [alone], [beside, _] = task.predict(ROWS[:1]), task.predict([ROWS[0], "My order is late again. " * 40])
    assert beside.prediction == alone.prediction
    assert beside.confidence == pytest.approx(alone.confidence, abs=0.02)


def test_ways_of_typing_a_text_read_alike(base):
    plain, *typed = base.engine.tokenize(["a café isn't open", "a cafe\u0301\u00a0isn’t  open\n"], 99)
    assert typed == [plain]


def test_generation_writes_characters_that_the_vocabulary_lacks(base):
    cities = ["Oslo", "Madrid", "Cairo", "Lima", "Dublin", "Seoul"]
    task = base.compile([(f"I live in {city}.", f'{{"city": "{city}"}}') for city in cities])
    assert task.predict(["I live in Rome."])[0].prediction == '{"city": "Rome"}'
    pairs = [("cat", "dog"), ("ant", "bee"), ("oak", "elm"), ("tea", "milk"), ("red", "blue"), ("pen", "ink")]
    task = base.compile([(f"{a} is smaller than {b}", f"{a} < {b}") for a, b in pairs])
    assert task.predict(["mouse is smaller than horse"])[0].prediction == "mouse < horse"


def test_the_demo_labels_every_ticket():
    demo = ROOT / "demo"
    with pytest.raises(SystemExit, match="0"):
        main(
            ["predict", str(demo / "tickets.csv"), "--examples", str(demo / "examples.csv"), "-o", "out.csv"]
        )
    with Path("out.csv").open(encoding="utf-8", newline="") as file:
        labels = {row["id"]: row["prediction"] for row in csv.DictReader(file)}
    assert all(labels.values())
    assert labels["004103"] == "product question"


@pytest.mark.parametrize(
    ("name", "recipe"), [("small", "small-deep"), ("base", "base-deep"), ("large", "large")]
)
def test_a_shipped_translator_is_small_and_follows_its_recipe(name, recipe):
    shipped = TranslatorFile.find(name)
    assert shipped.path.stat().st_size <= 13e6
    assert shipped.header.settings == read_recipe(recipe, "metatrain", MetatrainRecipe).translator
