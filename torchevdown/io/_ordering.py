"""Blocks in file order become chunks in time order."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from torchevdown.io._errors import EventFileError

CLOCK_PERIOD = 1 << 32
# A longer silence across a wrap cannot be told from a clock that was reset.
MAX_GAP_AT_WRAP = 1 << 28
MAX_HELD_EVENTS = 1 << 22


class Clock:
    """Unwraps a 32-bit microsecond counter, signed or not."""

    def __init__(self) -> None:
        self._wraps = 0
        self._last: int | None = None

    def unwrap(self, t: np.ndarray, in_order: bool) -> bool:
        """Correct ``t`` in place, and return whether it is still known to be in order."""
        previous = int(t[0]) if self._last is None else self._last
        self._last = int(t[-1])
        if in_order and not self._wraps and t[0] >= previous:
            return True
        steps = np.diff(t, prepend=previous)
        t += self._wraps * CLOCK_PERIOD
        for index in np.flatnonzero(np.abs(steps) > CLOCK_PERIOD - MAX_GAP_AT_WRAP):
            # A leap forward undoes a wrap: it is a late event from just before it.
            change = 1 if steps[index] < 0 else -1
            if abs(steps[index]) <= CLOCK_PERIOD and self._wraps + change >= 0:
                self._wraps += change
                t[index:] += change * CLOCK_PERIOD
                in_order = False
        return in_order


class Sorter:
    """Holds events back until none can come before them. Ordered input is never copied."""

    def __init__(self, max_disorder: int) -> None:
        self._max_disorder = max_disorder
        self._held: deque[np.ndarray] = deque()
        self._held_events = 0
        self._released_until: int | None = None
        self._seen = 0

    def push(self, events: np.ndarray, in_order: bool) -> Iterator[np.ndarray]:
        count = len(events)
        if not in_order or (self._held and events["t"][0] < self._held[-1]["t"][-1]):
            events = self._merge(events)
        self._held.append(events)
        self._held_events += count
        self._seen += count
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
        merged = np.concatenate(parts[::-1])
        return merged.take(np.argsort(merged["t"], kind="stable"))

    def _check_disorder(self, t: np.ndarray) -> None:
        latest = np.maximum.accumulate(t)
        if self._held:
            np.maximum(latest, self._held[-1]["t"][-1], out=latest)
        lateness = latest - t
        worst = int(lateness.argmax())
        if lateness[worst] > self._max_disorder:
            raise EventFileError(
                f"time goes back by {lateness[worst]} us at event {self._seen + worst + 1}, more "
                f"than the {self._max_disorder} us allowed: the file is unsorted or corrupt",
                max_disorder=int(lateness[worst]),
            )
