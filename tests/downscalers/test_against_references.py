from functools import partial

import numpy as np
import pytest
import tonic

from tests.downscalers import references
from tests.recordings import DATA, DIGIT_SIZE, GESTURE_SIZE, digits, gesture, needs_data
from tests.synthetic import events_of, random_events, rows_of, share_matched, through_stream
from torchevdown import EventCount, Funnel, LIFPool, LogLuminance, Neuron

every_curve = pytest.mark.parametrize("interpolation", ["linear", "cubic"])
every_mode = pytest.mark.parametrize("mode", ["offline", "extrapolate"])


def assert_luminance_matches(events, size, factor, threshold, interpolation, mode):
    down = LogLuminance(size, factor, interpolation=interpolation, threshold=threshold, mode=mode)
    got = rows_of(down(events))
    wanted = references.log_luminance(events, size, factor, threshold, interpolation, mode)
    assert wanted
    got, wanted = (np.array(sorted((x, y, p, t) for x, y, t, p in rows)) for rows in (got, wanted))
    np.testing.assert_array_equal(got[:, :3], wanted[:, :3])
    assert abs(got[:, 3] - wanted[:, 3]).max() <= 1


def assert_spikes_match(wanted, got, tolerance, share):
    assert len(got) == pytest.approx(len(wanted), rel=0.005)
    assert share_matched(wanted, got, tolerance) >= share


@pytest.mark.parametrize("factor", [2, 3, 4, 6, 48])
def test_unmerged_funnel_equals_tonics_downsample(factor):
    events = random_events(5000, (96, 48), 10_000)
    wanted = tonic.transforms.Downsample(spatial_factor=1 / factor)(events)
    np.testing.assert_array_equal(Funnel((96, 48), factor, merge=False)(events), wanted)


@needs_data
def test_unmerged_funnel_equals_tonics_downsample_on_a_gesture():
    events = gesture(4)
    wanted = tonic.transforms.Downsample(spatial_factor=0.25)(events)
    np.testing.assert_array_equal(Funnel(GESTURE_SIZE, 4, merge=False)(events), wanted)


def test_funnel_keeps_the_first_of_equal_events():
    events = random_events(5000, (13, 7), 300)
    wanted = dict.fromkeys((x // 4, y // 3, t, p) for x, y, t, p in rows_of(events))
    assert len(wanted) < len(events)
    assert rows_of(Funnel((13, 7), (4, 3))(events)) == list(wanted)


def test_funnel_merges_rightly_past_65536_instants():
    events = random_events(400_000, (64, 48), 150_000)
    events["x"] %= 9 + 55 * (np.arange(len(events)) % 2)
    wanted = dict.fromkeys((x // 8, y // 8, t, p) for x, y, t, p in rows_of(events))
    assert rows_of(Funnel((64, 48), 8)(events)) == list(wanted)


def test_target_size_scales_each_coordinate():
    events = random_events(5000, (1280, 720), 10_000)
    down = Funnel((1280, 720), target_size=(128, 128), merge=False)
    wanted = [(x * 128 // 1280, y * 128 // 720, t, p) for x, y, t, p in rows_of(events)]
    assert rows_of(down(events)) == wanted
    assert down.output_size == (128, 128, 2)


@pytest.mark.parametrize("threshold", [0.05, 0.1, 0.3, 1.0, 2.5])
def test_event_count_equals_a_plain_loop(threshold):
    events = random_events(6000, (13, 7), 2000)
    wanted = references.event_count(events, (13, 7), 3, threshold)
    assert rows_of(EventCount((13, 7), 3, threshold=threshold)(events)) == wanted
    assert rows_of(LogLuminance((13, 7), 3, threshold=threshold, mode="constant")(events)) == wanted


@needs_data
@pytest.mark.parametrize("factor", [2, 5])
def test_event_count_equals_a_plain_loop_on_a_gesture(factor):
    events = gesture(0)
    wanted = references.event_count(events, GESTURE_SIZE, factor, 1)
    assert rows_of(EventCount(GESTURE_SIZE, factor)(events)) == wanted


@every_mode
@every_curve
@pytest.mark.parametrize(
    ("factor", "threshold", "duration"), [(1, 1.0, 50_000), (2, 0.3, 300), (4, 0.5, 10**10)]
)
def test_log_luminance_equals_scipy(interpolation, mode, factor, threshold, duration):
    events = random_events(1200, (7, 5), duration, seed=factor)
    assert_luminance_matches(events, (7, 5), factor, threshold, interpolation, mode)


@needs_data
@every_curve
@pytest.mark.parametrize(("label", "factor"), [(0, 2), (3, 4), (7, 7)])
def test_log_luminance_equals_scipy_on_a_gesture(interpolation, label, factor):
    assert_luminance_matches(gesture(label), GESTURE_SIZE, factor, 1.0, interpolation, "offline")


@needs_data
@every_mode
@every_curve
def test_log_luminance_equals_scipy_on_real_events(interpolation, mode):
    assert_luminance_matches(digits("Test")[0][0], DIGIT_SIZE, 4, 1.0, interpolation, mode)
    events = gesture(3)
    patch = events[(events["x"] < 32) & (events["y"] // 16 == 4)][:4000]
    assert_luminance_matches(patch, GESTURE_SIZE, 2, 1.0, interpolation, mode)


@needs_data
@pytest.mark.parametrize("path", sorted(DATA.glob("nest/*.npy")), ids=lambda path: path.stem)
def test_both_back_ends_give_nests_spikes(path):
    _, synapse, wiring, factor, weight, dt = path.stem.split("-")
    events, dt = gesture(3), int(dt[2:])
    settings = dict(synapse=synapse, mutual=wiring == "mutual", weight=float(weight[1:]), dt=dt)
    compiled, norse = (
        LIFPool(GESTURE_SIZE, int(factor[1:]), **settings, backend=backend)(
            events[events["t"] < 400_000]
        )
        for backend in ("compiled", "norse")
    )
    assert_spikes_match(np.load(path), compiled, dt, 0.99)
    assert_spikes_match(np.load(path), norse, dt, 0.99)
    assert_spikes_match(norse, compiled, 0, 0.995)


NEURONS = {
    "paper": Neuron(),
    "unequal_synapses": Neuron(tau_syn_exc_ms=2, tau_syn_inh_ms=11, capacitance_nf=0.3),
    "long_hold": Neuron(tau_refrac_ms=7.5, v_reset_mv=-58, e_rev_inh_mv=-55),
    "no_hold_slow_leak": Neuron(tau_refrac_ms=0, tau_m_ms=900, v_reset_mv=-75),
    "fast": Neuron(tau_m_ms=1, tau_syn_exc_ms=0.4, tau_syn_inh_ms=0.2, capacitance_nf=0.04),
}


@pytest.mark.parametrize("neuron", NEURONS.values(), ids=NEURONS)
@pytest.mark.parametrize("synapse", ["conductance", "current"])
@pytest.mark.parametrize(("mutual", "dt"), [(True, 100), (False, 1000)])
@pytest.mark.parametrize("backend", ["compiled", "norse"])
def test_lif_pool_equals_stepping_every_neuron(neuron, synapse, mutual, dt, backend):
    # Bursts on a sparse background, so that cells fall asleep and wake.
    events = random_events(6000, (22, 14), 60_000)
    events["t"] += events["t"] // 15_000 * 9_000
    events = np.concatenate([events, random_events(1500, (22, 14), 130_000, seed=1)])
    events = np.sort(events, order="t")
    down = LIFPool(
        (22, 14), 4, neuron=neuron, synapse=synapse, mutual=mutual, dt=dt, backend=backend
    )
    wanted = events_of(references.lif(events, down))
    assert len(wanted) > 100
    assert_spikes_match(wanted, down(events), 0, 0.99)


HARD_CASES = {
    "hot_pixel": [(1, 2, t, t % 700 < 500) for t in range(0, 6000, 4)] + [(0, 0, 6100, 0)],
    "burst": [(0, 0, 0, 1)] + [(k % 4, k % 3, 500, k % 5 > 0) for k in range(10_000)],
    "burst_at_the_start": [(k % 4, k % 3, 7, k % 5 == 0) for k in range(10_000)] + [(0, 0, 90, 1)],
}
every_hard_case = pytest.mark.parametrize("rows", HARD_CASES.values(), ids=HARD_CASES)


@every_hard_case
def test_event_count_and_funnel_survive(rows):
    events = events_of(rows)
    assert rows_of(EventCount((6, 5), 4)(events)) == references.event_count(events, (6, 5), 4, 1)
    merged = dict.fromkeys((x // 4, y // 4, t, p) for x, y, t, p in rows_of(events))
    assert rows_of(Funnel((6, 5), 4)(events)) == list(merged)


@every_hard_case
@every_mode
@every_curve
def test_log_luminance_survives(rows, interpolation, mode):
    assert_luminance_matches(events_of(rows), (6, 5), 4, 1.0, interpolation, mode)


@every_hard_case
@pytest.mark.parametrize("synapse", ["conductance", "current"])
@pytest.mark.parametrize("dt", [100, 1000])
def test_lif_pool_survives(rows, synapse, dt):
    events, down = events_of(rows), LIFPool((6, 5), 4, synapse=synapse, dt=dt)
    assert_spikes_match(events_of(references.lif(events, down)), down(events), dt, 0.99)


@pytest.mark.parametrize("backend", ["compiled", "norse"])
def test_lif_pool_forgets_over_a_gap_longer_than_32_bits(backend):
    clip, gap = random_events(2000, (9, 6), 40_000), 10**12
    late = clip.copy()
    late["t"] += gap
    down = LIFPool((9, 6), 4, dt=1000, backend=backend)
    once = rows_of(down(clip))
    assert once
    assert rows_of(down(np.append(clip, late))) == once + [
        (x, y, t + gap, p) for x, y, t, p in once
    ]


def test_event_count_and_funnel_hold_over_more_than_32_bits():
    events = random_events(3000, (9, 6), 2**60)
    assert rows_of(EventCount((9, 6), 2)(events)) == references.event_count(events, (9, 6), 2, 1)
    apart = events_of([(0, 0, 5, 1), (0, 0, 5 + 2**32, 1)])
    assert len(Funnel((9, 6), 2)(apart)) == 2


@pytest.mark.parametrize("mutual", [True, False])
def test_lif_counts_more_events_in_a_step_than_a_byte_holds(mutual):
    events = random_events(30_000, (4, 2), 20_000)
    events["t"] -= events["t"] % 2000
    pool = partial(LIFPool, (4, 2), 2, dt=1000, weight=2e-4, mutual=mutual)
    small = pool()(events)
    assert len(small) > 5 and rows_of(small) == rows_of(pool(backend="norse")(events))
    assert rows_of(through_stream(pool(), np.array_split(events, 37))) == rows_of(small)
