"""The talk's tasks as text. A format turns a row with the data set's own fields into a `Pair`."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from prompttrans.data.t5 import metrics
from prompttrans.data.t5.metrics import Metric, Pair, Scores
from prompttrans.tables.table import as_text

Row = Mapping[str, Any]
_LABEL_TOKENS = 24  # enough to spell `not_entailment` a character at a time, its `_` escaped


@dataclass(frozen=True)
class Format:
    convert: Callable[[Row], Pair]
    metrics: Sequence[Metric]
    source: tuple[str, str | None] | None = None  # the name and subset in `datasets`
    # Finds the fields in a CrossFit input. The output is then the field `label`.
    pattern: str | None = None
    headline: str | None = None  # the metric that the talk shows; by default the mean of all
    output_tokens: int | None = None
    public_test: bool = False  # whether the source's test split has answers
    every_target: bool = False  # is a training example of its own

    def score(self, outputs: Sequence[str], pairs: Sequence[Pair]) -> tuple[float, Scores]:
        scores = {name: value for metric in self.metrics for name, value in metric(outputs, pairs).items()}
        return scores[self.headline] if self.headline else fmean(scores.values()), scores


def _text(cell: Any) -> str:
    """A number is text too, but an absent value is not the word `None`."""
    if cell is None:
        raise ValueError("one of its fields is null")
    return as_text(cell)


def _fields(name: str, row: Row, fields: str) -> str:
    return " ".join([name, *(f"{field}: {_text(row[field])}" for field in fields.split())])


def _label(value: Any, labels: Sequence[str]) -> str:
    """A class by its number or its word."""
    known = {label.lower(): label for label in labels} | {str(n): label for n, label in enumerate(labels)}
    if "True" in labels:
        known |= {"no": "False", "yes": "True"}
    if (label := known.get(str(value).strip().lower())) is None:
        raise ValueError(f"the label {value!r} is not one of {', '.join(labels)}, or their numbers")
    return label


def _classes(
    source: str, name: str, fields: str, labels: Sequence[str], pattern: str | None, *own: Metric
) -> Format:
    def convert(row: Row) -> Pair:
        return Pair(_fields(name, row, fields), (_label(row["label"], labels),), part=row.get("part", ""))

    return Format(convert, own or [metrics.accuracy], (source, name), pattern, output_tokens=_LABEL_TOKENS)


def _stsb(row: Row) -> Pair:
    """
    >>> [_stsb({"sentence1": "", "sentence2": "", "label": score}).targets for score in (1.66, 2.57)]
    [('1.6',), ('2.6',)]
    """
    return Pair(_fields("stsb", row, "sentence1 sentence2"), (f"{round(5 * float(row['label'])) / 5:.1f}",))


def _multirc(row: Row) -> Pair:
    text = re.sub("</?b>", "", _fields("multirc", row, "question answer paragraph").replace("<br>", " "))
    return Pair(text, (_label(row["label"], _TRUTH),), question=f"{row['question']} {row['paragraph']}")


def _record(row: Row) -> Pair:
    passage = re.sub("([.?!\"'])\n@highlight\n", r"\1 ", row["passage"]).replace("\n@highlight\n", ". ")
    fields = {"query": row["query"], "entities": ", ".join(row["entities"]), "passage": passage}
    return Pair(_fields("record", fields, "query entities passage"), _answers(row))


def _wsc(row: Row) -> Pair:
    words, pronoun = row["text"].split(" "), row["span2_text"].split()[0]
    # A few rows' indices are off by a word or two.
    places = [index for index, word in enumerate(words) if word.strip("\"'.,;:!?") == pronoun]
    place = min(
        places, key=lambda index: abs(index - int(row["span2_index"])), default=int(row["span2_index"])
    )
    words[place] = words[place].replace(pronoun, f"*{pronoun}*", 1)
    return Pair(f"wsc: {' '.join(words)}", (row["span1_text"],), holds=_label(row["label"], _TRUTH) == "True")


def _answers(row: Row) -> tuple[str, ...]:
    found = row.get("answers", row.get("answer"))
    if isinstance(found, Mapping):  # SQuAD's, or TriviaQA's
        found = found["text"] if "text" in found else [found["value"], *found["aliases"]]
    if found in (None, "", []):
        raise ValueError("it has no answers")
    return tuple(map(_text, found if isinstance(found, list) else [found]))


def _squad(row: Row) -> Pair:
    question, context, *answers = (
        " ".join(re.sub(r"([^\w\s])", r" \1 ", text).split())
        for text in (row["question"], row["context"], *_answers(row))
    )
    return Pair(f"question: {question} context: {context}", tuple(answers))


def _closed_book(source: tuple[str, str | None], public_test: bool = False) -> Format:
    def convert(row: Row) -> Pair:
        return Pair(f"trivia question: {_text(row['question'])}", _answers(row))

    return Format(
        convert, [metrics.squad], source, "(?:question: )?(?P<question>.*)", "EM", public_test=public_test
    )


def _summary(row: Row) -> Pair:
    summary = " ".join(_text(row.get("highlights") or row["label"]).split())  # T5 wrote no line breaks.
    return Pair(f"summarize: {_text(row['article'])}", (summary,))


def _translation(source: str, code: str, language: str) -> Format:
    def convert(row: Row) -> Pair:
        texts = row.get("translation", row)
        english, target = _text(texts["en"]), _text(row.get("label") or texts[code])
        return Pair(f"translate English to {language}: {english}", (target,))

    return Format(convert, [metrics.bleu], (source, f"{code}-en"), "(?P<en>.*)", public_test=True)


def _marked(**marks: str) -> str:
    """CrossFit's `mark: field [SEP] mark: field`."""
    return r" \[SEP\] ".join(f"{mark}: ?(?P<{field}>.*?)" for field, mark in marks.items())


_GLUE, _SUPERGLUE = "nyu-mll/glue", "aps/super_glue"
_TRUTH, _ENTAILS = ("False", "True"), ("entailment", "not_entailment")
_COLA, _CB = ("unacceptable", "acceptable"), ("entailment", "contradiction", "neutral")
_SENTENCE, _SENTENCES = (
    "(?:sentence: )?(?P<sentence>.*)",
    _marked(sentence1="sentence 1", sentence2="sentence 2"),
)
_PREMISE = _marked(premise="premise", hypothesis="hypothesis")


def _paraphrases(name: str, field: str, label: str) -> Format:
    pattern = _marked(**{f"{field}{n}": f"{field} {n}" for n in (1, 2)})
    scored = metrics.binary_f1(label, f"not_{label}"), metrics.accuracy
    return _classes(_GLUE, name, f"{field}1 {field}2", (f"not_{label}", label), pattern, *scored)


FORMATS: dict[str, Format] = {
    "glue-cola": _classes(_GLUE, "cola", "sentence", _COLA, _SENTENCE, metrics.matthews(*_COLA)),
    "glue-sst2": _classes(_GLUE, "sst2", "sentence", ("negative", "positive"), _SENTENCE),
    "glue-mrpc": _paraphrases("mrpc", "sentence", "equivalent"),
    "glue-qqp": _paraphrases("qqp", "question", "duplicate"),
    "glue-stsb": Format(
        _stsb, [metrics.correlations], (_GLUE, "stsb"), _SENTENCES, output_tokens=_LABEL_TOKENS
    ),
    "glue-mnli": _classes(
        _GLUE, "mnli", "hypothesis premise", ("entailment", "neutral", "contradiction"), _PREMISE
    ),
    "glue-qnli": _classes(
        _GLUE, "qnli", "question sentence", _ENTAILS, _marked(question="question", sentence="sentence")
    ),
    "glue-rte": _classes(_GLUE, "rte", "sentence1 sentence2", _ENTAILS, _SENTENCES),
    "superglue-boolq": _classes(
        _SUPERGLUE, "boolq", "passage question", _TRUTH, _marked(question="question", passage="context")
    ),
    "superglue-cb": _classes(
        _SUPERGLUE, "cb", "hypothesis premise", _CB, _PREMISE, metrics.macro_f1(*_CB), metrics.accuracy
    ),
    "superglue-copa": _classes(
        _SUPERGLUE, "copa", "choice1 choice2 premise question", ("choice1", "choice2"), None
    ),
    "superglue-multirc": Format(
        _multirc,
        [metrics.binary_f1("True", "False"), metrics.whole_questions],
        (_SUPERGLUE, "multirc"),
        output_tokens=_LABEL_TOKENS,
    ),
    "superglue-record": Format(_record, [metrics.squad], (_SUPERGLUE, "record"), every_target=True),
    "superglue-rte": _classes(_SUPERGLUE, "rte", "hypothesis premise", _ENTAILS, _PREMISE),
    "superglue-wic": _classes(
        _SUPERGLUE,
        "wic",
        "sentence1 sentence2 word",
        _TRUTH,
        _marked(word="word", sentence1="sentence 1", sentence2="sentence 2"),
    ),
    "superglue-wsc": Format(_wsc, [metrics.referents], (_SUPERGLUE, "wsc.fixed")),
    "squad": Format(
        _squad,
        [metrics.squad],
        ("rajpurkar/squad", None),
        r"question: (?P<question>.*?) (?:\[SEP\] )?context: (?P<context>.*)",
        "EM",
    ),
    "cnn_dailymail": Format(
        _summary,
        [metrics.rouge],
        ("abisee/cnn_dailymail", "3.0.0"),
        "(?:summarize: )?(?P<article>.*)",
        "ROUGE-2",
        public_test=True,
    ),
    "wmt-en_de": _translation("wmt/wmt14", "de", "German"),
    "wmt-en_fr": _translation("wmt/wmt15", "fr", "French"),
    "wmt-en_ro": _translation("wmt/wmt16", "ro", "Romanian"),
    "nq_open": _closed_book(("google-research-datasets/nq_open", None)),
    "trivia_qa": _closed_book(("mandarjoshi/trivia_qa", "rc.nocontext")),
    "web_questions": _closed_book(("stanfordnlp/web_questions", None), public_test=True),
}


def _like(name: str, **fields: str) -> Format:
    """The format of `name`, for a data set that has its own names for some `fields`."""
    known = FORMATS[name]

    def convert(row: Row) -> Pair:
        return known.convert({**row, **{field: row[own] for field, own in fields.items() if own in row}})

    return replace(known, convert=convert, source=None)


FORMATS |= {
    "boolq": _like("superglue-boolq", label="answer"),
    "squad-with_context": _like("squad"),
    "squad-no_context": _like("nq_open"),
    "multi30k-en_de": _like("wmt-en_de"),
    "xsum": _like("cnn_dailymail", article="document", highlights="summary"),
}

BENCHMARKS: dict[str, list[str]] = {
    "GLUE": [name for name in FORMATS if name.startswith("glue-")],
    "CNNDM": ["cnn_dailymail"],
    "SQuAD": ["squad"],
    "SGLUE": [name for name in FORMATS if name.startswith("superglue-")],
    "EnDe": ["wmt-en_de"],
    "EnFr": ["wmt-en_fr"],
    "EnRo": ["wmt-en_ro"],
}
