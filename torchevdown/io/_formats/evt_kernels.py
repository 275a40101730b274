"""Compiled decoders for EVT2 and EVT3, which go from words to packed events in one pass.

Each stops when the words end or ``events`` is full. It returns the words used, the events made,
their width and height, and whether they are in order. Events before the first time word have no
time, and are skipped.
"""

import numpy as np

from torchevdown.kernels.compiler import inline, kernel

MAX_EVENTS_PER_WORD = 12

_BASE, _TIME, _ROW, _COLUMN, _POLARITY = range(5)
_NO_TIME = -1
_MAX_COLUMN = 1 << 14  # keeps a corrupt run of vectors from overflowing x

Decoded = tuple[int, int, int, int, bool]


def initial_state() -> np.ndarray:
    state = np.zeros(5, np.int64)
    state[_BASE] = _NO_TIME
    return state


@inline
def _next_base(base: int, ticks: int, period: int, slack: int) -> int:
    """Unwrap the coarse time: a fall of nearly a period is the counter starting again."""
    if base == _NO_TIME:
        return ticks
    step = ticks - (base & (period - 1))
    return base + step + (period if step <= slack - period else 0)


@inline
def _store(events: np.ndarray, index: int, x: int, y: int, t: int, p: int) -> None:
    event = events[index]
    event["x"], event["y"], event["t"], event["p"] = x, y, t, p != 0


@inline
def _summary(used: int, events: np.ndarray) -> Decoded:
    right = bottom = -1
    in_order = True
    previous = events[0]["t"] if len(events) else 0
    for index in range(len(events)):
        event = events[index]
        right, bottom = max(right, event["x"]), max(bottom, event["y"])
        in_order &= event["t"] >= previous
        previous = event["t"]
    return used, len(events), right + 1, bottom + 1, in_order


@kernel
def decode_evt2(words: np.ndarray, state: np.ndarray, offset: int, events: np.ndarray) -> Decoded:
    base = state[_BASE]
    used, count = min(len(words), len(events)), 0
    for index in range(used):
        word = np.int64(words[index])
        kind = word >> 28
        if kind <= 1 and base != _NO_TIME:
            t = offset + base + (word >> 22 & 63)
            _store(events, count, word >> 11 & 0x7FF, word & 0x7FF, t, kind)
            count += 1
        elif kind == 8:
            base = _next_base(base, (word & 0xFFFFFFF) << 6, 1 << 34, 1 << 30)
    state[_BASE] = base
    return _summary(used, events[:count])


@kernel
def decode_evt3(words: np.ndarray, state: np.ndarray, offset: int, events: np.ndarray) -> Decoded:
    base, time, row, column, polarity = state
    used = count = 0
    while used < len(words) and count + MAX_EVENTS_PER_WORD <= len(events):
        word = np.int64(words[used])
        used += 1
        kind, payload = word >> 12, word & 0xFFF
        if kind == 8:
            base = time = _next_base(base, payload << 12, 1 << 24, 11 << 12)
        elif base == _NO_TIME:
            continue
        elif kind == 2:
            _store(events, count, payload & 0x7FF, row, offset + time, payload >> 11)
            count += 1
        elif kind == 0:
            row = payload & 0x7FF
        elif kind == 6:
            time = base + payload
        elif kind == 3:
            column, polarity = payload & 0x7FF, payload >> 11
        elif kind == 4 or kind == 5:
            length = 12 if kind == 4 else 8
            mask, x = payload & ((1 << length) - 1), column
            while mask:
                # Storing at every bit and keeping only the set ones spares a branch.
                _store(events, count, x, row, offset + time, polarity)
                count += int(mask & 1)
                mask >>= 1
                x += 1
            column = min(column + length, _MAX_COLUMN)
    state[_BASE], state[_TIME] = base, time
    state[_ROW], state[_COLUMN], state[_POLARITY] = row, column, polarity
    return _summary(used, events[:count])
