"""Decoding through eventcv, with its guessing and its silent dropping of events turned off."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from torchevdown.io._blocks import BLOCK_EVENTS, MAX_SIDE, Block, make_block
from torchevdown.io._errors import EventFileError, translating

EVENTCV_ERRORS = (ValueError, RuntimeError, OSError)
_THREADS_VARIABLE = "RAYON_NUM_THREADS"


def eventcv_blocks(path: Path, time_offset: int = 0) -> Iterator[Block]:
    import eventcv

    with translating("is truncated or corrupt", *EVENTCV_ERRORS):
        # It drops what lies outside the size that it is given; the reader reports that instead.
        recording = eventcv.open(str(path), sensor_size=(MAX_SIDE, MAX_SIDE), time_unit="us")
        total = recording.n_events
        for start in range(0, total, BLOCK_EVENTS):
            stop = min(start + BLOCK_EVENTS, total)
            with no_thread_pool():
                rows = recording.slice_count(start, stop).numpy()
            if len(rows) != stop - start:
                raise EventFileError("is corrupt: some of the events in its index are unreadable")
            x, y, t, p = rows.view(np.int64).T
            yield make_block(x, y, t + time_offset if time_offset else t, p, stop / total)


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
