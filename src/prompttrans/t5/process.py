"""Process-wide settings that keep a frozen model's memory flat and warm."""

import ctypes
import os
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # from malloc.h


def tune_process(training: bool = False) -> None:
    # oneDNN and PyTorch's wrapper each keep kernels for 1,024 shapes, at half a megabyte apiece. Rows of
    # varied length fill that, while a pass needs about 25. Both read their variable at first use.
    for cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(cache, "64")
    # Tensors of 2 MB and more ask Linux for huge pages, which take far fewer faults to fill.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    # glibc would hand each layer's activations back to the system, and the next layer would fault them in.
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        # Large blocks leave holes in the heap as rows vary, so prediction keeps only the smaller ones there.
        libc.mallopt(_M_MMAP_THRESHOLD, (32 if training else 8) << 20)
        libc.mallopt(_M_ARENA_MAX, 1)  # What one thread frees, another can use.
        libc.mallopt(_M_TRIM_THRESHOLD, 256 << 20)
