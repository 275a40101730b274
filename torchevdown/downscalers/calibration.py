"""Find the value of a method's parameter that gives a wanted number of events."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from torchevdown.arguments import number
from torchevdown.events import Events, Form

# Relative to the target. The search stops at the first, and a miss by more than the second warns.
AIM, TOLERANCE = 0.005, 0.02
MOST_PASSES = 13


class Calibration(NamedTuple):
    """What `calibrate` set, and what that gave on its samples.

    `keep` is output events over input events, and `rate` is output events per second, or NaN for
    samples with no duration. `is_on_target` is false if no value came within 2% of the target.
    """

    parameter: str
    value: float
    keep: float
    rate: float
    is_on_target: bool
    passes: int


@dataclass(frozen=True)
class Knob:
    """A tunable of `owner`, with the positive values that give the fewest and the most events."""

    owner: torch.nn.Module
    name: str
    fewest_at: float
    most_at: float
    is_whole: bool = False

    def position(self) -> float:
        """The present value on a logarithmic scale from 0, the fewest events, to `span`."""
        low, high = sorted((self.fewest_at, self.most_at))
        value = min(high, max(low, getattr(self.owner, self.name).item()))
        return abs(math.log(value / self.fewest_at))

    @property
    def span(self) -> float:
        return abs(math.log(self.most_at / self.fewest_at))

    def value_at(self, position: float) -> float:
        if position >= self.span:
            return self.most_at
        value = self.fewest_at * (self.most_at / self.fewest_at) ** (position / self.span)
        return round(value) if self.is_whole else value


def find_calibration(
    trial: torch.nn.Module, knob: Knob, samples: Any, keep: float | None, rate: float | None
) -> Calibration:
    """Turns `knob`, which belongs to `trial`, so give it a copy of the downscaler."""
    if (keep is None) == (rate is None):
        raise ValueError("give exactly one of keep (a share) and rate (events per second)")
    unit, target = ("keep", keep) if rate is None else ("rate", rate)
    if (target := number(unit, target, 0)) == 0:
        raise ValueError(f"{unit} must be above 0")
    if unit == "keep" and target > 1:
        raise ValueError(f"keep={target:g} is out of range: it is a share, 0 to 1; 5% is keep=0.05")
    recordings = _recordings(samples)
    total, seconds = sum(map(len, recordings)), sum(map(_seconds, recordings))
    if unit == "rate" and not seconds > 0:
        raise ValueError("the samples span no time, so they have no rate; give longer ones")
    scale = total if unit == "keep" else seconds
    wanted = target * scale
    counts: dict[float, int] = {}

    def count_at(position: float) -> int:
        value = knob.value_at(position)
        if value not in counts:
            setattr(knob.owner, knob.name, value)
            counts[value] = sum(len(trial(events)) for events in recordings)
        return counts[value]

    is_in_range = _search(count_at, wanted, knob.position(), knob.span)
    value, count = min(counts.items(), key=lambda item: abs(item[1] - wanted))
    is_on_target = abs(count - wanted) <= TOLERANCE * wanted
    if not (is_in_range or is_on_target):
        ends = count_at(0), count_at(knob.span), *counts.values()
        raise ValueError(
            f"{unit}={target:g} is out of range: on these samples, {knob.name} reaches "
            f"{unit}={min(ends) / scale:.4g} to {unit}={max(ends) / scale:.4g}"
        )
    reached_rate = count / seconds if seconds else math.nan
    return Calibration(knob.name, value, count / total, reached_rate, is_on_target, len(counts))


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
        Form.of(events)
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
    times = Form.of(events).columns(events).t
    return (int(times.max()) - int(times.min())) / 1e6
