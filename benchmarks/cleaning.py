"""C4 cleaning beside datatrove's C4 filter and langdetect, and how `prompttrans t5 clean` scales.

    python benchmarks/cleaning.py --text PROSE --data TASKS

PROSE holds .txt files with a paragraph a line, and TASKS is a task corpus. Pages are drawn from both, with
menus and notices between the paragraphs. Times are CPU seconds on one core. Exits 1 if a target is missed or
a difference from a peer is unexplained. Needs Linux or macOS.
"""

import argparse
import json
import random
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import count, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import langdetect
from datatrove.data import Document
from datatrove.pipeline.filters.c4_filters import C4QualityFilter
from timing import run_command

from prompttrans.data.c4.counts import Outcome
from prompttrans.data.c4.language import MIN_PROBABILITY, is_english
from prompttrans.data.c4.rules import CITATION, MIN_WORDS, clean_lines
from prompttrans.data.c4.sentences import MIN_SENTENCES
from prompttrans.data.corpus import read_corpus

SPEED_UP = 2
MEMORY_GROWTH = 1.1
TIME_GROWTH = 11

# Each with the share of pages that carry it.
NOTICES = {
    "This site uses cookies to give you a better experience.": 0.3,
    "Please enable JavaScript to view the comments.": 0.1,
    "Thank you for reading, and do come back soon.": 0.2,
    "Edited by [1] staff today.": 0.02,
    "Lorem ipsum dolor sit amet, consectetur adipiscing elit.": 0.01,
    "Write the name as {name} in the template.": 0.02,
    f"The picture is {'QUJD' * 300} in this encoding.": 0.01,
}


def draw_pages(prose: list[str], rows: list[str]) -> Iterator[str]:
    """A paragraph joins two passages, so that most stay distinct however many pages there are."""
    rng = random.Random(0)
    for number in count():
        pool = rng.choice([prose, rows])
        lines = [f"{rng.choice(pool)} {rng.choice(pool)}" for _ in range(rng.randint(1, 12))]
        lines = [line.replace(". ", ".[7] ") if rng.random() < 0.05 else line for line in lines]
        lines += [" ".join(row.split()[:3]) for row in rng.choices(rows, k=rng.randint(0, 40))]
        lines += [notice for notice, share in NOTICES.items() if rng.random() < share]
        rng.shuffle(lines)
        yield "\n".join([f"Page {number}", *lines])


def our_rules(text: str) -> str | None:
    lines = clean_lines(text, Counter())
    return None if isinstance(lines, Outcome) else "\n".join(lines).strip()


def datatrove_rules(min_sentences: int) -> Callable[[str], str | None]:
    peer = C4QualityFilter(min_num_sentences=min_sentences, min_words_per_line=MIN_WORDS)

    def apply(text: str) -> str | None:
        page = Document(text, id="")
        return page.text if peer.filter(page) is True else None

    return apply


def langdetect_is_english(text: str) -> bool:
    langdetect.DetectorFactory.seed = 0
    try:
        ranked = langdetect.detect_langs(text)
    except langdetect.LangDetectException:
        return False
    return bool(ranked) and ranked[0].lang == "en" and ranked[0].prob >= MIN_PROBABILITY


def timed(function: Callable[[str], object], pages: list[str], repeats: int) -> tuple[list[object], float]:
    """The results, and the pages a second of the best pass."""
    for page in pages[:20]:
        function(page)  # Loads what it needs.
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        results = list(map(function, pages))
        seconds.append(time.process_time() - start)
    return results, len(pages) / min(seconds)


def explain(page: str) -> str:
    """Take away each known cause in turn, until datatrove keeps what we do."""
    ours, peer, lines = our_rules(page), datatrove_rules(MIN_SENTENCES), page.splitlines()
    causes: dict[str, Callable[[str], bool]] = {
        "datatrove accepts a line that ends in an apostrophe": lambda line: line.endswith("'"),
        "datatrove counts words before it deletes citations": lambda line: len(line.split()) < MIN_WORDS,
    }
    for cause, applies in causes.items():
        lines = [line for line in lines if not applies(CITATION.sub("", line.strip()))]
        if peer("\n".join(lines)) == ours:
            return cause
    # With enough sentences added, no verdict rests on how they are counted.
    padded = "\n".join(lines + ["This line is one more sentence."] * MIN_SENTENCES)
    if peer(padded) == our_rules(padded):
        return f"spaCy finds {'fewer' if ours else 'more'} sentences in a page of one or two lines"
    return "unexplained"


def compare_rules(pages: list[str]) -> bool:
    ours, our_rate = timed(our_rules, pages, 5)
    theirs, their_rate = timed(datatrove_rules(MIN_SENTENCES), pages, 1)
    _, uncounted_rate = timed(datatrove_rules(-1), pages, 5)
    print(f"| Rules | Pages a second | Ours is faster by (target {SPEED_UP}) |\n|---|---|---|")
    print(f"| ours | {our_rate:,.0f} | |")
    print(f"| datatrove, with C4's thresholds | {their_rate:,.0f} | {our_rate / their_rate:.1f} |")
    print(f"| datatrove, counting no sentences | {uncounted_rate:,.0f} | {our_rate / uncounted_rate:.1f} |\n")

    verdicts = Counter(
        "the same text, or both drop it" if one == other else explain(page)
        for page, one, other in zip(pages, ours, theirs, strict=True)
    )
    print("| Pages | Beside datatrove |\n|---|---|")
    for verdict, number in verdicts.most_common():
        print(f"| {number:,} | {verdict} |")
    return our_rate >= SPEED_UP * max(their_rate, uncounted_rate) and "unexplained" not in verdicts


def compare_language(pages: list[str]) -> bool:
    (ours, our_rate), (theirs, their_rate) = (timed(f, pages, 1) for f in (is_english, langdetect_is_english))
    differences = sum(one != other for one, other in zip(ours, theirs, strict=True))
    print(f"\nLanguage: {our_rate:,.0f} pages a second, {our_rate / their_rate:.1f} times langdetect.")
    print(f"Of {len(pages):,} pages it refuses {theirs.count(False)}, and {differences} verdicts differ.\n")
    return not differences


def clean_corpus(pages: Iterator[str], size: int) -> tuple[float, float]:
    """Seconds, and peak memory in MB. All pages are in one file, which is the worst case for memory."""
    with TemporaryDirectory() as scratch:
        source, output = Path(scratch, "pages.jsonl"), Path(scratch, "clean")
        with source.open("w") as file:
            for number, text in enumerate(islice(pages, size)):
                print(json.dumps({"url": f"https://example.org/{number}", "text": text}), file=file)
        _, seconds, memory = run_command("t5", "clean", source, "-o", output)
        kept = json.loads((output / "report.json").read_text())["pages"]["train"]
        print(f"| {size:,} | {source.stat().st_size / 1e6:.0f} | {kept:,} | {seconds:.1f} | {memory:.0f} |")
    return seconds, memory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--text", type=Path, required=True)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--pages", type=int, default=2000, help="for the peers")
    parser.add_argument("--corpus", type=int, default=4000, help="pages for the command; then ten times that")
    args = parser.parse_args()

    books = (path.read_text("utf-8-sig") for path in sorted(args.text.glob("*.txt")))
    prose = [line for book in books for line in book.splitlines() if line]
    rows = [item.input for task in read_corpus(args.data).values() for item in task.read("train")]
    if not prose:
        parser.error(f"{args.text} holds no .txt files")

    pages = list(islice(draw_pages(prose, rows), args.pages))
    met = compare_rules(pages)
    met &= compare_language(list(filter(None, map(our_rules, pages))))

    print("| Whole command: pages | MB | Kept | Seconds | Peak MB |\n|---|---|---|---|---|")
    runs = [clean_corpus(draw_pages(prose, rows), size) for size in (args.corpus, 10 * args.corpus)]
    slower, larger = (big / small for small, big in zip(*runs, strict=True))
    print(f"\nTime grew {slower:.2f} times (target {TIME_GROWTH}).")
    print(f"Memory grew {larger:.3f} times (target {MEMORY_GROWTH}).")
    if not met or slower > TIME_GROWTH or larger > MEMORY_GROWTH:
        sys.exit("A target was missed.")


if __name__ == "__main__":
    main()
