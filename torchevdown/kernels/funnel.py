"""Move events to their cells, in one pass from the caller's array to the output."""

import numpy as np
from numpy import uint64

from torchevdown.kernels.columns import (
    REJECTED,
    EventColumns,
    is_outside,
    length,
    polarity_bit,
    read,
    write,
)
from torchevdown.kernels.compiler import inline

# Instants are numbered in 16 bits, which keeps a large sensor's table in the cache.
STAMP = np.dtype(np.uint16)
_STAMPS = 2**16


@inline
def _funnel(
    columns: EventColumns,
    out: EventColumns,
    column_of: np.ndarray,
    row_of: np.ndarray,
    merge: bool,
    width: int,
    stamps: np.ndarray,
    clock: np.ndarray,
) -> tuple[int, int]:
    count = seen = 0
    previous, stamp = (clock[0], clock[1]) if merge else (read(columns, 0)[2], 0)
    last_key, last_stamp, is_new = uint64(0), int(stamps[0]), True
    for index in range(length(columns)):
        x, y, t, p = read(columns, index)
        if is_outside(x, y, column_of, row_of) or t < previous:
            return 0, REJECTED
        stamp += t > previous
        previous = t
        seen |= polarity_bit(columns, p)
        column, row = column_of[x], row_of[y]
        if merge:
            if stamp == _STAMPS:
                stamps[:], stamp, last_stamp = 0, 1, 0
            key = uint64((row * width + column) * 2 + (p > 0))
            # Most repeats follow their twin at once. Those are overwritten, with no branch to miss,
            # and the twin's stamp is stored a turn late, so that the load does not wait for it.
            is_known = stamps[key] == stamp
            is_new = (key != last_key) | (stamp != last_stamp)
            stamps[last_key], last_key, last_stamp = last_stamp, key, stamp
            if is_known:
                continue
        write(out, count, column, row, t, p)
        count += is_new
    if merge:
        stamps[last_key] = last_stamp
        clock[0], clock[1] = previous, stamp
    return count, seen


def move(
    columns: EventColumns, out: EventColumns, column_of: np.ndarray, row_of: np.ndarray
) -> tuple[int, int]:
    """Returns the number of events written, and the polarity bits or REJECTED."""
    return _funnel(columns, out, column_of, row_of, False, 0, column_of, column_of)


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
    return _funnel(columns, out, column_of, row_of, True, width, stamps, clock)
