"""Log-luminance offline: sort the events by cell, then sweep one running polynomial a cell."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy import uint64

from torchevdown._kernels import curves
from torchevdown._kernels.cells import Block, Cells
from torchevdown._kernels.compiler import fixed_types, inline, kernel, kernel_variant
from torchevdown._kernels.curves import CUBIC_FIELDS, FLAT, Cubic

# One for each event of a cell. A pixel's simultaneous events all count towards the last of them.
_KNOT = np.dtype([("step", "i4"), ("following", "i4")], align=True)
_NO_KNOT, _MERGED = -1, -2
# One for each pixel of a cell that has events: its present piece, which ends at the knot `end`.
_PIXEL = np.dtype(
    [*CUBIC_FIELDS, ("end_slope", "f8"), ("gap", "f8"), ("end", "i4"), ("place", "i4")], align=True
)


class InterpolatingCells(Cells):
    """Takes the whole recording in one `feed`."""

    def __init__(
        self, areas: np.ndarray, threshold: float, is_cubic: bool, shift: int, origin: int
    ) -> None:
        super().__init__()
        self._areas, self._threshold, self._is_cubic = areas, threshold, is_cubic
        self._shift, self._origin = shift, origin

    def feed(self, blocks: Iterable[Block]) -> None:
        ends = np.zeros(len(self._areas), np.int64)
        for keys, times in blocks:
            if len(keys):
                longest = min(curves.LONGEST_SPAN, 1 << (63 - self._shift))
                curves.check_span(int(times[-1]) - self._origin, longest)
                _tally(keys, self._shift, ends)
        total, busiest = _counts_to_starts(ends)
        if busiest >= 2**31:
            raise ValueError("one cell has over 2**31 events; split the recording")
        entries = np.empty(total, np.int64)
        for keys, times in blocks:
            _sort_by_cell(keys, times, self._shift, self._origin, ends, entries)

        places = 1 << (self._shift - 1)
        scratch = np.empty(busiest, _KNOT), np.empty(places, _PIXEL), np.zeros(places, np.int32)
        sweep = _sweep_cubic if self._is_cubic else _sweep_linear
        out, done = self.output, 0
        while True:
            done, out.count = sweep(
                entries, ends, done, self._areas, self._threshold, self._shift, self._origin,
                scratch, out.keys, out.times, out.count,
            )  # fmt: skip
            if done == len(ends):
                return
            out.grow()


@kernel
def _tally(keys: np.ndarray, shift: int, counts: np.ndarray) -> None:
    for index in range(len(keys)):
        counts[uint64(keys[index] >> shift)] += 1


@kernel
def _counts_to_starts(counts: np.ndarray) -> tuple[int, int]:
    total = busiest = 0
    for cell in range(len(counts)):
        count, counts[cell] = counts[cell], total
        total, busiest = total + count, max(busiest, count)
    return total, busiest


@kernel
def _sort_by_cell(
    keys: np.ndarray,
    times: np.ndarray,
    shift: int,
    origin: int,
    ends: np.ndarray,
    entries: np.ndarray,
) -> None:
    """An entry is its event's key, with the time in place of the cell."""
    for index in range(len(keys)):
        key = keys[index]
        cell = uint64(key >> shift)
        entries[uint64(ends[cell])] = (times[index] - origin) << shift | key & ((1 << shift) - 1)
        ends[cell] += 1


@inline
def _link_knots(entries: np.ndarray, shift: int, scratch: Any) -> int:
    """Chain each pixel's knots from `pixel.end` on, and return the number of pixels."""
    knots, pixels, number_at = scratch
    used = 0
    for index in range(len(entries) - 1, -1, -1):
        entry, knot = entries[uint64(index)], knots[uint64(index)]
        place = uint64((entry & ((1 << shift) - 1)) >> 1)
        step = 2 * (entry & 1) - 1
        number = uint64(number_at[place])
        # Numbers left over from earlier cells are told apart here, so nothing needs clearing.
        if number >= uint64(used) or uint64(pixels[number].place) != place:
            number = number_at[place] = uint64(used)
            pixels[number].place, pixels[number].end = place, _NO_KNOT
            pixels[number].start = -1.0
            used += 1
        pixel = pixels[number]
        time = float(entry >> shift)
        if pixel.start == time:
            knots[uint64(pixel.end)].step += step
            knot.following = _MERGED
        else:
            knot.step, knot.following = step, pixel.end
            pixel.start, pixel.end = time, index
    return used


@inline
def _open_piece(
    pixel: Any,
    now: float,
    last_step: float,
    is_first: bool,
    entries: np.ndarray,
    knots: np.ndarray,
    shift: int,
    is_cubic: bool,
) -> Cubic:
    """Start the pixel's piece that runs from `now` to its knot `end`."""
    cubic, gap = FLAT, math.inf
    if pixel.end != _NO_KNOT:
        knot = knots[uint64(pixel.end)]
        end_time = float(entries[uint64(pixel.end)] >> shift)
        gap, step = end_time - now, float(knot.step)
        if is_cubic and knot.following != _NO_KNOT:
            next_gap = float(entries[uint64(knot.following)] >> shift) - end_time
            next_step = float(knots[uint64(knot.following)].step)
            first = (
                curves.end_slope(gap, step, next_gap, next_step) if is_first else pixel.end_slope
            )
            pixel.end_slope = curves.inner_slope(gap, step, next_gap, next_step)
            cubic = curves.hermite(gap, step, first, pixel.end_slope)
        elif is_cubic and not is_first:
            last = curves.end_slope(gap, step, pixel.gap, last_step)
            cubic = curves.hermite(gap, step, pixel.end_slope, last)
        else:
            cubic = (0.0, step / gap, 0.0, 0.0)
    pixel.gap = gap
    curves.set_cubic(pixel, now, cubic)
    return cubic


@inline
def _sum_afresh(pixels: np.ndarray, used: int, now: float, is_cubic: bool) -> tuple[Cubic, float]:
    total, shortest = FLAT, math.inf
    for number in range(used):
        total = curves.plus(total, curves.cubic_at(pixels[number], now, is_cubic))
        shortest = curves.lesser(shortest, pixels[number].gap)
    return total, now + curves.trusted_for(shortest, is_cubic)


@inline
def _sweep_cell(
    entries: np.ndarray,
    cell: int,
    step: float,
    shift: int,
    origin: int,
    scratch: Any,
    out_keys: np.ndarray,
    out_times: np.ndarray,
    count: int,
    is_cubic: bool,
) -> int:
    """Returns the new length of the output, or -1 if it did not fit."""
    knots, pixels, number_at = scratch
    used = _link_knots(entries, shift, scratch)
    now = net = fired = 0.0
    for number in range(used):
        pixel = pixels[number]
        if pixel.start == 0:  # Events at the first timestamp are a jump.
            knot = knots[pixel.end]
            net += knot.step
            pixel.end, knot.following = knot.following, _MERGED
        _open_piece(pixel, now, 0.0, True, entries, knots, shift, is_cubic)
    total, trusted_until = FLAT, -1.0

    for index in range(len(entries)):
        entry, knot = entries[index], knots[index]
        time = float(entry >> shift)
        if time > trusted_until:
            total, trusted_until = _sum_afresh(pixels, used, now, is_cubic)
        low, high = curves.band(net, fired, step)
        delay = 0.0
        while curves.may_leave(total, time - now, low, high, is_cubic):
            delay, side = curves.first_exit(total, delay, time - now, low, high, is_cubic)
            if side == 0:
                break
            if count == len(out_keys):
                return -1
            out_keys[count] = 2 * cell + (side > 0)
            out_times[count] = origin + int(now) + math.ceil(delay - curves.TIME_TOLERANCE)
            count += 1
            fired += side
            low, high = curves.band(net, fired, step)
        total, now = curves.shifted(total, time - now, is_cubic), time
        if knot.following != _MERGED:
            pixel = pixels[uint64(number_at[uint64((entry & ((1 << shift) - 1)) >> 1)])]
            ended = curves.cubic_at(pixel, now, is_cubic)
            net += knot.step
            pixel.end = knot.following
            opened = _open_piece(pixel, now, knot.step, False, entries, knots, shift, is_cubic)
            total = curves.plus(total, curves.minus(opened, ended))
            trusted_until = curves.lesser(
                trusted_until, now + curves.trusted_for(pixel.gap, is_cubic)
            )
    return count


def _sweep_for(is_cubic: bool) -> Any:
    @fixed_types
    @kernel_variant("cubic" if is_cubic else "linear")
    def sweep(
        entries: np.ndarray,
        ends: np.ndarray,
        first_cell: int,
        areas: np.ndarray,
        threshold: float,
        shift: int,
        origin: int,
        scratch: Any,
        out_keys: np.ndarray,
        out_times: np.ndarray,
        count: int,
    ) -> tuple[int, int]:
        """Returns how many cells were done before the output was full, and its length."""
        for cell in range(first_cell, len(ends)):
            start = ends[cell - 1] if cell else 0
            if start < ends[cell]:
                new_count = _sweep_cell(
                    entries[start : ends[cell]], cell, threshold * areas[cell], shift, origin,
                    scratch, out_keys, out_times, count, is_cubic,
                )  # fmt: skip
                if new_count < 0:
                    return cell, count
                count = new_count
        return len(ends), count

    return sweep


_sweep_linear, _sweep_cubic = _sweep_for(False), _sweep_for(True)
