"""The service on loopback: throughput under load, the wait after a correction, and memory over many tasks.

python benchmarks/service.py --data TASKS
"""

import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from random import Random

import psutil
from timing import parser_for, timed

from prompttrans import PromptTrans
from prompttrans.data.corpus import read_corpus
from prompttrans.data.sampling import draw_examples, draw_test_rows

CLIENTS = 32
TASKS = """ag_news emo emotion glue-sst2 poem_sentiment scitail sms_spam trec tweet_eval-emotion
tweet_eval-irony tweet_eval-offensive snips financial_phrasebank subj rotten_tomatoes hate_speech_offensive"""
EXAMPLES = 100  # before the first correction
VISIBLE_ROWS, BACKGROUND_ROWS = 10, 16  # as on the page


class Server:
    def __init__(self, process):
        self.process = psutil.Process(process.pid)
        said = ""
        while not (found := re.search(r"Serving at http://127.0.0.1:(\d+)", said)):
            said += process.stderr.readline() or sys.exit(f"The server did not start.\n{said}")
        self.port = int(found[1])

    def call(self, method, path, body=None):
        """The standard library's client, because a heavier one would take the server's cores."""
        content = body if body is None or isinstance(body, bytes) else json.dumps(body)
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=300)) as connection:
            connection.request(method, f"/v1/{path}", content, {"Content-Type": "application/json"})
            response = connection.getresponse()
            answer = json.load(response)
        if response.status != 200:
            raise RuntimeError(f"{method} {path} answered {response.status}: {answer}")
        return answer

    def create_task(self, pairs, mode="classify"):
        examples = [{"text": text, "label": label} for text, label in pairs]
        return self.call("POST", "tasks", {"examples": examples, "mode": mode})["id"]


@contextmanager
def serving(model, *options):
    with tempfile.TemporaryDirectory() as store:
        command = ["-m", "prompttrans.cli.main", "serve", "--model", model, "--port", "0", "--store", store]
        with subprocess.Popen(
            [sys.executable, *command, *options], stderr=subprocess.PIPE, text=True
        ) as process:
            try:
                yield Server(process)
            finally:
                process.kill()


def offline(model_name, examples, rows):
    """The faster of task by task and all tasks mixed, and each row's answer."""
    model = PromptTrans.load(model_name)
    tasks = {name: model.compile(pairs, mode="classify") for name, pairs in examples.items()}

    def by_task():
        answers = {}
        for name, task in tasks.items():
            own = [row for row in rows if row[0] == name]
            answers.update(zip(own, task.predict([text for _, text in own]), strict=True))
        return answers

    apart, answers = timed(by_task)
    mixed, _ = timed(model.predict_many, [(tasks[name], text) for name, text in rows])
    print(f"offline: {len(rows) / apart:.1f} rows/s task by task, {len(rows) / mixed:.1f} mixed")
    return len(rows) / min(apart, mixed), answers


def load(title, server, examples, rows, expected):
    ids = {name: server.create_task(pairs) for name, pairs in examples.items()}

    def ask(row):
        seconds, answer = timed(server.call, "POST", f"tasks/{ids[row[0]]}/predict", {"texts": [row[1]]})
        return seconds, answer["predictions"][0]

    with ThreadPoolExecutor(CLIENTS) as clients:
        seconds, results = timed(lambda: list(clients.map(ask, rows)))
    waits, gaps, relabelled = [wait for wait, _ in results], [], []
    for row, (_, answer) in zip(rows, results, strict=True):
        own = expected[row].probabilities
        if answer["probabilities"].keys() != own.keys():
            raise RuntimeError(f"A row of {row[0]} got another task's answer.")
        gaps.append(max(abs(answer["probabilities"][label] - own[label]) for label in own))
        if answer["prediction"] != expected[row].prediction:
            relabelled.append(round(max(own.values()) - own[answer["prediction"]], 3))
    print(
        f"{title}: {len(rows) / seconds:.1f} rows/s; wait median {statistics.median(waits):.2f} s, "
        f"worst {max(waits):.2f} s\n  against offline: probabilities differ by {statistics.median(gaps):.4f} "
        f"in the median and {max(gaps):.4f} at most; {len(relabelled)} of {len(rows)} labels differ"
        + f", whose offline margins were {sorted(relabelled)}"
        * bool(relabelled)
    )
    return len(rows) / seconds


def corrections(server, task, count):
    """The page's requests. Every other correction comes just as a background request has begun."""
    items = Random(0).sample(task.read("train"), EXAMPLES + count + VISIBLE_ROWS + BACKGROUND_ROWS)
    file = "\n".join(json.dumps({"text": item.input}) for item in items).encode()
    id = server.call("POST", "sheets?name=rows.jsonl", file)["id"]
    unlabelled = list(range(EXAMPLES + count, len(items)))

    def label(rows):
        server.call("PATCH", f"sheets/{id}", {"labels": [[row, items[row].outputs[0]] for row in rows]})

    def predict(rows):
        server.call("POST", f"sheets/{id}/predict", {"rows": rows})

    def correct(row, background):
        label([row])
        background.result()
        predict(unlabelled[:VISIBLE_ROWS])

    label(range(EXAMPLES))
    predict(unlabelled[:VISIBLE_ROWS])
    waits = {"idle": [], "busy": []}
    with ThreadPoolExecutor(1) as page:
        for row in range(EXAMPLES, EXAMPLES + count):
            state = "busy" if row % 2 else "idle"
            background = page.submit(predict, unlabelled[-BACKGROUND_ROWS:] if state == "busy" else [])
            time.sleep(0.02)  # so that it reaches the server first
            waits[state].append(timed(correct, row, background)[0])
    for state, own in (waits | {"all": waits["idle"] + waits["busy"]}).items():
        print(
            f"correction, {state}: median {statistics.median(own):.2f} s, worst {max(own):.2f} s, "
            f"{sum(wait < 1 for wait in own)} of {len(own)} under the target of 1 s"
        )
    print(f"accuracy estimate: {timed(server.call, 'GET', f'tasks/{id}/check')[0]:.2f} s")


def memory(server, count):
    sizes = {}
    for number in range(1, count + 1):
        server.create_task([(f"Good {number}", "yes"), (f"Bad {number}", "no")])
        if number % max(1, count // 10) == 0:
            sizes[number] = server.process.memory_info().rss // 2**20
    print("resident MB after so many tasks:", sizes)


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--model", default="base")
    parser.add_argument("--tasks", nargs="+", default=TASKS.split())
    parser.add_argument("--shots", type=int, default=4, help="examples for each class")
    parser.add_argument("--rows", type=int, default=24, help="for each task; 0 skips the load test")
    parser.add_argument("--corrections", type=int, default=30, help="0 skips them")
    parser.add_argument("--correction-task", default="tweet_eval-emotion")
    parser.add_argument("--memory-tasks", type=int, default=1000, help="0 skips them")
    args = parser.parse_args()
    corpus = read_corpus(args.data)

    if args.rows:
        examples = {name: draw_examples(corpus[name], args.shots, seed=0) for name in args.tasks}
        drawn = {
            (name, item.input)
            for name in args.tasks
            for item in draw_test_rows(corpus[name], args.rows, seed=0)
        }
        rows = Random(0).sample(sorted(drawn), len(drawn))
        print(f"{CLIENTS} clients, {len(examples)} tasks, {len(rows)} distinct rows")
        best, expected = offline(args.model, examples, rows)
        with serving(args.model) as server:
            batched = load("batched", server, examples, rows, expected)
        with serving(args.model, "--batch-rows", "1") as server:
            single = load("batching off", server, examples, rows, expected)
        print(f"{batched / best:.0%} of the offline rate (target 70%)")
        print(f"{batched / single:.1f} times the rate with batching off (target 2)")
    # A small cache, so that it is full for most of the tasks.
    with serving(args.model, "--cache-mb", "128") as server:
        if args.corrections:
            corrections(server, corpus[args.correction_task], args.corrections)
        if args.memory_tasks:
            memory(server, args.memory_tasks)


if __name__ == "__main__":
    main()
