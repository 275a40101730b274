"""Move events to their cells, in one pass from the caller's array to the output."""

import numpy as np
from numpy import uint64

from torchevdown.kernels.columns import (
    REJECTED,
    EventColumns,
    is_outside,
    polarity_bit,
    read,
    write,
)
from torchevdown.kernels.compiler import inline, kernel


@inline
def _funnel(
    columns: EventColumns,
    out: EventColumns,
    column_of: np.ndarray,
    row_of: np.ndarray,
    merge: bool,
    width: int,
    last_times: np.ndarray,
    before_first: int,
) -> tuple[int, int]:
    count = seen = 0
    previous = read(columns, 0)[2]
    for index in range(len(columns[0])):
        x, y, t, p = read(columns, index)
        if is_outside(x, y, column_of, row_of) or t < previous:
            return 0, REJECTED
        previous = t
        seen |= polarity_bit(columns, p)
        column, row = column_of[x], row_of[y]
        # Every event is written, and a repeat is overwritten: a branch here would often miss.
        write(out, count, column, row, t, p)
        if merge:
            key = uint64((row * width + column) * 2 + (p > 0))
            count += last_times[key] != t - before_first
            last_times[key] = t - before_first
        else:
            count += 1
    return count, seen


@kernel
def move(
    columns: EventColumns, out: EventColumns, column_of: np.ndarray, row_of: np.ndarray
) -> tuple[int, int]:
    """Returns the number of events written, and the polarity bits or REJECTED."""
    return _funnel(columns, out, column_of, row_of, False, 0, column_of, 0)


@kernel
def move_and_merge(
    columns: EventColumns,
    out: EventColumns,
    column_of: np.ndarray,
    row_of: np.ndarray,
    width: int,
    last_times: np.ndarray,
    before_first: int,
) -> tuple[int, int]:
    """As `move`, less repeats. `last_times` starts as zeros, and counts from `before_first`."""
    return _funnel(columns, out, column_of, row_of, True, width, last_times, before_first)
