"""Parts that binary formats share: a header of text lines, then records of one size."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from torchevdown.io._blocks import BLOCK_EVENTS, Findings
from torchevdown.io._errors import EventFileError, counted

# The first record may start with the marker's byte too, so a line must also look like text.
_TEXT_LINE = re.compile(rb".(?:[\t -~]{3}[^\x00-\x08\x0e-\x1f]*|[\t -~]{1,2}\r?|\r)\n")
_FIELD = re.compile(r"([^:\s]*)[:\s]*(.*)", re.DOTALL)
_LAST_LINES = ("end", "!end-header", "end of ascii header")
_MAX_LINE_BYTES = 1 << 20
# After a power cut, a file can end in sectors of zeros where its data never arrived.
_SECTOR = 512


class Header(NamedTuple):
    lines: list[str]
    fields: dict[str, str]  # each line's first word, and the rest of it, in lower case
    length: int
    following: bytes  # the first bytes after it


def read_header(path: Path, marker: bytes) -> Header:
    """The lines that start with `marker`, without it."""
    lines: list[str] = []
    fields: dict[str, str] = {}
    length = 0
    with path.open("rb") as file:
        while (line := file.readline(_MAX_LINE_BYTES)).startswith(marker):
            if not _TEXT_LINE.fullmatch(line):
                if _TEXT_LINE.fullmatch(line + b"\n") and lines:
                    raise EventFileError("is truncated: it ends inside its header")
                break
            lines.append(text := line[1:].decode(errors="replace").strip())
            length += len(line)
            fields.setdefault(*_FIELD.findall(text.lower())[0])
            if text.lower() in _LAST_LINES:
                break
        file.seek(length)
        return Header(lines, fields, length, file.read(2))


class Ends(NamedTuple):
    """Positions in a file. All three are the same unless it ends in a padding of zeros."""

    data: int  # after the last byte that is not zero
    written: int  # up to here, zeros may be a part of the last record
    file: int


def find_ends(file: IO[bytes], start: int) -> Ends:
    end = length = file.seek(0, os.SEEK_END)
    step = _SECTOR
    while end > start:
        file.seek(first := max(end - step, start))
        end, step = first + len(file.read(end - first).rstrip(b"\0")), 1 << 20
        if end > first:
            break
    if length - end < _SECTOR:
        return Ends(length, length, length)
    return Ends(end, end + -end % _SECTOR, length)


class Records(NamedTuple):
    """The whole records from `start` to the end of a file."""

    path: Path
    start: int
    dtype: np.dtype
    zeros_are_data: bool = False

    def runs(self, findings: Findings) -> Iterator[tuple[np.ndarray, float]]:
        """Runs of records, each with the fraction read so far."""
        width = self.dtype.itemsize
        with self.path.open("rb", buffering=0) as file:
            end, written, length = find_ends(file, self.start)
            total, excess = divmod(length - self.start, width)
            if end < length and not self.zeros_are_data:
                total = min(-((self.start - end) // width), (written - self.start) // width)
                findings.cut = f"it ends in {length - end:,} zero bytes"
            elif excess:
                findings.cut = f"its last record has {counted(excess, 'byte')} of {width}"
            file.seek(self.start)
            for first in range(0, total, BLOCK_EVENTS):
                records = np.empty(min(BLOCK_EVENTS, total - first), self.dtype)
                rest = records.view(np.uint8).data
                while rest:
                    if not (count := file.readinto(rest)):
                        raise EventFileError("was truncated while it was being read")
                    rest = rest[count:]
                yield records, (first + len(records)) / total
