"""Seconds for each feature through each interface, on small and large inputs; start-up; peak memory.

python benchmarks/interfaces.py --data TASKS

A command's time includes starting Python and loading the model. The other interfaces have it loaded.
"""

import csv
import statistics
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import (
    distinct_rows,
    examples_in_all,
    parser_for,
    print_header,
    print_row,
    run_command,
    run_python,
    timed,
)

from prompttrans.data.corpus import read_corpus

FIRST_PREDICTION = """
from prompttrans import PromptTrans
PromptTrans.load("base").compile([("Loved it.", "good"), ("Awful.", "bad")]).predict(["A dull film."])
"""


@dataclass(frozen=True)
class Case:
    feature: str  # predict, compile, check or suggest
    mode: str
    task: str
    examples: list
    rows: list


def cases(corpus):
    def case(feature, mode, name, example_count, row_count=0):
        examples = examples_in_all(corpus[name], example_count)
        if mode == "multilabel":
            pairs = zip(examples, reversed(examples), strict=True)
            examples = [(f"{a} {b}", "|".join(sorted({x, y}))) for (a, x), (b, y) in pairs]
        return Case(feature, mode, name, examples, distinct_rows(corpus[name], row_count))

    return [
        case("compile", "classify", "subj", 16),
        case("compile", "classify", "clinc150", 1000),
        case("predict", "classify", "subj", 16, 1),
        case("predict", "classify", "subj", 16, 500),
        case("predict", "classify", "yelp_polarity", 16, 50),
        case("predict", "multilabel", "emotion", 18, 200),
        case("predict", "generate", "conll2003-location", 16, 1),
        case("predict", "generate", "conll2003-location", 16, 400),
        case("check", "classify", "subj", 16),
        case("check", "classify", "subj", 100),
        case("suggest", "classify", "subj", 16, 500),
    ]


def through_command(case, folder):
    examples, rows = folder / "examples.csv", folder / "rows.csv"
    tables = {examples: [("text", "label"), *case.examples], rows: [[text] for text in ["text", *case.rows]]}
    for path, lines in tables.items():
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(lines)
    files = {"compile": ["-o", folder / "out.task"], "check": []}.get(
        case.feature, [rows, "-o", folder / "out.csv"]
    )
    return run_command(case.feature, *files, "--examples", examples, "--mode", case.mode)


def through_python(case, model):
    from prompttrans.fewshot.check import check
    from prompttrans.fewshot.suggest import suggest

    task = model.compile(case.examples, mode=case.mode)
    if case.feature == "predict":
        task.predict(case.rows)
    elif case.feature == "check":
        check(task)
    elif case.feature == "suggest":
        suggest(task, case.rows, n=20)


def through_sklearn(case):
    from prompttrans import PromptTransClassifier

    classifier = PromptTransClassifier().fit(*map(list, zip(*case.examples, strict=True)))
    if case.rows:
        classifier.predict(case.rows)


def through_http(case, server):
    task = server.create_task(case.examples, case.mode)
    if case.rows:
        server.call("POST", f"tasks/{task}/predict", {"texts": case.rows})


def start_up():
    starts = {
        "`import torch`": ["-c", "import torch"],
        "`prompttrans --help`": ["-m", "prompttrans.cli.main", "--help"],
        "The first prediction": ["-c", FIRST_PREDICTION],
    }
    print_header("A new process", "Seconds")
    for title, arguments in starts.items():
        print_row(title, statistics.median(run_python(*arguments).seconds for _ in range(3)))


def main():
    chosen = cases(read_corpus(parser_for(__doc__).parse_args().data))
    start_up()
    with TemporaryDirectory() as folder:
        commands = [through_command(case, Path(folder)) for case in chosen]

    from service import serving

    from prompttrans import PromptTrans

    model = PromptTrans.load("base")
    through_sklearn(chosen[0])
    print_header(
        "Feature", "Task", "Examples", "Rows", "Python", "scikit-learn", "HTTP", "Command", "Its peak MB"
    )
    with serving("base") as server:
        for case, (seconds, _, peak) in zip(chosen, commands, strict=True):
            everywhere = case.feature in ("compile", "predict")
            print_row(
                case.mode if case.feature == "predict" else case.feature,
                case.task,
                len(case.examples),
                len(case.rows) or "",
                timed(through_python, case, model)[0],
                timed(through_sklearn, case)[0] if everywhere and case.mode == "classify" else "",
                timed(through_http, case, server)[0] if everywhere else "",
                seconds,
                round(peak),
            )


if __name__ == "__main__":
    main()
