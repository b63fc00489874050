"""Sharing one model fairly: rows of all clients and tasks go through it in common batches.

Waiting requests give a batch one row each, in turn, so a small request waits for about two batches however
large the others are. A compile cannot be cut into turns, so it runs beside the batches.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass, field
from functools import partial
from threading import Thread
from typing import Any, TypeVar

from prompttrans.fewshot.engine import Row
from prompttrans.fewshot.model import CompiledTask, PromptTrans
from prompttrans.fewshot.prediction import Prediction
from prompttrans.fewshot.spec import TaskSpec
from prompttrans.service import metrics

T = TypeVar("T")

_CHARACTERS_A_TOKEN = 4
_CUE_TOKENS, _ANSWER_TOKENS = 16, 32  # about what these cost an example or a row
_BATCH_TOKENS = 2048  # bounds how long a new request waits
_LARGE_TASK_TOKENS = 8 * _BATCH_TOKENS
_PATIENCE = 0.05  # the share of a batch's time that its clients get to send their next rows


@dataclass(eq=False)
class _Request:
    task: CompiledTask
    texts: Sequence[str]
    options: dict[str, Any]
    result: asyncio.Future[list[Prediction]]
    taken: int = 0
    answers: list[Prediction] = field(default_factory=list)


_Batch = list[tuple[_Request, str]]


class Scheduler:
    def __init__(self, model: PromptTrans, batch_rows: int) -> None:
        self.model = model
        self._batch_rows = batch_rows
        self._waiting: deque[_Request] = deque()
        self._arrived = asyncio.Event()
        self._model_thread = ThreadPoolExecutor(1, "model")
        self._lanes: dict[tuple[str, bool], asyncio.Semaphore] = {}

    async def predict(self, task: CompiledTask, texts: Sequence[str], **options: Any) -> list[Prediction]:
        """As `task.predict`. Cancelling this drops the rows that are still waiting."""
        if not texts:
            return []
        request = _Request(task, texts, options, asyncio.get_running_loop().create_future())
        self._waiting.append(request)
        self._arrived.set()
        return await request.result

    async def run_beside(self, kind: str, spec: TaskSpec, work: Callable[[], T]) -> T:
        """Run work that grows with `spec`. It waits only for work of its own kind and size."""
        large = sum(_CUE_TOKENS + _tokens(text) for text, _ in spec.examples) > _LARGE_TASK_TOKENS
        # PyTorch's Apple backend is not safe to call from two threads.
        start = self._model_thread.submit if self.model.precision.device.type == "mps" else in_own_thread
        async with self._lanes.setdefault((kind, large), asyncio.Semaphore(1 if large else 2)):
            return await asyncio.wrap_future(start(partial(copy_context().run, work)))

    async def run(self) -> None:
        """Answer batches until cancelled."""
        with self._model_thread:
            while True:
                await self._gather(1)
                if batch := self._next_batch():
                    started = time.monotonic()
                    await self._answer(batch)
                    # Clients that send row after row would otherwise fall into two half-empty shifts.
                    answered = {request for request, _ in batch if request.result.done()}
                    with suppress(TimeoutError):
                        async with asyncio.timeout(_PATIENCE * (time.monotonic() - started)):
                            await self._gather(min(len(self._waiting) + len(answered), self._batch_rows))

    async def _gather(self, requests: int) -> None:
        while len(self._waiting) < requests:
            self._arrived.clear()
            await self._arrived.wait()

    def _next_batch(self) -> _Batch:
        batch: _Batch = []
        tokens = 0
        while self._waiting and len(batch) < self._batch_rows and tokens < _BATCH_TOKENS:
            request = self._waiting.popleft()
            if not request.result.done():
                text = request.texts[request.taken]
                batch.append((request, text))
                tokens += _row_tokens(request.task, text)
                request.taken += 1
                if request.taken < len(request.texts):
                    self._waiting.append(request)
        return batch

    async def _answer(self, batch: _Batch) -> None:
        metrics.batch_rows.observe(len(batch))
        while batch:
            options = batch[0][0].options
            await self._answer_alike([row for row in batch if row[0].options == options], options)
            batch = [row for row in batch if row[0].options != options]

    async def _answer_alike(self, batch: _Batch, options: dict[str, Any]) -> None:
        work = partial(self.model.predict_many, [(request.task, text) for request, text in batch], **options)
        requests = list(dict.fromkeys(request for request, _ in batch))
        try:
            answers = await asyncio.wrap_future(self._model_thread.submit(work))
        except Exception as error:
            if len(requests) > 1:  # Only the request at fault should fail.
                for request in requests:
                    await self._answer_alike([row for row in batch if row[0] is request], options)
            elif not requests[0].result.done():
                requests[0].result.set_exception(error)
            return
        for (request, _), answer in zip(batch, answers, strict=True):
            request.answers.append(answer)
            if len(request.answers) == len(request.texts) and not request.result.done():
                request.result.set_result(request.answers)


def in_own_thread(work: Callable[[], T]) -> Future[T]:
    """Run `work` on a thread that ends with it.

    OpenMP keeps a team for each living thread that has used it, and with more workers than cores they all
    stop spinning between operations. So a pool of such threads would slow every batch, even while idle.
    """
    future: Future[T] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)

    Thread(target=run, daemon=True).start()
    return future


def _tokens(text: str) -> int:
    return len(text) // _CHARACTERS_A_TOKEN


def _row_tokens(task: CompiledTask, text: str) -> int:
    return len(Row(task.solver.prompt, [])) + _tokens(text) + _ANSWER_TOKENS * (task.spec.mode == "generate")
