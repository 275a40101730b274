from pathlib import Path

import dv_processing as dv
import eventcv
import expelliarmus
import numpy as np
import pytest

from tests.io.samples import assert_reads, assert_refused, assert_same
from tests.recordings import DATA, needs_data, read_five_byte_events
from torchevdown.io import EventFileWarning, read

pytestmark = needs_data
FORMATS = DATA / "formats"


@pytest.mark.parametrize(
    ("name", "options", "size", "source", "count", "on", "span"),
    [
        ("sparklers_evt2.raw", {}, (640, 480), "header", 521_252, 185_861, 95_871),
        ("driving_evt3.raw", {}, (1280, 720), "header", 219_596, 115_532, 8_801),
        ("davis346.aedat4", {}, (346, 260), "header", 117_667, 72_363, 129_999),
        ("walking_dvs128.aedat", {}, (128, 128), "header", 125_028, None, 8_043_874),
        ("ncars.dat", {"sensor_size": (120, 100)}, (120, 100), "caller", 2_009, 1_350, 99_952),
        ("slider_depth.txt", {}, (240, 180), "extent", 50_000, 21_147, 170_345),
        ("digit_one_based.csv", {"origin": 1}, (34, 34), "extent", 4_681, 2_328, 305_031),
        ("../field/davis346_trimmed.aedat4", {}, (346, 260), "header", 6_676, 3_563, 169_941),
        ("../field/ros1_evt3.bag", {}, (640, 480), "header", 343_474, 125_183, 2_078_178),
        ("../field/atis_one_based.mat", {}, (304, 240), "extent", 242_040, 93_516, 2_999_577),
    ],
)
def test_camera_files_read_to_their_known_values(name, options, size, source, count, on, span):
    recording = read(FORMATS / name, **options)
    t = recording.events["t"]
    assert (recording.sensor_size, recording.size_source) == ((*size, 2), source)
    assert (len(t), t[-1] - t[0]) == (count, span)
    assert on in (None, recording.events["p"].sum())
    assert (np.diff(t) >= 0).all()


@pytest.mark.parametrize("name", ["sparklers_evt2.raw", "driving_evt3.raw"])
def test_raw_agrees_with_eventcv(name):
    theirs = eventcv.load(str(FORMATS / name)).numpy().astype(np.int64)
    theirs = theirs[np.argsort(theirs[:, 2], kind="stable")]
    assert_reads(FORMATS / name, dict(zip("xytp", theirs.T, strict=True)))


def test_dat_agrees_with_expelliarmus():
    path = FORMATS / "ncars.dat"
    assert_reads(path, expelliarmus.Wizard("dat").read(path))


def test_aedat4_agrees_with_dv_processing():
    path = FORMATS / "davis346.aedat4"
    batches = iter(dv.io.MonoCameraRecording(str(path)).getNextEventBatch, None)
    theirs = np.concatenate([batch.numpy() for batch in batches])
    assert_reads(
        path, dict(x=theirs["x"], y=theirs["y"], t=theirs["timestamp"], p=theirs["polarity"])
    )


@pytest.mark.parametrize("name", ["nmnist/Test/0/00004.bin", "gesture/class3.bs2"])
def test_five_byte_files_agree_with_a_plain_decoder(name):
    assert_reads(DATA / name, read_five_byte_events(DATA / name))


def test_one_based_pixels_in_a_known_sensor_suggest_the_origin():
    assert_refused(FORMATS / "digit_one_based.csv", "origin=1", sensor_size=(34, 34))


@pytest.mark.parametrize(
    "name",
    [
        "sparklers_evt2.raw",
        "driving_evt3.raw",
        "davis346.aedat4",
        "walking_dvs128.aedat",
        "ncars.dat",
        "../field/ros1_evt3.bag",
    ],
)
def test_a_cut_camera_file_gives_its_first_events(name, saved):
    content, whole = (FORMATS / name).read_bytes(), read(FORMATS / name).events
    with pytest.warns(EventFileWarning, match="cut off"):
        events = read(saved(Path(name).suffix, content[: -(len(content) // 64 * 8 + 1)])).events
    assert 0.7 < len(events) / len(whole) < 1
    assert_same(events, whole[: len(events)])


def test_the_frames_samples_and_triggers_agree_with_dv_processing():
    path = DATA / "field/davis346_trimmed.aedat4"
    theirs = dv.io.MonoCameraRecording(str(path))
    frames = len(list(iter(theirs.getNextFrame, None)))
    samples = sum(map(len, iter(theirs.getNextImuBatch, None)))
    triggers = sum(map(len, iter(theirs.getNextTriggerBatch, None)))
    assert read(path).extras == (
        f"{samples} IMU samples",
        f"{frames} frames",
        f"{triggers} triggers",
    )


def test_no_event_of_a_small_real_recording_is_taken_for_a_stray():
    paths = [*DATA.glob("ncars/*/*/*.dat"), *DATA.glob("nmnist/Test/*/*.bin")]
    assert len(paths) > 1000
    assert not [path for path in paths if read(path).dropped_events]


@pytest.mark.parametrize("name", ["davis346.aedat4", "driving_evt3.raw", "ncars.dat"])
@pytest.mark.parametrize(("unit", "scale"), [("ns", 1000), ("ms", 1e-3)])
def test_a_real_recording_in_another_whole_unit_asks_for_that_unit(tmp_path, name, unit, scale):
    events = read(FORMATS / name).events
    events["t"] = (events["t"] - events["t"][0]) * scale
    np.save(tmp_path / "events.npy", events)
    assert assert_refused(tmp_path / "events.npy", "time unit").remedies == {"time_unit": unit}


@pytest.mark.parametrize("suffix", [".aedat4", ".csv", ".h5", ".npy", ".raw"])
def test_what_the_first_release_wrote_opens_whole(suffix):
    recording = assert_reads(DATA / f"released/clip{suffix}", np.load(DATA / "released/clip.npy"))
    assert (recording.sensor_size, recording.notes) == ((64, 64, 2), ())
