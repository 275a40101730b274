"""RAW and DAT files, built word by word from Prophesee's descriptions."""

import eventcv
import numpy as np
import pytest

from tests.io.samples import SIZE, assert_reads, assert_refused, columns, random_events
from tests.recordings import TONIC_DTYPE
from torchevdown.io import read

EVT2 = b"% evt 2.0\n% geometry 64x48\n"
EVT3 = b"% format EVT3;height=48;width=64\n% end\n"


def evt2_words(events):
    words = []
    for x, y, t, p in events.tolist():
        words += [8 << 28 | (t >> 6) % 2**28, p << 28 | t % 64 << 22 | x << 11 | y]
    return np.array(words, "<u4").tobytes()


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


def test_compiled_evt3_keeps_its_state_across_blocks(saved):
    rng = np.random.default_rng(1)
    groups = 40_000
    t = np.arange(groups) * 900
    x, y, masks = rng.integers(0, (1000, 720, 4096), (groups, 3)).T
    parts = [0x8000 | t >> 12 & 0xFFF, 0x6000 | t & 0xFFF, y, 0x3000 | x | masks & 0x800]
    parts += [0x4000 | masks, 0x5000 | masks >> 4, 0x2000 | x]
    path = saved(".raw", b"% evt 3.0\n" + np.stack(parts, 1).astype("<u2").tobytes())
    theirs = eventcv.load(str(path)).numpy().astype(np.int64)
    assert_reads(path, dict(zip("xytp", theirs.T, strict=True)))


def test_events_outside_the_stated_sensor_are_reported_not_dropped(saved):
    events = random_events(size=(80, 48))
    path = saved(".raw", EVT2 + evt2_words(events))
    assert_refused(path, "sensor_size=(80, 48)")
    assert_reads(path, events, sensor_size=(80, 48))


def test_a_word_that_the_encoding_lacks_is_corruption(saved):
    assert_refused(saved(".raw", EVT2 + evt2_words(random_events()) + b"\xcc" * 4), "corrupt")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"% evt 2.1\n" + bytes(8), "EVT2.1"),
        (b"% format EVT21;height=720;width=1280\n" + bytes(8), "EVT2.1"),
        (b"% evt 2.0\n% format EVT3\n", "both"),
        (b"% evt 2.0\n% geome", "truncated"),
        (EVT2 + bytes(6), "truncated"),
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
