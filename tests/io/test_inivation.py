"""AEDAT files, built from iniVation's descriptions or by their own library."""

import struct
import subprocess
import sys
import threading

import dv_processing as dv
import numpy as np
import pytest
import tonic

from tests.io.samples import (
    EPOCH,
    assert_hint_works,
    assert_reads,
    assert_refused,
    columns,
    random_events,
)
from torchevdown.io._formats import aedat4

CAER_HEADER = b"#!AER-DAT3.1\r\n#Format: RAW\r\n#Source 1: DVS128\r\n#!END-HEADER\r\n"


def jaer_file(chip, address, t):
    line = f"AEChip: eu.seebetter.ini.chips.{chip}" if chip else "simulated"
    header = f"#!AER-DAT2.0\r\n# {line}\r\n".encode()
    return header + np.stack([address, t], 1).astype(">u4").tobytes()


def davis_addresses(events):
    x, y, _, p = columns(events)
    return (259 - y) << 22 | (345 - x) << 12 | p << 11


def caer_packet(events, kind=1, camera=1, valid=1):
    x, y, t, p = columns(events)
    count = len(t)
    header = struct.pack("<hhiiiiii", kind, camera, 8, 4, t[0] >> 31, count, count, count * valid)
    records = np.stack([x << 17 | y << 2 | p << 1 | valid, t % 2**31], 1)
    return header + records.astype("<u4").tobytes()


def dv_file(path, events, compression=dv.CompressionType.LZ4, streams=1):
    config = dv.io.MonoCameraWriter.Config("camera", compression)
    for index in range(streams):
        config.addEventStream((64, 48), f"events{index}")
    writer = dv.io.MonoCameraWriter(str(path), config)
    for part in np.array_split(events, 20):
        store = dv.EventStore()
        for x, y, t, p in part.tolist():
            store.push_back(t, x, y, p)
        writer.writeEvents(store, "events0")
    return path


def test_davis_events_are_turned_as_tonic_turns_them(saved):
    events = random_events(size=(346, 260))
    path = saved(".aedat", jaer_file("Davis346B", davis_addresses(events), events["t"]))
    assert assert_reads(path, tonic.io.read_davis_346(path)[2]).sensor_size == (346, 260, 2)


def test_davis_frames_imu_and_triggers_are_skipped(saved):
    events = random_events(size=(346, 260))
    address = davis_addresses(events)
    address[::5] |= 1 << 31
    address[1::5] |= 1 << 10
    path = saved(".aedat", jaer_file("Davis346B", address, events["t"]))
    recording = assert_reads(path, events[np.arange(len(events)) % 5 > 1])
    assert "100 triggers" in recording.extras


@pytest.mark.parametrize("size", [(346, 260), (240, 180), (640, 480), (128, 128)])
def test_a_file_that_names_no_chip_gets_its_size_as_a_hint(saved, size):
    events = random_events(size=size)
    x, y, t, p = columns(events)
    x, y = size[0] - 1 - x, size[1] - 1 - y
    layouts = {640: y << 11 | x << 1 | p, 128: y << 8 | x << 1 | 1 - p}  # v2e's VGA; the DVS128
    path = saved(".aedat", jaer_file(None, layouts.get(size[0], y << 22 | x << 12 | p << 11), t))
    assert assert_hint_works(path, events, "sensor_size").sensor_size == (*size, 2)
    assert_hint_works(path, events, "sensor_size", sensor_size=(100, 100))


def test_a_stray_does_not_change_the_size_of_a_file_that_names_no_chip(saved):
    events = random_events(size=(346, 260))
    address = davis_addresses(events)
    address[0] = 400 << 12
    path = saved(".aedat", jaer_file(None, address, events["t"]))
    assert assert_refused(path, "names no chip").remedies == {"sensor_size": (346, 260)}
    assert_reads(path, events[1:], loss="1 event outside", sensor_size=(346, 260))


def test_the_start_of_a_file_outranks_its_suffix(tmp_path, saved):
    events = random_events(size=(346, 260))
    assert_reads(
        saved(".dat", jaer_file("Davis346B", davis_addresses(events), events["t"])), events
    )
    content = dv_file(tmp_path / "dv.aedat4", random_events()).read_bytes()
    assert_reads(saved(".aedat", content), random_events())


def test_aedat31_gives_the_camera_that_is_asked_for(saved):
    header = CAER_HEADER.replace(b"#!END", b"#Source 2: DAVIS240C\r\n#!END")
    first, second = random_events(), random_events(seed=1)
    path = saved(".aedat", header + caer_packet(first) + caer_packet(second, camera=2))
    assert_hint_works(path, first, "group", "DAVIS240C")
    assert assert_reads(path, second, group="2").sensor_size == (240, 180, 2)


def test_a_first_event_that_starts_with_a_hash_is_not_a_header_line(saved):
    events = random_events(size=(346, 260))
    events["y"][0] = 259 - (ord("#") << 2)
    path = saved(".aedat", jaer_file("Davis346B", davis_addresses(events), events["t"]))
    assert_reads(path, events)


@pytest.mark.parametrize("start", [2**31 - 5000, 2**32 - 5000])
def test_dvs128_is_read_as_jaer_shows_it_across_a_wrap(saved, start):
    events = random_events(size=(128, 128), start=start)
    x, y, t, p = columns(events)
    address = (127 - y) << 8 | (127 - x) << 1 | 1 - p
    assert_reads(saved(".aedat", jaer_file("DVS128", address, t)), events)


def test_aedat31_agrees_with_tonic(saved):
    packets = map(caer_packet, np.array_split(random_events(70_000, (128, 128)), 300))
    path = saved(".aedat", CAER_HEADER + b"".join(packets))
    _, start, _ = tonic.io.read_aedat_header_from_file(path)
    theirs = tonic.io.get_aer_events_from_file(path, 3.1, start)
    address = theirs["address"]
    expected = dict(x=address >> 17, y=address >> 2 & 0x1FFF, p=address >> 1 & 1)
    recording = assert_reads(path, {**expected, "t": theirs["timeStamp"]})
    assert (recording.sensor_size, recording.size_source) == ((128, 128, 2), "header")


def test_aedat31_counts_overflows_and_skips_other_and_invalid_events(saved):
    early, late = random_events(), random_events(start=3 * 2**31)
    packets = [caer_packet(early), caer_packet(early, kind=0), caer_packet(early, valid=0)]
    path = saved(".aedat", CAER_HEADER + b"".join(packets) + caer_packet(late))
    assert_reads(path, np.concatenate([early, late]))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CAER_HEADER + bytes(28), "corrupt"),
        (CAER_HEADER + b"".join(caer_packet(random_events(), camera=c) for c in (1, 2)), "cameras"),
        (jaer_file("Cochlea", [1], [1]), "cochlea"),
        (jaer_file("Davis240C", [300 << 12] * 11, [1] * 11), "outside the 240x180"),
        (b"#!AER-DAT3.0\r\n", "AEDAT 3.0"),
        (bytes(6), "AEDAT 1.0"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_aedat_files_are_refused_by_name(saved, content, cause):
    assert_refused(saved(".aedat", content), cause)


@pytest.mark.parametrize("compression", ["NONE", "LZ4", "ZSTD"])
def test_aedat4_from_dv_processing_is_read(tmp_path, compression):
    events = random_events(start=EPOCH)
    path = dv_file(tmp_path / "dv.aedat4", events, getattr(dv.CompressionType, compression))
    assert assert_reads(path, events).sensor_size == (64, 48, 2)


def test_two_streams_of_one_camera_are_told_apart_by_name(tmp_path):
    path = dv_file(tmp_path / "dv.aedat4", random_events(), streams=2)
    assert_hint_works(path, random_events(), "group", "camera/events0, camera/events1")
    assert_reads(path, random_events(0), group="events1")


@pytest.mark.parametrize("compression", ["NONE", "LZ4"])
@pytest.mark.parametrize("position", [-1, 0, "second packet"])
def test_the_header_is_not_believed_on_where_the_packets_end(tmp_path, compression, position):
    path = dv_file(tmp_path / "a.aedat4", random_events(), getattr(dv.CompressionType, compression))
    content = path.read_bytes()
    first = 18 + int.from_bytes(content[14:18], "little")
    starts = [first]
    for _ in range(20):
        starts.append(starts[-1] + 8 + struct.unpack_from("<I", content, starts[-1] + 4)[0])
    wrong = struct.pack("<q", starts[1] if position == "second packet" else position)
    assert struct.pack("<q", starts[-1]) in content[:first]
    path.write_bytes(content.replace(struct.pack("<q", starts[-1]), wrong, 1))
    assert_reads(path, random_events())


def test_a_packet_is_not_believed_on_how_many_events_it_has(tmp_path):
    path = dv_file(tmp_path / "dv.aedat4", random_events(), dv.CompressionType.NONE)
    start = struct.pack("<Iq", 25, random_events()["t"][0])
    path.write_bytes(path.read_bytes().replace(start, b"\5" + start[1:], 1))
    assert_refused(path, "are not 5 events")


def test_aedat4_files_joined_end_to_end_are_not_read_as_the_first(tmp_path, saved):
    content = dv_file(tmp_path / "dv.aedat4", random_events()).read_bytes()
    assert_refused(saved(".aedat4", content * 2), "joined end to end")


def test_a_large_aedat4_is_decompressed_on_threads_that_end_with_it(tmp_path, monkeypatch):
    monkeypatch.setattr(aedat4, "_THREADED_BYTES", 0)
    monkeypatch.setattr(aedat4, "_BATCH_BYTES", 1000)
    path, threads = dv_file(tmp_path / "dv.aedat4", random_events()), threading.active_count()
    assert_reads(path, random_events())
    assert threading.active_count() == threads


def test_a_damaged_aedat4_packet_is_reported(tmp_path, saved):
    content = dv_file(tmp_path / "dv.aedat4", random_events()).read_bytes()
    assert_refused(saved(".aedat4", content.replace(b"\x04\x22\x4d\x18", bytes(4), 1)), "corrupt")


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_forked_worker_reads_aedat4_after_its_parent_did(tmp_path):
    path = dv_file(tmp_path / "dv.aedat4", random_events())
    script = """if True:
        import multiprocessing, sys
        from torchevdown.io import read
        read(sys.argv[1])
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(len(pool.apply_async(read, [sys.argv[1]]).get(20).events))
    """
    assert subprocess.check_output([sys.executable, "-c", script, path], text=True) == "500\n"
