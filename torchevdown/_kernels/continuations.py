"""How a pixel's curve goes on after an event, and when it stops, for a batch of events at once."""

import math

import numpy as np
from numpy import uint64

from torchevdown._kernels import curves
from torchevdown._kernels.compiler import inline, rare
from torchevdown._kernels.curves import Cubic

# A pixel that had moved a whole step would have fired.
REACH = 1 - 1e-6
# A curve, the whole steps that it stays between, its GAP and its STOP.
Continuation = tuple[Cubic, tuple[int, int], float, float]

# A pixel's last knot, and the two pieces that lead to it. A gap of 0 means no such piece.
HISTORY = np.dtype(
    [("time", "f8"), ("gap", "f8"), ("step", "f8"), ("earlier_gap", "f8"), ("earlier_step", "f8")],
    align=True,
)
# The rows of a batch. GAP is the length of the piece that goes on, and STOP how long it does.
ROWS = 11
GAP, STOP, _C1, _C2, _C3, _LEAST, _MOST, _STEP, _EARLIER_GAP, _EARLIER_STEP, _LIMIT = range(ROWS)

# Chebyshev's bounds, with a margin. A cubic that came a whole step in one gap leaves the reach
# within 21 more. One that stays within it until T has |c1| T <= 18 and |c2| T**2 <= 48.
_MOST_GAPS, _MOST_C1, _MOST_C2 = 32.0, 19.0, 49.0
_HALVINGS, _NEWTON_STEPS = 14, 3


@inline
def place_of(key: int, shift: int, first_places: np.ndarray) -> int:
    """The index of an event's pixel in the arrays of a run of cells."""
    return first_places[uint64(key >> shift)] - first_places[0] + ((key & ((1 << shift) - 1)) >> 1)


@inline
def continuation(batch: np.ndarray, slot: int, is_cubic: bool) -> Continuation:
    c2, c3 = (batch[_C2, slot], batch[_C3, slot]) if is_cubic else (0.0, 0.0)
    bounds = int(batch[_LEAST, slot]), int(batch[_MOST, slot])
    return (0.0, batch[_C1, slot], c2, c3), bounds, batch[GAP, slot], batch[STOP, slot]


@inline
def continue_curves(
    keys: np.ndarray,
    times: np.ndarray,
    shift: int,
    origin: int,
    first_places: np.ndarray,
    histories: np.ndarray,
    batch: np.ndarray,
    is_cubic: bool,
) -> None:
    """Add each event to its pixel's history, and fill a column of `batch` for it."""
    for slot in range(len(keys)):
        key, now = keys[slot], float(times[slot] - origin)
        history = histories[uint64(place_of(key, shift, first_places))]
        if now > history.time:
            history.earlier_gap, history.earlier_step = history.gap, history.step
            history.time, history.gap, history.step = now, now - history.time, 0.0
        history.step += 2 * (key & 1) - 1
        batch[GAP, slot], batch[_STEP, slot] = history.gap, history.step
        batch[_EARLIER_GAP, slot] = history.earlier_gap
        batch[_EARLIER_STEP, slot] = history.earlier_step
    if is_cubic:
        _continue_cubics(batch, len(keys))
    for slot in range(len(keys)):
        gap, step = batch[GAP, slot], batch[_STEP, slot]
        if gap == 0 or step == 0:
            batch[GAP, slot] = batch[STOP, slot] = math.inf
            batch[_C1, slot] = batch[_C2, slot] = batch[_C3, slot] = 0.0
            batch[_LEAST, slot] = batch[_MOST, slot] = 0.0
        elif not is_cubic:
            batch[_C1, slot], batch[STOP, slot] = step / gap, REACH * gap / abs(step)
            batch[_LEAST, slot], batch[_MOST, slot] = -int(step < 0), int(step > 0)


@rare
def _continue_cubics(batch: np.ndarray, count: int) -> None:
    c1, c2, c3, stop, limit = batch[_C1], batch[_C2], batch[_C3], batch[STOP], batch[_LIMIT]
    first_turn = batch[_LEAST]  # That row is free until the last loop.
    for slot in range(count):
        gap, step = batch[GAP, slot], batch[_STEP, slot]
        earlier_gap, earlier_step = batch[_EARLIER_GAP, slot], batch[_EARLIER_STEP, slot]
        first = curves.inner_slope(earlier_gap, earlier_step, gap, step)
        last = curves.end_slope(gap, step, earlier_gap, earlier_step)
        if earlier_gap == 0:
            first = last = step / gap
        # Seen from its end, the piece is a Hermite cubic that runs back in time.
        cubic = curves.hermite(-gap, -step, last, first)
        _, c1[slot], c2[slot], c3[slot] = cubic
        # Before the first turn that is out of reach, a curve that has left has not come back.
        early, late = curves.turning_points(cubic)
        first_turn[slot] = early
        late = late if abs(curves.value(cubic, late)) >= REACH else math.inf
        limit[slot] = early if abs(curves.value(cubic, early)) >= REACH else late
        stop[slot] = 0.0
    for slot in range(count):
        steep = curves.lesser(_MOST_C1 / abs(c1[slot]), np.sqrt(_MOST_C2 / abs(c2[slot])))
        latest = curves.lesser(steep, _MOST_GAPS * batch[GAP, slot])
        limit[slot] = curves.lesser(limit[slot], latest)
    # Fixed numbers of steps have no branches, so over a batch they are vectorised.
    fraction = 1.0
    for _ in range(_HALVINGS):
        fraction /= 2
        for slot in range(count):
            time = stop[slot] + fraction * limit[slot]
            offset = time * (c1[slot] + time * (c2[slot] + time * c3[slot]))
            stop[slot] = time if abs(offset) < REACH else stop[slot]
    for slot in range(count):
        limit[slot] = stop[slot] = stop[slot] + fraction * limit[slot]
    for _ in range(_NEWTON_STEPS):
        for slot in range(count):
            time = stop[slot]
            offset, slope, _, _ = curves.shifted((0.0, c1[slot], c2[slot], c3[slot]), time, True)
            time += (math.copysign(REACH, offset) - offset) / slope
            stop[slot] = curves.lesser(curves.greater(time, 0.0), limit[slot])
    for slot in range(count):
        end = curves.value((0.0, c1[slot], c2[slot], c3[slot]), stop[slot])
        turns = first_turn[slot] < stop[slot]
        batch[_LEAST, slot] = -1.0 if turns or end < 0 else 0.0
        batch[_MOST, slot] = 1.0 if turns or end >= 0 else 0.0
