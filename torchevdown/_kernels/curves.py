"""Cubic pieces of brightness curves, and when they leave a band.

A cubic is `(c0, c1, c2, c3)`, in powers of the time since its start. A line has `c2 = c3 = 0`, and
`is_cubic=False` skips the work on them.
"""

import math
from typing import Any

import numpy as np

from torchevdown._kernels.compiler import inline, rare
from torchevdown._kernels.event_count import TOLERANCE

Cubic = tuple[float, float, float, float]
FLAT = (0.0, 0.0, 0.0, 0.0)
CUBIC_FIELDS = [("start", "f8"), ("c0", "f8"), ("c1", "f8"), ("c2", "f8"), ("c3", "f8")]

# In microseconds. A crossing on a whole microsecond stays there, whatever rounding did to it.
TIME_TOLERANCE = 1e-6
# Doubles hold every whole microsecond up to here.
LONGEST_SPAN = 2**53


def check_span(span: int, longest: int = LONGEST_SPAN) -> None:
    if span >= longest:
        raise ValueError(
            f"these events span {span} microseconds, and LogLuminance takes less than {longest} "
            "here; check that t is in microseconds, or split the recording"
        )


@inline
def lesser(a: float, b: float) -> float:
    """One instruction, where `min` takes several to deal with NaN."""
    return a if a < b else b


@inline
def greater(a: float, b: float) -> float:
    return a if a > b else b


@inline
def cubic_of(record: Any) -> Cubic:
    return record.c0, record.c1, record.c2, record.c3


@inline
def set_cubic(record: Any, start: float, cubic: Cubic) -> None:
    record.start = start
    record.c0, record.c1, record.c2, record.c3 = cubic


@inline
def value(cubic: Cubic, time: float) -> float:
    return cubic[0] + time * (cubic[1] + time * (cubic[2] + time * cubic[3]))


@inline
def shifted(cubic: Cubic, time: float, is_cubic: bool) -> Cubic:
    """The same curve, counted from `time`."""
    c0, c1, c2, c3 = cubic
    if not is_cubic:
        return c0 + time * c1, c1, 0.0, 0.0
    return value(cubic, time), c1 + time * (2 * c2 + 3 * c3 * time), c2 + 3 * c3 * time, c3


@inline
def cubic_at(record: Any, now: float, is_cubic: bool) -> Cubic:
    return shifted(cubic_of(record), now - record.start, is_cubic)


@inline
def plus(a: Cubic, b: Cubic) -> Cubic:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3]


@inline
def minus(a: Cubic, b: Cubic) -> Cubic:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2], a[3] - b[3]


@inline
def trusted_for(length: float, is_cubic: bool) -> float:
    """How long a running sum stays exact enough once a piece of this length has been in it.

    The piece leaves a rounding error behind, which grows as (time / length) ** degree.
    """
    return length * (30.0 if is_cubic else 10_000.0)


@inline
def inner_slope(gap: float, step: float, next_gap: float, next_step: float) -> float:
    """PCHIP's slope at the knot between two pieces: a weighted harmonic mean, or 0 at a turn."""
    weight, next_weight = 2 * next_gap + gap, next_gap + 2 * gap
    product = step * next_step
    slope = (weight + next_weight) * product
    slope /= weight * gap * next_step + next_weight * next_gap * step
    return slope if product > 0 else 0.0


@inline
def end_slope(gap: float, step: float, other_gap: float, other_step: float) -> float:
    """PCHIP's slope at the free end of a piece, from that piece and its one neighbour."""
    secant, other_secant = step / gap, other_step / other_gap
    slope = ((2 * gap + other_gap) * secant - gap * other_secant) / (gap + other_gap)
    # SciPy caps it only after a turn. Without one it is below twice the secant anyway.
    return lesser(greater(slope, lesser(3 * secant, 0.0)), greater(3 * secant, 0.0))


@inline
def hermite(gap: float, step: float, first_slope: float, last_slope: float) -> Cubic:
    """The piece that starts at 0 and has risen by `step` after `gap`."""
    rate = 1 / gap
    secant = step * rate
    bend = first_slope + last_slope - 2 * secant
    return 0.0, first_slope, (secant - first_slope - bend) * rate, bend * rate * rate


@inline
def band(net: float, fired: float, step: float) -> tuple[float, float]:
    """Where a cell fires, relative to the sum of its pixels' levels at their last events."""
    return (fired - 1) * step - net, (fired + 1) * step - net


@inline
def side_reached(level: float, low: float, high: float) -> int:
    return int(level >= high - TOLERANCE) - int(level <= low + TOLERANCE)


@inline
def may_leave(cubic: Cubic, length: float, low: float, high: float, is_cubic: bool) -> bool:
    """A quick test that is never wrongly false: a cubic stays among its Bezier points."""
    end = shifted(cubic, length, is_cubic)
    least, most = lesser(cubic[0], end[0]), greater(cubic[0], end[0])
    if is_cubic:
        third = length * (1 / 3)
        early, late = cubic[0] + cubic[1] * third, end[0] - end[1] * third
        least, most = lesser(least, lesser(early, late)), greater(most, greater(early, late))
    return lesser(least - low, high - most) <= TOLERANCE


@inline
def turning_points(cubic: Cubic) -> tuple[float, float]:
    """Where the slope is zero after the start, in order. Infinite where there is no such place."""
    _, c1, c2, c3 = cubic
    half_sum = -(c2 + math.copysign(np.sqrt(c2 * c2 - 3 * c3 * c1), c2))
    one, other = half_sum / (3 * c3), c1 / half_sum
    one, other = (one if one > 0 else math.inf), (other if other > 0 else math.inf)
    return lesser(one, other), greater(one, other)


@rare
def first_exit(
    cubic: Cubic, start: float, end: float, low: float, high: float, is_cubic: bool
) -> tuple[float, int]:
    """The first time from `start` to `end` at `high` (+1) or `low` (-1); or `end` and 0."""
    left, left_level = start, value(cubic, start)
    side = side_reached(left_level, low, high)
    if side != 0:
        return start, side
    first_turn, second_turn = turning_points(cubic) if is_cubic else (start, start)
    for limit in (first_turn, second_turn, end):
        right = lesser(limit, end)
        if right <= left:
            continue
        right_level = value(cubic, right)
        side = side_reached(right_level, low, high)
        if side != 0:
            target = high if side > 0 else low
            if abs(right_level - target) <= TOLERANCE:
                return right, side
            guess = left + (right - left) * (target - left_level) / (right_level - left_level)
            return (_root(cubic, target, side, left, right, guess) if is_cubic else guess), side
        left, left_level = right, right_level
    return end, 0


@inline
def _root(cubic: Cubic, target: float, side: int, left: float, right: float, time: float) -> float:
    """Newton's method on a monotonic stretch, halving it whenever a step would leave it."""
    for _ in range(100):
        level, slope, _, _ = shifted(cubic, time, True)
        is_past = (level - target) * side > 0
        left, right = (left, time) if is_past else (time, right)
        correction = (level - target) / slope
        if abs(correction) <= 1e-8 + 1e-15 * time:
            return time - correction
        time -= correction
        if not left < time < right:
            time = (left + right) / 2
    return time
