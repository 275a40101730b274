import warnings

import numpy as np
import pytest
import torch

from tests.downscalers.methods import METHODS, every_method_but
from tests.recordings import DIGIT_SIZE, digits, needs_data
from tests.synthetic import events_of, random_events
from torchevdown import Chain, EventCount, Events, Funnel, LIFPool, RandomSample

SIZE = (22, 14)
SAMPLES = [random_events(8000, SIZE, 200_000, seed) for seed in range(3)]
every_tunable_method = every_method_but("funnel", "funnel_unmerged", "hot_pixels", "limited")


def share_kept(down, samples):
    return sum(len(down(events)) for events in samples) / sum(map(len, samples))


@every_tunable_method
def test_calibration_lands_on_the_share_and_reports_it(method):
    down = method(SIZE, 4)
    assert down.calibration is None
    assert down.calibrate(SAMPLES, keep=0.15) is down
    assert share_kept(down, SAMPLES) == down.calibration.keep == pytest.approx(0.15, rel=0.02)
    assert down.calibration.is_on_target
    stored = [
        v for name, v in down.state_dict().items() if name.endswith(down.calibration.parameter)
    ]
    assert stored[-1].item() == down.calibration.value


def test_a_rate_is_in_events_per_second_of_the_samples():
    down = LIFPool(SIZE, 4).calibrate(SAMPLES, rate=3000)
    assert sum(len(down(events)) for events in SAMPLES) / 0.6 == pytest.approx(3000, rel=0.02)
    assert down.calibration.rate == pytest.approx(3000, rel=0.02)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda events: events,
        Events.from_numpy,
        lambda events: (events, 3),
        lambda events: (events, events),
        lambda events: iter([events, events[:0]]),
        lambda events: [(events, np.eye(3)[1])],
        lambda events: torch.utils.data.Subset([(events, "wave")], [0]),
    ],
)
def test_samples_can_come_in_any_usual_form(wrap):
    down = LIFPool(SIZE, 4).calibrate(wrap(SAMPLES[0]), 0.1)
    assert share_kept(down, SAMPLES[:1]) == down.calibration.keep == pytest.approx(0.1, rel=0.02)


@pytest.mark.parametrize("weight", [0, 1e4])
def test_calibration_recovers_from_either_end_of_the_scale(weight):
    down = LIFPool(SIZE, 4, mutual=False, weight=weight).calibrate(SAMPLES, 0.1)
    assert share_kept(down, SAMPLES) == pytest.approx(0.1, rel=0.02)


def test_a_target_between_two_steps_gets_the_nearer_and_a_warning():
    # One pixel with ten ON events fires floor(10 / threshold) times.
    events = events_of([(0, 0, t, 1) for t in range(10)])
    with pytest.warns(UserWarning, match="steps over keep=0.23; the nearest is keep=0.2, at thr"):
        down = EventCount((1, 1), 1).calibrate(events, 0.23)
    assert len(down(events)) == 2
    assert (down.calibration.keep, down.calibration.is_on_target) == (0.2, False)


def test_the_norse_back_end_calibrates_without_running_norse(monkeypatch):
    monkeypatch.setattr("torchevdown._downscalers.lif_norse.norse_stage", None)
    down = LIFPool(SIZE, 4, backend="norse", learnable=True)
    weight = down.weight
    down.calibrate(SAMPLES, 0.1)
    assert down.backend == "norse" and down.weight is weight
    assert weight == LIFPool(SIZE, 4).calibrate(SAMPLES, 0.1).weight


def test_a_chain_tunes_its_last_tunable_stage_against_its_own_input():
    first, second = RandomSample(SIZE, probability=0.5), RandomSample(SIZE, seed=1)
    Chain(first, second, Funnel(SIZE, 2)).calibrate(SAMPLES, 0.2)
    assert first.probability == 0.5
    assert second.probability.item() == pytest.approx(0.4, rel=0.05)


@pytest.mark.parametrize(
    ("samples", "budget", "error", "message"),
    [
        (SAMPLES, {"keep": 1.5}, ValueError, "out of range: it is a share"),
        (SAMPLES, {"rate": 1e6}, ValueError, r"reaches rate=0 to rate=4\.00.e\+04"),
        (SAMPLES, {}, ValueError, "exactly one of"),
        (SAMPLES, {"keep": 0.1, "rate": 9}, ValueError, "exactly one of"),
        (SAMPLES, {"keep": 0}, ValueError, "above 0"),
        (SAMPLES, {"keep": "5%"}, ValueError, "keep must be a number"),
        (SAMPLES[0][:1], {"rate": 5}, ValueError, "span no time"),
        ([SAMPLES[0][:0]], {"keep": 0.1}, ValueError, "no events"),
        ("recordings/", {"keep": 0.1}, TypeError, "samples must be"),
        (np.zeros((9, 4)), {"keep": 0.1}, TypeError, "which column"),
        ([*SAMPLES, events_of([(22, 0, 0, 1)])], {"keep": 0.3}, ValueError, "outside"),
    ],
)
def test_a_failed_calibration_says_why_and_changes_nothing(samples, budget, error, message):
    down = RandomSample(SIZE, probability=0.25)
    with pytest.raises(error, match=message):
        down.calibrate(samples, **budget)
    assert down.probability == 0.25 and down.calibration is None


def test_more_than_the_neurons_can_fire_is_out_of_range():
    with pytest.raises(ValueError, match=r"keep=0\.9 is out of range.*weight reaches keep=0 to"):
        LIFPool(SIZE, 4, dt=10_000).calibrate(SAMPLES, 0.9)


def test_a_method_with_nothing_to_tune_says_so():
    with pytest.raises(TypeError, match="Funnel has no threshold"):
        Funnel(SIZE, 2).calibrate(SAMPLES, 0.1)


@needs_data
@pytest.mark.parametrize("name", ["event_count", "cubic", "linear_live", "lif_mutual", "density"])
def test_a_budget_set_on_some_digits_holds_on_others(name, monkeypatch):
    method = METHODS[name]
    samples = [events for events, _ in digits("Train")]
    own, others = samples[::16], samples[8::16]
    calls = []
    forward = type(method(DIGIT_SIZE, 4)).forward
    monkeypatch.setattr(
        "torchevdown.Downscaler.forward", lambda *both: calls.append(None) or forward(*both)
    )
    for keep in (0.01, 0.05, 0.2):
        calls.clear()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            down = method(DIGIT_SIZE, 4).calibrate(own, keep)
        assert 0 < len(calls) < 15 * len(own)
        assert (abs(share_kept(down, own) / keep - 1) > 0.02) == bool(caught)
        assert share_kept(down, others) == pytest.approx(keep, rel=0.15)
