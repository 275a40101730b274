"""One cell of the live log-luminance: the sum of its pixels' curves, and when that fires.

Most of the time a cell is so far from firing that no motion of its pixels could take it there. It
then only stores their curves. Near a threshold it is tracked: it keeps their sum and its next stop.
"""

import math
from typing import Any

import numpy as np
from numpy import uint64

from torchevdown._kernels import curves
from torchevdown._kernels.compiler import inline
from torchevdown._kernels.continuations import REACH
from torchevdown._kernels.curves import CUBIC_FIELDS, FLAT

# A pixel's curve, relative to its level at its last event, and the steps that it stays between.
PIXEL = np.dtype([*CUBIC_FIELDS, ("gap", "f4"), ("least", "i2"), ("most", "i2")], align=True)
# The sums of a cell's bounds and curves. When next due it fires on `side`, or if 0 a pixel stops.
CELL = np.dtype(
    [
        *((name, "f8") for name in ("net", "fired", "step")),
        *(
            (name, "i4")
            for name in ("least", "most", "is_tracked", "side", "first_place", "places")
        ),
        *((name, "f8") for name in ("trusted_until", "last_event")),
        *CUBIC_FIELDS,
    ],
    align=True,
)
# In steps a pixel. It covers the rounding of a sum, and the difference of REACH from 1.
_MARGIN = 1e-5
# In steps a pixel. A review visits every pixel, so it must buy that many events' room.
_SLACK = 1 / 8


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
        curves.set_cubic(cell, now, (cell.most * REACH, 0.0, 0.0, 0.0))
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
def _room(cell: Any) -> float:
    """How many steps short of firing the cell stays, whichever way its moving pixels go."""
    low, high = curves.band(cell.net, cell.fired, cell.step)
    return curves.lesser(high - cell.most, cell.least - low) - _MARGIN * cell.places


@inline
def _replace_curve(
    cell: Any, pixel: Any, now: float, cubic: Any, bounds: tuple[int, int], is_cubic: bool
) -> None:
    if cell.is_tracked:
        change = curves.minus(cubic, curves.cubic_at(pixel, now, is_cubic))
        curves.set_cubic(cell, now, curves.plus(curves.cubic_at(cell, now, is_cubic), change))
    curves.set_cubic(pixel, now, cubic)
    cell.least += bounds[0] - pixel.least
    cell.most += bounds[1] - pixel.most
    pixel.least, pixel.most = bounds


@inline
def _stop_pixel(cell: Any, pixel: Any, time: float, is_cubic: bool) -> None:
    side = pixel.least + pixel.most
    if is_cubic and side == 0:
        side = 1 if curves.cubic_at(pixel, time, is_cubic)[0] > 0 else -1
    _replace_curve(cell, pixel, time, (side * REACH, 0.0, 0.0, 0.0), (side, side), is_cubic)
    pixel.gap = math.inf


@inline
def _review(cell: Any, now: float, pixels: np.ndarray, stops: np.ndarray, is_cubic: bool) -> None:
    """Catch up with the stops of an untracked cell, and track it if it is still near firing."""
    base = 2 * cell.first_place
    for place in range(cell.places):
        leaf = uint64(base + cell.places + place)
        if stops[leaf] < now:
            _stop_pixel(cell, pixels[uint64(cell.first_place + place)], stops[leaf], is_cubic)
            stops[leaf] = math.inf
    if _room(cell) <= _SLACK * cell.places:
        for node in range(cell.places - 1, 0, -1):
            left = uint64(base + 2 * node)
            stops[uint64(base + node)] = curves.lesser(stops[left], stops[left + uint64(1)])
        cell.is_tracked, cell.start = 1, now
        cell.trusted_until = -math.inf  # So its plan adds up the curves afresh.


@inline
def _fire(cell: Any, number: int, side: int, now: float, origin: int, out: Any, count: int) -> int:
    out[0][uint64(count)] = 2 * number + (side > 0)
    out[1][uint64(count)] = origin + math.ceil(now - curves.TIME_TOLERANCE)
    cell.fired += side
    return count + 1


@inline
def run_until(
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
            _stop_pixel(cell, pixels[uint64(cell.first_place + place)], now, is_cubic)
            next_stop = _set_stop(stops, cell, place, math.inf)
        now = due[uint64(number)] = _plan(cell, pixels, next_stop, is_cubic)
    return count


@inline
def fire_on_touch(
    cell: Any, number: int, now: float, origin: int, out: Any, count: int, is_cubic: bool
) -> int:
    """Rounding can put a crossing at exactly `now` a hair later, where it would be lost."""
    low, high = curves.band(cell.net, cell.fired, cell.step)
    side = curves.side_reached(curves.cubic_at(cell, now, is_cubic)[0], low, high)
    return _fire(cell, number, side, now, origin, out, count) if side else count


@inline
def start_cell(cell: Any, number: int, layout: Any, pixels: np.ndarray, stops: np.ndarray) -> None:
    """Done at a cell's first event, so that silent parts of the sensor cost nothing."""
    areas, first_places, threshold, _, _ = layout
    cell.step = threshold * areas[number]
    cell.first_place = first_places[number] - first_places[0]
    cell.places = first_places[number + 1] - first_places[number]
    for place in range(cell.first_place, cell.first_place + cell.places):
        curves.set_cubic(pixels[place], 0.0, curves.FLAT)
        pixels[place].least = pixels[place].most = 0
        pixels[place].gap = stops[2 * place] = stops[2 * place + 1] = math.inf


@inline
def set_curve(number: int, place: int, now: float, curve: Any, state: Any, is_cubic: bool) -> None:
    """Give a pixel the `continuation` of its event, and decide whether to track its cell."""
    cells, due, pixels, stops = state
    cubic, bounds, gap, duration = curve
    cell = cells[uint64(number)]
    pixel = pixels[uint64(cell.first_place + place)]
    _replace_curve(cell, pixel, now, cubic, bounds, is_cubic)
    pixel.gap = gap
    # Rounded down, so that late in a long recording no curve runs past its reach.
    stop_time = curves.greater(now, (now + duration) * (1 - 2.0**-52))
    stops[uint64(2 * cell.first_place + cell.places + place)] = stop_time
    if not cell.is_tracked and _room(cell) <= 0:
        _review(cell, now, pixels, stops, is_cubic)
    elif cell.is_tracked and _room(cell) > 2 * _SLACK * cell.places:
        cell.is_tracked, due[uint64(number)] = 0, math.inf
    if cell.is_tracked:
        trusted_until = now + curves.trusted_for(gap, is_cubic)
        cell.trusted_until = curves.lesser(cell.trusted_until, trusted_until)
        cell.last_event = now
        due[uint64(number)] = _plan(
            cell, pixels, _set_stop(stops, cell, place, stop_time), is_cubic
        )
