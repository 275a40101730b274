import subprocess
import sys

import numpy as np
import pytest

from tests.io.samples import SIZE, assert_reads, assert_same, random_events
from torchevdown import Funnel
from torchevdown.io import Conversion, Reader, downscale_file, write
from torchevdown.io._excerpts import first_events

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


def test_a_sample_stops_early_and_leaves_the_reader_usable(source):
    reader = Reader(source)
    assert_same(first_events(reader, 70_000), EVENTS[:70_000])
    assert reader.progress < 1
    assert_same(np.concatenate(list(reader)), EVENTS)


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
from torchevdown.io.memory import available_memory
resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
print(available_memory())
"""
    assert 0 < float(subprocess.check_output([sys.executable, "-c", script])) < 2 << 30
