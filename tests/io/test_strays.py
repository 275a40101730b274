"""Events off the sensor, and files that were cut off."""

import numpy as np
import pytest

from tests.io.files import FILES
from tests.io.samples import (
    SIZE,
    arrays_of,
    assert_hint_works,
    assert_reads,
    assert_refused,
    assert_same,
    random_events,
)
from tests.io.test_prophesee import dat_file
from torchevdown.io import EventFileWarning, Reader, read

pytestmark = pytest.mark.filterwarnings("ignore::torchevdown.io.EventFileWarning")


def with_strays(events, count, x=1300):
    """The events with the first `count` moved off the sensor, and those that are left."""
    events["x"][:count] = x
    return events, events[count:]


@pytest.mark.parametrize(("total", "most"), [(500, 10), (150_000, 15)])
def test_ten_or_one_in_ten_thousand_are_dropped_and_more_are_an_error(saved, total, most):
    events, kept = with_strays(random_events(total), most)
    recording = assert_reads(saved(".dat", dat_file(events)), kept, loss=f"{most} events outside")
    assert recording.dropped_events == most
    events, _ = with_strays(events, most + 1)
    assert_refused(saved(".dat", dat_file(events)), f"{most + 1} events of {total:,}")


@pytest.mark.parametrize("x", [1300, -1, 65_537, 2**40])
def test_a_stray_does_not_inflate_the_extent(tmp_path, x):
    events = random_events()
    np.savez(tmp_path / "a.npz", **arrays_of(events, x=np.r_[x, events["x"][1:].astype(int)]))
    assert assert_reads(tmp_path / "a.npz", events[1:], loss="1 event outside").sensor_size == SIZE


def test_a_stray_just_past_a_known_cameras_busy_edge_is_found_late_in_a_file(tmp_path):
    events = random_events(400_000, (304, 240))
    events["y"][300_000] = 240
    np.save(tmp_path / "events.npy", events)
    reader = Reader(tmp_path / "events.npy")
    assert_same(np.concatenate(list(reader)), np.delete(events, 300_000))
    assert (reader.sensor_size, reader.dropped_events) == ((304, 240, 2), 1)


def test_noise_beside_a_scene_is_not_a_stray(saved):
    events, _ = with_strays(random_events(2000), 2, x=110)
    path = saved(".dat", dat_file(events, b"% Version 2\n"))
    assert assert_reads(path, events).sensor_size == (111, 48, 2)


def test_the_size_in_a_hint_holds_the_whole_file(saved):
    events = np.concatenate([random_events(70_000, (70, 48)), random_events(99, (90, 60), 10**7)])
    assert assert_hint_works(saved(".dat", dat_file(events)), events, "sensor_size")


def test_a_size_given_the_wrong_way_round_is_turned_in_the_hint(saved):
    path = saved(".dat", dat_file(random_events(), b"% Version 2\n"))
    recording = assert_hint_works(path, random_events(), "sensor_size", sensor_size=(48, 64))
    assert recording.sensor_size == SIZE


def test_pixels_from_one_are_not_read_by_dropping_their_last_row(tmp_path):
    events = random_events(40)
    np.savez(tmp_path / "a.npz", **arrays_of(events, x=events["x"] + 1, y=events["y"] + 1))
    assert_hint_works(tmp_path / "a.npz", events, "origin", sensor_size=SIZE)


RECOVERABLE = [
    name for name in FILES if not name.endswith((".npz", ".h5", ".mat", ".mcap", ".db3"))
]


@pytest.mark.parametrize(
    ("name", "padding"),
    [(name, 0) for name in RECOVERABLE]
    + [(name, 5000) for name in RECOVERABLE if not name.endswith((".npy", ".bag"))],
)
def test_a_file_that_a_crash_cut_off_gives_its_whole_records_and_says_so(tmp_path, name, padding):
    events = random_events(4000, start=900)
    FILES[name](path := tmp_path / name, events)
    content, cuts = path.read_bytes(), 0
    step = 512 if padding else 1  # A disk loses whole sectors.
    for end in (np.arange(3) + len(content) * 3 // 4 // step) * step:
        path.write_bytes(content[:end] + bytes(padding))
        recording = read(path)
        cuts += recording.is_cut
        assert 0.5 < len(recording.events) / len(events) < 0.9
        assert_same(recording.events, events[: len(recording.events)])
    assert cuts >= (3 if padding else 1)  # A cut between two records cannot be seen.


def test_a_reader_warns_once_however_often_it_is_read(saved):
    reader = Reader(saved(".dat", dat_file(random_events())[:-3]))
    with pytest.warns(EventFileWarning, match="cut off") as caught:
        assert [sum(map(len, reader)) for _ in range(2)] == [499, 499]
    assert len(caught) == 1
