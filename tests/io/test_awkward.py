"""Files in forms that people really have: built here, and as the shared data hold them."""

import shlex
import struct

import dv_processing as dv
import h5py
import numpy as np
import pytest

from tests.io.samples import arrays_of, assert_reads, assert_refused, columns, save_hdf5
from tests.io.test_inivation import davis_addresses, jaer_file
from tests.io.test_prophesee import dat_file, evt2_words, evt3
from tests.recordings import DATA, TONIC_DTYPE, needs_data
from torchevdown.cli import main

EVENTS = np.array([(7 * i % 100, 3 * i % 80, 50 * i, i % 2) for i in range(200)], TONIC_DTYPE)
X, Y, T, P = columns(EVENTS)
MVSEC_START = 1_504_645_177_000_000
HD = b"% evt 3.0\n% format EVT3;height=720;width=1280\n% end\n"


def at(times):
    return arrays_of(EVENTS, t=times)


def listed(*events):
    return np.array(list(events), TONIC_DTYPE)


def store_of(events):
    store = dv.EventStore()
    for x, y, t, p in events.tolist():
        store.push_back(t, x, y, p)
    return store


def config(camera):
    return dv.io.MonoCameraWriter.EventOnlyConfig(camera, (100, 80), dv.CompressionType.NONE)


def index_lacks_a_count(path):
    writer = dv.io.MonoCameraWriter(str(path), config("camera"))
    writer.writeEvents(store_of(EVENTS[:100]))
    writer.writeEvents(store_of(EVENTS[100:]))
    del writer
    packets, marker, index = path.read_bytes().partition(b"FTAB")
    assert struct.pack("<q", 100) in index
    path.write_bytes(packets + marker + index.replace(struct.pack("<q", 100), bytes(8), 1))


def stereo(path):
    writer = dv.io.StereoCameraWriter(str(path), config("left"), config("right"))
    writer.left.writeEvents(store_of(EVENTS))
    writer.right.writeEvents(store_of(EVENTS[:50]))


def mvsec(path):
    table = np.column_stack([X, Y, (MVSEC_START + T) / 1e6, 2 * P - 1])
    arrays = {"events": table, "imu": np.zeros((20, 6)), "imu_ts": np.zeros(20)}
    save_hdf5(
        path, {f"davis/{side}/{k}": v for side in ("left", "right") for k, v in arrays.items()}
    )


def ecf(path):
    with h5py.File(path, "w") as file:
        file.create_dataset(
            "CD/events", 9, TONIC_DTYPE, compression=36559, allow_unknown_filter=True
        )


def one_stray(path):
    events = EVENTS.copy()
    events["x"][STRAY] = 1300
    path.write_bytes(dat_file(events, b"% Version 2\n% Height 80\n% Width 100\n"))


def text(*lines):
    return "".join(f"{line}\n" for line in lines).encode()


STRAY = 99
RESET = np.r_[2_000_000 + T[:100], T[:100]]
BUILT = {
    "index_lacks_a_count.aedat4": index_lacks_a_count,
    "units_attribute.h5": lambda path: save_hdf5(
        path,
        arrays_of(EVENTS, "events/", t=T * 1000, width=304, height=240),
        {"events/t": {"units": "ns"}},
    ),
    "unit_in_comment.csv": text(
        "# time_unit: ms", "t,x,y,p", *map("{},{},{},{}".format, T // 50, X, Y, P, strict=True)
    ),
    "offset_in_group.h5": lambda path: save_hdf5(
        path, arrays_of(EVENTS, "left/", t_offset=10**9), {"left": {"width": 346, "height": 260}}
    ),
    "metavision_geometry.hdf5": lambda path: save_hdf5(
        path, {"CD/events": EVENTS[["x", "y", "p", "t"]]}, {"/": {"geometry": "1280x720"}}
    ),
    "nanoseconds.npz": lambda path: np.savez(path, **at(T * 1000)),
    "faery_header.csv": text("t,x@100,y@80,on", "0,1,2,1", "50,3,4,0"),
    "xypt_no_header.csv": text(*map("{},{},{},{}".format, X, Y, P, T, strict=True)),
    "mvsec_layout.hdf5": mvsec,
    "stereo.aedat4": stereo,
    "no_chip.aedat": jaer_file(None, davis_addresses(EVENTS), T),
    "one_stray.dat": one_stray,
    "evt3_row_off_sensor.raw": HD + evt3([0x8001, 0x6000, 5, 0x2001, 800, 0x2002, 6, 0x2003]),
    "unknown_word.raw": b"% evt 3.0\n% geometry 100x80\n% end\n"
    + evt3([0x8002, 0x6005, 7, 0x2001, 0x9000, 0x6009, 0x2802]),
    "evt3_gap_over_wrap.raw": HD + evt3([0x8FF0, 0x6000, 5, 0x2001, 0x8005, 0x6000, 0x2002]),
    "evt21.raw": b"% evt 2.1\n% geometry 320x320\n% end\n"
    + struct.pack("<2Q", 8 << 60, 1 << 60 | 1),
    "bare_evt2.bin": evt2_words(EVENTS),
    "clock_reset.npz": lambda path: np.savez(path, **at(RESET)),
    "ecf_stub.hdf5": ecf,
}
# The events, the sensor, and what is reported as lost.
READ_AT_ONCE = {
    "index_lacks_a_count.aedat4": (EVENTS, (100, 80), None),
    "units_attribute.h5": (EVENTS, (304, 240), None),
    "unit_in_comment.csv": (at(T * 20), (100, 80), None),
    "offset_in_group.h5": (at(T + 10**9), (346, 260), None),
    "metavision_geometry.hdf5": (EVENTS, (1280, 720), None),
    "faery_header.csv": (listed((1, 2, 0, 1), (3, 4, 50, 0)), (100, 80), None),
    "xypt_no_header.csv": (EVENTS, (100, 80), None),
    "one_stray.dat": (np.delete(EVENTS, STRAY), (100, 80), "1 event outside"),
    "evt3_row_off_sensor.raw": (
        listed((1, 5, 4096, 0), (3, 6, 4096, 0)),
        (1280, 720),
        "1 event outside",
    ),
    "unknown_word.raw": (listed((1, 7, 8197, 0), (2, 7, 8201, 1)), (100, 80), "1 unknown word"),
    "evt3_gap_over_wrap.raw": (
        listed((1, 5, 0xFF0000, 0), (2, 5, 0xFF0000 + 86_016, 0)),
        (1280, 720),
        None,
    ),
    "evt21.raw": (listed((0, 0, 0, 1)), (320, 320), None),
}
# What the refusal says, the option that its user would give, and the events.
ASKED_ABOUT = {
    "nanoseconds.npz": ("time unit", {"time_unit": "ns"}, EVENTS),
    "mvsec_layout.hdf5": ("davis/right/events", {"group": "davis/left"}, at(T + MVSEC_START)),
    "stereo.aedat4": ("left, right", {"group": "left"}, EVENTS),
    "no_chip.aedat": ("names no chip", {"sensor_size": (346, 260)}, EVENTS),
    "bare_evt2.bin": ("format='evt2'", {"format": "evt2"}, EVENTS),
    "clock_reset.npz": (
        "clock was reset at event 100",
        {"clock_resets": "join"},
        at(np.r_[RESET[:100], RESET[99] + 1 + T[:100]]),
    ),
}


@pytest.fixture(params=["built", pytest.param("shared", marks=needs_data)])
def awkward(request, tmp_path):
    def path_of(name):
        if request.param == "shared":
            return DATA / "awkward" / name
        path, content = tmp_path / name, BUILT[name]
        content(path) if callable(content) else path.write_bytes(content)
        return path

    return path_of


@pytest.mark.parametrize("name", READ_AT_ONCE)
def test_it_is_read_with_no_option(awkward, name):
    events, size, loss = READ_AT_ONCE[name]
    assert assert_reads(awkward(name), events, loss).sensor_size == (*size, 2)


@pytest.mark.parametrize("name", ASKED_ABOUT)
def test_it_asks_and_its_hint_gives_the_right_events(awkward, name):
    cause, options, events = ASKED_ABOUT[name]
    hint = assert_refused(path := awkward(name), cause).remedies
    assert hint.keys() == options.keys()
    assert_reads(path, events, **options)
    assert_reads(path, events, **hint)


@pytest.mark.parametrize("name", ASKED_ABOUT)
def test_its_hint_works_as_flags(awkward, name, tmp_path, capsys):
    words = [
        "downscale",
        str(awkward(name)),
        str(tmp_path / "out.npy"),
        "--method=funnel",
        "--factor=1",
    ]
    assert main(words) == 1
    flags = shlex.split(capsys.readouterr().err.partition("pass, for example, ")[2])
    assert main(words + flags) == 0
    assert_reads(tmp_path / "out.npy", ASKED_ABOUT[name][2])


def test_ecf_is_named_with_its_remedy(awkward):
    assert "HDF5_PLUGIN_PATH" in assert_refused(awkward("ecf_stub.hdf5"), "ECF").cause


@needs_data
def test_every_shared_file_has_a_case():
    assert {path.name for path in (DATA / "awkward").iterdir()} == BUILT.keys()
