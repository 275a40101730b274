"""ROS bags as rosbags writes them, and MATLAB files as SciPy and HDF5 hold them."""

import h5py
import numpy as np
import pytest
import scipy.io

from tests.io.files import save_bag
from tests.io.samples import (
    EPOCH,
    SIZE,
    arrays_of,
    assert_hint_works,
    assert_reads,
    assert_refused,
    random_events,
)
from torchevdown.io import NotEvents

EVENTS = random_events()
FROM_ONE = arrays_of(EVENTS, x=EVENTS["x"] + 1, y=EVENTS["y"] + 1)


@pytest.mark.parametrize("name", ["a.bag", "a.mcap", "a.db3", "folder"])
@pytest.mark.parametrize("encoding", ["list", "mono", "evt2", "evt21", "evt3"])
def test_each_message_is_read_from_each_kind_of_bag(tmp_path, name, encoding):
    events = random_events(start=0 if "evt" in encoding else EPOCH)
    path = save_bag(tmp_path / name, {"/dvs/events": events, "/log": "started"}, encoding)
    recording = assert_reads(path, events)
    assert (recording.sensor_size, recording.extras) == (SIZE, ("1 message on /log",))


@pytest.mark.parametrize("frame", ["", "a", "ab", "abc"])
def test_a_ros2_list_is_found_whatever_pads_its_header(tmp_path, frame):
    assert_reads(save_bag(tmp_path / "a.mcap", {"/events": EVENTS}, frame=frame), EVENTS)


def test_a_stereo_bag_asks_which_topic(tmp_path):
    right = random_events(seed=1)
    path = save_bag(
        tmp_path / "a.bag", {"/davis/left/events": EVENTS, "/davis/right/events": right}
    )
    assert_hint_works(path, EVENTS, "group", "/davis/right/events")
    for group in ("/davis/right/events", "davis/right", "right"):
        assert_reads(path, right, group=group)
    assert_hint_works(path, EVENTS, "group", "no events under 'middle'", group="middle")


def test_other_bags_are_refused_by_name(tmp_path, saved):
    assert type(assert_refused(save_bag(tmp_path / "a.bag", {"/log": "hi"}), "/log")) is NotEvents
    assert_refused(save_bag(tmp_path / "b.bag", {"/events": EVENTS}, "libcaer"), "libcaer")
    content = save_bag(tmp_path / "c.mcap", {"/events": EVENTS}).read_bytes()
    assert_refused(saved(".mcap", content[:1000]), "no whole message")


def test_a_cut_mcap_gives_its_whole_chunks(tmp_path, saved):
    topics = {"/events": EVENTS, "/fills_the_chunk": "a" * 2**20, "/lost": "b" * 9000}
    content = save_bag(tmp_path / "a.mcap", topics).read_bytes()
    path = saved(".mcap", content[: content.index(b"b" * 9000) + 4000])
    assert assert_reads(path, EVENTS, loss="no index").extras == ("1 message on /fills_the_chunk",)


def test_a_bag_whose_recorder_was_killed_before_it_wrote_the_index_is_read(tmp_path):
    path = save_bag(tmp_path / "a.bag", {"/events": EVENTS}, compression="BZ2")
    content = path.read_bytes()
    field = content.index(b"index_pos=") + 10
    end = int.from_bytes(content[field : field + 8], "little")
    path.write_bytes(content[:field] + bytes(8) + content[field + 8 : end])
    assert_reads(path, EVENTS, loss="no index")


def test_a_ros1_bag_is_read_past_what_its_index_lists(tmp_path):
    content = save_bag(path := tmp_path / "a.bag", {"/events": EVENTS}).read_bytes()
    field = content.index(b"chunk_count=") + 12
    assert content[field] > 1
    path.write_bytes(content[:field] + b"\1" + content[field + 1 :])
    assert_reads(path, EVENTS)


@pytest.mark.parametrize(
    "variables",
    [
        {"TD": FROM_ONE, "EM": arrays_of(random_events(seed=1))},
        {"aedat": {"data": {"polarity": arrays_of(EVENTS)}}},
        {name: values[:, None].astype(float) for name, values in FROM_ONE.items()},
        {"events": np.column_stack([FROM_ONE[name] for name in "txyp"]), "note": "take 2"},
        {"each": np.rec.fromarrays(FROM_ONE.values(), names=list(FROM_ONE))},
    ],
    ids=["ATIS", "from zero", "columns", "matrix", "a struct an event"],
)
def test_matlab_pixels_count_from_one_unless_one_of_them_is_zero(tmp_path, variables):
    scipy.io.savemat(tmp_path / "a.mat", variables)
    assert assert_reads(tmp_path / "a.mat", EVENTS).sensor_size == SIZE


def test_matlab_pixels_that_could_count_from_either_ask(tmp_path):
    events = EVENTS[(EVENTS["x"] > 0) & (EVENTS["y"] > 0)]
    scipy.io.savemat(
        path := tmp_path / "a.mat", arrays_of(events, x=events["x"] + 1, y=events["y"] + 1)
    )
    assert_hint_works(path, events, "origin")


def test_matlab_7_3_is_read_as_the_hdf5_that_it_is(tmp_path):
    with h5py.File(path := tmp_path / "a.mat", "w", userblock_size=512) as file:
        for name, values in {**FROM_ONE, "t": EVENTS["t"] / 1000}.items():
            file[f"TD/{name}"] = values[None].astype(float)
        file["time_unit"] = np.frombuffer("ms".encode("utf-16-le"), "<u2")[:, None]
        file["time_unit"].attrs["MATLAB_class"] = np.bytes_("char")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")
    assert assert_reads(path, EVENTS).format == "MATLAB"
