"""Cells that fire on the net count of their events."""

import math
from collections.abc import Iterable

import numpy as np
from numpy import uint64

from torchevdown.kernels.cells import Block, Cells
from torchevdown.kernels.compiler import kernel

# In events. A level that only touches the threshold fires, whatever rounding did to it.
TOLERANCE = 1e-9
MOST_OUTPUTS_PER_EVENT = 100

# A cell is silent while low < net < high. Its reference is `fired` thresholds from zero.
_CELL = np.dtype([("net", "i8"), ("low", "i8"), ("high", "i8"), ("fired", "i8")], align=True)


class CountingCells(Cells):
    def __init__(self, areas: np.ndarray, threshold: float) -> None:
        super().__init__()
        self._areas, self._threshold = areas, threshold
        self._cells = np.zeros(len(areas), _CELL)

    def feed(self, blocks: Iterable[Block]) -> None:
        out = self.outbox
        for keys, times in blocks:
            done = 0
            while True:
                done, out.count = _count(
                    keys, times, done, self._cells, self._areas, self._threshold,
                    out.keys, out.times, out.count,
                )  # fmt: skip
                if done == len(keys):
                    break
                out.grow()


@kernel
def _count(
    keys: np.ndarray,
    times: np.ndarray,
    start: int,
    cells: np.ndarray,
    areas: np.ndarray,
    threshold: float,
    out_keys: np.ndarray,
    out_times: np.ndarray,
    count: int,
) -> tuple[int, int]:
    """Returns how far it got before the output was full, and the output's length."""
    for index in range(start, len(keys)):
        key = keys[uint64(index)]
        cell = cells[uint64(key >> 1)]
        net = cell.net + 2 * (key & 1) - 1
        if not cell.low < net < cell.high:
            if count + MOST_OUTPUTS_PER_EVENT >= len(out_keys):
                return index, count
            # Bounds come from whole numbers each time, so nothing drifts in a long recording.
            step = threshold * areas[uint64(key >> 1)]
            direction = 2 * (key & 1) - 1
            while (net - (cell.fired + direction) * step) * direction >= -TOLERANCE:
                cell.fired += direction
                out_keys[uint64(count)], out_times[uint64(count)] = key, times[uint64(index)]
                count += 1
            cell.low = math.floor((cell.fired - 1) * step + TOLERANCE)
            cell.high = math.ceil((cell.fired + 1) * step - TOLERANCE)
        cell.net = net
    return len(keys), count
