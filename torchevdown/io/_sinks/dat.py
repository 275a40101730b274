"""Prophesee DAT, version 2."""

from pathlib import Path

import numpy as np

from torchevdown.io._blocks import Size
from torchevdown.io._errors import EventFileError
from torchevdown.io._formats.stamp import make_stamp
from torchevdown.io._ordering import CLOCK_PERIOD, MAX_GAP_AT_WRAP

_MAX_SIDE = 1 << 14
_EVENT_KIND = b"\x00\x08"  # Event2d, of 8 bytes


class FileSink:
    def __init__(self, path: Path, size: Size, template: object) -> None:
        if max(size) > _MAX_SIDE:
            raise EventFileError(f"DAT holds at most {_MAX_SIDE} pixels a side: use another format")
        self._size = size
        self._file = path.open("wb")
        self._offset: int | None = None
        self._latest = 0

    def append(self, events: np.ndarray) -> None:
        t = events["t"]
        if self._offset is None:
            first = int(t[0])
            self._offset = 0 if 0 <= first < CLOCK_PERIOD else first
            self._latest = first - self._offset
            self._write_header(self._offset)
        if self._offset:
            t = t - self._offset
        if (latest := int(t[-1])) >= CLOCK_PERIOD:
            _check_wraps(np.append(self._latest, t))
        self._latest = latest
        address = events["p"].astype("<u4")
        for name in "yx":
            address <<= 14
            address |= events[name].view(np.uint16)
        records = np.empty((len(t), 2), "<u4")
        records[:, 0], records[:, 1] = t, address
        self._file.write(records.data)

    def _write_header(self, offset: int) -> None:
        width, height = self._size
        header = (
            "% Data file containing Event2D events.\n% Version 2\n"
            f"% Height {height}\n% Width {width}\n"
            f"% {make_stamp(self._size)}\n% time_offset_us {offset}\n"
        )
        self._file.write(header.encode() + _EVENT_KIND)

    def finish(self) -> None:
        if self._offset is None:
            self._write_header(0)

    def close(self) -> None:
        self._file.close()


def _check_wraps(t: np.ndarray) -> None:
    """Refuse times that the reader could not get back from a 32-bit clock."""
    gaps, wraps = np.diff(t), np.diff(t // CLOCK_PERIOD) > 0
    if (gaps >= np.where(wraps, MAX_GAP_AT_WRAP, CLOCK_PERIOD - MAX_GAP_AT_WRAP)).any():
        raise EventFileError(
            f"DAT's clock wraps every 71 minutes, and cannot do so in a silence of over "
            f"{MAX_GAP_AT_WRAP // 10**6} s: use another format"
        )
