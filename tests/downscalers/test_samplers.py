import math

import numpy as np
import pytest

from tests.synthetic import events_of, random_events, rows_of, through_stream
from torchevdown import CoarseTime, DensitySample, EveryKth, Funnel, RandomSample, presets

SIZE = (14, 9)
EVENTS = random_events(20_000, SIZE, 400_000)


@pytest.mark.parametrize("merge", [False, True])
def test_coarse_times_round_down_even_below_zero(merge):
    events = EVENTS.copy()
    events["t"] -= 200_000
    wanted = [(x, y, t - t % 700, p) for x, y, t, p in rows_of(events)]
    got = rows_of(CoarseTime(SIZE, step=700, merge=merge)(events))
    assert got == (list(dict.fromkeys(wanted)) if merge else wanted)


def test_a_coarse_time_that_the_type_cannot_hold_is_refused():
    events = events_of([(0, 0, -(2**31), 1)], [("x", "i2"), ("y", "i2"), ("t", "i4"), ("p", "?")])
    with pytest.raises(OverflowError, match="give t as int64"):
        CoarseTime(SIZE)(events)


@pytest.mark.parametrize("k", [1, 7, 2.25, 10**9])
def test_every_kth_keeps_the_events_at_multiples_of_k(k):
    places = [math.ceil(n * k) for n in range(int((len(EVENTS) - 1) / k) + 1)]
    np.testing.assert_array_equal(EveryKth(SIZE, k=k)(EVENTS), EVENTS[places])


def kept(down, events):
    rows = set(rows_of(down(events)))
    return np.array([row in rows for row in rows_of(events)])


def test_random_choices_are_even_over_every_field_and_independent():
    # The most regular input there is, which a weak hash would show through.
    events = events_of(
        [(x, y, t, p) for t in range(200) for y in range(9) for x in range(14) for p in (0, 1)]
    )
    first, second = (kept(RandomSample(SIZE, probability=0.3, seed=s), events) for s in (0, 1))
    for name in "xytp":
        values = events[name].astype(int)
        counts = np.bincount(values)
        errors = np.bincount(values, first) - 0.3 * counts
        assert (abs(errors) < 4 * np.sqrt(0.21 * counts)).all()
    for other in (second, *(np.roll(first, lag) for lag in (1, 2, 28, 252))):
        assert abs(np.corrcoef(first, other)[0, 1]) < 4 / math.sqrt(len(events))


def test_an_event_has_one_fate_wherever_it_stands():
    half, tenth = (RandomSample(SIZE, probability=p) for p in (0.5, 0.1))
    np.testing.assert_array_equal(kept(half, EVENTS[777::3]), kept(half, EVENTS)[777::3])
    np.testing.assert_array_equal(tenth(half(EVENTS)), tenth(EVENTS))
    assert len(RandomSample(SIZE, probability=0)(EVENTS)) == 0
    np.testing.assert_array_equal(RandomSample(SIZE, probability=1)(EVENTS), EVENTS)


@pytest.mark.parametrize(("sigma", "decay", "threshold"), [(1.4, 30_000, 40), (3, 1000, 3)])
def test_density_keeps_an_event_as_random_sampling_at_its_activity_would(sigma, decay, threshold):
    events = random_events(1200, SIZE, 150_000)
    events["t"][600:] += 3_600_000_000
    x, y, t, p = np.array(rows_of(events)).T
    wanted = []
    for i in range(len(events)):
        dx, dy, age = x[: i + 1] - x[i], y[: i + 1] - y[i], t[i] - t[: i + 1]
        near = (abs(dx) <= 3) & (abs(dy) <= 3) & (p[: i + 1] == p[i])
        activity = np.exp(-(dx**2 + dy**2) / (2 * sigma**2) - age / decay)[near].sum()
        chance = RandomSample(SIZE, probability=min(activity / threshold, 1), seed=5)
        wanted += rows_of(chance(events[i : i + 1]))
    down = DensitySample(SIZE, sigma=sigma, decay=decay, threshold=threshold, seed=5)
    assert 100 < len(wanted) < 900
    assert rows_of(down(events)) == wanted == rows_of(through_stream(down, np.split(events, 8)))


@pytest.mark.parametrize("sampler", [CoarseTime, EveryKth, RandomSample, DensitySample])
def test_a_sampler_with_a_factor_funnels_first(sampler):
    funnel = Funnel(SIZE, 3, merge=False)
    assert sampler(SIZE).output_size == (*SIZE, 2)
    wanted = sampler(funnel.output_size)(funnel(EVENTS))
    np.testing.assert_array_equal(sampler(SIZE, 3)(EVENTS), wanted)


@pytest.mark.parametrize("name", presets.method_names())
def test_every_config_builds_and_takes_a_factor_and_a_fovea(name):
    settings = presets.method_settings(name) | {"factor": 2, "fovea": [2, 2, 4, 2]}
    down = presets.build_downscaler(settings, SIZE)
    assert down.output_size == (9, 6, 2)
    assert len(down(EVENTS))


@pytest.mark.parametrize(
    ("sampler", "name", "value"),
    [
        (CoarseTime, "step", 0.5),
        (EveryKth, "k", 0.5),
        (RandomSample, "probability", 5),
        (RandomSample, "seed", -1),
        (DensitySample, "threshold", -1),
    ],
)
def test_a_bad_setting_is_refused_when_given_and_when_assigned(sampler, name, value):
    with pytest.raises(ValueError, match=f"{name}.* must be"):
        sampler(SIZE, **{name: value})
    with pytest.raises(ValueError, match=f"{name}.* must be"):
        setattr(sampler(SIZE), name, value)
