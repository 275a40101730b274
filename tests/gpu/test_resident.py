"""`Funnel` and `EventCount` on the device. Without a GPU, the same operations run on the CPU."""

from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.recordings import GESTURE_SIZE, gestures, needs_data
from tests.synthetic import events_of, random_events
from torchevdown import EventCount, Events, Funnel, LogLuminance

SIZE = (14, 9)
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
METHODS = [
    Funnel,
    partial(Funnel, merge=False),
    *(partial(EventCount, threshold=threshold) for threshold in (1, 0.1, 0.37, 0.01, 1e9)),
]
GEOMETRIES = [
    {"sensor_size": SIZE, "factor": 4},
    {"sensor_size": SIZE, "factor": 1},
    {"sensor_size": None, "factor": (2, 3)},
    {"sensor_size": None, "target_size": (20, 3)},
    {"sensor_size": SIZE, "factor": 3, "fovea": (4, 2, 3, 3)},
    {"sensor_size": SIZE, "factor": 2, "crop": (9, 6, 3, 2)},
]
TYPES = ["i2,i2,i8,?", "i8,i8,i8,i8", "u1,u2,u4,u1", "u4,u8,u8,u2", "f4,f2,f8,f4", "i4,i1,i4,i1"]


def typed(types):
    return np.dtype(list(zip("xytp", types.split(","), strict=True)))


def assert_the_loops_events(down, array):
    events = Events.from_numpy(array).to(DEVICE)
    actual, expected = down._on_device(events), down(array)
    assert actual.t.device == events.t.device
    assert actual.numpy().dtype == expected.dtype and np.array_equal(actual.numpy(), expected)
    for name in "xytp":
        getattr(actual, name).zero_()
    assert np.array_equal(events.numpy(), array)


@pytest.mark.parametrize("geometry", GEOMETRIES, ids=str)
@given(
    st.sampled_from(METHODS),
    st.sampled_from(TYPES),
    st.sampled_from([1, 2, 40, 3000]),
    st.sampled_from([1, 30, 100_000]),
    st.booleans(),
    st.integers(0, 1000),
)
def test_the_device_gives_the_loops_events(geometry, method, types, count, span, shuffled, seed):
    events = random_events(count, SIZE, span, seed, typed(types))
    if events.dtype["p"].kind in "if" and seed % 2:
        events["p"] = 2 * events["p"] - 1
    if shuffled:
        events = events[np.random.default_rng(seed).permutation(count)]
    assert_the_loops_events(method(**geometry), events)


@needs_data
@pytest.mark.parametrize("method", METHODS[:-2])
def test_real_recordings_give_the_loops_events(method):
    for events in gestures().values():
        assert_the_loops_events(method(GESTURE_SIZE, 5), events)


@pytest.mark.parametrize("method", [Funnel, EventCount])
@pytest.mark.parametrize(
    ("row", "types", "message"),
    [
        ((14, 0, 5, 1), "i2,i2,i8,i1", "event 1 has x = 14"),
        ((0, -1, 5, 1), "i2,i2,i8,i1", "event 1 has y = -1"),
        ((0, 0, 5, 2), "i2,i2,i8,i1", "p holds"),
        ((0, 0, 5, -1), "i2,i2,i8,i1", "p holds -1, 0, 1"),
        ((0, 0, 2**62, 1), "i2,i2,i8,i1", "past the limit"),
        ((0, 0, 2**64 - 1, 1), "i2,i2,u8,i1", "past the limit"),
        ((0.5, 0, 5, 1), "f4,f4,f8,f4", "not a whole number"),
        ((0, 0, np.nan, 1), "f4,f4,f8,f4", "not a whole number"),
    ],
)
def test_a_bad_event_gets_the_cpus_error(method, row, types, message):
    array = np.array([(1, 1, 0, 0), row, (2, 2, 9, 1)], typed(types))
    down, events = method(SIZE, 2), Events.from_numpy(array).to(DEVICE)
    assert down._on_device(events) is None
    with pytest.raises(ValueError, match=message):
        down(events)


def test_a_subclass_with_its_own_stage_is_left_to_the_cpu():
    class Unmerged(Funnel):
        def open(self, grid):
            return Funnel(SIZE, 2, merge=False).open(grid)

    events = Events.from_numpy(events_of([(0, 0, 1, 1)] * 2)).to(DEVICE)
    assert Unmerged(SIZE, 2)._on_device(events) is LogLuminance(SIZE, 2)._on_device(events) is None


@pytest.mark.parametrize("method", [Funnel, EventCount])
def test_a_long_call_copies_no_events_to_the_host(method, cuda, monkeypatch):
    array = random_events(150_000, SIZE, 100_000)
    down, events = method(SIZE, 2).to(cuda), Events.from_numpy(array).to(cuda)
    with monkeypatch.context() as patch:
        patch.setattr(torch.Tensor, "numpy", lambda *_, **__: pytest.fail("a copy to the host"))
        actual = down(events)
    assert len(actual) and np.array_equal(actual.numpy(), down(array))
