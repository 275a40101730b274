"""Hold checked events to a budget, in place."""

import numpy as np
from numpy import int64, uint64

from torchevdown.kernels.columns import EventColumns, length, read, write

# The backlog drains at this share of the budget, which leaves the hard cap little to do.
AIM = 0.9
# In caps. Up to this backlog every event passes.
SLACK = 0.5
# In microseconds: the time constant with which a cell forgets its net count.
MEMORY = 20_000
_GOLDEN_SECTION = 0.6180339887498949


def keep_strongest(
    events: EventColumns,
    window: int,
    width: int,
    pressure: np.ndarray,
    clock: np.ndarray,
    sent: np.ndarray,
    levels: np.ndarray,
    level_times: np.ndarray,
) -> int:
    """Move the events that pass to the front, and count them.

    `pressure` holds the backlog, the threshold and the dither. `clock` holds the latest time and
    the number of events sent. `sent` is a ring of their times, as long as the cap.
    """
    cap = len(sent)
    drain, per_cap = AIM * cap / window, 1 / cap
    backlog, threshold, dither = pressure[0], pressure[1], pressure[2]
    previous, before = clock[0], clock[1]
    count, oldest = 0, before % cap
    for index in range(length(events)):
        x, y, t, p = read(events, index)
        backlog = max(backlog - (t - previous) * drain, 0.0)
        is_capped = before + count >= cap and t - sent[uint64(oldest)] < window
        # One threshold for an instant, or the rows that come first in it would be favoured.
        if t > previous or is_capped:
            threshold = (1 + max(backlog * per_cap - SLACK, 0.0)) ** 4
        previous = t
        if threshold > 1:
            cell, sign = uint64(int64(y) * width + int64(x)), 1.0 if p > 0 else -1.0
            fade = max(1 - (t - level_times[cell]) * (1 / MEMORY), 0.0)
            strength = sign * levels[cell] * fade + 1
            level_times[cell] = t
            # Without the dither, lone events would all pass or all fail.
            dither += _GOLDEN_SECTION
            dither -= 1.0 if dither >= 1 else 0.0
            if max(strength, 1.0) + dither < threshold:
                levels[cell] = sign * strength
                continue
            levels[cell] = sign * max(strength - threshold, 0.0)
        backlog += 1
        if not is_capped:
            write(events, count, x, y, t, p)
            sent[uint64(oldest)] = t
            count, oldest = count + 1, oldest + 1 if oldest + 1 < cap else 0
    pressure[0], pressure[1], pressure[2] = backlog, threshold, dither
    clock[0], clock[1] = previous, before + count
    return count
