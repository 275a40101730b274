import copy
import pickle
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tonic
import torch

import torchevdown
from tests.downscalers.methods import METHODS, every_method, every_method_but
from tests.recordings import DIGIT_SIZE, GESTURE_SIZE, digits, gesture, needs_data
from tests.synthetic import random_events, rows_of, through_stream
from torchevdown import EventCount, LIFPool, ToFrames

SIZE = (22, 14)
HD = (1280, 720)
EVENTS = random_events(6000, SIZE, 100_000)


@pytest.fixture(scope="module")
def hd_events():
    events = random_events(1_200_000, (160, 90), 300_000)
    events["x"] += events["x"] // 8 * 56
    events["y"] += events["y"] // 8 * 56
    return events


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@every_method_but("lif_learned")  # Its repr cannot hold what it has learned.
def test_copies_and_conversions_give_the_same_events(method):
    down = method(SIZE, 3)
    wanted = down(EVENTS)
    rebuilt = eval(repr(down), {name: getattr(torchevdown, name) for name in torchevdown.__all__})
    halved = copy.deepcopy(down).half().to("meta")
    for twin in (down, pickle.loads(pickle.dumps(down)), rebuilt, halved):
        np.testing.assert_array_equal(twin(EVENTS), wanted)


@pytest.mark.parametrize(
    ("method", "name", "value"), [(EventCount, "threshold", 0.1), (LIFPool, "weight", 0.05)]
)
def test_the_tunable_value_travels_in_the_state_dict(method, name, value):
    tuned, fresh = method(SIZE, 4, **{name: value}).half(), method(SIZE, 4)
    assert tuned.state_dict()[name].item() == value
    assert not list(tuned.parameters())
    stream, untuned = fresh.stream(), fresh(EVENTS)
    fresh.load_state_dict(tuned.state_dict())
    np.testing.assert_array_equal(fresh(EVENTS), tuned(EVENTS))
    assert len(untuned) < len(tuned(EVENTS))
    np.testing.assert_array_equal(np.append(stream.push(EVENTS), stream.flush()), untuned)


def test_assigning_a_number_tunes_and_is_checked():
    down = EventCount(SIZE, 4)
    down.threshold = 0.25
    np.testing.assert_array_equal(down(EVENTS), EventCount(SIZE, 4, threshold=0.25)(EVENTS))
    with pytest.raises(ValueError, match="threshold must be"):
        down.threshold = -1
    down.load_state_dict({"threshold": torch.tensor(-1.0)})
    with pytest.raises(ValueError, match="threshold must be"):
        down(EVENTS)


@every_method
def test_threads_change_nothing(method, hd_events, threads):
    down, outputs = method(HD, 4), []
    for count in (1, 2, 3):
        threads(count)
        outputs.append(down(hd_events))
    assert len(outputs[0]) > 1000
    assert outputs[0].tobytes() == outputs[1].tobytes() == outputs[2].tobytes()


@every_method
def test_a_threaded_call_still_checks_and_sorts(method, hd_events, threads):
    threads(2)
    down, events = method(HD, 4), hd_events[:600_000].copy()
    events["t"][[10, 300_000]] = events["t"][[300_000, 10]]
    assert down(events).tobytes() == down(events[np.argsort(events["t"], kind="stable")]).tobytes()
    events["y"][-5] = 720
    with pytest.raises(ValueError, match="y = 720"):
        down(events)


@every_method
def test_threads_can_share_a_downscaler(method):
    down = method(SIZE, 3)
    samples = [random_events(20_000, SIZE, 100_000, seed) for seed in range(6)]
    with ThreadPoolExecutor(3) as pool:
        assert list(map(rows_of, pool.map(down, samples))) == [rows_of(down(s)) for s in samples]


@every_method
def test_peak_memory_is_under_twice_the_input_plus_the_output(method):
    down, events = method((64, 64), 4), random_events(1_000_000, (64, 64), 3_000_000)
    down(events[:1000])
    tracemalloc.start()
    small = down(events)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * events.nbytes + small.nbytes


def test_the_norse_back_end_needs_no_memory_for_the_duration():
    down = LIFPool((64, 64), 1, dt=1000, backend="norse")
    events = random_events(3000, (64, 64), 1_500_000)
    down(events[:1])
    with torch.profiler.profile(profile_memory=True) as profile:
        through_stream(down, [events[:400]])
    largest = max(event.cpu_memory_usage for event in profile.events())
    assert 0 < largest < 200 * 2 * 64 * 64 * 4 / 4


class Samples(tonic.Dataset):
    """Each sample through each of several transforms."""

    def __init__(self, pairs):
        super().__init__("unused")
        self.pairs = pairs

    def __len__(self):
        return len(self.pairs)

    def __getitem__(self, index):
        events, transform = self.pairs[index]
        return transform(events), index


def loader_outputs(pairs, context):
    loader = torch.utils.data.DataLoader(
        Samples(pairs), batch_size=None, num_workers=2, multiprocessing_context=context,
        collate_fn=tuple, timeout=240,
    )  # fmt: skip
    return [small for small, _ in loader]


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_workers_agree_with_a_parent_that_has_used_threads(context, hd_events, threads):
    threads(2)
    pairs = [(hd_events, tonic.transforms.Compose([m(HD, 4)])) for m in METHODS.values()]
    pairs.append((EVENTS, LIFPool(SIZE, 4, dt=1000, backend="norse")))
    wanted = [transform(events).tobytes() for events, transform in pairs]
    assert [small.tobytes() for small in loader_outputs(pairs, context)] == wanted


@needs_data
def test_real_recordings_go_through_every_method_in_a_loader():
    samples = [(digits("Test")[0][0], DIGIT_SIZE), (gesture(5), GESTURE_SIZE)]
    pairs = []
    for events, size in samples:
        for down in (method(size, 4) for method in METHODS.values()):
            to_frame = tonic.transforms.ToFrame(down.output_size, n_event_bins=1)
            pairs.append((events, tonic.transforms.Compose([down, to_frame])))
    for (events, transform), frames in zip(pairs, loader_outputs(pairs, "fork"), strict=True):
        assert frames.sum() == len(transform.transforms[0](events)) > 0


@every_method
def test_tonics_disk_cache_returns_the_same_events(method, tmp_path):
    down = method(SIZE, 3)
    cached = tonic.DiskCachedDataset(Samples([(EVENTS, down)]), cache_path=str(tmp_path))
    for _ in range(2):
        np.testing.assert_array_equal(cached[0][0], down(EVENTS))


def test_frames_have_one_shape_even_for_a_sample_that_comes_out_empty():
    down = EventCount(SIZE, 4)
    transform = torch.nn.Sequential(down, ToFrames(down.output_size, time_window=1000, steps=90))
    pairs = [(events, transform) for events in (EVENTS, EVENTS[:3], EVENTS[:0])]
    frames, _ = next(iter(torch.utils.data.DataLoader(Samples(pairs), batch_size=3)))
    wanted = torch.zeros(3, 90, 2, 4, 6)
    for x, y, t, p in rows_of(down(EVENTS)):
        if t < 90_000:
            wanted[0, t // 1000, p, y, x] += 1
    assert wanted.any() and torch.equal(frames, wanted)


@pytest.mark.parametrize("start", [1_700_000_000_000_000, 11_700_000, -5_000_000])
def test_frames_refuse_events_on_another_clock(start):
    late = EVENTS.copy()
    late["t"] += start
    with pytest.raises(ValueError, match="set start_time"):
        ToFrames(SIZE, time_window=1000, steps=100)(late)
    assert ToFrames(SIZE, time_window=1000, steps=100, start_time=start)(late).sum() == len(late)


FROM_THE_CACHE = """
from numba.core import dispatcher
from tests.downscalers.test_module import call_every_method

dispatcher._FunctionCompiler.compile = None
call_every_method()
"""


def call_every_method():
    for method in METHODS.values():
        method(SIZE, 4)(EVENTS)


def test_a_later_process_compiles_nothing():
    call_every_method()
    subprocess.run(
        [sys.executable, "-c", FROM_THE_CACHE], check=True, cwd=Path(__file__).parents[2]
    )
