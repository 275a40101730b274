"""NumPy, HDF5 and N-MNIST files, as other programs save them."""

import subprocess
import sys
import zipfile

import h5py
import hdf5plugin
import numpy as np
import pytest
import tonic

from tests.io.samples import (
    EPOCH,
    SIZE,
    arrays_of,
    assert_hint_works,
    assert_reads,
    assert_refused,
    assert_same,
    columns,
    random_events,
    save_hdf5,
)
from torchevdown.io import EventFileError, NotEvents, Reader

EVENTS = random_events(70_000)
X, Y, T, P = columns(EVENTS)


def test_dsec_is_read_with_its_plugin_and_time_offset(tmp_path):
    arrays = {"events/x": X.astype("u2"), "events/y": Y.astype("u2"), "events/t": T.astype("u4")}
    arrays |= {"events/p": P.astype("u1"), "t_offset": EPOCH, "ms_to_idx": np.arange(9)}
    path = save_hdf5(tmp_path / "events.h5", arrays, **hdf5plugin.Blosc(cname="zstd"))
    assert_reads(path, dict(x=X, y=Y, t=T + EPOCH, p=P))
    # A new process has not loaded the plugin, as this one has.
    script = "import sys, torchevdown.io as io; print(io.read(sys.argv[1]).events['t'][0])"
    assert int(subprocess.check_output([sys.executable, "-c", script, path])) == T[0] + EPOCH


def test_a_stereo_file_asks_which_camera(tmp_path):
    path = save_hdf5(tmp_path / "events.h5", {"left/events": EVENTS[:9], "right/events": EVENTS})
    assert_refused(path, "group=")
    assert_reads(path, EVENTS, group="right")
    assert_refused(path, "holds no events under 'middle'", group="middle")


def test_columns_of_unequal_length_are_refused(tmp_path):
    assert_refused(save_hdf5(tmp_path / "events.h5", dict(x=X, y=Y, t=T[:-1], p=P)), "lengths")


def test_fields_are_found_in_any_order_type_and_spelling(tmp_path):
    fields = [("Polarity", "i1"), ("timestamp", ">u8"), ("y", "f4"), ("x", "u1"), ("label", "U2")]
    np.save(tmp_path / "events.npy", np.rec.fromarrays([2 * P - 1, T, Y, X, P], dtype=fields))
    assert_reads(tmp_path / "events.npy", EVENTS)


@pytest.mark.parametrize("arrange", [np.ascontiguousarray, np.asfortranarray, np.transpose])
@pytest.mark.parametrize("suffix", [".npy", ".h5"])
def test_a_plain_table_is_read_in_either_direction(tmp_path, arrange, suffix):
    path, table = tmp_path / f"events{suffix}", arrange(np.stack([X, Y, P, T / 1000], 1))
    np.save(path, table) if suffix == ".npy" else save_hdf5(path, {"data": table}, chunks=True)
    recording = assert_hint_works(path, EVENTS, "time_unit")
    assert "took them as x y p t" in recording.notes[0]


@pytest.mark.parametrize("order", ["txyp", "xytp", "xypt"])
def test_the_usual_orders_need_no_option(tmp_path, order):
    np.save(tmp_path / "events.npy", np.stack([arrays_of(EVENTS)[name] for name in order], 1))
    assert_reads(tmp_path / "events.npy", EVENTS)


@pytest.mark.parametrize("order", ["ptxy", "tpxy", "pxyt", "itxyp", "xytpl", "txypl"])
def test_any_other_order_gets_a_hint_that_works(tmp_path, order):
    arrays = arrays_of(EVENTS, i=np.arange(len(T)), l=np.full(len(T), 7))
    np.save(tmp_path / "events.npy", np.stack([arrays[name] for name in order], 1))
    assert_hint_works(tmp_path / "events.npy", EVENTS, "columns")


def test_columns_in_chunks_of_different_lengths_stay_in_step(tmp_path):
    events = random_events(600_000)
    with h5py.File(tmp_path / "events.h5", "w") as file:
        for name, chunk in zip("xytp", (1000, 270_001, 65_536, 600_000), strict=True):
            file.create_dataset(name, data=events[name], chunks=(chunk,))
    reader = Reader(tmp_path / "events.h5")
    assert reader.sensor_size == SIZE
    assert_same(np.concatenate(list(reader)), events)


def test_room_that_a_writer_never_filled_is_not_events(tmp_path):
    with h5py.File(tmp_path / "events.h5", "w") as file:
        for name, values in arrays_of(EVENTS, p=2 * P - 1).items():
            file.create_dataset(name, (200_000,), "i8", chunks=True)[: len(T)] = values
    assert_reads(tmp_path / "events.h5", EVENTS, loss="130,000 rows of zeros")


def test_an_npz_member_with_more_data_than_its_header_counts_is_refused(tmp_path):
    np.save(tmp_path / "whole.npy", EVENTS)
    with zipfile.ZipFile(tmp_path / "events.npz", "w") as archive:
        content = (tmp_path / "whole.npy").read_bytes()
        archive.writestr("events.npy", content.replace(b"(70000,)", b"(10000,)"))
    assert_refused(tmp_path / "events.npz", "not as long as its header says")


BOXES = [(name, "f4") for name in ("t", "x", "y", "w", "h", "class_id", "track_id")]
NOT_EVENTS = {
    "boxes": np.ones(30, BOXES),
    "no boxes": np.ones(0, BOXES),
    "imu": np.random.default_rng(0).normal(size=(50, 6)),
    "rectify map": np.zeros((48, 64, 2), "f4"),
    "labels": np.arange(9),
}


@pytest.mark.parametrize("name", NOT_EVENTS)
def test_what_lies_beside_a_recording_is_not_events(tmp_path, name):
    np.save(tmp_path / "other.npy", NOT_EVENTS[name])
    for path in tmp_path / "other.npy", save_hdf5(tmp_path / "a.h5", {"a": NOT_EVENTS[name]}):
        with pytest.raises(NotEvents):
            Reader(path)


def test_a_recording_that_lacks_a_column_is_a_fault_and_not_something_else(tmp_path):
    np.savez(tmp_path / "events.npz", x=X, y=Y, t=T)
    assert type(assert_refused(tmp_path / "events.npz", "x (70000,)")) is EventFileError


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_gives_its_size_and_keeps_other_pickles_unopened(tmp_path, save):
    save(tmp_path / "events.npz", x=X, y=Y, t=T, p=P, width=70, height=50, notes={"a": 1})
    assert assert_reads(tmp_path / "events.npz", EVENTS).sensor_size == (70, 50, 2)


def test_npz_with_one_structured_array_is_read(tmp_path):
    np.savez(tmp_path / "events.npz", event_data=EVENTS)
    assert assert_reads(tmp_path / "events.npz", EVENTS).sensor_size == SIZE


def test_polarity_one_is_settled_by_a_value_far_into_the_file(tmp_path):
    on = np.arange(len(T)) > 69_000
    np.savez(tmp_path / "events.npz", x=X, y=Y, t=T, p=on + 1)
    assert_reads(tmp_path / "events.npz", dict(x=X, y=Y, t=T, p=on))


def test_pickles_are_never_loaded(tmp_path):
    np.save(tmp_path / "events.npy", np.array({"x": X}))
    assert_refused(tmp_path / "events.npy", "pickled")
    np.savez(tmp_path / "events.npz", x=X.astype(object), y=Y, t=T, p=P)
    assert_refused(tmp_path / "events.npz", "pickled")


def test_an_array_of_frames_is_not_taken_for_events(tmp_path):
    np.save(tmp_path / "events.npy", np.zeros((3, 2, 8, 8)))
    assert_refused(tmp_path / "events.npy", "(3, 2, 8, 8)")


def test_a_cut_npz_is_called_truncated(tmp_path, saved):
    np.savez(tmp_path / "whole.npz", EVENTS)
    assert_refused(saved(".npz", (tmp_path / "whole.npz").read_bytes()[:-99]), "truncated")


def test_nmnist_overflow_markers_advance_time_as_in_tonic(saved):
    rows = np.stack([X, Y, P << 7 | T >> 16, T >> 8, T], 1).astype("u1")
    rows[[5, 66_000], 1] = 240
    path = saved(".bin", rows.tobytes())
    assert_reads(path, tonic.io.read_mnist_file(path, np.dtype([(name, int) for name in "xytp"])))
