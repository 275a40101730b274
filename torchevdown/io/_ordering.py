"""Blocks in file order become chunks in time order."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from torchevdown.io._blocks import check_times, join
from torchevdown.io._errors import EventFileError

CLOCK_PERIOD = 1 << 32
# A longer silence across a wrap cannot be told from a clock that was reset.
MAX_GAP_AT_WRAP = 1 << 28
MAX_HELD_EVENTS = 1 << 22

_LEAST_WRAP = CLOCK_PERIOD - MAX_GAP_AT_WRAP


class TooLate(Exception):
    """An event is later than is allowed. It takes a look at the whole file to say why."""


class Clock:
    """Unwraps a 32-bit microsecond counter, signed or not, and can carry on across a reset.

    A step back of more than `reset_step` is a reset.
    """

    def __init__(self, reset_step: float | None = None) -> None:
        self.resets = 0
        self._reset_step = reset_step
        self._wraps = 0
        self._shift = 0
        self._last: int | None = None

    def correct(self, t: np.ndarray, in_order: bool) -> bool:
        """Correct `t` in place, and return whether it is still known to be in order."""
        previous = int(t[0]) if self._last is None else self._last
        self._last = int(t[-1])
        shift = self._shift
        if in_order and t[0] >= previous and self._last - previous <= _LEAST_WRAP:
            if shift:
                t += shift
            return True
        steps = np.diff(t, prepend=previous)
        changes = np.zeros_like(steps)
        for index in np.flatnonzero(np.abs(steps) > _LEAST_WRAP):
            # A leap forward undoes a wrap: it is a late event from just before it.
            wraps = 1 if steps[index] < 0 else -1
            if abs(steps[index]) <= CLOCK_PERIOD and self._wraps + wraps >= 0:
                self._wraps += wraps
                changes[index] = wraps * CLOCK_PERIOD
        if self._reset_step is not None:
            resets = np.flatnonzero(steps + changes < -self._reset_step)
            changes[resets] = 1 - steps[resets]
            self.resets += len(resets)
        if not changes.any():
            t += shift
            return in_order
        t += shift + changes.cumsum()
        self._shift += int(changes.sum())
        check_times(int(t.min()), int(t.max()))
        return False


class Sorter:
    """Holds events back until none can come before them. Ordered input is never copied."""

    def __init__(self, max_disorder: int) -> None:
        self._max_disorder = max_disorder
        self._held: deque[np.ndarray] = deque()
        self._held_events = 0
        self._released_until: int | None = None

    def push(self, events: np.ndarray, in_order: bool) -> Iterator[np.ndarray]:
        count = len(events)
        if not in_order or (self._held and events["t"][0] < self._held[-1]["t"][-1]):
            events = self._merge(events)
        self._held.append(events)
        self._held_events += count
        safe_until = int(events["t"][-1]) - self._max_disorder
        while len(self._held) > 1 and (
            self._held[0]["t"][-1] <= safe_until or self._held_events > MAX_HELD_EVENTS
        ):
            chunk = self._held.popleft()
            self._held_events -= len(chunk)
            self._released_until = int(chunk["t"][-1])
            yield chunk

    def flush(self) -> Iterator[np.ndarray]:
        while self._held:
            yield self._held.popleft()

    def _merge(self, events: np.ndarray) -> np.ndarray:
        """Sort the new events together with those held events that they overtake."""
        self._check_disorder(events["t"])
        earliest = events["t"].min()
        too_late = self._released_until is not None and earliest < self._released_until
        if too_late or self._held_events > MAX_HELD_EVENTS:
            raise EventFileError(
                f"putting the events in order would hold more than {MAX_HELD_EVENTS} at once"
            )
        parts = [events]
        while self._held and self._held[-1]["t"][-1] > earliest:
            chunk = self._held.pop()
            settled = np.searchsorted(chunk["t"], earliest, side="right")
            parts.append(chunk[settled:])
            if settled:
                # A small view would keep the whole of a large chunk alive.
                rest = chunk[:settled]
                self._held.append(rest if 2 * settled > len(chunk) else rest.copy())
        merged = join(parts[::-1])
        return merged.take(np.argsort(merged["t"], kind="stable"))

    def _check_disorder(self, t: np.ndarray) -> None:
        latest = np.maximum.accumulate(t)
        if self._held:
            np.maximum(latest, self._held[-1]["t"][-1], out=latest)
        if (latest - t).max() > self._max_disorder:
            raise TooLate
