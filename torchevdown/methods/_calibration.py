"""Find the value of a method's parameter that gives a wanted number of events."""

from __future__ import annotations

import copy
import math
import warnings
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from torchevdown._arguments import number
from torchevdown._events import EventFormat, Events
from torchevdown.errors import BudgetMissed, BudgetOutOfRange
from torchevdown.methods._settings import Tunable

if TYPE_CHECKING:
    from torchevdown.methods._base import Method

# Relative to the target. The search stops at the first, and a miss by more than the second warns.
AIM, TOLERANCE = 0.005, 0.02
MOST_PASSES = 13


class Calibration(NamedTuple):
    """What `calibrate` set, and what that gave on its samples.

    Attributes:
        parameter: The name of the setting.
        value: What it now is.
        keep: Output events over input events.
        rate: Output events per second, or NaN for samples with no duration.
        is_on_target: False if no value came within 2% of the target.
        passes: How many times the samples were downscaled.
    """

    parameter: str
    value: float
    keep: float
    rate: float
    is_on_target: bool
    passes: int


class _Scale:
    """A tunable's values on a logarithmic scale from 0, the fewest events, to `span`."""

    def __init__(self, tunable: Tunable) -> None:
        self._tunable = tunable
        self.span = abs(math.log(tunable.most_at / tunable.fewest_at))

    def position_of(self, value: float) -> float:
        low, high = sorted((self._tunable.fewest_at, self._tunable.most_at))
        return abs(math.log(min(high, max(low, value)) / self._tunable.fewest_at))

    def value_at(self, position: float) -> float:
        fewest_at, most_at = self._tunable.fewest_at, self._tunable.most_at
        if position >= self.span:
            return most_at
        value = fewest_at * (most_at / fewest_at) ** (position / self.span)
        return round(value) if self._tunable.is_whole else value


def calibrate_on_samples(
    down: Method, samples: Any, keep: float | None, rate: float | None
) -> None:
    _tunable_of(down)
    _checked_budget(keep, rate)
    recordings = _recordings(samples)
    total, seconds = sum(map(len, recordings)), sum(map(_seconds, recordings))

    def count(trial: Method) -> int:
        return sum(len(trial(events)) for events in recordings)

    calibrate_by_counting(down, count, total, seconds, keep, rate)


def calibrate_by_counting(
    down: Method,
    count: Callable[[Method], int],
    events: int,
    seconds: float,
    keep: float | None = None,
    rate: float | None = None,
) -> Calibration:
    """Calibrate on input that is not held in memory, such as a large file.

    Args:
        down: The downscaler to tune, as `calibrate` does.
        count: Takes a copy of it with a trial value, and returns that copy's output count.
        events: The length of the input.
        seconds: Its duration.
        keep: The wanted output events over input events.
        rate: In place of `keep`: the wanted output events per second.

    Returns:
        What it set and reached, which is also `down.calibration`.

    Raises:
        BudgetOutOfRange, TypeError, ValueError: As for `calibrate`.
    """
    unit, target = _checked_budget(keep, rate)
    if unit == "rate" and not seconds > 0:
        raise ValueError("the samples span no time, so they have no rate; give longer ones")
    trial = copy.deepcopy(down)
    trial._prefer_speed()
    owner, name, tunable = _tunable_of(trial)
    scale, per = _Scale(tunable), events if unit == "keep" else seconds
    wanted = target * per
    counts: dict[float, int] = {}

    def count_at(position: float) -> int:
        value = scale.value_at(position)
        if value not in counts:
            setattr(owner, name, value)
            counts[value] = count(trial)
        return counts[value]

    is_in_range = _search(count_at, wanted, scale.position_of(owner.tuned), scale.span)
    value, reached = min(counts.items(), key=lambda item: abs(item[1] - wanted))
    is_on_target = abs(reached - wanted) <= TOLERANCE * wanted
    if not (is_in_range or is_on_target):
        ends = count_at(0), count_at(scale.span), *counts.values()
        raise BudgetOutOfRange(
            f"{unit}={target:g} is out of range: on these samples, {name} reaches "
            f"{unit}={min(ends) / per:.4g} to {unit}={max(ends) / per:.4g}"
        )
    if not is_on_target:
        warnings.warn(
            f"the event count steps over {unit}={target:g}; the nearest is "
            f"{unit}={reached / per:.4g}, at {name}={value:.6g}",
            BudgetMissed,
            stacklevel=4,
        )
    setattr(_tunable_of(down)[0], name, value)
    mean_rate = reached / seconds if seconds else math.nan
    found = Calibration(name, value, reached / events, mean_rate, is_on_target, len(counts))
    down.calibration = found
    return found


def _tunable_of(down: Method) -> tuple[Method, str, Tunable]:
    if (found := down._tunable()) is None:
        raise TypeError(
            f"{type(down).__name__} has no threshold or weight to calibrate; choose a method "
            "that has one, or chain this one with RandomSample"
        )
    return found


def _checked_budget(keep: float | None, rate: float | None) -> tuple[str, float]:
    if (keep is None) == (rate is None):
        raise ValueError("give exactly one of keep (a share) and rate (events per second)")
    unit, target = ("keep", keep) if rate is None else ("rate", rate)
    if (target := number(unit, target, 0)) == 0:
        raise ValueError(f"{unit} must be above 0")
    if unit == "keep" and target > 1:
        raise ValueError(f"keep={target:g} is out of range: it is a share, 0 to 1; 5% is keep=0.05")
    return unit, target


def _search(count_at: Callable[[float], int], wanted: float, position: float, span: float) -> bool:
    """Try positions near the wanted count. False if an end of the scale stopped it.

    Counts are close to a power of the value, so it draws lines through their logarithms.
    """
    sides: dict[bool, tuple[float, float]] = {}
    slope, stride, least_miss = 1.5, 0.75, math.inf
    for _ in range(MOST_PASSES):
        count = count_at(position)
        if abs(count - wanted) <= max(AIM * wanted, 0.5):
            break
        miss = math.log((count + 0.5) / (wanted + 0.5))
        is_over = miss > 0
        previous, sides[is_over] = sides.get(is_over), (position, miss)
        if len(sides) == 2:
            (low, under), (high, over) = sides[False], sides[True]
            # A line that gained little has met a step in the counts, which only halving finds.
            is_smooth = previous is None or abs(miss) < least_miss / 2
            position = low + (high - low) * (under / (under - over) if is_smooth else 0.5)
        elif position == (0 if is_over else span):
            return False
        else:
            if previous is not None:
                slope = max((miss - previous[1]) / (position - previous[0]), 1e-9)
            # A short stride, since far too sensitive a setting is slow and fills the memory.
            stride = min(abs(miss) / slope, max(2 * stride, 0.2))
            position = min(span, max(0, position - math.copysign(stride, miss)))
        least_miss = min(least_miss, abs(miss))
    return True


def _recordings(samples: Any) -> list[Any]:
    """The non-empty recordings, in a list because each pass goes through them again."""
    if _is_recording(samples) or _is_labelled(samples):
        samples = [samples]
    if isinstance(samples, str) or not (
        isinstance(samples, Iterable) or hasattr(samples, "__getitem__")
    ):
        raise TypeError(
            "samples must be a recording, or an iterable of recordings or of (events, label) "
            f"pairs, got {type(samples).__name__}"
        )
    recordings = [sample[0] if _is_labelled(sample) else sample for sample in samples]
    for events in recordings:
        EventFormat.of(events)
    if not any(map(len, recordings)):
        raise ValueError("the samples hold no events to calibrate on")
    return [events for events in recordings if len(events)]


def _is_recording(value: Any) -> bool:
    return isinstance(value, Events) or (isinstance(value, np.ndarray) and value.dtype != object)


def _is_labelled(value: Any) -> bool:
    if not (isinstance(value, tuple | list) and len(value) == 2 and _is_recording(value[0])):
        return False
    label = value[1]  # It can be an array too, such as a one-hot vector or a table of boxes.
    fields = getattr(getattr(label, "dtype", None), "names", None) or ()
    return not (isinstance(label, Events) or "p" in fields)


def _seconds(events: Any) -> float:
    times = EventFormat.of(events).columns(events).t
    return (int(times.max()) - int(times.min())) / 1e6
