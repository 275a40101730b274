"""The events in the messages of a ROS 1 or ROS 2 bag."""

import struct
from collections.abc import Iterator
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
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
from torchevdown.io._formats.bag_storage import BAG_ERRORS, Bag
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

Columns = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def open_decoder(path: Path, options: Options) -> Decoder:
    bag = Bag(path)
    names = [name for name, topic in bag.topics.items() if topic.message_type in _LISTS + _PACKETS]
    if not names:
        found = ", ".join(f"{name} ({topic.message_type})" for name, topic in bag.topics.items())
        error = NotEvents if bag.has_index else EventFileError  # The events may have been cut off.
        raise error(f"holds no topic of {', '.join(_LISTS + _PACKETS)}, only {found[:200]}")
    if options.group is None:
        names = [name for name in names if bag.topics[name].messages] or names
    chosen = choose_recording(names, options.group)
    topic = bag.topics[chosen]

    def messages() -> Iterator[tuple[Any, float]]:
        parse = _parse_list if topic.message_type in _LISTS else _parse_packet
        for count, data in enumerate(bag.messages(chosen), 1):
            with translating(f"is corrupt: message {count} on {chosen} is unreadable", BAG_ERRORS):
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
