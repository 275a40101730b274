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

# A cell's net count is `lowest + position`, and it is silent while 0 <= position < width. Only
# the window is read at every event, so it is kept small and apart.
_WINDOW = np.dtype([("position", "i4"), ("width", "i4")], align=True)
_REFERENCE = np.dtype([("lowest", "i8"), ("fired", "i8")], align=True)
_WIDEST = 2**30


class CountingCells(Cells):
    def __init__(self, areas: np.ndarray, threshold: float) -> None:
        super().__init__()
        self._areas, self._threshold = areas, threshold
        self._cells = np.zeros(len(areas), _WINDOW), np.zeros(len(areas), _REFERENCE)

    def feed(self, blocks: Iterable[Block]) -> None:
        out = self.output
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
    cells: tuple[np.ndarray, np.ndarray],
    areas: np.ndarray,
    threshold: float,
    out_keys: np.ndarray,
    out_times: np.ndarray,
    count: int,
) -> tuple[int, int]:
    """Returns how far it got before the output was full, and the output's length."""
    windows, references = cells
    for index in range(start, len(keys)):
        key = keys[uint64(index)]
        cell, direction = uint64(key >> 1), 2 * (key & 1) - 1
        position = windows[cell].position + direction
        if uint64(position) >= uint64(windows[cell].width):
            if count + MOST_OUTPUTS_PER_EVENT >= len(out_keys):
                return index, count
            # The window comes from whole numbers each time, so nothing drifts in a long recording.
            reference, step = references[cell], threshold * areas[cell]
            net = reference.lowest + position
            while (net - (reference.fired + direction) * step) * direction >= -TOLERANCE:
                reference.fired += direction
                out_keys[uint64(count)], out_times[uint64(count)] = key, times[uint64(index)]
                count += 1
            low = max(math.floor((reference.fired - 1) * step + TOLERANCE), net - _WIDEST)
            high = min(math.ceil((reference.fired + 1) * step - TOLERANCE), net + _WIDEST)
            reference.lowest, windows[cell].width = low + 1, high - low - 1
            position = net - reference.lowest
        windows[cell].position = position
    return len(keys), count
