"""Neurons that inhibit their surroundings. There is no clock: only its own events touch a neuron.

Inhibition only grows between a neuron's events, apart from its decay. So each neuron keeps a lower
bound on its threshold, and most events cost one decay and one comparison.

An inhibitory current is the same arithmetic. The membrane is linear, so its potential is the trace
of its own events less its response to the inhibition, and that response can stand in the threshold.
"""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy import float32, int64, uint32, uint64

from torchevdown._kernels.cells import Block, Cells
from torchevdown._kernels.compiler import inline, kernel, prefetch

# A running majority vote finds a hot pixel: `leader` is its place in the cell, and `lead` how far
# it is ahead of the cell's other pixels together.
NEURON = np.dtype(
    [
        ("time", "i8"),
        ("v", "f4"),
        ("bound", "f4"),
        ("floor", "f4"),
        ("leader", "u2"),
        ("lead", "i2"),
    ],
    align=True,
)
HOT_LEAD, LONGEST_LEAD = 8, 16
# Spikes summed with the decay of the inhibition, and with that of the membrane.
TRACE = np.dtype([("time", "i8"), ("slow", "f4"), ("fast", "f4")], align=True)
RULE = np.dtype(
    [
        *((name, "f4") for name in ("own", "neighbour", "wide", "threshold_rate")),
        *((name, "i8") for name in ("is_current", "tile", "width", "shift", "has_lone_pixels")),
    ],
    align=True,
)

# A decay is the product of two table entries, for the low and the high bits of the time.
_LOW_BITS, _LOW_ENTRIES, _HIGH_ENTRIES = 10, 1024, 4096
_LONGEST_DECAY = _LOW_ENTRIES * _HIGH_ENTRIES - 1
# Smaller values are cleared, since denormal numbers are slow.
_NEGLIGIBLE = 1e-9
_AHEAD, _NEURONS_IN_CACHE = 12, 2**14


@lru_cache(maxsize=8)
def decay_table(tau: float) -> np.ndarray:
    times = np.append(np.arange(_LOW_ENTRIES), np.arange(_HIGH_ENTRIES) << _LOW_BITS)
    decays = np.exp(-times / tau)
    return np.where(decays < _NEGLIGIBLE, 0, decays).astype(np.float32)


class AdaptiveCells(Cells):
    """All the cells of a sensor. `floors` and `areas` are by cell, and `rule` is one `RULE`."""

    def __init__(
        self,
        rule: np.ndarray,
        floors: np.ndarray,
        areas: np.ndarray,
        size: tuple[int, int],
        taus: tuple[float, float],
        origin: int,
    ) -> None:
        super().__init__()
        (width, height), tile = size, rule["tile"].item()
        # Both kinds of trace have a margin, so that a spike at the edge is no special case.
        near = np.zeros(2 * (width + 2) * (height + 2), TRACE)
        wide = np.zeros((width // tile + 3) * (height // tile + 3), TRACE)
        self._arguments = (
            origin, rule, floors, areas, *map(decay_table, taus),
            np.zeros(2 * width * height, NEURON), near, wide,
        )  # fmt: skip

    def feed(self, blocks: Iterable[Block]) -> None:
        out = self.output
        for keys, times in blocks:
            out.reserve(len(keys))
            out.count = _run(keys, times, *self._arguments, out.keys, out.times, out.count)


@inline
def _decay(table: np.ndarray, elapsed: int) -> float32:
    time = uint64(min(elapsed, _LONGEST_DECAY))
    high = uint64(_LOW_ENTRIES) + (time >> uint64(_LOW_BITS))
    return table[time & uint64(_LOW_ENTRIES - 1)] * table[high]


@inline
def _inhibition(trace: Any, now: int, tables: Any, is_current: bool) -> float32:
    elapsed = now - trace.time
    value = trace.slow * _decay(tables[1], elapsed)
    return value - trace.fast * _decay(tables[0], elapsed) if is_current else value


@inline
def _add_spike(trace: Any, weight: float32, now: int, tables: Any, is_current: bool) -> None:
    elapsed, trace.time = now - trace.time, now
    trace.slow = trace.slow * _decay(tables[1], elapsed) + weight
    if is_current:
        trace.fast = trace.fast * _decay(tables[0], elapsed) + weight


@inline
def _fires(neuron: Any, number: int, now: int, rule: Any, tables: Any, traces: Any) -> bool:
    """Compare with the true threshold, and renew the bound."""
    near, wide = traces
    is_current, tile = rule.is_current != 0, uint32(rule.tile)
    row, column = divmod(uint32(number >> 1), uint32(rule.width))
    near_pitch, wide_pitch = 2 * (rule.width + 2), uint32(rule.width) // tile + 3
    near_at = (row + 1) * near_pitch + 2 * (column + 1) + (number & 1)
    wide_at = (row // tile + 1) * wide_pitch + column // tile + 1
    inhibition = _inhibition(near[uint64(near_at)], now, tables, is_current)
    inhibition += _inhibition(wide[uint64(wide_at)], now, tables, is_current)
    threshold = neuron.floor + inhibition if is_current else max(neuron.floor, inhibition**2)
    if neuron.v < threshold:
        neuron.bound = threshold
        return False
    for down in range(-1, 2):
        for across in range(-1, 2):
            weight = rule.own if down == 0 and across == 0 else rule.neighbour
            at = uint64(near_at + down * near_pitch + 2 * across)
            _add_spike(near[at], weight, now, tables, is_current)
            at = uint64(wide_at + down * wide_pitch + across)
            _add_spike(wide[at], rule.wide, now, tables, is_current)
    if is_current:
        neuron.v, neuron.bound = inhibition, threshold
    else:
        neuron.v, neuron.bound = 0, (inhibition + rule.own + rule.wide) ** 2
    return True


@kernel
def _run(
    keys: np.ndarray,
    times: np.ndarray,
    origin: int,
    rules: np.ndarray,
    floors: np.ndarray,
    areas: np.ndarray,
    fast: np.ndarray,
    slow: np.ndarray,
    neurons: np.ndarray,
    near: np.ndarray,
    wide: np.ndarray,
    out_keys: np.ndarray,
    out_times: np.ndarray,
    count: int,
) -> int:
    """Takes keys of pixels, and returns the new length of the output, which must have room."""
    rule = rules[0]
    shift, rate = rule.shift, rule.threshold_rate
    is_current, has_lone_pixels = rule.is_current != 0, rule.has_lone_pixels != 0
    place_mask = (1 << min(shift - 1, 16)) - 1
    is_large = len(neurons) > _NEURONS_IN_CACHE
    for index in range(len(keys)):
        if is_large and index + _AHEAD < len(keys):
            ahead = keys[uint64(index + _AHEAD)]
            prefetch(neurons, (ahead >> shift) * 2 + (ahead & 1))
        key, now = keys[uint64(index)], times[uint64(index)] - origin
        number, pixel = (key >> shift) * 2 + (key & 1), key >> 1 & place_mask
        neuron = neurons[uint64(number)]
        leader = pixel if neuron.lead == 0 else int64(neuron.leader)
        lead = min(neuron.lead + 2 * (pixel == leader) - 1, LONGEST_LEAD)
        counts = (pixel != leader) | (lead <= HOT_LEAD) | is_current
        if has_lone_pixels:
            counts |= areas[uint64(number >> 1)] == 1
        elapsed = now - neuron.time
        left = neuron.v * _decay(fast, elapsed)
        v = (left if left > float32(_NEGLIGIBLE) else float32(0)) + float32(counts)
        # A straight line stays under the decay, and the last factor under its rounding.
        bound = max(neuron.bound * (float32(0.99999) - float32(elapsed) * rate), neuron.floor)
        neuron.time, neuron.v, neuron.bound = now, v, bound
        neuron.leader, neuron.lead = leader, lead
        if v >= bound:
            neuron.floor = floors[uint64(number >> 1)]
            if _fires(neuron, number, now, rule, (fast, slow), (near, wide)):
                out_keys[uint64(count)], out_times[uint64(count)] = number, now + origin
                count += 1
    return count
