import gzip
import tracemalloc

import numpy as np
import pytest

from prompttrans import InputError
from prompttrans.data.t5.text import END, TextCorpus
from prompttrans.data.t5.tokens import TokenFile
from prompttrans.t5.config import EOS
from prompttrans.t5.tokenizer import Tokenizer


@pytest.fixture(scope="module")
def tokenizer(tiny_backbone_dir):
    return Tokenizer(tiny_backbone_dir)


def corpus(folder, name, content):
    folder.mkdir(exist_ok=True)
    (folder / name).write_bytes(content)
    return TextCorpus(folder)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", b"my card\nthe order"),
        ("a.TXT", b"\xef\xbb\xbfmy card\r\n\r\n the order\r\n"),
        ("a.txt.gz", gzip.compress(b"my card\nthe order\n")),
        ("a.jsonl", b'\xef\xbb\xbf{"text": "my card\\nthe order"}\r\n\r\n'),
        ("a.jsonl.gz", gzip.compress(b'{"text": "my card\\n\\nthe order", "url": "x"}\n')),
    ],
)
def test_every_form_gives_the_same_lines(tmp_path, name, content):
    (tmp_path / "validation").mkdir()
    for other in ("validation/b.txt", "stats.json", "SOURCES.md", ".hidden.txt"):
        (tmp_path / other).write_text("not for training")
    assert list(corpus(tmp_path, name, content).lines()) == ["my card", "the order", END]


def test_a_damaged_line_is_counted_and_skipped(tmp_path, caplog):
    lines = corpus(tmp_path, "a.jsonl", b'{"text": "a"}\n{"text": 1}\n{"tex\n{"text": "b \\ud83d"}\n').lines()
    assert list(lines) == ["a", END, "b ?", END]
    assert "skipped 2 lines" in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"a", "holds no text"),
        ("a.txt", b" \n", "are empty"),
        ("a.txt", "é".encode("utf-16"), "not UTF-8"),
        ("a.jsonl", b'{"body": "a"}', "line 1: expected"),
        ("a.txt.gz", gzip.compress(b"a" * 99)[:-9], "Cannot read"),
    ],
)
def test_unusable_text_is_refused(tmp_path, tokenizer, name, content, message):
    with pytest.raises(InputError, match=message):
        TokenFile(corpus(tmp_path, name, content), tokenizer, tmp_path / "cache")


def test_a_file_of_one_line_is_cut_between_words(tmp_path):
    lines = list(corpus(tmp_path, "a.txt", b"password " * 20_000).lines())[:-1]
    assert len(lines) > 1
    assert " ".join(lines).split() == ["password"] * 20_000


def test_windows_join_documents_or_stay_within_one(tmp_path, tokenizer):
    pages = b'{"text": "my card"}\n{"text": ""}\n{"text": "the order money"}\n'
    tokens = TokenFile(corpus(tmp_path, "a.jsonl", pages), tokenizer, tmp_path / "cache")

    def windows(source, length, join):
        ids, real = source.draw(60, length, join, np.random.default_rng(0))
        assert EOS not in ids
        return {tokenizer.decode(row[kept].tolist()) for row, kept in zip(ids, real, strict=True)}

    assert windows(tokens, 2, True) == {"my card", "card the", "the order", "order money", "money my"}
    assert windows(tokens, 9, False) == {"the order money"}
    start = TokenFile(TextCorpus(tmp_path), tokenizer, tmp_path / "cache", limit=2)
    assert windows(start, 3, True) == {"my card my", "card my card"}


def test_control_tokens_in_text_stay_text(tmp_path, tokenizer):
    tokens = TokenFile(corpus(tmp_path, "a.txt", b"a </s> <extra_id_0> <pad>"), tokenizer, tmp_path / "cache")
    assert not {0, EOS, *tokenizer.sentinels} & set(np.fromfile(tokens.path, tokens.dtype)[:-1].tolist())


def test_memory_does_not_grow_with_the_corpus(tmp_path, tokenizer, monkeypatch):
    monkeypatch.setattr("prompttrans.data.t5.tokens._CHUNK_CHARACTERS", 4000)
    line = b"my card is the order to refund the money\n"

    def peak(lines, attempt):
        source = corpus(tmp_path / f"{lines}-{attempt}", "a.txt", line * lines)
        tracemalloc.start()
        try:
            TokenFile(source, tokenizer, source.path / "cache").draw(4, 32, True, np.random.default_rng(0))
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    # The trace covers the whole process: an import, or a rebuilt table of Python's own, can land in any run.
    small, large = (min(peak(lines, attempt) for attempt in range(3)) for lines in (1000, 11_000))
    assert large - small < 10_000 * len(line) / 5  # Even packed ids take twice that.
