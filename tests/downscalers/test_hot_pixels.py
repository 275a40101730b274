import numpy as np
import pytest

from tests.recordings import GESTURE_SIZE, gestures, needs_data
from tests.synthetic import events_of, merged, pixel_firing, random_events, rows_of
from torchevdown import Chain, EventCount, Funnel, HotPixelFilter, presets

SIZE = (32, 24)


@pytest.mark.parametrize("rate", [1000, 30_000])
@pytest.mark.parametrize("is_regular", [True, False])
def test_hot_pixels_go_and_the_scene_stays(rate, is_regular):
    places = [(0, 0), (9, 9), (10, 9), *((20, y) for y in range(5, 15))]
    scene = random_events(20_000, SIZE, 1_000_000)
    scene = scene[[(x, y) not in places for x, y, _, _ in rows_of(scene)]]
    hot = [pixel_firing(*place, rate, 1_000_000, is_regular) for place in places]
    kept = rows_of(HotPixelFilter(SIZE)(merged(scene, *hot)))
    assert [row for row in kept if row[:2] not in places] == rows_of(scene)
    leaked = sum(row[:2] in places and row[2] > 100_000 for row in kept)
    assert leaked < 0.01 * 0.9 * rate * len(places)


def test_a_flickering_lamp_stays():
    lamp = merged(*(pixel_firing(x, y, 2000, 300_000) for x in range(4, 14) for y in range(4, 14)))
    assert len(HotPixelFilter(SIZE)(lamp)) > 0.95 * len(lamp)


def test_a_pixel_that_calms_down_comes_back():
    events = merged(pixel_firing(3, 3, 50_000, 1_000_000), events_of([(3, 3, 1_300_000, 0)]))
    assert rows_of(HotPixelFilter(SIZE)(events))[-1] == (3, 3, 1_300_000, 0)


def test_with_a_factor_it_judges_pixels_and_not_cells():
    events = merged(random_events(9000, SIZE, 300_000), pixel_firing(3, 3, 5000, 300_000))
    wanted = Funnel(SIZE, 8, merge=False)(HotPixelFilter(SIZE)(events))
    np.testing.assert_array_equal(HotPixelFilter(SIZE, 8)(events), wanted)


@needs_data
def test_clean_gestures_lose_under_one_percent():
    for events in gestures().values():
        assert len(HotPixelFilter(GESTURE_SIZE)(events)) > 0.99 * len(events)


def test_a_config_can_ask_for_the_filter():
    settings = presets.method_settings("event_count") | {"hot_pixels": True}
    wanted = Chain(HotPixelFilter(SIZE), EventCount(SIZE, 4))
    assert repr(presets.build_downscaler(settings, SIZE)) == repr(wanted)
