import dv_processing as dv
import expelliarmus
import numpy as np
import pytest

from tests.io.samples import assert_reads, assert_refused
from tests.recordings import DATA, needs_data, read_five_byte_events
from torchevdown.io import read

pytestmark = needs_data
FORMATS = DATA / "formats"


@pytest.mark.parametrize(
    ("name", "options", "size", "source", "count", "on", "span"),
    [
        ("sparklers_evt2.raw", {}, (640, 480), "extent", 521_252, 185_861, 95_871),
        ("driving_evt3.raw", {}, (1280, 720), "extent", 219_596, 115_532, 8_801),
        ("davis346.aedat4", {}, (346, 260), "header", 117_667, 72_363, 129_999),
        ("walking_dvs128.aedat", {}, (128, 128), "header", 125_028, None, 8_043_874),
        ("ncars.dat", {"sensor_size": (120, 100)}, (120, 100), "caller", 2_009, 1_350, 99_952),
        ("slider_depth.txt", {}, (240, 180), "extent", 50_000, 21_147, 170_345),
        ("digit_one_based.csv", {"origin": 1}, (34, 34), "extent", 4_681, 2_328, 305_031),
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
def test_compiled_raw_decoders_agree_with_eventcv(name):
    from_eventcv = read(FORMATS / name)
    assert assert_reads(FORMATS / name, from_eventcv.events).sensor_size == from_eventcv.sensor_size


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
    ],
)
def test_a_cut_camera_file_is_called_truncated(name, saved):
    path = FORMATS / name
    assert_refused(saved(path.suffix, path.read_bytes()[:-5001]), "truncated")
