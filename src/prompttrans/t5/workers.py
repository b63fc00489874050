"""Passes side by side, a share of the cores each.

Threads that split one operation wait for each other and for Python, and all stall on memory at once.
"""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import cache
from threading import Barrier
from typing import TypeVar

import torch

T = TypeVar("T")
R = TypeVar("R")

_MAX_WORKERS = 4  # Each holds a pass's activations.


def worker_count(device: torch.device) -> int:
    """Gradients and autocast belong to the calling thread, and a GPU has one queue."""
    if device.type != "cpu" or torch.is_grad_enabled() or torch.is_autocast_enabled("cpu"):
        return 1
    threads = torch.get_num_threads()
    return max(range(1, _MAX_WORKERS + 1), key=lambda workers: (threads // workers * workers, workers))


def side_by_side(work: Callable[[T], R], items: Sequence[T], device: torch.device) -> Iterator[R]:
    """As `map`. A caller never queues more than can start, so a long job does not hold up another's."""
    workers = worker_count(device)
    if workers == 1 or len(items) < workers:
        yield from map(work, items)
        return
    mode = torch.inference_mode() if torch.is_inference_mode_enabled() else torch.no_grad()
    pool, started = _pool(workers, torch.get_num_threads()), deque[Future[R]]()
    for item in items:
        if len(running := [future for future in started if not future.done()]) == workers:
            wait(running, return_when=FIRST_COMPLETED)
        started.append(pool.submit(mode(work), item))
        while started and started[0].done():
            yield started.popleft().result()
    yield from (future.result() for future in started)


@cache
def _pool(workers: int, threads: int) -> ThreadPoolExecutor:
    pool, all_started = ThreadPoolExecutor(workers, "pass"), Barrier(workers)

    def take_share(_: int) -> None:
        torch.get_num_threads()  # A thread's first use would put the process's number back.
        torch.set_num_threads(threads // workers)
        all_started.wait()

    list(pool.map(take_share, range(workers)))
    torch.set_num_threads(threads)  # The last number set is what new threads start with.
    return pool


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
