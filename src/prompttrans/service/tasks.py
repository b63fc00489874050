"""The stored tasks, and a bounded cache of their compiled forms."""

import asyncio
import uuid
from collections.abc import Callable, Iterator
from dataclasses import is_dataclass
from weakref import WeakValueDictionary

from cachetools import LRUCache
from torch import Tensor

from prompttrans.errors import InputError
from prompttrans.fewshot.layout import keep_context
from prompttrans.fewshot.model import CompiledTask
from prompttrans.fewshot.prompting import max_blocks
from prompttrans.fewshot.spec import TaskSpec
from prompttrans.service import metrics
from prompttrans.service.scheduler import Scheduler
from prompttrans.service.store import Store, TaskSummary


class Locks:
    """A lock for each id, which lives only while it is wanted."""

    def __init__(self) -> None:
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def __getitem__(self, id: str) -> asyncio.Lock:
        return self._locks.setdefault(id, asyncio.Lock())


class Tasks:
    def __init__(self, store: Store, scheduler: Scheduler, cache_bytes: int) -> None:
        self.store, self.scheduler = store, scheduler
        # A task larger than the whole cache is kept too, alone.
        self._cache = LRUCache[str, CompiledTask](cache_bytes, lambda task: min(_size(task), cache_bytes))
        self._outdated: set[str] = set()
        self._locks = Locks()
        metrics.cache_bytes.set_function(lambda: self._cache.currsize)

    async def compiled(self, id: str) -> CompiledTask:
        if task := self._current(id):  # No lock, so that the old version answers during a revision.
            return task
        async with self._locks[id]:
            if task := self._current(id):
                return task
            previous = self._evict(id)
            _, spec = await asyncio.to_thread(self.store.task, id)
            metrics.cache_misses.inc()
            task = self._cache[id] = await self._compile(spec, previous)
            return task

    async def create(self, name: str, spec: TaskSpec) -> TaskSummary:
        return await self._save(uuid.uuid4().hex, name, spec)

    async def revise(self, id: str, name: str | None, change: Callable[[TaskSpec], TaskSpec]) -> TaskSummary:
        async with self._locks[id]:
            summary, spec = await asyncio.to_thread(self._read_to_change, id)
            return await self._save(id, name or summary.name, await asyncio.to_thread(change, spec))

    async def delete_task(self, id: str) -> None:
        await asyncio.to_thread(self._read_to_change, id)
        await self.delete(id)

    async def delete(self, id: str) -> None:
        """Delete whatever has this id, a sheet included."""
        async with self._locks[id]:
            await asyncio.to_thread(self.store.delete, id)
            self._evict(id)

    def grown(self, spec: TaskSpec, previous: TaskSpec) -> TaskSpec:
        """`spec`, such that compiling it reads only the examples that `previous` lacks."""
        return keep_context(spec, previous, max_blocks(self.scheduler.model.engine, spec))

    def mark_outdated(self, id: str) -> None:
        """The store holds a newer version. It is compiled when next asked for, from what is cached."""
        self._outdated.add(id)

    def _read_to_change(self, id: str) -> tuple[TaskSummary, TaskSpec]:
        if self.store.has_sheet(id):
            raise InputError("This task follows the labels of a sheet. Change or delete the sheet instead.")
        return self.store.task(id)

    def _current(self, id: str) -> CompiledTask | None:
        return None if id in self._outdated else self._cache.get(id)

    def _evict(self, id: str) -> CompiledTask | None:
        self._outdated.discard(id)
        return self._cache.pop(id, None)

    async def _save(self, id: str, name: str, spec: TaskSpec) -> TaskSummary:
        task = await self._compile(spec, self._cache.get(id))  # First, so that what is stored can be used.
        summary = TaskSummary.of(id, name, spec)
        await asyncio.to_thread(self.store.save_task, summary, spec)
        self._cache[id] = task
        return summary

    async def _compile(self, spec: TaskSpec, previous: CompiledTask | None) -> CompiledTask:
        if previous and previous.spec == spec:
            return previous
        model = self.scheduler.model
        with metrics.compile_seconds.time():
            return await self.scheduler.run_beside(
                "compile", spec, lambda: model.compile(spec, previous=previous)
            )


def _size(task: CompiledTask) -> int:
    # A view keeps the whole of its storage alive.
    storages = (tensor.untyped_storage() for tensor in _tensors(task.solver))
    tensor_bytes = sum({storage.data_ptr(): storage.nbytes() for storage in storages}.values())
    return tensor_bytes + sum(len(text) + len(label) for text, label in task.spec.examples)


def _tensors(value: object) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple) or is_dataclass(value):
        for part in value if isinstance(value, list | tuple) else vars(value).values():
            yield from _tensors(part)
