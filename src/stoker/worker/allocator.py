"""How a worker that computes on the CPU gets its memory."""

import ctypes
import os

# From glibc's malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_MAX = -4
_MOST_KEPT_BYTES = 2**31 - 1


def keep_freed_memory() -> None:
    """glibc hands large blocks back to the kernel, so each step would fault all of its activations in again.

    It cannot be undone, so it is for Stoker's own processes. A user who has tuned malloc keeps their settings.
    """
    mallopt = getattr(ctypes.CDLL(None), "mallopt", None)
    is_tuned = any(name.startswith("MALLOC_") and "ARENA" not in name for name in os.environ)
    if mallopt and not is_tuned:
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, _MOST_KEPT_BYTES)
