"""Why time goes back in a file. Sorting mends some causes, and would hide others."""

from collections.abc import Iterable

import numpy as np

from torchevdown.io._blocks import Block
from torchevdown.io._errors import EventFileError
from torchevdown.io._ordering import MAX_HELD_EVENTS, Clock

# In microseconds. Packets overlap by less, so a longer step back that lasts is the clock's own.
_LONGEST_OVERLAP = 100_000
_RECENT_EVENTS = 8


class _Disorder:
    """Figures on the late events of a whole file, gathered a block at a time."""

    def __init__(self, allowed: int) -> None:
        self.allowed = allowed
        self.events = self.falls = self.late = self.worst = 0
        self.start = self.end = 0
        self.first_late: int | None = None
        self.around_first = np.empty(0, np.int64)  # its time, after those just before it
        self.longest_return = 0  # the lateness that one step forward makes up
        self.sorted_by = {(name, sign) for name in "xyp" for sign in (1, -1)}
        self._varies: set[str] = set()
        self._recent: np.ndarray | None = None
        self._last_lateness = 0

    def add(self, events: np.ndarray) -> None:
        if self._recent is None:
            self._recent, self.start = events[:1], int(events["t"][0])
            self.end = self.start
        known = len(self._recent)
        both = np.concatenate([self._recent, events])
        t = both["t"][known:]
        lateness = np.maximum(np.maximum.accumulate(t), self.end) - t
        is_late = lateness > self.allowed
        if self.first_late is None and is_late.any():
            index = int(is_late.argmax())
            self.first_late = self.events + index
            self.around_first = both["t"][: known + index + 1][-_RECENT_EVENTS:]
        previous = np.append(self._last_lateness, lateness[:-1])
        self.longest_return = max(self.longest_return, int(previous[~is_late].max(initial=0)))
        self.falls += int((np.diff(both["t"][known - 1 :]) < -self.allowed).sum())
        for name in "xyp":
            steps = np.diff(both[name].astype(np.int32))
            for sign in (1, -1):
                if (sign * steps < 0).any():
                    self.sorted_by.discard((name, sign))
                    self._varies.add(name)
        self.events, self.late = self.events + len(t), self.late + int(is_late.sum())
        self.worst, self.end = max(self.worst, int(lateness.max())), max(self.end, int(t.max()))
        self._recent, self._last_lateness = both[-_RECENT_EVENTS:], int(lateness[-1])

    def sort_key(self) -> str | None:
        """The field that the events are sorted by, if there are too many for that to be chance."""
        keys = sorted(name for name, _ in self.sorted_by if name in self._varies)
        return keys[0] if keys and self.events >= 20 else None


def explain_disorder(
    blocks: Iterable[Block], clock: Clock, allowed: int, is_table: bool
) -> EventFileError:
    """The error for a file with an event that is later than `allowed`."""
    found = _Disorder(allowed)
    for block in blocks:
        clock.correct(block.events["t"], block.in_order)
        found.add(block.events)
    if found.first_late is None:
        return EventFileError("changed while it was being read")
    *before, after = found.around_first.tolist()
    fall = max(before) - after
    step = (
        f"at event {found.first_late:,}, where time goes back from {max(before):,} to {after:,} us"
    )

    is_shuffled = found.falls == 0 or found.falls > max(found.events // 20, 2)
    if key := found.sort_key():
        return _ask_to_sort(found, f"is sorted by {key}, and not by time")
    if is_shuffled:
        if not is_table and found.worst > 10 * _LONGEST_OVERLAP:
            return EventFileError(f"is corrupt, or in another format: its times jump about, {step}")
        return _ask_to_sort(found, f"is not in time order, first {step}")
    ahead = [time for time in before if time > after + allowed]
    if len(ahead) < len(before) and before[0] <= after and fall > _LONGEST_OVERLAP:
        return EventFileError(
            f"is corrupt: event {found.first_late - len(ahead):,} has the time {ahead[0]:,} us, "
            f"far ahead of those around it, which are near {after:,} us"
        )
    # Events that are only out of place end with a leap back to where time had got to.
    lasts = found.longest_return < max(fall // 4, 2 * allowed) and found.late > found.falls
    if lasts and (fall > _LONGEST_OVERLAP or after <= found.start + allowed):
        return EventFileError(
            f"its clock was reset {step}. Sorting would mix what came before with what came after: "
            "split the file there, or join the parts end to end",
            clock_resets="join",
        )
    if after < found.start - max(found.end - found.start, _LONGEST_OVERLAP):
        return EventFileError(f"is corrupt {step}, long before the recording starts")
    return _ask_to_sort(found, f"is not in time order, first {step}")


def _ask_to_sort(found: _Disorder, cause: str) -> EventFileError:
    cause += f". Events are up to {found.worst:,} us late, and {found.allowed:,} us is allowed"
    share_held = 2 * found.worst / max(found.end - found.start, 1)
    if found.events * min(share_held, 1) > MAX_HELD_EVENTS:
        return EventFileError(f"{cause}. They are too many to sort here: sort the file by time")
    return EventFileError(cause, max_disorder=found.worst)
