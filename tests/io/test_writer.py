import subprocess
import sys

import dv_processing as dv
import eventcv
import expelliarmus
import h5py
import numpy as np
import pytest

from tests.io.samples import EPOCH, SIZE, assert_reads, assert_refused, assert_same, random_events
from torchevdown import Events
from torchevdown.io import WRITABLE_SUFFIXES, EventFileError, Writer, read, write

LARGER = (100, 90, 2)
every_format = pytest.mark.parametrize("suffix", sorted(WRITABLE_SUFFIXES))


def with_gap(gap, start=0):
    events = random_events(start=start)
    events["t"][250:] += gap
    return events


def read_elsewhere(path):
    match path.suffix:
        case ".aedat4":
            recording = dv.io.MonoCameraRecording(str(path))
            assert recording.getEventResolution() == LARGER[:2]
            events = np.concatenate([b.numpy() for b in iter(recording.getNextEventBatch, None)])
            return dict(x=events["x"], y=events["y"], t=events["timestamp"], p=events["polarity"])
        case ".raw":
            assert eventcv.load(str(path)).sensor_size == LARGER[:2]
            return expelliarmus.Wizard("evt2").read(path)
        case ".dat":
            return expelliarmus.Wizard("dat").read(path)
        case ".npy":
            return np.load(path)
        case ".csv":
            return np.genfromtxt(path, int, delimiter=",", names=True, skip_header=1)
    with h5py.File(path) as file:
        events = {name: file["events"][name][:] for name in "xytp"}
        return {**events, "t": events["t"] + file["t_offset"][()]}


@every_format
@pytest.mark.parametrize(
    "events",
    [
        random_events(0),
        random_events(1),
        with_gap(40_000_000),
        with_gap(2**32 - 100),
        with_gap(86_400_000_000, EPOCH),
        random_events(start=1_700_000_000_000),
        random_events(start=2**34 - 5000),
        random_events(start=2**32 - 5000),
    ],
    ids=[
        "none",
        "one",
        "40 s gap",
        "gap like a wrap",
        "epoch, day's gap",
        "like a date",
        "late",
        "wrap",
    ],
)
def test_what_is_written_reads_back_with_no_options(tmp_path, suffix, events):
    if suffix == ".dat" and np.diff(events["t"]).max(initial=0) > 2**31:
        with pytest.raises(EventFileError, match="wraps every 71 minutes"):
            write(tmp_path / "out.dat", events, LARGER)
        return
    write(tmp_path / f"out{suffix}", events, LARGER)
    recording = assert_reads(tmp_path / f"out{suffix}", events)
    assert (recording.sensor_size, recording.size_source) == (LARGER, "header")
    assert [path.name for path in tmp_path.iterdir()] == [f"out{suffix}"]


@every_format
@pytest.mark.parametrize("start", [0, ord("%") << 6])
def test_an_independent_reader_gets_the_same_events_across_a_40_s_gap(tmp_path, suffix, start):
    events = with_gap(40_000_000, start)
    write(tmp_path / f"out{suffix}", events, LARGER)
    assert_same(read_elsewhere(tmp_path / f"out{suffix}"), events)


def test_dv_processing_sees_the_size_of_an_empty_recording(tmp_path):
    write(tmp_path / "out.aedat4", random_events(0), LARGER)
    recording = dv.io.MonoCameraRecording(str(tmp_path / "out.aedat4"))
    assert (recording.getEventResolution(), recording.getNextEventBatch()) == (LARGER[:2], None)


def test_dv_processing_finds_a_window_through_the_index(tmp_path):
    for count in (40_000, 50_000):  # An odd and an even number of packets.
        events = random_events(count)
        write(tmp_path / f"{count}.aedat4", events, SIZE)
        recording = dv.io.MonoCameraRecording(str(tmp_path / f"{count}.aedat4"))
        assert recording.getTimeRange() == (events["t"][0], events["t"][-1])
        found = recording.getEventsTimeRange(600_000, 700_000).numpy()["x"]
        assert found.tolist() == events["x"][slice(*events["t"].searchsorted([6e5, 7e5]))].tolist()


def test_tensors_are_written_as_arrays_are(tmp_path):
    events = random_events(70_000)
    with Writer(tmp_path / "chunks.h5", SIZE) as writer:
        writer.write(Events.from_numpy(events))
    assert_reads(tmp_path / "chunks.h5", events)
    write(tmp_path / "unsorted.h5", Events.from_numpy(events[np.r_[9:99, 0:9]]), SIZE)
    assert read(tmp_path / "unsorted.h5").events["t"].tolist() == events["t"][:99].tolist()


@every_format
def test_chunks_from_a_reused_buffer_make_the_same_recording(tmp_path, suffix):
    events = random_events(140_000)
    with Writer(tmp_path / f"out{suffix}", SIZE) as writer:
        for chunk in np.split(events.copy(), [0, 1, 700, 700, 70_000]):
            writer.write(chunk)
            chunk["x"] = 0
    assert_reads(tmp_path / f"out{suffix}", events)


@pytest.mark.parametrize("suffix", [".csv", ".dat", ".h5", ".npy", ".raw"])
def test_negative_times_are_kept(tmp_path, suffix):
    events = random_events(start=-5000)
    write(tmp_path / f"out{suffix}", events, SIZE)
    assert_reads(tmp_path / f"out{suffix}", events)


def test_any_fields_in_any_order_of_time_are_written_right(tmp_path):
    fields = [("p", "i1"), ("t", "f8"), ("extra", "f4"), ("y", ">u8"), ("x", "u1")]
    write(tmp_path / "out.npy", np.array([(-1, 9, 0.5, 2, 3), (1, 4, 0.5, 5, 6)], fields), SIZE)
    assert np.load(tmp_path / "out.npy").tolist() == [(6, 5, 4, True), (3, 2, 9, False)]


@pytest.mark.parametrize(
    ("suffix", "rows", "size", "cause"),
    [
        (".npy", [(64, 0, 0, 1)], SIZE, "outside the 64x48 sensor"),
        (".npy", [(65536, 0, 0, 1)], SIZE, "x = 65536"),
        (".npy", [(0, -1, 0, 1)], SIZE, "y = -1"),
        (".npy", [(0, 0, 0.5, 1)], SIZE, "t = 0.5"),
        (".npy", [(0, 0, 2**60, 1)], SIZE, "285 years"),
        (".npy", [(0, 0, 0, 2)], SIZE, "must be bool, 0/1 or -1/"),
        (".aedat4", [(0, 0, -1, 1)], SIZE, "negative time"),
        (".raw", [(0, 0, 0, 1)], (4096, 10), "2048 pixels"),
        (".raw", [(0, 0, 0, 1), (0, 0, EPOCH, 1)], SIZE, "407 days"),
        (".dat", [(0, 0, 0, 1)], (20_000, 10), "16384 pixels"),
        (".bin", [(0, 0, 0, 1)], SIZE, "can be written"),
    ],
)
def test_what_cannot_be_held_is_refused_and_leaves_nothing(tmp_path, suffix, rows, size, cause):
    with pytest.raises(EventFileError, match=cause):
        write(tmp_path / f"out{suffix}", np.array(rows, [(name, "f8") for name in "xytp"]), size)
    assert not list(tmp_path.iterdir())


def test_a_plain_array_is_refused(tmp_path):
    with pytest.raises(EventFileError, match="which column is which"):
        write(tmp_path / "out.npy", np.zeros((5, 4)), SIZE)


def test_a_swallowed_error_still_leaves_no_file(tmp_path):
    with pytest.raises(EventFileError, match="not open"), Writer(tmp_path / "o.raw", SIZE) as out:
        out.write(random_events(start=1000))
        with pytest.raises(EventFileError, match="time order"):
            out.write(random_events())
    assert not list(tmp_path.iterdir())


def test_a_file_is_replaced_only_on_request_and_only_by_a_whole_one(saved):
    path = saved(".npy", b"precious")
    with pytest.raises(EventFileError, match="overwrite=True") as caught:
        write(path, random_events(), SIZE)
    assert caught.value.for_command_line().endswith("--force")
    with pytest.raises(KeyboardInterrupt), Writer(path, SIZE, overwrite=True) as writer:
        writer.write(random_events(70_000))
        raise KeyboardInterrupt
    assert [file.read_bytes() for file in path.parent.iterdir()] == [b"precious"]
    write(path, random_events(), SIZE, overwrite=True)
    assert_reads(path, random_events())


def test_a_file_that_appears_meanwhile_is_kept(tmp_path):
    with pytest.raises(EventFileError, match="exists"), Writer(tmp_path / "out.csv", SIZE):
        (tmp_path / "out.csv").write_text("precious")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["precious"]


def test_the_input_is_never_replaced_under_another_name(tmp_path, saved):
    source = saved(".npy", b"input")
    (tmp_path / "link.npy").symlink_to(source)
    with pytest.raises(EventFileError, match="is the input"):
        Writer(source, SIZE, overwrite=True, source=tmp_path / "link.npy")


WRITE_THEN = """if True:
    import os, resource, sys
    import numpy as np
    from torchevdown.io import EVENT_DTYPE, EventFileError, Writer
    events = np.zeros(100_000, EVENT_DTYPE)
    events["t"] = np.arange(len(events))
    resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, {limit}))
    try:
        with Writer(sys.argv[1], (4, 4)) as writer:
            writer.write(events)
            {then}
    except EventFileError as error:
        print(error)
"""


def write_in_child(path, limit=10**7, then="pass"):
    pytest.importorskip("resource")
    script = WRITE_THEN.format(limit=limit, then=then)
    return subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)


@every_format
@pytest.mark.parametrize("limit", [100, 50_000])
def test_a_full_disk_gives_one_line_and_leaves_nothing(tmp_path, suffix, limit):
    child = write_in_child(tmp_path / f"out{suffix}", limit)
    assert (child.returncode, child.stderr, child.stdout.count("\n")) == (0, "", 1)
    assert "too large" in child.stdout
    assert not list(tmp_path.iterdir())


def test_a_kill_leaves_nothing_that_looks_like_a_recording(tmp_path):
    write_in_child(tmp_path / "out.raw", then="os.kill(os.getpid(), 9)")
    assert [path.suffix for path in tmp_path.iterdir()] == [".partial"]


@pytest.mark.parametrize("suffix", [".csv", ".dat", ".h5", ".npy", ".raw"])
def test_a_later_format_version_is_refused(tmp_path, suffix):
    path = tmp_path / f"out{suffix}"
    write(path, random_events(), SIZE)
    path.write_bytes(path.read_bytes().replace(b"format=1", b"format=9"))
    assert_refused(path, "upgrade")
