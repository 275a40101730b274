"""Log-luminance live: each pixel continues its curve until it stops or has its next event.

A cell's state changes only at its own events, stops and firings, never at the end of a chunk, so
its arithmetic is the same however the recording is cut.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy import uint64

from torchevdown._kernels import curves
from torchevdown._kernels.cells import Block, Cells
from torchevdown._kernels.compiler import fixed_types, inline, kernel_variant, prefetch
from torchevdown._kernels.continuations import (
    HISTORY,
    ROWS,
    continuation,
    continue_curves,
    place_of,
)
from torchevdown._kernels.tracking import (
    CELL,
    PIXEL,
    fire_on_touch,
    run_until,
    set_curve,
    start_cell,
)

_BATCH = 256
_AHEAD, _PIXELS_IN_CACHE = 16, 2**15


class ExtrapolatingCells(Cells):
    def __init__(
        self,
        areas: np.ndarray,
        threshold: float,
        is_cubic: bool,
        shift: int,
        origin: int,
        first_places: np.ndarray,
    ) -> None:
        super().__init__()
        self._origin = origin
        self._layout = areas, first_places, threshold, shift, origin
        places = int(first_places[-1] - first_places[0])
        self._histories = np.zeros(places, HISTORY)
        self._batch = np.empty((ROWS, _BATCH))
        # Each cell has a tournament tree of its pixels' stop times, with the earliest at node 1.
        stops = np.empty(2 * places)
        self._due = np.full(len(areas), math.inf)
        self._state = np.zeros(len(areas), CELL), self._due, np.empty(places, PIXEL), stops
        self._take, self._catch_up_all = _CUBIC if is_cubic else _LINEAR

    def feed(self, blocks: Iterable[Block]) -> None:
        out = self.output
        for keys, times in blocks:
            if len(keys):
                curves.check_span(int(times[-1]) - self._origin)
            done = 0
            while True:
                done, out.count = self._take(
                    keys, times, done, self._layout, self._histories, self._batch, self._state,
                    out.keys, out.times, out.count,
                )  # fmt: skip
                if done == len(keys):
                    break
                out.grow()
                done = -1 - done

    def settle(self, watermark: int) -> int:
        self._catch_up(watermark, False)
        return watermark

    def finish(self, watermark: int) -> None:
        self._catch_up(watermark, True)

    def _catch_up(self, watermark: int, is_last: bool) -> None:
        out, is_done, now = self.output, False, float(watermark - self._origin)
        numbers = (self._due < math.inf if is_last else self._due <= now).nonzero()[0]
        while not is_done:
            is_done, out.count = self._catch_up_all(
                numbers, now, is_last, self._layout, self._state,
                out.keys, out.times, out.count,
            )  # fmt: skip
            if not is_done:
                out.grow()


@inline
def _prefetch_record(records: np.ndarray, index: int) -> None:
    prefetch(records, index)
    prefetch(records, index + 1)  # A record can straddle cache lines.


@inline
def _prefetch_for(key: int, shift: int, first_places: np.ndarray, state: Any) -> None:
    cells, _, pixels, stops = state
    number, place = key >> shift, place_of(key, shift, first_places)
    _prefetch_record(cells, number)
    _prefetch_record(pixels, place)
    prefetch(stops, first_places[uint64(number + 1)] - first_places[0] + place)


def _kernels_for(is_cubic: bool) -> tuple[Any, Any]:
    @fixed_types
    @kernel_variant("cubic" if is_cubic else "linear")
    def take(
        keys: np.ndarray,
        times: np.ndarray,
        start: int,
        layout: Any,
        histories: np.ndarray,
        batch: np.ndarray,
        state: Any,
        out_keys: np.ndarray,
        out_times: np.ndarray,
        count: int,
    ) -> tuple[int, int]:
        """Returns how far it got before the output was full, and the output's length.

        A `start` of `-1 - index` resumes at that index, within the batch that is already filled.
        """
        _, first_places, _, shift, origin = layout
        cells, _, pixels, stops = state
        out = out_keys, out_times
        is_resumed, is_large = start < 0, len(pixels) > _PIXELS_IN_CACHE
        for index in range(-1 - start if is_resumed else start, len(keys)):
            slot = index & (_BATCH - 1)
            if slot == 0 and not is_resumed:
                stop = index + _BATCH
                continue_curves(
                    keys[index:stop], times[index:stop], shift, origin, first_places, histories,
                    batch, is_cubic,
                )  # fmt: skip
            is_resumed = False
            if is_large and index + _AHEAD < len(keys):
                _prefetch_for(keys[uint64(index + _AHEAD)], shift, first_places, state)
                next_batch = keys[uint64(min(index + _BATCH, len(keys) - 1))]
                _prefetch_record(histories, place_of(next_batch, shift, first_places))
            key, now = keys[uint64(index)], float(times[uint64(index)] - origin)
            number, place = key >> shift, (key & ((1 << shift) - 1)) >> 1
            cell = cells[uint64(number)]
            if cell.places == 0:
                start_cell(cell, number, layout, pixels, stops)
            # A jump fires only once all of its instant is in.
            if cell.is_tracked and cell.last_event < now:
                count = run_until(number, now, origin, state, out, count, is_cubic)
                if count + 1 >= len(out_keys):
                    return index, count
                count = fire_on_touch(cell, number, now, origin, out, count, is_cubic)
            cell.net += 2 * (key & 1) - 1
            set_curve(number, place, now, continuation(batch, slot, is_cubic), state, is_cubic)
        return len(keys), count

    @fixed_types
    @kernel_variant("cubic" if is_cubic else "linear")
    def catch_up_all(
        numbers: np.ndarray,
        now: float,
        is_last: bool,
        layout: Any,
        state: Any,
        out_keys: np.ndarray,
        out_times: np.ndarray,
        count: int,
    ) -> tuple[bool, int]:
        _, first_places, _, shift, origin = layout
        cells, due, _, _ = state
        out = out_keys, out_times
        for index, number in enumerate(numbers):
            if index + _AHEAD < len(numbers):
                _prefetch_for(numbers[index + _AHEAD] << shift, shift, first_places, state)
            cell = cells[number]
            if due[number] < math.inf and (is_last or cell.last_event < now):
                count = run_until(number, now, origin, state, out, count, is_cubic)
                if count + 1 >= len(out_keys):
                    return False, count
                if is_last:
                    count = fire_on_touch(cell, number, now, origin, out, count, is_cubic)
                    due[number] = math.inf
        return True, count

    return take, catch_up_all


_LINEAR, _CUBIC = _kernels_for(False), _kernels_for(True)
