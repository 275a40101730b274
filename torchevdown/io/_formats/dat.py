"""Prophesee DAT, version 2. eventcv reads it too, but only whole."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from torchevdown.io._blocks import Block, Source, make_block
from torchevdown.io._errors import EventFileError
from torchevdown.io._formats.binary import Records, prophesee_size, read_header
from torchevdown.io._options import TableOptions

_RECORD = np.dtype([("t", "<u4"), ("address", "<u4")])
_PIXEL_EVENT_KINDS = (b"\x00\x08", b"\x0c\x08")  # type Event2d or EventCd, and 8 bytes each


def open_source(path: Path, options: TableOptions) -> Source:
    header = read_header(path, b"%")
    if (version := header.value("version")) != "2":
        raise EventFileError(
            f"is not Prophesee DAT version 2: its header gives version {version or 'none'}"
        )
    with path.open("rb") as file:
        file.seek(header.length)
        kind = file.read(2)
    if len(kind) < 2:
        raise EventFileError("is truncated: it ends with its header")
    if kind not in _PIXEL_EVENT_KINDS:
        raise EventFileError(f"holds DAT records of type {kind[0]}, which are not pixel events")
    records = Records(path, header.length + len(kind), _RECORD)

    def blocks() -> Iterator[Block]:
        for run, progress in records:
            address = np.ascontiguousarray(run["address"])
            if address.max() >> 28 > 1:
                raise EventFileError("is corrupt: a polarity is neither 0 nor 1")
            x, y = address & 0x3FFF, address >> 14 & 0x3FFF
            yield make_block(x, y, run["t"], address >> 28, progress)

    return Source("DAT", prophesee_size(header), blocks)
