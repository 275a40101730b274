import numpy as np
import pytest
from PIL import Image, ImageColor

from tests.cli.samples import EVENTS, SIZE
from tests.layouts import prophesee_boxes
from tests.synthetic import events_of
from torchevdown import EventCount, Events, Funnel
from torchevdown.pictures import BOX_COLOUR, animate, compare


def images(figure):
    return [np.asarray(axes.images[0].get_array()) for axes in figure.axes]


def test_only_the_window_is_drawn_upright_with_on_warm_and_off_cold():
    epoch = 1_700_000_000_000_000
    rows = [(0, 0, 0, 1), (7, 1, 100, 1), (1, 3, 149, 0), (2, 2, 150, 1)]
    events = events_of([(x, y, epoch + t, p) for x, y, t, p in rows])
    figure = compare(events, (8, 4), {"funnel": Funnel((8, 4), 2)}, start=100, duration=50)
    for image, on, off in zip(images(figure), [(1, 7), (0, 3)], [(3, 1), (1, 0)], strict=True):
        assert list(map(tuple, np.argwhere(image.min(2) < 255))) == [on, off]
        assert image[on][0] > image[on][2] and image[off][0] < image[off][2]
    assert figure.axes[0].yaxis_inverted()


def test_tensors_chunks_and_unsorted_events_give_the_same_picture():
    methods = {"funnel": Funnel(SIZE, 4, merge=False)}
    wanted = images(compare(EVENTS, SIZE, methods, start=400_000))
    for events in (Events.from_numpy(EVENTS), np.array_split(EVENTS, 9), EVENTS[::-1]):
        np.testing.assert_equal(images(compare(events, SIZE, methods, start=400_000)), wanted)


def test_a_long_recording_is_read_no_further_than_it_is_shown():
    chunks = iter(np.array_split(EVENTS, 10))
    compare(chunks, SIZE, {}, duration=10_000)
    assert len(list(chunks)) == 7


@pytest.mark.parametrize("events", [EVENTS[:0], EVENTS[:3]])
def test_empty_outputs_and_dollar_signs_are_drawn(events):
    methods = {r"$\nonsense$": EventCount(SIZE, 4)}
    figure = compare(events, SIZE, methods)
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert figure.axes[1].get_title() == "$\\nonsense$\n10x6, 0 events"
    assert "data:image/gif" in animate(events, SIZE, methods, frames=2)._repr_html_()


def test_an_event_outside_the_sensor_is_refused():
    with pytest.raises(ValueError, match="outside the 8x8 sensor"):
        compare(EVENTS, (8, 8), {})


def test_the_latest_boxes_are_drawn_on_each_panel_in_its_own_pixels():
    boxes = prophesee_boxes([(10_000, 0, 0, 4, 4), (30_000, 8, 4, 12, 8), (90_000, 1, 1, 2, 2)])

    def drawn(start):
        figure = compare(EVENTS, SIZE, {"funnel": Funnel(SIZE, 4)}, start=start, boxes=boxes)
        return [[patch.get_bbox().bounds for patch in axes.patches] for axes in figure.axes]

    assert drawn(0) == [[(7.5, 3.5, 12, 8)], [(1.5, 0.5, 3, 2)]]
    assert drawn(500_000) == [[], []]


def test_view_takes_a_box_file(cli, source, tmp_path):
    np.save(tmp_path / "boxes.npy", prophesee_boxes([(0, 8, 4, 12, 8)]))
    cli.succeeds("view", source, tmp_path / "a.png", "--boxes", tmp_path / "boxes.npy")
    with Image.open(tmp_path / "a.png") as image:
        assert (np.asarray(image.convert("RGB")) == ImageColor.getrgb(BOX_COLOUR)).all(2).any()
    cli.refuses("not a box file", "view", source, tmp_path / "b.png", "--boxes", source)


def test_a_crop_is_drawn_in_its_own_shape():
    figure = compare(EVENTS, SIZE, {"chip": Funnel(SIZE, target_size=(8, 8), fit="crop")})
    assert [axes.get_box_aspect() for axes in figure.axes] == [24 / 40, 1]
