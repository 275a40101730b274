import subprocess
import sys
import threading
from contextlib import nullcontext

import numpy as np
import pytest

from tests.io.samples import SIZE, assert_reads, assert_same, random_events
from torchevdown import Funnel
from torchevdown.io import Conversion, EventFileError, Reader, downscale_file, write

EVENTS = random_events(200_000)


@pytest.fixture
def source(tmp_path):
    write(tmp_path / "in.npy", EVENTS, SIZE)
    return tmp_path / "in.npy"


def test_a_conversion_reports_its_progress_and_its_counts(source, tmp_path):
    down, fractions = Funnel(SIZE, 16), []
    result = downscale_file(source, tmp_path / "out.h5", down, progress=fractions.append)
    wanted = down(EVENTS)
    assert_reads(tmp_path / "out.h5", wanted)
    assert result == Conversion(len(EVENTS), len(wanted), np.ptp(EVENTS["t"]))
    assert fractions == sorted(fractions) and fractions[0] < fractions[-1] == 1


@pytest.mark.parametrize(("size", "cause"), [(None, "fixed size"), ((8, 8), "exceeds")])
def test_a_downscaler_that_does_not_fit_the_file_is_refused(source, tmp_path, size, cause):
    with pytest.raises(ValueError, match=cause):
        downscale_file(source, tmp_path / "out.h5", Funnel(size, 2))


@pytest.mark.parametrize("failure", [None, "reading", "the caller"])
def test_no_thread_outlives_the_call(tmp_path, failure):
    def stop(_):
        if failure == "the caller":
            raise KeyboardInterrupt

    events = random_events(1_500_000)
    events["t"][-1] *= failure != "reading"
    np.save(tmp_path / "in.npy", events)
    threads = threading.active_count()
    with pytest.raises((EventFileError, KeyboardInterrupt)) if failure else nullcontext():
        downscale_file(tmp_path / "in.npy", tmp_path / "out.raw", Funnel(SIZE, 16), progress=stop)
    assert threading.active_count() == threads
    assert len(list(tmp_path.iterdir())) == (1 if failure else 2)


def test_a_small_file_with_no_size_is_decoded_once(tmp_path):
    np.save(tmp_path / "in.npy", EVENTS)
    reader = Reader(tmp_path / "in.npy")
    assert reader.sensor_size == SIZE
    (tmp_path / "in.npy").unlink()
    assert_same(np.concatenate(list(reader)), EVENTS)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells a process its size")
def test_available_memory_respects_ulimit():
    script = """
import resource
from torchevdown.io._resources import available_memory
resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
print(available_memory())
"""
    assert 0 < float(subprocess.check_output([sys.executable, "-c", script])) < 2 << 30
