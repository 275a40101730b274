"""The data that a study measures on: a labelled set, a folder of recordings, or given samples."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from torchevdown._arguments import whole_number
from torchevdown._checks import checked_and_sorted
from torchevdown._downscalers import Downscaler
from torchevdown._events import EventFormat
from torchevdown._grid import Size, as_sensor_size
from torchevdown.io import EVENT_DTYPE, READABLE_SUFFIXES
from torchevdown.io._excerpts import first_events
from torchevdown.presets import build_downscaler
from torchevdown.study._plan import Setting
from torchevdown.training._event_files import (
    common_sensor,
    event_paths,
    open_recordings,
    summarised,
)
from torchevdown.training._splits import Splits


@dataclass(frozen=True)
class Source:
    """`samples` are the ones to measure, and `fingerprint` changes when any of the data does."""

    title: str
    sensor_size: Size
    samples: list[np.ndarray]
    fingerprint: str
    notes: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not self.samples:
            raise ValueError(f"{self.title} holds no events")

    def calibrated(self, setting: Setting) -> Downscaler:
        downscaler = build_downscaler(setting.config, self.sensor_size)
        if setting.budget is not None:
            downscaler.calibrate(self.samples, keep=setting.budget)
        return downscaler


def of_data_set(splits: Splits, count: int) -> Source:
    store = splits.store
    samples = list(filter(len, splits.examples(count)))
    parts = splits.training, splits.validation, splits.test
    fingerprint = "".join([*map(store.fingerprint, parts), _digest(samples)])
    return Source(store.title, store.sensor_size, samples, fingerprint, store.notes)


def of_recordings(config: dict[str, Any], count: int) -> Source:
    root = Path(str(config["recordings"])).expanduser().resolve()
    own_files = Path(str(config["folder"])).expanduser().resolve()
    # A file that links lead to twice counts once.
    paths = {path.resolve(): path for path in reversed(event_paths(root))}
    wanted = sorted(p for p in paths.values() if own_files == root or own_files not in p.parents)
    found = list(open_recordings(wanted, config["reader"]))
    if not found:
        suffixes = ", ".join(sorted(READABLE_SUFFIXES))
        raise ValueError(f"{root} is not a folder with event files ({suffixes}); set recordings=")
    readers = [found[index] for index in _spread(len(found), count)]
    size = common_sensor([(r.path, r.sensor_size[:2], r.size_source == "header") for r in readers])
    most = whole_number("events_per_file", config["events_per_file"], 1, 10**9)
    samples = list(filter(len, (first_events(reader, most) for reader in readers)))
    is_subset = len(readers) < len(found) or any(len(events) == most for events in samples)
    notes = summarised((reader.path, note) for reader in readers for note in reader.notes)
    return Source(root.name + " (subset)" * is_subset, size, samples, _digest(samples), notes)


def of_samples(given: Any, sensor_size: Sequence[int], title: str, count: int) -> Source:
    size = as_sensor_size(sensor_size)
    if hasattr(given, "t") or (isinstance(given, np.ndarray) and given.dtype.names):
        given = [given]
    if hasattr(given, "__len__") and hasattr(given, "__getitem__"):
        chosen = [given[index] for index in _spread(len(given), count)]
    else:
        chosen = list(islice(given, count))
    samples = []
    for sample in chosen:
        events = sample[0] if isinstance(sample, tuple | list) else sample
        if len((columns := EventFormat.of(events).columns(events)).t):
            x, y, t, p = checked_and_sorted(columns, size)
            samples.append(copy := np.empty(len(t), EVENT_DTYPE))
            copy["x"], copy["y"], copy["t"], copy["p"] = x, y, t, p > 0
    return Source(title, size, samples, _digest(samples))


def _spread(length: int, count: int) -> list[int]:
    """Up to `count` indices, evenly spaced, since data sets are often sorted by class."""
    return np.linspace(0, length - 1, min(count, length)).round().astype(int).tolist()


def _digest(recordings: Iterable[np.ndarray]) -> str:
    digest = hashlib.sha256()
    for events in recordings:
        for name in "xytp":  # Field by field, since the padding in a record is arbitrary.
            digest.update(events[name].tobytes())
    return digest.hexdigest()
