"""Cells that fire on the net count of their events."""

import math
from typing import NamedTuple

import numpy as np
from numpy import int64, uint64

from torchevdown._kernels.columns import (
    REJECTED,
    EventColumns,
    is_outside,
    length,
    polarity_bit,
    prefetch_state,
    read,
)

# In events. A level that only touches the threshold fires, whatever rounding did to it.
TOLERANCE = 1e-9
MOST_OUTPUTS_PER_EVENT = 100
# In events. No recording has so many in one cell.
_LONGEST_STEP = 2.0**44
_CELLS_IN_CACHE = 2**16


class Steps(NamedTuple):
    """Net counts in fixed point, so that nothing drifts in a long recording."""

    of_cell: np.ndarray
    # What an OFF and an ON event add.
    rises: np.ndarray
    tolerance: int
    # Just one entry of `of_cell` is read if all are equal, which spares the cache.
    cell_mask: int


def steps_for(areas: np.ndarray, threshold: float) -> Steps:
    steps = np.minimum(threshold * areas, _LONGEST_STEP)
    one = 2 ** (61 - math.ceil(math.log2(max(steps.max(), 1))))
    mask = -1 if steps.min() < steps.max() else 0
    return Steps(
        np.rint(steps * one).astype(np.int64), np.array([-one, one]), round(TOLERANCE * one), mask
    )


def count_events(
    events: EventColumns,
    start: int,
    of_x: np.ndarray,
    of_y: np.ndarray,
    levels: np.ndarray,
    steps: np.ndarray,
    rises: np.ndarray,
    tolerance: int,
    cell_mask: int,
    out_keys: np.ndarray,
    out_times: np.ndarray,
    count: int,
) -> tuple[int, int, int]:
    """The loop of a `OnePassStage`. `levels` are relative to each cell's reference."""
    seen, previous = 0, read(events, max(start - 1, 0))[2]
    is_large = len(levels) > _CELLS_IN_CACHE
    for index in range(start, length(events)):
        if is_large:
            prefetch_state(events, index, of_x, of_y, levels, 1)
        x, y, t, p = read(events, index)
        if is_outside(x, y, of_x, of_y) or t < previous:
            return index, count, REJECTED
        previous = t
        seen |= polarity_bit(events, p)
        cell = uint64(of_x[x] + of_y[y]) >> uint64(1)
        level, step = levels[cell] + rises[uint64(p > 0)], steps[cell & uint64(cell_mask)]
        if abs(level) + tolerance >= step:
            if count + MOST_OUTPUTS_PER_EVENT >= len(out_keys):
                return index, count, seen
            while abs(level) + tolerance >= step:
                out_keys[uint64(count)], out_times[uint64(count)] = 2 * int64(cell) + (p > 0), t
                count, level = count + 1, level - step * (2 * (p > 0) - 1)
        levels[cell] = level
    return length(events), count, seen
