"""Reading tasks, and drawing episodes and scoring sets from them."""

from collections import Counter
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from prompttrans import InputError
from prompttrans.data.corpus import Item, read_corpus
from prompttrans.data.episodes import EpisodeSampler, EpisodeSettings
from prompttrans.data.sampling import draw_examples


def write_task(folder, content):
    folder.mkdir()
    (folder / "train.tsv").write_bytes(content.encode())


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tasks")
    write_task(folder / "sort", "".join(f"{number}\t{number % 5}\n" for number in range(60)))
    write_task(folder / "double", "".join(f"{number}\t{2 * number}\n" for number in range(30)))
    return read_corpus(folder)


def test_files_from_windows_read_like_any_other(tmp_path):
    write_task(tmp_path / "a", '\ufeff"quoted\tx\ty\r\n\r\nb\u2028c\tz\r\n')
    assert read_corpus(tmp_path)["a"].read("train") == [Item('"quoted', ("x", "y")), Item("b\u2028c", ("z",))]


def test_a_malformed_line_is_named(tmp_path):
    write_task(tmp_path / "a", "fine\tx\nno tab\n")
    with pytest.raises(InputError, match=r"train\.tsv, line 2"):
        read_corpus(tmp_path)


@given(st.integers(), st.integers(1, 30))
def test_episodes_are_consistent_and_replayable(corpus, seed, queries):
    settings = EpisodeSettings(shots=[4, 8], opaque=0.3, permuted=0.3, uneven=0.5, restyled=0.5)
    sampler = EpisodeSampler(list(corpus.values()), settings)
    for draw in (sampler.generation, sampler.classification):
        episode = draw(Random(seed), queries)
        assert episode == draw(Random(seed), queries)
        assert 1 <= len(episode.queries) <= queries
        assert not dict(episode.support).keys() & dict(episode.queries).keys()
    names = {int(text) % 5: label for text, label in episode.support}
    assert len(set(names.values())) == len(names) > 1
    assert all(names[int(text) % 5] == label for text, label in episode.support + episode.queries)


@given(st.integers())
def test_merged_classes_and_derived_tasks_give_each_input_one_answer(corpus, seed):
    sampler = EpisodeSampler(list(corpus.values()), EpisodeSettings(shots=[4], merged=1, derived=1))
    merged, derived = sampler.classification(Random(seed), 20), sampler.generation(Random(seed), 20)
    names = {(int(text) % 5, label) for text, label in merged.support + merged.queries}
    assert len(dict(names)) == len(names)
    assert 1 < len({label for _, label in names}) < 5
    pairs = derived.support + derived.queries
    assert len(dict(pairs)) == len(pairs) > 4
    assert all(output for _, output in pairs)


def test_shots_count_by_class_only_for_classification(corpus):
    assert set(Counter(label for _, label in draw_examples(corpus["sort"], 3, seed=0)).values()) == {3}
    assert len(draw_examples(corpus["double"], 3, seed=0)) == 3
    assert draw_examples(corpus["sort"], 3, seed=0) != draw_examples(corpus["sort"], 3, seed=1)
