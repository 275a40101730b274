from collections import Counter
from math import exp

import pytest

from tests.export.samples import SIZE, assert_agree, busy_events
from tests.synthetic import random_events, rows_of
from torchevdown import LIFPool
from torchevdown.export import predict_board


def on_neuron_by_the_boards_rule(events, weight, most_per_step):
    """Spike times of one cell's ON neuron: the paper's, with conductances, at 1 ms."""
    counts = Counter((t // 1000, on) for _, _, t, on in rows_of(events))
    v, exc, inh, held, times = -65.0, 0.0, 0.0, False, []
    for step in range(400):
        exc += min(counts[step, 1] * weight, most_per_step) * 5 * (1 - exp(-1 / 5))
        inh += min(counts[step, 0] * weight, most_per_step) * 5 * (1 - exp(-1 / 5))
        goal = -65 + 20 * (exc * (0 - v) + inh * (-70 - v))
        v = v if held else goal - exp(-1 / 20) * (goal - v)
        if held := v >= -50:
            v = -65.0
            times.append((step + 1) * 1000)
        exc, inh = exc * exp(-1 / 5), inh * exp(-1 / 5)
    return times


@pytest.mark.parametrize(
    ("burst", "stored_weight", "most_per_step"),
    [(None, 0.02, 1e9), (1, 0.02, 1 / 16), (1500, 20 / 1024, 64)],
    ids=["ample", "clipped", "rounded"],
)
def test_the_prediction_follows_the_boards_rule(burst, stored_weight, most_per_step):
    events = random_events(1000, (2, 2), 200_000)
    got = predict_board(LIFPool((2, 2), 2, weight=0.02, dt=1000), events, burst=burst)
    wanted = on_neuron_by_the_boards_rule(events, stored_weight, most_per_step)
    assert len(wanted) > 20
    assert got["t"][got["p"]].tolist() == wanted


@pytest.mark.parametrize(("synapse", "matched"), [("conductance", 0.2), ("current", 0.99)])
def test_the_prediction_nears_our_output_as_the_step_shrinks(synapse, matched):
    # With conductances the board's rule is of first order, so the spikes of long trains drift.
    down, events = LIFPool(SIZE, 3, synapse=synapse, dt=20), busy_events()
    events["t"] += 1_700_000_000_000_000
    assert_agree(predict_board(down, events), down(events), down.dt, matched=matched)


def test_no_events_predict_none():
    assert len(predict_board(LIFPool(SIZE, 3), busy_events()[:0])) == 0
