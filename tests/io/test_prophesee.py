"""RAW and DAT files, built word by word from Prophesee's descriptions."""

import eventcv
import numpy as np
import pytest

from tests.io.samples import (
    EPOCH,
    SIZE,
    assert_hint_works,
    assert_reads,
    assert_refused,
    columns,
    random_events,
)
from tests.recordings import TONIC_DTYPE
from torchevdown.io import read

EVT2 = b"% evt 2.0\n% geometry 64x48\n"
EVT3 = b"% format EVT3;height=48;width=64\n% end\n"


def evt2_words(events):
    words = []
    for x, y, t, p in events.tolist():
        words += [8 << 28 | (t >> 6) % 2**28, p << 28 | t % 64 << 22 | x << 11 | y]
    return np.array(words, "<u4").tobytes()


def evt21_words(events):
    words = []
    for x, y, t, p in events.tolist():
        words += [0, 8 << 28 | t >> 6, 1 << x % 32, p << 28 | t % 64 << 22 | (x & ~31) << 11 | y]
    return np.array(words, "<u4").tobytes()


def evt3(words):
    return np.array(words, "<u2").tobytes()


def evt3_words(events):
    x, y, t, p = columns(events)
    return evt3(
        np.stack([0x8000 | t >> 12 & 0xFFF, 0x6000 | t & 0xFFF, y, 0x2000 | p << 11 | x], 1)
    )


def dat_file(events, header=b"% Version 2\n% Width 64\n% Height 48\n", kind=b"\x0c\x08"):
    x, y, t, p = columns(events)
    return header + kind + np.stack([t, p << 28 | y << 14 | x], 1).astype("<u4").tobytes()


@pytest.mark.parametrize("start", [0, 0x25 << 6, 0x2025 << 6, 2**34 - 5000])
def test_evt2_is_read_across_a_wrap_and_when_its_data_start_like_a_header(saved, start):
    events = random_events(start=start)
    recording = assert_reads(saved(".raw", EVT2 + evt2_words(events)), events)
    assert (recording.format, recording.sensor_size) == ("EVT2", SIZE)


def test_evt3_vectors_triggers_and_wraps_are_decoded(saved):
    words = [0x2001, 0x8FFF, 0x6005, 0x0007, 0x2803, 0xA101]
    words += [0x3810, 0x4801, 0x5F81, 0x8000, 0x6002, 0x2009]
    late = 0xFFF005
    expected = [(x, 7, late, True) for x in (3, 16, 27, 28, 35)] + [(9, 7, 2**24 + 2, False)]
    path = saved(".raw", EVT3 + np.array(words, "<u2").tobytes())
    assert assert_reads(path, np.array(expected, TONIC_DTYPE)).sensor_size == SIZE


def test_evt3_agrees_with_eventcv_and_keeps_its_state_across_blocks(saved):
    rng = np.random.default_rng(1)
    groups = 40_000
    t = np.arange(groups) * 900
    x, y, masks = rng.integers(0, (1000, 720, 4096), (groups, 3)).T
    parts = [0x8000 | t >> 12 & 0xFFF, 0x6000 | t & 0xFFF, y, 0x3000 | x | masks & 0x800]
    parts += [0x4000 | masks, 0x5000 | masks >> 4, 0x2000 | x]
    path = saved(".raw", b"% evt 3.0\n" + np.stack(parts, 1).astype("<u2").tobytes())
    theirs = eventcv.load(str(path)).numpy().astype(np.int64)
    assert_reads(path, dict(zip("xytp", theirs.T, strict=True)))


def test_evt3_needs_a_time_and_a_row_and_keeps_its_fine_time_as_openeb_does(saved):
    words = [0x0009, 0x8001, 0x6005, 0x2001, 0x0007, 0x4FFF, 0x8001, 0x2002]
    words += [0x1003, 0x2004, 0x0008, 0x2005]  # The column after a row of type 1 is no event.
    expected = np.array([(2, 7, 4101, False), (5, 8, 4101, False)], TONIC_DTYPE)
    recording = assert_reads(saved(".raw", EVT3 + evt3(words)), expected, loss="1 unknown word")
    assert any("3 event words" in note for note in recording.notes)


@pytest.mark.parametrize(("high", "wraps"), [(0x7FF, True), (0x800, False)])
def test_evt3_takes_a_fall_of_half_its_clock_for_a_wrap_as_openeb_does(saved, high, wraps):
    path = saved(".raw", EVT3 + evt3([0x8FFF, 0x0001, 0x2001, 0x8000 | high, 0x2002, 0x2003]))
    if wraps:
        assert read(path).events["t"][-1] == 2**24 + (high << 12)
    else:
        assert_refused(path, "time goes back")


@pytest.mark.parametrize("is_stated", [True, False])
@pytest.mark.parametrize("order", ["little", "legacy"])
def test_evt21_is_read_with_its_halves_in_either_order(saved, order, is_stated):
    halves = [(0, 8 << 28 | 3), (1 << 31 | 5, 1 << 28 | 2 << 22 | 32 << 11 | 7), (0, 10 << 28)]
    words = np.array(halves, "<u4")[:, :: -1 if order == "legacy" else 1]
    header = f"% format EVT21{f';endianness={order}' * is_stated};height=48;width=64\n% end\n"
    expected = np.array([(x, 7, 194, True) for x in (32, 34, 63)], TONIC_DTYPE)
    recording = assert_reads(saved(".raw", header.encode() + words.tobytes()), expected)
    assert (recording.format, recording.extras) == ("EVT2.1", ("1 trigger",))


@pytest.mark.parametrize("suffix", [".raw", ".bin", ".dat", ".dump"])
@pytest.mark.parametrize("encode", [evt2_words, evt21_words, evt3_words])
def test_words_with_no_header_get_their_encoding_as_a_hint(saved, suffix, encode):
    events = random_events(start=70_000)
    assert_hint_works(saved(suffix, encode(events)), events, "format")


@pytest.mark.parametrize(
    ("header", "size"),
    [
        ("% evt 2.0\n% system_ID 21", (640, 480)),
        ("% system_ID 39\n% integrator_name Prophesee", (1280, 720)),
        ("% evt 2.0\n% system_ID 21\n% geometry 100x80", (100, 80)),
        ("% evt 2.0\n% system_ID 21\n% integrator_name Other", SIZE[:2]),
        ("% evt 2.0\n% plugin_name hal_plugin_genx320_cx3", (320, 320)),
    ],
)
def test_the_camera_that_a_header_names_gives_the_size(saved, header, size):
    path = saved(".raw", f"{header}\n% end\n".encode() + evt2_words(random_events()))
    assert assert_reads(path, random_events()).sensor_size == (*size, 2)


def test_the_first_time_that_faery_puts_in_a_header_is_added(saved):
    events, later = random_events(), random_events(start=EPOCH)
    assert_reads(saved(".raw", EVT2 + b"%% t0 %d\n" % EPOCH + evt2_words(events)), later)
    assert_reads(saved(".dat", dat_file(events, b"%% Version 2\n%% T0 %d\n" % EPOCH)), later)


def test_ten_unknown_words_are_skipped_and_more_are_corruption(saved):
    content = EVT2 + evt2_words(random_events())
    assert_reads(saved(".raw", content + b"\xcc" * 40), random_events(), loss="10 unknown words")
    assert_refused(saved(".raw", content + b"\xcc" * 44), "11 of its 1,011 words")


def test_events_that_never_get_a_time_are_not_an_empty_recording(saved):
    assert_refused(saved(".raw", EVT2 + b"\1\1\0\0" * 50), "no event has a time")


def test_dat_version_1_has_narrower_fields(saved):
    x, y, t, p = columns(events := random_events())
    records = np.stack([t, p << 17 | y << 9 | x], 1).astype("<u4").tobytes()
    assert_reads(saved(".dat", b"% Version 1\n\0\x08" + records), events)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"% format HISTO3D;height=320;width=320\n" + bytes(8), "HISTO3D"),
        (b"% evt 2.0\n% format EVT3\n", "both"),
        (b"% evt 2.0\n% geome", "truncated"),
        (b"a photograph", "not Prophesee RAW"),
    ],
)
def test_other_raw_files_are_refused_by_name(saved, content, cause):
    assert_refused(saved(".raw", content), cause)


def test_dat_takes_its_size_from_the_header_and_unwraps_its_clock(saved):
    events = random_events(start=2**32 - 5000)
    recording = assert_reads(saved(".dat", dat_file(events)), events)
    assert (recording.sensor_size, recording.size_source) == (SIZE, "header")


def test_dat_without_a_size_takes_the_extent(saved):
    recording = read(saved(".dat", dat_file(random_events(size=(9, 7)), b"% Version 2\n")))
    assert (recording.sensor_size, recording.size_source) == ((9, 7, 2), "extent")


@pytest.mark.parametrize(
    ("change", "cause"), [({"kind": b"\x0e\x08"}, "not pixel events"), ({"header": b""}, "version")]
)
def test_other_dat_files_are_refused(saved, change, cause):
    assert_refused(saved(".dat", dat_file(random_events(), **change)), cause)
