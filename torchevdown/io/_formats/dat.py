"""Prophesee DAT, versions 1 and 2."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from torchevdown.io._blocks import Block, Decoder, Findings
from torchevdown.io._errors import EventFileError, NotEvents
from torchevdown.io._formats import prophesee
from torchevdown.io._formats.binary import Records, read_header
from torchevdown.io._formats.compiled import decoded_blocks
from torchevdown.io._formats.raw import likely_encoding
from torchevdown.io._options import Options

_RECORD = np.dtype("<u8")
_PIXEL_EVENT_KINDS = (b"\x00\x08", b"\x0c\x08")  # type Event2d or EventCd, and 8 bytes each
_TRIGGER_TYPE = 0x0E


def open_decoder(path: Path, options: Options) -> Decoder:
    header = read_header(path, b"%")
    version = header.fields.get("version", "2" if options.format else "none").removesuffix(".0")
    if version not in ("1", "2"):
        raise EventFileError(
            f"is not Prophesee DAT version 1 or 2: its header gives version {version}",
            **likely_encoding(path),
        )
    kind = header.following if header.lines else b""
    if header.lines and kind not in _PIXEL_EVENT_KINDS:
        if len(kind) < 2:
            raise EventFileError("is truncated: it ends with its header")
        error = NotEvents if kind[0] == _TRIGGER_TYPE else EventFileError
        raise error(f"holds DAT records of type {kind[0]}, which are not pixel events")
    records = Records(path, header.length + len(kind), _RECORD, prophesee.is_ours(header))
    offset = prophesee.time_offset(header)

    def blocks(findings: Findings) -> Iterator[Block]:
        return decoded_blocks("dat", records.runs(findings), findings, offset, version == "1")

    return Decoder("DAT", prophesee.sensor_size(header), blocks)
