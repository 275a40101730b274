"""AEDAT 4, through eventcv. The header is read here, for what eventcv passes over in silence."""

import struct
from functools import partial
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from torchevdown.io._blocks import Size, Source
from torchevdown.io._errors import EventFileError, translating
from torchevdown.io._formats.library import eventcv_blocks
from torchevdown.io._options import TableOptions

_MAGIC = b"#!AER-DAT4.0\r\n"
_HEADER_START = len(_MAGIC) + 4
_PACKET_HEADER = struct.Struct("<iI")  # stream, bytes
_NO_INDEX = -1
_HEADER_ERRORS = (struct.error, ElementTree.ParseError, ValueError, LookupError)


class _Header(NamedTuple):
    end: int
    index_position: int
    index_position_field: int
    event_sizes: list[Size]


def open_source(path: Path, options: TableOptions) -> Source:
    header = _read_header(path)
    if len(header.event_sizes) != 1:
        raise EventFileError(
            f"holds {len(header.event_sizes)} event streams; only a file with one is read"
        )
    if header.index_position >= path.stat().st_size:
        raise EventFileError("is truncated: it ends before its index")
    if header.index_position == _NO_INDEX:
        _check_packets_are_whole(path, header.end)
    return Source("AEDAT 4", header.event_sizes[0], partial(eventcv_blocks, path))


def _read_header(path: Path) -> _Header:
    with path.open("rb") as file:
        if file.read(len(_MAGIC)) != _MAGIC:
            raise EventFileError("is not AEDAT 4: it does not start with #!AER-DAT4.0")
        length = int.from_bytes(file.read(4), "little")
        if _HEADER_START + length > path.stat().st_size:
            raise EventFileError("is truncated: it ends inside its header")
        buffer = file.read(length)
    with translating("its header is corrupt", *_HEADER_ERRORS):
        # A FlatBuffers table of three fields: compression, the index's position, an XML string.
        (table,) = struct.unpack_from("<I", buffer)
        vtable = table - struct.unpack_from("<i", buffer, table)[0]
        index_field, xml_field = struct.unpack_from("<HH", buffer, vtable + 6)
        index_position = (
            struct.unpack_from("<q", buffer, table + index_field)[0] if index_field else _NO_INDEX
        )
        xml = table + xml_field + struct.unpack_from("<I", buffer, table + xml_field)[0]
        (xml_length,) = struct.unpack_from("<I", buffer, xml)
        root = ElementTree.fromstring(buffer[xml + 4 : xml + 4 + xml_length])
        sizes = [
            (_info(stream, "sizeX"), _info(stream, "sizeY"))
            for stream in root.iter("node")
            if stream.findtext("attr[@key='typeIdentifier']") == "EVTS"
        ]
    field = _HEADER_START + table + index_field
    return _Header(_HEADER_START + length, index_position, field, sizes)


def _info(stream: ElementTree.Element, key: str) -> int:
    return int(stream.findtext(f"node/attr[@key='{key}']", ""))


def _check_packets_are_whole(path: Path, position: int) -> None:
    end = path.stat().st_size
    with path.open("rb") as file:
        while position + _PACKET_HEADER.size <= end:
            file.seek(position)
            _, length = _PACKET_HEADER.unpack(file.read(_PACKET_HEADER.size))
            position += _PACKET_HEADER.size + length
    if position != end:
        raise EventFileError("is truncated: it ends inside a packet")
