"""A table's unit of time: how it is spelled, and whether a guess at it is believable."""

import math
import re

import numpy as np

from torchevdown.io._blocks import MAX_TIME, Block, Size, check_times
from torchevdown.io._errors import EventFileError

UNIT_NAMES = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
MICROSECONDS = {"s": 1_000_000, "ms": 1_000, "us": 1, "ns": 1e-3}
_SPELLINGS = {
    "s": r"s|secs?|seconds?",
    "ms": r"ms|m(?:illi-?)?secs?|milli-?seconds?|millis",
    "us": r"[uµμ]s|(?:[uµμ]|micro-?)secs?|micro-?seconds?|micros",
    "ns": r"ns|n(?:ano-?)?secs?|nano-?seconds?|nanos",
}
UNIT_PATTERN = "|".join(_SPELLINGS.values())

# In events a second for each pixel of the sensor, as a mean over the recording.
_FASTEST = 1000
_SLOWEST = 0.05
_TYPICAL = 3
_FEWEST_EVENTS = 100  # of which a rate says anything
_MANY_EVENTS = 100_000
_LONG_SPAN = 1800e6
_LARGEST_SIDE = 2048  # An extent past it is from a stray.


def parse_unit(text: str) -> str | None:
    text = text.strip().lower()
    return next((unit for unit, words in _SPELLINGS.items() if re.fullmatch(words, text)), None)


def has_fractions(values: np.ndarray) -> bool:
    return values.dtype.kind == "f" and bool((np.floor(values) < values).any())


def is_date(value: float, unit: str) -> bool:
    """Whether a time counts from 1970 in this unit, to a day between 2001 and 2096."""
    return 1e15 <= value * MICROSECONDS[unit] < 4e15


def unknown_unit(reason: str, likeliest: str) -> EventFileError:
    return EventFileError(
        f"the time unit (s, ms, us or ns) is not stated, and {reason}", time_unit=likeliest
    )


def guess_unit(t: np.ndarray, pixels: float, is_usual_text: bool) -> str:
    """The unit of a table's first times. `is_usual_text` is for `t x y p` with no header."""
    if not np.isfinite(t).all():  # The conversion names a NaN.
        return "us"
    first = t[0].item()
    for unit in ("ms", "ns"):
        if is_date(first, unit):
            raise unknown_unit(f"{int(first)} looks like a date in {unit}", unit)
    if not has_fractions(t):
        return "us"
    # Cameras tick in microseconds, so steps this fine would be impossible in milliseconds.
    steps = np.diff(np.unique(t))
    if is_usual_text or is_date(first, "s") or (steps.size and np.median(steps) < 5e-4):
        return "s"
    times = t.astype(np.float64) - first
    if t.dtype == np.float64 and _are_whole(times * 1e6) and not _are_whole(times * 1e3):
        likeliest = "s"
    else:
        likeliest = _likeliest(("s", "ms", "us"), len(t) / max(np.ptp(times), 1e-9) / pixels)
    raise unknown_unit(f"times such as {t[-1]} fit more than one", likeliest)


def _are_whole(values: np.ndarray) -> bool:
    return bool((np.abs(values - np.rint(values)) < 1e-3).all())


def _likeliest(units: tuple[str, ...], events_per_tick: float) -> str:
    """The unit that gives a pixel the most ordinary rate."""
    rates = {unit: events_per_tick * 1e6 / MICROSECONDS[unit] for unit in units}
    return min(units, key=lambda unit: abs(math.log(rates[unit] / _TYPICAL)))


def to_microseconds(t: np.ndarray, unit: str, offset: int) -> np.ndarray:
    t, scale = np.ascontiguousarray(t), MICROSECONDS[unit]
    is_narrow = t.dtype.kind != "f" and t.itemsize <= 4
    if not (is_narrow and 2**32 * scale + abs(offset) < MAX_TIME):
        lowest, highest = t.min().item() * scale, t.max().item() * scale
        check_times(lowest, highest)
        check_times(lowest + offset, highest + offset)
    if t.dtype.kind == "f":
        t = np.rint(t.astype(np.float64, copy=False) * scale)
    elif unit == "ns":
        t = (t.astype(np.int64, copy=False) + 500) // 1000
    elif unit != "us":
        t = t.astype(np.int64, copy=False) * scale
    return (
        np.add(t, offset, dtype=np.int64, casting="unsafe")
        if offset
        else t.astype("i8", copy=False)
    )


class GuessedUnit:
    """Follows the events that a guessed unit gives, to see if a camera could have made them."""

    def __init__(self, unit: str, size: Size | None, least_extent: Size) -> None:
        self._unit, self._extent = unit, least_extent
        self._size = size if size and min(size) > 0 else None
        self._events = self._first = self._last = 0
        self._elapsed = 0  # the sum of the steps forward, which a clock reset does not shorten
        self._are_thousands = True

    def add(self, block: Block) -> None:
        t = block.events["t"]
        if not self._events:
            self._first = self._last = int(t[0])
        if block.in_order:
            self._elapsed += int(t[-1]) - min(self._last, int(t[0]))
        else:
            self._elapsed += int(np.diff(t, prepend=self._last).clip(0).sum())
        self._are_thousands = self._are_thousands and not ((t - self._first) % 1000).any()
        self._events, self._last = self._events + len(t), int(t[-1])
        if self._size is None and max(block.extent) <= _LARGEST_SIDE:
            self._extent = (
                max(self._extent[0], block.extent[0]),
                max(self._extent[1], block.extent[1]),
            )

    def objection(self) -> EventFileError | None:
        """The request for the unit, if the events so far are not believable in this one."""
        if self._events < _FEWEST_EVENTS or not self._elapsed:
            return None
        per_pixel = self._events / math.prod(self._size or self._extent)
        name, span = UNIT_NAMES[self._unit], self._last - self._first
        if self._unit == "us" and (rate := per_pixel / self._elapsed * 1e6) > _FASTEST:
            return unknown_unit(
                f"in {name} every pixel would give {rate:,.0f} events a second",
                "ms" if rate <= 1000 * _FASTEST else "s",
            )
        is_odd = self._are_thousands or (self._events >= _MANY_EVENTS and span > _LONG_SPAN)
        if is_odd and span > 0 and (rate := per_pixel / span * 1e6) < _SLOWEST:
            finer = ("ns",) if self._unit == "us" else ("ms", "us")
            return unknown_unit(
                f"in {name} it would last {span / 1e6:,.1f} s at {rate:.2g} events a second in "
                "each pixel, which is below a camera's noise",
                _likeliest(finer, per_pixel / span * MICROSECONDS[self._unit]),
            )
        return None
