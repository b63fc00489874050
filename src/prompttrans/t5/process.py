"""Process-wide settings that keep a frozen model's memory flat and warm."""

import ctypes
import os
import platform
from functools import cache

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # from malloc.h


@cache
def tune_process() -> None:
    # oneDNN and PyTorch's wrapper each keep kernels for 1,024 shapes, at half a megabyte apiece. Rows of
    # varied length fill that, while a pass needs about 25. Both read their variable at first use.
    for variable in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(variable, "64")
    # Tensors of 2 MB and more ask Linux for huge pages, which take far fewer faults to fill.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    # glibc would hand each layer's activations back to the system, and the next layer would fault them in.
    _set_malloc(_M_MMAP_THRESHOLD, 8 << 20)  # Larger blocks would leave holes in the heap as rows vary.
    _set_malloc(_M_ARENA_MAX, 1)  # What one thread frees, another can use.
    _set_malloc(_M_TRIM_THRESHOLD, 256 << 20)


def tune_for_training() -> None:
    """Its activations are larger. This lasts, whatever model the process loads later."""
    tune_process()
    _set_malloc(_M_MMAP_THRESHOLD, 32 << 20)


def _set_malloc(option: int, value: int) -> None:
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(option, value)
