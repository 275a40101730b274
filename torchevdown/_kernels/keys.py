"""Check events, and give each the key of its cell and polarity.

A key table is one int64 array: a formula for x and one for y, then what each x and each y adds.
"""

from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np
from numpy import uint64

from torchevdown._kernels.columns import (
    REJECTED,
    EventColumns,
    is_outside,
    length,
    polarity_bit,
    prefetch_events,
    read,
)
from torchevdown._kernels.compiler import inline, kernel, on_stack
from torchevdown._kernels.simd import WIDTH
from torchevdown._kernels.simd_keys import FORMULA_LENGTH, key_sixteen

ALL_KEYS = 2**62
# Small enough to stay in the processor's first cache.
BATCH_LENGTH = 512
_HAS_FORMULAS = 2 * FORMULA_LENGTH
_HEADER = _HAS_FORMULAS + 1


def key_table(cells: tuple[np.ndarray, np.ndarray], parts: tuple[np.ndarray, np.ndarray]) -> Any:
    """For x and for y: the column or row of each coordinate, and what it adds to the key."""
    table = np.concatenate([np.zeros(_HEADER, np.int64), *parts])
    fits = [_fit(cells[axis], parts[axis], table[axis * FORMULA_LENGTH :]) for axis in (0, 1)]
    table[_HAS_FORMULAS] = all(fits)
    return table


@kernel
def _fit(cell_of: np.ndarray, part_of: np.ndarray, formula: np.ndarray) -> bool:
    """Find the formula that `key_sixteen` takes, and say whether it gives every part."""
    side, shift, scale, per_cell, per_pixel = len(cell_of), 31, 0, 0, 0
    while cell_of[-1] + 1 >> 31 - shift:
        shift -= 1
    for at in range(1, side):
        scale = max(scale, ((cell_of[at] << shift) + at - 1) // at)
        if cell_of[at] == cell_of[at - 1]:
            per_pixel = part_of[at] - part_of[at - 1]
    if cell_of[-1]:
        per_cell = (part_of[-1] - part_of[0] - per_pixel * (side - 1)) // cell_of[-1]
    formula[0], formula[1], formula[2] = side, scale, shift
    formula[3], formula[4], formula[5] = per_cell, per_pixel, part_of[0]
    fits = side * scale < 2**32
    for at in range(side):
        fits &= part_of[at] == (at * scale >> shift) * per_cell + at * per_pixel + part_of[0]
        fits &= 0 <= part_of[at] < 2**30
    return fits


@inline
def _fill(
    columns: EventColumns, start: int, stop: int, table: Any, keys: np.ndarray, times: np.ndarray
) -> int:
    """Returns the polarity bits, with REJECTED if an event is bad or out of order."""
    seen, done = 0, start
    while table[_HAS_FORMULAS] and done + WIDTH <= stop:
        prefetch_events(columns, done, WIDTH)
        previous = read(columns, max(done - 1, 0))[2]
        seen |= key_sixteen(columns, done, previous, table, keys, times, done - start)
        done += WIDTH
    previous, y_at = read(columns, max(done - 1, 0))[2], _HEADER + table[0]
    of_x, of_y = table[_HEADER:y_at], table[y_at:]
    for index in range(done, stop):
        prefetch_events(columns, index, 1)
        x, y, t, p = read(columns, index)
        if is_outside(x, y, of_x, of_y) or t < previous:
            return REJECTED
        previous = t
        seen |= polarity_bit(columns, p)
        at = uint64(index - start)
        keys[at], times[at] = of_x[x] + of_y[y] + (p > 0), t
    return seen


def locate(
    columns: EventColumns,
    start: int,
    stop: int,
    table: np.ndarray,
    first_key: int,
    key_count: int,
    keys: np.ndarray,
    times: np.ndarray,
) -> tuple[int, int]:
    """Fill `keys` and `times` with the events in a range of keys, counted from `first_key`.

    Returns how many there are, and the polarity bits or REJECTED.
    """
    seen, count = _fill(columns, start, stop, table, keys, times), stop - start
    if key_count < ALL_KEYS:
        found, count = count, 0
        for index in range(found):
            key = keys[index] - first_key
            keys[uint64(count)], times[uint64(count)] = key, times[index]
            count += int(uint64(key) < uint64(key_count))
    return count, seen


def _take(
    keys: np.ndarray, times: np.ndarray, state: Any, out_keys: Any, out_times: Any, count: int
) -> Any:
    """What a method gives to `one_pass_loop`. It has room for one output an event.

    It returns how many events it took, and the output's length.
    """


def _one_pass(
    events: EventColumns, done: int, table: Any, state: Any, out: Any, count: int
) -> tuple[int, int, int]:
    keys, times, seen = on_stack(BATCH_LENGTH), on_stack(BATCH_LENGTH), 0
    while done < length(events) and count + BATCH_LENGTH <= len(out[0]):
        size = min(BATCH_LENGTH, length(events) - done)
        seen |= _fill(events, done, done + size, table, keys, times)
        if seen & REJECTED:
            break
        taken, count = _take(keys[:size], times[:size], state, out[0], out[1], count)
        done += taken
        if taken < size:
            break
    return done, count, seen


def one_pass_loop(take: Any, name: str) -> Callable[..., Any]:
    """The loop of a `OnePassStage`, which keys a batch of events and hands it to `take`."""
    # Not a closure: one that holds a compiled function is never found again in Numba's cache.
    return FunctionType(_one_pass.__code__, globals() | {"_take": take}, name)
