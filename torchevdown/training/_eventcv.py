"""Using eventcv, which simulates cameras, in a process that may fork."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

_THREADS_VARIABLE = "RAYON_NUM_THREADS"


@contextmanager
def no_thread_pool() -> Iterator[None]:
    """A forked DataLoader worker would wait for ever on a pool that eventcv began in its parent."""
    if _THREADS_VARIABLE in os.environ:
        yield
        return
    os.environ[_THREADS_VARIABLE] = "1"
    try:
        yield
    finally:
        os.environ.pop(_THREADS_VARIABLE, None)
