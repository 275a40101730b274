"""NumPy, HDF5 and N-MNIST files, as other programs save them."""

import subprocess
import sys

import h5py
import hdf5plugin
import numpy as np
import pytest
import tonic

from tests.io.samples import EPOCH, SIZE, assert_reads, assert_refused, columns, random_events

EVENTS = random_events(70_000)
X, Y, T, P = columns(EVENTS)


def save_hdf5(path, arrays, **options):
    with h5py.File(path, "w") as file:
        for name, values in arrays.items():
            file.create_dataset(name, data=values, **(options if np.ndim(values) else {}))
    return path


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
def test_a_plain_table_asks_for_its_columns_and_unit(tmp_path, arrange):
    path = tmp_path / "events.npy"
    np.save(path, arrange(np.stack([X, Y, P, T / 1000], 1)))
    assert_refused(path, "columns=")
    assert_refused(path, "time_unit=", columns="xypt")
    assert_reads(path, EVENTS, columns="xypt", time_unit="ms")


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
