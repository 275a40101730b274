"""Parts of a recording, for which a file is decoded no further than they reach."""

from collections.abc import Iterable

import numpy as np

from torchevdown.io._blocks import EVENT_DTYPE, join
from torchevdown.io._reader import Reader


def first_events(reader: Reader, count: int) -> np.ndarray:
    parts = []
    for chunk in reader:
        parts.append(chunk[:count])
        count -= len(chunk)
        if count <= 0:
            break
    return join(parts)


def events_between(
    chunks: Iterable[np.ndarray], start: int, stop: int, margin: int
) -> tuple[np.ndarray, int]:
    """The events within `margin` of a window, and the time of the recording's first event.

    `start` and `stop` are in microseconds after that event.
    """
    parts, origin, span = [], None, 0
    for chunk in filter(len, chunks):
        times = chunk["t"].astype(np.int64, copy=False)
        origin = int(times[0]) if origin is None else origin
        if (span := int(times[-1]) - origin) < start - margin:
            continue
        first, last = np.searchsorted(times - origin, (start - margin, stop + margin))
        parts.append(chunk[first:last])
        if last < len(chunk):
            break
    if span < start:
        raise ValueError(
            f"the start, {start / 1e6:g} s, is past the end of the recording, {span / 1e6:g} s "
            "after its first event"
        )
    return np.concatenate(parts or [np.empty(0, EVENT_DTYPE)]), origin or 0
