"""The topics and the messages of a ROS bag, through rosbags, even if a crash cut it off."""

import os
import struct
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from rosbags import rosbag1, rosbag2
from rosbags.rosbag1.reader import Header as RecordHeader
from rosbags.rosbag1.reader import RecordType, decompressors, normalize
from rosbags.rosbag2.storage_mcap import McapReader

from torchevdown.io._errors import EventFileError, translating

_MCAP_MAGIC = b"\x89MCAP0\r\n"
_MCAP_RECORD = struct.Struct("<BQ")  # kind, bytes
_ROS1_MAGIC = b"#ROSBAG V2.0\n"
# rosbags checks a file with assertions, and lets the errors of its decompressors through.
BAG_ERRORS = Exception


class _Topic(NamedTuple):
    message_type: str
    messages: int


class _CutMcap:
    """The whole records of an MCAP file that has lost its end, without which rosbags refuses it."""

    def __init__(self, path: Path) -> None:
        reader = McapReader(path)
        reader.data_start = reader.data_end = len(_MCAP_MAGIC)
        reader.bio = file = path.open("rb")
        end = file.seek(0, os.SEEK_END)
        while file.seek(reader.data_end) + _MCAP_RECORD.size <= end:
            kind, length = _MCAP_RECORD.unpack(file.read(_MCAP_RECORD.size))
            if not kind or file.tell() + length > end:
                break
            reader.data_end = file.tell() + length
        reader.meta_scan()
        counts = reader.statistics.channel_message_counts if reader.statistics else {}
        self.connections = [c._replace(msgcount=counts.get(c.id, 0)) for c in reader.connections]
        self.messages = reader.messages_scan
        self.close = reader.close


class Bag:
    """The topics of a bag, and the messages on one of them."""

    def __init__(self, path: Path) -> None:
        self.path, self.is_ros1, self.has_index = path, False, True
        if path.is_file():
            with path.open("rb") as file:
                start = file.read(len(_ROS1_MAGIC))
                self.is_ros1 = start == _ROS1_MAGIC
                if start.startswith(_MCAP_MAGIC):
                    file.seek(-len(_MCAP_MAGIC), os.SEEK_END)
                    self.has_index = file.read() == _MCAP_MAGIC
        self._connections: dict[int, tuple[str, str]] = {}
        try:
            with self._open() as reader:
                self._connections = {c.id: (c.topic, c.msgtype) for c in reader.connections}
                topics = [(c.topic, c.msgtype, c.msgcount) for c in reader.connections]
        except EventFileError:
            if not self.is_ros1:
                raise
            topics = []
        if self.is_ros1 and not topics:
            self.has_index = False
            counts = Counter(record[:2] for record in _ros1_messages(path, {}))
            topics = [(*names, count) for names, count in counts.items()]
        if not topics and not self.has_index:
            raise EventFileError("is empty, truncated or corrupt: it holds no whole message")
        self.topics: dict[str, _Topic] = {}
        for name, message_type, count in topics:
            earlier = self.topics[name].messages if name in self.topics else 0
            self.topics[name] = _Topic(message_type.replace("/msg/", "/"), earlier + count)

    @contextmanager
    def _open(self) -> Iterator[Any]:
        with translating("is truncated, corrupt or not a bag", BAG_ERRORS):
            opener = rosbag1.Reader if self.is_ros1 else rosbag2.Reader
            with opener(self.path) if self.has_index else closing(_CutMcap(self.path)) as reader:
                yield reader

    def messages(self, topic: str) -> Iterator[bytes]:
        if not self.is_ros1:
            with self._open() as reader:
                connections = [each for each in reader.connections if each.topic == topic]
                yield from (data for _, _, data in reader.messages(connections))
            return
        count = 0
        for name, _, data in _ros1_messages(self.path, self._connections):
            if name == topic:
                count += 1
                yield data
        if count < (listed := self.topics[topic].messages):
            raise EventFileError(
                f"is corrupt: it has {count:,} of the {listed:,} messages on {topic}"
            )


def _ros1_messages(
    path: Path, indexed: dict[int, tuple[str, str]]
) -> Iterator[tuple[str, str, bytes]]:
    """The topic, type and data of each whole message of a ROS 1 bag, in the order of the file.

    rosbags' own reader gives only what the index lists, and nothing if there is no index.
    """
    topics = dict(indexed)

    def records(file: BinaryIO, end: int) -> Iterator[tuple[str, str, bytes]]:
        while (length := _next_length(file, end)) and file.tell() + length + 4 <= end:
            file.seek(-4, 1)
            header = RecordHeader.read(file)
            kind, length = header.get_uint8("op"), _next_length(file, end)
            if kind == RecordType.CHUNK and header.get_string("compression") == "none":
                continue  # Its records follow, even if its own length was never filled in.
            if file.tell() + length > end or (kind == RecordType.CHUNK and not length):
                return
            data = file.read(length)
            if kind == RecordType.CHUNK:
                data = decompressors[header.get_string("compression")](data)
                yield from records(BytesIO(data), len(data))
            elif kind == RecordType.CONNECTION:
                fields = RecordHeader.read(BytesIO(struct.pack("<I", length) + data))
                names = normalize(header.get_string("topic")), fields.get_string("type")
                topics[header.get_uint32("conn")] = names
            elif kind == RecordType.MSGDATA:
                yield *topics[header.get_uint32("conn")], data

    with path.open("rb") as file, translating("is corrupt", BAG_ERRORS):
        file.seek(len(_ROS1_MAGIC))
        yield from records(file, path.stat().st_size)


def _next_length(file: BinaryIO, end: int) -> int:
    return int.from_bytes(file.read(4), "little") if file.tell() + 4 <= end else 0
