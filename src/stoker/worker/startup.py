"""What shortens the start of a process that loads torch."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def uncollected() -> Iterator[None]:
    """For loading libraries and networks, which makes many objects and little garbage.

    Collecting among those takes a fifth of start-up, so later collections leave them out too, even the one at exit.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
