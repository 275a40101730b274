"""Inputs, marks and comparisons that the export tests share."""

from importlib.util import find_spec

import numpy as np
import pytest
import torch

from tests.recordings import gesture
from tests.synthetic import random_events, share_matched
from torchevdown import LearnedLIFPool

needs_nest = pytest.mark.skipif(
    not (find_spec("pyNN") and find_spec("nest")), reason="the pynn extra is not installed"
)
needs_spynnaker = pytest.mark.skipif(
    not find_spec("spynnaker"), reason="the spinnaker extra is not installed"
)

# No factor that the tests use divides it.
SIZE = (14, 10)


def busy_events(**options):
    return random_events(12_000, SIZE, 150_000, **options)


def short_gesture(milliseconds, label=3):
    events = gesture(label)
    return events[events["t"] < 1000 * milliseconds]


def cropped_gesture(width, height):
    """Its busiest part. NEST's time goes by the number of cells."""
    events = short_gesture(600)
    events["x"] -= 16
    events["y"] -= 64
    x, y = events["x"], events["y"]
    return events[(x >= 0) & (x < width) & (y >= 0) & (y < height)]


def learned_layer(size=SIZE, **options):
    """With gains, inhibition and time constants that all differ from the plain layer's."""
    down, generator = LearnedLIFPool(size, 4, **options), torch.Generator().manual_seed(0)
    with torch.no_grad():
        for values in (down.log_gains, down.log_inhibition, down.log_taus):
            values.uniform_(-0.5, 0.5, generator=generator)
    return down


def counts_by_neuron(events, size):
    width, height, _ = size
    neurons = 2 * (width * events["y"].astype(int) + events["x"]) + events["p"]
    return np.bincount(neurons, minlength=2 * width * height)


def assert_agree(got, wanted, dt, count=0.005, matched=0.99):
    assert len(wanted) > 200
    assert len(got) == pytest.approx(len(wanted), rel=count)
    assert share_matched(wanted, got, dt) >= matched
