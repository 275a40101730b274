"""Log-luminance live: each pixel continues its curve until it stops or has its next event.

A cell's state changes only at its own events, stops and firings, never at the end of a chunk, so
its arithmetic is the same however the recording is cut.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy import uint64

from torchevdown.kernels import curves
from torchevdown.kernels.cells import Block, Cells
from torchevdown.kernels.compiler import inline, kernel_variant, prefetch
from torchevdown.kernels.continuations import (
    GAP,
    HISTORY,
    REACH,
    ROWS,
    STOP,
    continuation,
    continue_curves,
    place_of,
)
from torchevdown.kernels.curves import CUBIC_FIELDS, FLAT

# A pixel's curve, relative to its level at its last event.
_PIXEL = np.dtype([*CUBIC_FIELDS, ("gap", "f8")], align=True)
# The sum of a cell's curves. When it is next due it fires on `side`, or a pixel stops if that is 0.
_CELL = np.dtype(
    [
        *CUBIC_FIELDS,
        *((name, "f8") for name in ("net", "fired", "step", "trusted_until", "last_event")),
        *((name, "i8") for name in ("side", "first_place", "places")),
    ],
    align=True,
)
_BATCH = 256
_AHEAD, _PIXELS_IN_CACHE = 8, 2**15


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
        due = np.full(len(areas), math.inf)
        self._state = np.zeros(len(areas), _CELL), due, np.zeros(places, _PIXEL), stops
        self._take, self._catch_up_all = _CUBIC if is_cubic else _LINEAR

    def feed(self, blocks: Iterable[Block]) -> None:
        out = self.outbox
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

    def settle(self, horizon: int) -> int:
        self._catch_up(horizon, False)
        return horizon

    def finish(self, horizon: int) -> None:
        self._catch_up(horizon, True)

    def _catch_up(self, horizon: int, is_last: bool) -> None:
        out, is_done = self.outbox, False
        while not is_done:
            is_done, out.count = self._catch_up_all(
                float(horizon - self._origin), is_last, self._origin, self._state,
                out.keys, out.times, out.count,
            )  # fmt: skip
            if not is_done:
                out.grow()


@inline
def _set_stop(stops: np.ndarray, cell: Any, place: int, time: float) -> float:
    """Returns the cell's earliest stop."""
    base, node = uint64(2 * cell.first_place), uint64(cell.places + place)
    stops[base + node] = time
    while node > uint64(1):
        time = curves.lesser(time, stops[base + (node ^ uint64(1))])
        node >>= uint64(1)
        stops[base + node] = time
    return time


@inline
def _first_to_stop(stops: np.ndarray, cell: Any) -> int:
    base, node = 2 * cell.first_place, 1
    while node < cell.places:
        node *= 2
        node += stops[uint64(base + node + 1)] < stops[uint64(base + node)]
    return node - cell.places


@inline
def _plan(cell: Any, pixels: np.ndarray, next_stop: float, is_cubic: bool) -> float:
    """When the cell is next due, if it gets no event before then."""
    now = cell.start
    low, high = curves.band(cell.net, cell.fired, cell.step)
    if next_stop == math.inf:
        # Every pixel rests on its level or a full reach from it, so the exact sum is known.
        curves.set_cubic(cell, now, (np.rint(cell.c0 / REACH) * REACH, 0.0, 0.0, 0.0))
        cell.trusted_until = math.inf
        cell.side = curves.side_reached(cell.c0, low, high)
        return now if cell.side else math.inf
    if next_stop > cell.trusted_until:
        total, shortest = FLAT, math.inf
        for place in range(cell.first_place, cell.first_place + cell.places):
            pixel = pixels[uint64(place)]
            total = curves.plus(total, curves.cubic_at(pixel, now, is_cubic))
            shortest = curves.lesser(shortest, pixel.gap)
        curves.set_cubic(cell, now, total)
        cell.trusted_until = now + curves.trusted_for(shortest, is_cubic)
    cell.side = 0
    if curves.may_leave(curves.cubic_of(cell), next_stop - now, low, high, is_cubic):
        delay, cell.side = curves.first_exit(
            curves.cubic_of(cell), 0.0, next_stop - now, low, high, is_cubic
        )
        return curves.lesser(now + delay, next_stop) if cell.side else next_stop
    return next_stop


@inline
def _replace_curve(cell: Any, pixel: Any, now: float, cubic: Any, is_cubic: bool) -> None:
    change = curves.minus(cubic, curves.cubic_at(pixel, now, is_cubic))
    curves.set_cubic(cell, now, curves.plus(curves.cubic_at(cell, now, is_cubic), change))
    curves.set_cubic(pixel, now, cubic)


@inline
def _fire(cell: Any, number: int, side: int, now: float, origin: int, out: Any, count: int) -> int:
    out[0][uint64(count)] = 2 * number + (side > 0)
    out[1][uint64(count)] = origin + math.ceil(now - curves.TIME_TOLERANCE)
    cell.fired += side
    return count + 1


@inline
def _run_until(
    number: int, time: float, origin: int, state: Any, out: Any, count: int, is_cubic: bool
) -> int:
    """Do all that is due in a cell up to `time`, or until the output has one place left."""
    cells, due, pixels, stops = state
    cell, now = cells[uint64(number)], due[uint64(number)]
    while now <= time and count + 1 < len(out[0]):
        if cell.side:
            count = _fire(cell, number, cell.side, now, origin, out, count)
            curves.set_cubic(cell, now, curves.cubic_at(cell, now, is_cubic))
            next_stop = stops[uint64(2 * cell.first_place + 1)]
        else:
            place = _first_to_stop(stops, cell)
            pixel = pixels[uint64(cell.first_place + place)]
            rest = math.copysign(REACH, curves.cubic_at(pixel, now, is_cubic)[0])
            _replace_curve(cell, pixel, now, (rest, 0.0, 0.0, 0.0), is_cubic)
            pixel.gap = math.inf
            next_stop = _set_stop(stops, cell, place, math.inf)
        now = due[uint64(number)] = _plan(cell, pixels, next_stop, is_cubic)
    return count


@inline
def _fire_on_touch(
    cell: Any, number: int, now: float, origin: int, out: Any, count: int, is_cubic: bool
) -> int:
    """Rounding can put a crossing at exactly `now` a hair later, where it would be lost."""
    low, high = curves.band(cell.net, cell.fired, cell.step)
    side = curves.side_reached(curves.cubic_at(cell, now, is_cubic)[0], low, high)
    return _fire(cell, number, side, now, origin, out, count) if side else count


@inline
def _start_cell(cell: Any, number: int, layout: Any, pixels: np.ndarray, stops: np.ndarray) -> None:
    """Done at a cell's first event, so that silent parts of the sensor cost nothing."""
    areas, first_places, threshold, _, _ = layout
    cell.step = threshold * areas[number]
    cell.first_place = first_places[number] - first_places[0]
    cell.places = first_places[number + 1] - first_places[number]
    cell.trusted_until = math.inf
    for place in range(cell.first_place, cell.first_place + cell.places):
        pixels[place].gap = stops[2 * place] = stops[2 * place + 1] = math.inf


@inline
def _prefetch_for(key: int, shift: int, first_places: np.ndarray, state: Any) -> None:
    cells, due, pixels, stops = state
    number, place = key >> shift, place_of(key, shift, first_places)
    tree = 2 * (first_places[uint64(number)] - first_places[0])
    prefetch(due, number)
    for following in range(2):  # A record can straddle cache lines.
        prefetch(cells, number + following)
        prefetch(pixels, place + following)
    prefetch(cells.view(np.uint8), number * cells.itemsize + 64)
    for line in range(5):
        prefetch(stops, tree + 8 * line)


def _kernels_for(is_cubic: bool) -> tuple[Any, Any]:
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
        cells, due, pixels, stops = state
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
            key, now = keys[uint64(index)], float(times[uint64(index)] - origin)
            number, place = key >> shift, (key & ((1 << shift) - 1)) >> 1
            cell = cells[uint64(number)]
            if cell.places == 0:
                _start_cell(cell, number, layout, pixels, stops)
            elif cell.last_event < now:  # A jump fires only once all of its instant is in.
                count = _run_until(number, now, origin, state, out, count, is_cubic)
                if count + 1 >= len(out_keys):
                    return index, count
                count = _fire_on_touch(cell, number, now, origin, out, count, is_cubic)
            pixel = pixels[uint64(cell.first_place + place)]
            _replace_curve(cell, pixel, now, continuation(batch, slot, is_cubic), is_cubic)
            pixel.gap = batch[GAP, slot]
            cell.net += 2 * (key & 1) - 1
            cell.last_event = now
            trusted_until = now + curves.trusted_for(pixel.gap, is_cubic)
            cell.trusted_until = curves.lesser(cell.trusted_until, trusted_until)
            # Rounded down, so that late in a long recording no curve runs past its reach.
            stop_time = curves.greater(now, (now + batch[STOP, slot]) * (1 - 2.0**-52))
            next_stop = _set_stop(stops, cell, place, stop_time)
            due[uint64(number)] = _plan(cell, pixels, next_stop, is_cubic)
        return len(keys), count

    @kernel_variant("cubic" if is_cubic else "linear")
    def catch_up_all(
        now: float,
        is_last: bool,
        origin: int,
        state: Any,
        out_keys: np.ndarray,
        out_times: np.ndarray,
        count: int,
    ) -> tuple[bool, int]:
        cells, due, _, _ = state
        out = out_keys, out_times
        for number in range(len(due)):
            if (is_last and due[number] < math.inf) or due[number] <= now:
                cell = cells[number]
                if is_last or cell.last_event < now:
                    count = _run_until(number, now, origin, state, out, count, is_cubic)
                    if count + 1 >= len(out_keys):
                        return False, count
                if is_last:
                    count = _fire_on_touch(cell, number, now, origin, out, count, is_cubic)
                    due[number] = math.inf
        return True, count

    return take, catch_up_all


_LINEAR, _CUBIC = _kernels_for(False), _kernels_for(True)
