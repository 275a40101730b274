"""Hold checked events to a budget, in place, a short slot of time at once."""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros
from numpy import float32, int64, uint64

from torchevdown._kernels.columns import EventColumns, length, read, write
from torchevdown._kernels.compiler import inline

# The backlog drains at this share of the budget, which leaves the hard cap little to do.
AIM = 0.9
# In caps. Up to this backlog every event passes.
SLACK = 0.5
# In microseconds: the time constant with which a cell forgets its net count.
MEMORY = 20_000
# A cell that offers this share of the budget by itself feels the pressure twice as much.
FAIR_SHARE = 0.15
# One that offers this many budgets leaves the slack to the others.
HOG = 1.25
# Marks on the events of a slot. Until it is judged, an event has 1 if its cell is a hog, or 0.
_KEPT, _DROPPED = 2, 3
_GOLDEN_SECTION = 0.6180339887498949

# `load` is the rate of the cell's input over the budget.
CELL = np.dtype([("time", "i8"), ("level", "f4"), ("load", "f4")], align=True)
# `sent` counts the events that passed, and `expired` those of them that have left the window.
STATE = np.dtype(
    [
        *((name, "i8") for name in ("window", "slot", "width", "time", "sent", "expired")),
        *((name, "f8") for name in ("backlog", "dither")),
    ],
    align=True,
)


@inline
def _passes(cell: Any, on: bool, now: int, slack: float, state: Any, cap: int) -> bool:
    elapsed, cell.time = abs(float32(now - cell.time)), now
    per_span = float32(0.5) / float32(state.window)
    load = cell.load * max(1 - elapsed * per_span, float32(0))
    cell.load = load + float32(0.5 / cap)
    level = cell.level * max(1 - elapsed * float32(1 / MEMORY), float32(0))
    excess = state.backlog / cap - slack
    if excess <= 0 and load < HOG:
        cell.level = level
        return True
    threshold = 1 + ((1 + max(excess, 0.0)) ** 4 - 1) * (1 + (load / FAIR_SHARE) ** 2)
    threshold = max(threshold, load)
    sign = 1.0 if on else -1.0
    strength = sign * level + 1
    # Without the dither, lone events would all pass or all fail.
    state.dither += _GOLDEN_SECTION
    state.dither -= 1.0 if state.dither >= 1 else 0.0
    passes = max(strength, 1.0) + state.dither >= threshold
    cell.level = sign * (max(strength - threshold, 0.0) if passes else strength)
    return passes


@inline
def _cell_of(events: EventColumns, index: int, state: Any, cells: np.ndarray) -> Any:
    x, y, _, _ = read(events, index)
    return cells[uint64(int64(y) * state.width + int64(x))]


@inline
def _shuffled(number: int, bits: int) -> int:
    """A permutation of the numbers of that many bits. Each step can be undone."""
    mask, half = (1 << bits) - 1, (bits + 1) >> 1
    number = number * 0x9E3779B1 & mask
    number = (number ^ number >> half) * 0x85EBCA6B & mask
    return number ^ number >> half


@inline
def _choose(
    events: EventColumns,
    start: int,
    count: int,
    state: Any,
    cells: np.ndarray,
    sent: np.ndarray,
    chosen: np.ndarray,
) -> None:
    """Mark the events of one slot that pass."""
    cap, now = len(sent), read(events, start + count - 1)[2]
    state.backlog = max(state.backlog - (now - state.time) * AIM * cap / state.window, 0.0)
    state.time = now
    while state.expired < state.sent and now - sent[state.expired % cap] >= state.window:
        state.expired += 1
    room = cap - (state.sent - state.expired)
    hogs = 0
    for index in range(start, start + count):
        chosen[uint64(index)] = is_hog = _cell_of(events, index, state, cells).load >= HOG
        hogs += is_hog
    # A flood that is still coming in must not spend the slack on its first rows.
    is_flood = count - hogs > SLACK * cap and read(events, start)[2] < now
    slack = 0.0 if is_flood else SLACK
    # Under pressure the events are judged in a shuffled order, since a sensor sends them by rows.
    # Hogs come after all the others, and in their own order.
    is_shuffled = state.backlog + count - hogs > slack * cap
    bits, salt = 64 - leading_zeros(count - 1), state.sent
    turns = 1 << bits if is_shuffled else count
    for turn in range(turns + count if hogs else turns):
        is_hog = turn >= turns
        at = turn - turns if is_hog else _shuffled(turn + salt, bits) if is_shuffled else turn
        if at < count and chosen[uint64(start + at)] == is_hog:
            cell, on = _cell_of(events, start + at, state, cells), read(events, start + at)[3] > 0
            passes = _passes(cell, on, now, 0.0 if is_hog else slack, state, cap)
            chosen[uint64(start + at)] = _KEPT if passes and room > 0 else _DROPPED
            state.backlog += passes
            room -= passes


def keep_strongest(
    events: EventColumns,
    until: int,
    states: np.ndarray,
    cells: np.ndarray,
    sent: np.ndarray,
    chosen: np.ndarray,
) -> tuple[int, int]:
    """Move the events that pass to the front, from the slots that end by `until`.

    `sent` is a ring of the times of those that passed, as long as the cap. `chosen` is scratch
    space. Returns how many passed, and how many were looked at.
    """
    state, cap = states[0], len(sent)
    kept = start = 0
    oldest = state.sent % cap
    while start < length(events):
        end = (read(events, start)[2] // state.slot + 1) * state.slot
        if end > until:
            break
        stop = start + 1
        while stop < length(events) and read(events, stop)[2] < end:
            stop += 1
        _choose(events, start, stop - start, state, cells, sent, chosen)
        for index in range(start, stop):
            if chosen[uint64(index)] == _KEPT:
                x, y, t, p = read(events, index)
                if state.sent < cap or t - sent[uint64(oldest)] >= state.window:
                    write(events, kept, x, y, t, p)
                    sent[uint64(oldest)] = t
                    kept, oldest = kept + 1, oldest + 1 if oldest + 1 < cap else 0
                    state.sent += 1
        state.expired = max(state.expired, state.sent - cap)
        start = stop
    return kept, start
