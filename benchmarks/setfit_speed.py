"""From examples and a file of rows to a finished file, beside SetFit with its training.

python benchmarks/setfit_speed.py --data TASKS

SetFit trains as in the accuracy benchmark, and predicts in bf16 where the processor has it. Its imports
and its files are not timed, while ours are.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

from interfaces import Case, through_command
from timing import distinct_rows, parser_for, print_header, print_row, timed

from prompttrans.data.corpus import read_corpus
from prompttrans.data.sampling import draw_examples


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--task", default="emotion")
    parser.add_argument("--rows", type=int, default=10_000)
    args = parser.parse_args()

    task = read_corpus(args.data)[args.task]
    examples, rows = draw_examples(task, 8, seed=0), distinct_rows(task, args.rows)
    with TemporaryDirectory() as folder:
        ours, peak = through_command(Case("predict", "classify", task.name, examples, rows), Path(folder))

    import setfit  # noqa: F401
    from peers import fast_floats, train_setfit
    from sklearn.linear_model import LogisticRegression

    def predict(encoder):
        texts, labels = zip(*examples, strict=True)
        with fast_floats(cache=True):
            LogisticRegression().fit(encoder.encode(list(texts)), labels).predict(encoder.encode(rows))

    training, encoder = timed(train_setfit, examples)
    predicting, _ = timed(predict, encoder)
    print_header("Task", "Ours, seconds", "Peak MB", "SetFit, training", "SetFit, predicting", "Ratio")
    print_row(task.name, ours, round(peak), training, predicting, (training + predicting) / ours)


if __name__ == "__main__":
    main()
