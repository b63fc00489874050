"""Passes side by side, a share of the cores each.

Threads that split one operation wait for each other and for Python, and all stall on memory at once.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from threading import Barrier, Lock
from typing import TypeVar

import torch

T = TypeVar("T")
R = TypeVar("R")

_MAX_WORKERS = 4  # Each holds a pass's activations.
_MAX_GPU_SHARES = 16
_workers_in_use = Lock()


def worker_count(device: torch.device) -> int:
    """Gradients and autocast belong to the calling thread, and a GPU has one queue."""
    if device.type != "cpu" or torch.is_grad_enabled() or torch.is_autocast_enabled("cpu"):
        return 1
    threads = torch.get_num_threads()
    return max(range(1, _MAX_WORKERS + 1), key=lambda workers: (threads // workers * workers, workers))


def pass_budget(tokens: int, device: torch.device) -> int:
    """Two workers get `tokens` each. More share twice that, so that memory does not grow with cores.

    A GPU would idle on so few, and gets that many for each 4 GiB that it has.
    """
    if device.type == "cuda":
        return tokens * max(
            1, min(_MAX_GPU_SHARES, torch.cuda.get_device_properties(device).total_memory >> 32)
        )
    return min(tokens, 2 * tokens // worker_count(device))


def side_by_side(work: Callable[[T], R], items: Sequence[T], device: torch.device) -> Iterator[R]:
    """As `map`. While one caller has the workers, others run in their own threads and do not wait."""
    workers = worker_count(device)
    if workers == 1 or len(items) <= workers / 2 or not _workers_in_use.acquire(blocking=False):
        yield from map(work, items)
        return
    mode = torch.inference_mode() if torch.is_inference_mode_enabled() else torch.no_grad()
    try:
        try:
            results = _pool(workers, torch.get_num_threads()).map(mode(work), items)
        except RuntimeError:  # Python closes its pools when the main thread ends, and others may go on.
            results = map(work, items)
        yield from results
    finally:
        _workers_in_use.release()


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
