"""Drop the events of pixels that fire far more than those around them, in place."""

import numpy as np
from numpy import int64, uint64

from torchevdown._kernels.columns import EventColumns, length, read, write
from torchevdown._kernels.compiler import inline

# In events above the rate: the backlog from which a pixel can be hot, and the most that it keeps.
BURST, MOST_BACKLOG = 20, 100
# Of eight. Fewer leaves the edge of a flickering lamp alone, and this still finds a hot column.
QUIET_NEIGHBOURS = 5
# Added to each time, so that a zero in the table is long ago.
_LONG_AGO = 2**62


@inline
def _stands_alone(busy_until: np.ndarray, at: int, pitch: int, quiet_until: int) -> bool:
    quiet = 0
    for down in range(-1, 2):
        for across in range(-1, 2):
            quiet += busy_until[uint64(at + down * pitch + across)] < quiet_until
    return quiet >= QUIET_NEIGHBOURS


def drop_hot_pixels(events: EventColumns, period: int, busy_until: np.ndarray, pitch: int) -> int:
    """Move the other events to the front, and count them.

    Each event adds `period` to its pixel's backlog, which drains as time passes. `busy_until` is
    when each will be empty, in rows of `pitch` with a margin of one pixel.
    """
    count = 0
    for index in range(length(events)):
        x, y, t, p = read(events, index)
        at, now = (int64(y) + 1) * pitch + int64(x) + 1, t + _LONG_AGO
        backlog = min(max(busy_until[uint64(at)], now) - now + period, MOST_BACKLOG * period)
        busy_until[uint64(at)] = now + backlog
        if backlog > BURST * period and _stands_alone(busy_until, at, pitch, now + backlog // 4):
            continue
        write(events, count, x, y, t, p)
        count += 1
    return count
