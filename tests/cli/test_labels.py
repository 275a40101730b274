"""A folder's labels are mapped, and its other files are listed or copied."""

from xml.etree import ElementTree

import h5py
import numpy as np
import pytest

from tests.cli.samples import EVENTS, SIZE, names_in
from tests.layouts import BLOSC, prophesee_boxes, rectify_map, write_dat, write_dsec
from tests.synthetic import random_events
from torchevdown.io import read

FEW = EVENTS[:5000]
BOXES = prophesee_boxes([(0, 4, 6, 10, 8), (50_000, 30, 2, 6, 20)])
VOC = """<annotation><size><width>40</width><height>24</height></size>
<object><name>near</name><bndbox><xmin>5</xmin><ymin>6</ymin><xmax>15</xmax><ymax>14</ymax></bndbox>
</object><object><name>far</name>
<bndbox><xmin>30</xmin><ymin>2</ymin><xmax>36</xmax><ymax>22</ymax></bndbox></object></annotation>"""


def put(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def places(boxes):
    return boxes[["x", "y", "w", "h"]].tolist()


@pytest.fixture
def dsec(tmp_path):
    root = tmp_path / "in"
    write_dsec(put(root / "city/events/left/events.h5"), [FEW])
    with h5py.File(root / "city/events/left/rectify_map.h5", "w") as file:
        file.create_dataset("rectify_map", data=rectify_map(SIZE), **BLOSC)
    np.save(put(root / "city/object_detections/left/tracks.npy"), BOXES)
    put(root / "city/images/timestamps.txt").write_text("49599300523\n49599350523\n")
    put(root / "city/calibration/cam_to_cam.yaml").write_text("resolution: [40, 24]")
    for name in "01":
        put(root / f"city/images/left/{name}.png").write_bytes(b"\x89PNG")
    return root


def test_dsec_gets_its_labels_and_a_list_of_the_rest(cli, dsec, out):
    result = cli.succeeds("downscale", dsec, out, "--factor=2", "--sensor-size=40x24")
    assert "1 recording downscaled, 1 box file mapped, 1 rectify map mapped" in result.out
    for kind in ("left out 4 other files", "2 .png", "1 .txt", "1 .yaml"):
        assert kind in result.err
    assert len(names_in(out)) == 4
    boxes = np.load(out / "city/object_detections/left/tracks.npy")
    assert (boxes.dtype, places(boxes)) == (BOXES.dtype, [(2, 3, 5, 4), (15, 1, 3, 10)])
    assert boxes[["t", "track_id"]].tolist() == BOXES[["t", "track_id"]].tolist()
    with h5py.File(out / "city/events/left/rectify_map.h5") as file:
        table = file["rectify_map"]
        assert (table.shape, table.dtype) == ((12, 20, 2), "f4")
        # Cell (5, 3) has its middle at pixel (10.5, 6.5).
        wanted = (np.array([1.05 * 10.5 - 2, 1.05 * 6.5 + 1]) + 0.5) / 2 - 0.5
        np.testing.assert_allclose(table[3, 5], wanted, atol=1e-4)


def test_copy_carries_other_files_but_never_a_recording_or_its_labels(cli, dsec, out):
    words = "downscale", dsec, out, "--factor=2"
    notes = cli.succeeds(*words, "--copy=timestamps.txt", "--copy=images/left", "--copy=*.jpg").err
    assert "left out 1 other file" in notes
    assert "no file matches '*.jpg'" in notes
    assert "1 files converted, 6 done earlier" in cli.succeeds(*words, "--copy=*").out
    changed = [n for n in names_in(dsec) if (dsec / n).read_bytes() != (out / n).read_bytes()]
    assert [name.rpartition("/")[2] for name in changed] == [
        "events.h5",
        "rectify_map.h5",
        "tracks.npy",
    ]


def test_an_excluded_file_is_one_of_the_others(cli, dsec, out):
    (dsec / "city/imu.csv").write_text("1,2,3,4,5,6,7\n" * 9)
    assert "1 .csv" in cli.succeeds("downscale", dsec, out, "--exclude=*.csv").err


def test_labels_take_the_size_of_their_own_recording(cli, tmp_path, out):
    old_names = BOXES.copy().view([("ts", "i8"), *BOXES.dtype.descr[1:]])
    for name, size in {"a": (40, 24), "a2": (80, 48), "b": (160, 96)}.items():
        write_dat(put(tmp_path / f"in/{name}_td.dat"), FEW, size)
        np.save(tmp_path / f"in/{name}_bbox.npy", old_names)
    cli.succeeds("downscale", tmp_path / "in", out, "--target-size=20x12")
    widths = [np.load(out / f"{name}_bbox.npy")["w"][0] for name in ("a", "a2", "b")]
    assert widths == [5, 2.5, 1.25]
    assert read(out / "b_td.dat").sensor_size == (20, 12, 2)


@pytest.mark.parametrize(
    "geometry",
    [
        "--factor=3",
        "--target-size=13x7",
        "--target-size=8x8 --fit=crop",
        "--factor=2 --crop=15,3,20,17",
        "--factor=4 --set=fovea=[12,4,8,8]",
        "--factor=2 --hot-pixels --max-rate=1e6",
    ],
)
def test_a_box_round_an_object_still_holds_its_events(cli, tmp_path, out, geometry):
    events = random_events(3000, (11, 9), 1_000_000)
    events["x"] += 13
    events["y"] += 7
    write_dat(put(tmp_path / "in/a_td.dat"), events, SIZE)
    np.save(tmp_path / "in/a_bbox.npy", prophesee_boxes([(0, 13, 7, 11, 9)]))
    cli.succeeds("downscale", tmp_path / "in", out, "--method=funnel", *geometry.split())
    small, ((x, y, w, h),) = read(out / "a_td.dat").events, places(np.load(out / "a_bbox.npy"))
    # Each edge passes through the outermost cell that has events.
    for name, start, stop in (("x", x, x + w), ("y", y, y + h)):
        assert small[name].min() <= start + 1e-4 and start <= small[name].min() + 1
        assert small[name].max() <= stop and stop - 1e-4 <= small[name].max() + 1


def test_pedro_keeps_its_arrays_and_gets_both_kinds_of_labels(cli, tmp_path, out):
    np.save(put(tmp_path / "in/numpy/f0.npy"), np.stack([FEW[name] for name in "txyp"], 1))
    put(tmp_path / "in/xml/f0.xml").write_text(VOC)
    put(tmp_path / "in/yolo/f0.txt").write_text("0 0.25 0.5 0.25 0.25\r\n1 0.9 0.5 0.1 0.5\r\n")
    (tmp_path / "in/yolo/f1.txt").touch()
    flags = "--factor=2", "--crop=0,0,20,24", "--sensor-size=40x24", "--time-unit=us"
    cli.succeeds("downscale", tmp_path / "in", out, "--method=funnel", *flags)
    assert np.load(out / "numpy/f0.npy").shape[1:] == (4,)
    assert np.loadtxt(out / "yolo/f0.txt").tolist() == [0, 0.5, 0.5, 0.5, 0.25]
    assert (out / "yolo/f1.txt").read_text() == ""
    texts = " ".join(ElementTree.parse(out / "xml/f0.xml").getroot().itertext()).split()
    assert texts == ["10", "12", "near", "2", "3", "8", "7"]


def test_a_map_is_known_by_its_values_and_optical_flow_is_not_one(cli, tmp_path, out):
    write_dat(put(tmp_path / "in/a.dat"), FEW, SIZE)
    np.save(tmp_path / "in/lookup.npy", rectify_map(SIZE))
    np.save(tmp_path / "in/flow.npy", rectify_map(SIZE) / 40)
    assert "flow.npy" in cli.succeeds("downscale", tmp_path / "in", out).err
    assert np.load(out / "lookup.npy").shape == (6, 10, 2)
    assert not (out / "flow.npy").exists()


def test_labels_that_cannot_be_mapped_are_failures_that_say_why(cli, dsec, out):
    tracks = dsec / "city/object_detections/left/tracks.npy"
    tracks.write_bytes(tracks.read_bytes()[:-9])
    result = cli("downscale", dsec, out, "--sensor-size=64x48")
    assert result.status == 1
    assert "rectify_map.h5: is for a 40x24 sensor" in result.err
    assert "tracks.npy: is not a sound box file" in result.err
    assert names_in(out) == ["city/events/left/events.h5", "torchevdown.jsonl"]


def test_one_box_file_needs_the_sensors_size(cli, tmp_path):
    np.save(tmp_path / "in.npy", BOXES)
    words = "downscale", tmp_path / "in.npy", tmp_path / "out.npy", "--factor=2"
    cli.refuses("--sensor-size", *words)
    cli.succeeds(*words, "--sensor-size=40x24")
    assert places(np.load(tmp_path / "out.npy"))[0] == (2, 3, 5, 4)


@pytest.mark.parametrize(
    "text",
    ["\ufeff2\t.25\t.5\t.25\t.25 \r\n\r\n", "2.0e+00 2.5E-01 5.0e-01 2.5e-01 2.5e-01"],
    ids=["as Windows saves it", "as NumPy saves it"],
)
def test_yolo_is_recognised_however_it_was_saved(cli, tmp_path, text):
    (tmp_path / "a.txt").write_text(text, "utf-8")
    cli.succeeds("downscale", tmp_path / "a.txt", tmp_path / "b.txt", "--sensor-size=40x24")
    assert np.loadtxt(tmp_path / "b.txt").tolist() == [2, 0.25, 0.5, 0.25, 0.25]
