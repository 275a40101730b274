import pickle
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest

from tests.io.samples import (
    EPOCH,
    SIZE,
    assert_hint_works,
    assert_reads,
    assert_refused,
    assert_same,
    random_events,
)
from torchevdown.io import READABLE_SUFFIXES, EventFileError, Reader, Writer, _ordering, write


@pytest.fixture
def npy(tmp_path):
    def save(events):
        np.save(tmp_path / "events.npy", events)
        return tmp_path / "events.npy"

    return save


def jittered(events, by):
    events["t"] += np.random.default_rng(2).integers(0, by, len(events))
    return events, events[np.argsort(events["t"], kind="stable")]


def test_the_size_is_known_first_and_progress_rises_to_one(npy):
    events = random_events(200_000)
    reader = Reader(npy(events))
    assert (reader.sensor_size, reader.size_source, reader.progress) == (SIZE, "extent", 0)
    chunks, progress = zip(*((chunk, reader.progress) for chunk in reader), strict=True)
    assert_same(np.concatenate(chunks), events)
    assert 0 < progress[0] < progress[-1] == 1
    assert list(progress) == sorted(progress)


def test_disorder_within_the_limit_is_sorted_stably_across_chunks(npy):
    shuffled, expected = jittered(random_events(200_000), 10_000)
    assert_reads(npy(shuffled), expected)


@pytest.mark.parametrize("index", [100, 65_536])
def test_more_disorder_is_an_error_until_it_is_allowed(npy, index):
    events = random_events(70_000)
    events["t"][index] = events["t"][index - 1] - 10_001
    assert_refused(npy(events), f"at event {index:,}")
    assert_reads(npy(events), events[np.argsort(events["t"], kind="stable")], max_disorder=10_001)


def test_sorting_that_would_take_unbounded_memory_is_refused(npy, monkeypatch):
    monkeypatch.setattr(_ordering, "MAX_HELD_EVENTS", 70_000)
    assert_refused(npy(random_events(200_000)[::-1]), "would hold more", max_disorder=10**9)


@pytest.mark.parametrize(("clock", "wrap"), [("u4", 2**32), ("i4", 2**31)])
def test_a_32_bit_clock_is_unwrapped_even_with_disorder_at_the_wrap(npy, clock, wrap):
    shuffled, expected = jittered(random_events(140_000, start=wrap - 1_280_000), 5000)
    narrow = shuffled.astype([("x", "i2"), ("y", "i2"), ("t", clock), ("p", "?")])
    assert_reads(npy(narrow), expected)


@pytest.mark.parametrize(
    "starts",
    [(3_000_000_000, 0), (0, 0), (0, 0, 0, 0, 0), (5_000_000, 4_000_000), (EPOCH, 0), (0, 500_000)],
    ids=str,
)
def test_a_clock_reset_is_named_and_its_hint_does_not_mix_the_parts(npy, starts):
    parts = [random_events(40_000, start=start, seed=seed) for seed, start in enumerate(starts)]
    path = npy(np.concatenate(parts))
    for before, part in pairwise(parts):
        part["t"] += before["t"][-1] + 1 - part["t"][0]
    recording = assert_hint_works(path, np.concatenate(parts), "clock_resets", "at event 40,000")
    assert any(f"has {len(parts) - 1} clock reset" in note for note in recording.notes)


REARRANGEMENTS = {
    "shuffled": lambda events: np.random.default_rng(0).permutation(events),
    "reversed": lambda events: events[::-1],
    "by polarity": lambda events: events[np.argsort(events["p"], kind="stable")],
    "by row": lambda events: events[np.argsort(events["y"], kind="stable")],
    "packets swapped": lambda events: events[np.r_[9000:18_000, :9000, 18_000 : len(events)]],
    "a packet late": lambda events: events[np.r_[:100, 300:9000, 100:300, 9000 : len(events)]],
    "packets overlap": lambda events: events[
        np.r_[:9000, 9000:11_000:2, 9001:11_000:2, 11_000 : len(events)]
    ],
}


@pytest.mark.parametrize("name", REARRANGEMENTS)
def test_events_that_are_only_out_of_place_get_a_hint_that_sorts_them(npy, name):
    events = REARRANGEMENTS[name](random_events(70_000))
    expected = events[np.argsort(events["t"], kind="stable")]
    assert_hint_works(npy(events), expected, "max_disorder")


@pytest.mark.parametrize("time", [EPOCH + 10**9, 0])
def test_one_wild_time_is_called_corrupt_and_gets_no_hint(npy, time):
    events = random_events(start=EPOCH)
    events["t"][100] = time
    error = assert_refused(npy(events), "event 100")
    assert "corrupt" in error.cause and not error.remedies


@pytest.mark.parametrize("suffix", [".npy", ".h5", ".aedat4"])
def test_file_to_file_holds_only_a_part_of_the_events(tmp_path, suffix):
    events = random_events(3_000_000)
    write(tmp_path / f"in{suffix}", events, SIZE)
    next(iter(Reader(tmp_path / f"in{suffix}")))  # Imports are not what is measured.
    tracemalloc.start()
    with Writer(tmp_path / f"out{suffix}", SIZE) as writer:
        for chunk in Reader(tmp_path / f"in{suffix}"):
            writer.write(chunk)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < events.nbytes / 2


@pytest.mark.parametrize(
    "options",
    [
        {"sensor_size": (0, 4)},
        {"sensor_size": (64.5, 48)},
        {"sensor_size": (2, 64, 48)},
        {"sensor_size": 64},
        {"time_unit": "minutes"},
        {"columns": "xyt"},
        {"origin": 2},
        {"max_disorder": -1},
        {"format": "film"},
        {"clock_resets": True},
    ],
    ids=str,
)
def test_a_bad_option_is_named(npy, options):
    assert_refused(npy(random_events()), f"{next(iter(options))}=", **options)


@pytest.mark.parametrize("suffix", sorted(READABLE_SUFFIXES))
def test_noise_and_empty_files_are_refused_in_every_format(saved, suffix):
    assert_refused(saved(suffix, np.random.default_rng(3).bytes(4000)), "")
    assert_refused(saved(suffix, b""), "is empty")


def test_a_missing_file_a_folder_and_a_strange_suffix_are_named(tmp_path, saved):
    assert_refused(tmp_path / "absent.raw", "No such file")
    assert_refused(tmp_path, "not a plain file")
    assert_refused(saved(".mp4", b"film"), ".aedat4")


def test_an_error_is_worded_for_python_or_the_command_line_and_survives_a_worker():
    error = pickle.loads(pickle.dumps(EventFileError("why", time_unit="us", sensor_size=(4, 3))))
    assert isinstance(error, ValueError)
    assert str(error).endswith("time_unit='us' or sensor_size=(4, 3)")
    assert error.for_command_line().endswith("--time-unit us or --sensor-size 4x3")


@pytest.mark.parametrize(("suffix", "unwanted"), [(".raw", ""), (".npy", "numba")])
def test_reading_loads_only_the_libraries_that_the_format_needs(tmp_path, suffix, unwanted):
    write(path := tmp_path / f"events{suffix}", random_events(), SIZE)
    script = "import sys, torchevdown.io as io; io.read(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script, path], text=True)
    assert not set(f"torch h5py eventcv rosbags scipy.io {unwanted}".split()) & set(loaded.split())


@pytest.mark.parametrize("suffix", [".raw", ".aedat4", ".h5"])
def test_a_reader_works_on_another_thread_and_a_second_time(tmp_path, suffix):
    write(path := tmp_path / f"events{suffix}", events := random_events(150_000), SIZE)
    reader = Reader(path)
    with ThreadPoolExecutor(1) as thread:
        assert_same(np.concatenate(thread.submit(list, reader).result()), events)
    assert_same(np.concatenate(list(reader)), events)
