import math

import numpy as np
import pytest

from tests.study.samples import events, noise
from torchevdown import Events, Funnel, LIFPool, RandomSample
from torchevdown.presets import build_downscaler, method_settings
from torchevdown.study import measures
from torchevdown.study._camera import camera_correlation
from torchevdown.study._membranes import membrane_traces


def test_events_per_sample_counts_empty_samples():
    assert measures.events_per_sample([noise(5), noise(0), Events.from_numpy(noise(4))]) == 3


def test_density_counts_each_pixel_and_millisecond_once():
    # In 4 ms, the left pixel is active in bins 0, 1 and 3, and the right one in bin 2.
    clip = events((0, 0, 0, 1), (0, 0, 999, 0), (0, 0, 1000, 1), (1, 0, 2500, 1), (0, 0, 3999, 1))
    assert measures.temporal_density(clip, (2, 1)) == (0.5, 0.25)
    assert measures.temporal_density(clip, (2, 1), during=(0, 8000)) == (0.25, 0.125)
    assert measures.temporal_density(clip, (2, 1), during=(1000, 2000)) == (0.5, 0.5)
    assert measures.temporal_density(clip[:0], (2, 1)) == (0, 0)


def test_correlation_is_of_signed_counts_with_the_empty_bins():
    # By window and cell, a is [2, 0, 0, -1] and b is [1, 1, 0, 0]: the sums of products about the
    # means are 2 - 2/4, 5 - 1/4 and 2 - 4/4.
    a = events((0, 0, 0, 1), (0, 0, 9_999, 1), (1, 0, 10_000, 0))
    b = events((0, 0, 5, 1), (1, 0, 6, 1), (0, 0, 12_000, 1), (0, 0, 13_000, 0))
    for recording in (a, b):
        recording["t"] += 1_700_000_000_000_123
    assert measures.signed_count_correlation(a, b, (2, 1)) == pytest.approx(1.5 / math.sqrt(4.75))


def test_correlation_is_one_with_itself_minus_one_inverted_and_zero_with_nothing():
    clip, inverted = noise(300), noise(300)
    inverted["p"] = ~clip["p"]
    found = [
        measures.signed_count_correlation(clip, b, (16, 16)) for b in (clip, inverted, clip[:0])
    ]
    assert found == pytest.approx([1, -1, 0])


def test_events_off_the_grid_are_refused():
    with pytest.raises(ValueError, match="sensor"):
        measures.signed_count_correlation(noise(50), noise(50), (4, 4))


def test_run_time_is_the_best_pass_over_the_data_s_duration():
    half_second = events((0, 0, 0, 1), (0, 0, 499_999, 1))
    clock = iter([0, 9, 10, 13, 20, 25]).__next__
    assert measures.run_time(len, [half_second] * 4, clock=clock) == 3 / 2


def test_an_event_crosses_one_synapse_or_two_with_mutual_inhibition():
    methods = LIFPool((16, 16), 2, mutual=False), LIFPool((16, 16), 2), Funnel((16, 16), 2)
    assert [measures.synaptic_operations(each, noise(7)) for each in methods] == [7, 14, None]


def test_event_count_is_closer_to_a_small_camera_than_as_many_random_events():
    config = method_settings("event_count")
    closeness = camera_correlation(build_downscaler(config, (64, 64)), config, 2)
    # The same threshold, tuned on another sensor.
    assert camera_correlation(build_downscaler(config, (34, 34)), config, 2) == closeness
    assert closeness > camera_correlation(RandomSample((64, 64), 4, probability=1 / 16), {}, 2) > 0


def test_the_drawn_membranes_fire_when_the_downscaler_does():
    clip, pool = noise(150, side=2), LIFPool((2, 2), 2, dt=1000)
    counts = np.zeros((150, 2))
    np.add.at(counts, (clip["t"] // 1000, clip["p"].astype(int)), 1)
    volts, spikes = membrane_traces(pool, counts)
    assert spikes.any()
    assert ((spikes.nonzero()[0] + 1) * 1000).tolist() == pool(clip)["t"].tolist()
    assert (volts[spikes > 0] == -65).all()
