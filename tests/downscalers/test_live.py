"""What real cameras send: late events, clocks that wrap or jump, and other field names."""

import os
import subprocess
import sys

import numpy as np
import pytest

from tests.synthetic import events_of, random_events, rows_of, through_stream
from torchevdown import AdaptivePool, EventCount, Events, Funnel, LIFPool, RateLimit

SIZE = (22, 14)
EVENTS = random_events(6000, SIZE, 100_000)
DOWNSCALERS = [AdaptivePool(SIZE, 2), RateLimit(LIFPool(SIZE, 2), 3000), Funnel(SIZE, 2)]
some_methods = pytest.mark.parametrize("down", DOWNSCALERS, ids=lambda down: type(down).__name__)


def run(stream, chunks):
    return np.concatenate([*map(stream.push, chunks), stream.flush()])


def jittered(by):
    events = EVENTS.copy()
    events["t"] += np.random.default_rng(0).integers(0, by, len(events))
    return events


def test_a_late_event_happens_now_and_is_counted():
    stream = Funnel(SIZE, 1).stream()
    stream.push(events_of([(0, 0, 20_000, 1)]))
    late = stream.push(events_of([(1, 0, 19_997, 1), (2, 0, 20_005, 0), (3, 0, 10_000, 1)]))
    assert rows_of(late) == [(3, 0, 20_000, 1), (1, 0, 20_000, 1), (2, 0, 20_005, 0)]
    with pytest.raises(ValueError, match="max_disorder"):
        stream.push(events_of([(0, 0, 20_010, 1), (0, 0, 10_004, 1)]))
    assert stream.late_events == 2


def test_jitter_loses_nothing():
    stream = Funnel(SIZE, 1, merge=False).stream()
    small = run(stream, np.array_split(jittered(200), 100))
    assert len(small) == len(EVENTS) and (np.diff(small["t"]) >= 0).all() and stream.late_events


@some_methods
def test_a_stream_that_waits_gives_the_sorted_recordings_events(down):
    events, stream = jittered(30_000), down.stream(max_disorder=30_000)
    np.testing.assert_array_equal(run(stream, np.array_split(events, 100)), down(events))
    assert stream.late_events == 0


def test_advance_releases_what_waits():
    stream = Funnel(SIZE, 1).stream(max_disorder=5000)
    assert len(stream.push(events_of([(0, 0, 100, 1), (0, 0, 900, 1)]))) == 0
    assert rows_of(stream.advance(500)) == [(0, 0, 100, 1)]


@some_methods
@pytest.mark.parametrize(("time_type", "wrap"), [("i4", 2**31), ("u4", 2**32)])
def test_a_32_bit_clock_wraps_in_the_input_and_the_output(down, time_type, wrap):
    events = EVENTS.copy()
    events["t"] += wrap - 50_000
    ros = np.dtype([("x", "u2"), ("y", "u2"), ("p", "i1"), ("t", time_type)], align=True)
    stream, parts = down.stream(), []
    for chunk in np.array_split(events, 31):
        packet = events_of(rows_of(chunk), events.dtype)[["x", "y", "p", "t"]].astype(ros)
        parts += [stream.advance(packet["t"][0]), stream.push(packet)]
    assert parts[-1].dtype == ros
    got = [row for part in [*parts, stream.flush()] for row in rows_of(part)]
    assert [(x, y, t % 2**32, p) for x, y, t, p in got] == [
        (x, y, t % 2**32, p) for x, y, t, p in rows_of(down(events))
    ]


def test_a_wrapped_clock_in_a_wide_column_is_unwrapped_but_a_reset_is_refused():
    events, down = EVENTS.copy(), EventCount(SIZE, 2)
    events["t"] += 2**32 - 50_000
    wrapped = events.copy()
    wrapped["t"] %= 2**32
    np.testing.assert_array_equal(through_stream(down, np.array_split(wrapped, 31)), down(events))
    stream = down.stream()
    stream.push(events_of([(0, 0, 3 * 10**9, 1)]))
    with pytest.raises(ValueError, match="reset of the clock"):
        stream.push(EVENTS)


@some_methods
@pytest.mark.parametrize("position", [0, 30, 60])
def test_one_timestamp_far_in_the_future_is_dropped(down, position):
    chunks, stream = np.split(EVENTS, 100), down.stream()
    chunks[40] = np.insert(chunks[40], position, events_of([(1, 1, 10**12, 1)]))
    np.testing.assert_array_equal(run(stream, chunks), down(EVENTS))
    assert stream.dropped_events == 1


@some_methods
def test_real_pauses_lose_nothing(down):
    events = EVENTS[:600].copy()
    events["t"] += np.random.default_rng(0).choice([0, 0, 0, 5_000_000], 600).cumsum()
    for count in (600, 90):
        np.testing.assert_array_equal(
            through_stream(down, np.array_split(events, count)), down(events)
        )


@some_methods
@pytest.mark.parametrize(
    "dtype",
    [
        np.dtype([("timestamp", "i8"), ("x", "i2"), ("y", "i2"), ("polarity", "i1")], align=True),
        np.dtype([("t", "u8"), ("x", "u2"), ("y", "u2"), (("p", "on"), "?")]),
        np.dtype([("t", "u8"), ("x", "u2"), ("y", "u2"), ("on", "?")]),
    ],
)
def test_other_libraries_field_names_come_back(down, dtype):
    events = EVENTS[["t", "x", "y", "p"]].astype(dtype)
    wanted = down(EVENTS)[["t", "x", "y", "p"]].tolist()
    stream = down.stream(max_disorder=9)
    for small in (down(events), stream.push(events), down.to_sensor(down(events))):
        assert small.dtype == dtype
    assert down(events).tolist() == through_stream(down, np.split(events, 10)).tolist() == wanted
    assert rows_of(Events.from_numpy(events).numpy()) == rows_of(EVENTS)


WARM_UP = """
import numpy as np
from numba.core import dispatcher
from tests.synthetic import random_events
from torchevdown import methods as m

events = random_events(60_000, (64, 64), 100_000)
events["t"] += np.arange(len(events)) % 3 * 20
size = (64, 64)
downs = [
    m.RateLimit(m.LIFPool(size, 4), 3000),
    m.Chain(m.HotPixelFilter(size, crop=(1, 1, 9, 9)), m.AdaptivePool(None, 2), m.Funnel(None, 2)),
    m.LogLuminance(size, 4, mode="extrapolate"),
]
streams = []
for down in downs:
    down(events[:1])
    streams.append(down.stream())
dispatcher.Dispatcher.compile = None  # Loading from the cache goes through it too.
for stream in streams:
    parts = [stream.push(chunk) for chunk in np.split(events, 100)]
    assert sum(map(len, [*parts, stream.advance(200_000), stream.flush()])) and stream.late_events
"""


def test_after_one_call_no_push_compiles_or_loads():
    path = os.pathsep.join(sys.path)
    subprocess.run(
        [sys.executable, "-c", WARM_UP], check=True, env=os.environ | {"PYTHONPATH": path}
    )
