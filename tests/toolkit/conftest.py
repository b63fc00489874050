"""Invented text and tasks, and recipes small enough to train in a moment."""

import gzip
import json
from random import Random

import pytest

WORDS = "the my card order money refund login password parcel shipping".split()  # noqa: SIM905


def sentence(rng, length):
    return " ".join(rng.choices(WORDS, k=length))


@pytest.fixture(scope="session")
def text(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("text"), Random(0)
    (folder / "book.txt").write_text("".join(f"{sentence(rng, 12)}.\n" for _ in range(100)))
    pages = "".join(json.dumps({"text": sentence(rng, 20), "url": "x"}) + "\n" for _ in range(50))
    (folder / "c4-00000.jsonl.gz").write_bytes(gzip.compress(pages.encode()))
    return folder


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("tasks"), Random(0)
    answers = {
        "first": lambda row: row.split()[0],
        "glue-sst2": lambda row: "positive" if "money" in row else "negative",
    }
    for name, answer in answers.items():
        (folder / name).mkdir()
        for split, count in (("train", 60), ("dev", 6), ("test", 6)):
            rows = [sentence(rng, rng.randint(1, 6)) for _ in range(count)]
            (folder / name / f"{split}.tsv").write_text("".join(f"{row}\t{answer(row)}\n" for row in rows))
    return folder


@pytest.fixture(scope="session")
def pretraining():
    return {
        "input_tokens": 24,
        "output_tokens": 4,
        "batch_tokens": 96,
        "validation_rows": 0,
        "model": {"size": "tiny", "layers": 1, "d_model": 32, "d_ff": 32, "d_kv": 8, "heads": 2},
        "vocabulary": {"size": 128, "sentinels": 10},
        "loop": {"steps": 2, "precision": "fp32"},
    }
