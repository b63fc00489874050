"""Standard error: messages and progress. Standard output is for results alone."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

# Messages quote users' text, in which `[red]` and `:smile:` are not ours to interpret.
console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 30


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        style = (
            "red" if record.levelno >= logging.ERROR else "yellow" if record.levelno > logging.INFO else None
        )
        console.print(self.format(record), style=style)


_HANDLER = _Messages()


def show_messages() -> None:
    logger = logging.getLogger("prompttrans")
    logger.setLevel(logging.INFO)
    logger.addHandler(_HANDLER)


@contextmanager
def progress_bar(description: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances the bar. In a log, it prints a line now and then instead."""
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
    with Progress(
        *columns,
        TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    ) as bar:
        bar_id = bar.add_task(description, total=total)
        last_line = time.monotonic()

        def advance(steps: int) -> None:
            nonlocal last_line
            bar.advance(bar_id, steps)
            if bar.disable and time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
                last_line, state = time.monotonic(), bar.tasks[0]
                left = f", {timedelta(seconds=state.time_remaining)} left" if state.time_remaining else ""
                log.info("%s: %d of %s%s", description, state.completed, total or "?", left)

        yield advance
