"""Compiled decoders, which go from a camera's words to packed events in one pass.

Each takes `words`, the `state` that carries over from the words before them, and room for
`events`. It stops when the words end or the room does, and returns the words used and the events
made. The word formats are those of OpenEB's decoders.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from torchevdown._kernels.compiler import inline, kernel

MAX_EVENTS_PER_WORD = 32

OFFSET, UNKNOWN, UNPLACED, TRIGGERS, VARIANT, _BASE, _TIME, _ROW, _COLUMN, _POLARITY = range(10)
_NOT_GIVEN = -1
_MAX_COLUMN = 1 << 14  # keeps a corrupt run of vectors from overflowing x


def initial_state(time_offset: int = 0, is_old_variant: bool = False) -> np.ndarray:
    """The old variants are DAT version 1, and EVT2.1 with the halves of each word swapped."""
    return np.array(
        [time_offset, 0, 0, 0, is_old_variant, _NOT_GIVEN, 0, _NOT_GIVEN, _NOT_GIVEN, 0]
    )


@inline
def _store(events: np.ndarray, index: int, x: int, y: int, t: int, p: int) -> None:
    event = events[np.uint64(index)]
    event["x"], event["y"], event["t"], event["p"] = x, y, t, p != 0


@inline
def _store_vector(events: np.ndarray, count: int, mask: int, x: int, y: int, t: int, p: int) -> int:
    while mask:
        _store(events, count, x + trailing_zeros(mask), y, t, p)
        count += 1
        mask &= mask - 1
    return count


@inline
def _next_base(base: int, ticks: int, period: int, least_fall: int) -> int:
    """Unwrap the coarse time: a fall of `least_fall` or more is the counter starting again."""
    if base == _NOT_GIVEN:
        return ticks
    step = ticks - (base & (period - 1))
    return base + step + (period if step <= -least_fall else 0)


@inline
def _evt2_other(word: int, base: int, state: np.ndarray) -> int:
    """Take an EVT2 word that gives no event, and return the coarse time after it."""
    kind = word >> 28
    if kind == 8:
        return _next_base(base, (word & 0xFFFFFFF) << 6, 1 << 34, 15 << 30)
    if kind <= 1:
        state[UNPLACED] += 1
    elif kind == 10:
        state[TRIGGERS] += 1
    elif kind < 14:
        state[UNKNOWN] += 1
    return base


@kernel
def decode_evt2(words: np.ndarray, state: np.ndarray, events: np.ndarray) -> tuple[int, int]:
    base, offset = state[_BASE], state[OFFSET]
    used, count = min(len(words), len(events)), 0
    for index in range(used):
        word = np.int64(words[index])
        if word >> 28 <= 1 and base != _NOT_GIVEN:
            t = offset + base + (word >> 22 & 63)
            _store(events, count, word >> 11 & 0x7FF, word & 0x7FF, t, word >> 28)
            count += 1
        else:
            base = _evt2_other(word, base, state)
    state[_BASE] = base
    return used, count


@kernel
def decode_evt21(words: np.ndarray, state: np.ndarray, events: np.ndarray) -> tuple[int, int]:
    """A word is an EVT2 word, and a mask of the 32 pixels that start at its x."""
    base, offset, mask_shift = state[_BASE], state[OFFSET], 32 * state[VARIANT]
    used = count = 0
    while used < len(words) and count + MAX_EVENTS_PER_WORD <= len(events):
        both = np.int64(words[used])
        word, mask = both >> (32 - mask_shift) & 0xFFFFFFFF, both >> mask_shift & 0xFFFFFFFF
        used += 1
        if word >> 28 <= 1 and base != _NOT_GIVEN:
            x, y, t = word >> 11 & 0x7FF, word & 0x7FF, offset + base + (word >> 22 & 63)
            count = _store_vector(events, count, mask, x, y, t, word >> 28)
        else:
            base = _evt2_other(word, base, state)
    state[_BASE] = base
    return used, count


@kernel
def decode_evt3(words: np.ndarray, state: np.ndarray, events: np.ndarray) -> tuple[int, int]:
    offset, base, time = state[OFFSET], state[_BASE], state[_TIME]
    row, column, polarity = state[_ROW], state[_COLUMN], state[_POLARITY]
    used = count = 0
    while used < len(words) and count + MAX_EVENTS_PER_WORD <= len(events):
        word = np.int64(words[np.uint64(used)])
        used += 1
        kind, payload = word >> 12, word & 0xFFF
        if (0b1000101 >> kind) & 1 and row != _NOT_GIVEN:
            # Rows, columns and fine times come in no order that a processor can predict, so all
            # three take one path: it always stores an event, and keeps it only for a column.
            _store(events, count, payload & 0x7FF, row, offset + time, payload >> 11)
            count += kind == 2
            row = payload & 0x7FF if kind == 0 else row
            time = base + payload if kind == 6 else time
        elif kind == 8:
            previous, base = base, _next_base(base, payload << 12, 1 << 24, 1 << 23)
            time = time if base == previous else base
        elif kind == 3:
            column, polarity = payload & 0x7FF, payload >> 11
        elif kind == 4 or kind == 5:
            length = 12 if kind == 4 else 8
            if row != _NOT_GIVEN and column != _NOT_GIVEN:
                mask = payload & ((1 << length) - 1)
                count = _store_vector(events, count, mask, column, row, offset + time, polarity)
                column = min(column + length, _MAX_COLUMN)
            else:
                state[UNPLACED] += 1
        elif kind == 0:
            # An event needs a time and a row, so a row counts only once there is a time.
            row = _NOT_GIVEN if base == _NOT_GIVEN else payload & 0x7FF
        elif kind == 6:
            time = base + payload
        elif kind == 2:
            state[UNPLACED] += 1
        elif kind == 10:
            state[TRIGGERS] += 1
        elif kind != 7 and kind < 14:
            state[UNKNOWN] += 1
            # Type 1 is the row of an exposure measurement, whose columns are not events either.
            row = _NOT_GIVEN if kind == 1 else row
    state[_BASE], state[_TIME] = base, time
    state[_ROW], state[_COLUMN], state[_POLARITY] = row, column, polarity
    return used, count


@kernel
def decode_dat(words: np.ndarray, state: np.ndarray, events: np.ndarray) -> tuple[int, int]:
    x_bits, y_bits = (9, 8) if state[VARIANT] else (14, 14)
    x_mask, y_mask, offset = (1 << x_bits) - 1, (1 << y_bits) - 1, state[OFFSET]
    used, count = min(len(words), len(events)), 0
    for index in range(used):
        word = np.int64(words[index])
        t, address = offset + (word & 0xFFFFFFFF), word >> 32
        polarity = address >> (x_bits + y_bits) & 15
        _store(events, count, address & x_mask, address >> x_bits & y_mask, t, polarity)
        count += int(polarity <= 1)
    state[UNKNOWN] += used - count
    return used, count


@kernel
def decode_aedat4(words: np.ndarray, state: np.ndarray, events: np.ndarray) -> tuple[int, int]:
    """A row of `words` is a time, and then x, y and the polarity in 16, 16 and 8 bits."""
    count = min(len(words), len(events))
    for index in range(count):
        t, rest = words[index, 0], words[index, 1]
        _store(events, index, rest & 0xFFFF, rest >> 16 & 0xFFFF, t, rest >> 32 & 0xFF)
    return count, count


@kernel
def summarize(events: np.ndarray) -> tuple[int, int, bool]:
    """The width and the height of the extent, as `Block` has it, and whether time never falls."""
    right = bottom = 0
    in_order = True
    previous = events[0]["t"]
    for index in range(len(events)):
        event = events[index]
        right, bottom = max(right, event["x"] & 0xFFFF), max(bottom, event["y"] & 0xFFFF)
        in_order &= event["t"] >= previous
        previous = event["t"]
    return right + 1, bottom + 1, in_order
