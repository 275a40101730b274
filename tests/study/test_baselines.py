import numpy as np
import pytest

from tests.study.samples import events, noise
from torchevdown import TonicIntegrator


def plain_integrator(clip, factor, threshold):
    sums, fired = {}, []
    for step in np.unique(clip["t"] // 1000):
        for x, y, _, p in clip[clip["t"] // 1000 == step].tolist():
            cell = y // factor, x // factor
            sums[cell] = sums.get(cell, 0) + (1 if p else -1)
        for (y, x), total in sorted(sums.items()):
            if abs(total) >= threshold:
                fired.append((x, y, (step + 1) * 1000, total > 0))
                sums[y, x] = 0
    return fired


@pytest.mark.parametrize("origin", [0, 1_700_000_000_000_321])
def test_it_equals_a_plain_loop_on_partial_cells_at_any_time_origin(origin):
    clip = noise(2000, side=10)
    clip["t"] += origin
    assert TonicIntegrator((10, 10), 4, threshold=3)(clip).tolist() == plain_integrator(clip, 4, 3)


def test_the_last_step_fires_in_the_input_s_polarity_coding():
    clip = np.array([(0, 0, 5, 1), (3, 0, 9000, -1)], [(name, "i4") for name in "xytp"])
    fired = TonicIntegrator((4, 4), 2, threshold=1)(clip)
    assert fired.tolist() == [(0, 0, 1000, 1), (1, 0, 10_000, -1)]


def test_silence_is_an_empty_output():
    assert len(TonicIntegrator((4, 4), 2)(events((0, 0, 0, 1)))) == 0


def test_it_is_calibrated_to_a_whole_threshold():
    clip = noise(3000)
    keep = len(plain_integrator(clip, 4, 2)) / len(clip)
    assert TonicIntegrator((16, 16), 4).calibrate(clip, keep=keep).threshold == 2


def test_bad_events_a_zero_threshold_and_streaming_are_refused():
    with pytest.raises(ValueError, match="sensor"):
        TonicIntegrator((4, 4), 2)(events((-1, 0, 0, 1)))
    with pytest.raises(ValueError, match="threshold"):
        TonicIntegrator((4, 4), 2, threshold=0)
    with pytest.raises(ValueError, match="whole recordings"):
        TonicIntegrator((4, 4), 2).stream()
