"""Seeded damage to a file of each format gives valid events or our error, and nothing else."""

import os
from pathlib import Path

import eventcv
import numpy as np
import pytest

from tests.hard_use.capped import needs_linux, run_capped
from tests.io.samples import SIZE, columns, random_events
from tests.io.test_inivation import CAER_HEADER, caer_packet, davis_addresses, jaer_file
from tests.io.test_prophesee import dat_file
from tests.recordings import write_five_byte_events
from torchevdown.io import WRITABLE_SUFFIXES, EventFileError, read, write

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "100"))
NUMBERS = b"0", b"-1", b"1e400", b"nan", b"99999999999999999999", b"\xff\xff\xff\x7f", b"\n", b"%"


def clean_files(folder):
    events = random_events(200)
    x, y, t, p = columns(events)
    for suffix in WRITABLE_SUFFIXES:
        write(folder / f"ours{suffix}", events, SIZE)
    np.savez(folder / "arrays.npz", x=x, y=y, t=t, p=p)
    np.savetxt(folder / "seconds.txt", np.column_stack([t / 1e6, x, y, p]), "%.6f %d %d %d")
    write_five_byte_events(folder / "digit.bin", events)
    (folder / "jaer.aedat").write_bytes(jaer_file("Davis346B", davis_addresses(events), t))
    (folder / "caer.aedat").write_bytes(
        CAER_HEADER + caer_packet(events[:90]) + caer_packet(events[90:])
    )
    (folder / "cars.dat").write_bytes(dat_file(events))
    sink = eventcv.EventSink(str(folder / "evt3.raw"), format="evt3")
    rows = np.column_stack([x, y, t, p])
    sink.append(eventcv.from_numpy(rows, sensor_size=SIZE[:2], time_unit="us"))
    sink.finish()
    return sorted(folder.iterdir())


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
