"""Crops, and the mapping of boxes, points and calibration."""

import numpy as np
import pytest
import torch

from tests.downscalers.methods import OFFLINE, every_method_but
from tests.synthetic import events_of, random_events, rows_of, through_stream
from torchevdown import Chain, EventCount, Funnel, HotPixelFilter, LIFPool, RateLimit, ToFrames

SIZE, CROP = (40, 30), (7, 4, 22, 14)
EVENTS = random_events(12_000, SIZE, 100_000)
BOX = np.dtype([("t", "i8"), *((name, "f4") for name in "xywh"), ("class_id", "u4")])
GEOMETRIES = [
    {"factor": 2},
    {"factor": (3, 7)},
    {"target_size": (16, 9)},
    {"target_size": (12, 12), "fit": "crop"},
    {"factor": 3, "crop": CROP},
    {"factor": 4, "fovea": (12, 8, 5, 3)},
    {"target_size": (12, 8), "fovea": (12, 8, 5, 3), "crop": CROP},
]
DOWNSCALERS = [Funnel(SIZE, **geometry) for geometry in GEOMETRIES]
DOWNSCALERS.append(Chain(Funnel(SIZE, 2), Funnel((20, 15), 2, crop=(3, 1, 14, 12))))
every_geometry = pytest.mark.parametrize("down", DOWNSCALERS, ids=repr)
every_even_geometry = pytest.mark.parametrize("down", [d for d in DOWNSCALERS if not d.fovea])


def inside(events, x, y, width, height):
    xs, ys = events["x"] - x, events["y"] - y
    return events[(xs >= 0) & (xs < width) & (ys >= 0) & (ys < height)]


@every_method_but()
def test_a_crop_is_a_smaller_sensor(method):
    # An extrapolated curve runs on to the last event, even one outside the crop.
    events = EVENTS[EVENTS["t"] <= inside(EVENTS, *CROP)["t"][-1]]
    cut = inside(events, *CROP)
    cut["x"] -= CROP[0]
    cut["y"] -= CROP[1]
    down = method(SIZE, 3, crop=CROP)
    assert down.crop == CROP and down.output_size == (8, 5, 2)
    assert rows_of(down(events)) == rows_of(method(CROP[2:], 3)(cut)) != []
    if method not in OFFLINE.values():
        np.testing.assert_array_equal(
            through_stream(down, np.array_split(events, 70)), down(events)
        )


def test_events_off_the_sensor_are_still_an_error():
    with pytest.raises(ValueError, match="x = 40, outside the 40x30 sensor"):
        Funnel(SIZE, 2, crop=CROP)(events_of([(40, 0, 0, 1)]))


def test_a_fit_takes_the_largest_centred_region():
    assert Funnel((1280, 720), target_size=(128, 128), fit="crop").crop == (280, 0, 720, 720)
    assert Funnel((100, 300), target_size=(20, 10), fit="crop").crop == (0, 125, 100, 50)
    assert Funnel((640, 480), target_size=(64, 48), fit="crop").crop is None


def test_the_norse_layer_crops_too():
    pool = LIFPool(SIZE, 3, crop=CROP, dt=1000)
    frames = ToFrames(SIZE, time_window=1000, steps=130)(EVENTS)
    spikes, _ = pool.layer(time_window=1000, batch_first=False)(frames)
    wanted = ToFrames(pool.output_size, time_window=1000, steps=130, start_time=1000)(pool(EVENTS))
    assert wanted.any() and torch.equal(spikes, wanted)


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_wrappers_report_the_geometry_of_their_method(geometry):
    down = EventCount(SIZE, **geometry)
    for wrapper in (RateLimit(down, 1e4), Chain(HotPixelFilter(SIZE), down)):
        for name in ("sensor_size", "factor", "target_size", "fovea", "crop", "output_size"):
            assert getattr(wrapper, name) == getattr(down, name)


@pytest.mark.parametrize(
    ("geometry", "message"),
    [
        ({"factor": 2, "crop": (30, 0, 11, 5)}, "reaches outside the 40x30 sensor"),
        ({"factor": 2, "crop": (0, 0, 5)}, r"must be \(x, y, width, height\)"),
        ({"factor": 2, "fit": "crop"}, "shape of target_size"),
        ({"target_size": (30, 10), "crop": CROP}, "larger than the crop"),
        ({"factor": 2, "crop": CROP, "fovea": (0, 0, 9, 9)}, "outside the crop"),
    ],
)
def test_a_bad_crop_is_refused(geometry, message):
    with pytest.raises(ValueError, match=message):
        Funnel(SIZE, **geometry)


@every_geometry
def test_a_box_holds_its_objects_events_and_no_more_cells(down):
    rng = np.random.default_rng(0)
    for box in np.hstack([rng.integers(0, 20, (60, 2)), rng.integers(1, 11, (60, 2))]):
        small, mapped = down(inside(EVENTS, *box)), down.map_boxes([box])
        assert len(mapped) == bool(len(small))
        if len(small):
            assert len(inside(small, *mapped[0])) == len(small)
            assert np.ptp(small["x"]) + 2 >= mapped[0, 2] and np.ptp(small["y"]) + 2 >= mapped[0, 3]


def test_boxes_keep_their_fields_and_are_clipped_to_a_crop():
    boxes = np.array([(5, 3, 6, 10, 5, 1), (6, 30, 6, 4, 4, 2), (7, -4, -2, 60, 60, 3)], BOX)
    halved = Funnel(SIZE, 2).map_boxes(boxes)
    assert halved.dtype == BOX
    assert halved.tolist() == [(5, 1.5, 3, 5, 2.5, 1), (6, 15, 3, 2, 2, 2), (7, -2, -1, 30, 30, 3)]
    cropped = Funnel(SIZE, 2, crop=CROP).map_boxes(boxes)
    assert cropped.tolist() == [(5, 0, 1, 3, 2.5, 1), (7, 0, 0, 11, 7, 3)]


@every_geometry
def test_there_is_a_way_back(down):
    boxes = torch.tensor([[10.0, 6.5, 21.0, 12.0, 0.9]])
    torch.testing.assert_close(down.boxes_to_sensor(down.map_boxes(boxes, "xyxy"), "xyxy"), boxes)
    points = np.random.default_rng(0).uniform(-5, 45, (3, 4, 2))
    np.testing.assert_allclose(down.points_to_sensor(down.map_points(points)), points)


def test_the_middle_of_a_cell_goes_to_a_whole_number():
    assert Funnel(SIZE, 2).map_points([[0.5, 0.5], [4.5, 2.5]]).tolist() == [[0, 0], [2, 1]]


@every_even_geometry
def test_the_new_camera_matrix_projects_onto_the_mapped_points(down):
    matrix = np.array([[55.0, 0.1, 19.2], [0, 54, 15.5], [0, 0, 1]])
    rays = np.append(np.random.default_rng(0).normal(0, 0.2, (9, 2)), np.ones((9, 1)), 1)
    projected = (rays @ down.map_intrinsics(matrix).T)[:, :2]
    np.testing.assert_allclose(projected, down.map_points((rays @ matrix.T)[:, :2]))


def test_a_rectify_map_that_shifts_still_shifts_by_as_much_of_the_scene():
    def identity(width, height):
        return np.stack(np.meshgrid(np.arange(width), np.arange(height)), -1).astype(np.float32)

    table = Funnel(SIZE, 2, crop=CROP).map_rectify(identity(*SIZE) + np.float32([3, -1]))
    assert table.dtype == np.float32
    np.testing.assert_allclose(table, identity(11, 7) + np.float32([1.5, -0.5]))


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: DOWNSCALERS[5].map_intrinsics(np.eye(3)), "no meaning with a fovea"),
        (lambda: DOWNSCALERS[5].map_rectify(np.zeros((30, 40, 2))), "no meaning with a fovea"),
        (lambda: DOWNSCALERS[0].map_rectify(np.zeros((40, 30, 2))), r"has shape \(30, 40, 2\)"),
        (lambda: DOWNSCALERS[0].map_boxes(EVENTS), "fields x, y, w and h"),
        (lambda: DOWNSCALERS[0].map_points(np.zeros((5, 3))), "must have shape"),
    ],
)
def test_what_cannot_be_mapped_is_refused(use, message):
    with pytest.raises(ValueError, match=message):
        use()
