"""A way to save events in each format that is read, apart from the package's own writers."""

from pathlib import Path

import dv_processing as dv
import numpy as np
import scipy.io
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from tests.io.samples import SIZE, arrays_of, columns, save_hdf5
from tests.io.test_inivation import CAER_HEADER, caer_packet, davis_addresses, dv_file, jaer_file
from tests.io.test_prophesee import EVT2, EVT3, dat_file, evt2_words, evt3_words, evt21_words
from tests.recordings import write_five_byte_events

LIST, PACKET = "dvs_msgs/msg/EventArray", "event_camera_msgs/msg/EventPacket"
_START = "std_msgs/Header header\nuint32 height\nuint32 width\n"
_DEFINITIONS = {
    "dvs_msgs/msg/Event": "uint16 x\nuint16 y\nbuiltin_interfaces/Time ts\nbool polarity",
    LIST: f"{_START}Event[] events",
    PACKET: f"{_START}uint64 seq\nuint64 time_base\nstring encoding\nbool is_bigendian\n"
    "uint8[] events",
}
ENCODERS = {"evt2": evt2_words, "evt21": evt21_words, "evt3": evt3_words}
_TYPES = {1: get_typestore(Stores.ROS1_NOETIC), 2: get_typestore(Stores.ROS2_HUMBLE)}
for store in _TYPES.values():
    for name, definition in _DEFINITIONS.items():
        store.register(get_types_from_msg(definition, name))


def _messages(version, events, encoding, frame):
    make = _TYPES[version].types
    time = make["builtin_interfaces/msg/Time"]
    header = make["std_msgs/msg/Header"](*[7] * (version == 1), time(1, 2), frame)
    if encoding == "list":
        for part in [events[:0], events[:1], *np.array_split(events[1:], 18)]:
            listed = [
                make["dvs_msgs/msg/Event"](x, y, time(t // 10**6, t % 10**6 * 1000), p)
                for x, y, t, p in part.tolist()
            ]
            yield make[LIST](header, SIZE[1], SIZE[0], listed)
        return
    if encoding == "mono":
        x, y, t, p = columns(events)
        base, parts = (
            int(t[0]) * 1000,
            [(p << 63 | y << 48 | x << 32 | (t - t[0]) * 1000).view("u1")],
        )
    else:
        words = ENCODERS.get(encoding, evt2_words)(events)
        base, parts = 0, np.array_split(np.frombuffer(words, "u1"), 19)  # which splits words
    for part in parts:
        yield make[PACKET](header, SIZE[1], SIZE[0], 0, base, encoding, False, part)


def save_bag(path, topics, encoding="list", frame="camera", compression=None):
    """ROS 1 for .bag, a ROS 2 folder for no suffix, and else the one file of such a folder."""
    version = 1 if path.suffix == ".bag" else 2
    types, folder = _TYPES[version], path.with_name(f"{path.name}_bag") if path.suffix else path
    if version == 1:
        writer = rosbag1.Writer(path)
        writer.chunk_threshold = 4000
        if compression:
            writer.set_compression(writer.CompressionFormat[compression])
    else:
        plugin = rosbag2.StoragePlugin["MCAP" if path.suffix == ".mcap" else "SQLITE3"]
        writer = rosbag2.Writer(folder, version=9, storage_plugin=plugin)
    serialize = types.serialize_ros1 if version == 1 else types.serialize_cdr
    with writer:
        for topic, events in topics.items():
            if isinstance(events, str):
                messages = [types.types["std_msgs/msg/String"](events)]
            else:
                messages = list(_messages(version, events, encoding, frame))
            kind = messages[0].__msgtype__
            connection = writer.add_connection(topic, kind, typestore=types)
            for index, message in enumerate(messages):
                writer.write(connection, index, serialize(message, kind))
    if version == 2 and path.suffix:
        next(folder.glob(f"*{path.suffix}")).rename(path)
    return path


def _bytes(encode):
    return lambda path, events: Path(path).write_bytes(encode(events))


def _text(path, events):
    x, y, t, p = columns(events)
    np.savetxt(path, np.column_stack([t / 1e6, x, y, p]), "%.6f %d %d %d")


def _matlab(path, events):
    arrays = arrays_of(events, x=events["x"] + 1, y=events["y"] + 1)
    scipy.io.savemat(path, {"TD": arrays}, do_compression=True)


FILES = {
    "evt2.raw": _bytes(lambda events: EVT2 + evt2_words(events)),
    "evt21.raw": _bytes(lambda events: b"% evt 2.1\n% end\n" + evt21_words(events)),
    "evt3.raw": _bytes(lambda events: EVT3 + evt3_words(events)),
    "cars.dat": _bytes(dat_file),
    "jaer.aedat": _bytes(lambda e: jaer_file("Davis346B", davis_addresses(e), e["t"])),
    "caer.aedat": _bytes(lambda e: CAER_HEADER + b"".join(map(caer_packet, np.array_split(e, 3)))),
    "plain.aedat4": lambda path, events: dv_file(path, events, dv.CompressionType.NONE),
    "lz4.aedat4": dv_file,
    "zstd.aedat4": lambda path, events: dv_file(path, events, dv.CompressionType.ZSTD),
    "digit.bin": write_five_byte_events,
    "seconds.txt": _text,
    "records.npy": np.save,
    "arrays.npz": lambda path, events: np.savez(path, **arrays_of(events), time_unit="us"),
    "stated.h5": lambda path, events: save_hdf5(
        path, arrays_of(events, "left/", t_offset=0), {"/": {"geometry": "64x48", "units": "us"}}
    ),
    "atis.mat": _matlab,
    "plain.mat": lambda path, events: scipy.io.savemat(path, {**arrays_of(events), "units": "us"}),
    "list.bag": lambda path, events: save_bag(path, {"/events": events}),
    "lz4.bag": lambda path, events: save_bag(path, {"/events": events}, "evt3", compression="LZ4"),
    "list.mcap": lambda path, events: save_bag(path, {"/events": events}),
    "evt2.db3": lambda path, events: save_bag(path, {"/events": events}, "evt2"),
}
