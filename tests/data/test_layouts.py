"""Task layouts, partitions and the paper's sampling."""

import json
from collections import Counter
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from prompttrans import InputError
from prompttrans.data.corpus import CorpusTask, Item, read_corpus
from prompttrans.data.crossfit import PARTITIONS, SEEN_BY_T0, crossfit_tasks
from prompttrans.data.partitions import choose_partition
from prompttrans.data.trials import TaskPool

ROWS = [(f"text {number}", f"00{number % 2}") for number in range(12)]
FILES = {
    "tsv": lambda rows: "".join(f"{x}\t{y}\n" for x, y in rows),
    "jsonl": lambda rows: "".join(
        json.dumps({"input": x, "output": y, "options": []}) + "\n" for x, y in rows
    ),
    "csv": lambda rows: "text,label\n" + "".join(f"{x},{y}\n" for x, y in rows),
}


def write(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(text.encode())


@pytest.mark.parametrize("extension", ["tsv", "jsonl"])
def test_seeds_are_pooled_without_repeats_and_get_crossfits_metric(tmp_path, extension):
    for seed, rows in ((13, ROWS[:8]), (21, ROWS[4:])):
        write(tmp_path / f"glue-cola/glue-cola_16_{seed}_train.{extension}", FILES[extension](rows))
    task = read_corpus(tmp_path)["glue-cola"]
    assert [item.pair for item in task.read("train")] == ROWS
    assert (task.metric, task.is_classification, task.read("dev")) == ("Matthew-Correlation", True, [])


@pytest.mark.parametrize("extension", FILES)
@pytest.mark.parametrize("windows", [False, True])
def test_one_file_is_a_task_with_disjoint_splits(tmp_path, extension, windows):
    text = FILES[extension](ROWS + ROWS[:2])
    write(tmp_path / f"glue-cola.{extension}", "\ufeff" + text.replace("\n", "\r\n") if windows else text)
    task = read_corpus(tmp_path)["glue-cola"]
    splits = [[item.pair for item in task.read(split)] for split in ("train", "dev", "test")]
    assert list(map(len, splits)) == [6, 3, 3]
    assert {pair for split in splits for pair in split} == set(ROWS)
    assert task.metric == "Classification-F1"


def test_headers_numbers_and_further_answers(tmp_path):
    write(tmp_path / "a/train.jsonl", '{"text": "x", "label": 1.50}\n{"input": "y", "output": ["b", true]}\n')
    write(tmp_path / "a/dev.tsv", 'id\tLabel\t"Text"\n1\tc\t"z"\n')
    task = read_corpus(tmp_path)["a"]
    assert task.read("train") + task.read("dev") == [
        Item("x", ("1.50",)),
        Item("y", ("b", "true")),
        Item("z", ("c",)),
    ]


@pytest.mark.parametrize("line", ["{", "[]", '{"input": "x"}', '{"input": "x", "output": null}'])
def test_a_malformed_json_line_is_named(tmp_path, line):
    write(tmp_path / "a.jsonl", FILES["jsonl"](ROWS[:2]) + line)
    with pytest.raises(InputError, match=r"a\.jsonl, line 3"):
        read_corpus(tmp_path)


@pytest.fixture
def crossfit(tmp_path):
    return {
        name: CorpusTask(tmp_path / name, True, facts.get("family", name), facts["metric"])
        for name, facts in crossfit_tasks().items()
    }


def test_the_partitions_have_the_papers_sizes(crossfit):
    random, cls, half = (choose_partition(name, crossfit) for name in PARTITIONS)
    assert [(len(p.train), len(p.test)) for p in (random, cls, half)] == [(120, 40), (45, 20), (45, 20)]
    assert cls.test == half.test
    assert sorted(Counter(task.metric for task in random.test).values()) == [1, 2, 5, 7, 9, 16]
    assert sum(task.name not in SEEN_BY_T0 for task in random.test) == 31
    assert choose_partition("auto", crossfit).name == "cls-to-cls"


@pytest.mark.parametrize("name", [*PARTITIONS, "held-out"])
def test_a_clean_partition_keeps_each_family_on_one_side(crossfit, name):
    def shared(partition):
        return {task.family for task in partition.train} & {task.family for task in partition.test}

    assert not shared(choose_partition(name, crossfit, family_clean=True))
    assert bool(shared(choose_partition(name, crossfit))) == (name != "held-out")


def test_a_partition_file_names_what_is_missing_and_cannot_overlap(crossfit, tmp_path):
    path = tmp_path / "mine.json"
    write(path, '\ufeff{"train": ["emo", "gone"], "dev": ["anli"], "test": ["lost", "trec"]}')
    partition = choose_partition(str(path), crossfit)
    assert [task.name for task in partition.test] == ["anli", "trec"]
    assert (partition.name, partition.missing_train, partition.missing_test) == ("mine", ["gone"], ["lost"])
    write(path, '{"train": ["emo"], "test": ["emo"]}')
    with pytest.raises(InputError, match="both trains on and scores emo"):
        choose_partition(str(path), crossfit)


@pytest.fixture(scope="module", params=["overlapping dev", "no dev"])
def pool(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tasks")
    write(folder / "a/train.tsv", FILES["tsv"](ROWS))
    if request.param != "no dev":
        write(folder / "a/dev.tsv", FILES["tsv"](ROWS[:6]))
    return TaskPool(read_corpus(folder)["a"])


@given(st.integers(), st.integers(2, 6), st.integers(1, 8))
def test_trials_are_full_replayable_and_never_show_their_queries(pool, seed, shots, queries):
    pool.require(shots, queries)
    trials = pool.trials(shots, 6, queries, seed)
    assert trials == pool.trials(shots, 6, queries, seed)
    assert len({item for trial in trials for item in trial.queries}) == 6
    for trial in [*trials, pool.episode(Random(seed), shots)]:
        assert len(dict(trial.support)) == shots
        assert not dict(trial.support).keys() & {item.input for item in trial.queries}
    for trial, smaller in zip(trials, pool.trials(1, 6, queries, seed), strict=True):
        assert (smaller.support, smaller.queries) == (trial.support[:1], trial.queries)
        permuted = trial.permuted(Random(seed)).support
        assert list(dict(permuted)) == list(dict(trial.support))
        assert Counter(dict(permuted).values()) == Counter(dict(trial.support).values())


def test_too_many_shots_are_refused(pool):
    with pytest.raises(InputError, match=r"6 rows for support sets.* needs 7"):
        pool.require(7, 6)
