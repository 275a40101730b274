"""What the study measures on events. Times are in microseconds, and sizes `(width, height)`."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from torchevdown._arguments import whole_number
from torchevdown._checks import check_events
from torchevdown._events import LATEST_TIME, EventFormat, Events
from torchevdown._grid import Size, as_sensor_size

if TYPE_CHECKING:
    from torchevdown.methods import Method

__all__ = [
    "Density",
    "events_per_sample",
    "run_time",
    "signed_count_correlation",
    "span",
    "synaptic_operations",
    "temporal_density",
]


class Density(NamedTuple):
    """A temporal density.

    Attributes:
        mean: The share of pixel-by-millisecond bins that hold an event.
        deviation: Its standard deviation across pixels.
    """

    mean: float
    deviation: float


def events_per_sample(samples: Sequence[np.ndarray | Events]) -> float:
    """Count events.

    Args:
        samples: Recordings. Empty ones count too.

    Returns:
        The mean number of events in one.

    Raises:
        ValueError: If there are no samples.
    """
    if len(samples) == 0:
        raise ValueError("there are no samples to count")
    return sum(len(_times(events)) for events in samples) / len(samples)


def span(events: np.ndarray | Events) -> tuple[int, int]:
    """Find when a recording starts and ends.

    Args:
        events: In any order.

    Returns:
        The first event's time, and the time just after the last one's. `(0, 0)` for no events.
    """
    times = _times(events)
    return (int(times.min()), int(times.max()) + 1) if len(times) else (0, 0)


def temporal_density(
    events: np.ndarray | Events, size: Sequence[int], during: tuple[int, int] | None = None
) -> Density:
    """The share of pixel-by-millisecond bins that hold an event.

    Args:
        events: A recording.
        size: Of its sensor.
        during: The start and end of the time to cover. By default, the events' own `span`. Give a
            downscaler's output the `span` of its input, so that silence counts.

    Returns:
        The mean over pixels, and the deviation across them.

    Raises:
        ValueError: If an event is off the sensor.
    """
    size = as_sensor_size(size)
    start, stop = during or span(events)
    pixels, times, _ = _parts(events, size)
    bins = max(1, math.ceil((stop - start) / 1000))
    inside = (start <= times) & (times < start + bins * 1000)
    hit = np.sort(pixels[inside] * bins + (times[inside] - start) // 1000)
    active = hit[np.diff(hit, prepend=-1) > 0]  # Ten times as fast as np.unique's hashing.
    shares = np.bincount(active // bins, minlength=size[0] * size[1]) / bins
    return Density(float(shares.mean()), float(shares.std()))


def signed_count_correlation(
    a: np.ndarray | Events, b: np.ndarray | Events, size: Sequence[int], window: int = 10_000
) -> float:
    """Pearson's correlation of ON minus OFF counts, for each cell and `window`.

    Args:
        a: A recording.
        b: Another, on the same clock.
        size: Of the sensor of both.
        window: The windows run from the earliest event of either recording to the latest.

    Returns:
        From -1 to 1. It is 0 where a recording has no variation, such as when it is empty.

    Raises:
        ValueError: If an event is off the sensor.
    """
    size = as_sensor_size(size)
    window = whole_number("window (in microseconds)", window, 1, LATEST_TIME)
    parts = _parts(a, size), _parts(b, size)
    pixels, times, signs = (np.concatenate(columns) for columns in zip(*parts, strict=True))
    if len(times) == 0:
        return 0.0
    windows, cells = (times - times.min()) // window, size[0] * size[1]
    # Only the bins that hold an event are stored; the others add nothing to these sums.
    bins, which = np.unique(windows * cells + pixels, return_inverse=True)
    halves = slice(len(parts[0][0])), slice(len(parts[0][0]), None)
    counts = np.stack([np.bincount(which[half], signs[half], len(bins)) for half in halves])
    sums = counts.sum(1)
    covariance = counts @ counts.T - np.outer(sums, sums) / (float(windows.max() + 1) * cells)
    scale = covariance[0, 0] * covariance[1, 1]
    return float(covariance[0, 1] / math.sqrt(scale)) if scale > 0 else 0.0


def run_time(
    downscaler: Callable[[Any], object],
    samples: Sequence[np.ndarray | Events],
    repeats: int = 3,
    clock: Callable[[], float] = time.perf_counter,
) -> float:
    """Time a downscaler.

    Args:
        downscaler: It is called once first, so compiling does not count.
        samples: The recordings to give it.
        repeats: The best of this many passes counts.
        clock: Gives the time in seconds.

    Returns:
        Seconds of computing for each second of data.

    Raises:
        ValueError: If the samples hold no events.
    """
    seconds = sum(stop - start for start, stop in map(span, samples)) / 1e6
    if seconds == 0:
        raise ValueError("there are no events to time")
    downscaler(samples[0])  # Compiles the loops.
    passes = []
    for _ in range(whole_number("repeats", repeats, 1, 10**6)):
        start = clock()
        for events in samples:
            downscaler(events)
        passes.append(clock() - start)
    return min(passes) / seconds


def synaptic_operations(downscaler: Method, events: np.ndarray | Events) -> int | None:
    """Count the synapses that events cross in a `LIFPool`: the paper's stand-in for energy.

    Args:
        downscaler: Any method.
        events: Its input.

    Returns:
        One for each event, or two with mutual inhibition. `None` for any other method.
    """
    mutual = getattr(downscaler, "mutual", None)
    return None if mutual is None else len(_times(events)) * (2 if mutual else 1)


def _times(events: np.ndarray | Events) -> np.ndarray:
    return EventFormat.of(events).columns(events).t


def _parts(events: np.ndarray | Events, size: Size) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each event's pixel number, time and sign."""
    columns = EventFormat.of(events).columns(events)
    if len(columns.t):
        check_events(columns, size)
    pixels = columns.y.astype(np.int64) * size[0] + columns.x.astype(np.int64)
    return pixels, columns.t.astype(np.int64), np.where(columns.p > 0, 1, -1)
