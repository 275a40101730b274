import numpy as np
import pytest

from tests.downscalers.methods import every_method_but
from tests.recordings import GESTURE_SIZE, gesture, needs_data
from tests.synthetic import events_of, merged, pixel_firing, random_events, through_stream
from torchevdown import EventCount, Funnel, LIFPool, RandomSample, RateLimit, presets
from torchevdown.study.measures import signed_count_correlation

SIZE = (32, 24)
BURST_START, BURST_END = 400_000, 800_000


def jumping_scene():
    """1.2 s of 5,000 events a second, with a hundred times that in its middle third."""
    parts = [random_events(n, SIZE, 400_000, seed) for seed, n in enumerate((2000, 200_000, 2000))]
    for index, part in enumerate(parts):
        part["t"] += index * 400_000
    return np.concatenate(parts)


SCENE = jumping_scene()


def most_in_a_window(events, window):
    times = events["t"]
    return (times.searchsorted(times + window) - np.arange(len(times))).max()


def between(events, start, stop):
    return events[(start <= events["t"]) & (events["t"] < stop)]


def assert_closer_than_random_dropping(limited, unlimited, size):
    order = np.random.default_rng(0).permutation(len(unlimited))
    dropped = unlimited[np.sort(order[: len(limited)])]
    ours, random = (signed_count_correlation(e, unlimited, size) for e in (limited, dropped))
    assert ours > random


@every_method_but("limited")
def test_a_hundredfold_jump_is_capped_and_the_quiet_stretches_are_untouched(method):
    down = method(SIZE, 2)
    unlimited = down(SCENE)
    rate = max(len(between(unlimited, BURST_START, BURST_END)) / 0.4 / 8, 2000)
    limit = RateLimit(down, rate)
    limited = limit(SCENE)
    assert most_in_a_window(limited, 10_000) <= rate / 100 < most_in_a_window(unlimited, 10_000)
    offered = np.bincount(between(unlimited, BURST_START, BURST_END)["t"] // 10_000)
    assert len(between(limited, BURST_START, BURST_END)) > 0.75 * offered.clip(0, limit.cap).sum()
    for quiet in ((0, BURST_START - 20_000), (BURST_END + 100_000, 2_000_000)):
        np.testing.assert_array_equal(between(limited, *quiet), between(unlimited, *quiet))
    assert_closer_than_random_dropping(limited, unlimited, down.output_size)


@needs_data
@pytest.mark.parametrize("method", [Funnel, EventCount, LIFPool])
def test_a_limited_gesture_is_closer_to_the_unlimited_one_than_random_dropping(method):
    down, events = method(GESTURE_SIZE, 2), gesture(3)
    unlimited = down(events)
    limited = RateLimit(down, rate=len(unlimited) / events["t"][-1] * 1e6 / 4)(events)
    assert_closer_than_random_dropping(limited, unlimited, down.output_size)


def test_chunks_change_nothing_under_load():
    limit = RateLimit(LIFPool(SIZE, 2, dt=1000), rate=9000, window=7000)
    np.testing.assert_array_equal(through_stream(limit, np.array_split(SCENE, 999)), limit(SCENE))


def test_a_flash_in_one_instant_is_cut_to_the_cap_and_soon_forgotten():
    flash = [(x, y, 0, 1) for y in range(24) for x in range(32)] * 50
    limit = RateLimit(Funnel(SIZE, 1, merge=False), rate=2000)
    limited = limit(events_of([*flash, (0, 0, 9999, 1), (0, 0, 50_000, 0)]))
    assert 15 <= len(limited) - 1 <= limit.cap == 20 and limited["t"][-1] == 50_000


def test_bursts_of_half_the_cap_pass_whole():
    events = events_of([(x, 0, t, x % 2) for t in range(0, 500_000, 10_000) for x in range(25)])
    np.testing.assert_array_equal(RateLimit(Funnel(SIZE, 1), rate=5000)(events), events)


def test_the_budget_goes_to_a_steady_change_and_not_to_flicker():
    rows = [row for n in range(20_000) for row in ((0, 0, 20 * n, 1), (1, 0, 20 * n, n % 2))]
    limited = RateLimit(Funnel(SIZE, 1), rate=5000)(events_of(rows))
    assert set(between(limited, 20_000, 400_000)["x"]) == {0}


def test_scattered_events_still_fill_the_budget():
    events = random_events(30_000, (640, 480), 1_000_000)
    assert 17_000 < len(RateLimit(Funnel((640, 480), 1), rate=20_000)(events)) <= 20_000


def test_calibration_tunes_the_inner_method():
    limit = RateLimit(RandomSample(SIZE), rate=1e6).calibrate(SCENE, 0.3)
    assert limit.down.probability.item() == pytest.approx(0.3, rel=0.02)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rate": 50}, "allows 0 events in a window of 10000"),
        ({"rate": 1e12}, "change the rate or the window"),
        ({"rate": -1}, "events per second"),
        ({"rate": 1e4, "window": 0.01}, "in microseconds"),
    ],
)
def test_a_limit_that_cannot_be_held_is_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        RateLimit(Funnel(SIZE, 2), **settings)


def test_a_config_can_ask_for_a_limit():
    settings = presets.method_settings("lif_mutual") | {"max_rate": 500}
    wanted = RateLimit(LIFPool((32, 32), 4), 500)
    assert repr(presets.build_downscaler(settings, (32, 32))) == repr(wanted)


@pytest.mark.parametrize("rate", [2000, 6000, 20_000])
@pytest.mark.parametrize("hot_rate", [100_000, 10_000])
def test_a_hot_pixel_leaves_the_scene_its_budget(rate, hot_rate):
    scene, limit = random_events(2500, SIZE, 500_000), RateLimit(Funnel(SIZE, 1), rate)
    limited = limit(merged(scene, pixel_firing(3, 3, hot_rate, 500_000)))
    assert most_in_a_window(limited, 10_000) <= limit.cap
    assert ((limited["x"] != 3) | (limited["y"] != 3)).sum() >= 0.8 * len(limit(scene))


@pytest.mark.parametrize("duration", [0, 500, 4000])
def test_a_flash_is_thinned_evenly_over_the_rows(duration):
    flash = events_of([(x, y, y * duration // 128, 1) for y in range(128) for x in range(128)])
    limited = RateLimit(Funnel((128, 128), 1), rate=40_000)(flash)
    assert len(limited) > 60
    for axis in "xy":
        assert np.bincount(limited[axis] // 32, minlength=4).min() > len(limited) / 8
