"""Move events to their cells, in one pass from the caller's array to the output."""

import numpy as np
from numpy import uint64

from torchevdown._kernels.columns import (
    REJECTED,
    EventColumns,
    is_outside,
    length,
    polarity_bit,
    read,
    write,
)
from torchevdown._kernels.compiler import inline

# Instants are numbered in 16 bits, which keeps a large sensor's table in the cache.
STAMP = np.dtype(np.uint16)
_STAMPS = 2**16


@inline
def _funnel(
    columns: EventColumns,
    out: EventColumns,
    column_of: np.ndarray,
    row_of: np.ndarray,
    is_cropped: bool,
    merge: bool,
    width: int,
    stamps: np.ndarray,
    clock: np.ndarray,
) -> tuple[int, int]:
    count = seen = 0
    previous, stamp = (clock[0], clock[1]) if merge else (read(columns, 0)[2], 0)
    for index in range(length(columns)):
        x, y, t, p = read(columns, index)
        if is_outside(x, y, column_of, row_of) or t < previous:
            return 0, REJECTED
        stamp += t > previous
        previous = t
        seen |= polarity_bit(columns, p)
        column, row = column_of[x], row_of[y]
        if is_cropped and (column | row) < 0:
            continue
        if merge:
            if stamp == _STAMPS:
                stamps[:], stamp = 0, 1
            key = uint64((row * width + column) * 2 + (p > 0))
            if stamps[key] == stamp:
                continue
            stamps[key] = stamp
        write(out, count, column, row, t, p)
        count += 1
    if merge:
        clock[0], clock[1] = previous, stamp
    return count, seen


def move(
    columns: EventColumns, out: EventColumns, column_of: np.ndarray, row_of: np.ndarray
) -> tuple[int, int]:
    """Returns the number of events written, and the polarity bits or REJECTED."""
    return _funnel(columns, out, column_of, row_of, False, False, 0, column_of, column_of)


def move_inside(
    columns: EventColumns, out: EventColumns, column_of: np.ndarray, row_of: np.ndarray
) -> tuple[int, int]:
    """As `move`, less the events whose column or row is negative."""
    return _funnel(columns, out, column_of, row_of, True, False, 0, column_of, column_of)


def move_and_merge(
    columns: EventColumns,
    out: EventColumns,
    column_of: np.ndarray,
    row_of: np.ndarray,
    width: int,
    stamps: np.ndarray,
    clock: np.ndarray,
) -> tuple[int, int]:
    """As `move`, less repeats.

    `clock` holds the latest time and its stamp, and `stamps` that of each key's latest event.
    """
    return _funnel(columns, out, column_of, row_of, False, True, width, stamps, clock)
