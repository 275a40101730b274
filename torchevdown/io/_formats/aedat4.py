"""AEDAT 4. The packets are walked one by one: an index can be absent, or wrong."""

import struct
from collections import deque
from collections.abc import Callable, Iterator
from compression import zstd
from pathlib import Path
from typing import IO, NamedTuple
from xml.etree import ElementTree

import numpy as np

from torchevdown.io._blocks import Block, Decoder, Findings, Size, check_times
from torchevdown.io._errors import EventFileError, NotEvents, translating
from torchevdown.io._formats.binary import find_ends
from torchevdown.io._formats.compiled import decoded_blocks
from torchevdown.io._options import Options, choose_recording

_MAGIC = b"#!AER-DAT4.0\r\n"
_HEADER_START = len(_MAGIC) + 4
_PACKET_HEADER = struct.Struct("<iI")  # stream, bytes
_NO_INDEX = -1
_HEADER_ERRORS = (struct.error, ElementTree.ParseError, ValueError, LookupError)
_COMPRESSED_STARTS = (b"\x04\x22\x4d\x18", b"\x28\xb5\x2f\xfd")  # of an LZ4 and a Zstandard frame
_EVENT_BYTES = 16
_MAX_PACKET_BYTES = 1 << 29
_MAX_INDEX_BYTES = 1 << 24
_BATCH_BYTES = 1 << 19
_THREADED_BYTES = 1 << 23
_NOUNS = {"FRME": "frame", "IMUS": "IMU sample", "TRIG": "trigger", "EVTS": "other event packet"}


class _Stream(NamedTuple):
    kind: str
    camera: str
    name: str
    size: Size | None


class _Header(NamedTuple):
    end: int
    compression: int
    index_position: int
    streams: dict[int, _Stream]


class _Packet(NamedTuple):
    position: int
    stream: int
    data: bytes


def open_decoder(path: Path, options: Options) -> Decoder:
    header = _read_header(path)
    chosen = _choose_stream(header.streams, options.group)
    nouns = {
        number: _NOUNS.get(stream.kind, f"{stream.kind} packet")
        for number, stream in header.streams.items()
        if number != chosen
    }
    listed = {number for number in nouns if header.streams[number].kind in ("IMUS", "TRIG")}
    decompress = _decompressor(header.compression)

    def unpack(batch: list[_Packet]) -> list[np.ndarray | int]:
        """The events of each packet of the chosen stream, and how much each other packet holds."""
        contents: list[np.ndarray | int] = []
        for position, stream, data in batch:
            with translating(
                f"is corrupt: the packet at byte {position:,} is unreadable", Exception
            ):
                if stream == chosen:
                    contents.append(_events(decompress(data)))
                else:
                    contents.append(_elements(decompress(data))[1] if stream in listed else 1)
        return contents

    def runs(findings: Findings) -> Iterator[tuple[np.ndarray, float]]:
        length = path.stat().st_size
        batches = _batches(_packets(path, header, listed | {chosen}, findings))
        for batch, contents in _map(unpack, batches, threaded=length > _THREADED_BYTES):
            for packet, content in zip(batch, contents, strict=True):
                if isinstance(content, int):
                    findings.extras[nouns[packet.stream]] += content
                else:
                    yield content, (packet.position + len(packet.data)) / length

    def blocks(findings: Findings) -> Iterator[Block]:
        for block in decoded_blocks("aedat4", runs(findings), findings):
            t = block.events["t"]
            check_times(*map(int, (t[0], t[-1]) if block.in_order else (t.min(), t.max())))
            yield block

    declared = tuple(sorted({f"{noun}s" for noun in nouns.values()}))
    return Decoder("AEDAT 4", header.streams[chosen].size, blocks, declared_extras=declared)


def _choose_stream(streams: dict[int, _Stream], group: str | None) -> int:
    numbers = [number for number, stream in streams.items() if stream.kind == "EVTS"]
    if not numbers:
        raise NotEvents("holds no stream of events")
    if len(numbers) == 1:
        return numbers[0]
    for naming in ("{0.camera}", "{0.camera}/{0.name}", "{0.camera}/{0.name}/{1}"):
        names = [naming.format(streams[number], number).strip("/") for number in numbers]
        if all(names) and len(set(names)) == len(names):
            break
    return numbers[names.index(choose_recording(names, group))]


def _read_header(path: Path) -> _Header:
    with path.open("rb") as file:
        if file.read(len(_MAGIC)) != _MAGIC:
            raise EventFileError("is not AEDAT 4: it does not start with #!AER-DAT4.0")
        length = int.from_bytes(file.read(4), "little")
        if _HEADER_START + length > path.stat().st_size:
            raise EventFileError("is truncated: it ends inside its header")
        buffer = file.read(length)
    with translating("its header is corrupt", *_HEADER_ERRORS):
        compression, index, description = (_field(buffer, 0, number) for number in range(3))
        start, count = _vector(buffer, description)
        streams = {
            int(node.attrib["name"]): _stream(node, kind)
            for node in ElementTree.fromstring(buffer[start : start + count]).iter("node")
            if (kind := node.findtext("attr[@key='typeIdentifier']"))
        }
        return _Header(
            _HEADER_START + length,
            struct.unpack_from("<i", buffer, compression)[0] if compression else 0,
            struct.unpack_from("<q", buffer, index)[0] if index else _NO_INDEX,
            streams,
        )


def _stream(node: ElementTree.Element, kind: str) -> _Stream:
    width, height, camera = (
        node.findtext(f"node/attr[@key='{key}']", "") for key in ("sizeX", "sizeY", "source")
    )
    size = (int(width), int(height)) if width and height else None
    return _Stream(kind, camera, node.findtext("attr[@key='originalOutputName']", ""), size)


def _field(buffer: bytes, start: int, number: int) -> int:
    """Where a field of the FlatBuffers table at `start` lies, or 0 if it has its default."""
    table = start + struct.unpack_from("<I", buffer, start)[0]
    fields = table - struct.unpack_from("<i", buffer, table)[0]
    if 4 + 2 * number >= struct.unpack_from("<H", buffer, fields)[0]:
        return 0
    (offset,) = struct.unpack_from("<H", buffer, fields + 4 + 2 * number)
    return table + offset if offset else 0


def _vector(buffer: bytes, field: int) -> tuple[int, int]:
    """Where the elements of a FlatBuffers vector start, and how many there are."""
    if not field:
        return 0, 0
    vector = field + struct.unpack_from("<I", buffer, field)[0]
    return vector + 4, struct.unpack_from("<I", buffer, vector)[0]


def _elements(packet: bytes) -> tuple[int, int]:
    return _vector(packet, _field(packet, 4, 0))  # The packet's length comes before its table.


def _events(packet: bytes) -> np.ndarray:
    start, count = _elements(packet)
    # What is left can be a table and its padding, but no more events.
    if packet[8:12] != b"EVTS" or not 0 <= len(packet) - start - count * _EVENT_BYTES < 48:
        raise ValueError(f"its {len(packet)} bytes are not {count} events")
    return np.frombuffer(packet, "<i8", 2 * count, start).reshape(count, 2)


def _decompressor(compression: int) -> Callable[[bytes], bytes]:
    if compression == 0:
        return bytes
    if compression in (1, 2):
        import lz4.frame

        return lz4.frame.decompress
    if compression in (3, 4):
        return lambda data: zstd.ZstdDecompressor().decompress(data, _MAX_PACKET_BYTES)
    raise EventFileError(f"its header is corrupt: there is no compression {compression}")


def _packets(
    path: Path, header: _Header, wanted: set[int], findings: Findings
) -> Iterator[_Packet]:
    """Each whole packet, with its data if its stream is wanted."""
    with path.open("rb") as file:
        data_end, written, end = find_ends(file, header.end)
        file.seek(position := header.end)
        while position < data_end and len(start := file.read(12)) == 12:
            if start[:4] in _COMPRESSED_STARTS or start[8:] == b"FTAB":
                return _check_index_is_last(file, end - position)
            stream, length = _PACKET_HEADER.unpack_from(start)
            after = position + _PACKET_HEADER.size + length
            if position == header.index_position and (stream not in header.streams or after > end):
                return
            if stream not in header.streams or position < header.index_position < min(after, end):
                raise EventFileError(f"is corrupt: there is no packet at byte {position:,}")
            if after > written:
                break
            file.seek(position + _PACKET_HEADER.size)
            yield _Packet(position, stream, file.read(length) if stream in wanted else b"")
            file.seek(position := after)
    if position < end and position != header.index_position:
        findings.cut = f"its last {end - position:,} bytes are not a whole packet"
    elif position != header.index_position and (position > header.end or header.index_position > 0):
        findings.cut = "it ends before its index"


def _check_index_is_last(file: IO[bytes], length: int) -> None:
    if _MAGIC in file.read(min(length, _MAX_INDEX_BYTES)):
        raise EventFileError("is several AEDAT 4 files joined end to end: read them one by one")


def _batches(packets: Iterator[_Packet]) -> Iterator[list[_Packet]]:
    batch, size = [], 0
    for packet in packets:
        batch.append(packet)
        if (size := size + len(packet.data) + 64) >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    yield batch


def _map(
    unpack: Callable[[list[_Packet]], list[np.ndarray | int]],
    batches: Iterator[list[_Packet]],
    threaded: bool,
) -> Iterator[tuple[list[_Packet], list[np.ndarray | int]]]:
    """Decompressing is most of the work, so a large file gets two threads, which end with it."""
    if not threaded:
        yield from ((batch, unpack(batch)) for batch in batches)
        return
    from concurrent.futures import Future, ThreadPoolExecutor

    ahead: deque[tuple[list[_Packet], Future[list[np.ndarray | int]]]] = deque()
    with ThreadPoolExecutor(2) as threads:
        for batch in batches:
            ahead.append((batch, threads.submit(unpack, batch)))
            if len(ahead) > 2:
                batch, contents = ahead.popleft()
                yield batch, contents.result()
        yield from ((batch, contents.result()) for batch, contents in ahead)
