"""The sensor's edge: where the events put it, and what to do about those that lie past it."""

from typing import NoReturn

import numpy as np

from torchevdown.io._blocks import MAX_SIDE, Findings, Size, fits
from torchevdown.io._errors import EventFileError, counted

# A gap is real if the lines before it suggest that it would otherwise hold this many events.
_EVENTS_MISSING = 50
# So many events show where the bulk lies, and later ones within it need no counting.
_ENOUGH_EVENTS = 1 << 15


def allowance(total: int) -> int:
    """How many of a file's events, or of its words, may be dropped as strays."""
    return max(10, total // 10_000)


class Extent:
    """Finds the smallest sensor that holds all events but a few strays."""

    def __init__(self) -> None:
        self.events = 0
        self._counted = 0
        self._per_line = [np.zeros(0, np.int64)] * 2
        self._settled: Size = (0, 0)

    def add(self, x: np.ndarray, y: np.ndarray, extent: Size) -> None:
        if self._counted >= _ENOUGH_EVENTS:
            self._settled, self._counted = self.size() or (0, 0), 0
        self.events += len(x)
        if fits(extent, self._settled):
            return
        self._counted += len(x)
        for axis, values in enumerate((x, y)):
            before = self._per_line[axis]
            counts = np.bincount(values.view(np.uint16), minlength=len(before))[:MAX_SIDE]
            counts[: len(before)] += before
            self._per_line[axis] = counts

    def size(self) -> Size | None:
        """None if no event has both coordinates on a possible sensor."""
        width, height = (
            max(_side(counts, allowance(self.events)), settled)
            for counts, settled in zip(self._per_line, self._settled, strict=True)
        )
        return (width, height) if width and height else None


def _side(counts: np.ndarray, most_strays: int) -> int:
    """One more than the last line with events, less any beyond a gap too wide for chance."""
    lines = counts.nonzero()[0][-most_strays - 1 :].tolist()
    side = lines[-1] + 1 if lines else 0
    strays = 0
    for index in range(len(lines) - 1, 0, -1):
        strays += counts[lines[index]]
        if strays > most_strays:
            break
        edge, gap = lines[index - 1] + 1, lines[index] - lines[index - 1] - 1
        if gap < 2:
            continue
        # The median, so that a hot pixel does not pass for a busy edge.
        before = sorted(counts[max(edge - max(gap, 8), 0) : edge].tolist())
        is_far = gap >= max(edge, 64) and sum(before) >= _EVENTS_MISSING * strays
        if is_far or (edge >= 32 and before[len(before) // 2] * gap >= _EVENTS_MISSING * strays):
            side = edge
    return side


def on_sensor(events: np.ndarray, size: Size) -> np.ndarray:
    """The events that lie on the sensor."""
    x, y = events["x"].view(np.uint16), events["y"].view(np.uint16)
    return events.take(np.flatnonzero((x < size[0]) & (y < size[1])))


def may_count_from_one(findings: Findings) -> bool:
    return findings.lowest is not None and min(findings.lowest) > 0


def refuse_strays(
    strays: int, extent: Extent, size: Size, size_source: str, stated: Size | None, from_one: bool
) -> NoReturn:
    """Say that too many events lie off the sensor, with the option that would take them in."""
    cause = (
        f"has {counted(strays, 'event')} of {extent.events:,} outside the {size[0]}x{size[1]} "
        f"sensor that the {size_source} gives"
    )
    needed = extent.size()
    if needed is None or fits(needed, size):
        raise EventFileError(f"is corrupt: it {cause}")
    cause += f": they reach x = {needed[0] - 1} and y = {needed[1] - 1}"
    if from_one:
        raise EventFileError(f"{cause}, and none has the coordinate 0", origin=1)
    larger = max(needed[0], size[0]), max(needed[1], size[1])
    sizes = [other for other in (stated, (size[1], size[0])) if other and fits(needed, other)]
    raise EventFileError(cause, sensor_size=[*sizes, larger][0])
