"""Prophesee RAW: EVT2 and EVT3 are read, and EVT2 is written.

eventcv decodes small files, and starts at once. It keeps the whole of a file resident and decodes
it twice, so large files go through compiled loops, which are slower to start.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from torchevdown.io._blocks import BLOCK_EVENTS, EVENT_DTYPE, Block, Source
from torchevdown.io._errors import EventFileError
from torchevdown.io._formats.binary import Header, Records, prophesee_size, read_header
from torchevdown.io._formats.library import eventcv_blocks
from torchevdown.io._formats.stamp import read_stamp
from torchevdown.io._options import TableOptions

SMALL_FILE_BYTES = 16 << 20

_WORDS: dict[str, np.dtype] = {"EVT2": np.dtype("<u4"), "EVT3": np.dtype("<u2")}
_WORD_TYPES = {"EVT2": (0, 1, 8, 10, 14, 15), "EVT3": (0, 2, 3, 4, 5, 6, 7, 8, 10, 14, 15)}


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
    from torchevdown.io._formats import evt_kernels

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
