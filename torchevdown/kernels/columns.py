"""Read and write events in the caller's own types. Every value is checked as it is read."""

import numpy as np
from numpy import int64, uint64

from torchevdown.kernels.compiler import inline, kernel

EventColumns = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]

# Which values of p a loop met, as bits, and whether it stopped at a bad or out-of-order event.
SAW_MINUS_ONE, SAW_ZERO, SAW_ONE, REJECTED = 1, 2, 4, 8


@inline
def read(columns: EventColumns, index: int) -> tuple[uint64, uint64, int64, int64]:
    """Negative coordinates come out huge, so one comparison bounds each."""
    x, y, t, p = columns
    i = uint64(index)
    return uint64(int64(x[i])), uint64(int64(y[i])), int64(t[i]), int64(p[i])


@inline
def write(columns: EventColumns, index: int, x: int, y: int, t: int, p: int) -> None:
    i = uint64(index)
    columns[0][i], columns[1][i], columns[2][i], columns[3][i] = x, y, t, p


@inline
def is_outside(x: uint64, y: uint64, of_x: np.ndarray, of_y: np.ndarray) -> np.bool_:
    return x >= uint64(len(of_x)) or y >= uint64(len(of_y))


@inline
def polarity_bit(columns: EventColumns, p: int64) -> int64:
    if isinstance(columns[3][0], bool):
        return int64(0)
    return int64(1) << int64(min(uint64(p + 1), uint64(3)))


@kernel
def survey(columns: EventColumns, of_x: np.ndarray, of_y: np.ndarray, previous: int) -> int:
    """The polarity bits of the events, or REJECTED."""
    seen = 0
    for index in range(len(columns[0])):
        x, y, t, p = read(columns, index)
        if is_outside(x, y, of_x, of_y) or t < previous:
            return REJECTED
        previous = t
        seen |= polarity_bit(columns, p)
    return seen


@kernel
def locate(
    columns: EventColumns,
    start: int,
    stop: int,
    of_x: np.ndarray,
    of_y: np.ndarray,
    first_key: int,
    key_count: int,
    keys: np.ndarray,
    times: np.ndarray,
) -> tuple[int, int]:
    """Fill `keys` and `times` with the events in a range of keys, counted from `first_key`.

    Returns how many there are, and the polarity bits or REJECTED.
    """
    count = seen = 0
    previous = read(columns, max(start - 1, 0))[2]
    for index in range(start, stop):
        x, y, t, p = read(columns, index)
        if is_outside(x, y, of_x, of_y) or t < previous:
            return 0, REJECTED
        previous = t
        seen |= polarity_bit(columns, p)
        key = of_x[x] + of_y[y] + (p > 0) - first_key
        keys[uint64(count)], times[uint64(count)] = key, t
        count += int(uint64(key) < uint64(key_count))
    return count, seen


@kernel
def spell_out(out: EventColumns, keys: np.ndarray, times: np.ndarray, width: int, off: int) -> None:
    """Write events keyed `cell << 1 | on` as x, y, t and p, with `off` for the darker polarity."""
    for index in range(len(keys)):
        key = keys[index]
        row, column = divmod(np.uint32(key >> 1), np.uint32(width))
        write(out, index, column, row, times[index], 1 if key & 1 else off)
