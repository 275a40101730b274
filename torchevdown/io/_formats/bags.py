"""ROS 1 and ROS 2 bags, through rosbags."""

import struct
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from io import BytesIO
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.rosbag1.reader import Header as RecordHeader
from rosbags.rosbag1.reader import RecordType, decompressors, normalize
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from torchevdown.io._blocks import (
    BLOCK_EVENTS,
    Block,
    Decoder,
    Findings,
    Size,
    check_times,
    make_block,
)
from torchevdown.io._errors import EventFileError, NotEvents, counted, translating
from torchevdown.io._formats.compiled import decoded_blocks
from torchevdown.io._formats.raw import WORDS
from torchevdown.io._options import Options, choose_recording

# Messages that list their events, and messages that hold a camera's own words.
_LISTS = ("dvs_msgs/EventArray", "dv_ros_msgs/EventArray", "prophesee_event_msgs/EventArray")
_PACKETS = ("event_camera_msgs/EventPacket", "event_array_msgs/EventArray")
_NOUNS = {"sensor_msgs/Image": "frame", "sensor_msgs/Imu": "IMU sample"}
_PACKET_TYPE = "event_camera_msgs/msg/EventPacket"
_PACKET_FIELDS = (
    "uint32 sec,uint32 nanosec,string frame_id,uint32 height,uint32 width,uint64 seq,"
    "uint64 time_base,string encoding,bool is_bigendian,uint8[] events"
)
_LISTED_EVENT = np.dtype([("x", "<u2"), ("y", "<u2"), ("s", "<u4"), ("ns", "<u4"), ("p", "u1")])
_MONO_EVENT = np.dtype([("ns", "<u4"), ("x", "<u2"), ("y_and_p", "<u2")])
_ROS1_MAGIC = b"#ROSBAG V2.0\n"
# rosbags checks a file with assertions, and lets the errors of its decompressors through.
_BAG_ERRORS = Exception

Columns = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


class _Topic(NamedTuple):
    message_type: str
    messages: int


class _Bag:
    """The topics of a bag, and the messages on one of them."""

    def __init__(self, path: Path) -> None:
        self.path, self.is_ros1, self.has_index = path, False, True
        if path.is_file():
            with path.open("rb") as file:
                self.is_ros1 = file.read(len(_ROS1_MAGIC)) == _ROS1_MAGIC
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
            if not topics:
                raise EventFileError("is empty, truncated or corrupt: it holds no whole message")
        self.topics: dict[str, _Topic] = {}
        for name, message_type, count in topics:
            earlier = self.topics[name].messages if name in self.topics else 0
            self.topics[name] = _Topic(message_type.replace("/msg/", "/"), earlier + count)

    @contextmanager
    def _open(self) -> Iterator[Any]:
        remedy = "; `mcap recover` mends one that was cut off" * (self.path.suffix == ".mcap")
        with (
            translating(f"is truncated, corrupt or not a bag{remedy}", _BAG_ERRORS),
            (rosbag1.Reader if self.is_ros1 else rosbag2.Reader)(self.path) as reader,
        ):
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


def open_decoder(path: Path, options: Options) -> Decoder:
    bag = _Bag(path)
    names = [name for name, topic in bag.topics.items() if topic.message_type in _LISTS + _PACKETS]
    if not names:
        found = ", ".join(f"{name} ({topic.message_type})" for name, topic in bag.topics.items())
        raise NotEvents(f"holds no topic of {', '.join(_LISTS + _PACKETS)}, only {found[:200]}")
    if options.group is None:
        names = [name for name in names if bag.topics[name].messages] or names
    chosen = choose_recording(names, options.group)
    topic = bag.topics[chosen]

    def messages() -> Iterator[tuple[Any, float]]:
        parse = _parse_list if topic.message_type in _LISTS else _parse_packet
        for count, data in enumerate(bag.messages(chosen), 1):
            with translating(f"is corrupt: message {count} on {chosen} is unreadable", _BAG_ERRORS):
                message = parse(data, bag.is_ros1)
            yield message, count / max(topic.messages, count)

    first, _ = next(messages(), (None, 0))
    size = (first.width, first.height) if first and first.width and first.height else None
    encoding = first.encoding if first else "list"
    if encoding not in ("list", "mono", *WORDS):
        raise EventFileError(
            f"{chosen} has the encoding {encoding}; only {', '.join(WORDS)} and mono are read"
        )

    def blocks(findings: Findings) -> Iterator[Block]:
        if not bag.has_index:
            findings.cut = "it has no index"
        contents = _contents(messages(), encoding, size)
        if encoding in WORDS:
            return decoded_blocks(encoding, _words(contents, WORDS[encoding]), findings)
        return _listed_blocks(contents)

    extras = tuple(
        f"{counted(other.messages, _NOUNS.get(other.message_type, 'message'))} on {name}"
        for name, other in bag.topics.items()
        if name != chosen and other.messages
    )
    return Decoder(f"ROS {1 if bag.is_ros1 else 2} bag", size, blocks, extras=extras)


class _Message(NamedTuple):
    width: int
    height: int
    encoding: str
    content: Any  # the bytes of a camera's words, or else `Columns` with times in nanoseconds


@cache
def _packet_types(is_ros1: bool) -> Any:
    """Older ROS 2 bags do not define their messages, so the definition is always this one."""
    types = get_typestore(Stores.EMPTY)
    fields = "uint32 number," * is_ros1 + _PACKET_FIELDS
    types.register(get_types_from_msg(fields.replace(",", "\n"), _PACKET_TYPE))
    return types


def _parse_packet(data: bytes, is_ros1: bool) -> _Message:
    types = _packet_types(is_ros1)
    packet = (types.deserialize_ros1 if is_ros1 else types.deserialize_cdr)(data, _PACKET_TYPE)
    if packet.is_bigendian:
        raise EventFileError("holds big-endian events, which are not read")
    encoding, content = packet.encoding.lower().replace(".", ""), packet.events
    if encoding == "mono":
        events = content.view(_MONO_EVENT)
        t = events["ns"].astype(np.int64) + packet.time_base
        content = events["x"], events["y_and_p"] & 0x7FFF, t, events["y_and_p"] >> 15
    return _Message(packet.width, packet.height, encoding, content)


def _parse_list(data: bytes, is_ros1: bool) -> _Message:
    """rosbags would make two objects of each event, so the list is viewed where it lies."""
    if not is_ros1 and data[:2] != b"\0\1":
        raise EventFileError("holds big-endian events, which are not read")
    position = 16 + struct.unpack_from("<I", data, 12)[0]  # past the header's frame_id
    position += 0 if is_ros1 else -position % 4
    height, width, count = struct.unpack_from("<3I", data, position)
    position += 12
    stride = _LISTED_EVENT.itemsize if is_ros1 else 16
    excess = len(data) - position - max(stride * (count - 1) + _LISTED_EVENT.itemsize, 0)
    if not 0 <= excess <= (0 if is_ros1 else 3):
        raise ValueError(f"its {len(data)} bytes are not {count} events")
    events = np.ndarray(count, _LISTED_EVENT, data, position, (stride,))
    x, y = events["x"], events["y"]
    if not is_ros1 and count > 1:
        # ROS 2 aligns each field, not each event: after the first, x and y come two bytes early.
        later = np.ndarray((count - 1, 2), "<u2", data, position + 14, (stride, 2))
        x, y = np.append(x[:1], later[:, 0]), np.append(y[:1], later[:, 1])
    t = events["s"].astype(np.int64) * 10**9 + events["ns"]
    return _Message(width, height, "list", (x, y, t, events["p"]))


def _contents(
    messages: Iterator[tuple[_Message, float]], encoding: str, size: Size | None
) -> Iterator[tuple[Any, float]]:
    for message, progress in messages:
        if message.encoding != encoding or size not in (None, (message.width, message.height)):
            raise EventFileError(
                "changes its encoding or its sensor's size part of the way through"
            )
        yield message.content, progress


def _words(
    contents: Iterator[tuple[np.ndarray, float]], word: np.dtype
) -> Iterator[tuple[np.ndarray, float]]:
    """A driver passes on bytes as they come, so a word can lie across two messages."""
    rest = np.empty(0, np.uint8)
    for content, progress in contents:
        data = np.concatenate([rest, content])
        whole = len(data) - len(data) % word.itemsize
        rest = data[whole:]
        yield data[:whole].view(word), progress


def _listed_blocks(contents: Iterator[tuple[Columns, float]]) -> Iterator[Block]:
    parts: list[Columns] = []
    count = 0
    for columns, progress in chain(contents, [(None, 1.0)]):
        if columns is not None:
            parts.append(columns)
            count += len(columns[0])
        if count >= (1 if columns is None else BLOCK_EVENTS):
            x, y, nanoseconds, p = map(np.concatenate, zip(*parts, strict=True))
            t = (nanoseconds + 500) // 1000
            check_times(int(t.min()), int(t.max()))
            yield make_block(x, y, t, p != 0, progress)
            parts, count = [], 0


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

    with path.open("rb") as file, translating("is corrupt", _BAG_ERRORS):
        file.seek(len(_ROS1_MAGIC))
        yield from records(file, path.stat().st_size)


def _next_length(file: BinaryIO, end: int) -> int:
    return int.from_bytes(file.read(4), "little") if file.tell() + 4 <= end else 0
