"""Prophesee RAW, as EVT2."""

from pathlib import Path

import numpy as np

from torchevdown.io._blocks import Size
from torchevdown.io._errors import EventFileError
from torchevdown.io._formats.stamp import make_stamp

_TIME_HIGH = 8 << 28
_HIGH_MASK = (1 << 28) - 1
_EVT2_PERIOD = 1 << 34
_EVT2_MAX_SIDE = 1 << 11
_EVT2_MAX_SPAN = 1 << 45  # about a year; each period of silence costs two words


class FileSink:
    """EVT2, whose clock runs for 4.8 hours and so needs no filler words in a gap."""

    def __init__(self, path: Path, size: Size, template: object) -> None:
        if max(size) > _EVT2_MAX_SIDE:
            raise EventFileError(
                f"RAW holds at most {_EVT2_MAX_SIDE} pixels a side: use another format"
            )
        self._size = size
        self._file = path.open("wb")
        self._offset: int | None = None
        self._high = -1

    def append(self, events: np.ndarray) -> None:
        if self._offset is None:
            first = int(events["t"][0])
            self._offset = 0 if 0 <= first < _EVT2_PERIOD else first
            self._write_header(self._offset)
        t = events["t"] - self._offset
        if t[-1] >= _EVT2_MAX_SPAN:
            raise EventFileError("RAW cannot hold a span of over 407 days: use another format")
        cuts = np.flatnonzero(np.diff(t // _EVT2_PERIOD)) + 1
        for part, times in zip(np.split(events, cuts), np.split(t, cuts), strict=True):
            self._write_period(part, times)

    def _write_header(self, offset: int) -> None:
        width, height = self._size
        lines = [
            "evt 2.0",
            f"format EVT2;height={height};width={width}",
            f"geometry {width}x{height}",
            make_stamp(self._size),
            f"time_offset_us {offset}",
            "end",
        ]
        self._file.write("".join(f"% {line}\n" for line in lines).encode())

    def _write_period(self, events: np.ndarray, t: np.ndarray) -> None:
        """Write events between which the clock does not wrap."""
        high = t >> 6
        first = int(high[0])
        # Decoders see a wrap only where the clock steps from its top to its bottom.
        lead = [_HIGH_MASK, 0] * ((first >> 28) - (max(self._high, 0) >> 28))
        if self._high < 0 and first & 0xFF == ord("%"):
            lead = [first - 1]  # or some decoders would take the first word for a header line
        self._file.write((np.array(lead, "<u4") | _TIME_HIGH).data)

        words = (t & 63).astype("<u4") << 22
        for name, shift in (("p", 28), ("x", 11), ("y", 0)):
            words |= events[name].astype("<u4") << shift
        ticks = np.flatnonzero(np.diff(high, prepend=self._high))
        self._file.write(np.insert(words, ticks, high[ticks] & _HIGH_MASK | _TIME_HIGH).data)
        self._high = int(high[-1])

    def finish(self) -> None:
        if self._offset is None:
            self._write_header(0)

    def close(self) -> None:
        self._file.close()
