"""Cells that fire on the net count of their events."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy import int64, uint64

from torchevdown._kernels.compiler import inline
from torchevdown._kernels.keys import one_pass_loop

# In events. A level that only touches the threshold fires, whatever rounding did to it.
TOLERANCE = 1e-9
MOST_OUTPUTS_PER_EVENT = 100
# In events. No recording has so many in one cell.
_LONGEST_STEP = 2.0**44


class Steps(NamedTuple):
    """Net counts in fixed point, so that nothing drifts in a long recording."""

    # Just one if all are equal, which spares the cache.
    of_cell: np.ndarray
    # What an event adds.
    one: int
    tolerance: int
    # Of one event.
    most_outputs: int


def steps_for(areas: np.ndarray, threshold: float) -> Steps:
    """Steps of a few whole events come as int16, in which more levels fit the cache."""
    steps = np.minimum(threshold * areas, _LONGEST_STEP)
    steps = steps[:1] if steps.min() == steps.max() else steps
    if steps.max() < 2**14 and not (steps % 1).any():
        return Steps(2 * steps.astype(np.int16), 2, 1, 1)
    one = 2 ** (61 - math.ceil(math.log2(max(steps.max(), 1))))
    tolerance, most = round(TOLERANCE * one), 1 if steps.min() >= 1 else int(1 / steps.min()) + 2
    return Steps(np.rint(steps * one).astype(np.int64), one, tolerance, most)


@inline
def _note_firings(
    keys: np.ndarray, state: Any, fired: np.ndarray, is_even: bool, can_repeat: bool
) -> Any:
    """List the index of each event once for each output, and return the list's length."""
    levels, steps, one, tolerance, _ = state
    count, step = uint64(0), int64(steps[0])
    for index in range(len(keys)):
        cell, mirror = uint64(keys[index] >> 1), (keys[index] & 1) - 1
        step = step if is_even else int64(steps[cell])
        # OFF mirrors the level, to within a unit that the tolerance covers.
        level = (levels[cell] ^ mirror) + one
        while True:
            fires = step - tolerance - 1 - level >> 63
            fired[count] = index
            count, level = count - uint64(fires), level - (step & fires)
            if not (can_repeat and fires):
                break
        levels[cell] = level ^ mirror
    return int64(count)


@inline
def _count(
    keys: np.ndarray, times: np.ndarray, state: Any, out_keys: Any, out_times: Any, count: int
) -> tuple[int, int]:
    steps, most_outputs, fired = state[1], state[4], out_keys[count:]
    if len(keys) * most_outputs >= len(fired):
        return 0, count
    if most_outputs > 1:
        found = _note_firings(keys, state, fired, len(steps) == 1, True)
    elif len(steps) == 1:
        found = _note_firings(keys, state, fired, True, False)
    else:
        found = _note_firings(keys, state, fired, False, False)
    for at in range(uint64(count), uint64(count + found)):
        index = uint64(out_keys[at])
        out_keys[at], out_times[at] = keys[index], times[index]
    return len(keys), count + found


count_events = one_pass_loop(_count, "count_events")
