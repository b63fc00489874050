"""Formats, metrics, sources and mixing, against the known answers of T5's own code."""

import json
from collections import Counter
from random import Random

import pytest

from prompttrans import InputError
from prompttrans.data.t5 import metrics
from prompttrans.data.t5.formats import FORMATS
from prompttrans.data.t5.metrics import Pair
from prompttrans.data.t5.mixing import Mixing, Mixture, TaskExamples
from prompttrans.data.t5.tasks import TaskSettings, find_tasks, told_apart
from prompttrans.t5.text_model import Decoding
from prompttrans.t5.tokenizer import Tokenizer
from prompttrans.training.t5.scoring import TaskScore, benchmark_scores

ROW = {
    **{
        name: name.upper()
        for name in ("sentence", "premise", "hypothesis", "question", "word", "answer", "query")
    },
    **{f"{name}{n}": f"{name.upper()}{n}" for name in ("sentence", "question", "choice") for n in (1, 2)},
    "label": 1,
    "passage": "One.\n@highlight\nTwo\n@highlight\nThree",
    "paragraph": "<b>Sent 1:</b><br>A",
    "entities": ["E", "F"],
    "text": "Al told Bo that he saw him, and he left.",
    "span1_text": "Al",
    "span2_text": "he",
    "span2_index": 8,
    "context": "It cost $3.50, then.",
    "answers": {"text": ["$3.50", "3"]},
    "article": "ARTICLE",
    "highlights": "SHORT",
}


def pairs(*targets, **fields):
    return [
        Pair("", (target,), **{name: own[i] for name, own in fields.items()})
        for i, target in enumerate(targets)
    ]


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(
        content.encode()
        if isinstance(content, str)
        else "".join(json.dumps(row) + "\n" for row in content).encode()
    )
    return path


@pytest.mark.parametrize(
    ("name", "text", "target"),
    [
        ("glue-cola", "cola sentence: SENTENCE", "acceptable"),
        ("glue-sst2", "sst2 sentence: SENTENCE", "positive"),
        ("glue-mrpc", "mrpc sentence1: SENTENCE1 sentence2: SENTENCE2", "equivalent"),
        ("glue-qqp", "qqp question1: QUESTION1 question2: QUESTION2", "duplicate"),
        ("glue-stsb", "stsb sentence1: SENTENCE1 sentence2: SENTENCE2", "1.0"),
        ("glue-mnli", "mnli hypothesis: HYPOTHESIS premise: PREMISE", "neutral"),
        ("glue-qnli", "qnli question: QUESTION sentence: SENTENCE", "not_entailment"),
        ("glue-rte", "rte sentence1: SENTENCE1 sentence2: SENTENCE2", "not_entailment"),
        ("superglue-rte", "rte hypothesis: HYPOTHESIS premise: PREMISE", "not_entailment"),
        ("superglue-boolq", f"boolq passage: {ROW['passage']} question: QUESTION", "True"),
        ("superglue-cb", "cb hypothesis: HYPOTHESIS premise: PREMISE", "contradiction"),
        (
            "superglue-copa",
            "copa choice1: CHOICE1 choice2: CHOICE2 premise: PREMISE question: QUESTION",
            "choice2",
        ),
        ("superglue-multirc", "multirc question: QUESTION answer: ANSWER paragraph: Sent 1: A", "True"),
        ("superglue-record", "record query: QUERY entities: E, F passage: One. Two. Three", "$3.50"),
        ("superglue-wic", "wic sentence1: SENTENCE1 sentence2: SENTENCE2 word: WORD", "True"),
        ("superglue-wsc", "wsc: Al told Bo that he saw him, and *he* left.", "Al"),
        ("squad", "question: QUESTION context: It cost $ 3 . 50 , then .", "$ 3 . 50"),
        ("cnn_dailymail", "summarize: ARTICLE", "SHORT"),
        ("nq_open", "trivia question: QUESTION", "$3.50"),
    ],
)
def test_formats_are_the_talks(name, text, target):
    pair = FORMATS[name].convert(ROW)
    assert (pair.input, pair.targets[0]) == (text, target)


def test_metrics_give_the_known_answers():
    assert metrics.binary_f1("1", "0")(list("0122"), pairs(*"0110")) == {"F1": 50}
    assert metrics.macro_f1(*"012")(list("0022"), pairs(*"0112"))["F1"] == pytest.approx(44.44, abs=0.01)
    assert metrics.squad(["abd"], [Pair("", ("abc abd", "$$$$"))]) == pytest.approx(
        {"EM": 0, "F1": 66.67}, abs=0.01
    )
    assert metrics.matthews("a", "b")(list("abxy"), pairs(*"abab"))["Matthews"] == pytest.approx(
        44.72, abs=0.01
    )
    assert metrics.correlations(["nan", "2", "3"], pairs("0.0", "1.0", "5.0"))["Spearman"] == pytest.approx(
        100
    )
    assert metrics.whole_questions(list("aaa"), pairs(*"aba", question="qqr")) == {"EM": 50}
    assert metrics.accuracy(list("aaa"), pairs(*"aba", part="mmx")) == {"m accuracy": 50, "x accuracy": 100}
    referents = pairs("The big dog", "Al's dog", "Bo", holds=[True, False, True])
    assert metrics.referents(["a dog", "dog", "Al"], referents)["accuracy"] == pytest.approx(200 / 3)
    summary = metrics.rouge(["c d . a b"], pairs("a b . c d"))
    assert summary == pytest.approx({"ROUGE-1": 100, "ROUGE-2": 200 / 3, "ROUGE-Lsum": 100})
    assert metrics.bleu(["a b c d E"], pairs("a b c d e"))["BLEU"] == pytest.approx(100 * 0.2**0.25)


def test_fields_and_crossfit_text_give_the_same_pair(tmp_path):
    write(tmp_path / "a/glue-mnli/train.jsonl", [{"premise": "A: b.", "hypothesis": "C.", "label": 2}])
    write(tmp_path / "b/glue-mnli/train.tsv", "premise: A: b. [SEP] hypothesis: C.\tcontradiction\n")
    write(tmp_path / "c/glue-mnli/train.csv", "premise,hypothesis,label\nA: b.,C.,2\n")
    write(tmp_path / "a/wmt-en_de/train.jsonl", [{"translation": {"en": "Yes.", "de": "Ja."}}])
    text = "premise: A: b. [SEP] hypothesis: C."
    write(tmp_path / "d/glue-mnli/train.jsonl", [{"input": text, "output": "contradiction"}])
    write(tmp_path / "e/glue-mnli/train.csv", f"Text,Label\n{text},contradiction\n")
    for folder in "abcde":
        task = find_tasks([], tmp_path / folder)[0]
        assert list(task.training_pairs()) == [("mnli hypothesis: C. premise: A: b.", "contradiction")]
    assert list(find_tasks([], tmp_path / "a")[1].training_pairs()) == [
        ("translate English to German: Yes.", "Ja.")
    ]


@pytest.mark.parametrize(
    ("name", "row", "target"),
    [
        ("nq_open", {"question": "When?", "answer": [1990]}, "1990"),
        ("nq_open", {"question": "How many?", "answer": 0}, "0"),
        ("wmt-en_de", {"en": "Seven", "de": 7}, "7"),
        ("cnn_dailymail", {"article": "Long.", "highlights": "One .\nTwo ."}, "One . Two ."),
    ],
)
def test_targets_are_one_line_of_text(name, row, target):
    assert FORMATS[name].convert(row).targets == (target,)


@pytest.mark.parametrize(
    ("name", "row", "text", "target"),
    [
        ("xsum", {"document": "Long.", "summary": "Short.", "id": "1"}, "summarize: Long.", "Short."),
        (
            "boolq",
            {"question": "Q", "passage": "P", "answer": False},
            "boolq passage: P question: Q",
            "False",
        ),
    ],
)
def test_a_borrowed_format_reads_the_data_sets_own_fields(tmp_path, name, row, text, target):
    (task,) = find_tasks([], write(tmp_path / f"{name}.jsonl", [row]))
    assert list(task.training_pairs()) == [(text, target)]


def test_record_trains_on_every_answer_and_wsc_on_true_referents(tmp_path):
    write(tmp_path / "superglue-record/train.jsonl", [ROW])
    write(tmp_path / "superglue-wsc/train.jsonl", [ROW, ROW | {"label": 0, "span1_text": "Bo"}])
    assert [[y for _, y in task.training_pairs()] for task in find_tasks([], tmp_path)] == [
        ["$3.50", "3"],
        ["Al"],
    ]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("own.csv", "\ufeffInput;Target\r\nmy card;007\r\n"),
        ("own.tsv", "input\ttarget\nmy card\t007\n"),
        ("own.tsv", "my card\t007\n"),
        ("own.jsonl", [{"source": "my  card", "target": ["007", "7"]}]),
        ("own.csv", "source,text,label\nemail,my card,007\n"),
    ],
)
def test_a_users_own_file_is_a_task(tmp_path, name, content):
    assert list(find_tasks([], write(tmp_path / name, content))[0].training_pairs()) == [("my card", "007")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("own.csv", "question,answer\na,b\n", "no column input, only question, answer"),
        ("own.csv", "input,target\na,b\nc,\n", "row 2 of train: its input or its target is empty"),
        ("glue-rte.tsv", "a\tentailment\n", "not in CrossFit's form"),
        ("glue-sst2.jsonl", [{"sentence": "a", "label": -1}], "label -1 is not one of"),
        ("glue-sst2.jsonl", [{"words": "a", "label": 1}], "lacks the field 'sentence'"),
        ("glue-sst2.jsonl", [{"sentence": None, "label": 1}], "is null"),
    ],
)
def test_a_bad_row_is_named(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        list(find_tasks([], write(tmp_path / name, content))[0].read("train"))


def test_a_datasets_source_never_scores_the_rows_that_choose(tmp_path, monkeypatch):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr("datasets.config.HF_HUB_OFFLINE", True)
    for split, count in (("train", 20), ("validation", 3), ("test", 4)):
        for folder, label in (("set", 1), ("hidden", -1 if split == "test" else 1)):
            rows = [{"sentence": f"{split} {n}", "label": label} for n in range(count)]
            write(tmp_path / f"{folder}/{split}.jsonl", rows)

    def splits(folder="set", **settings):
        (task,) = find_tasks([TaskSettings(dataset=str(tmp_path / folder), **settings)], None)
        return [
            Counter(pair.input.split()[-2] for pair in task.read(own)) for own in ("train", "dev", "test")
        ]

    assert splits(name="glue-sst2") == [{"train": 18}, {"train": 2}, {"validation": 3}]
    assert splits(name="own", input="sentence") == [{"train": 20}, {"validation": 3}, {"test": 4}]
    assert splits("hidden", name="own", input="sentence") == splits(name="glue-sst2")


def test_a_partial_average_says_so():
    def means(*names):
        return benchmark_scores(
            [
                TaskScore(task, 50, {}, 1)
                for task in find_tasks([TaskSettings(name=name) for name in names], None)
            ]
        )

    assert means("GLUE") == {"GLUE": 50}
    assert means("glue-rte", "glue-cola") == {"2 of GLUE's 8 tasks": 50}


@pytest.mark.parametrize(
    ("mixing", "shares"),
    [
        (Mixing(equal=True), [1, 1, 1]),
        (Mixing(), [1, 16, 81]),
        (Mixing(limit=1000), [1, 10, 10]),
        (Mixing(temperature=4), [1, 2, 3]),
        (Mixing(limit=1000, text_examples=5000), [1, 10, 50]),
    ],
)
def test_mixing_weights(mixing, shares):
    weights = mixing.weights({"a": 100, "b": 1600}, text=8100)
    assert [weight / weights[0] for weight in weights] == pytest.approx(shares)
    assert Mixing().weights({"glue-rte": 8, "superglue-rte": 8, "a": 8}) == [0.5, 0.5, 1, 0]


def test_a_mixture_draws_by_its_weights_and_fills_its_budget(tmp_path, tiny_backbone_dir):
    write(tmp_path / "card/train.tsv", "my\tcard\n")
    write(tmp_path / "order/train.tsv", "the\torder\n" * 3)
    tokenizer = Tokenizer(tiny_backbone_dir)
    tasks = [TaskExamples(task, tokenizer, Decoding(), True) for task in told_apart(find_tasks([], tmp_path))]
    examples = Mixture(tasks, None, Mixing()).draw(8000, Random(0))
    counts = Counter(tuple(tokenizer.decode(side.tolist()) for side in example) for example in examples)
    assert counts.keys() == {("card: my", "card"), ("order: the", "order")}
    assert len(examples) == 2000
    assert counts["card: my", "card"] == pytest.approx(500, abs=60)
