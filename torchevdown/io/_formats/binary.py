"""Parts that binary formats share: a header of text lines, then records of one size."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from torchevdown.io._blocks import BLOCK_EVENTS, Size
from torchevdown.io._errors import EventFileError

# The first record may start with the marker's byte too, so a line must also look like text.
_TEXT_LINE = re.compile(rb".(?:[\t -~]{3}[^\x00-\x08\x0e-\x1f]*|[\t -~]{1,2}\r?|\r)\n")
_LAST_LINES = ("end", "!end-header", "end of ascii header")
_MAX_LINE_BYTES = 1 << 20


class Header(NamedTuple):
    lines: list[str]
    length: int

    def value(self, key: str) -> str | None:
        """What follows ``key`` on the first line that starts with it, in lower case."""
        for line in self.lines:
            if match := re.fullmatch(rf"{key}[:\s]+(.*)", line.lower()):
                return match[1]
        return None


def read_header(path: Path, marker: bytes) -> Header:
    """The lines that start with ``marker``, without it."""
    lines: list[str] = []
    length = 0
    with path.open("rb") as file:
        while (line := file.readline(_MAX_LINE_BYTES)).startswith(marker):
            if not _TEXT_LINE.fullmatch(line):
                if _TEXT_LINE.fullmatch(line + b"\n"):
                    raise EventFileError("is truncated: it ends inside its header")
                break
            lines.append(line[1:].decode(errors="replace").strip())
            length += len(line)
            if lines[-1].lower() in _LAST_LINES:
                break
    return Header(lines, length)


def prophesee_size(header: Header) -> Size | None:
    """The size in any of the three ways that RAW and DAT headers spell it."""
    settings = dict(re.findall(r"(\w+)=(\d+)", header.value("format") or ""))
    for width, height in (
        (header.value("geometry") or "").partition("x")[::2],
        (settings.get("width"), settings.get("height")),
        (header.value("width"), header.value("height")),
    ):
        if width and height and width.strip().isdecimal() and height.strip().isdecimal():
            return int(width), int(height)
    return None


class Records:
    """The rest of a file from ``start``, which must be whole records."""

    def __init__(self, path: Path, start: int, dtype: np.dtype) -> None:
        self._path, self._start, self._dtype = path, start, dtype
        self.count, excess = divmod(path.stat().st_size - start, dtype.itemsize)
        if excess:
            raise EventFileError(
                f"is truncated: its last record has {excess} of {dtype.itemsize} bytes"
            )

    def __iter__(self) -> Iterator[tuple[np.ndarray, float]]:
        """Runs of records, each with the fraction read so far."""
        with self._path.open("rb") as file:
            file.seek(self._start)
            for start in range(0, self.count, BLOCK_EVENTS):
                records = np.empty(min(BLOCK_EVENTS, self.count - start), self._dtype)
                if file.readinto(records.view(np.uint8).data) != records.nbytes:
                    raise EventFileError("was truncated while it was being read")
                yield records, (start + len(records)) / self.count
