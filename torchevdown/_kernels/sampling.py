"""Thin checked events in place: move the kept ones to the front, and count them."""

import math

import numpy as np
from numpy import float32, int64, uint64

from torchevdown._kernels.columns import EventColumns, length, read, write
from torchevdown._kernels.compiler import inline

# Activity reaches this many cells each way, which makes a 7x7 patch.
RADIUS = 3
_SIDE = 2 * RADIUS + 1
# In time constants. It leaves float32 room for e**28 events in one patch.
_LONGEST_GROWTH = 60


@inline
def _mixed(bits: uint64) -> uint64:
    """The first two rounds of SplitMix64's mixing, which are all that the high bits need."""
    bits = (bits ^ (bits >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    return (bits ^ (bits >> uint64(27))) * uint64(0x94D049BB133111EB)


@inline
def _draw(seed: int, x: uint64, y: uint64, t: int64, p: int64) -> float:
    """A number from 0 up to 1 that looks random, but depends only on the seed and the event."""
    place = x << uint64(17) | y << uint64(1) | uint64(p > 0)
    bits = _mixed(uint64(seed) + uint64(1)) + place * uint64(0xD1B54A32D192ED03)
    bits = _mixed(bits + uint64(t) * uint64(0x9E3779B97F4A7C15))
    return float(int64(bits >> uint64(11))) * 2.0**-53


def floor_times(events: EventColumns, step: int) -> None:
    start = end = read(events, 0)[2] // step * step
    for index in range(length(events)):
        x, y, t, p = read(events, index)
        if t >= end:
            start = t // step * step
            end = start + step
        write(events, index, x, y, start, p)


def keep_every_kth(events: EventColumns, k: float, first: float) -> tuple[int, float]:
    """`first` is how many events to let by. Also returns that number for the next chunk."""
    count = index = 0
    while index + math.ceil(first) < length(events):
        skipped = math.ceil(first)
        x, y, t, p = read(events, index + skipped)
        write(events, count, x, y, t, p)
        count, index = count + 1, index + skipped + 1
        first = (first - skipped) + (k - 1)
    return count, first - (length(events) - index)


def keep_at_random(events: EventColumns, probability: float, seed: int) -> int:
    count = 0
    for index in range(length(events)):
        x, y, t, p = read(events, index)
        write(events, count, x, y, t, p)
        count += int(_draw(seed, x, y, t, p) < probability)
    return count


def keep_where_dense(
    events: EventColumns,
    threshold: float,
    seed: int,
    decay: int,
    weights: np.ndarray,
    activity: np.ndarray,
    pitch: int,
    epoch: int,
) -> tuple[int, int]:
    """Also returns the new `epoch`.

    `activity` is an OFF and an ON image with a margin of RADIUS, in rows of `pitch`. The Gaussian
    is separable, so an event spreads along its row and gathers along its column. Nothing decays:
    instead new events grow with the time since `epoch`.
    """
    count, rate, plane = 0, 1 / decay, uint64(len(activity) // 2)
    for index in range(length(events)):
        x, y, t, p = read(events, index)
        if t - epoch > _LONGEST_GROWTH * decay:
            _fade(activity, math.exp((epoch - t) * rate))
            epoch = t
        growth = math.exp(float32((t - epoch) * rate))
        corner = uint64(p > 0) * plane + y * uint64(pitch) + x
        around = growth
        for offset in range(_SIDE):
            around += weights[offset] * activity[corner + uint64(offset * pitch + RADIUS)]
        for offset in range(_SIDE):
            activity[corner + uint64(RADIUS * pitch + offset)] += weights[offset] * growth
        write(events, count, x, y, t, p)
        count += int(_draw(seed, x, y, t, p) * threshold * growth < around)
    return count, epoch


@inline
def _fade(activity: np.ndarray, share: float) -> None:
    for index in range(len(activity)):
        left = activity[index] * share
        activity[index] = left if left > 1e-12 else 0  # Denormal numbers are slow.
