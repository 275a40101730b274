"""Cells that fire on the net count of their events."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy import uint64

from torchevdown._kernels.cells import Block, Cells
from torchevdown._kernels.compiler import kernel

# In events. A level that only touches the threshold fires, whatever rounding did to it.
TOLERANCE = 1e-9
MOST_OUTPUTS_PER_EVENT = 100
# In events. No recording has so many in one cell.
_LONGEST_STEP = 2.0**44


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


class CountingCells(Cells):
    def __init__(self, steps: Steps, cells: slice) -> None:
        super().__init__()
        of_cell = steps.of_cell[cells]
        self._arguments = np.zeros(len(of_cell), np.int64), of_cell, *steps[1:]

    def feed(self, blocks: Iterable[Block]) -> None:
        out = self.output
        for keys, times in blocks:
            done = 0
            while done < len(keys):
                out.reserve(MOST_OUTPUTS_PER_EVENT + 1)
                done, out.count = _count(
                    keys, times, done, *self._arguments, out.keys, out.times, out.count
                )


@kernel
def _count(
    keys: np.ndarray,
    times: np.ndarray,
    start: int,
    levels: np.ndarray,
    steps: np.ndarray,
    rises: np.ndarray,
    tolerance: int,
    cell_mask: int,
    out_keys: np.ndarray,
    out_times: np.ndarray,
    count: int,
) -> tuple[int, int]:
    """`levels` are relative to each cell's reference.

    Returns how far it got before the output was too full, and the output's length.
    """
    for index in range(start, len(keys)):
        key = keys[uint64(index)]
        cell = uint64(key >> 1)
        level = levels[cell] + rises[uint64(key & 1)]
        step = steps[cell & uint64(cell_mask)]
        if abs(level) + tolerance >= step:
            if count + MOST_OUTPUTS_PER_EVENT >= len(out_keys):
                return index, count
            while abs(level) + tolerance >= step:
                out_keys[uint64(count)], out_times[uint64(count)] = key, times[uint64(index)]
                count, level = count + 1, level - step * (2 * (key & 1) - 1)
        levels[cell] = level
    return len(keys), count
