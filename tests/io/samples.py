"""Seeded events, and the checks that the tests of every format share."""

import numpy as np
import pytest

from tests.recordings import TONIC_DTYPE
from torchevdown.io import EventFileError, read

SIZE = (64, 48, 2)
EPOCH = 1_700_000_000_123_457


def random_events(count=500, size=SIZE, start=0, seed=0):
    """Sorted events, the last of them in the sensor's far corner."""
    rng = np.random.default_rng(seed)
    events = np.empty(count, TONIC_DTYPE)
    events["x"], events["y"] = rng.integers(0, size[:2], (count, 2)).T
    events["x"][-1:], events["y"][-1:] = size[0] - 1, size[1] - 1
    events["t"] = start + np.cumsum(rng.integers(0, 40, count))
    events["p"] = rng.random(count) < 0.5
    return events


def columns(events):
    return (events[name].astype(np.int64) for name in "xytp")


def assert_same(actual, expected):
    for name in "xytp":
        np.testing.assert_array_equal(actual[name], expected[name], err_msg=name)


def assert_reads(path, expected, **options):
    recording = read(path, **options)
    assert recording.events.dtype == TONIC_DTYPE
    assert_same(recording.events, expected)
    return recording


def assert_refused(path, cause, **options):
    with pytest.raises(EventFileError) as caught:
        read(path, **options)
    name, _, message = str(caught.value).partition(": ")
    assert name == str(path)
    assert cause in message
    assert "\n" not in message
    return caught.value
