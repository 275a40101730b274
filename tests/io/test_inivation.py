"""AEDAT files, built from iniVation's descriptions or by their own library."""

import struct
import subprocess
import sys

import dv_processing as dv
import numpy as np
import pytest
import tonic

from tests.io.samples import EPOCH, assert_reads, assert_refused, columns, random_events

CAER_HEADER = b"#!AER-DAT3.1\r\n#Format: RAW\r\n#Source 1: DVS128\r\n#!END-HEADER\r\n"


def jaer_file(chip, address, t):
    header = f"#!AER-DAT2.0\r\n# AEChip: eu.seebetter.ini.chips.{chip}\r\n".encode()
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
    assert_reads(path, events[np.arange(len(events)) % 5 > 1])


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
        (CAER_HEADER + caer_packet(random_events())[:-8], "truncated"),
        (CAER_HEADER + bytes(28), "corrupt"),
        (CAER_HEADER + b"".join(caer_packet(random_events(), camera=c) for c in (1, 2)), "cameras"),
        (jaer_file("Cochlea", [1], [1]), "cochlea"),
        (jaer_file("Davis240C", [300 << 12], [1]), "outside the DAVIS240"),
        (b"#!AER-DAT3.0\r\n", "AEDAT 3.0"),
        (b"#!AER-DAT4.0\r\n", ".aedat4"),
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


def test_two_cameras_in_one_aedat4_are_not_mixed(tmp_path):
    assert_refused(dv_file(tmp_path / "dv.aedat4", random_events(), streams=2), "2 event streams")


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
