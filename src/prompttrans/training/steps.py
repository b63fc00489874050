"""What a training run reports after each step, and a progress bar for it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass

Bar = Callable[[str, int], AbstractContextManager[Callable[[int], None]]]  # takes a title and a total


@dataclass(frozen=True)
class StepReport:
    step: int  # steps done
    steps: int
    loss: float


@contextmanager
def step_bar(bar: Bar, title: str = "Steps") -> Iterator[Callable[[StepReport], None]]:
    """Yield a function to call after each step."""
    with ExitStack() as stack:
        advance = None

        def show(report: StepReport) -> None:
            nonlocal advance  # Only the first report tells how many steps a resumed run has left.
            advance = advance or stack.enter_context(bar(title, report.steps - report.step + 1))
            advance(1)

        yield show
