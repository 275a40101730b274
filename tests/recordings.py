"""Real recordings for tests and benchmarks, from the folder that TORCHEVDOWN_DATA names."""

import os
from pathlib import Path

import numpy as np
import pytest

DATA = Path(os.environ.get("TORCHEVDOWN_DATA", "/nonexistent")).resolve()
needs_data = pytest.mark.skipif(
    not DATA.is_dir(), reason="TORCHEVDOWN_DATA does not name the folder of real recordings"
)

TONIC_DTYPE = np.dtype([("x", "i2"), ("y", "i2"), ("t", "i8"), ("p", "?")])
GESTURE_SIZE = (128, 128, 2)
DIGIT_SIZE = (34, 34, 2)


def read_five_byte_events(path):
    """Decode N-MNIST's format apart from torchevdown.io, so that either can check the other."""
    raw = np.fromfile(path, np.uint8).reshape(-1, 5).astype(np.int64)
    events = np.empty(len(raw), TONIC_DTYPE)
    events["x"], events["y"], events["p"] = raw[:, 0], raw[:, 1], raw[:, 2] >> 7
    events["t"] = (raw[:, 2] & 127) << 16 | raw[:, 3] << 8 | raw[:, 4]
    return events


def write_five_byte_events(path, events):
    t, on = events["t"], events["p"] * 128
    fields = events["x"], events["y"], on | t >> 16, t >> 8, t
    np.column_stack(fields).astype(np.uint8).tofile(path)


def gesture(label):
    return read_five_byte_events(DATA / "gesture" / f"class{label}.bs2")


def gestures():
    """The clips by label."""
    return {int(path.stem[5:]): gesture(path.stem[5:]) for path in sorted(DATA.glob("gesture/*"))}


def digits(split="*"):
    """Pairs of events and label, from "Train", "Test" or both."""
    paths = sorted(DATA.glob(f"nmnist/{split}/*/*.bin"))
    return [(read_five_byte_events(path), int(path.parent.name)) for path in paths]
