import math
import tracemalloc

import numpy as np
import pytest

from tests.recordings import DATA, DIGIT_SIZE, GESTURE_SIZE, digits, gesture, gestures, needs_data
from tests.synthetic import events_of, in_output_order, merged, pixel_firing, random_events, rows_of
from torchevdown import AdaptivePool
from torchevdown.io import read

SIZE = (45, 31)
both_forms = pytest.mark.parametrize("inhibition", ["threshold", "current"])


def plain_rule(events, grid, strength, is_current):
    """The rule of docs/methods.md, with every neuron brought up to date at every event."""
    ys, xs = np.mgrid[: grid.height, : grid.width]
    v, inhibition = np.zeros((2, 2, *xs.shape))
    areas = grid.areas.reshape(xs.shape)
    slowing = min(max((strength / 3) ** 0.5, 1), 3)
    tau_m, tau_inh = (20_000, 100_000) if is_current else (30_000, 60_000 * slowing)
    height = 0.37 * min(strength / 3, 1) ** 1.5 if is_current else 0.44 * (strength / 3) ** 0.6
    floors = 1 + height * np.sqrt(areas)
    votes, spikes, before = {}, [], int(events["t"][0])
    for x, y, t, p in rows_of(events):
        fast, slow = math.exp((before - t) / tau_m), math.exp((before - t) / tau_inh)
        v = v * fast - is_current * strength * inhibition * (slow - fast) * tau_inh / (
            tau_inh - tau_m
        )
        inhibition, before = inhibition * slow, t
        neuron = _, row, column = p, grid.row_of[y], grid.column_of[x]
        leader, lead = votes.get(neuron, (None, 0))
        leader = leader if lead else (x, y)
        votes[neuron] = _, lead = leader, min(lead + (1 if leader == (x, y) else -1), 16)
        if not is_current and areas[row, column] > 1 and leader == (x, y) and lead > 8:
            continue
        v[neuron] += 1
        if v[neuron] >= max(
            floors[row, column],
            0 if is_current else 12 / areas.max() * strength * inhibition[neuron] ** 2,
        ):
            v[neuron] = 0
            spikes.append((column, row, t, p))
            inhibition[p] += 0.3 * (np.maximum(abs(xs - column), abs(ys - row)) == 1)
            inhibition[neuron] += 1
            tiles_away = np.maximum(abs(xs // 4 - column // 4), abs(ys // 4 - row // 4))
            inhibition += 0.1 * (tiles_away <= 1)
    return in_output_order(spikes)


@both_forms
@pytest.mark.parametrize(
    ("geometry", "strength"),
    [
        ({"factor": 4}, 3.0),
        ({"factor": 2}, 0.4),
        ({"target_size": (19, 7)}, 7.0),
        ({"factor": 5, "fovea": (10, 10, 3, 2)}, 1.1),
    ],
)
def test_it_equals_a_plain_loop_of_its_rule(inhibition, geometry, strength):
    events = merged(random_events(7000, SIZE, 150_000), pixel_firing(10, 11, 2000, 90_000))
    events["t"][5000:] += 9_000_000
    down = AdaptivePool(SIZE, **geometry, strength=strength, inhibition=inhibition)
    wanted = plain_rule(events, down.grid, strength, inhibition == "current")
    assert len(wanted) > 50 and rows_of(down(events)) == wanted


@needs_data
@both_forms
def test_it_equals_the_plain_loop_on_a_gesture(inhibition):
    down, events = AdaptivePool(GESTURE_SIZE, 4, inhibition=inhibition), gesture(3)[:15_000]
    assert rows_of(down(events)) == plain_rule(events, down.grid, 3.0, inhibition == "current")


def test_the_circuit_holds_the_rules_constants():
    *constants, floors = AdaptivePool((5, 4), 4, strength=5, inhibition="current").circuit()
    assert constants == [20, 100, 5, 1.5, 0.5, 4]
    np.testing.assert_allclose(floors, [[2.48, 1.74]])


@needs_data
@pytest.mark.parametrize("factor", [2, 4, 9, 16])
def test_the_default_keeps_a_sound_share_of_real_data_and_empties_hardly_any(factor):
    cars = [read(path).events for path in sorted(DATA.glob("ncars/*train/*/*.dat"))[::4]]
    sets = [((120, 100), cars), (DIGIT_SIZE, [events for events, _ in digits("Train")])]
    sets.append((GESTURE_SIZE, list(gestures().values())))
    for name in ("sparklers_evt2.raw", "driving_evt3.raw", "davis346.aedat4", "slider_depth.txt"):
        recording = read(DATA / "formats" / name)
        sets.append((recording.sensor_size, [recording.events]))
    for size, samples in sets:
        counts = np.array([len(small) for small in map(AdaptivePool(size, factor), samples)])
        assert 0.005 < counts.sum() / sum(map(len, samples)) < 0.1
        assert (counts == 0).mean() < 0.005


def test_hot_pixels_get_next_to_nothing():
    hot = [pixel_firing(x, y, 10_000, 1_000_000) for x, y in ((1, 1), (61, 70))]
    small = AdaptivePool((128, 128), 4)(merged(random_events(200_000, (128, 128), 10**6), *hot))
    assert sum(row[:2] in ((0, 0), (15, 17)) for row in rows_of(small)) < 0.02 * len(small)


def test_background_noise_hardly_gets_through():
    rng, count = np.random.default_rng(0), 320 * 240 * 2
    noise = random_events(count, (320, 240), 2_000_000)
    noise["p"] = rng.random(count) < 0.5
    assert len(AdaptivePool((320, 240), 4)(noise)) < 0.005 * count


@both_forms
def test_a_faint_object_is_unmoved_by_a_busy_one_far_away(inhibition):
    busy, faint = random_events(90_000, (20, 20), 300_000), random_events(900, (12, 12), 200_000, 1)
    faint["x"] += 60
    faint["t"] += 33_333
    down = AdaptivePool((80, 20), 4, inhibition=inhibition)
    together = down(merged(busy, faint))
    assert rows_of(together[together["x"] >= 15]) == rows_of(down(faint)) != []


def test_the_state_is_under_64_bytes_a_neuron():
    down, event = AdaptivePool((1280, 720), 4), events_of([(0, 0, 0, 1)])
    down(event)
    tracemalloc.start()
    down(event)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 64 * 2 * 320 * 180
