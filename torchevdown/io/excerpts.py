"""Parts of a recording, for which a file is decoded no further than they reach."""

from collections.abc import Iterable

import numpy as np

from torchevdown.io.blocks import EVENT_DTYPE

SAMPLE_EVENTS = 2_000_000


def first_events(chunks: Iterable[np.ndarray], count: int = SAMPLE_EVENTS) -> np.ndarray:
    parts = [np.empty(0, EVENT_DTYPE)]
    for chunk in chunks:
        parts.append(chunk[:count])
        count -= len(chunk)
        if count <= 0:
            break
    return np.concatenate(parts)


def events_between(chunks: Iterable[np.ndarray], start: int, stop: int) -> tuple[np.ndarray, int]:
    """The events from `start` up to `stop` microseconds after the first, and the first's time."""
    parts, origin = [], None
    for chunk in filter(len, chunks):
        times = chunk["t"].astype(np.int64, copy=False)
        origin = int(times[0]) if origin is None else origin
        if int(times[-1]) - origin < start:
            continue
        first, last = np.searchsorted(times - origin, (start, stop))
        parts.append(chunk[first:last])
        if last < len(chunk):
            break
    return np.concatenate(parts or [np.empty(0, EVENT_DTYPE)]), origin or 0
