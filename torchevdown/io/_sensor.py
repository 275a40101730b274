"""The sensor's edge: where the events put it, and what to do about those that lie past it."""

from typing import NoReturn

import numpy as np

from torchevdown.io._blocks import MAX_SIDE, Findings, Size, fits
from torchevdown.io._errors import EventFileError, counted

# A scene has gaps and lone events too, and to drop those would lose data. So an event is a stray
# only far beyond all others, or beyond a busy edge and a gap that should hold this many events:
# few if the edge is a known camera's, and otherwise many.
_FEW_MISSING, _MANY_MISSING = 50, 2000
_CAMERA_SIDES = (
    frozenset({128, 240, 304, 320, 346, 640, 1280}),
    frozenset({128, 180, 240, 260, 320, 480, 720}),
)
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
        most_strays = allowance(self.events)
        across, down = (counts.nonzero()[0][-most_strays - 1 :] for counts in self._per_line)
        if not len(across) or not len(down):
            return None
        width = _side(self._per_line[0], across, most_strays, _CAMERA_SIDES[0], int(down[0]))
        height = _side(self._per_line[1], down, most_strays, _CAMERA_SIDES[1], int(across[0]))
        return max(width, self._settled[0]), max(height, self._settled[1])


def _side(
    counts: np.ndarray,
    last_occupied: np.ndarray,
    most_strays: int,
    camera_sides: frozenset[int],
    other_side: int,
) -> int:
    """One more than the last line with events, passing over those that are plainly strays."""
    lines, totals = last_occupied.tolist(), counts[last_occupied].tolist()
    side, strays = lines[-1] + 1, 0
    for index in range(len(lines) - 1, 0, -1):
        if (strays := strays + totals[index]) > most_strays:
            break
        edge = lines[index - 1] + 1
        gap = lines[index] - edge
        if gap < 8 and edge not in camera_sides:
            continue
        is_camera = edge in camera_sides
        is_far = gap >= (edge // 4 if is_camera else max(3 * edge, 2 * other_side, 128))
        # A low quartile, so that neither a hot pixel nor a fading object passes for a busy edge.
        last_lines = np.sort(counts[max(edge - 8, 0) : edge])
        missing = last_lines[len(last_lines) // 4] * (gap + 1)
        if (is_far and counts[:edge].sum() >= _FEW_MISSING * strays) or missing >= strays * (
            _FEW_MISSING if is_camera else _MANY_MISSING
        ):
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
