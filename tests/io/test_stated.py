"""What a NumPy or HDF5 file states beside its table, and the guess where it states no unit."""

import numpy as np
import pytest

from tests.io.samples import (
    EPOCH,
    arrays_of,
    assert_hint_works,
    assert_reads,
    assert_refused,
    random_events,
    save_hdf5,
)
from torchevdown.io import Reader, read

EVENTS = random_events()
T = EVENTS["t"]


@pytest.fixture
def hdf5(tmp_path):
    def save(arrays=(), attributes=(), events=EVENTS, **changes):
        arrays = {**arrays_of(events, "left/events/", **changes), **dict(arrays)}
        return save_hdf5(tmp_path / "events.h5", arrays, attributes)

    return save


@pytest.mark.parametrize(
    ("arrays", "attributes"),
    [
        ({}, {"/": {"geometry": "346x260"}}),
        ({}, {"/": {"geometry": np.bytes_("346x260")}}),
        ({}, {"/": {"sensor_resolution": [260, 346]}}),
        ({}, {"/": {"sensor_resolution": [346, 260]}}),
        ({}, {"left": {"sensor_size": (346, 260, 2)}}),
        ({}, {"left/events": {"Width": "346", "Height": 260.0}, "/": {"width": 9, "height": 9}}),
        ({"left/events/width": 346, "left/events/height": [260]}, {}),
        ({"left/calib/resolution": [346, 260]}, {}),
        ({"sensor_width": 346, "sensor_height": 260, "right/width": 9, "right/height": 9}, {}),
    ],
    ids=str,
)
def test_a_stated_size_is_used(hdf5, arrays, attributes):
    recording = assert_reads(hdf5(arrays, attributes), EVENTS)
    assert (recording.sensor_size, recording.size_source) == ((346, 260, 2), "header")
    assert recording.extras == ()


def test_a_bare_pair_is_turned_if_only_that_holds_the_events(hdf5):
    events = random_events(size=(48, 64))
    path = hdf5({}, {"/": {"sensor_resolution": [64, 48]}}, events)
    assert assert_reads(path, events).sensor_size == (48, 64, 2)


@pytest.mark.parametrize(
    ("arrays", "attributes"),
    [
        ({}, {"left/events/t": {"units": "ms"}}),
        ({}, {"left/events/t": {"Unit": np.bytes_("milliseconds since start")}}),
        ({}, {"left/events/t": {"description": "Timestamps in ms"}}),
        ({}, {"left/events": {"units": "px, px, ms, bool"}}),
        ({}, {"/": {"time_unit": "ms"}, "left/events/x": {"units": "px"}}),
        ({}, {"/": {"time_unit": 1e-3}}),
        ({"left/timestamp_unit": "ms"}, {}),
    ],
    ids=str,
)
def test_a_stated_unit_is_used_unless_the_caller_gives_one(hdf5, arrays, attributes):
    path = hdf5(arrays, attributes)
    assert assert_reads(path, arrays_of(EVENTS, t=T * 1000)).notes == ()
    assert_reads(path, EVENTS, time_unit="us")


def test_a_unit_that_is_not_known_is_asked_for(hdf5):
    assert_refused(hdf5({}, {"left/events/t": {"units": "ticks"}}), "'ticks'")


@pytest.mark.parametrize(
    ("arrays", "attributes"),
    [
        ({"left/t_offset": EPOCH}, {}),
        ({"left/events/t_offset": [EPOCH], "t_offset": 0}, {}),
        ({}, {"left/events": {"t_offset": EPOCH}}),
        ({"t_offset_ns": EPOCH * 1000}, {}),
        ({"t_offset": EPOCH * 1000}, {"t_offset": {"units": "ns"}}),
        ({"t_offset": EPOCH, "right/t_offset": 5}, {}),
    ],
    ids=str,
)
def test_the_nearest_time_offset_is_added(hdf5, arrays, attributes):
    assert_reads(hdf5(arrays, attributes), arrays_of(EVENTS, t=T + EPOCH))


def test_an_offset_that_is_a_date_in_the_unit_of_the_times_has_that_unit(hdf5):
    path = hdf5({"t_offset": EPOCH * 1000}, {"/": {"time_unit": "ns"}}, t=T * 1000)
    assert_reads(path, arrays_of(EVENTS, t=T + EPOCH))


def test_an_npz_states_things_in_small_arrays(tmp_path):
    np.savez(tmp_path / "a.npz", **arrays_of(EVENTS), time_unit="ms", sensor_size=(70, 50, 2))
    assert assert_reads(tmp_path / "a.npz", arrays_of(EVENTS, t=T * 1000)).sensor_size == (
        70,
        50,
        2,
    )


def test_an_attribute_names_the_columns_of_a_plain_table(tmp_path):
    table = np.stack([arrays_of(EVENTS)[name] for name in "tyxp"], 1)
    path = save_hdf5(tmp_path / "a.h5", {"data": table}, {"data": {"columns": list("tyxp")}})
    assert_reads(path, EVENTS)


def test_other_arrays_are_listed_but_not_an_index(hdf5):
    frames = {f"images/image{index:06}": np.zeros((48, 64), "u1") for index in range(5)}
    path = hdf5({**frames, "left/events/label": T, "left/ms_to_idx": np.arange(9)})
    assert Reader(path).extras == ("5 arrays images/image*", "the array left/events/label")


def test_whole_milliseconds_are_asked_about_even_after_a_quiet_start(hdf5):
    events = random_events(400_000)
    events["t"] = np.r_[np.arange(70_000), 70_000 + np.arange(330_000) // 100] * 1000
    assert_hint_works(hdf5(events=events, t=events["t"] // 1000), events, "time_unit")


def test_nanoseconds_are_asked_about_wherever_they_start(hdf5):
    assert_hint_works(hdf5(t=T * 1000 + 123), EVENTS, "time_unit", "below a camera's noise")


@pytest.mark.parametrize(
    "t",
    [
        np.r_[np.arange(70_000) // 100, 700 + np.arange(30_000) * 20],
        np.arange(100_000) // 50 * 1000,
        np.arange(500) * 14_400_001,
    ],
    ids=["a burst at the start", "a simulator's steps of 1 ms", "two quiet hours"],
)
def test_believable_whole_numbers_stay_microseconds(hdf5, t):
    recording = read(hdf5(events=random_events(len(t)), t=t))
    np.testing.assert_array_equal(recording.events["t"], t)
    assert recording.notes == ("states no time unit: took microseconds; time_unit= overrides that",)
