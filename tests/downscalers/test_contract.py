import numpy as np
import pytest
import torch

from tests.downscalers.methods import every_method, every_method_of_any_size, every_streaming_method
from tests.synthetic import events_of, random_events, rows_of, through_stream
from torchevdown import EventCount, Events, Funnel, LIFPool, LogLuminance, Neuron

SIZE = (14, 9)
WIDE = np.dtype([("x", "i8"), ("y", "i8"), ("t", "i8"), ("p", "i8")])


@pytest.fixture
def events():
    return random_events(4000, SIZE, 100_000, dtype=WIDE)


def retyped(events, **types):
    return events.astype([(name, types.get(name, events.dtype[name])) for name in "xytp"])


@every_method
def test_the_input_is_untouched_and_may_be_read_only_or_strided(method, events):
    down, strided = method(SIZE, 4), events.repeat(2)[::2]
    strided.flags.writeable = False
    before = events.copy()
    small = down(events)
    assert len(small) and not np.shares_memory(small, events)
    np.testing.assert_array_equal(events, before)
    np.testing.assert_array_equal(down(strided), small)


@every_method
def test_other_fields_are_dropped(method, events):
    extra = np.zeros(len(events), [("label", "O"), *WIDE.descr[::-1], ("gain", "f4")])
    for name in "xytp":
        extra[name] = events[name]
    small = method(SIZE, 4)(extra)
    assert small.dtype.names == ("p", "t", "y", "x")
    assert rows_of(small) == rows_of(method(SIZE, 4)(events))


@every_method
@pytest.mark.parametrize("types", [{}, {"x": "u1", "y": "i2", "t": "f8", "p": "?"}])
def test_tensors_in_give_tensors_out(method, events, types):
    down, events = method(SIZE, 4), retyped(events, **types)
    small = down(Events.from_numpy(events))
    assert isinstance(small, Events)
    assert small.numpy().dtype == events.dtype
    np.testing.assert_array_equal(small.numpy(), down(events))


@every_method_of_any_size
@pytest.mark.parametrize("size", [SIZE, None])
def test_empty_input_gives_empty_output(method, events, size):
    small = method(size, 4)(events[:0])
    assert (len(small), small.dtype) == (0, WIDE)
    assert len(method(size, 4)(Events.from_numpy(events[:0]))) == 0


@every_method
def test_a_call_sorts_stably(method):
    events = np.random.default_rng(0).permutation(random_events(4000, SIZE, 900))
    ordered = events[np.argsort(events["t"], kind="stable")]
    np.testing.assert_array_equal(method(SIZE, 4)(events), method(SIZE, 4)(ordered))


@every_method_of_any_size
@pytest.mark.parametrize("geometry", [{"factor": 4}, {"target_size": (5, 4)}])
def test_no_sensor_size_means_the_samples_extent(method, events, geometry):
    down = method(None, **geometry)
    np.testing.assert_array_equal(down(events), method(SIZE, **geometry)(events))
    assert down.output_size == (None if "factor" in geometry else (5, 4, 2))


@every_streaming_method
def test_a_stream_needs_a_sensor_size(method):
    with pytest.raises(ValueError, match="give sensor_size"):
        method(None, 4).stream()


@every_method_of_any_size
def test_a_sample_smaller_than_the_target_is_spread_out(method):
    small = method(None, target_size=(8, 8))(random_events(900, (4, 2), 9000))
    assert set(small["x"]) == {0, 2, 4, 6} and set(small["y"]) == {0, 4}


def test_output_size_rounds_up():
    assert Funnel((34, 34, 2), 4).output_size == (9, 9, 2)
    assert Funnel([346, 260], factor=np.array([2, 7])).output_size == (173, 38, 2)


FAULTS = [
    ("x", 14, "event 1234 has x = 14, outside the 14x9 sensor; check"),
    ("x", -1, "x = -1, outside"),
    ("y", 2**40, "y = 1099511627776, outside"),
    ("p", 2, "p holds 0, 1, 2, but must be"),
    ("p", -1, "p holds -1, 0, 1, but must be"),
    ("t", 2**63 - 1, "past the limit"),
    ("t", -(2**63), "past the limit"),
]


@every_method
@pytest.mark.parametrize(("name", "value", "message"), FAULTS)
def test_a_bad_value_is_named(method, events, name, value, message):
    events[name][1234] = value
    with pytest.raises(ValueError, match=message):
        method(SIZE, 4)(events)


@every_streaming_method
def test_a_refused_chunk_leaves_the_stream_as_it_was(method, events):
    down = method(SIZE, 4)
    stream = down.stream()
    first = stream.push(events[:2000])
    for name, value, message in FAULTS:
        bad = events[2000:].copy()
        bad[name][1234] = value
        with pytest.raises(ValueError, match=message):
            stream.push(bad)
    with pytest.raises(ValueError, match="goes back to t = "):
        stream.push(events[1000:])
    with pytest.raises(ValueError, match="but the stream began with"):
        stream.push(retyped(events[2000:], p="?"))
    signed = events[2000:].copy()
    signed["p"] = 2 * signed["p"] - 1
    with pytest.raises(ValueError, match="p holds -1, 0, 1"):
        stream.push(signed)
    joined = np.concatenate([first, stream.push(events[2000:]), stream.flush()])
    np.testing.assert_array_equal(joined, down(events))


@every_streaming_method
def test_a_stream_sorts_within_a_chunk(method, events):
    chunks = [chunk[::-1] for chunk in np.split(events, 4)]
    down = method(SIZE, 4)
    np.testing.assert_array_equal(through_stream(down, chunks), down(np.concatenate(chunks)))


@pytest.mark.parametrize("down", [EventCount(SIZE, 1), LIFPool(SIZE, 1, weight=0.5)])
def test_advance_releases_what_no_later_event_can_change(down):
    events, stream = events_of([(3, 2, 50, 1)]), down.stream()
    assert len(stream.push(events)) == 0
    released = stream.advance(90_000)
    assert len(released)
    np.testing.assert_array_equal(released, down(events))
    with pytest.raises(ValueError, match="has reached t = 90000"):
        stream.push(events)
    assert len(stream.flush()) == 0
    with pytest.raises(RuntimeError, match="has been flushed"):
        stream.push(events)


def test_an_extrapolated_curve_fires_with_no_further_event():
    stream = LogLuminance((2, 1), 1, mode="extrapolate", threshold=0.5).stream()
    stream.push(events_of([(1, 0, 0, 1), (0, 0, 1000, 1)]))
    assert rows_of(stream.advance(9000)) == [(0, 0, 1000, 1), (0, 0, 1000, 1), (0, 0, 1500, 1)]


def test_an_off_output_waits_until_the_input_shows_how_off_is_written():
    rows = [(0, 0, t, 1) for t in (0, 1000, 1100, 1500)] + [(1, 0, 9000, 1), (1, 0, 9500, -1)]
    events = events_of(rows, WIDE)
    down = LogLuminance((2, 1), 1, interpolation="cubic", mode="extrapolate", threshold=0.1)
    whole = down(events)
    assert (whole["p"][whole["t"] < 9000] == -1).any()
    np.testing.assert_array_equal(through_stream(down, np.split(events, 6)), whole)


def test_offline_luminance_says_how_to_stream():
    with pytest.raises(ValueError, match='mode="extrapolate"'):
        LogLuminance(SIZE, 4).stream()


@pytest.mark.parametrize(
    ("convert", "error", "message"),
    [
        (lambda e: np.zeros((9, 4), int), TypeError, "unstructured_to_structured"),
        (lambda e: torch.zeros(9, 2, 9, 14), TypeError, r"LIFPool.layer\(\)"),
        (lambda e: e.tolist(), TypeError, "got list"),
        (lambda e: e[["x", "y", "t"]], ValueError, "no field p"),
        (lambda e: e.reshape(2, -1), ValueError, "must be 1-D"),
        (lambda e: retyped(e, x="U3"), TypeError, "field x has type"),
        (lambda e: retyped(events_of([(0, 0, -1, 1)]), t="u8"), ValueError, "past the limit"),
        (lambda e: retyped(events_of([(0, 0, 0, -1)], WIDE), p="u8"), ValueError, "p holds 1844"),
    ],
)
def test_what_is_not_events_is_refused_with_a_remedy(events, convert, error, message):
    with pytest.raises(error, match=message):
        EventCount(SIZE, 4)(convert(events))


@pytest.mark.parametrize(
    ("name", "value", "remedy"),
    [("t", 0.25, r"t \* 1e6"), ("t", np.nan, "1e6"), ("x", 1.5, "round")],
)
def test_fractions_are_refused(events, name, value, remedy):
    events = retyped(events, **{name: "f8"})
    events[name][7] = value
    with pytest.raises(ValueError, match=f"event 7 has {name} = {value}.*{remedy}"):
        Funnel(SIZE, 4)(events)


@pytest.mark.parametrize(("time_type", "time"), [("i4", 2**31 - 1), ("u2", 65_535), ("f4", 2**30)])
def test_a_spike_time_that_the_type_cannot_hold_is_refused(time_type, time):
    events = retyped(events_of([(0, 0, time, 1)] * 50), t=time_type)
    with pytest.raises(OverflowError, match="give t as int64"):
        LIFPool(SIZE, 4)(events)


def test_events_must_be_four_like_tensors():
    with pytest.raises(ValueError, match="of one length"):
        Events(*(torch.zeros(n) for n in (3, 3, 3, 4)))
    with pytest.raises(TypeError, match="from_numpy"):
        Events(*np.zeros((4, 3)))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Funnel(SIZE), "exactly one of"),
        (lambda: Funnel(SIZE, 2, target_size=(3, 3)), "exactly one of"),
        (lambda: Funnel(SIZE, 0.25), "factor must be a whole number"),
        (lambda: Funnel(SIZE, (2, 0)), "factor must be a whole number"),
        (lambda: Funnel((2, 14, 9), 2), r"must be \(width, height\)"),
        (lambda: Funnel((32_000, 32_000), 2), "past the limit"),
        (lambda: Funnel(SIZE, target_size=(7, 10)), "larger than the sensor"),
        (lambda: EventCount(SIZE, 2, threshold=0), "threshold must be"),
        (lambda: EventCount(SIZE, 2, threshold=1e-12), "threshold must be"),
        (lambda: LogLuminance(SIZE, 2, mode="live"), "mode must be one of"),
        (lambda: LIFPool(SIZE, 2, dt=0.1), "in microseconds"),
        (lambda: LIFPool(SIZE, 2, weight=float("nan")), "weight must be"),
        (lambda: LIFPool(SIZE, 2, synapse="alpha"), "synapse must be one of"),
        (lambda: Neuron(v_thresh_mv=-66), "must be above v_rest_mv"),
        (lambda: Neuron(tau_m_ms=0), "tau_m_ms must be"),
    ],
)
def test_bad_settings_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()
