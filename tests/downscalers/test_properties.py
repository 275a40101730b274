import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.downscalers.methods import (
    HASHING,
    METHODS,
    SAMPLERS,
    every_method,
    every_method_but,
    every_streaming_method,
)
from tests.recordings import DIGIT_SIZE, GESTURE_SIZE, digits, gestures, needs_data
from tests.synthetic import random_events, rows_of, through_stream
from torchevdown import EventCount, LIFPool

DTYPES = [
    np.dtype(fields)
    for fields in (
        [("x", "i2"), ("y", "i2"), ("t", "i8"), ("p", "?")],
        [("x", "i8"), ("y", "i8"), ("t", "i8"), ("p", "i8")],
        [("t", "u8"), ("x", "u2"), ("y", "u2"), ("p", "u1")],
        [("p", "i1"), ("t", "i4"), ("y", "u1"), ("x", "i1")],
        [("y", "u4"), ("p", "i2"), ("x", "u8"), ("t", "u4")],
        [("x", "f4"), ("y", "f2"), ("p", "f4"), ("t", "f8")],
        [("x", ">i2"), ("y", ">i2"), ("t", ">i8"), ("p", "?")],
    )
]


@st.composite
def cases(draw):
    """A sensor, a way to shrink it, and events on it."""
    size = draw(st.integers(1, 23)), draw(st.integers(1, 11))
    geometry = draw(
        st.fixed_dictionaries({"factor": st.tuples(st.integers(1, 7), st.integers(1, 5))})
        | st.fixed_dictionaries({"target_size": st.tuples(*(st.integers(1, n) for n in size))})
    )
    count = draw(st.sampled_from([1, 5, 60, 900, 2500]))
    duration = draw(st.sampled_from([3, 400, 30_000, 900_000]))
    dtype = draw(st.sampled_from(DTYPES))
    events = random_events(count, size, duration, draw(st.integers(0, 999)), dtype)
    if dtype["p"].kind in "if" and draw(st.booleans()):
        events["p"] = 2 * events["p"] - 1
    return size, geometry, events


def cut(events, seed):
    rng = np.random.default_rng(seed)
    return np.split(events, np.sort(rng.integers(0, len(events) + 1, rng.choice([1, 8, 150]))))


@every_streaming_method
@given(cases(), st.integers(0, 999))
def test_any_chunking_gives_the_same_events(method, case, seed):
    size, geometry, events = case
    down = method(size, **geometry)
    np.testing.assert_array_equal(through_stream(down, cut(events, seed)), down(events))


@settings(max_examples=8)
@given(cases(), st.integers(0, 999))
def test_any_chunking_gives_the_same_events_in_norse(case, seed):
    size, geometry, events = case
    down = LIFPool(size, **geometry, dt=2000, backend="norse")
    np.testing.assert_array_equal(through_stream(down, cut(events, seed)), down(events))


@every_streaming_method
@given(cases(), st.integers(0, 999))
def test_advancing_between_chunks_changes_nothing(method, case, seed):
    size, geometry, events = case
    down = method(size, **geometry)
    stream, parts = down.stream(), []
    for chunk in cut(events, seed):
        if len(chunk):
            parts += [stream.advance(int(chunk["t"][0]) - 7), stream.advance(chunk["t"][0])]
        parts.append(stream.push(chunk))
    parts.append(stream.flush())
    assert [row for part in parts for row in rows_of(part)] == rows_of(down(events))


@every_method_but(*HASHING)
@given(cases(), st.sampled_from([1000, 37_000, -5_000_000, 1_700_000_000_000_000]))
def test_shifting_time_by_whole_steps_shifts_the_output(method, case, shift):
    size, geometry, events = case
    if events.dtype["t"].itemsize < 8 or events.dtype["t"].kind == "u":
        shift = abs(shift) % 10**9
    later = events.copy()
    later["t"] += shift
    down = method(size, **geometry)
    assert rows_of(down(later)) == [(x, y, t + shift, p) for x, y, t, p in rows_of(down(events))]


# A limit takes simultaneous events in their order, in which OFF comes first.
@every_method_but(*HASHING, "limited")
@given(cases())
def test_swapping_polarities_swaps_the_output(method, case):
    size, geometry, events = case
    swapped = events.copy()
    swapped["p"] = events["p"] <= 0
    down = method(size, **geometry)
    wanted = sorted((x, y, t, 1 - p) for x, y, t, p in rows_of(down(events)))
    assert sorted(rows_of(down(swapped))) == wanted


@every_method
@given(cases())
def test_output_is_in_order_on_the_small_sensor_and_of_the_inputs_type(method, case):
    size, geometry, events = case
    down = method(size, **geometry)
    small = down(events)
    assert small.dtype == events.dtype
    width, height, _ = down.output_size
    rows = rows_of(small)
    assert all(0 <= x < width and 0 <= y < height for x, y, _, _ in rows)
    is_computed = isinstance(down, EventCount | LIFPool)
    order = [(t, y, x, p) if is_computed else t for x, y, t, p in rows]
    assert order == sorted(order)
    assert set(small["p"].tolist()) <= ({-1, 1} if (events["p"] < 0).any() else {0, 1})


def signed_counts(down, events, cells):
    counts = np.zeros(down.grid.areas.shape)
    np.add.at(counts, cells, np.where(events["p"] > 0, 1, -1))
    return counts


@pytest.mark.parametrize("name", ["event_count", "linear", "cubic", "linear_live", "cubic_live"])
@given(cases(), st.sampled_from([0.1, 0.7, 1.0, 3.0]), st.floats(0, 1))
def test_the_signed_output_tracks_the_level_within_a_threshold(name, case, threshold, share):
    size, geometry, events = case
    down = METHODS[name](size, **geometry, threshold=threshold)
    small = down(events)
    # An offline curve meets its pixel's level only at events, so all of them do only at the end.
    until = np.inf if name in ("linear", "cubic") else share * events["t"][-1]
    events, small = events[events["t"] <= until], small[small["t"] <= until]
    cells = down.grid.cell_of_pixel()[events["y"].astype(int), events["x"].astype(int)]
    level = signed_counts(down, events, cells) / down.grid.areas
    cells = small["y"].astype(int) * down.output_size[0] + small["x"].astype(int)
    error = abs(signed_counts(down, small, cells) * threshold - level).max()
    assert error < threshold + name.endswith("live")


@needs_data
@every_method_but(*SAMPLERS, "chained", "limited")
def test_defaults_never_add_events_nor_empty_a_gesture(method):
    clips, samples = gestures().values(), [events for events, _ in digits()]
    assert clips and samples
    for factor in range(2, 17):
        down = method(GESTURE_SIZE, factor)
        # docs/methods.md states this one exception, which is not a default setting.
        fewest = 0 if factor == 16 and getattr(down, "synapse", "") == "current" else 1
        assert all(fewest <= len(down(clip)) <= len(clip) for clip in clips), factor
        down = method(DIGIT_SIZE, factor)
        assert all(len(down(sample)) <= len(sample) for sample in samples), factor
