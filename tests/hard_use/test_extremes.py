"""Absurd settings and input give a right answer or a refusal, in bounded memory and time."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest

from tests.downscalers.methods import METHODS
from tests.hard_use.capped import needs_linux, run_capped
from tests.synthetic import events_of, random_events, rows_of
from torchevdown import EventCount, LIFPool, LogLuminance
from torchevdown._events import LATEST_TIME
from torchevdown.cli import main

SIZE = (8, 6)
EVENTS = random_events(2000, SIZE, 50_000)


def a_billion_pixels(folder):
    source, output = Path(folder, "huge.csv"), Path(folder, "small.npy")
    source.write_text("32000 32000\nx,y,t,p\n1,2,3,1\n31999,31999,4,0\n")
    assert main(["downscale", str(source), str(output)]) == 1 and not output.exists()
    for name, method in METHODS.items():
        with pytest.raises(ValueError, match="pixels"):
            method((32_000, 32_000), 4)
        with pytest.raises(ValueError, match="sensor_size" if name == "lif_learned" else "pixels"):
            method(None, 4)(events_of([(31_999, 31_999, 0, 1)]))


def times_at_the_end_of_64_bits(_):
    for name, method in METHODS.items():
        down, late = method(SIZE, 2), EVENTS.copy()
        for last in (2**63 - 1, -(2**63) + 50_000):
            late["t"] = EVENTS["t"] - EVENTS["t"][-1] + last
            with pytest.raises(ValueError, match=r"past the limit of 2\*\*61"):
                down(late)
        shift = (LATEST_TIME - 10**6) // 1000 * 1000
        late["t"] = EVENTS["t"] + shift
        small = down(late)
        small["t"] -= shift
        assert name in ("random", "density") or rows_of(small) == rows_of(down(EVENTS))


def tiny_thresholds(_):
    for method in (EventCount, LogLuminance, partial(LogLuminance, mode="extrapolate")):
        with pytest.raises(ValueError, match="threshold"):
            method(SIZE, 2, threshold=1e-12)
        small = method(SIZE, 2, threshold=0.0025)(EVENTS)
        net, net_out = (2 * int(each["p"].sum()) - len(each) for each in (EVENTS, small))
        assert abs(net_out / 100 - net) <= SIZE[0] * SIZE[1]  # A live pixel can be a step ahead.


def a_tiny_step_over_a_long_time(_):
    with pytest.raises(ValueError, match="dt"):
        LIFPool(SIZE, 2, dt=0)
    later = EVENTS.copy()
    later["t"] += 10**15
    down = LIFPool(SIZE, 2, dt=1)
    assert len(down(np.append(EVENTS, later))) == 2 * len(down(EVENTS)) > 0
    assert len(down(EVENTS)) == pytest.approx(len(LIFPool(SIZE, 2, dt=10)(EVENTS)), rel=0.02)


def huge_weights(_):
    for synapse in ("conductance", "current"):
        with pytest.raises(ValueError, match="weight"):
            LIFPool(SIZE, 2, weight=1e30, synapse=synapse)
        down = partial(LIFPool, SIZE, 2, weight=1e4, synapse=synapse, mutual=False, dt=1000)
        small = down()(EVENTS)
        assert rows_of(small) == rows_of(down(backend="norse")(EVENTS))
        assert len(small) > 20 * 25  # Nearly every neuron fires whenever it is not held.


@needs_linux
@pytest.mark.parametrize(
    "case",
    [
        a_billion_pixels,
        times_at_the_end_of_64_bits,
        tiny_thresholds,
        a_tiny_step_over_a_long_time,
        huge_weights,
    ],
)
def test_under_a_cap(case, tmp_path):
    run_capped(case, str(tmp_path))
