"""The engine's messages quote labels, columns and file names. They go to the caller, never to the log."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_QUOTING_LOGGERS = ("prompttrans.fewshot", "prompttrans.jobs", "prompttrans.tables")
_collected: ContextVar[list[str]] = ContextVar("messages")


class _ToCaller(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _collected.get([]).append(record.getMessage())


@contextmanager
def kept_from_the_log() -> Iterator[None]:
    handler, loggers = _ToCaller(), [logging.getLogger(name) for name in _QUOTING_LOGGERS]
    for logger in loggers:
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
        logger.propagate = False
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeHandler(handler)
            logger.setLevel(logging.NOTSET)
            logger.propagate = True


def collect() -> list[str]:
    """A list that fills with the messages of the rest of this request."""
    _collected.set([])
    return _collected.get()
