"""Prophesee RAW: EVT2 and EVT3 are read, and EVT2 is written.

eventcv decodes small files, and starts at once. It keeps the whole of a file resident and decodes
it twice, so large files go through compiled loops, which are slower to start.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from torchevdown.io.blocks import BLOCK_EVENTS, EVENT_DTYPE, Block, Size, Source
from torchevdown.io.errors import EventFileError
from torchevdown.io.formats.binary import Header, Records, prophesee_size, read_header
from torchevdown.io.formats.library import eventcv_blocks
from torchevdown.io.formats.stamp import make_stamp, read_stamp
from torchevdown.io.options import TableOptions

SMALL_FILE_BYTES = 16 << 20

_WORDS: dict[str, np.dtype] = {"EVT2": np.dtype("<u4"), "EVT3": np.dtype("<u2")}
_WORD_TYPES = {"EVT2": (0, 1, 8, 10, 14, 15), "EVT3": (0, 2, 3, 4, 5, 6, 7, 8, 10, 14, 15)}
_TIME_HIGH = 8 << 28
_HIGH_MASK = (1 << 28) - 1
_EVT2_PERIOD = 1 << 34
_EVT2_MAX_SIDE = 1 << 11
_EVT2_MAX_SPAN = 1 << 45  # about a year; each period of silence costs two words


def open_source(path: Path, options: TableOptions) -> Source:
    header = read_header(path, b"%")
    encoding = _encoding(header)
    words = Records(path, header.length, _WORDS[encoding])
    is_ours = read_stamp("\n".join(header.lines)) is not None
    offset = (header.value("time_offset_us") or "") if is_ours else "0"
    if not offset.removeprefix("-").isdecimal() or len(offset) > 17:
        raise EventFileError("is corrupt: its header has no valid time_offset_us")

    def blocks() -> Iterator[Block]:
        if path.stat().st_size > SMALL_FILE_BYTES or _data_starts_like_header(path, header):
            return _compiled_blocks(words, encoding, int(offset))
        for run, _ in words:
            _check_word_types(run, encoding)
        return eventcv_blocks(path, int(offset))

    return Source(encoding, prophesee_size(header), blocks)


def _encoding(header: Header) -> str:
    named = (header.value("format") or "").partition(";")[0].strip().upper()
    numbered = header.value("evt")
    stated = {named, f"EVT{numbered}".removesuffix(".0") if numbered else ""} - {""}
    if not stated:
        raise EventFileError("is not Prophesee RAW: no '% evt' or '% format' line starts it")
    if len(stated) > 1 or not stated <= _WORDS.keys():
        name = min(stated - _WORDS.keys() or {"both EVT2 and EVT3"}).replace("EVT21", "EVT2.1")
        raise EventFileError(f"its encoding is {name}; only EVT2 and EVT3 are read")
    return stated.pop()


def _data_starts_like_header(path: Path, header: Header) -> bool:
    """eventcv would skip such data up to the next newline."""
    with path.open("rb") as file:
        file.seek(header.length)
        return file.read(1) == b"%"


def _check_word_types(words: np.ndarray, encoding: str) -> None:
    types = words >> (8 * words.itemsize - 4)
    present = int(np.bitwise_or.reduce(np.left_shift(1, types, dtype=words.dtype)))
    if unknown := present & ~sum(1 << kind for kind in _WORD_TYPES[encoding]):
        raise EventFileError(
            f"is corrupt: {encoding} has no word of type {unknown.bit_length() - 1:#x}"
        )


def _compiled_blocks(words: Records, encoding: str, time_offset: int) -> Iterator[Block]:
    from torchevdown.io.formats import evt_kernels

    decode = evt_kernels.decode_evt2 if encoding == "EVT2" else evt_kernels.decode_evt3
    state = evt_kernels.initial_state()
    for run, progress in words:
        _check_word_types(run, encoding)
        while len(run):
            events = np.empty(BLOCK_EVENTS + evt_kernels.MAX_EVENTS_PER_WORD, EVENT_DTYPE)
            used, count, width, height, in_order = decode(run, state, time_offset, events)
            run = run[used:]
            # A view of a few events would keep the whole buffer alive while it is held back.
            events = events[:count] if count > BLOCK_EVENTS // 4 else events[:count].copy()
            yield Block(events, (width, height), in_order, progress)


class FileSink:
    """EVT2, whose clock runs for 4.8 hours and so needs no filler words in a gap."""

    def __init__(self, path: Path, size: Size) -> None:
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
