"""AEDAT 4: a header, packets of events under LZ4, and an index of the packets.

Each is a FlatBuffer behind its length. Their shapes never vary, so they are packed directly.
"""

import struct
from pathlib import Path

import lz4.frame
import numpy as np

from torchevdown.io._blocks import Size
from torchevdown.io._errors import EventFileError

_MAGIC = b"#!AER-DAT4.0\r\n"
_LZ4, _NO_INDEX = 1, -1
_PACKET_EVENTS = 1 << 14
_EVENT = np.dtype({"names": list("txyp"), "formats": ["<i8", "<i2", "<i2", "?"]}, align=True)
# A table for each packet: its vtable's distance, stream, bytes, position, events, and time span.
_ENTRY = struct.Struct("<iiiqqqq4x")
_ENTRY_VTABLE = struct.pack("<2x7H", 14, 44, 12, 4, 20, 28, 36)
_DESCRIPTION = """<dv version="2.0">
    <node name="outInfo" path="/outInfo/">
        <node name="0" path="/outInfo/0/">
            <attr key="compression" type="string">LZ4</attr>
            <attr key="originalModuleName" type="string">torchevdown</attr>
            <attr key="originalOutputName" type="string">events</attr>
            <attr key="typeDescription" type="string">Polarity events.</attr>
            <attr key="typeIdentifier" type="string">EVTS</attr>
            <node name="info" path="/outInfo/0/info/">
                <attr key="sizeX" type="int">{}</attr>
                <attr key="sizeY" type="int">{}</attr>
                <attr key="source" type="string">torchevdown</attr>
            </node>
        </node>
    </node>
</dv>
"""


class FileSink:
    def __init__(self, path: Path, size: Size, template: object) -> None:
        self._size = size
        self._packets: list[tuple[int, ...]] = []
        self._file = path.open("wb")
        self._file.write(_header(size, _NO_INDEX))

    def append(self, events: np.ndarray) -> None:
        if events["t"][0] < 0:
            raise EventFileError("AEDAT 4 cannot hold a negative time: use another format")
        records = np.zeros(len(events), _EVENT)
        for name in "txyp":
            records[name] = events[name]
        for start in range(0, len(records), _PACKET_EVENTS):
            packet = records[start : start + _PACKET_EVENTS]
            data = _compressed_vector(b"EVTS", len(packet), packet.view(np.uint8).tobytes())
            self._file.write(struct.pack("<ii", 0, len(data)))
            times = packet["t"]
            self._packets.append((len(data), self._file.tell(), len(packet), times[0], times[-1]))
            self._file.write(data)

    def finish(self) -> None:
        position = self._file.tell()
        self._file.write(_index(self._packets))
        self._file.seek(0)
        self._file.write(_header(self._size, position))

    def close(self) -> None:
        self._file.close()


def _header(size: Size, index_position: int) -> bytes:
    description = _DESCRIPTION.format(*size).encode()
    vtable = struct.pack("<I4s6x5H", 24, b"IOHE", 10, 24, 4, 12, 8)
    table = struct.pack("<iiIq4xI", 10, _LZ4, 16, index_position, len(description))
    body = vtable + table + description + bytes(4 - len(description) % 4)
    return _MAGIC + struct.pack("<I", len(body)) + body


def _index(packets: list[tuple[int, ...]]) -> bytes:
    count = len(packets)
    padding = bytes(4 if count % 2 == 0 else 0)  # aligns each table's 8-byte fields
    first = 4 * count + len(padding) + len(_ENTRY_VTABLE)
    offsets = (first + (_ENTRY.size - 4) * np.arange(count)).astype("<u4")
    tables = b"".join(
        _ENTRY.pack(14 + _ENTRY.size * number, 0, *packet) for number, packet in enumerate(packets)
    )
    return _compressed_vector(b"FTAB", count, offsets.tobytes() + padding + _ENTRY_VTABLE + tables)


def _compressed_vector(kind: bytes, count: int, content: bytes) -> bytes:
    """A buffer whose root table has one field, a vector."""
    start = struct.pack("<II4s2x3HiII", 28 + len(content), 16, kind, 6, 8, 4, 6, 4, count)
    return lz4.frame.compress(start + content, store_size=False)
