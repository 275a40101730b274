"""Seeded damage to a file of each format gives valid events or our error, and nothing else."""

import os
import warnings
from pathlib import Path

import numpy as np
import pytest

from tests.hard_use.capped import needs_linux, run_capped
from tests.io.files import FILES
from tests.io.samples import SIZE, columns, random_events
from torchevdown.io import WRITABLE_SUFFIXES, EventFileError, EventFileWarning, read, write

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "50"))
NUMBERS = b"0", b"-1", b"1e400", b"nan", b"99999999999999999999", b"\xff\xff\xff\x7f", b"\n", b"%"


def clean_files(folder):
    events = random_events(200)
    for suffix in WRITABLE_SUFFIXES:
        write(folder / f"ours{suffix}", events, SIZE)
    for name, save in FILES.items():
        save(folder / name, events)
    return sorted(filter(Path.is_file, folder.iterdir()))


def damaged(content, rng):
    content = bytearray(content)
    for _ in range(rng.integers(1, 4)):
        # Half of the damage goes to the header.
        at = rng.integers(1 + min(len(content), rng.choice([150, 10**9])))
        stop = rng.choice([at, at + 1, at + rng.integers(9), len(content)], p=[0.2, 0.5, 0.2, 0.1])
        patches = b"", rng.bytes(stop - at), NUMBERS[rng.integers(len(NUMBERS))]
        content[at:stop] = patches[rng.choice(3, p=[0.2, 0.6, 0.2])]
    return content


def read_damaged_files(folder):
    rng, refused, total = np.random.default_rng(0), 0, 0
    warnings.simplefilter("ignore", EventFileWarning)
    for path in clean_files(Path(folder)):
        clean = path.read_bytes()
        assert len(read(path).events) == 200
        for _ in range(ROUNDS):
            path.write_bytes(damaged(clean, rng))
            total += 1
            try:
                recording = read(path)
            except EventFileError as error:
                assert "\n" not in str(error)
                refused += 1
                continue
            x, y, t, _ = columns(recording.events)
            width, height, _ = recording.sensor_size
            assert ((x >= 0) & (x < width) & (y >= 0) & (y < height)).all()
            assert (np.diff(t) >= 0).all()
    print(refused / total)


@needs_linux
def test_damaged_files_read_or_are_refused_with_bounds_checks_on(tmp_path):
    (files := tmp_path / "files").mkdir()
    checks = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    refused = float(run_capped(read_damaged_files, str(files), **checks))
    assert refused == pytest.approx(0.6, abs=0.35)  # So both outcomes were exercised.
